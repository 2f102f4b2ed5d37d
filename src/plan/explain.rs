//! The alternatives that the planner weighed, and why each one lost.

use serde::Serialize;

use super::select::standalone_costs;
use super::why::Teller;
use super::{Decision, Knowledge, Plan, Summary};
use crate::ir::{Node, NodeId};

/// The `data` of `/api/v1/explain`.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// What will answer and, if that is raw samples, why no summary will.
    pub why: String,
    pub candidates: Vec<Alternative>,
    pub chosen: Plan,
}

#[derive(Debug, Serialize)]
pub struct Alternative {
    /// Its index in the chosen plan's `dag`.
    pub node: NodeId,
    pub operator: String,
    /// The node in PromQL.
    pub expr: String,
    /// `exact`, or a kind of summary.
    pub kind: String,
    /// The grid, or the size of the sketch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// Estimated nanoseconds of CPU, with its inputs at their cheapest.
    pub cost: f64,
    pub guarantee: String,
    /// Why it lost, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Explanation {
    pub(super) fn of(decision: Decision, texts: &[String], knowledge: &impl Knowledge) -> Self {
        let why = Teller { decision: &decision, knowledge, texts }.why();
        let Decision { plan, candidates, choices, selection } = decision;
        let (dag, standalone) = (&plan.dag, standalone_costs(&choices.graph));
        let mut winners = vec![None; dag.len()];
        choices
            .chosen(&selection)
            .for_each(|index| winners[candidates[index].node.index()] = Some(index));
        let mut is_listed: Vec<bool> = dag
            .iter()
            .map(|(id, node)| id == dag.root() || matches!(node, Node::Aggregate(_)))
            .collect();
        candidates.iter().for_each(|c| is_listed[c.node.index()] |= c.summary.is_some());

        let all = candidates.into_iter().zip(&choices.ways).enumerate();
        let listed = all.filter(|(_, (candidate, _))| is_listed[candidate.node.index()]);
        let alternatives = listed.map(|(index, (candidate, way))| Alternative {
            node: candidate.node,
            operator: dag[candidate.node].name(),
            expr: texts[candidate.node.index()].clone(),
            kind: candidate.summary.as_ref().map_or("exact".into(), |s| s.kind().to_string()),
            cost: (way.cost + way.needs.iter().map(|&need| standalone[need]).sum::<f64>()).round(),
            guarantee: candidate.guarantee.to_string(),
            reason: match (candidate.rejection, winners[candidate.node.index()]) {
                (Some(rejection), _) => Some(rejection.to_string()),
                (None, None) => Some("a summary stands in for an expression around it".into()),
                (None, Some(winner)) => (winner != index).then(|| "another costs less".into()),
            },
            summary: candidate.summary,
        });
        Self { why, candidates: alternatives.collect(), chosen: plan }
    }

    /// The same choice, for a caller that may know of only some series. A grid's name tells which
    /// labels others use, and its cost how many cells they fill, which also shows in the costs of
    /// all that reads it. So those become what the caller's own raw samples would take.
    pub(super) fn without_shared_figures(mut self) -> Self {
        let is_grid = |own: &Alternative| matches!(own.summary, Some(Summary::Grid(_)));
        if !self.candidates.iter().any(is_grid) {
            return self;
        }
        let conceal = |summary: &mut Summary| {
            let Summary::Grid(offer) = summary else { return };
            offer.grid = "shared".into();
            (offer.cost, offer.covered) = (0.0, (offer.covered * 10.0).round() / 10.0);
        };
        for candidate in &mut self.candidates {
            candidate.summary.iter_mut().for_each(conceal);
            let raw_share = match &candidate.summary {
                Some(Summary::Grid(offer)) => 1.0 - offer.covered,
                _ => 1.0,
            };
            candidate.cost = (raw_share * self.chosen.raw_cost(candidate.node)).round();
        }
        self.chosen.conceal(conceal);
        self
    }
}
