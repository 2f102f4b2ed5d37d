//! Certification: hands each node the error that it may have, sizes its sketches for that, and
//! rejects the candidates that cannot keep it or that the request does not want.

use super::candidates::Candidate;
use super::cost::usually_misses;
use super::propagation::{Propagation, must_pick_exactly};
use super::{Bound, Summary, Target, is_approximate_by_default};
use crate::grid::Promise;
use crate::ir::{Dag, NodeId};
use crate::model::{Summaries, SummaryKind};
use crate::sketch::SketchSpec;

/// What summaries aim for where the request gives them no figure: under `best-effort`, and to
/// price one that is not allowed at all.
const NOMINAL_ERROR: f64 = 0.02;
const NOMINAL_FAILURE: f64 = 0.01;

pub(super) struct Certified {
    pub node: NodeId,
    /// None for the exact form.
    pub summary: Option<Summary>,
    /// The error and the chance of failure that the operator is told to keep.
    pub error: f64,
    pub failure: f64,
    pub guarantee: Bound,
    pub rejection: Option<Rejection>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Rejection {
    #[error("the request has summaries=off")]
    Off,
    #[error("the request asks for {0}")]
    OtherKind(SummaryKind),
    #[error("it seldom beats exact counts, and is built only under summaries={0}")]
    NotAskedFor(SummaryKind),
    #[error("the request prefers a summary, and the one that covers most")]
    NotPreferred,
    #[error("it has no proven bound, and needs accuracy=best-effort")]
    Unproven,
    #[error("this value must be {0}")]
    TooLoose(Bound),
    #[error("its input may be approximate already")]
    ApproximateInput,
    #[error("raw samples answer the whole query in under half a millisecond")]
    Quick,
}

/// In order of their nodes, with each node's exact form first.
pub(super) fn certify(
    dag: &Dag,
    candidates: Vec<Vec<Candidate>>,
    target: Target,
    is_quick: bool,
) -> Vec<Certified> {
    let allowances = allowances(dag, &candidates, target);
    let mut may_be_approximate = Vec::with_capacity(dag.len());
    let mut certified = Vec::new();
    for ((id, node), candidates) in dag.iter().zip(candidates) {
        let is_input_approximate = node.inputs().iter().any(|id| may_be_approximate[id.index()]);
        let first = certified.len();
        for candidate in candidates {
            let allowed = allowances[id.index()];
            let is_built = matches!(candidate, Candidate::Built(_));
            let unwanted = unwanted(&candidate, target.summaries);
            let mut sized = size(dag, id, candidate, allowed);
            sized.rejection = unwanted
                .or(breach(sized.guarantee, allowed))
                .or((is_built && is_input_approximate).then_some(Rejection::ApproximateInput))
                .or((is_quick && sized.summary.is_some()).then_some(Rejection::Quick));
            certified.push(sized);
        }
        apply_preference(&mut certified[first..], target.summaries);
        let mut live = certified[first..].iter().filter(|candidate| candidate.rejection.is_none());
        may_be_approximate.push(is_input_approximate || live.any(|c| !c.guarantee.is_exact()));
    }
    certified
}

fn size(dag: &Dag, node: NodeId, candidate: Candidate, allowed: Bound) -> Certified {
    let is_usable = allowed.is_proven() && !allowed.is_exact();
    let error = if is_usable { allowed.error } else { NOMINAL_ERROR };
    let failure =
        if is_usable && allowed.failure > 0.0 { allowed.failure } else { NOMINAL_FAILURE };
    let (summary, error) = match candidate {
        Candidate::Exact => (None, 0.0),
        Candidate::Built(kind) => {
            // Misra-Gries is exact while the values fit, so it can keep even an error of zero.
            let kept =
                if kind == SummaryKind::MisraGries && allowed.is_exact() { 0.0 } else { error };
            (Some(Summary::Sketch(SketchSpec::sized(kind, error, failure))), kept)
        }
        Candidate::Grid(offer) => {
            let kept = match offer.promise {
                Promise::Exact => 0.0,
                Promise::Relative { typical } if typical == 0.0 && allowed.is_exact() => 0.0,
                Promise::Relative { typical } if !allowed.is_proven() => error.max(typical),
                _ => error,
            };
            (Some(Summary::Grid(offer)), kept)
        }
    };
    let guarantee = summary
        .as_ref()
        .map_or(Bound::EXACT, |summary| summary.guarantee(&dag[node], error, failure));
    Certified { node, summary, error, failure, guarantee, rejection: None }
}

fn breach(guarantee: Bound, allowed: Bound) -> Option<Rejection> {
    let reason =
        if guarantee.is_proven() { Rejection::TooLoose(allowed) } else { Rejection::Unproven };
    (!guarantee.is_within(allowed)).then_some(reason)
}

fn unwanted(candidate: &Candidate, summaries: Summaries) -> Option<Rejection> {
    use SummaryKind::{CountSketch, Hydra, UnivMon};
    let (kind, is_built) = match *candidate {
        Candidate::Exact => return None,
        Candidate::Grid(ref offer) => (offer.kind, false),
        Candidate::Built(kind) => (kind, true),
    };
    match summaries {
        Summaries::Off => Some(Rejection::Off),
        Summaries::Kind(asked) => (kind != asked).then_some(Rejection::OtherKind(asked)),
        _ => (is_built && matches!(kind, CountSketch | UnivMon | Hydra))
            .then_some(Rejection::NotAskedFor(kind)),
    }
}

/// Of one node's candidates, keeps those that the request likes best.
fn apply_preference(candidates: &mut [Certified], summaries: Summaries) {
    let liking = |candidate: &Certified| match (&candidate.summary, summaries) {
        (Some(Summary::Grid(offer)), Summaries::Prefer | Summaries::Kind(_)) => {
            if usually_misses(offer, candidate.error) { offer.covered / 2.0 } else { offer.covered }
        }
        // Better than a grid that covers less than half of the steps.
        (Some(Summary::Sketch(_)), Summaries::Kind(_)) => 0.5,
        _ => 0.0,
    };
    let best = candidates.iter().filter(|c| c.rejection.is_none()).map(liking).fold(0.0, f64::max);
    for candidate in candidates.iter_mut().filter(|candidate| liking(candidate) < best) {
        candidate.rejection.get_or_insert(Rejection::NotPreferred);
    }
}

/// How much a subexpression could gain from an error. Of two factors, the keener gets all of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Appetite {
    None,
    Built,
    Stored,
}

fn appetites(dag: &Dag, candidates: &[Vec<Candidate>], summaries: Summaries) -> Vec<Appetite> {
    let of_candidate = |candidate: &Candidate| match candidate {
        _ if unwanted(candidate, summaries).is_some() => Appetite::None,
        Candidate::Grid(offer) if offer.promise != Promise::Exact => Appetite::Stored,
        Candidate::Built(kind) if *kind != SummaryKind::Accumulator => Appetite::Built,
        _ => Appetite::None,
    };
    let mut appetites: Vec<Appetite> = Vec::with_capacity(dag.len());
    for ((id, _), candidates) in dag.iter().zip(candidates) {
        let carried = Propagation::of(dag, id).carriers.into_iter().map(|id| appetites[id.index()]);
        let keenest = carried.chain(candidates.iter().map(of_candidate)).max();
        appetites.push(keenest.unwrap_or(Appetite::None));
    }
    appetites
}

/// The bound that each node's own summary must keep. A shared node keeps its strictest reader's.
fn allowances(dag: &Dag, candidates: &[Vec<Candidate>], target: Target) -> Vec<Bound> {
    let requested = Bound::requested(target.accuracy_of(dag), target.confidence);
    if requested.is_exact() || !requested.is_proven() {
        return vec![requested; dag.len()];
    }
    let appetites = appetites(dag, candidates, target.summaries);
    let mut allowed = vec![requested; dag.len()];
    // A function's default accuracy holds only within that call.
    let mut is_outside_calls = vec![false; dag.len()];
    is_outside_calls[dag.root().index()] = target.accuracy.is_none();
    for (id, node) in dag.iter().rev().filter(|(id, _)| !candidates[id.index()].is_empty()) {
        let (own, propagation) = (allowed[id.index()], Propagation::of(dag, id));
        let is_outside = is_outside_calls[id.index()] && !is_approximate_by_default(node);
        for (position, input) in node.inputs().into_iter().enumerate() {
            let share = share_of(input, position, &propagation, own, &appetites);
            allowed[input.index()] = stricter(allowed[input.index()], share);
            is_outside_calls[input.index()] |= is_outside;
        }
        if is_outside || must_pick_exactly(dag, id) {
            allowed[id.index()] = Bound::EXACT;
        }
    }
    allowed
}

fn share_of(
    input: NodeId,
    position: usize,
    propagation: &Propagation,
    allowed: Bound,
    appetites: &[Appetite],
) -> Bound {
    let carried = || propagation.carriers.iter().map(|id| appetites[id.index()]);
    let own = appetites[input.index()];
    if propagation.carriers.get(position) != Some(&input) {
        return if propagation.ignored == Some(input) { allowed } else { Bound::EXACT };
    }
    if propagation.splits_error() && carried().any(|other| other > own) {
        return Bound::EXACT;
    }
    let rivals = |other: &Appetite| *other >= own || !propagation.splits_error();
    propagation.hand_down(allowed, position, carried().filter(rivals).count())
}

fn stricter(one: Bound, other: Bound) -> Bound {
    Bound {
        measure: if one.measure == other.measure { one.measure } else { super::Measure::Value },
        error: one.error.min(other.error),
        failure: one.failure.min(other.failure),
    }
}
