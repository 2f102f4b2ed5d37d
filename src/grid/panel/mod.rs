//! Learned panels: the exact results of aggregations, kept by step. They are the only result
//! cache, and live in memory. A change takes away just the steps that could see it.

mod kept;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use self::kept::Kept;
use super::metric::Watch;
use super::question::metric_of;
use super::{GridInfo, Grids, Offer, Origin, Promise};
use crate::ir::{Aggregate, Dag, Intent, Node, NodeId, Reduction};
use crate::model::{
    Budget, Labels, Millis, OverBudget, Reservation, Steps, SummaryKind, TimeRange,
};

const PANEL_GRID: &str = "learned panel";
/// Whatever the budget on disk is, so much memory holds hundreds of dashboards.
const MOST_BYTES: u64 = 256 << 20;
/// Each costs a little on every write to its metrics.
const MOST_PANELS: usize = 2048;
/// Nanoseconds to recall one value.
const COST_PER_VALUE: f64 = 1.0;

/// A subexpression's nodes, with the ids by which they name each other.
type Key = Vec<(NodeId, Node)>;

#[derive(Default)]
pub(super) struct Panels {
    all: Mutex<HashMap<Key, Arc<Mutex<Kept>>>>,
    limit: AtomicU64,
    bytes: Arc<AtomicU64>,
    /// Counts uses, to tell which panel has been idle longest.
    clock: AtomicU64,
}

/// A subexpression whose results can be kept.
pub struct Panel<'a> {
    panels: &'a Panels,
    key: Key,
    sight: TimeRange,
    /// Taken before any raw sample is read.
    watches: Vec<Watch>,
}

/// What a panel knows of some steps.
pub struct Recalled {
    pub labels: Vec<Labels>,
    /// For each row, one for each step.
    pub values: Vec<Vec<f64>>,
    pub is_known: Vec<bool>,
    pub remarks: Vec<NodeId>,
    /// About how many went into the known steps.
    pub samples: u64,
    _held: Reservation,
}

/// How some rows came about.
pub struct Learned {
    pub steps: Steps,
    pub remarks: Vec<NodeId>,
    pub samples: u64,
    /// All the steps of the query that they were for.
    pub asked: Steps,
}

impl Grids {
    /// The subexpression at `node`, if it is an aggregation whose every step stands by itself.
    pub fn panel(&self, dag: &Dag, node: NodeId) -> Option<Panel<'_>> {
        let (key, sight) = self.describe(dag, node)?;
        let watches = metrics(&key)?.into_iter().map(|name| self.watch(name));
        Some(Panel { panels: &self.panels, watches: watches.collect::<Option<_>>()?, key, sight })
    }

    pub(super) fn panel_offer(&self, dag: &Dag, node: NodeId, steps: Steps) -> Option<Offer> {
        let (key, _) = self.describe(dag, node)?;
        metrics(&key)?;
        let (known, rows) = self.panels.get(&key).map_or((0, 0), |kept| {
            let mut kept = kept.lock();
            (kept.known(steps), kept.rows())
        });
        // An instant query is for a new time whenever it is repeated, so it learns nothing. And
        // the order of its rows may count.
        if steps.count == 1 && (known == 0 || key.iter().any(|(_, node)| node.gives_order())) {
            return None;
        }
        Some(Offer {
            grid: PANEL_GRID.into(),
            kind: SummaryKind::Accumulator,
            promise: Promise::Exact,
            covered: known as f64 / steps.count as f64,
            cost: (known * (rows + 1)) as f64 * COST_PER_VALUE,
            panes: Vec::new(),
            is_by_series: false,
        })
    }

    fn describe(&self, dag: &Dag, node: NodeId) -> Option<(Key, TimeRange)> {
        let is_aggregation = match &dag[node] {
            Node::Aggregate(aggregate) => !matches!(aggregate.reduction, Reduction::PerSeries(_)),
            other => matches!(other, Node::Distribution { .. }),
        };
        // A name whose removal is delayed is no part of the labels that are kept.
        if !is_aggregation || self.options.features.delayed_name_removal {
            return None;
        }
        let mut sights = vec![TimeRange::EMPTY; node.index() + 1];
        sights[node.index()] = TimeRange::at(Millis::ZERO);
        let (mut key, mut whole) = (Vec::new(), TimeRange::EMPTY);
        for (id, node) in dag.iter().take(node.index() + 1).rev() {
            let own = sights[id.index()];
            if own.is_empty() {
                continue;
            }
            let is_arbitrary =
                matches!(node, Node::Aggregate(Aggregate { intent: Intent::Limit(_), .. }));
            let is_pinned = node.window().is_some_and(|window| window.at.is_some());
            if is_arbitrary || is_pinned || matches!(node, Node::Enrich(_) | Node::Sort { .. }) {
                return None;
            }
            let seen = |time| {
                node.window()
                    .map_or(TimeRange::at(time), |window| window.reach(Steps::instant(time)))
            };
            let below = own.hull(seen(own.first)).hull(seen(own.last));
            node.inputs()
                .iter()
                .for_each(|input| sights[input.index()] = sights[input.index()].hull(below));
            whole = whole.hull(below);
            key.push((id, node.clone()));
        }
        Some((key, whole))
    }
}

/// The metrics that it reads, if it names them all and there are any.
fn metrics(key: &Key) -> Option<Vec<&str>> {
    let selectors = key.iter().filter_map(|(_, node)| node.selectors()).flatten();
    let mut metrics = selectors.map(|own| metric_of(own)).collect::<Option<Vec<_>>>()?;
    metrics.sort_unstable();
    metrics.dedup();
    Some(metrics).filter(|metrics| !metrics.is_empty())
}

impl Offer {
    pub fn is_of_panel(&self) -> bool {
        self.grid == PANEL_GRID
    }
}

impl Panel<'_> {
    /// What is known of the steps for which `is_wanted` holds.
    pub fn recall(
        &self,
        steps: Steps,
        is_wanted: &[bool],
        budget: &Budget,
    ) -> Result<Option<Recalled>, OverBudget> {
        let Some(kept) = self.panels.get(&self.key) else { return Ok(None) };
        let mut kept = kept.lock();
        (kept.last_use, kept.uses) =
            (self.panels.clock.fetch_add(1, Relaxed), kept.uses.saturating_add(1));
        kept.recall(steps, is_wanted, budget).map(Some)
    }

    /// Keeps exact rows that were evaluated since this panel was made. Each has values from some
    /// step on.
    pub fn keep<'r>(
        &self,
        mut learned: Learned,
        rows: impl Iterator<Item = (Labels, usize, &'r [f64])>,
    ) {
        learned.remarks.retain(|node| self.key.iter().any(|(own, _)| own == node));
        let kept = self.panels.get_or_add(self);
        let mut kept = kept.lock();
        kept.learn(learned, rows, self.watches.iter().map(Watch::seen));
        kept.last_use = self.panels.clock.fetch_add(1, Relaxed);
        drop(kept);
        self.panels.evict();
    }

    /// Whether so many values can be kept at all.
    pub fn has_room_for(&self, values: usize) -> bool {
        values.saturating_mul(size_of::<f64>()) as u64 <= self.panels.limit.load(Relaxed) / 2
    }

    pub fn is_kept(&self) -> bool {
        self.panels.get(&self.key).is_some()
    }
}

impl Panels {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes.min(MOST_BYTES), Relaxed);
    }

    pub fn list(&self) -> Vec<GridInfo> {
        let described = |(key, kept): (&Key, &Arc<Mutex<Kept>>)| {
            let kept = kept.lock();
            GridInfo {
                name: PANEL_GRID.into(),
                metric: metrics(key).unwrap_or_default().join(","),
                labels: Vec::new(),
                kind: SummaryKind::Accumulator,
                origin: Origin::Learned,
                cells: kept.rows(),
                bytes: kept.bytes,
                uses: kept.uses,
                idle_seconds: None,
                pane: None,
                start: None,
                end: None,
                nodes: key.iter().map(|(_, node)| node.clone()).collect(),
            }
        };
        self.all.lock().iter().map(described).collect()
    }

    fn get(&self, key: &Key) -> Option<Arc<Mutex<Kept>>> {
        self.all.lock().get(key).cloned()
    }

    fn get_or_add(&self, panel: &Panel<'_>) -> Arc<Mutex<Kept>> {
        let watches = || panel.watches.iter().map(Watch::fresh).collect();
        let empty = || Kept::new(watches(), panel.sight, self.bytes.clone());
        self.all
            .lock()
            .entry(panel.key.clone())
            .or_insert_with(|| Arc::new(Mutex::new(empty())))
            .clone()
    }

    /// Drops the panels that have been idle longest until the rest fit.
    fn evict(&self) {
        let mut all = self.all.lock();
        let mut excess = self.bytes().saturating_sub(self.limit.load(Relaxed));
        while excess > 0 || all.len() > MOST_PANELS {
            let idlest = all.iter().min_by_key(|(_, kept)| kept.lock().last_use);
            let Some(kept) = idlest.map(|(key, _)| key.clone()).and_then(|key| all.remove(&key))
            else {
                return;
            };
            excess = excess.saturating_sub(kept.lock().bytes);
        }
    }
}
