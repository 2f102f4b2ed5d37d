//! Stale markers, which stand only if no replica continues the series.

use super::series::{Decisions, Held, MOST_HELD, Sample, Sender, Series, State, Unlogged};
use super::timeline::{Place, Replica};
use crate::model::{Millis, TimeRange};

impl Series {
    #[cold]
    pub(super) fn offer_marker(
        &mut self,
        replica: Replica,
        sample: Sample,
        decisions: &mut Decisions,
    ) {
        let (time, cadence) = (sample.time, self.timeline.cadence);
        let continues = |other: Replica, at: Millis| {
            other != replica && at >= time && !cadence.is_gap(at - time)
        };
        let is_continued = match self.timeline.place(time) {
            Place::Inside(owner) => owner != replica,
            Place::Between(_, after) => after.is_some_and(|run| continues(run.replica, run.first)),
        };
        let mut values = self.held.iter().filter(|held| held.is_value());
        if !is_continued && !values.any(|held| continues(held.replica, held.sample.time)) {
            self.hold(Held { sample, replica, state: State::Waiting });
        }
        self.settle_markers(decisions);
    }

    /// A replica's value decides the others' stale markers before it.
    #[inline]
    pub(super) fn outlive_markers(
        &mut self,
        replica: Replica,
        time: Millis,
        decisions: &mut Decisions,
    ) {
        let is_outlived =
            |held: &Held| held.is_marker() && held.replica != replica && held.sample.time <= time;
        while let Some(at) = self.held.iter().position(is_outlived) {
            let marked = self.held[at].sample.time;
            let is_open = matches!(self.timeline.place(marked), Place::Between(..));
            if is_open && self.timeline.cadence.is_gap(time - marked) {
                self.uphold(at, decisions);
            } else {
                self.held.remove(at);
                self.unlogged = Unlogged::Anything;
            }
        }
    }

    /// Upholds the stale markers that no other replica is left to continue, the owner's first.
    pub(super) fn settle_markers(&mut self, decisions: &mut Decisions) {
        loop {
            let is_gone = |it: &Sender| {
                it.has_ended || self.is_silent(it.replica, decisions.now, Millis::ZERO)
            };
            let stands = |held: &Held| {
                let is_last =
                    || self.senders.iter().all(|it| it.replica == held.replica || is_gone(it));
                held.is_marker() && (self.held.len() > MOST_HELD || is_last())
            };
            let owner = self.timeline.newest().map(|run| run.replica);
            let standing = (0..self.held.len()).filter(|&at| stands(&self.held[at]));
            match standing.min_by_key(|&at| Some(self.held[at].replica) != owner) {
                Some(at) => self.uphold(at, decisions),
                None => return,
            }
        }
    }

    /// Stores a held stale marker, unless another says as much.
    fn uphold(&mut self, at: usize, decisions: &mut Decisions) {
        let (replica, time) = (self.held[at].replica, self.held[at].sample.time);
        if let Place::Between(Some(before), _) = self.timeline.place(time) {
            // The series ends, so what its replica had last is all there will be for this gap.
            let gap = TimeRange::new(before.last + Millis(1), time);
            let is_own =
                |it: &Held| it.replica == replica && it.is_value() && gap.contains(it.sample.time);
            while let Some(value) = self.held.iter().position(is_own) {
                self.release(value, gap, decisions);
            }
        }
        let is_news = match self.timeline.place(time) {
            Place::Inside(owner) => owner == replica,
            Place::Between(before, _) => before.is_none_or(|run| {
                !run.has_ended || run.replica == replica || run.replica == Replica::UNKNOWN
            }),
        };
        self.unlogged = Unlogged::Anything;
        if is_news {
            self.held[at].state = State::Released;
            decisions.due.push(self.held[at].sample.clone());
            self.timeline.end(replica, time);
        } else {
            self.held.remove(at);
        }
    }
}
