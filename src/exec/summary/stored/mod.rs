//! The operators that read grids.

use crate::exec::{Evaluator, Result, Rows, Scope};
use crate::grid::Offer;
use crate::ir::NodeId;

pub(super) struct Served {
    pub rows: Rows,
    /// The worst error shown for any value, or `None` if unproven.
    pub bound: Option<f64>,
    /// How many samples the grid stood in for.
    pub samples: u64,
}

/// Answers the whole subexpression at `node` within the relative error `allowed`.
pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    _offer: &Offer,
    _allowed: f64,
    scope: &Scope,
) -> Result<Served> {
    Ok(Served { rows: evaluator.rows(node, &scope.exact())?, bound: Some(0.0), samples: 0 })
}
