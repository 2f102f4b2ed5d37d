//! The clock by which a sender falls silent.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::model::Millis;

/// Counts the time that this process has run. So neither an outage of the server nor a jump of the
/// wall clock passes for a sender's silence.
#[derive(Clone, Debug)]
pub struct Clock {
    started: Instant,
    skipped_seconds: Arc<AtomicU32>,
}

/// A reading of the [`Clock`], in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(u32);

impl Default for Clock {
    fn default() -> Self {
        Self { started: Instant::now(), skipped_seconds: Arc::default() }
    }
}

impl Clock {
    pub(super) fn now(&self) -> Uptime {
        Uptime(self.started.elapsed().as_secs() as u32 + self.skipped_seconds.load(Relaxed))
    }

    /// Moves this clock and its clones ahead, for tests.
    pub fn skip(&self, time: Duration) {
        self.skipped_seconds.fetch_add(time.as_secs() as u32, Relaxed);
    }
}

impl Uptime {
    pub fn since(self, earlier: Self) -> Millis {
        Millis::seconds(self.0.saturating_sub(earlier.0).into())
    }
}
