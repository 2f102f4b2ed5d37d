//! The operators that answer from summaries.

use super::{Evaluator, Result, Rows, Scope};
use crate::ir::NodeId;
use crate::model::SummaryKind;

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

#[derive(Default)]
pub struct State {}

impl State {
    pub fn report(&self, _plan: &crate::plan::Plan, _samples_read: u64) -> Report {
        Report { bound: Some(0.0), confidence: 1.0, summarised: 0.0, kinds: Vec::new() }
    }
}

pub fn evaluate(evaluator: &Evaluator<'_>, node: NodeId, scope: &Scope) -> Result<Rows> {
    evaluator.operate(node, scope)
}
