//! Retention's day of grace: a wrong setting or clock hides samples, but does not yet delete them.
//!
//! Retention is expected to advance at the pace of a monotonic clock. Whenever it advances faster,
//! what it kept until then is kept for another day of running. This file only does the counting.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Millis;

const GRACE: Millis = Millis::hours(24);
/// A clock that is set right, or a restart, makes a jump of less.
const TOLERATED_JUMP: Millis = Millis::hours(1);
/// Causes that follow one another this closely share a grace, which bounds how many there are.
const SHARED_WITHIN: Millis = Millis::hours(1);

/// What retention keeps at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    /// The settings.
    pub time: Millis,
    pub bytes: u64,
    /// The oldest time that `time` covers.
    pub cutoff: Millis,
}

impl Kept {
    pub const ALL: Self = Self { time: Millis::MAX, bytes: u64::MAX, cutoff: Millis::MIN };

    /// Why this keeps less than `before` would after running for so long, if it does.
    fn outruns(&self, before: &Self, ran: Millis) -> Option<Cause> {
        if self.time < before.time {
            Some(Cause::Time)
        } else if self.bytes < before.bytes {
            Some(Cause::Size)
        } else {
            (self.cutoff > before.cutoff + ran + TOLERATED_JUMP).then_some(Cause::Clock)
        }
    }

    /// What either keeps.
    fn or(self, other: Self) -> Self {
        let (time, bytes) = (self.time.max(other.time), self.bytes.max(other.bytes));
        Self { time, bytes, cutoff: self.cutoff.min(other.cutoff) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Time,
    Size,
    Clock,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "--storage.tsdb.retention.time is new or shorter",
            Self::Size => "--storage.tsdb.retention.size is new or smaller",
            Self::Clock => "the clock has jumped ahead, or there was a long pause in the data",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
}

impl Default for Graces {
    fn default() -> Self {
        Self { asked: Kept::ALL, open: Vec::new() }
    }
}

impl Graces {
    /// Moves on by some running time. Says whether a grace has begun.
    pub fn advance(&mut self, ran: Millis, asked: Kept, has_samples: bool) -> bool {
        let before = std::mem::replace(&mut self.asked, asked);
        self.open.retain_mut(|grace| {
            grace.ran = (grace.ran + ran).min(GRACE);
            grace.ran == GRACE || asked.outruns(&grace.before, grace.ran).is_some()
        });
        let begins = has_samples && asked.outruns(&before, ran).is_some();
        match self.open.last_mut().filter(|last| last.ran < SHARED_WITHIN) {
            Some(last) if begins => {
                *last = Grace { before: last.before.or(before), ran: Millis::ZERO }
            }
            _ => self.open.extend(begins.then_some(Grace { before, ran: Millis::ZERO })),
        }
        begins
    }

    /// Whether samples that are not asked for may still be on disk, and must be hidden.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// What must not be deleted yet.
    pub fn protected(&self) -> Kept {
        let running = self.open.iter().filter(|grace| grace.ran < GRACE);
        running.fold(self.asked, |kept, grace| kept.or(grace.before))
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
