//! When a series lets go of held samples, of old runs and of silent replicas.

use smallvec::SmallVec;

use super::series::{Decisions, Held, Sender, Series, State, Unlogged};
use super::timeline::Place;
use crate::ingest::clock::Uptime;
use crate::ingest::register::Verdict;
use crate::model::{Millis, TimeRange};

/// A silent replica is forgotten, and with the last one its series.
const MEMORY: Millis = Millis::minutes(15);
/// Long enough to learn the interval of a rule that runs hourly.
const MEMORY_OF_NEW_SERIES: Millis = Millis::hours(3);
/// Older runs are read from the store again if a late sample needs them.
const KEPT_RUNS: usize = 64;

impl Series {
    /// Lets go of what the store has made needless, once every commit so far has succeeded.
    #[inline]
    pub fn confirm(&mut self) {
        let Self { timeline, held, unlogged, .. } = self;
        timeline.sure_until = timeline.newest().map_or(Millis::MAX, |run| run.last);
        let cadence = timeline.cadence;
        held.retain(|held| match timeline.place(held.sample.time) {
            _ if held.state == State::Released => {
                *unlogged = Unlogged::Anything;
                false
            }
            Place::Inside(owner) if held.is_marker() => owner == held.replica,
            _ if held.is_marker() || !cadence.is_settled() => true,
            Place::Inside(_) => false,
            Place::Between(before, after) => after.is_none_or(|after| {
                cadence.is_gap(after.first - before.map_or(held.sample.time, |run| run.last))
            }),
        });
        if timeline.runs.len() > KEPT_RUNS && held.is_empty() {
            timeline.runs.drain(..timeline.runs.len() - KEPT_RUNS);
        }
    }

    /// Hands out again what may not have reached the store, once the timeline is reconciled.
    pub fn dispel_doubt(&mut self, decisions: &mut Decisions) {
        for Held { sample, replica, .. } in
            self.held.iter().filter(|it| it.state == State::Released)
        {
            decisions.due.push(sample.clone());
            if sample.is_marker() {
                self.timeline.end(*replica, sample.time);
            } else {
                self.timeline.add(*replica, sample.time);
            }
        }
        (self.is_doubted, self.unlogged) = (false, Unlogged::Anything);
    }

    /// Forgets what the store is about to delete.
    pub fn delete(&mut self, range: TimeRange) {
        self.held.retain(|held| !range.contains(held.sample.time));
        self.timeline.sure_until = self.timeline.sure_until.min(range.first);
        (self.is_doubted, self.unlogged) = (true, Unlogged::Anything);
    }

    /// Forgets silent replicas, and runs that only a very late sample could need.
    pub fn age(&mut self, now: Uptime) -> Verdict {
        let memory = if self.timeline.cadence.is_settled() { MEMORY } else { MEMORY_OF_NEW_SERIES };
        let is_needed = |sender: &Sender| !self.is_silent(sender.replica, now, memory);
        let senders = SmallVec::from_iter(self.senders.iter().copied().filter(is_needed));
        let verdict = match senders.len() {
            0 => return Verdict::Remove,
            left if left < self.senders.len() => Verdict::ForgetAliases,
            _ => Verdict::Keep,
        };
        self.senders = senders;
        if let Some(&newest) = self.timeline.newest().filter(|run| run.last - run.first > MEMORY)
            && self.timeline.sure_until >= newest.first
            && self.held.iter().all(|held| held.sample.time >= newest.first)
        {
            self.timeline.runs = [newest].into();
        }
        verdict
    }
}
