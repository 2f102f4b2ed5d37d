//! Candidates: each node's exact form, the grids that can stand in for it, and the sketches that
//! could be built for it.

use super::cost::Workloads;
use super::{Knowledge, Target};
use crate::grid::Offer;
use crate::ir::{Aggregate, Dag, Intent, Node, NodeId, Reduction, Type};
use crate::model::SummaryKind::{self, *};
use crate::model::{Accuracy, Summaries};

pub(super) enum Candidate {
    Exact,
    Grid(Offer),
    Built(SummaryKind),
}

/// For each node by its index; none for a node that the root does not need.
pub(super) fn enumerate(
    dag: &Dag,
    workloads: &Workloads,
    target: Target,
    knowledge: &impl Knowledge,
) -> Vec<Vec<Candidate>> {
    let is_approximate = target.accuracy_of(dag) != Accuracy::Exact;
    let of_node = |id| {
        let Some(workload) = workloads.get(id) else { return Vec::new() };
        let mut candidates = vec![Candidate::Exact];
        let may_be_stored = target.summaries != Summaries::Off && dag.type_of(id) == Type::Rows;
        if let Some(steps) = workload.only_steps().filter(|_| may_be_stored) {
            candidates.extend(knowledge.offers(dag, id, steps).into_iter().map(Candidate::Grid));
        }
        let kinds = kinds_for(dag, id).filter(|&kind| kind != Hydra || is_approximate);
        candidates.extend(kinds.map(Candidate::Built));
        candidates
    };
    dag.iter().map(|(id, _)| of_node(id)).collect()
}

pub(super) fn exact_forms(dag: &Dag, workloads: &Workloads) -> Vec<Vec<Candidate>> {
    dag.iter().map(|(id, _)| Vec::from_iter(workloads.get(id).map(|_| Candidate::Exact))).collect()
}

/// The kinds that have a query-time operator for the node.
pub(super) fn kinds_for(dag: &Dag, id: NodeId) -> impl Iterator<Item = SummaryKind> {
    let kinds: &[_] = match &dag[id] {
        Node::Aggregate(aggregate) => kinds_for_aggregate(dag, aggregate),
        _ => &[],
    };
    let counts_groups = inner_grouping(dag, id, Hll).is_some();
    kinds.iter().copied().chain(counts_groups.then_some(Hll))
}

fn kinds_for_aggregate(dag: &Dag, aggregate: &Aggregate) -> &'static [SummaryKind] {
    use Intent::*;
    if aggregate.intent.parameters().iter().any(|&id| dag.constant(id).is_none()) {
        return &[];
    }
    match (&aggregate.intent, &aggregate.reduction) {
        (Count, Reduction::By(labels)) if !labels.is_empty() => {
            &[Accumulator, CountMin, CountSketch, UnivMon, Hydra]
        }
        (Count, Reduction::Without(_)) => &[Accumulator, CountMin, CountSketch, UnivMon],
        (Sum | Count | Min | Max | Mean | Stddev | Variance, _) => &[Accumulator],
        (Quantile(_), _) => &[DdSketch, Kll, TDigest],
        (Distinct, _) => &[Hll, UnivMon],
        (L2, _) => &[CountSketch, UnivMon],
        (Entropy, _) => &[UnivMon],
        (FrequentValues(_), _) => &[MisraGries],
        (TopK(_) | ApproximateTopK(_), _) => &[SpaceSaving],
        _ => &[],
    }
}

/// The node whose values go into a sketch that is built for the aggregate at `id`.
pub(super) fn summarised_input(dag: &Dag, id: NodeId, kind: SummaryKind) -> Option<NodeId> {
    let Node::Aggregate(aggregate) = &dag[id] else { return None };
    Some(inner_grouping(dag, id, kind).unwrap_or(aggregate).input)
}

/// The inner aggregation of `count(count by (l) (m))` or `topk(k, sum by (l) (m))`, if a sketch of
/// this kind stands in for it too. Its groups are then the sketch's items.
pub fn inner_grouping(dag: &Dag, id: NodeId, kind: SummaryKind) -> Option<&Aggregate> {
    use Intent::{ApproximateTopK, Count, Present, Sum, TopK};
    let across_series = |id| match &dag[id] {
        Node::Aggregate(aggregate) if dag[id].window().is_none() => Some(aggregate),
        _ => None,
    };
    let outer = across_series(id)?;
    across_series(outer.input).filter(|inner| {
        matches!(
            (kind, &outer.intent, &inner.intent),
            (Hll, Count, Count | Present) | (SpaceSaving, TopK(_) | ApproximateTopK(_), Sum)
        )
    })
}
