//! Sketches that are built from raw samples for one query.
//!
//! An operator gives up where its sketch cannot serve: on a histogram, a value that cannot be
//! counted, an error bar that is too wide, or a lack of memory. The exact operator then answers,
//! and is the only one that words errors and warnings.

mod cell;
mod counts;
mod frequent;
mod per_step;
mod statistics;
mod top;
mod windows;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Estimated;
use crate::exec::{Evaluator, ExecError, Groups, LabelTable, Result, Rows, Scope};
use crate::ir::{Aggregate, Intent, Node, NodeId};
use crate::plan::{Estimator, inner_grouping};
use crate::sketch::{
    BadSketch, CountMin, CountSketch, DdSketch, Hll, Hydra, Kll, SketchSpec, TDigest, UnivMon,
};

/// `None` if the operator gave up.
pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    estimator: &Estimator,
    spec: SketchSpec,
    scope: &Scope,
) -> Result<Option<Estimated>> {
    let Node::Aggregate(aggregate) = &evaluator.plan.dag[node] else { return Ok(None) };
    let job = Job { evaluator, node, aggregate, estimator, scope, has_given_up: false.into() };
    match job.take_waiting().map_or_else(|| job.run(spec), |ready| Ok(Some(ready))) {
        Err(ExecError::OverBudget(_)) => Ok(None),
        result => result,
    }
}

struct Job<'a> {
    evaluator: &'a Evaluator<'a>,
    node: NodeId,
    aggregate: &'a Aggregate,
    estimator: &'a Estimator,
    scope: &'a Scope,
    has_given_up: AtomicBool,
}

/// The rows that an aggregation across series puts in its sketches.
struct Input {
    rows: Rows,
    /// What each row counts as: its group in the inner aggregation, or else itself.
    items: Groups,
    groups: Groups,
    /// Of each group.
    labels: LabelTable,
}

impl Job<'_> {
    fn run(&self, spec: SketchSpec) -> Result<Option<Estimated>> {
        let counts_groups = self.aggregate.intent == Intent::Count;
        match spec {
            // The exact operators are the accumulators.
            SketchSpec::Accumulator => Ok(Some(Estimated {
                rows: self.evaluator.operate(self.node, self.scope)?,
                error: 0.0,
            })),
            SketchSpec::DdSketch(mapping) => self.statistics(&DdSketch::new(mapping)),
            SketchSpec::Kll(size) => with(Kll::new(size, 0), |empty| self.statistics(empty)),
            SketchSpec::TDigest => self.statistics(&TDigest::default()),
            SketchSpec::Hll(size) => with(Hll::new(size), |empty| self.statistics(empty)),
            SketchSpec::SpaceSaving { capacity } => self.top(capacity),
            SketchSpec::MisraGries { capacity } => self.frequent_values(capacity),
            SketchSpec::CountMin(table) => with(CountMin::new(table), |empty| self.counts(empty)),
            SketchSpec::CountSketch(table) => {
                with(CountSketch::new(table), |empty| match counts_groups {
                    true => self.counts(empty),
                    false => self.statistics(empty),
                })
            }
            SketchSpec::UnivMon if counts_groups => self.counts(&UnivMon::default()),
            SketchSpec::UnivMon => self.statistics(&UnivMon::default()),
            SketchSpec::Hydra { grid, inner } => {
                with(Hydra::new(grid, inner), |empty| self.counts(empty))
            }
        }
    }

    fn take_waiting(&self) -> Option<Estimated> {
        self.evaluator.summaries.0.lock().waiting.remove(&(self.node, self.scope.steps))
    }

    fn give_up(&self) {
        self.has_given_up.store(true, Relaxed);
    }

    fn has_given_up(&self) -> bool {
        self.has_given_up.load(Relaxed)
    }

    /// The aggregate's constant `k`, if it asks for any rows and is no error.
    fn limit(&self) -> Option<usize> {
        let k = self.evaluator.plan.dag.constant(*self.aggregate.intent.parameters().first()?)?;
        (1.0..i64::MAX as f64).contains(&k).then_some(k as usize)
    }

    /// The aggregation that the sketch stands in for, beside the job's own.
    fn inner(&self) -> Option<&Aggregate> {
        inner_grouping(&self.evaluator.plan.dag, self.node, self.estimator.summary.kind())
    }

    fn input(&self) -> Result<Input> {
        let rows = self.evaluator.rows(self.inner().unwrap_or(self.aggregate).input, self.scope)?;
        let (items, item_labels) = match self.inner() {
            Some(inner) => rows.labels.reduced(&inner.reduction).grouped(),
            None => {
                let of_row = (0..rows.len() as u32).collect();
                (Groups { of_row, count: rows.len() }, rows.labels.clone())
            }
        };
        let (of_items, labels) = item_labels.reduced(&self.aggregate.reduction).grouped();
        let of_row = items.of_row.iter().map(|&item| of_items.of_row[item as usize]).collect();
        Ok(Input { rows, items, groups: Groups { of_row, count: of_items.count }, labels })
    }
}

/// The validator has checked every size, so there always is a sketch to build on.
fn with<S>(
    empty: Result<S, BadSketch>,
    build: impl FnOnce(&S) -> Result<Option<Estimated>>,
) -> Result<Option<Estimated>> {
    empty.map_or(Ok(None), |empty| build(&empty))
}

/// Whether the value can be read as a count.
fn is_count(value: f64) -> bool {
    (0.0..f64::INFINITY).contains(&value)
}
