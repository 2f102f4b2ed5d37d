//! Work that one background thread does whenever it is due.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Some work falls due by the passing of time alone: retention, and recoding what has aged.
const LONGEST_REST: Duration = Duration::from_secs(30);
/// A full disk is not tried again at once.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Chore {
    status: Mutex<Status>,
    changed: Condvar,
    /// Held by whoever does this kind of work, the thread or a caller.
    turn: Mutex<()>,
    /// How many are waiting for the thread to give its work up.
    interruptions: AtomicUsize,
}

#[derive(Default)]
struct Status {
    due: bool,
    running: bool,
    failing: bool,
    stopped: bool,
}

impl Status {
    fn is_busy(&self) -> bool {
        (self.due || self.running) && !self.stopped
    }
}

impl Chore {
    pub fn wake(&self) {
        if !std::mem::replace(&mut self.status.lock().due, true) {
            self.changed.notify_all();
        }
    }

    pub fn stop(&self) {
        self.interruptions.fetch_add(1, Relaxed);
        self.status.lock().stopped = true;
        self.changed.notify_all();
    }

    pub fn is_busy(&self) -> bool {
        self.status.lock().is_busy()
    }

    /// Also returns while the work keeps failing.
    pub fn wait_until_idle(&self) {
        self.changed
            .wait_while(&mut self.status.lock(), |status| status.is_busy() && !status.failing);
    }

    /// Keeps the thread from working, once it has finished or given up what it is doing.
    pub fn take_over(&self) -> MutexGuard<'_, ()> {
        self.interruptions.fetch_add(1, Relaxed);
        let turn = self.turn.lock();
        self.interruptions.fetch_sub(1, Relaxed);
        turn
    }

    pub fn is_interrupted(&self) -> bool {
        self.interruptions.load(Relaxed) > 0
    }

    /// The thread's life. `work` returns whether it succeeded.
    pub fn serve(&self, mut work: impl FnMut() -> bool) {
        let mut status = self.status.lock();
        loop {
            self.changed.wait_while_for(
                &mut status,
                |status| !status.due && !status.stopped,
                LONGEST_REST,
            );
            if status.stopped {
                return;
            }
            (status.due, status.running, status.failing) = (false, true, false);
            let succeeded = MutexGuard::unlocked(&mut status, || {
                let turn = self.turn.lock();
                let succeeded = work();
                MutexGuard::unlock_fair(turn);
                succeeded
            });
            (status.running, status.failing) = (false, !succeeded);
            self.changed.notify_all();
            if !succeeded {
                self.changed.wait_while_for(
                    &mut status,
                    |status| !status.stopped,
                    REST_AFTER_FAILURE,
                );
            }
        }
    }
}
