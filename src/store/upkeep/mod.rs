//! Flush, compaction, deletion and retention, and the threads that do them unasked.

mod catalog;
mod chore;
mod classes;
mod compact;
mod crew;
mod expire;
mod flush;
mod grace;
mod import;
mod plan;
mod remove;
mod rewrite;
mod ship;
mod summarise;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

pub use catalog::Catalog;
pub use chore::Chore;
pub use expire::{MAGIC as RETENTION_MAGIC, Retention};
pub use import::PaneImport;
pub use rewrite::Rewrite;
pub use ship::*;

use super::state::State;
use super::{CommitError, DiskError, abort_on_panic};

/// The background threads, which end when this is dropped. Each kind of work has its own, so
/// that a flush never waits for a long compaction, nor the head's index for a flush.
pub struct Upkeep {
    state: Arc<State>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Upkeep {
    pub fn start(state: Arc<State>) -> Result<Self, DiskError> {
        state.flusher.wake();
        state.compactor.wake();
        let upkeep = Self { state, threads: Mutex::default() };
        upkeep.spawn("store-flush", |state| {
            state.flusher.serve(|| {
                let flushed = state.succeeded("flush", state.flush_if_due());
                if !flushed {
                    state.flusher.wake();
                }
                flushed
            });
        })?;
        upkeep.spawn("store-compact", |state| {
            yield_to_other_threads();
            let mut damaged = BTreeSet::new();
            state
                .compactor
                .serve(|| state.succeeded("compaction", state.compact_while_due(&mut damaged)));
        })?;
        upkeep.spawn("store-index", |state| {
            state.indexer.serve(|| {
                state.merge_segments();
                true
            });
        })?;
        Ok(upkeep)
    }

    fn spawn(&self, name: &str, run: fn(&State)) -> Result<(), DiskError> {
        let state = self.state.clone();
        let work = move || abort_on_panic(|| run(&state));
        let spawned = thread::Builder::new().name(name.into()).spawn(work);
        self.threads
            .lock()
            .push(spawned.map_err(DiskError::of("start a thread for", &self.state.folder.path))?);
        Ok(())
    }

    pub fn stop(&self) {
        self.state.flusher.stop();
        self.state.compactor.stop();
        self.state.indexer.stop();
        for thread in self.threads.lock().drain(..) {
            // A thread that panics ends the process, so none has failed.
            let _ = thread.join();
        }
    }
}

impl Drop for Upkeep {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Only on Linux does a thread have a niceness of its own.
fn yield_to_other_threads() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(5);
}

impl State {
    fn succeeded(&self, work: &str, result: Result<(), CommitError>) -> bool {
        if let Err(error) = &result {
            self.metrics.upkeep_failures.inc();
            tracing::error!(%error, "{work} failed, and will be tried again");
        }
        result.is_ok()
    }

    pub fn is_busy(&self) -> bool {
        // In this order, because the flusher wakes the compactor before it rests.
        self.indexer.is_busy() || self.flusher.is_busy() || self.compactor.is_busy()
    }

    pub fn wait_until_idle(&self) {
        self.indexer.wait_until_idle();
        self.flusher.wait_until_idle();
        self.compactor.wait_until_idle();
    }
}
