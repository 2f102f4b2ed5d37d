//! The queries that run, and what those that have ended cost.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use serde::Serialize;
use tokio::sync::Notify;

use super::lanes::Party;
use super::view::Seen;
use super::{ApiError, Client, Prepared, Query};
use crate::model::{Cancel, CpuMeter, Restriction};

/// How many of the costliest queries are remembered, at least.
const REMEMBERED: usize = 1000;
/// A query may be 256 KiB long, and its start is enough to know it by.
const REMEMBERED_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Ledger {
    slow_query: Duration,
    last_id: AtomicU64,
    active: Mutex<BTreeMap<u64, Weak<Entry>>>,
    costs: Mutex<foldhash::HashMap<(Party, Restriction, String), Cost>>,
    slow: Counter,
    abandoned: Counter,
}

/// A query from its arrival until its last thread has stopped. Dropping it accounts for it.
pub(super) struct Entry {
    id: u64,
    ledger: Arc<Ledger>,
    pub seen: Arc<Seen>,
    pub query: Query,
    pub arrived: Instant,
    pub prepared: OnceLock<Prepared>,
    pub cpu: CpuMeter,
    pub samples: AtomicU64,
    /// Both tell that an administrator wants it ended: one its threads, the other what awaits them.
    pub cancel: Cancel,
    pub cancelled: Notify,
    /// The error, if any, that its client was given. Unset if the client did not wait for it.
    outcome: OnceLock<Option<String>>,
}

#[derive(Debug, Serialize)]
pub struct ActiveQuery {
    pub id: u64,
    pub query: String,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub memory_bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Party,
    #[serde(flatten)]
    pub client: Client,
}

#[derive(Debug, Serialize)]
pub struct TopQuery {
    pub query: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Party,
    #[serde(flatten)]
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    pub count: u64,
    pub cpu_seconds: f64,
    pub samples: u64,
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.cpu_seconds += other.cpu_seconds;
        self.samples += other.samples;
    }
}

impl Ledger {
    pub fn new(slow_query: Duration) -> Self {
        Self { slow_query, ..Self::default() }
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let (slow, abandoned) = (self.slow.clone(), self.abandoned.clone());
        registry.register("promgrid_slow_queries", "Queries that were logged as slow", slow);
        registry.register("promgrid_abandoned_queries", "Queries whose client left", abandoned);
    }

    pub fn open(self: &Arc<Self>, seen: Arc<Seen>, query: Query, cancel: Cancel) -> Arc<Entry> {
        let entry = Arc::new(Entry {
            id: self.last_id.fetch_add(1, Relaxed) + 1,
            ledger: self.clone(),
            seen,
            query,
            arrived: Instant::now(),
            prepared: OnceLock::new(),
            cpu: CpuMeter::default(),
            samples: AtomicU64::new(0),
            cancel,
            cancelled: Notify::new(),
            outcome: OnceLock::new(),
        });
        self.active.lock().insert(entry.id, Arc::downgrade(&entry));
        entry
    }

    /// The oldest first.
    fn entries(&self, viewer: &Seen) -> impl Iterator<Item = Arc<Entry>> {
        // Dropping an entry takes the lock.
        let all = Vec::from_iter(self.active.lock().values().cloned());
        let all = all.into_iter().filter_map(|entry| entry.upgrade());
        all.filter(|entry| viewer.oversees(&entry.seen.tenant, &entry.seen.restriction))
    }

    pub fn active(&self, viewer: &Seen) -> Vec<ActiveQuery> {
        let describe = |entry: Arc<Entry>| ActiveQuery {
            id: entry.id,
            query: entry.shown_text().into(),
            seconds: entry.arrived.elapsed().as_secs_f64(),
            cpu_seconds: entry.cpu.total().as_secs_f64(),
            memory_bytes: entry.seen.budget.used(),
            tenant: entry.seen.tenant.clone(),
            client: entry.seen.client.clone(),
        };
        self.entries(viewer).map(describe).collect()
    }

    /// Says whether there was such a query.
    pub fn cancel(&self, viewer: &Seen, id: u64) -> bool {
        let Some(entry) = self.entries(viewer).find(|entry| entry.id == id) else { return false };
        entry.cancel.cancel();
        entry.cancelled.notify_one();
        true
    }

    /// The costliest first.
    pub fn top(&self, viewer: &Seen) -> Vec<TopQuery> {
        let mut totals = BTreeMap::<_, Cost>::new();
        for ((tenant, restriction, text), cost) in self.costs.lock().iter() {
            if viewer.oversees(tenant, restriction) {
                totals.entry((tenant.clone(), text.clone())).or_default().add(*cost);
            }
        }
        let describe = |((tenant, query), cost)| TopQuery { query, tenant, cost };
        let mut top = Vec::from_iter(totals.into_iter().map(describe));
        top.sort_by(|a, b| b.cost.cpu_seconds.total_cmp(&a.cost.cpu_seconds));
        top
    }

    fn charge(&self, entry: &Entry, cost: Cost) {
        let Seen { tenant, restriction, .. } = &*entry.seen;
        let key = (tenant.clone(), restriction.clone(), entry.shown_text().into());
        let mut costs = self.costs.lock();
        if costs.len() >= 2 * REMEMBERED {
            let mut seconds = Vec::from_iter(costs.values().map(|cost| cost.cpu_seconds));
            let median = *seconds.select_nth_unstable_by(REMEMBERED, f64::total_cmp).1;
            costs.retain(|_, cost| cost.cpu_seconds > median);
        }
        costs.entry(key).or_default().add(cost);
    }
}

impl Entry {
    /// Notes what its client is given.
    pub fn close<T>(&self, outcome: Result<T, ApiError>) -> Result<T, ApiError> {
        self.outcome.get_or_init(|| outcome.as_ref().err().map(ApiError::to_string));
        outcome
    }

    fn shown_text(&self) -> &str {
        &self.query.text[..self.query.text.floor_char_boundary(REMEMBERED_BYTES)]
    }

    fn log(&self, message: &str, cpu_seconds: f64) {
        let (Seen { tenant, client, .. }, steps) = (&*self.seen, self.query.steps);
        tracing::warn!(
            seconds = self.arrived.elapsed().as_secs_f64(),
            cpu_seconds,
            query = self.query.text,
            start = steps.start.as_seconds(),
            end = steps.last().as_seconds(),
            steps = steps.count,
            client = client.address,
            user = client.user,
            tenant = tenant.as_deref(),
            dashboard = client.dashboard,
            panel = client.panel,
            plan = self.prepared.get().map(|prepared| prepared.plan.to_string()),
            error = self.outcome.get().and_then(Option::as_deref),
            "{message}"
        );
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let (ledger, cpu_seconds) = (&self.ledger, self.cpu.total().as_secs_f64());
        if self.prepared.get().is_some() {
            ledger
                .charge(self, Cost { count: 1, cpu_seconds, samples: self.samples.load(Relaxed) });
        }
        if let Some(account) = &self.seen.account {
            account.queries.inc();
            account.failures.inc_by((self.outcome.get() != Some(&None)).into());
            account.cpu_seconds.inc_by(cpu_seconds);
        }
        if self.outcome.get().is_none() {
            self.log("abandoned query", cpu_seconds);
            ledger.abandoned.inc();
        } else if self.arrived.elapsed() >= ledger.slow_query {
            self.log("slow query", cpu_seconds);
            ledger.slow.inc();
        }
        ledger.active.lock().remove(&self.id);
    }
}
