//! Why a query failed. Where Prometheus fails too, the words are its own.

use crate::model::{Interrupted, Labels, OverBudget, float_text};
use crate::store::ReadError;

#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("cannot start a thread for a deeply nested query: {0}")]
    NoThread(std::io::Error),
    #[error("a subquery has {count} steps, and at most {limit} are allowed: widen its step")]
    TooManySteps { count: usize, limit: usize },
    #[error("the plan uses {0} where it cannot be used")]
    Misplaced(String),

    #[error(
        "rules and alerts must be exact, and for part of this time retention has left only summaries \
         at a resolution of {resolution}: shorten the window, or keep raw samples for longer"
    )]
    NeedsRawSamples { resolution: String },

    #[error("vector cannot contain metrics with the same labelset")]
    SameLabels,
    #[error(
        "found duplicate series for the match group {key} on the {side} hand-side of the \
         operation: [{second}, {first}];many-to-many matching not allowed: matching labels must \
         be unique on one side"
    )]
    ManyToMany { key: Labels, side: &'static str, first: Labels, second: Labels },
    #[error(
        "multiple matches for labels: many-to-one matching must be explicit \
         (group_left/group_right)"
    )]
    ImplicitManyToOne,
    #[error("multiple matches for labels: grouping labels must ensure unique matches")]
    AmbiguousGrouping,
    #[error("found duplicate series for info metric: existing {0} @ {2}, new {1} @ {2}")]
    DuplicateInfo(Labels, Labels, i64),
    #[error("conflicting label: {0}")]
    ConflictingInfo(String),
    #[error("this should be an info metric, with float samples: {0}")]
    HistogramInfo(Labels),

    #[error("invalid regular expression in label_replace(): {0}")]
    BadPattern(String),
    #[error("invalid {0} label name in {1}(): it is empty")]
    EmptyLabelName(&'static str, &'static str),
    #[error("invalid label name \"\"")]
    EmptyValueLabel,
    #[error("{0} value is NaN")]
    NanParameter(&'static str),
    #[error("Scalar value {0} {1} int64")]
    HugeParameter(String, &'static str),
    #[error("invalid {name} factor. Expected: 0 < {symbol} < 1, got: {value:.6}")]
    BadFactor { name: &'static str, symbol: &'static str, value: f64 },
    #[error("{0} modifier is not supported with histograms")]
    EdgesOfHistograms(&'static str),
    #[error("cannot count how often {} occurs in {series}: values must be finite", float_text(*value))]
    UncountableValue { series: Labels, value: f64 },
    #[error("{series} has the count {}: counts must be finite and not negative", float_text(*value))]
    BadCount { series: Labels, value: f64 },
}
