//! A series that holds one value, known without its samples' times.

use super::{Millis, TimeRange, is_stale_marker};

/// One or more samples of one finite value, and perhaps a stale marker after them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConstantRun {
    pub value: f64,
    /// From the first sample to the last, or to the marker.
    pub span: TimeRange,
    /// No two neighbours lie further apart.
    pub widest_gap: Millis,
    pub has_marker: bool,
    /// About how many stored samples it stands for, and how many that panes have omitted.
    pub samples: usize,
    pub omitted: usize,
}

impl ConstantRun {
    /// The value of such a run, and whether it ends in a marker.
    pub fn value_of(values: &[f64]) -> Option<(f64, bool)> {
        let (&last, earlier) = values.split_last()?;
        let has_marker = is_stale_marker(last);
        let value = *if has_marker { earlier.first()? } else { &last };
        // Bits tell -0 from 0. Without a branch, many are compared at once.
        let differing = earlier.iter().fold(0, |any, own| any | (own.to_bits() ^ value.to_bits()));
        (differing == 0 && value.is_finite()).then_some((value, has_marker))
    }

    /// The run that these samples make, if they do.
    pub fn of(times: &[Millis], values: &[f64]) -> Option<Self> {
        let (value, has_marker) = Self::value_of(values)?;
        let span = TimeRange::new(*times.first()?, *times.last()?);
        let (widest_gap, samples) = (widest_gap(times), times.len());
        Some(Self { value, span, widest_gap, has_marker, samples, omitted: 0 })
    }

    /// Both as one run, if `later` continues this one.
    pub fn then(self, later: Self) -> Option<Self> {
        let gap = later.span.first - self.span.last;
        let continues =
            gap > Millis::ZERO && !self.has_marker && self.value.to_bits() == later.value.to_bits();
        continues.then(|| Self {
            span: self.span.hull(later.span),
            widest_gap: gap.max(self.widest_gap).max(later.widest_gap),
            samples: self.samples + later.samples,
            omitted: self.omitted + later.omitted,
            ..later
        })
    }
}

pub fn widest_gap(times: &[Millis]) -> Millis {
    times.array_windows().map(|&[before, after]| after - before).max().unwrap_or_default()
}
