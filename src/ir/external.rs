//! External labels in a query.
//!
//! Such a label has one value in all rows, so it cannot tell them apart. It is taken out of
//! selectors, groupings and keys, and is set as late as possible, mostly on the result. What lies
//! below is then the query that a client of this server alone would ask, and the same summaries
//! and caches serve both.

use std::collections::BTreeSet;

use super::{
    Cardinality, Dag, DistributionStatistic, ITEM_LABEL, Intent, Key, LabelSource, Node, NodeId,
    Reduction, Type,
};
use crate::model::ExternalLabels;

/// The constant labels that a node's rows stand for but do not hold. Under these names they may
/// still hold a stored series' own values, which must have no effect.
type Pending<'a> = BTreeSet<&'a str>;

impl Dag {
    /// The same query, over series that have the constant ones of these labels. A range vector at
    /// the root does not get them.
    pub fn with_external_labels(self, external: &ExternalLabels) -> Self {
        if external.constant_names().next().is_none() {
            return self;
        }
        let mut rewriter = Rewriter { dag: Dag::default(), external };
        let mut rewritten = Vec::<(NodeId, Pending<'_>)>::with_capacity(self.len());
        for (id, node) in self.iter() {
            let (node, pending) = rewriter.rewrite(node, &rewritten);
            let id = match self.position(id) {
                Some(position) => rewriter.dag.add_at(node, position),
                None => rewriter.dag.add(node),
            };
            rewritten.push((id, pending));
        }
        let (mut root, pending) = rewritten.swap_remove(self.root().index());
        if rewriter.dag.type_of(root) == Type::Rows {
            root = rewriter.set(root, &pending);
        }
        rewriter.dag.set_root(root);
        rewriter.dag
    }
}

struct Rewriter<'a> {
    dag: Dag,
    external: &'a ExternalLabels,
}

impl<'a> Rewriter<'a> {
    /// `earlier` is what has become of the nodes before this one.
    fn rewrite(&mut self, node: &Node, earlier: &[(NodeId, Pending<'a>)]) -> (Node, Pending<'a>) {
        let inputs = Vec::from_iter(node.inputs().iter().map(|id| &earlier[id.index()].1));
        let mut pending = Pending::from_iter(inputs.iter().copied().flatten().copied());
        let mut node = node.clone().with_inputs(|id| earlier[id.index()].0);
        if let Some(written) = written_label(&node) {
            pending.remove(written);
        }
        match &mut node {
            Node::Scan { matchers } => {
                *matchers = self.external.decide(matchers);
                pending.extend(self.external.constant_names());
            }
            Node::Aggregate(aggregate) => {
                let grouped = match &mut aggregate.reduction {
                    Reduction::PerSeries(_) => pending.clone(),
                    Reduction::By(names) => leave_out(names, &pending),
                    Reduction::Without(names) => ignore_too(names, &pending),
                };
                if !keeps_whole_rows(&aggregate.intent) {
                    pending = grouped;
                }
            }
            Node::Join(join) => {
                // A row that stands in for a missing one has only the labels of the key.
                let fills = join.fill_left.is_some() || join.fill_right.is_some();
                pending = if fills { Pending::new() } else { inputs[0] & inputs[1] };
                join.left = self.set(join.left, &(inputs[0] - &pending));
                join.right = self.set(join.right, &(inputs[1] - &pending));
                let matched = take_out_of(&mut join.key, &pending);
                if join.cardinality == Cardinality::OneToOne {
                    pending = matched;
                }
            }
            Node::Set { left, right, key, .. } => {
                pending = inputs[0] & inputs[1];
                *left = self.set(*left, &(inputs[0] - &pending));
                *right = self.set(*right, &(inputs[1] - &pending));
                take_out_of(key, &pending);
            }
            Node::Relabel { input, target, value } => {
                let sources = match value {
                    LabelSource::Replace { source, .. } => std::slice::from_ref(source),
                    LabelSource::Concatenate { sources, .. } => &sources[..],
                };
                let is_used = |name: &&str| name == target || sources.iter().any(|own| own == name);
                let used;
                (used, pending) = pending.into_iter().partition(is_used);
                *input = self.set(*input, &used);
            }
            Node::Absent { .. } | Node::ToScalar(_) => pending.clear(),
            _ => {}
        }
        (node, pending)
    }

    /// Gives the rows these labels.
    fn set(&mut self, rows: NodeId, names: &Pending<'_>) -> NodeId {
        names.iter().fold(rows, |input, &name| {
            let template = self.external.constant(name).unwrap_or_default().replace('$', "$$");
            let value =
                LabelSource::Replace { source: String::new(), pattern: String::new(), template };
            self.dag.add(Node::Relabel { input, target: name.into(), value })
        })
    }
}

/// The label that the node sets in every row, whatever was there.
fn written_label(node: &Node) -> Option<&str> {
    match node {
        Node::Aggregate(aggregate) => match &aggregate.intent {
            Intent::CountValues(label) => Some(label),
            Intent::FrequentValues(_) => Some(ITEM_LABEL),
            _ => None,
        },
        Node::Distribution {
            statistic: DistributionStatistic::Quantiles { label, .. }, ..
        } => Some(label),
        _ => None,
    }
}

fn keeps_whole_rows(intent: &Intent) -> bool {
    use Intent::{ApproximateTopK, BottomK, Limit, LimitRatio, TopK};
    matches!(intent, TopK(_) | ApproximateTopK(_) | BottomK(_) | Limit(_) | LimitRatio(_))
}

/// Makes the key blind to the pending labels, and returns those that it matched on.
fn take_out_of<'a>(key: &mut Key, pending: &Pending<'a>) -> Pending<'a> {
    match key {
        Key::On(names) => leave_out(names, pending),
        Key::Ignoring(names) => ignore_too(names, pending),
    }
}

/// Takes the pending labels out of a list of those that count, and returns the ones that it had.
fn leave_out<'a>(names: &mut Vec<String>, pending: &Pending<'a>) -> Pending<'a> {
    let listed = names.extract_if(.., |name| pending.contains(name.as_str()));
    listed.filter_map(|name| pending.get(name.as_str()).copied()).collect()
}

/// Adds the pending labels to a list of those that do not count, and returns the ones it lacked.
fn ignore_too<'a>(names: &mut Vec<String>, pending: &Pending<'a>) -> Pending<'a> {
    let mut added = pending.clone();
    added.retain(|name| !names.iter().any(|own| own == name));
    names.extend(added.iter().map(|&name| name.to_owned()));
    names.sort();
    added
}
