//! The one note that stored results can repeat: that a rate was taken of a metric which is not
//! named like a counter. Any other note is about some steps only, so its result is not stored.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Notes, Scope};
use crate::ir::{Aggregate, Dag, Intent, Node, NodeId, metric_of};

/// The metrics below `top` that have been remarked on, unless there is any other note.
pub(super) fn of(dag: &Dag, top: NodeId, scope: &Scope) -> Option<BTreeSet<String>> {
    let (mut notes, mut remarked) = (scope.notes().to_vec(), BTreeSet::new());
    if notes.is_empty() {
        return Some(remarked);
    }
    let below = dag.subexpression(top);
    for (node, metric) in rates(dag, dag.root()) {
        let said = Arc::new(Notes::default());
        scope.noting_in(said.clone()).note_rate_of(node, metric, "");
        for remark in said.to_vec() {
            let was_said = scope.notes().to_vec().iter().any(|note| note.text == remark.text);
            remarked.extend((was_said && below.contains(&node)).then(|| metric.to_owned()));
            notes.retain(|note| note.text != remark.text);
        }
    }
    notes.is_empty().then_some(remarked)
}

pub(super) fn repeat(dag: &Dag, top: NodeId, remarked: &BTreeSet<String>, scope: &Scope) {
    if !remarked.is_empty() {
        let rates = rates(dag, top).filter(|(_, metric)| remarked.contains(*metric));
        rates.for_each(|(node, metric)| scope.note_rate_of(node, metric, ""));
    }
}

/// Each `rate` and `increase` of one metric.
fn rates(dag: &Dag, top: NodeId) -> impl Iterator<Item = (NodeId, &str)> {
    dag.subexpression(top).into_iter().filter_map(|id| match dag[id] {
        Node::Aggregate(Aggregate { input, intent: Intent::Rate | Intent::Increase, .. }) => {
            Some((id, metric_of(dag[input].selectors()?.first()?)?))
        }
        _ => None,
    })
}
