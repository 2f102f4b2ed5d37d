//! The result cache: the exact values of a query's outermost aggregations, by step, in memory.
//!
//! It wraps evaluation, and the planner knows nothing of it. A change to the samples takes away
//! just the steps that could see it.

mod evaluate;
mod kept;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

pub(super) use evaluate::evaluate;

use self::kept::Kept;
use crate::ir::{Dag, Node, NodeId};
use crate::model::{Features, Steps, Summaries};
use crate::plan::Plan;

/// Each costs a little on every write to its metrics.
const MOST_ENTRIES: usize = 2048;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// A subexpression's nodes, with the ids by which they name each other.
    nodes: Vec<(NodeId, Node)>,
    /// A result from raw samples alone may lack those that became panes while it was computed.
    reads_panes: bool,
}

impl Key {
    fn new(dag: &Dag, node: NodeId, reads_panes: bool) -> Self {
        let nodes = dag.subexpression(node).into_iter().map(|id| (id, dag[id].clone())).collect();
        Self { nodes, reads_panes }
    }
}

pub struct ResultCache {
    entries: Mutex<HashMap<Key, Arc<Mutex<Kept>>>>,
    limit: u64,
    bytes: Gauge,
    /// Counts uses, to tell which entry has been idle longest.
    clock: AtomicU64,
}

/// A node whose results are cached.
#[derive(Clone, Copy)]
pub struct CachedNode {
    pub node: NodeId,
    pub steps: Steps,
    /// Nanoseconds from raw samples.
    pub cost: f64,
}

impl ResultCache {
    /// It keeps at most `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let (entries, bytes, clock) = Default::default();
        Self { entries, limit: limit as u64, bytes, clock }
    }

    pub fn bytes(&self) -> Gauge {
        self.bytes.clone()
    }

    /// The plan's outermost aggregations whose every step stands by itself. Retention's panes take
    /// far longer to read than a plan expects of so few samples, so no plan over them is quick.
    pub fn nodes(plan: &Plan, features: Features, is_over_panes: bool) -> Vec<CachedNode> {
        let is_wanted = match plan.summaries() {
            Summaries::Auto => is_over_panes || !plan.is_quick(),
            Summaries::Prefer => plan.estimators().next().is_none(),
            Summaries::Off | Summaries::Kind(_) => false,
        };
        // A name whose removal is delayed is no part of the labels that are kept.
        if !is_wanted || features.delayed_name_removal {
            return Vec::new();
        }
        plan.outermost(|node, steps, cost| {
            is_cached(&plan.dag, node, steps).then_some(CachedNode { node, steps, cost })
        })
    }

    /// The share of the node's steps that it knows.
    pub fn known(&self, dag: &Dag, CachedNode { node, steps, .. }: CachedNode) -> f64 {
        let known_by = |key: &Key| self.get(key).map_or(0, |kept| kept.lock().known(steps));
        let key = Key::new(dag, node, false);
        let known = known_by(&key).max(known_by(&Key { reads_panes: true, ..key }));
        known as f64 / steps.count.max(1) as f64
    }

    fn get(&self, key: &Key) -> Option<Arc<Mutex<Kept>>> {
        self.entries.lock().get(key).cloned()
    }

    fn tick(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    /// Drops the entries that have been idle longest until the rest fit.
    fn evict(&self) {
        let mut all = self.entries.lock();
        let mut excess = (self.bytes.get() as u64).saturating_sub(self.limit);
        while excess > 0 || all.len() > MOST_ENTRIES {
            let idlest = all.iter().min_by_key(|(_, kept)| kept.lock().last_use);
            let Some(kept) = idlest.map(|(key, _)| key.clone()).and_then(|key| all.remove(&key))
            else {
                return;
            };
            excess = excess.saturating_sub(kept.lock().bytes);
        }
    }
}

fn is_cached(dag: &Dag, id: NodeId, steps: Steps) -> bool {
    let is_aggregation = |id: NodeId| match &dag[id] {
        Node::Aggregate(_) => dag[id].window().is_none(),
        other => matches!(other, Node::Distribution { .. }),
    };
    // A top of groups is quick to take again, and so the groups serve any top and any instant.
    let is_top_of_groups = dag[id].gives_order() && is_aggregation(dag[id].inputs()[0]);
    // The order of an instant query's rows may count.
    let is_kept =
        |own: NodeId| dag[own].is_repeatable() && (steps.count > 1 || !dag[own].gives_order());
    is_aggregation(id)
        && !is_top_of_groups
        && dag.subexpression(id).into_iter().all(is_kept)
        && dag.metrics(id).is_some()
}
