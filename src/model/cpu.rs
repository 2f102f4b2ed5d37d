//! The processor time of work that is spread over threads.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Clones add to the same total.
#[derive(Clone, Debug, Default)]
pub struct CpuMeter(Arc<AtomicU64>);

thread_local! {
    /// The meter that this thread works for, and since when by the thread's own clock.
    static CURRENT: RefCell<Option<(CpuMeter, Duration)>> = const { RefCell::new(None) };
}

impl CpuMeter {
    /// The one that the calling thread works for, to be handed to its helpers.
    pub fn current() -> Self {
        CURRENT.with_borrow(|current| current.clone().unwrap_or_default().0)
    }

    /// Adds what `work` takes on this thread. Whatever it runs for another meter counts only there.
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> T {
        let _resume = Resume(switch_to(Some(self.clone())));
        work()
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

struct Resume(Option<CpuMeter>);

impl Drop for Resume {
    fn drop(&mut self) {
        switch_to(self.0.take());
    }
}

/// Returns the meter that ran until now.
fn switch_to(next: Option<CpuMeter>) -> Option<CpuMeter> {
    let now = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (before, since) = CURRENT.replace(next.map(|next| (next, now)))?;
    before.0.fetch_add(now.saturating_sub(since).as_nanos() as u64, Relaxed);
    Some(before)
}
