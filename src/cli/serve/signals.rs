//! The signals that steer a server.

use std::{io, panic};

use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind, signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Reload,
    Stop,
}

/// From its making on, signals wait to be asked for instead of ending the process.
pub struct Signals {
    hang_up: unix::Signal,
    interrupt: unix::Signal,
    terminate: unix::Signal,
    runtime: Runtime,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        Ok(Self {
            hang_up: listen(SignalKind::hangup())?,
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            runtime,
        })
    }

    pub fn next(&mut self) -> Signal {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.hang_up.recv() => Signal::Reload,
                _ = self.interrupt.recv() => Signal::Stop,
                _ = self.terminate.recv() => Signal::Stop,
            }
        })
    }

    /// Does `work` on another thread. If told to stop first, it gives nothing, and the caller must
    /// end the process.
    pub fn unless_stopped<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let work = self.runtime.spawn_blocking(work);
        self.runtime.block_on(async {
            tokio::select! {
                done = work => Some(done.unwrap_or_else(|end| panic::resume_unwind(end.into_panic()))),
                _ = self.interrupt.recv() => None,
                _ = self.terminate.recv() => None,
            }
        })
    }

    /// For whoever will not wait for a clean stop. All that was acknowledged is on disk already.
    pub fn exit_at_next_stop(mut self) {
        std::thread::spawn(move || {
            while self.next() != Signal::Stop {}
            tracing::warn!("told again to stop: exiting at once");
            std::process::exit(1);
        });
    }
}
