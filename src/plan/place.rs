//! Placement: spells the chosen candidates out as stages, each at ingestion or at query time.

use super::certify::Certified;
use super::share::BuildKey;
use super::{Operator, Stage, StageId, Summary, Timing};
use crate::grid::Offer;
use crate::ir::{Dag, NodeId};

/// `chosen` is in order of the nodes.
pub(super) fn place<'a>(dag: &Dag, chosen: impl Iterator<Item = &'a Certified>) -> Vec<Stage> {
    let mut placer = Placer::new(dag);
    let mut builds = foldhash::HashMap::default();
    for &Certified { node, ref summary, error, failure, .. } in chosen {
        let state = match *summary {
            None => {
                placer.exact(node);
                continue;
            }
            Some(Summary::Grid(ref offer)) => Some(placer.grid(node, offer)),
            Some(Summary::Sketch(spec)) => BuildKey::of(dag, node, spec).map(|key| {
                let input = placer.giving[key.input().index()];
                let build = Operator::Build(Summary::Sketch(spec));
                *builds
                    .entry(key)
                    .or_insert_with(|| placer.push(node, build, [input], Timing::Query))
            }),
        };
        let estimate = Operator::Estimate { error, failure };
        placer.giving[node.index()] = placer.push(node, estimate, state, Timing::Query);
    }
    placer.stages
}

/// Every node in its exact form.
pub(super) fn place_exactly(dag: &Dag) -> Vec<Stage> {
    let mut placer = Placer::new(dag);
    dag.iter().take(dag.root().index() + 1).for_each(|(node, _)| placer.exact(node));
    placer.stages
}

struct Placer<'a> {
    dag: &'a Dag,
    stages: Vec<Stage>,
    /// The stage that gives each node's values.
    giving: Vec<StageId>,
}

impl<'a> Placer<'a> {
    fn new(dag: &'a Dag) -> Self {
        Self { dag, stages: Vec::with_capacity(dag.len()), giving: vec![StageId(0); dag.len()] }
    }

    fn exact(&mut self, node: NodeId) {
        let inputs: Vec<_> =
            self.dag[node].inputs().iter().map(|id| self.giving[id.index()]).collect();
        self.giving[node.index()] = self.push(node, Operator::Exact, inputs, Timing::Query);
    }

    /// A grid holds all of its metric. The query's filters apply as its cells are merged.
    fn grid(&mut self, node: NodeId, offer: &Offer) -> StageId {
        let samples = self.push(node, Operator::Samples, [], Timing::Ingestion);
        let build = Operator::Build(Summary::Grid(offer.clone()));
        let mut cells = self.push(node, build, [samples], Timing::Ingestion);
        if !offer.panes.is_empty() {
            cells = self.push(node, Operator::ChainPanes, [cells], Timing::Query);
        }
        self.push(node, Operator::Merge, [cells], Timing::Query)
    }

    fn push(
        &mut self,
        node: NodeId,
        operator: Operator,
        inputs: impl IntoIterator<Item = StageId>,
        timing: Timing,
    ) -> StageId {
        let (inputs, stored) = (inputs.into_iter().collect(), timing == Timing::Ingestion);
        self.stages.push(Stage { node, operator, inputs, timing: Some(timing), stored });
        StageId(self.stages.len() as u32 - 1)
    }
}
