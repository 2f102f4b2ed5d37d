//! The IR's operators.

use serde::{Deserialize, Serialize};

use super::NodeId;
use crate::model::{Matcher, Millis};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Number(f64),
    /// The stored samples of every series that all the matchers accept.
    Scan {
        matchers: Vec<Matcher>,
    },
    /// The input's values at every multiple of `interval`, as samples.
    Resample {
        input: NodeId,
        interval: Millis,
    },
    Aggregate(Aggregate),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregate {
    pub input: NodeId,
    pub reduction: Reduction,
    pub intent: Intent,
}

/// Which values are reduced to one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reduction {
    /// Each series' samples in a window that ends at each step, keyed by series identity.
    PerSeries(Window),
    /// At each step, the series that agree on these labels.
    By(Vec<String>),
    /// At each step, the series that agree on all labels but these and the metric's name.
    Without(Vec<String>),
}

/// The times `(t - width, t]`, where `t` is `at`, or else the step's time, less `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub width: Millis,
    pub offset: Millis,
    pub at: Option<Millis>,
}

/// What is wanted of the values, not how it is computed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// The newest sample, unless it is a stale marker: an instant selector.
    Latest,
    Sum,
    Count,
    Min,
    Max,
    Mean,
    Stddev,
    Variance,
    /// Of the scalar that this node gives.
    Quantile(NodeId),
    Rate,
    Increase,
}
