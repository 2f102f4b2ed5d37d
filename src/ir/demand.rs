//! Which labels of a node's series a query looks at.

use std::collections::BTreeSet;

use super::{Aggregate, Dag, Intent, Node, NodeId, Reduction};
use crate::model::{METRIC_NAME, MatchOp, Matcher};

impl Dag {
    /// The only labels of the series of `scan` that the query needs, if all that reads them is
    /// grouped by some. `None` stands for all.
    pub fn labels_needed_of(&self, scan: NodeId) -> Option<BTreeSet<&str>> {
        // Series of several metrics are compared whole once their names are dropped.
        let is_name = |own: &Matcher| own.name() == METRIC_NAME && own.op() == MatchOp::Equal;
        let selectors = self[scan].selectors()?;
        let name = selectors.first()?.iter().find(|own| is_name(own))?;
        if !selectors.iter().all(|selector| selector.contains(name)) {
            return None;
        }
        let (mut needed, mut carries) = (BTreeSet::new(), vec![false; self.len()]);
        carries[scan.index()] = true;
        for (id, node) in self.iter().skip(scan.index() + 1) {
            if !node.inputs().iter().any(|input| carries[input.index()]) {
                continue;
            }
            match node {
                Node::Aggregate(Aggregate { reduction: Reduction::By(names), intent, .. })
                    if !picks_series(intent) =>
                {
                    needed.extend(names.iter().map(String::as_str));
                }
                Node::Aggregate(Aggregate { reduction: Reduction::PerSeries(_), .. })
                | Node::Resample { .. }
                | Node::Map { .. }
                | Node::Binary { .. } => carries[id.index()] = true,
                Node::Absent { .. } | Node::ToScalar(_) => {}
                _ => return None,
            }
        }
        (!carries[self.root().index()]).then_some(needed)
    }
}

fn picks_series(intent: &Intent) -> bool {
    use Intent::{ApproximateTopK, BottomK, Limit, LimitRatio, TopK};
    matches!(intent, TopK(_) | ApproximateTopK(_) | BottomK(_) | Limit(_) | LimitRatio(_))
}
