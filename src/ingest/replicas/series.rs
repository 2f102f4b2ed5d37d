//! The rules by which one series takes, holds or drops each replica's samples.

use smallvec::SmallVec;

use super::timeline::{Place, Replica, Run, Timeline};
use crate::ingest::clock::Uptime;
use crate::model::{Histogram, Millis, TimeRange, is_stale_marker};

/// Senders wait a few seconds to fill a batch, on top of a series' own interval.
const DELIVERY: Millis = Millis::seconds(15);
/// Held samples wait this long for replicas that have all gone silent, as those are likelier to be
/// cut off than dead. It is PromQL's usual lookback.
const PATIENCE: Millis = Millis::minutes(5);
/// Past this many held samples, nothing more is waited for.
pub const MOST_HELD: usize = 1024;
/// Past this many, each new sender takes the place of the last.
const MOST_SENDERS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub time: Millis,
    pub start: Millis,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Float(f64),
    Histogram(Box<Histogram>),
}

impl Sample {
    #[inline]
    pub fn is_marker(&self) -> bool {
        matches!(self.value, Value::Float(value) if is_stale_marker(value))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub sample: Sample,
    pub replica: Replica,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Waiting,
    /// It has jumped ahead of its replica's cadence, as after a fault of the clock.
    Jumped,
    /// It is on its way into the store, and is kept until that is known to have succeeded.
    Released,
}

impl Held {
    #[inline]
    pub fn is_value(&self) -> bool {
        self.state != State::Released && !self.sample.is_marker()
    }

    #[inline]
    pub fn is_marker(&self) -> bool {
        self.state != State::Released && self.sample.is_marker()
    }
}

/// A replica that sends the series.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sender {
    pub replica: Replica,
    pub heard: Uptime,
    /// Whether the last that it sent was a stale marker.
    pub has_ended: bool,
}

/// What the ledger lacks of a series.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unlogged {
    #[default]
    Nothing,
    HeldValues,
    Anything,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub timeline: Timeline,
    /// By time.
    pub held: SmallVec<[Held; 2]>,
    pub senders: SmallVec<[Sender; 2]>,
    /// The last request that changed it.
    pub ticket: u64,
    /// Whether the timeline must be checked against the store before it is used.
    pub is_doubted: bool,
    pub unlogged: Unlogged,
}

/// What one request has decided about one series.
#[derive(Default)]
pub struct Decisions {
    pub now: Uptime,
    /// What is to be stored.
    pub due: Vec<Sample>,
    pub handovers: u64,
}

impl Series {
    /// Takes a sample at a time which the timeline covers, or before which nothing is stored.
    #[inline]
    pub fn offer(&mut self, replica: Replica, sample: Sample, decisions: &mut Decisions) {
        let (time, held, due) = (sample.time, self.held.len(), decisions.due.len());
        self.decide(replica, sample, decisions);
        if self.held.len() > held && decisions.due.len() == due + 1 {
            // What is due as it comes, and alone, need not be kept, as its sender still has it.
            let is_it = |it: &Held| (it.replica, it.sample.time) == (replica, time);
            self.held.retain(|it| it.state != State::Released || !is_it(it));
        }
    }

    #[inline]
    fn decide(&mut self, replica: Replica, sample: Sample, decisions: &mut Decisions) {
        self.hear(replica, sample.is_marker(), decisions.now);
        if sample.is_marker() {
            return self.offer_marker(replica, sample, decisions);
        }
        let (time, mut state) = (sample.time, State::Waiting);
        self.outlive_markers(replica, time, decisions);
        match self.timeline.place(time) {
            Place::Inside(owner) if owner == replica => decisions.due.push(sample),
            Place::Inside(_) if self.timeline.cadence.is_settled() => {}
            Place::Between(Some(run), _) if run.replica == replica => {
                decisions.due.push(sample);
                return self.continue_run(run, time, decisions);
            }
            Place::Between(None, None) => {
                decisions.due.push(sample);
                self.timeline.add(replica, time);
                self.unlogged = Unlogged::Anything;
            }
            place => {
                if let Place::Between(Some(run), _) = place {
                    state = self.judge_pace(replica, time, run);
                }
                self.hold(Held { sample, replica, state });
            }
        }
        self.fill_gaps(Some(Arrival { replica, time, state }), decisions);
    }

    /// Makes a replica known, and returns its place among the senders.
    #[inline]
    pub fn sender(&mut self, replica: Replica, now: Uptime) -> usize {
        self.senders.iter().position(|sender| sender.replica == replica).unwrap_or_else(|| {
            self.senders.truncate(MOST_SENDERS - 1);
            self.senders.push(Sender { replica, heard: now, has_ended: false });
            self.unlogged = Unlogged::Anything;
            self.senders.len() - 1
        })
    }

    #[inline]
    fn hear(&mut self, replica: Replica, has_ended: bool, now: Uptime) {
        let at = self.sender(replica, now);
        let before =
            std::mem::replace(&mut self.senders[at], Sender { replica, heard: now, has_ended });
        if before.has_ended != has_ended {
            self.unlogged = Unlogged::Anything;
        }
    }

    /// Whether a replica has missed its turn, and also been silent for `at_least`.
    pub(super) fn is_silent(&self, replica: Replica, now: Uptime, at_least: Millis) -> bool {
        let turn = self.timeline.cadence.reach().map_or(PATIENCE, |reach| reach + DELIVERY);
        let sender = self.senders.iter().find(|sender| sender.replica == replica);
        sender.is_none_or(|sender| now.since(sender.heard) > turn.max(at_least))
    }

    #[inline]
    fn continue_run(&mut self, run: Run, time: Millis, decisions: &mut Decisions) {
        let has_skipped = self.timeline.cadence.is_gap(time - run.last);
        if !has_skipped && self.held.iter().any(|held| held.state == State::Jumped) {
            self.held.retain(|held| held.state != State::Jumped || held.sample.time < run.last);
            self.unlogged = Unlogged::Anything;
        }
        if self.timeline.add(run.replica, time) {
            self.unlogged = Unlogged::Anything;
            self.fill_gaps(None, decisions);
        }
    }

    /// A sample keeps pace if it follows soon after the owner's last, or after its replica's own.
    #[inline]
    fn judge_pace(&self, replica: Replica, time: Millis, before: Run) -> State {
        let cadence = self.timeline.cadence;
        let follows_owner = cadence.interval().is_none_or(|it| (time - before.last) * 2 <= it * 3);
        let follows_own = || {
            let own = self.values_of(replica).filter(|held| held.state == State::Waiting);
            own.map(|held| time - held.sample.time).any(|it| it.0 >= 0 && !cadence.is_gap(it))
        };
        if follows_owner || follows_own() { State::Waiting } else { State::Jumped }
    }

    fn values_of(&self, replica: Replica) -> impl DoubleEndedIterator<Item = &Held> {
        self.held.iter().filter(move |held| held.replica == replica && held.is_value())
    }

    #[inline]
    pub(super) fn hold(&mut self, new: Held) {
        let (replica, time) = (new.replica, new.sample.time);
        if self.held.iter().any(|held| (held.replica, held.sample.time) == (replica, time)) {
            return;
        }
        if self.held.len() >= MOST_HELD {
            // One request has brought the samples of several replicas for a long time.
            let is_covered = |time| matches!(self.timeline.place(time), Place::Inside(_));
            self.held.retain(|held| !(held.is_value() && is_covered(held.sample.time)));
        }
        let mut change = if new.is_value() { Unlogged::HeldValues } else { Unlogged::Anything };
        // A replica sends in order, so a value long before its jump shows that its clock is back.
        let (cadence, count) = (self.timeline.cadence, self.held.len());
        let is_ahead =
            |held: &Held| held.replica == replica && cadence.is_gap(held.sample.time - time);
        self.held.retain(|held| !(held.state == State::Jumped && new.is_value() && is_ahead(held)));
        if self.held.len() < count {
            change = Unlogged::Anything;
        }
        if !cadence.is_settled() && new.is_value() {
            // The owner may have died before it showed the interval.
            let previous = self.values_of(replica).map(|it| it.sample.time).rfind(|&it| it < time);
            previous.into_iter().for_each(|previous| self.timeline.learn(time - previous));
            change = Unlogged::Anything;
        }
        self.held.insert(self.held.partition_point(|held| held.sample.time <= time), new);
        self.unlogged = self.unlogged.max(change);
    }

    /// Releases the held values that are now known to fill a gap.
    #[inline]
    fn fill_gaps(&mut self, arrival: Option<Arrival>, decisions: &mut Decisions) {
        for at in 0..self.held.len() {
            let held = &self.held[at];
            if held.is_value()
                && let Place::Between(before, after) = self.timeline.place(held.sample.time)
                && self.fills_gap(held, before, after, arrival, decisions.now)
            {
                let first = before.map_or(Millis::MIN, |run| run.last + Millis(1));
                let last = after.map_or(Millis::MAX, |run| run.first - Millis(1));
                self.release(at, TimeRange::new(first, last), decisions);
            }
        }
    }

    #[inline]
    fn fills_gap(
        &self,
        held: &Held,
        before: Option<Run>,
        after: Option<Run>,
        arrival: Option<Arrival>,
        now: Uptime,
    ) -> bool {
        let (cadence, time) = (self.timeline.cadence, held.sample.time);
        let Some(before) = before else {
            return after
                .is_none_or(|it| it.replica == held.replica || cadence.is_gap(it.first - time));
        };
        if before.replica == held.replica {
            return held.state == State::Waiting;
        }
        if after.is_some_and(|after| !cadence.is_gap(after.first - before.last)) {
            return false;
        }
        let is_overtaken = |arrival: Arrival| {
            // While the owner delivers, only the time since a jump shows that it has stopped.
            let is_suspect = arrival.state == State::Jumped
                && !self.is_silent(before.replica, now, Millis::ZERO);
            match is_suspect {
                true => held.state == State::Jumped && cadence.is_gap(arrival.time - time),
                false => time <= arrival.time && cadence.is_gap(arrival.time - before.last),
            }
        };
        let is_abandoned = || {
            self.is_silent(held.replica, now, PATIENCE)
                && (after.is_some() || self.is_silent(before.replica, now, PATIENCE))
        };
        before.has_ended
            || self.held.len() > MOST_HELD
            || arrival
                .filter(|it| it.replica == held.replica)
                .map_or_else(is_abandoned, is_overtaken)
    }

    /// Releases a held value, with its replica's others in the gap, but for any that jump after it.
    pub(super) fn release(&mut self, at: usize, gap: TimeRange, decisions: &mut Decisions) {
        let Held { replica, state, .. } = self.held[at];
        let owner = match self.timeline.place(self.held[at].sample.time) {
            Place::Between(Some(run), _) => run.replica,
            _ => replica,
        };
        decisions.handovers += u64::from(owner != replica && owner != Replica::UNKNOWN);
        let newest = self.values_of(replica).rfind(|held| held.state == State::Waiting);
        let newest = newest.map_or(Millis::MIN, |held| held.sample.time);
        for held in &mut self.held {
            let time = held.sample.time;
            let is_due = held.state == state || time <= newest;
            if held.replica == replica && held.is_value() && gap.contains(time) && is_due {
                held.state = State::Released;
                decisions.due.push(held.sample.clone());
                self.timeline.add(replica, time);
            }
        }
        self.unlogged = Unlogged::Anything;
    }

    /// Acts on the silence of replicas.
    pub fn review(&mut self, decisions: &mut Decisions) {
        self.settle_markers(decisions);
        self.fill_gaps(None, decisions);
    }

    /// Whether a [`review`](Self::review) might store something.
    pub fn awaits_review(&self, now: Uptime) -> bool {
        let is_silent = |replica, at_least| self.is_silent(replica, now, at_least);
        self.held.iter().any(|held| match held.state {
            State::Released => self.is_doubted,
            _ if held.is_marker() => {
                self.senders.iter().any(|it| is_silent(it.replica, Millis::ZERO))
            }
            _ => is_silent(held.replica, PATIENCE),
        })
    }
}

/// The value that has just come, which shows how far its replica is.
#[derive(Clone, Copy)]
struct Arrival {
    replica: Replica,
    time: Millis,
    state: State,
}
