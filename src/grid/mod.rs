//! Building, storing and reading summary grids. Imports `ir`, `store` and below.
#![allow(unused_variables)]

use serde::{Deserialize, Serialize};

use crate::ir::{Dag, NodeId};
use crate::model::{Steps, SummaryKind};
use crate::store::{Change, ChangeListener};

#[derive(Clone, Debug)]
pub struct GridOptions {
    /// Summaries take at most this share of the raw data's bytes.
    pub max_share: f64,
    pub pinned: Vec<PinnedGrid>,
}

impl Default for GridOptions {
    fn default() -> Self {
        Self { max_share: 0.2, pinned: Vec::new() }
    }
}

/// A grid that the configuration asks for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedGrid {
    pub metric: String,
    #[serde(default)]
    pub labels: Vec<String>,
    #[serde(default)]
    pub kinds: Vec<SummaryKind>,
}

#[derive(Default)]
pub struct Grids {}

impl Grids {
    /// The stored summaries that can stand in for the whole subexpression at `node`.
    pub fn offers(&self, dag: &Dag, node: NodeId, steps: Steps) -> Vec<Offer> {
        Vec::new()
    }

    /// What `/api/v1/grids` shows.
    pub fn list(&self) -> Vec<GridInfo> {
        Vec::new()
    }

    /// Replaces the pinned grids.
    pub fn pin(&self, pinned: Vec<PinnedGrid>) {}
}

impl ChangeListener for Grids {
    fn changed(&self, changes: &[Change<'_>]) {}
}

#[derive(Clone, Debug, Serialize)]
pub struct GridInfo {}

/// One way to answer a subexpression from a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    /// The grid's name, as `/api/v1/grids` lists it.
    pub grid: String,
    pub kind: SummaryKind,
    pub promise: Promise,
    /// The share of the steps that closed panes cover. Raw samples answer the rest.
    pub covered: f64,
    /// Nanoseconds to read the covered steps.
    pub cost: f64,
    /// The widths of the panes that are chained into each window; none if one pane is one step.
    pub panes: Vec<crate::model::Millis>,
}

/// What a grid can promise for each value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Promise {
    Exact,
    /// Any relative error: each value comes with its own bound, and those that miss are computed
    /// from raw samples. That is rare when at least `typical` is allowed, and usual otherwise.
    Relative {
        typical: f64,
    },
    /// A relative error, which fails with this chance.
    Likely {
        error: f64,
        failure: f64,
    },
    /// An error in a quantile's rank, which fails with this chance.
    Rank {
        error: f64,
        failure: f64,
    },
    Unproven,
}
