//! The side path for series that hold histograms: it corrects a row that was made of the floats
//! alone, at the steps whose windows hold a histogram.

use std::ops::Range;
use std::sync::Arc;

use super::Windowed;
use super::histogram_change::Changes;
use super::timeline::Timeline;
use crate::exec::notes::Remark;
use crate::exec::rows::Point;
use crate::exec::{Place, Result, Row, group};
use crate::kernel::histogram::HistogramSum;
use crate::kernel::{Slider, WindowFunction as F, Windows, is_missing};
use crate::model::Histogram;

/// Nanoseconds that one histogram in one window may take.
const COST_PER_HISTOGRAM: usize = 200;

impl Windowed {
    pub(super) fn add_histograms(
        &self,
        index: usize,
        function: F<'_>,
        timeline: &Timeline,
        row: &mut Row,
    ) -> Result<()> {
        let (ends, width) = self.in_sight(self.scope.steps);
        let mut run = |function, stand_ins: Vec<f64>| {
            Slider::new(ends, width).run_as_is(
                function,
                timeline.as_series(&stand_ins),
                &mut row.floats,
            )
        };
        match function {
            F::Latest | F::First | F::Last => {
                run(function, timeline.indices());
                for step in 0..row.floats.len() {
                    let picked = Some(row.floats[step]).filter(|&picked| !is_missing(picked));
                    row.set(step, picked.map(|picked| timeline.points[picked as usize].clone()));
                }
            }
            F::LatestTime
            | F::LatestStartTime
            | F::TimeOfFirst
            | F::TimeOfLast
            | F::Present
            | F::Count => run(function, timeline.indices()),
            F::Changes(_) => {
                run(function, timeline.events(|_, before, after| differ(before, after)))
            }
            F::Resets(margins) => {
                let restarts = |i: usize| timeline.stamp(i).restarts_after(timeline.stamp(i - 1));
                run(
                    F::Changes(margins),
                    timeline.events(|i, before, after| restarts(i) || fell(before, after)),
                )
            }
            _ => return self.correct_windows(index, function, timeline, row),
        }
        Ok(())
    }

    fn correct_windows(
        &self,
        index: usize,
        function: F<'_>,
        timeline: &Timeline,
        row: &mut Row,
    ) -> Result<()> {
        let (ends, width) = self.in_sight(self.scope.steps);
        let (mut windows, mut pace) = (Windows::new(ends, width), self.scope.pace());
        windows.place(&timeline.times, 0);
        let mut held = self.scope.meter()?;
        let changes =
            Changes { timeline, scope: &self.scope, metric: self.series.labels.metric(index) };
        for (step, mut seen) in windows.live().zip(windows.iter()) {
            if matches!(function, F::LastRate | F::LastDelta) {
                seen.start = seen.end.saturating_sub(2).max(seen.start);
            }
            let histograms = timeline.count_histograms(seen.clone());
            if histograms == 0 {
                continue;
            }
            let (is_mixed, end) =
                (histograms < seen.len(), ends.time(step) - self.window.margins().1);
            let value = match function {
                F::Min
                | F::Max
                | F::TimeOfMin
                | F::TimeOfMax
                | F::Variance
                | F::Stddev
                | F::Quantile(_)
                | F::MedianDeviation
                | F::Slope
                | F::Predict { .. }
                | F::Smooth { .. } => {
                    if is_mixed {
                        self.note(index, |metric| Remark::IgnoredInWindow { metric });
                        return Ok(());
                    }
                    continue;
                }
                _ if is_mixed => {
                    self.note(index, |metric| Remark::MixedTypes { metric });
                    None
                }
                F::Extrapolated(change) => {
                    changes.extrapolated(change, seen, end, self.window.width)
                }
                F::Framed(change, margins) => {
                    changes.framed(change, margins, seen, end, self.window.width)
                }
                F::Interpolated => changes.interpolated(seen, end),
                F::LastRate | F::LastDelta => changes.last(seen, matches!(function, F::LastRate)),
                _ => self.total(index, timeline, seen, matches!(function, F::Mean)),
            };
            pace.tick(histograms * COST_PER_HISTOGRAM)?;
            held.charge(value.as_ref().map_or(0, Histogram::heap_bytes))?;
            row.set(step, value.map(|value| Point::Histogram(Arc::new(value))));
        }
        Ok(())
    }

    fn total(
        &self,
        index: usize,
        timeline: &Timeline,
        seen: Range<usize>,
        is_mean: bool,
    ) -> Option<Histogram> {
        let mut sum = HistogramSum::default();
        if timeline.histograms(seen).try_for_each(|histogram| sum.add(histogram.value)).is_err() {
            self.note(index, |metric| Remark::MixedSchemas { metric });
            return None;
        }
        group::conclude_histograms(&sum, is_mean, &self.scope, Place::Input(0))
    }
}

fn differ(before: &Point, after: &Point) -> bool {
    match (before, after) {
        (Point::Float(a), Point::Float(b)) => a != b && !(a.is_nan() && b.is_nan()),
        (Point::Histogram(a), Point::Histogram(b)) => !a.same_as(b),
        _ => true,
    }
}

fn fell(before: &Point, after: &Point) -> bool {
    match (before, after) {
        (Point::Float(before), Point::Float(after)) => after < before,
        (Point::Histogram(before), Point::Histogram(after)) => after.is_reset_from(before),
        _ => true,
    }
}
