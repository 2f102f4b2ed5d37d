//! What the grid advisor is told of each query.

use crate::grid::{Grids, Question};
use crate::model::{Accuracy, Summaries, SummaryKind};
use crate::plan::Plan;

/// Nanoseconds. A grid for something quicker would save less than it costs to keep.
const WORTH_A_GRID: f64 = 1_000_000.0;
/// A grid that covers less of a question may be lacking for part of its range.
const WELL_COVERED: f64 = 0.8;

pub(super) fn advise(grids: &Grids, plan: &Plan, summaries: Summaries) {
    if summaries == Summaries::Off {
        return;
    }
    // From the root down, since a grid for a node makes one for its input needless.
    let mut is_spoken_for = vec![false; plan.dag.len()];
    for (node, steps, cost) in Vec::from_iter(plan.nodes()).into_iter().rev() {
        let question = || Question::of(&plan.dag, node).ok();
        let offer = plan.offers().find(|(own, _, offer)| *own == node && !offer.is_of_panel());
        let tell = |question: Question<'_>| match offer {
            Some((_, _, offer)) if offer.covered >= WELL_COVERED => {
                grids.confirm(&question, offer.kind);
                true
            }
            _ if cost < WORTH_A_GRID && summaries == Summaries::Auto => true,
            _ => grids.advise(&question, steps, |kind| match (summaries, plan.accuracy()) {
                (_, Accuracy::Exact) => kind == SummaryKind::Accumulator && question.can_be_exact(),
                (Summaries::Kind(asked), _) => kind == asked,
                _ => true,
            }),
        };
        if is_spoken_for[node.index()] || question().is_some_and(tell) {
            plan.dag[node].inputs().iter().for_each(|input| is_spoken_for[input.index()] = true);
        }
    }
}
