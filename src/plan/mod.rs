//! From IR to the cheapest plan that meets the accuracy. Imports `grid` and below.
#![allow(unused_variables)]

use serde::{Deserialize, Serialize};

use crate::grid::Grids;
use crate::ir::{Dag, NodeId};
use crate::model::{Accuracy, Steps, Summaries};
use crate::store::Store;

/// What the request asks for.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// `None` leaves it to each function's own default.
    pub accuracy: Option<Accuracy>,
    pub confidence: f64,
    pub summaries: Summaries,
}

impl Default for Target {
    fn default() -> Self {
        Self { accuracy: None, confidence: 0.99, summaries: Summaries::Auto }
    }
}

/// What the planner may know of the data.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub store: &'a Store,
    pub grids: &'a Grids,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub dag: Dag,
    pub steps: Steps,
}

/// How a node is computed when that is not its exact form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Method {}

impl Plan {
    pub fn method(&self, node: NodeId) -> Option<&Method> {
        None
    }

    /// Estimated nanoseconds of CPU.
    pub fn cost(&self) -> f64 {
        0.0
    }
}

/// The `data` of `/api/v1/explain`.
#[derive(Debug, Serialize)]
pub struct Explanation {}

pub fn plan(dag: Dag, steps: Steps, target: Target, catalog: Catalog<'_>) -> Plan {
    Plan { dag, steps }
}

pub fn explain(dag: Dag, steps: Steps, target: Target, catalog: Catalog<'_>) -> Explanation {
    Explanation {}
}
