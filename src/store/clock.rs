//! The two clocks that retention goes by.

use std::time::{Duration, Instant};

use crate::model::Millis;

/// Tests put their own in the place of [`SystemClock`].
pub trait HostClock: Send + Sync + std::fmt::Debug {
    /// The time of day, which may be wrong and may jump.
    fn wall(&self) -> Millis;
    /// The time since any fixed moment, which never jumps.
    fn monotonic(&self) -> Duration;
}

#[derive(Debug)]
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl HostClock for SystemClock {
    fn wall(&self) -> Millis {
        Millis::now()
    }

    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }
}
