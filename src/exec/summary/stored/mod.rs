//! The operators that read grids. Whatever a grid does not cover, or cannot bound well enough, is
//! evaluated exactly and spliced in.

mod groups;
mod items;
mod open_end;
mod panel;

use std::ops::Range;

use crate::exec::{Evaluator, ExecError, Result, Rows, Scope};
use crate::grid::{GridReadError, Offer, Promise, Question, Statistic};
use crate::ir::NodeId;
use crate::model::{Millis, Steps};

/// Starting on a series costs about as much as reading this much more of it, so runs of steps that
/// are closer together are evaluated as one.
const RUN_OVERHEAD: Millis = Millis::minutes(20);

pub(super) struct Served {
    pub rows: Rows,
    /// The worst error shown for any value, or `None` if unproven.
    pub bound: Option<f64>,
    /// How many samples the grid stood in for, unless the scope counts them.
    pub samples: u64,
}

/// Answers the whole subexpression at `node` within the relative error `allowed`.
pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    offer: &Offer,
    allowed: f64,
    scope: &Scope,
) -> Result<Served> {
    if !scope.branch.matchers.is_empty() {
        return exactly(evaluator, node, scope);
    }
    let question = Question::of(&evaluator.plan.dag, node).ok().filter(|_| !offer.is_of_panel());
    let Some(question) = question else {
        let exact = panel::evaluate(evaluator, node, &vec![true; scope.steps.count], scope)?;
        return Ok(Served {
            rows: splice(exact.parts, scope),
            bound: Some(0.0),
            samples: exact.recalled,
        });
    };
    let mut served = match question.statistic {
        Statistic::SeriesLatest | Statistic::OverTime(_) | Statistic::SeriesChange(_) => {
            digested(evaluator, node, offer, scope)?
        }
        Statistic::DistinctItems | Statistic::HeavyItems { .. } => {
            items::run(evaluator, node, &question, scope)?
        }
        _ => groups::run(evaluator, node, &question, offer.kind, allowed, scope)?,
    };
    if served.samples > 0 {
        served.bound = match offer.promise {
            Promise::Exact | Promise::Relative { .. } => served.bound,
            Promise::Likely { error, .. } | Promise::Rank { error, .. } => Some(error),
            Promise::Unproven => None,
        };
    }
    Ok(served)
}

/// The window operator reads digests by itself, and counts the samples as its rows are read.
fn digested(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    offer: &Offer,
    scope: &Scope,
) -> Result<Served> {
    let mut rows = evaluator.operate(node, scope)?;
    if offer.promise != Promise::Exact {
        // The operators above need to know the error.
        rows = rows.materialised(scope)?;
    }
    let tally = scope.digested().into_iter().find(|(own, ..)| *own == node);
    Ok(Served { rows, bound: Some(tally.map_or(0.0, |(.., tally)| tally.worst_error)), samples: 0 })
}

fn exactly(evaluator: &Evaluator<'_>, node: NodeId, scope: &Scope) -> Result<Served> {
    Ok(Served { rows: evaluator.rows(node, &scope.exact())?, bound: Some(0.0), samples: 0 })
}

/// Rows at a run of the scope's steps.
type Part = (Steps, Rows);

fn splice(mut parts: Vec<Part>, scope: &Scope) -> Rows {
    match parts.pop_if(|(steps, _)| *steps == scope.steps) {
        Some((_, only)) if parts.is_empty() => only,
        last => Rows::splice(parts.into_iter().chain(last), scope),
    }
}

/// Rising step indices as runs, joined where that is cheaper.
fn runs(indices: impl IntoIterator<Item = usize>, steps: Steps) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for index in indices {
        match runs.last_mut() {
            Some(run) if steps.interval * (index - run.end) as i64 <= RUN_OVERHEAD => {
                run.end = index + 1
            }
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

/// Says what Prometheus would of a rate over a metric that is not named like a counter.
fn remark_on_name(question: &Question<'_>, scope: &Scope) {
    if question.remarks_on_name() {
        scope.note_rate_of(question.windowed, question.metric, "");
    }
}

impl From<GridReadError> for ExecError {
    fn from(error: GridReadError) -> Self {
        match error {
            GridReadError::OverBudget(error) => error.into(),
            GridReadError::Interrupted(error) => error.into(),
            GridReadError::Read(error) => error.into(),
        }
    }
}
