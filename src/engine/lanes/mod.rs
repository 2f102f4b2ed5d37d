//! Where blocking work waits and runs. Each kind has a queue of its own, so none starves another,
//! and within each queue tenants take turns.

mod queue;
mod threads;

use std::time::Duration;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub(super) use queue::{Party, Queue, Seat, Ticket};
use threads::OwnPool;
pub use threads::{STACK_BYTES, contain, cores, spawn_giving_way, start_thread_pools};

use super::{ApiError, ErrorKind, QueryOptions};
use crate::model::Cancel;

/// Senders give up on a request after 30 s, and should hear from us before that.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(20);
/// A tenant whose heavy work goes on for longer than a dashboard takes to load gives way to others'.
const LONGEST_BURST: Duration = Duration::from_secs(3);
/// How many tenants can fill their part of a queue before it is full for all.
const MOST_FULL_LINES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lane {
    Write,
    /// Planning, and the queries that the planner expects to be quick.
    #[default]
    Cheap,
    Heavy,
    /// The queries of recording and alerting rules.
    Rule,
    /// Labels, series and the like.
    Lookup,
    Status,
    Admin,
    /// All the places of the heavy lane at once.
    Alone,
}

impl Lane {
    /// Those whose jobs go on beside one that runs alone, and hold memory for a short time.
    const QUICK: [Self; 3] = [Self::Cheap, Self::Lookup, Self::Rule];
    /// Those that have a queue of their own.
    const QUEUED: [Self; 7] = [
        Self::Write,
        Self::Cheap,
        Self::Heavy,
        Self::Rule,
        Self::Lookup,
        Self::Status,
        Self::Admin,
    ];

    fn index(self) -> usize {
        (if self == Self::Alone { Self::Heavy } else { self }) as usize
    }

    fn name(self) -> &'static str {
        ["write", "cheap", "heavy", "rule", "lookup", "status", "admin"][self.index()]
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
            Self::Rule | Self::Lookup | Self::Status => cores().max(4),
            Self::Admin => 1,
        }
    }

    pub(super) fn is_for_queries(self) -> bool {
        matches!(self, Self::Cheap | Self::Heavy | Self::Alone)
    }

    pub(super) fn reads_blocks(self) -> bool {
        !matches!(self, Self::Write | Self::Status | Self::Admin)
    }

    /// Whether it runs at a lower priority.
    pub fn gives_way(self) -> bool {
        matches!(self, Self::Heavy | Self::Alone | Self::Admin)
    }

    /// Starts a short job that carries on what ran in this lane, at the same priority.
    pub fn follow_up<T: Send + 'static>(
        self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<Result<T, ApiError>> {
        let (send, done) = oneshot::channel();
        let job = move || drop(send.send(contain(|| Ok(job()))));
        if self.gives_way() {
            rayon::spawn(job);
        } else {
            threads::spawn_express(job);
        }
        done
    }
}

pub(super) struct Lanes {
    queues: [Queue; Lane::QUEUED.len()],
    max_waiting: usize,
    running: Family<[(&'static str, &'static str); 1], Gauge>,
    waiting: Family<[(&'static str, &'static str); 1], Gauge>,
}

impl Lanes {
    pub fn new(options: &QueryOptions) -> Self {
        let (running, waiting) = (Family::default(), Family::default());
        let queues = Lane::QUEUED.map(|lane| {
            let (label, width) = ([("lane", lane.name())], lane.width(options.max_concurrency));
            let gauges = [&running, &waiting].map(|family| family.get_or_create_owned(&label));
            let has_spares = lane.is_for_queries() || lane == Lane::Lookup;
            Queue::new(width, if has_spares { width } else { 0 }, gauges)
        });
        Self { queues, max_waiting: options.max_waiting, running, waiting }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let (running, waiting) = (self.running.clone(), self.waiting.clone());
        registry.register("promgrid_queries_running", "Requests that run, by lane", running);
        registry.register(
            "promgrid_queries_waiting",
            "Requests that wait to run, by lane",
            waiting,
        );
    }

    pub fn queue(&self, lane: Lane) -> &Queue {
        &self.queues[lane.index()]
    }

    pub async fn enter(
        &self,
        lane: Lane,
        party: &Party,
        patience: Duration,
    ) -> Result<Ticket, ApiError> {
        self.enter_queue(self.queue(lane), lane, party, patience).await
    }

    /// Waits in `queue`, which is that of `lane` or stands before it.
    pub async fn enter_queue(
        &self,
        queue: &Queue,
        lane: Lane,
        party: &Party,
        patience: Duration,
    ) -> Result<Ticket, ApiError> {
        let ticket = queue.join(party, if lane == Lane::Alone { Seat::All } else { Seat::One });
        if ticket.is_called() {
            return Ok(ticket);
        }
        let crowded =
            || ErrorKind::Unavailable.because(format_args!("too many {} requests", lane.name()));
        let is_full = queue.waiting_of(party) > self.max_waiting
            || queue.waiting() > MOST_FULL_LINES * self.max_waiting;
        if is_full && lane != Lane::Write {
            return Err(crowded());
        }
        timeout(patience, ticket.wait()).await.map_err(|_| match lane.is_for_queries() {
            true => ErrorKind::Timeout.because("query timed out in query queue"),
            false => crowded(),
        })
    }

    /// Waits for a place and runs `job`, all within `patience`. Dropping the future, as happens
    /// when the client leaves, cancels any job but a lookup.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        party: &Party,
        patience: Duration,
        job: impl FnOnce(&Cancel) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let cancel = Cancel::default().within(patience);
        let control = CancelOnDrop(cancel.clone());
        let place = self.enter(lane, party, patience).await?;
        if lane == Lane::Lookup {
            // Most take less time than waking another thread does.
            return tokio::task::block_in_place(|| self.past_heavy_work(|| job(&cancel)));
        }
        let (send, mut done) = oneshot::channel();
        let job = move || {
            let outcome = contain(|| job(&cancel));
            drop(place);
            send.send(outcome).ok();
        };
        let no_thread = |cause| ErrorKind::Unavailable.because(cause);
        if !lane.gives_way() {
            tokio::task::spawn_blocking(job);
        } else if party.is_none() || lane == Lane::Admin {
            spawn_giving_way(lane.name(), job).map_err(no_thread)?;
        } else {
            let pool = OwnPool::spawn(job).map_err(no_thread)?;
            let burst = LONGEST_BURST.saturating_sub(self.queue(lane).busy_for(party));
            match timeout(burst, &mut done).await {
                Ok(outcome) => return outcome.map_err(ApiError::internal)?,
                Err(_) => pool.give_way_further(),
            }
            control.0.give_way();
        }
        done.await.map_err(ApiError::internal)?
    }

    /// Runs `job` so that its parallel parts do not queue behind those of heavy queries.
    pub fn past_heavy_work<T: Send>(
        &self,
        job: impl FnOnce() -> Result<T, ApiError> + Send,
    ) -> Result<T, ApiError> {
        let job = || contain(job);
        if self.queue(Lane::Heavy).running() > 0 { threads::run_express(job) } else { job() }
    }

    /// Awaits `work`, and says whether anything that is quick ran meanwhile.
    pub async fn watch_quick_work<T>(&self, work: impl Future<Output = T>) -> (T, bool) {
        let clocks = || Lane::QUICK.map(|own| self.queue(own).clock());
        let (before, was_running) = (clocks(), self.has_quick_work());
        (work.await, was_running || clocks() != before)
    }

    /// Waits for a moment at which nothing that is quick runs, without holding anything up.
    pub async fn await_lull(&self, patience: Duration) {
        const PAUSE: Duration = Duration::from_millis(5);
        let lull = async {
            while self.has_quick_work() {
                sleep(PAUSE).await;
            }
        };
        timeout(patience, lull).await.ok();
    }

    fn has_quick_work(&self) -> bool {
        Lane::QUICK.iter().any(|&own| self.queue(own).running() > 0)
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
