//! Learned panels: the exact results of aggregations, kept by step. They are the only result
//! cache, and live in memory. A change takes away just the steps that could see it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::metric::Watch;
use super::question::metric_of;
use super::{Grids, Offer, Promise};
use crate::ir::{Aggregate, Dag, Intent, Node, NodeId, Reduction};
use crate::kernel::{MISSING, is_missing};
use crate::model::{
    Budget, Labels, Millis, OverBudget, Reservation, Steps, SummaryKind, TimeRange,
};

pub(super) const PANEL_GRID: &str = "learned panel";
/// Whatever the budget on disk is, so much memory holds hundreds of dashboards.
const MOST_BYTES: u64 = 256 << 20;
/// Each costs a little on every write to its metrics.
const MOST_PANELS: usize = 2048;
/// Nanoseconds to recall one value.
const COST_PER_VALUE: f64 = 3.0;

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

struct Kept {
    watches: Vec<Watch>,
    /// Around a step's time, the times that it can see.
    sight: TimeRange,
    labels: Vec<Labels>,
    rows: HashMap<Labels, u32>,
    /// The rows that have a value at each time.
    steps: BTreeMap<Millis, Vec<(u32, f64)>>,
    /// The nodes that took the rate of floats whose name is no counter's.
    remarks: BTreeSet<NodeId>,
    /// The steps and samples of the longest evaluation, which tell what a step stands in for.
    longest_run: (usize, u64),
    longest_span: Millis,
    last_use: u64,
    uses: u32,
    bytes: u64,
    total_bytes: Arc<AtomicU64>,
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
    /// One for each step, row after row.
    pub values: Vec<f64>,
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
        let watches = metrics(&key)?.into_iter().map(|name| Some(self.metric(name)?.watch()));
        Some(Panel { panels: &self.panels, watches: watches.collect::<Option<_>>()?, key, sight })
    }

    pub(super) fn panel_offer(&self, dag: &Dag, node: NodeId, steps: Steps) -> Option<Offer> {
        let (key, _) = self.describe(dag, node)?;
        metrics(&key)?;
        let (mut known, mut values) = (0, 0);
        if let Some(kept) = self.panels.get(&key) {
            let mut kept = kept.lock();
            kept.forget_changed();
            for (_, points) in kept.known(steps) {
                (known, values) = (known + 1, values + points.len() + 1);
            }
        }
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
            cost: values as f64 * COST_PER_VALUE,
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
    let scans = key.iter().filter_map(|(_, node)| match node {
        Node::Scan { matchers } => Some(metric_of(matchers)),
        _ => None,
    });
    scans.collect::<Option<Vec<_>>>().filter(|metrics| !metrics.is_empty())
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
        kept.forget_changed();
        (kept.last_use, kept.uses) =
            (self.panels.clock.fetch_add(1, Relaxed), kept.uses.saturating_add(1));
        let (mut is_known, mut held) = (vec![false; steps.count], budget.reserve(0)?);
        let (mut places, mut labels, mut values) =
            (vec![usize::MAX; kept.labels.len()], Vec::new(), Vec::new());
        let expected = kept.known(steps).next().map_or(0, |(_, points)| points.len());
        held.grow(expected * steps.count * size_of::<f64>())?;
        values.reserve(expected * steps.count);
        for (step, points) in kept.known(steps).filter(|&(step, _)| is_wanted[step]) {
            is_known[step] = true;
            for &(row, value) in points {
                if places[row as usize] == usize::MAX {
                    held.grow_to((values.len() + steps.count) * size_of::<f64>())?;
                    places[row as usize] = values.len();
                    labels.push(kept.labels[row as usize].clone());
                    values.resize(values.len() + steps.count, MISSING);
                }
                values[places[row as usize] + step] = value;
            }
        }
        let remarks =
            if labels.is_empty() { Vec::new() } else { kept.remarks.iter().copied().collect() };
        let known = is_known.iter().filter(|&&is_known| is_known).count() as u64;
        let samples = (kept.longest_run.1 * known).div_ceil(kept.longest_run.0 as u64);
        Ok(Some(Recalled { labels, values, is_known, remarks, samples, _held: held }))
    }

    /// Keeps exact rows that were evaluated since this panel was made. Each has values from some
    /// step on.
    pub fn keep<'r>(
        &self,
        learned: Learned,
        rows: impl Iterator<Item = (Labels, usize, &'r [f64])>,
    ) {
        let Learned { steps: run, remarks, samples, asked } = learned;
        let kept = self.panels.get_or_add(self);
        let mut kept = kept.lock();
        let mut steps = vec![Vec::new(); run.count];
        for (labels, first, values) in rows {
            let row = kept.row(labels);
            let points =
                steps[first..].iter_mut().zip(values).filter(|(_, value)| !is_missing(**value));
            points.for_each(|(step, &value)| step.push((row, value)));
        }
        kept.forget_changed();
        // A dashboard may be scrolled back a little, and share the panel with a shorter one.
        kept.longest_span = kept.longest_span.max(asked.last() - asked.start);
        let oldest = asked.last() - kept.longest_span * 2;
        kept.steps = kept.steps.split_off(&oldest);
        kept.steps.extend(run.times().zip(steps));
        self.watches.iter().for_each(|watch| kept.forget(watch.seen()));
        kept.remarks.extend(
            remarks.into_iter().filter(|&node| self.key.iter().any(|(own, _)| *own == node)),
        );
        kept.longest_run = kept.longest_run.max((run.count, samples));
        kept.last_use = self.panels.clock.fetch_add(1, Relaxed);
        kept.recount();
        drop(kept);
        self.panels.evict();
    }

    /// Whether so many values can be kept at all.
    pub fn has_room_for(&self, values: usize) -> bool {
        values.saturating_mul(size_of::<(u32, f64)>()) as u64 <= self.panels.limit.load(Relaxed) / 2
    }

    pub fn is_kept(&self) -> bool {
        self.panels.get(&self.key).is_some()
    }
}

impl Kept {
    /// The points of each of these steps that it has, with the step's index.
    fn known(&self, steps: Steps) -> impl Iterator<Item = (usize, &[(u32, f64)])> {
        let within = self.steps.range(steps.start..=steps.last().max(steps.start));
        within.filter_map(move |(&time, points)| {
            let step = ((time - steps.start).0 / steps.interval.0) as usize;
            (step < steps.count && steps.time(step) == time).then_some((step, &points[..]))
        })
    }

    fn row(&mut self, labels: Labels) -> u32 {
        *self.rows.entry(labels).or_insert_with_key(|labels| {
            self.labels.push(labels.clone());
            self.labels.len() as u32 - 1
        })
    }

    fn forget_changed(&mut self) {
        for changed in Vec::from_iter(self.watches.iter().map(Watch::take)) {
            self.forget(changed);
        }
    }

    fn forget(&mut self, changed: TimeRange) {
        if !changed.is_empty() {
            let seeing = changed.first - self.sight.last..=changed.last - self.sight.first;
            self.steps.extract_if(seeing, |_, _| true).for_each(drop);
        }
    }

    fn recount(&mut self) {
        let labels =
            self.labels.iter().map(|labels| 2 * (labels.as_bytes().len() + size_of::<Labels>()));
        let steps = self.steps.values().map(|step| 48 + step.capacity() * size_of::<(u32, f64)>());
        let bytes = labels.chain(steps).sum::<usize>() as u64;
        self.total_bytes.fetch_add(bytes, Relaxed);
        self.total_bytes.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Relaxed);
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.total_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Panels {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: u64) {
        self.limit.store(bytes.min(MOST_BYTES), Relaxed);
    }

    /// Each panel's metrics, rows, bytes and uses.
    pub fn list(&self) -> Vec<(String, usize, u64, u32)> {
        let described = |(key, kept): (&Key, &Arc<Mutex<Kept>>)| {
            let kept = kept.lock();
            (metrics(key).unwrap_or_default().join(","), kept.labels.len(), kept.bytes, kept.uses)
        };
        self.all.lock().iter().map(described).collect()
    }

    fn get(&self, key: &Key) -> Option<Arc<Mutex<Kept>>> {
        self.all.lock().get(key).cloned()
    }

    fn get_or_add(&self, panel: &Panel<'_>) -> Arc<Mutex<Kept>> {
        let empty = || Kept {
            watches: panel.watches.iter().map(Watch::fresh).collect(),
            sight: panel.sight,
            labels: Vec::new(),
            rows: HashMap::default(),
            steps: BTreeMap::new(),
            remarks: BTreeSet::new(),
            longest_run: (1, 0),
            longest_span: Millis::ZERO,
            last_use: 0,
            uses: 0,
            bytes: 0,
            total_bytes: self.bytes.clone(),
        };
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
