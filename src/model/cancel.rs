//! Stopping work that nobody waits for any more.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Clones are cancelled together.
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    signal: Arc<Signal>,
    deadline: Option<Instant>,
}

#[derive(Debug, Default)]
struct Signal {
    requested: AtomicBool,
    gives_way: AtomicBool,
    parent: Option<Arc<Signal>>,
}

impl Signal {
    fn is_requested(&self) -> bool {
        self.requested.load(Relaxed) || self.parent.as_deref().is_some_and(Self::is_requested)
    }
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
        Self { signal: self.signal.clone(), deadline }
    }

    /// One that stops with this one, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        let signal = Signal { parent: Some(self.signal.clone()), ..Signal::default() };
        Self { signal: Arc::new(signal), deadline: self.deadline }
    }

    pub fn cancel(&self) {
        self.signal.requested.store(true, Relaxed);
    }

    /// From now on, each check offers its core to other threads. A low priority is not enough for
    /// that: the kernel lets a thread run on for milliseconds after a more urgent one has woken.
    pub fn give_way(&self) {
        self.signal.gives_way.store(true, Relaxed);
    }

    /// Reads the clock, so call it once for a batch of work, not for each sample.
    pub fn check(&self) -> Result<(), Interrupted> {
        if self.signal.gives_way.load(Relaxed) {
            std::thread::yield_now();
        }
        if self.signal.is_requested() {
            Err(Interrupted::Cancelled)
        } else if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Interrupted::TimedOut)
        } else {
            Ok(())
        }
    }
}
