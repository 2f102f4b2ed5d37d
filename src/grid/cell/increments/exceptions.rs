//! Where one counter is not extrapolated as the rest of its track is, and by how much.

use std::ops::RangeInclusive;

use super::{Counter, Timing};

/// Marked samples this close together make one exception, so that a series counts once.
const NEARBY_SAMPLES: usize = 4;
/// Past so many runs in a series, it is one from the first to the last: each takes a pass.
const MOST_RUNS: usize = 16;
/// A counter that rises no more often than this while it is near zero has each rise listed.
const MOST_RARE_RISES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A window that touches it may be extrapolated in any way. The amount is the greatest mean
    /// increment that such a window has.
    Disturbance,
    /// A window that touches it may be off by the amount.
    Doubt,
    /// A window that starts in it may not be extrapolated. The amount is as for a disturbance.
    NearZero,
    /// An increment that may not be extrapolated. Rare errors stay near zero for hours, in which
    /// their mean increment is far below their greatest.
    RareRise,
    /// A window that starts in it may be higher by the amount.
    Gain,
    /// A first sample, which may end an increment of up to the amount that began out of sight.
    Arrival,
}

/// Its kind, its first and its last pane, and its amount.
pub(super) type Exception = ((Kind, u32, u32), f64);

/// The counter may go on past the timing's last sample.
pub(super) fn find(timing: &Timing, counter: &Counter) -> Vec<Exception> {
    let (samples, mut found) = (timing.panes.len(), Vec::new());
    let mut add = |kind, run: RangeInclusive<usize>, amount: f64| {
        // A window starts after the sample before its first, and so does an increment.
        let first = match kind {
            Kind::Disturbance | Kind::Doubt | Kind::Arrival => *run.start(),
            _ => run.start() - 1,
        };
        if *run.start() < samples && amount > 0.0 {
            let last = (*run.end()).min(samples - 1);
            found.push(((kind, timing.panes[first], timing.panes[last]), amount));
        }
    };
    let mut breaks = timing.breaks.clone();
    let mut near_zero = counter.near_zero.clone();
    near_zero.retain(|&sample| sample < samples);
    if let Some(rises) = rare_rises(timing, counter, &near_zero) {
        rises.into_iter().for_each(|at| add(Kind::RareRise, at..=at, counter.increments[at]));
        near_zero.clear();
    }
    // No sample says how early the windows start whose first sample is the series' first.
    breaks.extend(near_zero.extract_if(.., |sample| *sample == 0));
    for (kind, marked) in [(Kind::Disturbance, breaks), (Kind::NearZero, near_zero)] {
        runs(marked).into_iter().for_each(|run| add(kind, run.clone(), counter.peak(run)));
    }
    for (run, gain) in &counter.gains {
        add(if *run.start() == 0 { Kind::Doubt } else { Kind::Gain }, run.clone(), *gain);
    }
    if timing.panes[0] >= timing.horizon {
        add(Kind::Arrival, 0..=0, counter.arrival);
    }
    counter.doubts.iter().for_each(|(run, doubt)| add(Kind::Doubt, run.clone(), *doubt));
    found
}

/// The rises that a window can hold which starts near zero, if they are few.
fn rare_rises(timing: &Timing, counter: &Counter, near_zero: &[usize]) -> Option<Vec<usize>> {
    let (&first, &last) = near_zero.iter().min().zip(near_zero.iter().max())?;
    let end = timing.panes.partition_point(|&pane| pane <= timing.panes[last] + timing.horizon);
    let rises = (first + 1..end).filter(|&sample| counter.increments[sample] > 0.0);
    let rises = Vec::from_iter(rises.take(MOST_RARE_RISES + 1));
    (rises.len() <= MOST_RARE_RISES).then_some(rises)
}

/// Joins nearby samples into runs.
fn runs(mut samples: Vec<usize>) -> Vec<RangeInclusive<usize>> {
    samples.sort_unstable();
    let ends = |run: &[usize]| run[0]..=run[run.len() - 1];
    let runs = Vec::from_iter(samples.chunk_by(|a, b| b - a <= NEARBY_SAMPLES).map(ends));
    if runs.len() > MOST_RUNS { vec![ends(&samples)] } else { runs }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grid::shape::{FINEST_PANE, Panes};
    use crate::model::Millis;

    /// Of a counter with one sample in each pane.
    fn exceptions(values: &[f64]) -> Vec<Exception> {
        let panes = Panes::even(Millis::ZERO, FINEST_PANE, values.len());
        let mut counter = Counter::default();
        counter.read(values);
        let mut found = find(&Timing::of(&Vec::from_iter(panes.ends().times()), panes), &counter);
        found.retain(|((kind, ..), _)| *kind != Kind::Doubt);
        found
    }

    #[test]
    fn a_counter_that_seldom_leaves_zero_lists_its_rises() {
        let expected = [((Kind::RareRise, 2, 3), 1.0), ((Kind::RareRise, 4, 5), 2.0)];
        assert_eq!(exceptions(&[0.0, 0.0, 0.0, 1.0, 1.0, 3.0, 3.0]), expected);
    }

    #[test]
    fn a_busy_counter_is_near_zero_only_for_windows_that_start_at_its_reset() {
        let values = Vec::from_iter((90..100).chain(1..40).map(|scrape| f64::from(scrape * 10)));
        assert_eq!(exceptions(&values), [((Kind::NearZero, 9, 10), 10.0)]);
    }
}
