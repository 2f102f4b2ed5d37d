//! From IR to the cheapest plan that meets the accuracy. Imports `grid` and below.
//!
//! Each pass has a file. `docs/planner.md` follows a query through them.

mod bound;
mod candidates;
mod certify;
mod cost;
mod explain;
mod forms;
mod physical;
mod place;
mod propagation;
mod select;
mod share;

#[cfg(test)]
mod tests;
mod validate;
mod why;

use serde::{Deserialize, Serialize};

pub use bound::{Bound, Measure};
pub use candidates::inner_grouping;
pub use explain::{Alternative, Explanation};
pub use forms::Recordable;
pub use physical::*;
pub use validate::{BadPlan, InvalidPlan, StageName, check};

use crate::grid::{Form, Grids, Offer, Standing};
use crate::ir::{Dag, Node, NodeId};
use crate::model::{Accuracy, Matcher, Steps, Summaries, TimeRange};
use crate::store::{Estimate, Store};

/// What the functions that are approximate by default promise.
const DEFAULT_ACCURACY: Accuracy = Accuracy::Relative(0.01);

/// What the request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// `None` leaves it to each function's own default.
    pub accuracy: Option<Accuracy>,
    pub confidence: f64,
    pub summaries: Summaries,
}

impl Default for Target {
    fn default() -> Self {
        Self { accuracy: None, confidence: 0.99, summaries: Summaries::Auto }
    }
}

impl Target {
    /// The promise for this query's values.
    pub fn accuracy_of(self, dag: &Dag) -> Accuracy {
        let has_default = dag.iter().any(|(_, node)| is_approximate_by_default(node));
        self.accuracy.or(has_default.then_some(DEFAULT_ACCURACY)).unwrap_or_default()
    }
}

fn is_approximate_by_default(node: &Node) -> bool {
    matches!(node, Node::Aggregate(aggregate) if aggregate.intent.is_approximate_by_default())
}

/// What the planner may know of the data.
#[derive(Clone, Copy)]
pub struct Catalog<'a> {
    pub store: &'a Store,
    pub grids: &'a Grids,

    /// Whether its caller may know of only some series. Grids are made of all.
    pub is_restricted: bool,
}

/// The questions that the planner asks, so that tests can answer them.
trait Knowledge {
    fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate;
    fn offers(&self, dag: &Dag, node: NodeId, steps: Steps) -> Vec<Offer>;

    /// How the recorded grid stands that is wanted for this form, if the caller may know.
    fn standing(&self, _: &Form, _: Steps) -> Option<Standing> {
        None
    }

    fn is_restricted(&self) -> bool {
        false
    }
}

impl Knowledge for Catalog<'_> {
    fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate {
        self.store.estimate(matchers, range)
    }

    fn offers(&self, dag: &Dag, node: NodeId, steps: Steps) -> Vec<Offer> {
        let mut offers = self.grids.offers(self.store, dag, node, steps);

        // A grid would tell that others have series of a metric.
        if self.is_restricted && !offers.is_empty() && self.finds_nothing(dag, node, steps) {
            offers.clear();
        }
        offers
    }

    fn standing(&self, form: &Form, steps: Steps) -> Option<Standing> {
        self.grids.recordings.standing(form, steps).filter(|_| !self.is_restricted)
    }

    fn is_restricted(&self) -> bool {
        self.is_restricted
    }
}

impl Catalog<'_> {
    fn finds_nothing(&self, dag: &Dag, node: NodeId, steps: Steps) -> bool {
        let sight = dag.sight(node);
        let reach = TimeRange::new(steps.start + sight.first, steps.last() + sight.last);
        dag.subexpression(node).into_iter().filter_map(|id| dag[id].selectors()).any(|selectors| {
            let mut found = selectors.iter().map(|own| self.estimate(own, reach));
            found.all(|found| found.series == 0 && found.samples == 0)
        })
    }
}

pub fn plan(dag: Dag, steps: Steps, target: Target, catalog: Catalog<'_>) -> Plan {
    decide(dag, steps, target, &catalog, Purpose::Running).plan
}

/// `texts` holds each node's PromQL.
pub fn explain(
    dag: Dag,
    texts: &[String],
    steps: Steps,
    target: Target,
    catalog: Catalog<'_>,
) -> Explanation {
    let decision = decide(dag, steps, target, &catalog, Purpose::Explaining);
    let explanation = Explanation::of(decision, texts, &catalog);
    if catalog.is_restricted { explanation.without_shared_figures() } else { explanation }
}

/// A plan, with all that was weighed for it.
struct Decision {
    plan: Plan,
    candidates: Vec<certify::Certified>,
    choices: share::Choices,
    selection: select::Selection,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Running,
    /// Lists even the candidates that cannot win.
    Explaining,
}

fn decide(
    dag: Dag,
    steps: Steps,
    target: Target,
    knowledge: &impl Knowledge,
    purpose: Purpose,
) -> Decision {
    let mut workloads = cost::survey(&dag, steps, knowledge);
    let is_quick = target.summaries == Summaries::Auto && workloads.is_quick(dag.root());
    let candidates = match is_quick && purpose == Purpose::Running {
        true => candidates::exact_forms(&dag, &workloads),
        false => candidates::enumerate(&dag, &workloads, target, knowledge),
    };
    let candidates = certify::certify(&dag, candidates, target, is_quick);
    workloads.credit_digests(&dag, &candidates);
    let choices = share::share(&dag, &candidates, &workloads);
    let mut selection = select::cheapest(&choices.graph);
    let is_exact = |index: usize| candidates[index].guarantee.is_exact();
    if target.summaries == Summaries::Auto && !choices.chosen(&selection).all(is_exact) {
        let exact = select::cheapest(&choices.restricted_to(is_exact));
        selection =
            if cost::is_nearly_as_cheap(exact.cost, selection.cost) { exact } else { selection };
    }
    let stages = place::place(&dag, choices.chosen(&selection).map(|index| &candidates[index]));
    let plan = Plan::guarded(Draft { dag, steps, target, cost: selection.cost, stages }, workloads);
    Decision { plan, candidates, choices, selection }
}
