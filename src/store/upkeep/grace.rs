//! Retention's day of grace: a wrong setting or clock hides samples, but does not yet delete them.
//!
//! Retention is expected to advance at the pace of a monotonic clock. Whenever it advances faster,
//! what it kept until then is kept for another day of running. This file only does the counting.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Millis;
use crate::store::retention::{RetentionRule, Schedule};

const GRACE: Millis = Millis::hours(24);
/// A clock that is set right, or a restart, makes a jump of less.
const TOLERATED_JUMP: Millis = Millis::hours(1);
/// Causes that follow one another this closely share a grace, which bounds how many there are.
const SHARED_WITHIN: Millis = Millis::hours(1);

/// What retention keeps at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The settings.
    pub time: Millis,
    pub bytes: u64,
    #[serde(default)]
    pub rules: Vec<RetentionRule>,
    /// The oldest time that any series keeps.
    pub cutoff: Millis,
    /// What ages count back from, if there are any.
    #[serde(default)]
    pub present: Option<Millis>,
}

impl Kept {
    pub const ALL: Self = Self {
        time: Millis::MAX,
        bytes: u64::MAX,
        rules: Vec::new(),
        cutoff: Millis::MIN,
        present: None,
    };

    pub fn has_settings_of(&self, other: &Self) -> bool {
        (self.time, self.bytes, &self.rules) == (other.time, other.bytes, &other.rules)
    }

    fn has_tighter_ages_than(&self, other: &Self) -> bool {
        let schedule = |own: &Self| Schedule::new(own.rules.clone(), Some(own.time));
        !self.has_settings_of(other) && schedule(self).is_tighter_than(&schedule(other))
    }

    /// Why this keeps less than `before` would after running for so long, if it does.
    fn outruns(&self, before: &Self, ran: Millis) -> Option<Cause> {
        let has_jumped = |now: Millis, then: Millis| now > then + ran + TOLERATED_JUMP;
        if self.time < before.time {
            Some(Cause::Time)
        } else if self.has_tighter_ages_than(before) {
            Some(Cause::Rules)
        } else if self.bytes < before.bytes {
            Some(Cause::Size)
        } else if self.rules.is_empty() {
            has_jumped(self.cutoff, before.cutoff).then_some(Cause::Clock)
        } else {
            has_jumped(self.present?, before.present.unwrap_or(Millis::MIN)).then_some(Cause::Clock)
        }
    }

    /// What either keeps, but for the rules, which are this one's.
    fn or(self, other: &Self) -> Self {
        let (time, bytes) = (self.time.max(other.time), self.bytes.max(other.bytes));
        let (cutoff, present) = (self.cutoff.min(other.cutoff), self.present.min(other.present));
        Self { time, bytes, cutoff, present, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Time,
    Size,
    Rules,
    Clock,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "--storage.tsdb.retention.time is new or shorter",
            Self::Size => "--storage.tsdb.retention.size is new or smaller",
            Self::Rules => "an entry of `retention` is new or tighter",
            Self::Clock => "the clock has jumped ahead, or there was a long pause in the data",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Grace {
    before: Kept,
    /// For how long the server has run since.
    ran: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graces {
    /// What the settings and the clock ask for now.
    pub asked: Kept,
    /// The oldest first.
    open: Vec<Grace>,
    /// The time of day when the store was last empty, and the running time since. Ages move quickly
    /// while a backfill catches up with that, which is no jump of the clock.
    #[serde(default)]
    trusted: Option<Millis>,
}

impl Default for Graces {
    fn default() -> Self {
        Self { asked: Kept::ALL, open: Vec::new(), trusted: None }
    }
}

impl Graces {
    /// Moves on by some running time, to the time of day `now`. Says whether a grace has begun.
    pub fn advance(&mut self, ran: Millis, now: Millis, asked: Kept, has_samples: bool) -> bool {
        let (before, asked) = (std::mem::replace(&mut self.asked, asked), &self.asked);
        self.open.retain_mut(|grace| {
            grace.ran = (grace.ran + ran).min(GRACE);
            grace.ran == GRACE || asked.outruns(&grace.before, grace.ran).is_some()
        });
        let trusted =
            if has_samples { self.trusted.map(|time| now.min(time + ran)) } else { Some(now) };
        self.trusted = trusted.filter(|_| asked.present.is_some());
        let is_trusted = asked.present <= self.trusted.map(|time| time + TOLERATED_JUMP);
        let cause =
            asked.outruns(&before, ran).filter(|&cause| cause != Cause::Clock || !is_trusted);
        if cause.is_none() || !has_samples {
            return false;
        }
        let shared =
            self.open.pop_if(|last| last.ran < SHARED_WITHIN && last.before.rules == before.rules);
        let before = shared.iter().fold(before, |before, last| before.or(&last.before));
        self.open.push(Grace { before, ran: Millis::ZERO });
        true
    }

    /// Whether samples that are not asked for may still be on disk, and must be hidden.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// What must not be deleted yet. It has no `present` while tighter ages must wait.
    pub fn protected(&self) -> Kept {
        let running = self.open.iter().filter(|grace| grace.ran < GRACE);
        running.fold(self.asked.clone(), |kept, Grace { before, .. }| {
            let kept = kept.or(before);
            let present = kept.present.filter(|_| !self.asked.has_tighter_ages_than(before));
            Kept { present, ..kept }
        })
    }

    /// The cause of the newest grace, and the running time that is left of it.
    pub fn newest(&self) -> Option<(Cause, Millis)> {
        let grace = self.open.last()?;
        Some((self.asked.outruns(&grace.before, grace.ran)?, GRACE - grace.ran))
    }

    pub fn has_any_ended(&self) -> bool {
        self.open.iter().any(|grace| grace.ran == GRACE)
    }

    pub fn end_all(&mut self) {
        self.open.iter_mut().for_each(|grace| grace.ran = GRACE);
    }

    /// For when all that those protected has been deleted.
    pub fn forget_ended(&mut self) {
        self.open.retain(|grace| grace.ran < GRACE);
    }
}
