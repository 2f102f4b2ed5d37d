//! The parts of a planned query that are worth keeping for the next one.

use super::Plan;
use crate::grid::Form;
use crate::ir::{Node, NodeId};
use crate::model::{Steps, Summaries};

/// Nanoseconds. A grid for something quicker would save less than it costs to keep.
const WORTH_A_GRID: f64 = 1_000_000.0;

/// A subexpression that can be recorded.
pub struct Recordable {
    pub node: NodeId,
    pub form: Form,
    pub steps: Steps,
    /// Nanoseconds from raw samples.
    pub cost: f64,
}

impl Plan {
    /// What `pick` makes of the [`nodes`](Self::nodes) that lie within no other that it picks.
    pub fn outermost<T>(&self, mut pick: impl FnMut(NodeId, Steps, f64) -> Option<T>) -> Vec<T> {
        let (mut is_open, mut picked) = (vec![false; self.dag.len()], Vec::new());
        is_open[self.dag.root().index()] = true;
        for (id, node) in self.dag.iter().rev() {
            let own = self.workload(id).filter(|_| is_open[id.index()]);
            match own.and_then(|(steps, cost)| pick(id, steps, cost)) {
                Some(own) => picked.push(own),
                None if is_open[id.index()] => {
                    node.inputs().iter().for_each(|input| is_open[input.index()] = true);
                }
                None => {}
            }
        }
        picked
    }

    /// The outermost subexpressions that have a general form for which `is_wanted` holds.
    pub fn forms(&self, is_wanted: impl Fn(&Form, Steps) -> bool) -> Vec<Recordable> {
        self.outermost(|node, steps, cost| {
            let form = self.form(node).filter(|form| is_wanted(form, steps))?;
            Some(Recordable { node, form, steps, cost })
        })
    }

    /// A quantile of buckets takes far fewer bytes than they do, but cannot be added up. So the
    /// buckets are recorded instead where that lets one grid serve more values of variables.
    pub fn form(&self, node: NodeId) -> Option<Form> {
        let form = Form::of(&self.dag, node).ok()?;
        match self.dag[node] {
            Node::Distribution { input, .. } => (form.fixed_lists()
                <= Form::of(&self.dag, input).ok()?.fixed_lists())
            .then_some(form),
            _ => Some(form),
        }
    }

    pub fn is_worth_a_grid(&self, raw_cost: f64) -> bool {
        raw_cost >= WORTH_A_GRID || self.summaries() != Summaries::Auto
    }
}
