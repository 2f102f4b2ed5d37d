//! The rules that a DAG must keep to be run.

use super::{Dag, Edges, Function, Node, NodeId, Type};
use crate::model::Millis;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDag {
    #[error("the root, node {}, is missing or gives samples that no window reads", .0.0)]
    Root(NodeId),
    #[error("node {} ({name}) reads node {}, which does not come before it", node.0, input.0)]
    LaterInput { node: NodeId, name: String, input: NodeId },
    #[error("node {} repeats node {}", node.0, first.0)]
    Repeated { node: NodeId, first: NodeId },
    #[error("node {} ({name}) cannot read node {}, which gives {found:?}", node.0, input.0)]
    InputType { node: NodeId, name: String, input: NodeId, found: Type },
    #[error("node {} ({name}) {fault}", node.0)]
    Setting { node: NodeId, name: String, fault: &'static str },
}

impl Dag {
    pub fn validate(&self) -> Result<(), InvalidDag> {
        if self.root().index() >= self.len() || self.type_of(self.root()) == Type::Samples {
            return Err(InvalidDag::Root(self.root()));
        }
        for (id, node) in self.iter() {
            for (index, input) in node.inputs().into_iter().enumerate() {
                let found = self.type_of(input);
                if !self.accepts(node, index, found) {
                    return Err(InvalidDag::InputType {
                        node: id,
                        name: node.name(),
                        input,
                        found,
                    });
                }
            }
            if let Some(fault) = faulty_setting(node) {
                return Err(InvalidDag::Setting { node: id, name: node.name(), fault });
            }
        }
        Ok(())
    }

    /// Whether the node's input with this index may be of the type `found`.
    fn accepts(&self, node: &Node, index: usize, found: Type) -> bool {
        match (node, index) {
            (Node::Binary { left, .. }, 1) if self.type_of(*left) == Type::Rows => {
                found == Type::Scalar
            }
            (Node::Binary { .. } | Node::Map { function: Function::Unary(_), .. }, _) => {
                matches!(found, Type::Scalar | Type::Rows)
            }
            (Node::Join(_) | Node::Set { .. }, _) => found == Type::Rows,
            (Node::ToRow(_), _) | (_, 1..) => found == Type::Scalar,
            _ if node.window().is_some() => found == Type::Samples,
            _ => found == Type::Rows,
        }
    }
}

fn faulty_setting(node: &Node) -> Option<&'static str> {
    let has_negative_window = node.window().is_some_and(|window| match window.edges {
        Edges::Plain => window.width < Millis::ZERO,
        Edges::Anchored(margin) | Edges::Smoothed(margin) => window.width.min(margin).0 < 0,
    });
    match node {
        _ if has_negative_window => Some("has a window of negative width"),
        Node::Resample { interval, .. } if interval.0 <= 0 => Some("needs a positive interval"),
        Node::Aggregate(aggregate) if !aggregate.intent.suits(&aggregate.reduction) => {
            Some("cannot be computed under its reduction")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Aggregate, BinaryOp, Intent, Reduction, Window};
    use crate::model::{Matcher, Steps};

    fn rate_plus(constant: f64) -> Dag {
        let mut dag = Dag::default();
        let input = dag.add(Node::Scan { matchers: vec![Matcher::equal("job", "a")] });
        let reduction = Reduction::PerSeries(Window::new(Millis::minutes(5)));
        let left = dag.add(Node::Aggregate(Aggregate { input, reduction, intent: Intent::Rate }));
        let right = dag.add(Node::number(constant));
        dag.add(Node::Binary { operation: BinaryOp::Add.into(), left, right });
        dag
    }

    fn fault_after_replacing(from: &str, to: &str) -> String {
        let json = serde_json::to_string(&rate_plus(1.0)).unwrap().replace(from, to);
        serde_json::from_str::<Dag>(&json).unwrap_err().to_string()
    }

    #[test]
    fn every_float_survives_json() {
        for constant in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.1, 5e-324] {
            let json = serde_json::to_string(&rate_plus(constant)).unwrap();
            assert_eq!(serde_json::from_str::<Dag>(&json).unwrap(), rate_plus(constant));
        }
    }

    #[test]
    fn a_repeated_node_is_shared_and_becomes_the_root() {
        let mut dag = rate_plus(f64::NAN);
        assert_eq!(dag.add(Node::number(f64::NAN)), NodeId(2));
        assert_eq!((dag.root(), dag.len()), (NodeId(2), 4));
    }

    #[test]
    fn a_dag_that_cannot_run_is_refused_with_its_node_named() {
        for (from, to, fault) in [
            (r#""left":1"#, r#""left":3"#, "node 3 (add) reads node 3"),
            (r#""left":1"#, r#""left":0"#, "node 3 (add) cannot read node 0"),
            (r#""root":3"#, r#""root":4"#, "the root, node 4"),
            (r#""rate""#, r#"{"count_values":"v"}"#, "node 1 (count_values per series) cannot"),
            ("300000", "-1", "negative width"),
        ] {
            let message = fault_after_replacing(from, to);
            assert!(message.contains(fault), "{message}");
        }
    }

    #[test]
    fn resampling_starts_after_the_first_windows_open_edge() {
        let window = Window { offset: Millis(10), ..Window::new(Millis(30)) };
        let steps = Steps::between(Millis(100), Millis(125), Millis(25));
        let expected = Steps::between(Millis(70), Millis(110), Millis(10));
        assert_eq!(window.resampled(steps, Millis(10)), expected);
    }
}
