//! Windows that take their edges from the samples just outside them.

use std::ops::Range;

use super::{Change, MISSING, Series, Windows};
use crate::model::Millis;

/// A window `(start, end]` with the samples that stand at its edges.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Framed {
    pub start: Millis,
    pub end: Millis,
    /// From the last sample at or before `start` to the first at or after `end`, where those
    /// are in sight.
    pub samples: Range<usize>,
}

impl Framed {
    /// `seen` holds the samples in sight of the window. There is no frame if they all lie on one
    /// side of it.
    pub fn new(times: &[Millis], seen: Range<usize>, end: Millis, width: Millis) -> Option<Self> {
        let (start, times) = (end - width, &times[seen.clone()]);
        if *times.last()? <= start || times[0] > end {
            return None;
        }
        let first = times.partition_point(|&time| time <= start).saturating_sub(1);
        let last = times.partition_point(|&time| time < end).min(times.len() - 1);
        Some(Self { start, end, samples: seen.start + first..seen.start + last + 1 })
    }
}

impl Series<'_> {
    /// The value at `time`, between the samples at `index` and `index + 1`.
    fn interpolate(&self, index: usize, time: Millis, is_counter: bool) -> f64 {
        let (before, after) = (self.values[index], self.values[index + 1]);
        let before = if is_counter && after < before { 0.0 } else { before };
        let since = |time: Millis| (time - self.times[index]).0 as f64;
        before + (after - before) * since(time) / since(self.times[index + 1])
    }

    /// The values at the frame's start and end, and the indices of the samples between them.
    pub fn edges(
        &self,
        frame: &Framed,
        smooth: bool,
        is_counter: bool,
    ) -> (f64, Range<usize>, f64) {
        let (first, last) = (frame.samples.start, frame.samples.end - 1);
        let left = match smooth && self.times[first] < frame.start {
            true => self.interpolate(first, frame.start, is_counter),
            false => self.values[first],
        };
        let right = match self.times[last] > frame.end {
            true => self.interpolate(last - 1, frame.end, is_counter),
            false => self.values[last],
        };
        let inner_start = first + usize::from(self.times[first] <= frame.start);
        let inner_end = last + usize::from(self.times[last] < frame.end);
        (left, inner_start..inner_end.max(inner_start), right)
    }
}

/// How far a window's samples in sight reach past the window itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Margins {
    pub before: Millis,
    /// Zero unless the edges are smoothed.
    pub after: Millis,
}

impl Margins {
    /// The frame of each live step, from windows that include the margins.
    pub fn frames(
        self,
        times: &[Millis],
        windows: &Windows,
    ) -> impl Iterator<Item = Option<Framed>> {
        let width = windows.width() - self.before - self.after;
        let ends = windows.live_ends().earlier(self.after).times();
        windows.iter().zip(ends).map(move |(seen, end)| Framed::new(times, seen, end, width))
    }
}

pub(super) fn framed_changes(
    change: Change,
    margins: Margins,
    series: Series<'_>,
    windows: &Windows,
    out: &mut [f64],
) {
    let mut resets = Vec::new();
    Series { starts: &[], ..series }.find_resets(&mut resets);
    let lost = |before: f64, after: f64| if after < before { before } else { 0.0 };
    for (out, frame) in out.iter_mut().zip(margins.frames(series.times, windows)) {
        *out = frame.map_or(MISSING, |frame| {
            let smooth = margins.after > Millis::ZERO;
            let (left, inner, right) = series.edges(&frame, smooth, change.is_of_counter());
            let correction = match series.values[inner.clone()] {
                _ if !change.is_of_counter() => 0.0,
                [] => lost(left, right),
                [first, .., last] | [first @ last] => {
                    let from = resets.partition_point(|&reset| reset as usize <= inner.start);
                    let within = resets[from..].iter().take_while(|&&i| (i as usize) < inner.end);
                    let drops = within.map(|&reset| series.values[reset as usize - 1]);
                    drops.fold(lost(left, first), |sum, drop| sum + drop) + lost(last, right)
                }
            };
            (right - left + correction) / change.divisor(frame.end - frame.start)
        });
    }
}

/// The value at the middle of each window: interpolated, or else the last one before it.
pub(super) fn interpolated(series: Series<'_>, windows: &Windows, out: &mut [f64]) {
    let middles = windows.live_ends().earlier(Millis(windows.width().0 / 2));
    windows.fill(out, 1, |index, seen| {
        let time = middles.time(index);
        let passed = series.times[seen.clone()].partition_point(|&sampled| sampled <= time);
        match passed.checked_sub(1).map(|last| seen.start + last) {
            None => MISSING,
            Some(last) if series.times[last] == time || last + 1 == seen.end => series.values[last],
            Some(last) => series.interpolate(last, time, false),
        }
    });
}
