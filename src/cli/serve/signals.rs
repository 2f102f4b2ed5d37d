//! The signals that steer a server.

use std::{io, panic};

use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

/// Where a client of `/-/reload` waits for the outcome.
type Asker = oneshot::Sender<Result<(), String>>;

pub enum Signal {
    Reload(Option<Asker>),
    Stop,
}

/// From its making on, signals wait to be asked for instead of ending the process.
pub struct Signals {
    hang_up: unix::Signal,
    interrupt: unix::Signal,
    terminate: unix::Signal,
    ask: mpsc::UnboundedSender<Asker>,
    askers: mpsc::UnboundedReceiver<Asker>,
    runtime: Runtime,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let (ask, askers) = mpsc::unbounded_channel();
        Ok(Self {
            ask,
            askers,
            hang_up: listen(SignalKind::hangup())?,
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            runtime,
        })
    }

    /// Acts as SIGHUP does, and blocks until the reload is over.
    pub fn reloader(&self) -> impl Fn() -> Result<(), String> + Send + Sync + 'static {
        let ask = self.ask.clone();
        move || {
            let (asker, outcome) = oneshot::channel();
            let outcome = ask.send(asker).ok().and_then(|()| outcome.blocking_recv().ok());
            outcome.unwrap_or_else(|| Err("promgrid is stopping".into()))
        }
    }

    pub fn next(&mut self) -> Signal {
        self.runtime.block_on(async {
            tokio::select! {
                _ = self.hang_up.recv() => Signal::Reload(None),
                asker = self.askers.recv() => Signal::Reload(asker),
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
            while let Signal::Reload(_) = self.next() {}
            tracing::warn!("told again to stop: exiting at once");
            std::process::exit(1);
        });
    }
}
