//! How much a series changed within a window: counter resets and extrapolation.

use multiversion::multiversion;

use super::{Series, Sum, Windows};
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
    let mut fell = false;
    for (before, after) in values.iter().zip(&values[1..]) {
        fell |= after < before;
    }
    fell
}

/// Whether all are the same, and finite, so that no two differ by anything but zero.
#[multiversion(targets = "simd")]
fn is_one_number(values: &[f64]) -> bool {
    let Some((first, last)) = values.first().zip(values.last()) else { return false };
    let mut is_same = first.is_finite() && first.to_bits() == last.to_bits();
    for value in if is_same { values } else { &[] } {
        is_same &= value.to_bits() == first.to_bits();
    }
    is_same
}

/// Computes extrapolated changes, and keeps what depends only on the samples' times.
#[derive(Debug, Default)]
pub(super) struct Extrapolator {
    /// What the columns below were worked out for, unless they are out of date.
    measured: Option<Change>,
    /// The fields of each live step's [`Extrapolation`].
    sampled: Vec<f64>,
    before: Vec<f64>,
    after: Vec<f64>,
    /// What a change is multiplied by, unless its counter stops at zero.
    factors: Vec<f64>,
    firsts: Vec<f64>,
    resets: Vec<u32>,
}

impl Extrapolator {
    pub fn forget_times(&mut self) {
        self.measured = None;
    }

    /// `ranks` is as for [`Slider::run_outline`](super::Slider::run_outline), or empty.
    pub fn run(
        &mut self,
        change: Change,
        (series, ranks): (Series<'_>, &[f64]),
        windows: &Windows,
        out: &mut [f64],
    ) {
        if series.starts.is_empty() && is_one_number(series.values) {
            return windows.finish(out, 2, |_, _| 0.0);
        }
        let divisor = change.divisor(windows.width());
        if self.measured.replace(change) != Some(change) {
            measure(self, series.times, ranks, windows, divisor);
        }
        windows.gather_first(series.values, &mut self.firsts);
        windows.gather_last(series.values, 1, out);
        subtract(out, &self.firsts);
        let mut from_starts = Vec::new();
        if change.is_of_counter() {
            series.find_resets(&mut self.resets);
            add_what_resets_lost(series, &self.resets, windows, out);
            if !series.starts.is_empty() {
                from_starts = changes_from_starts(series, windows, out, divisor);
            }
        }
        extrapolate(self, change.is_of_counter(), divisor, out);
        windows.finish(out, 2, |value, _| value);
        from_starts.into_iter().for_each(|(index, value)| out[index] = value);
    }
}

#[multiversion(targets = "simd")]
fn measure(
    columns: &mut Extrapolator,
    times: &[Millis],
    ranks: &[f64],
    windows: &Windows,
    divisor: f64,
) {
    let (ends, width, count) = (windows.live_ends(), windows.width().0, windows.live().len());
    let Extrapolator { sampled, before, after, factors, firsts, .. } = columns;
    let [sampled, before, after, factors, firsts] =
        [sampled, before, after, factors, firsts].map(|column| {
            column.resize(count, 0.0);
            &mut column[..count]
        });
    // Three of the columns first hold the times and the numbers of gaps that they are worked out from.
    windows.gather_first(times, bytemuck::cast_slice_mut(before));
    windows.gather_last(times, 1, bytemuck::cast_slice_mut(after));
    if ranks.is_empty() {
        let (starts, stops) = windows.bounds();
        for ((gaps, start), stop) in sampled.iter_mut().zip(starts).zip(stops) {
            *gaps = f64::from(stop - start) - 1.0;
        }
    } else {
        windows.gather_first(ranks, firsts);
        windows.gather_last(ranks, 1, sampled);
        subtract(sampled, firsts);
    }
    let mut end = ends.start.0;
    for i in 0..count {
        let (first, last) = (before[i].to_bits() as i64, after[i].to_bits() as i64);
        let extent = Extrapolation::from_millis(
            last.wrapping_sub(first) as f64,
            first.wrapping_sub(end.wrapping_sub(width)) as f64,
            end.wrapping_sub(last) as f64,
            sampled[i],
        );
        (sampled[i], before[i], after[i]) = (extent.sampled, extent.before, extent.after);
        factors[i] = extent.factor() / divisor;
        end = end.wrapping_add(ends.interval.0);
    }
}

#[multiversion(targets = "simd")]
fn subtract(values: &mut [f64], others: &[f64]) {
    for (value, other) in values.iter_mut().zip(others) {
        *value -= other;
    }
}

#[multiversion(targets = "simd")]
fn extrapolate(columns: &Extrapolator, is_counter: bool, divisor: f64, changes: &mut [f64]) {
    let count = changes.len();
    let Extrapolator { sampled, before, after, factors, firsts, .. } = columns;
    let [sampled, before, after, firsts] =
        [sampled, before, after, firsts].map(|all| &all[..count]);
    // Most counters are far from zero, which shows without dividing.
    let mut is_near_zero = false;
    for i in 0..if is_counter { count } else { 0 } {
        is_near_zero |=
            (changes[i] > 0.0) & (sampled[i] * firsts[i] <= 1.01 * before[i] * changes[i]);
    }
    if !is_near_zero {
        for (change, factor) in changes.iter_mut().zip(factors) {
            *change *= factor;
        }
        return;
    }
    for i in 0..count {
        let extent = Extrapolation { sampled: sampled[i], before: before[i], after: after[i] };
        changes[i] *= extent.stopped_at_zero(firsts[i], changes[i]).factor() / divisor;
    }
}

fn add_what_resets_lost(series: Series<'_>, resets: &[u32], windows: &Windows, out: &mut [f64]) {
    // Nanoseconds to add each reset to its windows, and to slide a sum over all samples.
    if resets.len() * (30 + windows.overlap() / 8) <= 1000 + 6 * series.values.len() {
        for &reset in resets {
            let lost = series.values[reset as usize - 1];
            out[windows.spanning(reset as usize)].iter_mut().for_each(|change| *change += lost);
        }
        return;
    }
    let mut lost = vec![0.0; out.len()];
    let mut drops = vec![0.0; series.values.len()];
    resets.iter().for_each(|&reset| drops[reset as usize] = series.values[reset as usize - 1]);
    windows.without_first_samples().slide(
        &mut lost,
        1,
        |index| drops[index],
        |_, sum: &Sum| sum.value(),
    );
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
