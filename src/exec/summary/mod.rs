//! The operators that answer from summaries: grids in `stored`, and sketches that are built for
//! the query in `built`. Each shows the worst error of its own values; the plan composes those.

mod built;
mod signs;
mod stored;

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{Evaluator, Result, Rows, Scope};
use crate::ir::NodeId;
use crate::model::{Steps, SummaryKind};
use crate::plan::{Bound, Estimator, Plan, Summary};
use signs::Signs;
pub use stored::record;

/// What summaries did for one answer.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Report {
    /// The worst error shown for any value: zero when exact, `None` when unproven.
    pub bound: Option<f64>,
    pub confidence: f64,
    /// The share of the input samples that grids stood in for.
    pub summarised: f64,
    pub kinds: Vec<SummaryKind>,
}

/// What one query's summary operators have shown so far.
#[derive(Default)]
pub struct State(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    errors: foldhash::HashMap<NodeId, f64>,
    signs: foldhash::HashMap<NodeId, Signs>,
    kinds: BTreeSet<SummaryKind>,
    samples_summarised: u64,
    /// Statistics that were read from a shared sketch before their turn.
    waiting: foldhash::HashMap<(NodeId, Steps), Estimated>,
}

/// Values from a summary, and their worst error in the measure of its guarantee.
struct Estimated {
    rows: Rows,
    error: f64,
}

impl State {
    /// Notes that stored results have stood in for so many samples.
    pub(super) fn stood_in(&self, kind: SummaryKind, samples: u64, scope: &Scope) {
        let mut ledger = self.0.lock();
        ledger.samples_summarised = ledger.samples_summarised.saturating_add(samples);
        ledger.kinds.extend((samples > 0).then_some(kind));
        scope.count_summarised(samples);
    }

    pub fn report(&self, plan: &Plan, scope: &Scope) -> Report {
        let mut ledger = self.0.lock();
        for (_, kind, tally) in scope.digested().iter().filter(|own| own.2.summarised_samples > 0) {
            ledger.kinds.insert(*kind);
            ledger.samples_summarised =
                ledger.samples_summarised.saturating_add(tally.summarised_samples);
        }
        let shown = |node| {
            let guarantee = plan.estimator(node)?.guarantee;
            let error = ledger.errors.get(&node).copied().unwrap_or(0.0);
            Some(if error == 0.0 { Bound::EXACT } else { Bound { error, ..guarantee } })
        };
        let bound = if ledger.is_exact() { Bound::EXACT } else { plan.compose(shown) };
        let samples = ledger.samples_summarised.saturating_add(scope.samples_read());
        Report {
            bound: bound.is_proven().then_some(bound.error),
            confidence: 1.0 - bound.failure,
            summarised: ledger.samples_summarised as f64 / samples.max(1) as f64,
            kinds: ledger.kinds.iter().copied().collect(),
        }
    }
}

impl Ledger {
    fn is_exact(&self) -> bool {
        self.errors.values().all(|&error| error == 0.0)
    }

    fn record(&mut self, node: NodeId, kind: Option<SummaryKind>, estimated: Estimated) -> Rows {
        self.kinds.extend(kind);
        let worst = self.errors.entry(node).or_default();
        *worst = worst.max(estimated.error);
        estimated.rows
    }
}

/// Computes a node by its method in the plan.
pub fn evaluate(evaluator: &Evaluator<'_>, node: NodeId, scope: &Scope) -> Result<Rows> {
    let method = evaluator.plan.method(node).filter(|_| !scope.is_exact);
    let Some(method) = method else { return evaluator.operate(node, scope) };
    let rows = match &method.estimator {
        Some(estimator) => estimate(evaluator, node, estimator, scope)?,
        None => evaluator.operate(node, scope)?,
    };
    if could_cancel(evaluator, &method.addends) {
        return evaluator.rows(node, &scope.exact());
    }
    Ok(rows)
}

/// Notes the signs of the node's values, if a sum above needs to know them.
pub(super) fn note_signs(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    mut rows: Rows,
    scope: &Scope,
) -> Result<Rows> {
    if !scope.is_exact && evaluator.plan.method(node).is_some_and(|method| method.shows_signs) {
        let frame = rows.materialise(scope)?;
        let signs = Signs::of_frame(&frame);
        evaluator.summaries.0.lock().signs.entry(node).or_default().add(signs);
        rows = frame.into();
    }
    Ok(rows)
}

fn estimate(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    estimator: &Estimator,
    scope: &Scope,
) -> Result<Rows> {
    let (ledger, kind) = (&evaluator.summaries.0, estimator.summary.kind());
    match &estimator.summary {
        Summary::Grid(offer) => {
            let stored::Served { rows, bound, samples } =
                stored::run(evaluator, node, offer, estimator.error, scope)?;
            let estimated = Estimated { rows, error: bound.unwrap_or(f64::INFINITY) };
            evaluator.summaries.stood_in(kind, samples, scope);
            Ok(ledger.lock().record(node, None, estimated))
        }
        Summary::Sketch(spec) => match built::run(evaluator, node, estimator, *spec, scope)? {
            Some(estimated) => Ok(ledger.lock().record(node, Some(kind), estimated)),
            None => evaluator.rows(node, &scope.exact()),
        },
    }
}

/// Whether adding up these evaluated nodes' values could magnify their errors.
fn could_cancel(evaluator: &Evaluator<'_>, addends: &[NodeId]) -> bool {
    let (ledger, mut all) = (evaluator.summaries.0.lock(), Signs::default());
    for &addend in addends {
        let constant = evaluator.plan.dag.constant(addend).map(|value| Signs::of(&[value]));
        all.add(constant.or(ledger.signs.get(&addend).copied()).unwrap_or_default());
    }
    all.are_mixed() && !ledger.is_exact()
}
