//! Functions of windows over a constant run, which need none of its samples.

use super::{MISSING, WindowFunction};
use crate::model::{ConstantRun, Millis, Steps, TimeRange};

/// A function whose value on a run is the same in every window that holds enough samples.
#[derive(Clone, Copy, Debug)]
pub struct RunFunction {
    /// The run's own value, unless this is given.
    result: Option<f64>,
    /// One or two.
    least_samples: i64,
    stops_at_marker: bool,
    ends: Steps,
    width: Millis,
}

impl RunFunction {
    pub fn new(function: WindowFunction<'_>, ends: Steps, width: Millis) -> Option<Self> {
        use WindowFunction as F;
        let (result, least_samples) = match function {
            F::Latest | F::First | F::Last | F::Min | F::Max => (None, 1),
            F::Present => (Some(1.0), 1),
            F::Changes(None) | F::Resets(None) => (Some(0.0), 1),
            F::Extrapolated(_) | F::LastRate | F::LastDelta => (Some(0.0), 2),
            _ => return None,
        };
        let stops_at_marker = function.sees_stale_markers();
        Some(Self { result, least_samples, stops_at_marker, ends, width })
    }

    /// With gaps up to this, every window inside a run holds enough samples.
    pub fn widest_gap(self) -> Millis {
        Millis(self.width.0 / self.least_samples)
    }

    /// Sets the row, unless a step lies so near an end of the run that only the samples can tell
    /// whether its window holds enough. Says whether it did.
    pub fn fill(self, run: ConstantRun, out: &mut [f64]) -> bool {
        let (ConstantRun { span, widest_gap: gap, .. }, width) = (run, self.width);
        // How many gaps lie between each end and the sample that a window must reach.
        let after_first = self.least_samples - 1;
        let before_last = after_first + i64::from(run.has_marker && !self.stops_at_marker);
        let lingers = if run.has_marker && self.stops_at_marker { Millis::ZERO } else { width };
        let steps = |gap: Millis| {
            let last = span.last - gap * before_last + lingers - Millis(1);
            self.ends.within(TimeRange::new(span.first + gap * after_first, last))
        };
        let (surely, perhaps) = (steps(gap), steps(Millis(1)));
        let has_enough = span.last - span.first > gap * before_last;
        let is_known = gap <= self.widest_gap() && has_enough && surely == perhaps;
        if is_known {
            out[..surely.start].fill(MISSING);
            out[surely.end..].fill(MISSING);
            out[surely].fill(self.result.unwrap_or(run.value));
        }
        is_known
    }
}
