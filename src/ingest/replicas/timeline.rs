//! Which replica's samples one series holds at which time, and where it has gaps.

use smallvec::SmallVec;

use crate::ingest::register::Fingerprint;
use crate::model::Millis;

/// Past this many runs, a replica's further gaps are not noted, which bounds the cost of a sample.
const MOST_RUNS: usize = 4096;

/// A hash of a replica's labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Replica(pub u32);

impl Replica {
    /// The sender of what was stored before the series was last heard of.
    pub(super) const UNKNOWN: Self = Self(0);

    pub fn named<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let texts = labels.flat_map(|(name, value)| [name, value]).map(str::as_bytes);
        Self((Fingerprint::of(texts).short() as u32).max(1))
    }
}

/// Stored samples of one replica, with no gap among them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run {
    pub first: Millis,
    pub last: Millis,
    pub replica: Replica,
    /// Whether its replica is known to have nothing right after it.
    pub has_ended: bool,
}

/// Where a time lies.
#[derive(Clone, Copy)]
pub enum Place {
    Inside(Replica),
    Between(Option<Run>, Option<Run>),
}

/// The last three steps from a sample to the next, in milliseconds, the newest first. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cadence(pub [u32; 3]);

impl Cadence {
    /// The median, which one outage or one stray sample does not move.
    #[inline]
    pub fn interval(self) -> Option<Millis> {
        let interval = match self.0 {
            [0, ..] => return None,
            [only, 0, _] => only,
            [a, b, c] => a.min(b).max(a.max(b).min(c)),
        };
        Some(Millis(interval.into()))
    }

    /// The longest time without a sample that is no gap.
    #[inline]
    pub fn reach(self) -> Option<Millis> {
        self.interval().map(|interval| Millis(interval.0 * 5 / 2))
    }

    #[inline]
    pub fn is_gap(self, span: Millis) -> bool {
        self.reach().is_some_and(|reach| span > reach)
    }

    /// Two outages in three steps would move the median. So a longer interval is believed only
    /// when two like steps come in a row.
    #[inline]
    fn after(self, step: Millis) -> Self {
        let (own, [newest, older, _]) = (u32::try_from(step.0).unwrap_or(u32::MAX), self.0);
        let is_outage = self.is_settled() && self.is_gap(step) && own.abs_diff(newest) > own / 4;
        match self.interval().filter(|_| is_outage) {
            Some(interval) => Self([own, interval.0 as u32, interval.0 as u32]),
            None => Self([own, newest, older]),
        }
    }

    /// One step alone may have been an outage.
    #[inline]
    pub fn is_settled(self) -> bool {
        self.0[1] != 0
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// By time. They tell all that is stored from the first one on.
    pub runs: SmallVec<[Run; 1]>,
    pub cadence: Cadence,
    /// Up to this time the store is known to hold what the runs say. Later samples may have been
    /// in a commit that failed.
    pub sure_until: Millis,
}

impl Timeline {
    #[inline]
    fn runs_until(&self, time: Millis) -> usize {
        self.runs.partition_point(|run| run.first <= time)
    }

    #[inline]
    pub fn place(&self, time: Millis) -> Place {
        let (earlier, later) = self.runs.split_at(self.runs_until(time));
        match earlier.last() {
            Some(run) if time <= run.last => Place::Inside(run.replica),
            before => Place::Between(before.copied(), later.first().copied()),
        }
    }

    pub fn newest(&self) -> Option<&Run> {
        self.runs.last()
    }

    /// Notes a value that is stored. Returns whether it did more than to prolong the newest run,
    /// which is the one change that the store itself can tell after a crash.
    #[inline]
    pub fn add(&mut self, replica: Replica, time: Millis) -> bool {
        if let Some(run) = self.runs.last_mut()
            && run.replica == replica
            && run.last < time
            && self.cadence.is_settled()
            && !self.cadence.is_gap(time - run.last)
        {
            let before = std::mem::replace(&mut run.last, time);
            run.has_ended = replica == Replica::UNKNOWN;
            self.sure_until = self.sure_until.min(before);
            self.learn(time - before);
            return false;
        }
        self.insert(replica, Stored { time, is_marker: false }, true);
        true
    }

    /// Notes a stale marker that is stored.
    pub fn end(&mut self, replica: Replica, time: Millis) {
        self.insert(replica, Stored { time, is_marker: true }, false);
    }

    /// `teaches` says whether the step that leads to it counts towards the cadence.
    fn insert(&mut self, replica: Replica, Stored { time, is_marker }: Stored, teaches: bool) {
        let Place::Between(before, _) = self.place(time) else { return };
        self.sure_until = self.sure_until.min(before.map_or(time, |run| run.last));
        if self.runs.len() >= MOST_RUNS {
            let at = self.runs_until(time).saturating_sub(1);
            let run = &mut self.runs[at];
            if run.replica == replica {
                (run.first, run.last) = (run.first.min(time), run.last.max(time));
                return;
            }
        }
        let step = before.filter(|run| run.replica == replica).map(|run| time - run.last);
        let mut lesson = step.filter(|_| teaches);
        if let Some(step) = lesson.take_if(|_| !self.cadence.is_settled()) {
            self.learn(step);
        }
        let mut at = self.runs_until(time);
        let has_ended = is_marker || replica == Replica::UNKNOWN;
        self.runs.insert(at, Run { first: time, last: time, replica, has_ended });
        if step.is_some() {
            // A replica sends in order, so it has nothing for a gap that it has skipped.
            self.runs[at - 1].has_ended = true;
            at -= usize::from(self.join(at - 1));
        }
        if self.cadence.is_settled() {
            self.join(at);
        }
        lesson.into_iter().for_each(|step| self.learn(step));
    }

    /// Makes one run of this and the next, if they are one replica's and no gap parts them.
    fn join(&mut self, at: usize) -> bool {
        let [run, next, ..] = self.runs[at..] else { return false };
        let are_one = run.replica == next.replica && !self.cadence.is_gap(next.first - run.last);
        if are_one {
            self.runs[at] = Run { first: run.first, ..self.runs.remove(at + 1) };
        }
        are_one
    }

    #[inline]
    pub fn learn(&mut self, step: Millis) {
        let was_settled = self.cadence.is_settled();
        self.cadence = self.cadence.after(step);
        if !was_settled && self.cadence.is_settled() {
            self.split_first_step();
        }
    }

    /// The first step was taken on trust, and may now turn out to have been a gap.
    fn split_first_step(&mut self) {
        let step = Millis(self.cadence.0[1].into());
        let is_that_step = |run: &Run| run.last - run.first == step;
        if let Some(at) =
            self.runs.iter().position(is_that_step).filter(|_| self.cadence.is_gap(step))
        {
            let run = self.runs[at];
            self.runs[at] = Run { last: run.first, has_ended: true, ..run };
            self.runs.insert(at + 1, Run { first: run.last, ..run });
        }
    }

    /// Puts what the store holds before the first run in front of it.
    pub fn recall(&mut self, stored: &[Stored]) {
        let mut past = Self::default();
        // The interval is learned first, as it decides what the first steps are.
        if self.cadence.is_settled() {
            past.cadence = self.cadence;
        }
        stored.iter().for_each(|sample| past.replay(Replica::UNKNOWN, *sample));
        if !self.cadence.is_settled() && past.cadence.is_settled() {
            self.cadence = past.cadence;
        }
        self.runs.insert_many(0, past.runs);
    }

    /// The time from which [`reconcile`](Self::reconcile) needs the stored samples.
    pub fn doubt(&self) -> Millis {
        self.sure_until.max(self.runs.first().map_or(Millis::MAX, |run| run.first))
    }

    /// Makes the runs say what the store holds, after a crash or a commit that failed.
    pub fn reconcile(&mut self, stored: &[Stored]) {
        let (believed, doubt) = (self.clone(), self.doubt());
        self.runs.retain(|run| run.first < doubt);
        // The first stored sample is most likely at that very time, and in the run before.
        let resumed = stored.first().filter(|sample| sample.time == doubt);
        if let Some(run) = self.runs.last_mut().filter(|run| run.last >= doubt) {
            run.last = if resumed.is_some() { doubt } else { doubt - Millis(1) };
            run.has_ended =
                resumed.is_some_and(|it| it.is_marker) || run.replica == Replica::UNKNOWN;
        }
        let newest = believed.newest().map_or(Millis::MIN, |run| run.last);
        if stored.binary_search_by_key(&newest, |sample| sample.time).is_err() {
            // A retry must not teach the same step again, as that may be an outage.
            let interval = self.cadence.interval().filter(|_| self.cadence.is_settled());
            self.cadence = Cadence([interval.map_or(0, |interval| interval.0 as u32); 3]);
        }
        for &sample in stored {
            let run = believed.runs[..believed.runs_until(sample.time)].last();
            let replica = run.map_or(Replica::UNKNOWN, |run| run.replica);
            if sample.time <= newest {
                self.insert(replica, sample, false);
            } else {
                self.replay(replica, sample);
            }
        }
    }

    fn replay(&mut self, replica: Replica, Stored { time, is_marker }: Stored) {
        if is_marker {
            self.end(replica, time);
        } else {
            self.add(replica, time);
        }
    }
}

/// A sample that the store holds.
#[derive(Clone, Copy)]
pub struct Stored {
    pub time: Millis,
    pub is_marker: bool,
}
