//! Every function of a series' floats in sliding windows.

use super::edges::{framed_changes, interpolated};
use super::extremes::Doubling;
use super::order::Ordered;
use super::rate::Extrapolator;
use super::running::RunningSums;
use super::{
    Accumulator, Change, Line, MISSING, Margins, Max, Mean, Min, Moments, Stamp, Sum,
    TimeOfExtreme, Windows, count_missing, is_missing, reduce,
};
use crate::model::{Millis, Samples, Steps};

/// The float columns of [`Samples`].
#[derive(Clone, Copy, Debug)]
pub struct Series<'a> {
    pub times: &'a [Millis],
    pub values: &'a [f64],
    /// Empty where start timestamps are unknown, or are to be ignored.
    pub starts: &'a [Millis],
    pub times_version: u64,
}

/// Without start timestamps, which count only where the feature is on.
impl<'a> From<&'a Samples> for Series<'a> {
    fn from(samples: &'a Samples) -> Self {
        let Samples { times, values, times_version, .. } = samples;
        Self { times, values, starts: &[], times_version: *times_version }
    }
}

impl<'a> Series<'a> {
    pub fn stamp(&self, index: usize) -> Stamp {
        Stamp {
            time: self.times[index],
            start: self.starts.get(index).copied().unwrap_or_default(),
        }
    }

    /// Itself less its stale markers. It is copied to `buffer` if it goes on after one.
    pub fn without_stale_markers(self, buffer: &'a mut Samples) -> Self {
        let (Self { times, values, starts, .. }, markers) = (self, count_missing(self.values));
        let kept = values.len() - markers;
        if markers == 0 {
            return self;
        } else if count_missing(&values[kept..]) == markers {
            let starts = starts.get(..kept).unwrap_or_default();
            return Self {
                times: &times[..kept],
                values: &values[..kept],
                starts,
                times_version: 0,
            };
        }
        buffer.times.clear();
        buffer.values.clear();
        buffer.starts.clear();
        let mut from = 0;
        for stretch in values.split(|&value| is_missing(value)) {
            let own = from..from + stretch.len();
            buffer.times.extend_from_slice(&times[own.clone()]);
            buffer.values.extend_from_slice(stretch);
            buffer.starts.extend_from_slice(starts.get(own.clone()).unwrap_or_default());
            from = own.end + 1;
        }
        Self { starts: &buffer.starts, times_version: 0, ..Self::from(&*buffer) }
    }
}

/// A function of the samples in a window. Each slice holds a parameter for every step.
#[derive(Clone, Copy, Debug)]
pub enum WindowFunction<'a> {
    /// The newest sample, unless it is a stale marker. All others skip stale markers.
    Latest,
    LatestTime,
    LatestStartTime,
    First,
    Last,
    TimeOfFirst,
    TimeOfLast,
    Present,
    Count,
    Sum,
    Mean,
    Min,
    Max,
    TimeOfMin,
    TimeOfMax,
    Variance,
    Stddev,
    Quantile(&'a [f64]),
    MedianDeviation,
    Extrapolated(Change),
    /// Between the window's edges, for windows that were widened by these margins.
    Framed(Change, Margins),
    /// The value at the window's middle.
    Interpolated,
    LastRate,
    LastDelta,
    /// With margins, from the anchor on, in windows that were widened by them.
    Changes(Option<Margins>),
    Resets(Option<Margins>),
    Slope,
    /// The value `seconds` after the time that is `offset` after the window's end.
    Predict {
        seconds: &'a [f64],
        offset: Millis,
    },
    Smooth {
        level: &'a [f64],
        trend: &'a [f64],
    },
}

impl WindowFunction<'_> {
    pub fn sees_stale_markers(self) -> bool {
        matches!(self, Self::Latest | Self::LatestTime | Self::LatestStartTime)
    }

    /// At most how many bytes a [`Slider`] needs for each sample.
    pub fn bytes_per_sample(self) -> usize {
        let stale_free_copy = 3 * size_of::<f64>();
        match self {
            _ if self.sees_stale_markers() => 0,
            Self::Count | Self::Present | Self::First | Self::Last => stale_free_copy,
            _ => stale_free_copy + size_of::<Line>(),
        }
    }
}

/// Slides the windows `(t - width, t]` over series after series, reusing its buffers, and reusing
/// what it derived from the times while `times_version` stays the same.
#[derive(Debug)]
pub struct Slider {
    windows: Windows,
    extrapolator: Extrapolator,
    ordered: Ordered,
    running: RunningSums,
    doubling: Doubling,
    /// For each sample, how many pairs of neighbours up to it were counted.
    tally: Vec<u32>,
    stale_free: Samples,
}

impl Slider {
    /// At most how many bytes it needs for each step.
    pub const BYTES_PER_STEP: usize = 72;

    pub fn new(ends: Steps, width: Millis) -> Self {
        Self {
            windows: Windows::new(ends, width),
            extrapolator: Extrapolator::default(),
            ordered: Ordered::default(),
            running: RunningSums::default(),
            doubling: Doubling::default(),
            tally: Vec::new(),
            stale_free: Samples::default(),
        }
    }

    /// The windows as placed on the last series, less the stale markers that were skipped.
    pub fn windows(&self) -> &Windows {
        &self.windows
    }

    /// Sets `out`, which has one float for each step, to the function's value or to `MISSING`.
    pub fn run(&mut self, function: WindowFunction<'_>, series: Series<'_>, out: &mut [f64]) {
        if function.sees_stale_markers() {
            return self.run_as_is(function, series, out);
        }
        let mut buffer = std::mem::take(&mut self.stale_free);
        self.run_as_is(function, series.without_stale_markers(&mut buffer), out);
        self.stale_free = buffer;
    }

    /// [`run`](Self::run), for a series from which any stale markers to skip are gone.
    pub fn run_as_is(&mut self, function: WindowFunction<'_>, series: Series<'_>, out: &mut [f64]) {
        if let Some(out) = self.place(series, out) {
            self.run_live(function, series, out);
        }
    }

    /// An extrapolated change from only some of a series' samples: the first and the last of each
    /// window, and both sides of each reset. `ranks` has their places among all.
    pub fn run_outline(
        &mut self,
        change: Change,
        series: Series<'_>,
        ranks: &[f64],
        out: &mut [f64],
    ) {
        if let Some(out) = self.place(series, out) {
            self.extrapolator.run(change, (series, ranks), &self.windows, out);
        }
    }

    /// Marks the steps that cannot see the series as missing, and gives the rest, if there are any.
    #[inline]
    fn place<'a>(&mut self, series: Series<'_>, out: &'a mut [f64]) -> Option<&'a mut [f64]> {
        if self.windows.place(series.times, series.times_version) {
            self.extrapolator.forget_times();
        }
        let live = self.windows.live();
        out[..live.start].fill(MISSING);
        out[live.end..].fill(MISSING);
        (!live.is_empty()).then(|| &mut out[live])
    }

    fn run_live(&mut self, function: WindowFunction<'_>, series: Series<'_>, out: &mut [f64]) {
        use WindowFunction as F;
        let (windows, Series { times, values, .. }) = (&self.windows, series);
        let live = windows.live();
        let sample = |index: usize| (times[index], values[index]);
        let unless_stale = |last: usize, time: Millis| match is_missing(values[last]) {
            true => MISSING,
            false => time.as_seconds(),
        };
        match function {
            F::Latest | F::Last => {
                windows.gather_last(values, 1, out);
                windows.finish(out, 1, |value, _| value)
            }
            F::LatestTime | F::TimeOfLast => {
                windows.fill(out, 1, |_, w| unless_stale(w.end - 1, times[w.end - 1]))
            }
            F::LatestStartTime => {
                windows.fill(out, 1, |_, w| unless_stale(w.end - 1, series.stamp(w.end - 1).start))
            }
            F::First => windows.fill(out, 1, |_, w| values[w.start]),
            F::TimeOfFirst => windows.fill(out, 1, |_, w| times[w.start].as_seconds()),
            F::Present => windows.finish(out, 1, |_, _| 1.0),
            F::Count => windows.finish(out, 1, |_, count| count),
            F::Sum if self.running.load(values, windows) => {
                self.running.totals(false, windows, out)
            }
            F::Mean if self.running.load(values, windows) => {
                self.running.totals(true, windows, out)
            }
            F::Sum => fold(windows, values, out, Sum::value),
            F::Mean => fold(windows, values, out, Mean::value),
            F::Min if self.doubling.run::<false>(values, windows, out) => {}
            F::Max if self.doubling.run::<true>(values, windows, out) => {}
            F::Min => fold(windows, values, out, |min: &Min| min.0),
            F::Max => fold(windows, values, out, |max: &Max| max.0),
            F::Variance => fold(windows, values, out, Moments::variance),
            F::Stddev => fold(windows, values, out, |all: &Moments| all.variance().sqrt()),
            F::TimeOfMin => {
                windows.slide(out, 1, sample, |_, min: &TimeOfExtreme<false>| min.time.as_seconds())
            }
            F::TimeOfMax => {
                windows.slide(out, 1, sample, |_, max: &TimeOfExtreme<true>| max.time.as_seconds())
            }
            F::Quantile(quantiles) => {
                self.ordered.quantiles(&quantiles[live], values, windows, out)
            }
            F::MedianDeviation => self.ordered.median_deviations(values, windows, out),
            F::Extrapolated(change) => self.extrapolator.run(change, (series, &[]), windows, out),
            F::Framed(change, margins) => framed_changes(change, margins, series, windows, out),
            F::Interpolated => interpolated(series, windows, out),
            F::LastDelta => windows.fill(out, 2, |_, w| values[w.end - 1] - values[w.end - 2]),
            F::LastRate => windows.fill(out, 2, |_, w| series.rate_at(w.end - 1)),
            F::Changes(margins) => self.count_pairs(series, margins, out, |i| series.changes_at(i)),
            F::Resets(margins) => self.count_pairs(series, margins, out, |i| series.resets_at(i)),
            F::Slope => windows.slide(out, 2, sample, |_, line: &Line| line.slope()),
            F::Predict { seconds, offset } => {
                let (seconds, from) = (&seconds[live], windows.live_ends().earlier(-offset));
                windows
                    .slide(out, 2, sample, |i, line: &Line| line.predict(from.time(i), seconds[i]))
            }
            F::Smooth { level, trend } => windows.fill(out, 2, |i, w| {
                smooth(&values[w], level[live.start + i], trend[live.start + i])
            }),
        }
    }

    /// Counts the samples in each window, but for its first, for whose index `counts` holds.
    fn count_pairs(
        &mut self,
        series: Series<'_>,
        margins: Option<Margins>,
        out: &mut [f64],
        counts: impl Fn(usize) -> bool,
    ) {
        self.tally.resize(series.values.len(), 0);
        let mut total = 0;
        for (index, tally) in self.tally.iter_mut().enumerate().skip(1) {
            total += u32::from(counts(index));
            *tally = total;
        }
        let within =
            |w: std::ops::Range<usize>| f64::from(self.tally[w.end - 1] - self.tally[w.start]);
        match margins {
            None => self.windows.fill(out, 1, |_, window| within(window)),
            Some(margins) => {
                for (out, frame) in out.iter_mut().zip(margins.frames(series.times, &self.windows))
                {
                    *out = frame.map_or(MISSING, |frame| within(frame.samples));
                }
            }
        }
    }
}

impl Series<'_> {
    /// Whether the samples at `index - 1` and `index` differ. NaN equals NaN.
    #[inline]
    pub fn changes_at(&self, index: usize) -> bool {
        let (before, after) = (self.values[index - 1], self.values[index]);
        (before != after) & !(before.is_nan() & after.is_nan())
    }

    /// A counter's increase per second between the samples at `index - 1` and `index`.
    #[inline]
    pub(super) fn rate_at(&self, index: usize) -> f64 {
        let before = if self.resets_at(index) { 0.0 } else { self.values[index - 1] };
        (self.values[index] - before) / (self.times[index] - self.times[index - 1]).as_seconds()
    }
}

fn fold<A: Accumulator>(
    windows: &Windows,
    values: &[f64],
    out: &mut [f64],
    value: impl Fn(&A) -> f64,
) {
    /// Sliding takes each sample twice, so up to here it saves nothing.
    const FEW_WINDOWS: usize = 2;
    if windows.overlap() <= FEW_WINDOWS {
        windows.fill(out, 1, |_, window| value(&reduce(&values[window])));
    } else {
        windows.slide(out, 1, |index| values[index], |_, all| value(all));
    }
}

/// Holt's method on two or more values. Each window starts it afresh, so no work can be shared.
fn smooth(values: &[f64], level_weight: f64, trend_weight: f64) -> f64 {
    let (mut level, mut trend) = (values[0], values[1] - values[0]);
    for &value in &values[1..] {
        let next = level_weight * value + (1.0 - level_weight) * (level + trend);
        trend = trend_weight * (next - level) + (1.0 - trend_weight) * trend;
        level = next;
    }
    level
}
