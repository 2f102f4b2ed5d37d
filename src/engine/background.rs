//! The engine's threads.

use std::thread::JoinHandle;
use std::time::Duration;

use crate::model::Cancel;
use crate::store::abort_on_panic;

/// A thread that does some work again and again, until it is dropped.
pub(super) struct Worker {
    stop: Cancel,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// `work` says how long to pause after it.
    pub fn start(
        name: &str,
        mut work: impl FnMut(&Cancel) -> Duration + Send + 'static,
    ) -> std::io::Result<Self> {
        let stop = Cancel::default();
        let own_stop = stop.clone();
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
            abort_on_panic(|| {
                while own_stop.check().is_ok() {
                    let pause = work(&own_stop);
                    // Whatever the work has waited for may have used the signal to wake up.
                    if own_stop.check().is_ok() {
                        std::thread::park_timeout(pause);
                    }
                }
            });
        })?;
        Ok(Self { stop, thread: Some(thread) })
    }

    /// Tells it to stop, without waiting.
    pub fn cancel(&self) {
        self.stop.cancel();
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.cancel();
        // A panic in it has ended the process.
        self.thread.take().map(JoinHandle::join);
    }
}

/// Puts the calling thread below writes and queries. Only on Linux has it a priority of its own.
pub(super) fn give_way() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
}
