//! Which of a track's increments and exceptions each window sees.

use std::collections::BTreeMap;
use std::ops::Range;

use super::column::NO_INCREMENT;
use super::merge::Merged;
use super::track::Spell;
use crate::grid::shape::Panes;
use crate::model::{Millis, Steps, TimeRange};

pub(super) struct Windows {
    panes: Panes,
    pub ends: Steps,
    pub width: Millis,
    /// How many panes count.
    closed: usize,
    /// For each window, the panes that lie wholly within it.
    inner: Vec<Range<usize>>,
    /// Those that it touches, unless all windows are made of whole panes.
    outer: Option<Vec<Range<usize>>>,
}

/// Which windows a spell of panes matters to.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Holding,
    TouchingBothEnds,
    Touching,
    StartingIn,
}

impl Windows {
    /// Panes after `until` are left out.
    pub fn new(panes: Panes, ends: Steps, width: Millis, until: Millis) -> Self {
        let clip = |time: Millis| time.min(until).min(panes.end()).max(panes.origin);
        let edges = || ends.times().map(|end| (clip(end - width), clip(end)));
        let inner =
            edges().map(|(start, end)| panes.begun_by(start)..panes.ended_by(end)).collect();
        let touched = |(start, end)| panes.ended_by(start)..panes.begun_by(end);
        let outer = (!panes.tile(ends, width)).then(|| edges().map(touched).collect());
        Self { panes, ends, width, closed: panes.ended_by(clip(until)), inner, outer }
    }

    pub fn cuts_panes(&self) -> bool {
        self.outer.is_some()
    }

    /// Of the increments that end in the pane `from` or later, those that each window surely holds,
    /// and if windows cut panes, those that it may hold.
    pub fn increments(
        &self,
        Merged { track, columns }: &Merged,
        from: usize,
    ) -> (Vec<f64>, Option<Vec<f64>>) {
        let sums = |windows: &[Range<usize>], reach| {
            let mut sums = sum_columns(columns, windows, from);
            let strays = Spell::all(&track.strays)
                .filter(|own| (from..self.closed).contains(&own.last.into()));
            self.spread(strays, reach, &mut sums);
            sums
        };
        let outer = self.outer.as_ref().map(|windows| sums(windows, Reach::TouchingBothEnds));
        (sums(&self.inner, Reach::Holding), outer)
    }

    /// For each window, the sum of the spells that reach it.
    pub fn amounts(&self, spells: &[u8], reach: Reach) -> Vec<f64> {
        let mut sums = vec![0.0; self.ends.count];
        self.spread(Spell::all(spells), reach, &mut sums);
        sums
    }

    fn spread(&self, spells: impl Iterator<Item = Spell>, reach: Reach, sums: &mut [f64]) {
        let (width, one) = (self.width, Millis(1));
        for Spell { first, last, amount } in spells {
            let start = |pane: u16| self.panes.boundary(pane.into());
            let end = |pane: u16| self.panes.boundary(usize::from(pane) + 1);
            let (from, to) = match reach {
                Reach::Holding => (end(last), start(first) + width),
                Reach::TouchingBothEnds => (start(last) + one, end(first) + width - one),
                Reach::Touching => (start(first) + one, end(last) + width - one),
                Reach::StartingIn => (start(first) + width + one, end(last) + width - one),
            };
            let steps = self.ends.within(TimeRange::new(from, to));
            sums[steps].iter_mut().for_each(|sum| *sum += f64::from(amount));
        }
    }
}

/// For each window of panes, the increments that start and end in it. They are added afresh,
/// because a running sum would let a huge increment swallow the small ones after it.
fn sum_columns(
    columns: &BTreeMap<u32, Vec<f64>>,
    windows: &[Range<usize>],
    from: usize,
) -> Vec<f64> {
    let mut sums = vec![NO_INCREMENT; windows.len()];
    for (&span, column) in columns {
        for (sum, window) in sums.iter_mut().zip(windows) {
            let within =
                column.get(from.max(window.start + span as usize)..window.end).unwrap_or_default();
            // Four sums at once do not wait for one another.
            let (fours, rest) = within.as_chunks::<4>();
            let add =
                |sums: [f64; 4], next: &[f64; 4]| std::array::from_fn(|at| sums[at] + next[at]);
            let lanes = fours.iter().fold([NO_INCREMENT; 4], add);
            *sum = lanes.iter().chain(rest).fold(*sum, |sum, next| sum + next);
        }
    }
    sums
}
