//! The graph that holds a query's nodes.

use std::fmt;
use std::ops::Index;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Float, InvalidDag, Node, Type};
use crate::model::Steps;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where an expression starts in the user's text. Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Nodes in an order where inputs come first, no two of them equal. Deserialising one validates it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "Listing", into = "Listing")]
pub struct Dag {
    entries: Vec<Entry>,
    ids: foldhash::HashMap<Node, NodeId>,
    root: u32,
}

#[derive(Clone, Debug)]
struct Entry {
    node: Node,
    gives: Type,
    position: Option<Position>,
    /// An input may be written in many places: these are the ones within this node's text.
    input_positions: SmallVec<[Option<Position>; 2]>,
}

impl Dag {
    /// Adds a node whose inputs were added before, and makes it the root. Equal subexpressions
    /// get one id.
    pub fn add(&mut self, node: Node) -> NodeId {
        let id = self.ids.get(&node).copied().unwrap_or_else(|| {
            let id = NodeId(self.entries.len() as u32);
            let gives = self.type_given_by(&node);
            self.ids.insert(node.clone(), id);
            self.entries.push(Entry {
                node,
                gives,
                position: None,
                input_positions: SmallVec::new(),
            });
            id
        });
        self.root = id.0;
        id
    }

    /// [`add`](Self::add), for a node that warnings can point at. Its inputs are taken to be
    /// where they were last added.
    pub fn add_at(&mut self, node: Node, position: Position) -> NodeId {
        let input_positions = node.inputs().iter().map(|&input| self.position(input)).collect();
        let id = self.add(node);
        let entry = &mut self.entries[id.index()];
        (entry.position, entry.input_positions) = (Some(position), input_positions);
        id
    }

    /// The same DAG with each node replaced by one that has the same inputs. Nodes that become
    /// equal become one.
    pub fn rewritten(&self, mut rewrite: impl FnMut(Node) -> Node) -> Self {
        let (mut dag, mut ids) = (Self::default(), Vec::with_capacity(self.len()));
        for Entry { node, position, input_positions, .. } in &self.entries {
            let id = dag.add(rewrite(node.clone().with_inputs(|input| ids[input.index()])));
            let entry = &mut dag.entries[id.index()];
            (entry.position, entry.input_positions) = (*position, input_positions.clone());
            ids.push(id);
        }
        dag.set_root(ids[self.root().index()]);
        dag
    }

    pub fn root(&self) -> NodeId {
        NodeId(self.root)
    }

    pub fn set_root(&mut self, root: NodeId) {
        self.root = root.0;
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        self.entries.iter().enumerate().map(|(index, entry)| (NodeId(index as u32), &entry.node))
    }

    pub fn type_of(&self, id: NodeId) -> Type {
        self.entries[id.index()].gives
    }

    /// The node's value, if it is a number.
    pub fn constant(&self, id: NodeId) -> Option<f64> {
        match self[id] {
            Node::Number(Float(value)) => Some(value),
            _ => None,
        }
    }

    pub fn position(&self, id: NodeId) -> Option<Position> {
        self.entries[id.index()].position
    }

    /// The position of the node's input with this index in [`Node::inputs`].
    pub fn input_position(&self, id: NodeId, input: usize) -> Option<Position> {
        self.entries[id.index()].input_positions.get(input).copied().flatten()
    }

    /// The scalars and rows that are evaluated for the node to be evaluated at `steps`, each with
    /// its own steps. It looks through a `Resample`, and leaves out a `Scan`.
    pub fn operands(&self, id: NodeId, steps: Steps) -> impl Iterator<Item = (NodeId, Steps)> {
        let window = self[id].window();
        self[id].inputs().into_iter().filter_map(move |input| match self[input] {
            Node::Scan { .. } | Node::Union { .. } => None,
            Node::Resample { input, interval } => Some((input, window?.resampled(steps, interval))),
            _ => Some((input, steps)),
        })
    }

    fn type_given_by(&self, node: &Node) -> Type {
        let is_scalar = |id| self.type_of(id) == Type::Scalar;
        match *node {
            Node::Number(_) | Node::Time | Node::ToScalar(_) => Type::Scalar,
            Node::Map { input, .. } if is_scalar(input) => Type::Scalar,
            Node::Binary { left, right, .. } if is_scalar(left) && is_scalar(right) => Type::Scalar,
            Node::Text(_) => Type::Text,
            Node::Scan { .. } | Node::Union { .. } | Node::Resample { .. } => Type::Samples,
            Node::Slice { .. } => Type::Slice,
            _ => Type::Rows,
        }
    }
}

impl Index<NodeId> for Dag {
    type Output = Node;
    fn index(&self, id: NodeId) -> &Node {
        &self.entries[id.index()].node
    }
}

/// Positions are no part of a query's meaning.
impl PartialEq for Dag {
    fn eq(&self, other: &Self) -> bool {
        self.root == other.root && self.iter().eq(other.iter())
    }
}

/// The serialised form.
#[derive(Serialize, Deserialize)]
struct Listing {
    nodes: Vec<Node>,
    root: NodeId,
}

impl From<Dag> for Listing {
    fn from(dag: Dag) -> Self {
        Self { root: dag.root(), nodes: dag.entries.into_iter().map(|entry| entry.node).collect() }
    }
}

impl TryFrom<Listing> for Dag {
    type Error = InvalidDag;

    fn try_from(listing: Listing) -> Result<Self, InvalidDag> {
        let mut dag = Self::default();
        for node in listing.nodes {
            let id = NodeId(dag.len() as u32);
            if let Some(&input) = node.inputs().iter().find(|&&input| input >= id) {
                return Err(InvalidDag::LaterInput { node: id, name: node.name(), input });
            }
            let first = dag.add(node);
            if first != id {
                return Err(InvalidDag::Repeated { node: id, first });
            }
        }
        dag.set_root(listing.root);
        dag.validate().map(|()| dag)
    }
}
