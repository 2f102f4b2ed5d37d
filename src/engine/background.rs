//! The thread that keeps the grids up with the store.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::grid::Grids;
use crate::model::Cancel;
use crate::store::Store;

/// Each round looks at every metric, so however many writes come, rounds are this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The raw data, and the budget with it, shrinks in compactions, which are no events.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Below writes and queries.
#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;

/// Stops when it is dropped.
pub(super) struct Background {
    grids: Arc<Grids>,
    stop: Cancel,
    thread: Option<JoinHandle<()>>,
}

impl Background {
    pub fn start(grids: Arc<Grids>, store: Arc<Store>) -> std::io::Result<Self> {
        let stop = Cancel::default();
        let (own_grids, own_stop) = (grids.clone(), stop.clone());
        let thread = std::thread::Builder::new().name("grids".into());
        let thread = thread.spawn(move || keep_up(&own_grids, &store, &own_stop))?;
        Ok(Self { grids, stop, thread: Some(thread) })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.stop.cancel();
        self.grids.wake();
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            if thread.join().is_err() {
                tracing::error!("building grids had stopped with a panic");
            }
        }
    }
}

fn keep_up(grids: &Grids, store: &Store, stop: &Cancel) {
    // Only on Linux does a thread have a priority of its own. Without one, it still works.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
    while stop.check().is_ok() {
        let next = grids.work(store, stop);
        std::thread::park_timeout(SHORTEST_PAUSE);
        let until_next = next.map(|next| next.saturating_duration_since(Instant::now()));
        if stop.check().is_ok() {
            grids.wait(until_next.unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE));
        }
    }
}
