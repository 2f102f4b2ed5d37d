//! What a subexpression's value at one step depends on, for whoever keeps that value.

use super::{Aggregate, Dag, Intent, Node, NodeId};
use crate::model::{METRIC_NAME, MatchOp, Matcher, Millis, Steps, TimeRange};

impl Dag {
    /// The node and all that it reads, inputs first.
    pub fn subexpression(&self, top: NodeId) -> Vec<NodeId> {
        let mut is_read = vec![false; top.index() + 1];
        is_read[top.index()] = true;
        for (id, node) in self.iter().take(top.index() + 1).rev() {
            if is_read[id.index()] {
                node.inputs().iter().for_each(|input| is_read[input.index()] = true);
            }
        }
        (0..).map(NodeId).zip(is_read).filter_map(|(id, is_read)| is_read.then_some(id)).collect()
    }

    /// The times of the samples that the node can see from a step at time zero.
    pub fn sight(&self, top: NodeId) -> TimeRange {
        let mut sights = vec![TimeRange::EMPTY; top.index() + 1];
        sights[top.index()] = TimeRange::at(Millis::ZERO);
        let mut whole = TimeRange::EMPTY;
        for id in self.subexpression(top).into_iter().rev() {
            let (node, own) = (&self[id], sights[id.index()]);
            let seen = |time| {
                node.window().map_or(TimeRange::at(time), |own| own.reach(Steps::instant(time)))
            };
            let below = own.hull(seen(own.first)).hull(seen(own.last));
            for input in node.inputs() {
                sights[input.index()] = sights[input.index()].hull(below);
            }
            whole = whole.hull(below);
        }
        whole
    }

    /// The sorted metrics that the node reads, if it names them all and there are any.
    pub fn metrics(&self, top: NodeId) -> Option<Vec<&str>> {
        let nodes = self.subexpression(top).into_iter();
        let selectors = nodes.filter_map(|id| self[id].selectors()).flatten();
        let mut metrics = selectors.map(|own| metric_of(own)).collect::<Option<Vec<_>>>()?;
        metrics.sort_unstable();
        metrics.dedup();
        Some(metrics).filter(|metrics| !metrics.is_empty())
    }
}

impl Node {
    /// Whether its value at a step is the same in every query that has the step.
    pub fn is_repeatable(&self) -> bool {
        let is_pinned = self.window().is_some_and(|window| window.at.is_some());
        let is_arbitrary =
            matches!(self, Self::Aggregate(Aggregate { intent: Intent::Limit(_), .. }));
        !(is_pinned || is_arbitrary || matches!(self, Self::Enrich(_) | Self::Sort { .. }))
    }
}

/// The one metric whose name all the matchers accept, if one of them spells it out.
pub fn metric_of(matchers: &[Matcher]) -> Option<&str> {
    let mut of_name = matchers.iter().filter(|matcher| matcher.name() == METRIC_NAME);
    let metric = of_name.clone().find(|matcher| matcher.op() == MatchOp::Equal)?.value();
    of_name.all(|matcher| matcher.matches(metric)).then_some(metric)
}

/// The times of the steps that see some of `changed`, if each has this [`sight`](Dag::sight).
pub fn steps_seeing(changed: TimeRange, sight: TimeRange) -> TimeRange {
    TimeRange::new(changed.first - sight.last, changed.last - sight.first)
}
