//! Stopping work that nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Clones are cancelled together.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    requested: Arc<AtomicBool>,
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interrupted {
    #[error("query was canceled in expression evaluation")]
    Cancelled,
    #[error("query timed out in expression evaluation")]
    TimedOut,
}

impl Cancel {
    /// A clone that also stops after `timeout`, if that is sooner.
    pub fn within(&self, timeout: Duration) -> Self {
        let deadline = self.deadline.into_iter().chain(Instant::now().checked_add(timeout)).min();
        Self { requested: self.requested.clone(), deadline }
    }

    pub fn cancel(&self) {
        self.requested.store(true, Relaxed);
    }

    /// Reads the clock, so call it once for a batch of work, not for each sample.
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.requested.load(Relaxed) {
            Err(Interrupted::Cancelled)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Interrupted::TimedOut)
        } else {
            Ok(())
        }
    }
}
