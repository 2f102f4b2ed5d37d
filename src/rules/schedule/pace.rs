//! Which of a group's slots may be evaluated next.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::backlog::Backlog;
use crate::model::{Millis, Steps};
use crate::rules::evaluate::Evaluator;
use crate::rules::group::Group;

/// How long a group waits for senders without getting any nearer to the present.
const PATIENCE: Millis = Millis::minutes(10);
/// Downtime before this is left to a backfill, since alerts wait while their group catches up.
const LONGEST_CATCH_UP: Millis = Millis::days(7);
pub const SHORTEST_POLL: Duration = Duration::from_millis(250);
const LONGEST_POLL: Duration = Duration::from_secs(5);
/// Many groups poll at once, beside the writes that they are waiting for.
const PAUSE_PER_POLL: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The recording rules alone, at slots that are past or lack samples for good.
    Recording(Steps),
    /// Every rule, at the newest slot that has its samples.
    Whole(Millis),
}

/// What a group tells those that read its series.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// They may evaluate their slots up to this time.
    reached: Millis,
    /// Until then by the clock, its series may lack samples through our own downtime.
    gap_until: Millis,
}

impl Progress {
    pub const CURRENT: Self = Self { reached: Millis::MAX, gap_until: Millis::MIN };

    /// That of both together.
    pub fn and(self, other: Self) -> Self {
        Self {
            reached: self.reached.min(other.reached),
            gap_until: self.gap_until.max(other.gap_until),
        }
    }
}

pub struct Pace {
    /// Every slot up to this time has been evaluated, or missed.
    last_slot: Millis,
    missed: u64,
    wait: Wait,
    behind: Option<Behind>,
    gap_until: Millis,
}

enum Wait {
    Over,
    /// For senders, whose series have not been looked up yet.
    Unsurveyed,
    For {
        backlog: Backlog,
        passed: Millis,
        next_poll: Millis,
    },
}

/// The least that a group has lagged since it fell behind, and when that was.
#[derive(Clone, Copy)]
struct Behind {
    lag: Millis,
    since: Millis,
}

impl Behind {
    fn from(now: Millis) -> Self {
        Self { lag: Millis::MAX, since: now }
    }
}

impl Pace {
    /// For a group that has never run.
    pub fn starting(now: Millis) -> Self {
        Self { last_slot: now, missed: 0, wait: Wait::Over, behind: None, gap_until: Millis::MIN }
    }

    /// For a group that had come to `last_slot` when the server stopped.
    pub fn resuming(last_slot: Millis, now: Millis) -> Self {
        let resumed = Self::starting(last_slot.clamp(now - LONGEST_CATCH_UP, now));
        Self { wait: Wait::Unsurveyed, behind: Some(Behind::from(now)), ..resumed }
    }

    pub fn last_slot(&self) -> Millis {
        self.last_slot
    }

    pub fn next_slot(&mut self, group: &Group, now: Millis) -> Millis {
        // The clock has been set back.
        if self.last_slot > now + group.interval {
            self.last_slot = now;
        }
        group.slot_after(self.last_slot)
    }

    pub fn is_behind(&self) -> bool {
        self.behind.is_some()
    }

    /// The slots that have been missed since this was last asked.
    pub fn take_missed(&mut self) -> u64 {
        std::mem::take(&mut self.missed)
    }

    pub fn progress(&self, group: &Group) -> Progress {
        match self.behind {
            None => Progress::CURRENT,
            Some(_) => {
                Progress { reached: group.slot_after(self.last_slot), gap_until: self.gap_until }
            }
        }
    }

    /// Looks up the series to wait for, if that is still to do.
    pub fn survey(&mut self, evaluator: &Evaluator, recorded: &HashSet<String>) {
        if matches!(self.wait, Wait::Unsurveyed) {
            let Evaluator { group, database, .. } = evaluator;
            let backlog =
                Backlog::find(group, database, self.last_slot - group.query_offset, recorded);
            if !database.is_cancelled() {
                self.wait = Wait::For { backlog, passed: Millis::MIN, next_poll: Millis::MIN };
            }
        }
    }

    /// `None` while the next slot, which is due, lacks samples of senders or of groups `upstream`.
    pub fn turn(&mut self, evaluator: &Evaluator, upstream: Progress, now: Millis) -> Option<Turn> {
        let group = &evaluator.group;
        self.mind_patience(group, now);
        let ready = now.min(upstream.reached).min(self.senders_have_passed(evaluator, now));
        let due = group.slots(self.last_slot + Millis(1), ready);
        if due.count == 0 || due.start < group.slot_until(now) {
            self.behind.get_or_insert(Behind::from(now));
        }
        let may_have_gap = match (&self.wait, due.count) {
            (_, 0) => return None,
            (Wait::For { backlog, .. }, 1) => {
                !backlog.is_whole_at(&evaluator.database, due.start - group.query_offset)
            }
            (Wait::For { .. }, _) => true,
            _ => false,
        };
        self.gap_until = if may_have_gap { now + PATIENCE } else { Millis::MIN };
        Some(match due.count {
            1 if !may_have_gap && upstream.gap_until < now => Turn::Whole(due.start),
            count => {
                let most = evaluator.slots_at_once(|rule| rule.alerting.is_none());
                Turn::Recording(due.slice(0..(count - 1).clamp(1, most)))
            }
        })
    }

    /// Notes that a turn, which was given at `given`, has ended `now`.
    pub fn finish(&mut self, turn: Turn, group: &Group, given: Millis, now: Millis) {
        self.last_slot = match turn {
            Turn::Whole(slot) => slot,
            Turn::Recording(slots) => slots.last(),
        };
        let lag = now - self.last_slot;
        if turn == Turn::Whole(group.slot_until(given)) {
            (self.wait, self.behind) = (Wait::Over, None);
            // As in Prometheus, a round that outlasts its interval costs slots, and not time.
            self.skip_to_present(group, now);
        } else if self.behind.is_none_or(|least| lag + group.interval <= least.lag) {
            self.behind = Some(Behind { lag, since: now });
        }
    }

    /// The last slot for which they have sent everything.
    fn senders_have_passed(&mut self, evaluator: &Evaluator, now: Millis) -> Millis {
        let Wait::For { backlog, passed, next_poll } = &mut self.wait else { return Millis::MAX };
        let (group, started) = (&evaluator.group, Instant::now());
        if *passed + group.query_offset < group.slot_until(now) && now >= *next_poll {
            *passed = backlog.passed(&evaluator.database, now);
            let pause = (started.elapsed() * PAUSE_PER_POLL).clamp(SHORTEST_POLL, LONGEST_POLL);
            *next_poll = now + Millis(pause.as_millis() as i64);
        }
        *passed + group.query_offset
    }

    /// Gives up on senders. If it still gains nothing, it is too slow ever to catch up.
    fn mind_patience(&mut self, group: &Group, now: Millis) {
        let Some(Behind { since, .. }) = self.behind else { return };
        let (file, name) = (&group.file, &group.name);
        if matches!(self.wait, Wait::For { .. }) && now - since >= PATIENCE {
            tracing::warn!(?file, group = ?name, "no longer waiting for senders to catch up");
            (self.wait, self.behind) = (Wait::Over, Some(Behind::from(now)));
        } else if now - since >= PATIENCE * 2 {
            tracing::warn!(?file, group = ?name, "cannot catch up, so skipping to the present");
            self.behind = Some(Behind::from(now));
            self.skip_to_present(group, now);
        }
    }

    fn skip_to_present(&mut self, group: &Group, now: Millis) {
        let missed = group.slots(self.last_slot + Millis(1), now - group.interval);
        if missed.count > 0 {
            (self.last_slot, self.missed) = (missed.last(), self.missed + missed.count as u64);
        }
    }
}
