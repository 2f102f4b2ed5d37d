//! How much data each node sees, and the nanoseconds of CPU that each way of computing it takes.

use super::certify::Certified;
use super::{Knowledge, Summary};
use crate::grid::{Offer, Promise};
use crate::ir::{Dag, Intent, Node, NodeId, Reduction, Type};
use crate::model::{Millis, Steps};
use crate::sketch::SketchSpec;

/// To find a series, group it and open its pages.
const PER_SERIES: f64 = 250.0;
/// To decode a sample and slide a window over it.
const PER_SAMPLE: f64 = 2.0;
/// To compute one row's value at one step.
const PER_POINT: f64 = 1.5;
/// What a summary's cost is multiplied by, so that a near tie goes to the raw samples.
const CAUTION: f64 = 1.25;
/// Below this, looking for summaries and opening them takes about what they would save.
const QUICK: f64 = 500_000.0;

#[derive(Clone, Copy, Debug)]
pub(super) struct Workload {
    steps: Steps,
    /// Whether it is also evaluated at other steps, inside a subquery.
    has_other_steps: bool,
    rows: f64,
    /// The series that it opens, if it reads a scan.
    series: f64,
    /// The samples that it decodes.
    samples: f64,
    /// The values that it takes in.
    values: f64,
    /// How many windows hold each of them.
    overlap: f64,
    /// The cost of the whole subexpression from raw samples, and the part that any step incurs.
    raw: f64,
    raw_fixed: f64,
    /// What exact digests save of that, wherever the subexpression is evaluated exactly.
    saving: f64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Workloads {
    by_node: Vec<Option<Workload>>,
    /// The exact digests that serve a node at the steps which a summary above it lacks.
    pub fallbacks: Vec<(NodeId, Offer)>,
}

impl Workloads {
    /// None for a node that the root does not need.
    pub fn get(&self, id: NodeId) -> Option<&Workload> {
        self.by_node[id.index()].as_ref()
    }

    pub fn is_quick(&self, id: NodeId) -> bool {
        self.get(id).is_some_and(|workload| workload.raw < QUICK)
    }

    /// Takes account of the digests that the candidates hold, which come in order of their nodes.
    pub fn credit_digests(&mut self, dag: &Dag, candidates: &[Certified]) {
        for Certified { node, summary, rejection, .. } in candidates {
            let Some(&workload) = self.get(*node) else { continue };
            let saving = match summary {
                None => {
                    dag[*node].inputs().iter().filter_map(|&id| Some(self.get(id)?.saving)).sum()
                }
                Some(Summary::Grid(offer))
                    if offer.is_of_exact_digests() && rejection.is_none() =>
                {
                    self.fallbacks.push((*node, offer.clone()));
                    (workload.raw - workload.grid_cost(offer, 0.0)).max(0.0)
                }
                Some(_) => continue,
            };
            self.by_node[node.index()] = Some(Workload { saving, ..workload });
        }
    }

    pub fn raw_cost(&self, node: NodeId) -> f64 {
        self.get(node).map_or(0.0, |workload| workload.raw)
    }

    /// Each needed node that has one set of steps, with those and its cost from raw samples.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, Steps, f64)> {
        (0..self.by_node.len() as u32).map(NodeId).filter_map(|id| {
            self.get(id).and_then(|workload| Some((id, workload.only_steps()?, workload.raw)))
        })
    }
}

pub(super) fn survey(dag: &Dag, steps: Steps, knowledge: &impl Knowledge) -> Workloads {
    let mut workloads = Workloads { by_node: vec![None; dag.len()], fallbacks: Vec::new() };
    workloads.by_node[dag.root().index()] = Some(Workload::at(steps));
    for (id, node) in dag.iter().rev() {
        let Some(&Workload { steps, has_other_steps, .. }) = workloads.get(id) else { continue };
        for input in node.inputs() {
            let steps = match (&dag[input], node.window()) {
                (&Node::Resample { interval, .. }, Some(window)) => {
                    window.resampled(steps, interval)
                }
                _ => steps,
            };
            let known = workloads.by_node[input.index()].get_or_insert(Workload::at(steps));
            known.has_other_steps |= has_other_steps || known.steps != steps;
        }
    }
    for (id, node) in dag.iter() {
        if let Some(&workload) = workloads.get(id) {
            workloads.by_node[id.index()] =
                Some(workload.measured(dag, node, &workloads, knowledge));
        }
    }
    workloads
}

impl Workload {
    fn at(steps: Steps) -> Self {
        let [rows, series, samples, values, raw, raw_fixed, saving] = [0.0; 7];
        let (has_other_steps, overlap) = (false, 1.0);
        Self {
            steps,
            has_other_steps,
            rows,
            series,
            samples,
            values,
            overlap,
            raw,
            raw_fixed,
            saving,
        }
    }

    fn measured(
        mut self,
        dag: &Dag,
        node: &Node,
        known: &Workloads,
        data: &impl Knowledge,
    ) -> Self {
        let mut rows_in = 1.0_f64;
        for id in node.inputs() {
            if let (Some(selectors), Some(window)) = (dag[id].selectors(), node.window()) {
                for matchers in selectors {
                    let estimate = data.estimate(matchers, window.reach(self.steps));
                    self.series += estimate.series as f64;
                    self.samples += estimate.samples as f64;
                }
                (rows_in, self.values) = (self.series, self.samples);
            } else if let Some(input) = known.get(id) {
                rows_in = rows_in.max(input.rows);
                self.values += if dag.type_of(id) == Type::Scalar { 0.0 } else { input.points() };
                self.raw += input.raw;
                self.raw_fixed += input.raw_fixed;
            }
        }
        if let Some(window) = node.window() {
            let ends = window.ends(self.steps);
            let windows = window.width.0 as f64 / ends.interval.max(Millis(1)).0 as f64;
            self.overlap = windows.min(ends.count as f64).max(1.0);
        }
        self.rows = rows_out(node, rows_in);
        self.raw += self.exact_cost(node);
        self.raw_fixed += self.series * PER_SERIES;
        self
    }

    pub fn only_steps(&self) -> Option<Steps> {
        (!self.has_other_steps).then_some(self.steps)
    }

    fn points(&self) -> f64 {
        self.rows * self.steps.count as f64
    }

    fn reading_cost(&self) -> f64 {
        self.series * PER_SERIES + self.samples * PER_SAMPLE
    }

    /// Without its inputs' costs, as is the next.
    pub fn exact_cost(&self, node: &Node) -> f64 {
        let per_value = match node {
            Node::Scan { .. } | Node::Union { .. } => return 0.0,
            Node::Resample { .. } | Node::Number(_) => return 0.0,
            Node::Aggregate(aggregate) => {
                exact_per_value(&aggregate.intent, node.window().is_some())
            }
            _ => PER_POINT,
        };
        self.reading_cost() + self.values * per_value + self.points() * PER_POINT
    }

    /// To build a sketch from these values for every window or group.
    pub fn build_cost(&self, spec: SketchSpec) -> f64 {
        CAUTION * (self.reading_cost() + self.values * self.overlap * sketch_per_value(spec))
    }

    /// To read one statistic from each of the sketches.
    pub fn estimate_cost(&self, spec: SketchSpec) -> f64 {
        CAUTION * self.points() * sketch_per_estimate(spec)
    }

    /// With the raw samples for the steps that the grid lacks, or where it misses `error`.
    pub fn grid_cost(&self, offer: &Offer, error: f64) -> f64 {
        if offer.is_by_series {
            // Its own cost holds its raw samples.
            let missed = if usually_misses(offer, error) { self.raw } else { 0.0 };
            return CAUTION * offer.cost + self.points() * PER_POINT + missed;
        }
        let raw_share = if usually_misses(offer, error) { 1.0 } else { 1.0 - offer.covered };
        let fixed = if raw_share > 0.0 { self.raw_fixed } else { 0.0 };
        CAUTION * offer.cost + fixed + raw_share * (self.raw - self.saving - self.raw_fixed)
    }
}

/// Whether an exact plan is worth its cost beside an approximate one. An error of 0.3% in an
/// availability is three budgets of 99.9%, and nobody notices half a millisecond.
pub(super) fn is_nearly_as_cheap(exact: f64, approximate: f64) -> bool {
    exact <= 1.5 * approximate + QUICK
}

pub(super) fn usually_misses(offer: &Offer, error: f64) -> bool {
    matches!(offer.promise, Promise::Relative { typical } if typical > error)
}

fn rows_out(node: &Node, rows_in: f64) -> f64 {
    match node {
        Node::Aggregate(aggregate) => match &aggregate.reduction {
            Reduction::PerSeries(_) => rows_in,
            Reduction::By(labels) if labels.is_empty() => 1.0,
            // The index is not asked: the geometric mean of the extremes is never far off.
            _ => rows_in.sqrt(),
        },
        Node::ToScalar(_) | Node::Absent { .. } => 1.0,
        _ => rows_in,
    }
}

fn exact_per_value(intent: &Intent, is_per_series: bool) -> f64 {
    use Intent::*;
    match intent {
        Distinct | Entropy | L2 | FrequentValues(_) if is_per_series => 20.0,
        Quantile(_) | MedianDeviation | CountValues(_) => 8.0,
        TopK(_) | ApproximateTopK(_) | BottomK(_) | Entropy => 4.0,
        _ if is_per_series => 0.0,
        _ => 0.5,
    }
}

fn sketch_per_value(spec: SketchSpec) -> f64 {
    match spec {
        SketchSpec::Accumulator => 0.5,
        SketchSpec::DdSketch(_) => 10.0,
        SketchSpec::Hll(_) => 25.0,
        SketchSpec::Kll(_) | SketchSpec::TDigest | SketchSpec::MisraGries { .. } => 40.0,
        SketchSpec::SpaceSaving { .. } => 60.0,
        SketchSpec::CountMin(table) | SketchSpec::CountSketch(table) => {
            15.0 * f64::from(table.rows)
        }
        SketchSpec::UnivMon => 300.0,
        SketchSpec::Hydra { grid, inner } => 20.0 * f64::from(grid.rows) * f64::from(inner.rows),
    }
}

fn sketch_per_estimate(spec: SketchSpec) -> f64 {
    match spec {
        SketchSpec::Accumulator => PER_POINT,
        SketchSpec::Kll(_) | SketchSpec::TDigest | SketchSpec::UnivMon => 2000.0,
        _ => 200.0,
    }
}
