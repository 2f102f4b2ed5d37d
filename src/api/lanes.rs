//! Where blocking work waits and runs. Each kind has a queue of its own, so none starves another.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::WebOptions;
use super::error::{ApiError, ErrorKind};
use super::machine::{cores, lower_thread_priority};
use super::metrics::Metrics;
use crate::model::Cancel;

/// Senders give up on a request after 30 s, and should hear from us before that.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(20);
/// Queries are walked recursively, to the depth that the operator limit allows.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Write,
    /// Planning, and the queries that the planner expects to be quick.
    Cheap,
    Heavy,
    /// Labels, series and the like.
    Lookup,
    Status,
    Admin,
    Password,
    /// All the places of the heavy lane at once.
    Alone,
}

impl Lane {
    /// Those that have a queue of their own.
    const QUEUED: [Self; 7] = [
        Self::Write,
        Self::Cheap,
        Self::Heavy,
        Self::Lookup,
        Self::Status,
        Self::Admin,
        Self::Password,
    ];

    fn index(self) -> usize {
        (if self == Self::Alone { Self::Heavy } else { self }) as usize
    }

    fn name(self) -> &'static str {
        ["write", "cheap", "heavy", "lookup", "status", "admin", "password"][self.index()]
    }

    /// How many jobs run at once.
    fn width(self, max_concurrency: usize) -> usize {
        // One heavy query keeps every core busy, so more of them at once would only take memory.
        let heavy = (max_concurrency / 2).clamp(1, cores().max(4));
        match self {
            // Writes mostly wait for a sync that they share.
            Self::Write => (4 * cores()).max(16),
            Self::Cheap => max_concurrency.saturating_sub(heavy).max(1),
            Self::Heavy | Self::Alone => heavy,
            Self::Lookup | Self::Status => cores().max(4),
            Self::Admin | Self::Password => 1,
        }
    }

    /// Whether it runs at a lower priority.
    pub fn gives_way(self) -> bool {
        matches!(self, Self::Heavy | Self::Alone | Self::Admin | Self::Password)
    }
}

struct Queue {
    places: Arc<Semaphore>,
    width: u32,
    running: Gauge,
    waiting: Gauge,
    entered: AtomicU64,
}

/// A right to run in a lane.
pub struct Place {
    _permit: OwnedSemaphorePermit,
    _running: Counted,
}

pub struct Lanes {
    queues: [Queue; Lane::QUEUED.len()],
    /// Leaves most connections to the other lanes.
    max_waiting: usize,
    /// Stands in for rayon's global pool while heavy queries fill that.
    express: ThreadPool,
}

impl Lanes {
    pub fn new(options: &WebOptions, metrics: &Metrics) -> io::Result<Self> {
        let pool = |name: &'static str| {
            ThreadPoolBuilder::new().thread_name(move |_| name.into()).stack_size(STACK_BYTES)
        };
        let global = pool("compute").start_handler(|_| lower_thread_priority()).build_global();
        if let Err(error) = global {
            tracing::debug!(%error, "rayon's global pool keeps the priority that it has");
        }
        let queues = Lane::QUEUED.map(|lane| {
            let (running, waiting) = metrics.lane(lane.name());
            let width = lane.width(options.max_concurrency).min(u16::MAX.into());
            let (places, entered) = (Arc::new(Semaphore::new(width)), AtomicU64::new(0));
            Queue { places, width: width as u32, running, waiting, entered }
        });
        let express = pool("express").num_threads(2 * cores()).build().map_err(io::Error::other)?;
        Ok(Self { queues, max_waiting: options.max_connections.div_ceil(8), express })
    }

    pub async fn enter(&self, lane: Lane, patience: Duration) -> Result<Place, ApiError> {
        let Queue { places, width, running, waiting, entered } = &self.queues[lane.index()];
        let wanted = if lane == Lane::Alone { *width } else { 1 };
        let crowded =
            || ErrorKind::Unavailable.because(format_args!("too many {} requests", lane.name()));
        let permit = match places.clone().try_acquire_many_owned(wanted) {
            Ok(permit) => permit,
            Err(_) if lane != Lane::Write && waiting.get() >= self.max_waiting as i64 => {
                return Err(crowded());
            }
            Err(_) => {
                let _waiting = Counted::new(waiting);
                match tokio::time::timeout(patience, places.clone().acquire_many_owned(wanted))
                    .await
                {
                    Ok(Ok(permit)) => permit,
                    _ if matches!(lane, Lane::Cheap | Lane::Heavy | Lane::Alone) => {
                        return Err(ErrorKind::Timeout.because("query timed out in query queue"));
                    }
                    _ => return Err(crowded()),
                }
            }
        };
        let place = Place { _permit: permit, _running: Counted::new(running) };
        entered.fetch_add(1, Relaxed);
        Ok(place)
    }

    /// Waits for a place and runs `job`, all within `timeout`. Dropping the future, as happens
    /// when the client leaves, cancels any job but a lookup.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        timeout: Duration,
        job: impl FnOnce(&Cancel) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let cancel = Cancel::default().within(timeout);
        let _cancel_on_drop = CancelOnDrop(cancel.clone());
        let place = self.enter(lane, timeout).await?;
        if lane == Lane::Lookup {
            // Most take less time than waking another thread does.
            return tokio::task::block_in_place(|| contain(|| job(&cancel)));
        }
        let (send, done) = oneshot::channel();
        let job = move || {
            let outcome = contain(|| job(&cancel));
            drop(place);
            send.send(outcome).ok();
        };
        if lane.gives_way() {
            // A thread cannot raise its priority again, so it cannot be one of a shared pool.
            let thread = std::thread::Builder::new().name(lane.name().into());
            let spawned = thread.stack_size(STACK_BYTES).spawn(|| {
                lower_thread_priority();
                job();
            });
            spawned.map_err(|cause| ErrorKind::Unavailable.because(cause))?;
        } else {
            tokio::task::spawn_blocking(job);
        }
        done.await.map_err(ApiError::internal)?
    }

    /// Runs `job` so that its parallel parts do not queue behind those of heavy queries.
    pub fn past_heavy_work<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        if self.has_running(Lane::Heavy) { self.express.install(job) } else { job() }
    }

    /// Starts a short job that carries on what ran in `lane`, at the same priority.
    pub fn follow_up<T: Send + 'static>(
        &self,
        lane: Lane,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<Result<T, ApiError>> {
        let (send, done) = oneshot::channel();
        let job = move || drop(send.send(contain(|| Ok(job()))));
        if lane.gives_way() {
            rayon::spawn(job);
        } else {
            self.express.spawn(job);
        }
        done
    }

    pub fn has_running(&self, lane: Lane) -> bool {
        self.queues[lane.index()].running.get() > 0
    }

    /// Awaits `work`, and says whether anything ran in the lane meanwhile.
    pub async fn watch<T>(&self, lane: Lane, work: impl Future<Output = T>) -> (T, bool) {
        let entered = &self.queues[lane.index()].entered;
        let (before, was_running) = (entered.load(Relaxed), self.has_running(lane));
        (work.await, was_running || entered.load(Relaxed) != before)
    }

    /// Waits for a moment at which nothing runs in the lane, without holding anything up.
    pub async fn await_lull(&self, lane: Lane, patience: Duration) {
        const PAUSE: Duration = Duration::from_millis(5);
        let lull = async {
            while self.has_running(lane) {
                tokio::time::sleep(PAUSE).await;
            }
        };
        tokio::time::timeout(patience, lull).await.ok();
    }

    pub fn has_waiting(&self, lane: Lane) -> bool {
        self.queues[lane.index()].waiting.get() > 0
    }
}

/// Makes a panic the failure of one request.
pub fn contain<T>(job: impl FnOnce() -> Result<T, ApiError>) -> Result<T, ApiError> {
    catch_unwind(AssertUnwindSafe(job))
        .unwrap_or_else(|_| Err(ApiError::internal("a bug in promgrid; the log has the details")))
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Adds one to a gauge for as long as it lives.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
