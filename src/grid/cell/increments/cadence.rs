//! When a series was scraped, as far as its extrapolation depends on that.

use std::ops::Range;

use crate::grid::shape::{HORIZON, Panes};
use crate::model::Millis;

/// Up to a 21st of the interval, Prometheus extrapolates a steady series to both ends of a window.
const JITTERS_PER_INTERVAL: i64 = 25;
/// Each phase is a track of its own, so odd intervals, which have many, are not worth it.
const MOST_PHASES: i64 = 8;
/// Enough gaps for their median to be the scrape interval.
const SAMPLED_GAPS: usize = 15;

/// Series that are extrapolated alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::grid) enum Cadence {
    /// Each sample lies in the same pane as its *slot*, a time of `phase` plus a multiple of
    /// `interval`. So the slots in a window of whole panes tell how many samples it holds.
    Steady { interval: Millis, phase: Millis },
    /// Nothing is known but the longest gap. The rough interval keeps slow series from widening
    /// the bound of fast ones.
    Loose { about: Millis },
}

/// A series' times, on one level of panes.
#[derive(Debug)]
pub(in crate::grid) struct Timing {
    pub(super) cadence: Cadence,
    /// If steady, how much the samples' distances from their slots differ. If loose, the longest
    /// gap that is no break.
    pub(super) spread: Millis,
    /// The pane of each sample.
    pub(super) panes: Vec<u32>,
    /// The most panes by which two samples of one window are apart.
    pub(super) horizon: u32,
    /// The samples that are next to a missing one.
    pub(super) breaks: Vec<usize>,
    pub(super) stretches: Vec<Stretch>,
}

/// Consecutive increments that go into one column of a track.
#[derive(Debug)]
pub(super) struct Stretch {
    /// The samples at which they end.
    pub samples: Range<usize>,
    /// Where the first ends, and how many panes before that it starts.
    pub pane: u32,
    pub span: u32,
}

impl Stretch {
    /// Increments within a pane share it. Those into the next pane follow one another.
    fn all(panes: &[u32]) -> Vec<Self> {
        let mut stretches: Vec<Self> = Vec::new();
        for (pair, sample) in panes.windows(2).zip(1..) {
            match (stretches.last_mut(), pair[1] - pair[0]) {
                (Some(last), span @ ..=1) if last.span == span => last.samples.end += 1,
                (_, span) => {
                    stretches.push(Self { samples: sample..sample + 1, pane: pair[1], span })
                }
            }
        }
        stretches
    }
}

impl Timing {
    /// For at least one time, all of them within the panes.
    pub fn of(times: &[Millis], panes: Panes) -> Self {
        let gaps = || times.windows(2).map(|pair| pair[1] - pair[0]);
        let interval = usual_interval(times);
        let is_break = |gap: Millis| gap * 2 > interval * 3;
        let (cadence, spread, longest) = match steady(times, interval, panes.grain()) {
            Some((phase, jitter)) => (Cadence::Steady { interval, phase }, jitter, interval),
            None => {
                let longest = gaps().filter(|&gap| !is_break(gap)).max().unwrap_or(interval);
                let about = Millis((interval.0 as u64).next_power_of_two() as i64);
                (Cadence::Loose { about }, longest, longest)
            }
        };
        let last = times.len() - 1;
        let mut breaks = Vec::from_iter((times[0] - panes.origin > longest).then_some(0));
        for (before, _) in gaps().enumerate().filter(|&(_, gap)| is_break(gap)) {
            breaks.extend([before, before + 1]);
        }
        breaks.extend((panes.end() - times[last] >= longest).then_some(last));
        let horizon = panes.ended_by(panes.origin + HORIZON) as u32;
        let panes = Vec::from_iter(times.iter().map(|&time| panes.index(time) as u32));
        Self { cadence, spread, stretches: Stretch::all(&panes), panes, horizon, breaks }
    }
}

/// The mean of the gaps that are near the median one, in whole seconds.
fn usual_interval(times: &[Millis]) -> Millis {
    let gaps = || times.windows(2).map(|pair| (pair[1] - pair[0]).0);
    let mut sampled = Vec::from_iter(gaps().step_by(times.len().div_ceil(SAMPLED_GAPS)));
    sampled.sort_unstable();
    let median = sampled.get(sampled.len() / 2).copied().unwrap_or_default();
    let usual = gaps().filter(|gap| (gap - median).abs() <= median / 2);
    let (sum, count) = usual.fold((0, 0), |(sum, count), gap| (sum + gap, count + 1));
    let second = Millis::seconds(1);
    Millis(sum / count.max(1) + second.0 / 2).floor(second).max(second)
}

/// The phase and the jitter, if every sample has a slot of its own with one phase.
fn steady(times: &[Millis], interval: Millis, pane: Millis) -> Option<(Millis, Millis)> {
    // Rounding up to a divisor of the pane's width never leaves the pane.
    let grain = Millis(greatest_common_divisor(interval.0, pane.0));
    if interval.0 / grain.0 > MOST_PHASES {
        return None;
    }
    let mut slot = times[0].ceil(grain);
    let phase = slot - slot.floor(interval);
    let (mut least, mut most) = (slot - times[0], slot - times[0]);
    for &time in &times[1..] {
        slot = slot + interval;
        if time > slot {
            slot = slot + (time - slot).ceil(interval);
        }
        (least, most) = (least.min(slot - time), most.max(slot - time));
    }
    let jitter = most - least;
    (most < grain && jitter * JITTERS_PER_INTERVAL <= interval).then_some((phase, jitter))
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timing(times: &[i64]) -> Timing {
        let panes = Panes::even(Millis::ZERO, Millis::seconds(15), 8);
        Timing::of(bytemuck::cast_slice(times), panes)
    }

    #[test]
    fn a_missed_scrape_keeps_a_series_steady_and_marks_both_neighbours() {
        let timing = timing(&[1_000, 16_020, 46_000, 61_000, 76_000, 91_000, 106_000]);
        let steady = Cadence::Steady { interval: Millis::seconds(15), phase: Millis::ZERO };
        assert_eq!((timing.cadence, timing.spread), (steady, Millis(20)));
        assert_eq!(timing.breaks, [1, 2]);
    }

    #[test]
    fn jitter_across_a_boundary_makes_a_series_loose() {
        let timing = timing(&[14_999, 30_001, 44_999, 60_000]);
        assert!(matches!(timing.cadence, Cadence::Loose { .. }));
        assert_eq!((timing.spread, timing.breaks), (Millis(15_002), vec![3]));
    }

    #[test]
    fn slower_series_are_told_apart_by_the_pane_in_which_they_are_scraped() {
        let phase = |times: &[i64]| match timing(times).cadence {
            Cadence::Steady { phase, .. } => phase,
            loose => panic!("{loose:?}"),
        };
        assert_eq!(phase(&[1_000, 31_000, 61_000]), Millis::seconds(15));
        assert_eq!(phase(&[16_000, 46_000, 76_000]), Millis::ZERO);
    }
}
