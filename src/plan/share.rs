//! Sharing: joins the candidates into one graph of choices, where an equal subexpression, or a
//! sketch that serves several statistics, is one vertex and is paid for once.

use smallvec::smallvec;

use super::Summary;
use super::candidates::summarised_input;
use super::certify::Certified;
use super::cost::Workloads;
use super::select::{Graph, Selection, Way};
use crate::ir::{Dag, Intent, Node, NodeId, Reduction};
use crate::model::SummaryKind;
use crate::sketch::SketchSpec;

pub(super) struct Choices {
    pub graph: Graph,
    /// The way of each candidate, rejected or not.
    pub ways: Vec<Way>,
    /// For each vertex, the candidates that its ways stand for; none for a sketch's build.
    candidates: Vec<Vec<usize>>,
}

impl Choices {
    /// The indices of the selected candidates, in order of their nodes.
    pub fn chosen(&self, selection: &Selection) -> impl Iterator<Item = usize> {
        let picks = self.candidates.iter().zip(&selection.picks);
        picks.filter_map(|(candidates, &pick)| candidates.get(pick?).copied())
    }

    /// The same graph, in which no other candidate can win.
    pub fn restricted_to(&self, is_allowed: impl Fn(usize) -> bool) -> Graph {
        let mut graph = self.graph.clone();
        for (ways, candidates) in graph.iter_mut().zip(&self.candidates) {
            let barred = ways.iter_mut().zip(candidates).filter(|(_, own)| !is_allowed(**own));
            barred.for_each(|(way, _)| way.cost = f64::INFINITY);
        }
        graph
    }

    fn add_vertex(&mut self, ways: Vec<Way>, candidates: Vec<usize>) -> usize {
        self.graph.push(ways);
        self.candidates.push(candidates);
        self.graph.len() - 1
    }
}

/// What makes two builds the same: they put the same values in the same sketches.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct BuildKey<'a> {
    input: NodeId,
    reduction: &'a Reduction,
    spec: SketchSpec,
    /// The node, if the sketch serves no other.
    owner: Option<NodeId>,
}

impl<'a> BuildKey<'a> {
    pub fn of(dag: &'a Dag, id: NodeId, spec: SketchSpec) -> Option<Self> {
        use SummaryKind::{DdSketch, Kll, TDigest, UnivMon};
        let Node::Aggregate(aggregate) = &dag[id] else { return None };
        // A grouped count has one sketch for all groups, where the others have one for each.
        let is_shared = matches!(spec.kind(), DdSketch | Kll | TDigest | UnivMon)
            && aggregate.intent != Intent::Count;
        let input = summarised_input(dag, id, spec.kind())?;
        Some(Self {
            input,
            reduction: &aggregate.reduction,
            spec,
            owner: (!is_shared).then_some(id),
        })
    }

    pub fn input(&self) -> NodeId {
        self.input
    }
}

pub(super) fn share(dag: &Dag, candidates: &[Certified], workloads: &Workloads) -> Choices {
    let mut choices = Choices { graph: Vec::new(), ways: Vec::new(), candidates: Vec::new() };
    let mut vertices = vec![0; dag.len()];
    let mut builds = foldhash::HashMap::default();
    for of_node in candidates.chunk_by(|a, b| a.node == b.node) {
        let id = of_node[0].node;
        let Some(workload) = workloads.get(id) else { continue };
        let first = choices.ways.len();
        for candidate in of_node {
            let way = match candidate.summary {
                None => Way {
                    cost: workload.exact_cost(&dag[id]),
                    needs: dag[id].inputs().iter().map(|input| vertices[input.index()]).collect(),
                },
                Some(Summary::Grid(ref offer)) => {
                    Way { cost: workload.grid_cost(offer, candidate.error), needs: smallvec![] }
                }
                Some(Summary::Sketch(spec)) => {
                    let build = BuildKey::of(dag, id, spec).map(|key| {
                        let needs = smallvec![vertices[key.input.index()]];
                        // Where it stands in for the inner grouping too, it takes in what that does.
                        let reader =
                            dag[id].inputs().first().copied().filter(|&id| id != key.input);
                        let reader =
                            reader.and_then(|inner| workloads.get(inner)).unwrap_or(workload);
                        let way = Way { cost: reader.build_cost(spec), needs };
                        *builds
                            .entry(key)
                            .or_insert_with(|| choices.add_vertex(vec![way], Vec::new()))
                    });
                    Way { cost: workload.estimate_cost(spec), needs: build.into_iter().collect() }
                }
            };
            choices.ways.push(way);
        }
        let live: Vec<usize> =
            (first..choices.ways.len()).filter(|&i| candidates[i].rejection.is_none()).collect();
        let ways = live.iter().map(|&index| choices.ways[index].clone()).collect();
        vertices[id.index()] = choices.add_vertex(ways, live);
    }
    choices
}
