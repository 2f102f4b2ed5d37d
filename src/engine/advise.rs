//! What the grids are told of each client's query: which of them it used, and which it lacked.

use crate::grid::{Grids, Offer, Question, Recordings, Source, Standing};
use crate::ir::NodeId;
use crate::model::{Accuracy, Millis, Steps, Summaries, SummaryKind};
use crate::plan::Plan;

/// A grid that covers less of a subexpression may be lacking for part of its range.
const WELL_COVERED: f64 = 0.8;
/// A grid that takes this share of the raw samples' time is far finer than its query needs.
const TOO_FINE: f64 = 0.2;

/// `newest` is the time of the store's last sample.
pub(super) fn advise(grids: &Grids, plan: &Plan, newest: Millis) {
    if plan.summaries() == Summaries::Off {
        return;
    }
    let newest = newest.min(Millis::now());
    grids.count_reads(plan.offers().count());
    for (node, steps, offer) in plan.offers() {
        match &offer.source {
            Source::Recorded(cover) => grids.recordings.used(cover, steps, newest),
            Source::Unknown => {}
            Source::Panes(found) => {
                Question::of(&plan.dag, node).iter().for_each(|own| grids.confirm(own, found))
            }
        }
    }
    // A grid for a node makes one for its input needless.
    plan.outermost(|node, steps, cost| {
        let offer = plan.offers().find(|(own, ..)| *own == node).map(|(.., offer)| offer);
        let is_served = |own: &Offer| own.covered >= WELL_COVERED;
        let is_served_best = offer.is_some_and(|own| {
            is_served(own) && own.is_exact() && !own.is_by_series && own.cost < TOO_FINE * cost
        });
        let is_spoken_for = is_served_best
            || !plan.is_worth_a_grid(cost)
            || record(grids, plan, node, steps, newest)
            || offer.is_some_and(is_served)
            || Question::of(&plan.dag, node).is_ok_and(|own| wish(grids, plan, &own, steps));
        is_spoken_for.then_some(())
    });
}

/// Has the node recorded, and says whether that is likely to serve it.
fn record(grids: &Grids, plan: &Plan, node: NodeId, steps: Steps, newest: Millis) -> bool {
    let is_of_sketch =
        matches!(plan.summaries(), Summaries::Kind(own) if own != SummaryKind::Accumulator);
    let is_suited = grids.can_record() && Recordings::suits(steps) && !is_of_sketch;
    is_suited.then(|| plan.form(node)).flatten().is_some_and(|form| {
        grids.recordings.learn(&form, steps, newest);
        grids.recordings.standing(&form, steps).is_some_and(|own| own <= Standing::Building)
    })
}

/// Asks for a grid of panes, and says whether there can be one.
fn wish(grids: &Grids, plan: &Plan, question: &Question<'_>, steps: Steps) -> bool {
    grids.advise(question, steps, |kind| match (plan.summaries(), plan.accuracy()) {
        (_, Accuracy::Exact) => kind == SummaryKind::Accumulator && question.can_be_exact(),
        (Summaries::Kind(asked), _) => kind == asked,
        _ => true,
    })
}
