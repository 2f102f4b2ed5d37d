//! How much a series changed within a window: counter resets and extrapolation.

use multiversion::multiversion;

use super::{MISSING, Series, Sum, Windows, is_missing};
use crate::model::Millis;

/// The three readings of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Of a gauge.
    Delta,
    /// Of a counter, which starts again from zero wherever it falls.
    Increase,
    /// `Increase` per second.
    Rate,
}

impl Change {
    pub fn is_of_counter(self) -> bool {
        self != Self::Delta
    }

    /// What the change within a window of this width is divided by.
    pub fn divisor(self, width: Millis) -> f64 {
        if self == Self::Rate { width.as_seconds() } else { 1.0 }
    }
}

/// The seconds that a window's samples span, and those over which their change is extrapolated.
///
/// Every float operation is Prometheus's, in its order, so that rates agree to the last bit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extrapolation {
    pub sampled: f64,
    pub before: f64,
    pub after: f64,
}

impl Extrapolation {
    /// For `count` samples from `first` to `last`, at least two, in the window that ends at `end`.
    pub fn new(first: Millis, last: Millis, count: usize, end: Millis, width: Millis) -> Self {
        let millis = |length: Millis| length.0 as f64;
        let (before, after) = (millis(first - (end - width)), millis(end - last));
        Self::from_millis(millis(last - first), before, after, (count - 1) as f64)
    }

    /// A series is taken to go on to the window's edge if that is about one gap away, and
    /// otherwise for half a gap.
    #[inline(always)]
    fn from_millis(sampled: f64, before: f64, after: f64, gaps: f64) -> Self {
        let sampled = sampled / 1000.0;
        let gap = if gaps > 0.0 { sampled / gaps } else { 0.0 };
        let limited = |seconds: f64| if seconds >= gap * 1.1 { gap / 2.0 } else { seconds };
        Self { sampled, before: limited(before / 1000.0), after: limited(after / 1000.0) }
    }

    /// For a counter whose first sample has a start timestamp within the window, if it has. Its
    /// increase then includes that sample's value, and one sample is enough.
    pub fn from_start(
        start: Millis,
        (first, last, count): (Millis, Millis, usize),
        end: Millis,
        width: Millis,
    ) -> Option<Self> {
        (start != Millis::ZERO && end - width < start && start < first).then(|| Self {
            sampled: (last - start).as_seconds(),
            before: 0.0,
            ..Self::new(first, last, count, end, width)
        })
    }

    /// Stops where a counter with this first value and increase would have been zero.
    #[inline(always)]
    pub fn stopped_at_zero(self, first: f64, increase: f64) -> Self {
        let since_zero = self.sampled * (first / increase);
        let stops = (increase > 0.0) & (first >= 0.0) & (since_zero < self.before);
        Self { before: if stops { since_zero } else { self.before }, ..self }
    }

    /// What the change between the samples is multiplied by.
    #[inline(always)]
    pub fn factor(self) -> f64 {
        (self.sampled + self.before + self.after) / self.sampled
    }
}

/// A sample's time, and when its counter started, or zero if that is unknown.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    pub time: Millis,
    pub start: Millis,
}

impl Stamp {
    /// Whether the start timestamps show that the counter started again after `previous`.
    pub fn restarts_after(self, previous: Self) -> bool {
        let is_known = |stamp: Self| stamp.start != Millis::ZERO && stamp.start < stamp.time;
        is_known(self)
            && (self.start > previous.time || self.start == previous.time && is_known(previous))
    }

    /// Whether this claims a new start at a time that `previous` has counted already.
    pub fn overlaps(self, previous: Self) -> bool {
        self.start != Millis::ZERO && self.start < previous.time && self.start != previous.start
    }
}

impl Series<'_> {
    /// Whether the counter was reset between the samples at `index - 1` and `index`.
    #[inline]
    pub fn resets_at(&self, index: usize) -> bool {
        self.values[index] < self.values[index - 1]
            || !self.starts.is_empty() && self.stamp(index).restarts_after(self.stamp(index - 1))
    }

    /// Lists every index for which [`resets_at`](Self::resets_at) holds.
    pub fn find_resets(&self, resets: &mut Vec<u32>) {
        /// Resets are rare, so most blocks are passed over with a few vector comparisons.
        const BLOCK: usize = 128;
        resets.clear();
        for start in (1..self.values.len()).step_by(BLOCK) {
            let end = (start + BLOCK).min(self.values.len());
            if !self.starts.is_empty() || ever_falls(&self.values[start - 1..end]) {
                resets.extend((start..end).filter(|&i| self.resets_at(i)).map(|i| i as u32));
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn ever_falls(values: &[f64]) -> bool {
    values.iter().zip(&values[1..]).fold(false, |fell, (before, after)| fell | (after < before))
}

/// Computes extrapolated changes, and keeps what depends only on the samples' times.
#[derive(Debug, Default)]
pub(super) struct Extrapolator {
    /// The fields of each live step's [`Extrapolation`], in columns. Empty when out of date.
    sampled: Vec<f64>,
    before: Vec<f64>,
    after: Vec<f64>,
    /// Each window's first value; while the columns above are built, its number of gaps.
    firsts: Vec<f64>,
    resets: Vec<u32>,
}

impl Extrapolator {
    pub fn forget_times(&mut self) {
        self.sampled.clear();
    }

    pub fn run(&mut self, change: Change, series: Series<'_>, windows: &Windows, out: &mut [f64]) {
        if self.sampled.is_empty() {
            self.measure(series.times, windows);
        }
        let last_index = series.values.len() - 1;
        for ((out, first), window) in out.iter_mut().zip(&mut self.firsts).zip(windows.iter()) {
            *first = series.values[window.start.min(last_index)];
            *out = series.values[window.end.wrapping_sub(1).min(last_index)] - *first;
        }
        if change.is_of_counter() {
            series.find_resets(&mut self.resets);
            add_what_resets_lost(series, &self.resets, windows, out);
        }
        let divisor = change.divisor(windows.width());
        let from_starts = match change.is_of_counter() && !series.starts.is_empty() {
            true => changes_from_starts(series, windows, out, divisor),
            false => Vec::new(),
        };
        extrapolate(self, change.is_of_counter(), divisor, out);
        from_starts.into_iter().for_each(|(index, value)| out[index] = value);
    }

    fn measure(&mut self, times: &[Millis], windows: &Windows) {
        let ends = windows.live_ends();
        for column in [&mut self.sampled, &mut self.before, &mut self.after, &mut self.firsts] {
            column.resize(ends.count, 0.0);
        }
        let last_index = times.len() - 1;
        let mut end = ends.start.0;
        let columns = self.sampled.iter_mut().zip(&mut self.after).zip(&mut self.firsts);
        for (((sampled, after), gaps), window) in columns.zip(windows.iter()) {
            let last = times[window.end.wrapping_sub(1).min(last_index)].0;
            *sampled = last.wrapping_sub(times[window.start.min(last_index)].0) as f64;
            *after = end.wrapping_sub(last) as f64;
            *gaps = (window.end as i64 - window.start as i64 - 1) as f64;
            end = end.wrapping_add(ends.interval.0);
        }
        let width = windows.width().0 as f64;
        limit_to_gaps(&mut self.sampled, &mut self.before, &mut self.after, &self.firsts, width);
    }
}

/// Turns `sampled` and `after` from milliseconds into the columns of an [`Extrapolation`].
#[multiversion(targets = "simd")]
fn limit_to_gaps(
    sampled: &mut [f64],
    before: &mut [f64],
    after: &mut [f64],
    gaps: &[f64],
    width: f64,
) {
    for (((sampled, before), after), &gaps) in sampled.iter_mut().zip(before).zip(after).zip(gaps) {
        let limited = Extrapolation::from_millis(*sampled, width - *sampled - *after, *after, gaps);
        *sampled = if gaps > 0.0 { limited.sampled } else { MISSING };
        (*before, *after) = (limited.before, limited.after);
    }
}

#[multiversion(targets = "simd")]
fn extrapolate(columns: &Extrapolator, is_counter: bool, divisor: f64, changes: &mut [f64]) {
    let spans = columns.sampled.iter().zip(&columns.before).zip(&columns.after);
    for ((change, &first), ((&sampled, &before), &after)) in
        changes.iter_mut().zip(&columns.firsts).zip(spans)
    {
        let plain = Extrapolation { sampled, before, after };
        let extrapolation = if is_counter { plain.stopped_at_zero(first, *change) } else { plain };
        let value = *change * (extrapolation.factor() / divisor);
        *change = if is_missing(sampled) { MISSING } else { value };
    }
}

fn add_what_resets_lost(series: Series<'_>, resets: &[u32], windows: &Windows, out: &mut [f64]) {
    // Nanoseconds to add each reset to its windows, and to slide a sum over all samples.
    if resets.len() * (30 + windows.overlap() / 8) <= 1000 + 4 * series.values.len() {
        for &reset in resets {
            let lost = series.values[reset as usize - 1];
            out[windows.spanning(reset as usize)].iter_mut().for_each(|change| *change += lost);
        }
        return;
    }
    let mut lost = vec![0.0; out.len()];
    let lost_at =
        |index: usize| if series.resets_at(index) { series.values[index - 1] } else { 0.0 };
    windows.without_first_samples().slide(&mut lost, 1, lost_at, |_, sum: &Sum| sum.value());
    out.iter_mut().zip(lost).for_each(|(change, lost)| *change += lost);
}

/// The results for the windows in which the counter started, each with its index.
fn changes_from_starts(
    series: Series<'_>,
    windows: &Windows,
    increases: &[f64],
    divisor: f64,
) -> Vec<(usize, f64)> {
    let ends = windows.live_ends();
    let filled = windows.iter().enumerate().filter(|(_, window)| !window.is_empty());
    filled
        .filter_map(|(index, window)| {
            let samples = (series.times[window.start], series.times[window.end - 1], window.len());
            let start = series.starts[window.start];
            let extent =
                Extrapolation::from_start(start, samples, ends.time(index), windows.width())?;
            let increase = increases[index] + series.values[window.start];
            Some((index, increase * (extent.factor() / divisor)))
        })
        .collect()
}
