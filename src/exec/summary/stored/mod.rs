//! The operators that read grids. Whatever a grid does not cover, or cannot bound well enough, is
//! evaluated exactly and spliced in.

mod groups;
mod items;
mod recorded;

pub use recorded::record;

use crate::exec::{Evaluator, ExecError, Result, Rows, Scope};
use crate::grid::{GridReadError, Offer, Promise, Question, Source, Statistic};
use crate::ir::NodeId;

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
    let found = match &offer.source {
        Source::Recorded(cover) => return recorded::run(evaluator, node, cover, scope),
        Source::Panes(found) => found,
        Source::Unknown => return exactly(evaluator, node, scope),
    };
    let Ok(question) = Question::of(&evaluator.plan.dag, node) else {
        return exactly(evaluator, node, scope);
    };
    let mut served = match question.statistic {
        Statistic::SeriesLatest | Statistic::OverTime(_) | Statistic::SeriesChange(_) => {
            digested(evaluator, node, offer, scope)?
        }
        Statistic::DistinctItems | Statistic::HeavyItems { .. } => {
            items::run(evaluator, node, (&question, found), scope)?
        }
        _ => groups::run(evaluator, node, (&question, found), allowed, scope)?,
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
