//! The operators that answer from summaries.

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
