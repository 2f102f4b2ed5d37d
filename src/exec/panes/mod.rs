//! Queries that reach times of which retention has left only panes.
//!
//! They run as any exact plan does, but each window reads outlines ([`read`]) and notes whether its
//! values are exact. If some are not, the plan runs again with every such window at the low or the
//! high end of its interval, which gives the answer's [`bound`].

mod bound;
mod read;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

pub(super) use read::PaneReader;

use super::{Environment, Outcome, Result};
use crate::ir::{Dag, Node, NodeId};
use crate::model::{Millis, Steps, TimeRange};
use crate::plan::Plan;
use crate::store::Store;

/// What panes did for one answer.
#[derive(Clone, Copy, Debug)]
pub struct PaneReport {
    /// The worst error of any value, as a share of the exact one. `None` if none is proven.
    pub bound: Option<f64>,
    /// The widest of the panes that were read.
    pub resolution: Millis,
}

/// One run of a plan over panes.
#[derive(Default)]
pub struct PaneRun {
    /// The windows that give an end of their interval, and not their most likely value.
    leans: HashMap<NodeId, Lean>,
    findings: Mutex<HashMap<NodeId, Findings>>,
}

impl PaneRun {
    /// Whether all values are exact that have been read so far.
    pub(super) fn is_exact(&self) -> bool {
        self.findings.lock().values().all(|own| !own.is_inexact)
    }
}

/// A window that leans low also leaves out the values that may not exist.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Lean {
    Low,
    High,
}

/// What one window's readers have seen.
#[derive(Clone, Copy, Default)]
struct Findings {
    is_inexact: bool,
    /// It is not known at which steps all series have a value.
    is_unsure: bool,
    /// Some values have no interval.
    is_unbounded: bool,
    /// Complete only for a run of the plan that leans.
    has_negatives: bool,
    resolution: Millis,
}

impl Findings {
    fn and(self, other: Self) -> Self {
        Self {
            is_inexact: self.is_inexact || other.is_inexact,
            is_unsure: self.is_unsure || other.is_unsure,
            is_unbounded: self.is_unbounded || other.is_unbounded,
            has_negatives: self.has_negatives || other.has_negatives,
            resolution: self.resolution.max(other.resolution),
        }
    }
}

/// Runs a plan that uses no grids.
pub fn run(plan: &Plan, environment: Environment<'_>) -> Result<(Outcome, PaneReport)> {
    let run = |leans: HashMap<_, _>| {
        let cache = environment.cache.filter(|_| leans.is_empty());
        let panes = Arc::new(PaneRun { leans, ..PaneRun::default() });
        let outcome = super::run(
            plan,
            Environment { panes: Some(&panes), carried: None, cache, ..environment },
        )?;
        Ok((outcome, std::mem::take(&mut *panes.findings.lock())))
    };
    let (outcome, findings) = run(HashMap::default())?;
    let all = findings.values().copied().fold(Findings::default(), Findings::and);
    let bound = match all {
        Findings { is_inexact: false, .. } => Some(0.0),
        Findings { is_unbounded: true, .. } => None,
        _ => bound::of(&plan.dag, &outcome.value, &findings, run)?,
    };
    Ok((outcome, PaneReport { bound, resolution: all.resolution }))
}

/// Whether a series that the query selects has panes at a time that it may look at.
pub fn are_reached(dag: &Dag, steps: Steps, store: &Store) -> Result<bool> {
    if store.pane_range().is_empty() {
        return Ok(false);
    }
    let mut times = vec![TimeRange::EMPTY; dag.len()];
    times[dag.root().index()] = TimeRange::new(steps.start, steps.last());
    for (id, node) in Vec::from_iter(dag.iter()).into_iter().rev() {
        let own @ TimeRange { first, last } = times[id.index()];
        let ends = Steps::between(first, last, (last - first).max(Millis(1)));
        let is_reached = match node {
            _ if own.is_empty() => continue,
            Node::Enrich(enrich) => {
                store.has_panes(std::slice::from_ref(&enrich.names), enrich.window.reach(ends))?
            }
            _ => node.selectors().map_or(Ok(false), |selectors| store.has_panes(selectors, own))?,
        };
        if is_reached {
            return Ok(true);
        }
        for (position, input) in node.inputs().into_iter().enumerate() {
            let window = node.window().filter(|_| position == 0);
            let seen = window.map_or(own, |window| window.reach(ends));
            times[input.index()] = times[input.index()].hull(seen);
        }
    }
    Ok(false)
}
