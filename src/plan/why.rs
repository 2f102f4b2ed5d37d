//! One plain sentence on what will answer a query and, if that is raw samples, why no summary will.

use super::certify::{Certified, Rejection};
use super::propagation::Propagation;
use super::{Decision, Knowledge, Plan, Summary};
use crate::grid::{Form, NoForm, Recordings, Standing};
use crate::ir::{Dag, NodeId};
use crate::model::{Accuracy, Summaries};

/// A longer subexpression is named by its operator.
const LONGEST_QUOTED: usize = 80;

pub(super) struct Teller<'a, K> {
    pub decision: &'a Decision,
    pub knowledge: &'a K,
    /// Each node's PromQL.
    pub texts: &'a [String],
}

impl<K: Knowledge> Teller<'_, K> {
    pub fn why(&self) -> String {
        let plan = &self.decision.plan;
        let Some((node, estimator)) = plan.estimators().last() else {
            return format!("Raw samples will answer, because {}.", self.cause());
        };
        let (what, guarantee) = (self.name(node), estimator.guarantee);
        let others = match plan.estimators().count() - 1 {
            0 => String::new(),
            1 => ", and a summary will answer one more part".into(),
            more => format!(", and summaries will answer {more} more parts"),
        };
        match &estimator.summary {
            Summary::Grid(offer) => {
                let share = (offer.covered * 100.0).floor();
                let rest = if share < 100.0 { " with raw samples for the rest" } else { "" };
                let grid = if self.knowledge.is_restricted() {
                    "A grid"
                } else {
                    &format!("The grid {}", offer.grid)
                };
                format!("{grid} will answer {share}% of {what} ({guarantee}){rest}{others}.")
            }
            Summary::Sketch(spec) => format!(
                "A {} summary that is built for this query from raw samples will answer {what} \
                 ({guarantee}){others}.",
                spec.kind()
            ),
        }
    }

    fn cause(&self) -> String {
        let Decision { plan, candidates, .. } = self.decision;
        if plan.summaries() == Summaries::Off {
            return Rejection::Off.to_string();
        } else if plan.is_quick() {
            return "they take under half a millisecond, which no summary would beat".into();
        }
        let is_grid = |own: &&Certified| matches!(own.summary, Some(Summary::Grid(_)));
        let grid =
            candidates.iter().filter(is_grid).max_by_key(|own| (own.node, own.rejection.is_none()));
        let forms = plan.forms(|_, _| true);
        let form = forms.iter().max_by(|a, b| a.cost.total_cmp(&b.cost));
        let standing = form.and_then(|own| self.knowledge.standing(&own.form, own.steps));
        match (form, standing, grid) {
            (Some(own), Some(standing), _) if standing != Standing::Built => {
                format!("the grid for {} is {standing}", self.name(own.node))
            }
            (_, _, Some(grid)) => self.loss(grid),
            (Some(own), Some(_), None) => {
                format!("the grid for {} does not hold these times yet", self.name(own.node))
            }
            (Some(own), None, None) if own.steps.count == 1 => {
                "no grid holds this very instant, and none can be built ahead for one".into()
            }
            (Some(own), None, None) if !Recordings::suits(own.steps) => {
                "the query's start is no multiple of its step, so no grid has its steps".into()
            }
            (Some(own), None, None) if plan.is_worth_a_grid(own.cost) => format!(
                "no grid holds {} yet, and one will be recorded once the query has run",
                self.name(own.node)
            ),
            (Some(_), None, None) => "each aggregation takes under a millisecond from them".into(),
            (None, _, None) => self.lack_of_form(),
        }
    }

    /// Why a grid that exists was not chosen.
    fn loss(&self, grid: &Certified) -> String {
        let (plan, what) = (&self.decision.plan, self.name(grid.node));
        match grid.rejection {
            None => format!("the grid for {what} would save little or nothing"),
            Some(Rejection::TooLoose(allowed)) if allowed.is_exact() => {
                let cause = match needing_exactness(&plan.dag, grid.node) {
                    Some(reader) if plan.accuracy() != Accuracy::Exact => {
                        format!("the operator `{}` needs exact values", plan.dag[reader].name())
                    }
                    _ => "the request allows no error".into(),
                };
                format!("the grid for {what} is approximate and {cause}")
            }
            Some(rejection) => format!("the grid for {what} is ruled out: {rejection}"),
        }
    }

    fn lack_of_form(&self) -> String {
        let Plan { dag, .. } = &self.decision.plan;
        let mut faults =
            dag.iter().rev().filter_map(|(id, _)| Some((id, Form::of(dag, id).err()?)));
        match faults.find(|(_, fault)| *fault != NoForm::NoAggregation) {
            Some((id, fault)) => format!("{} cannot be recorded: {fault}", self.name(id)),
            None => "nothing is aggregated across series, and no digest holds these windows".into(),
        }
    }

    fn name(&self, node: NodeId) -> String {
        let (dag, text) = (&self.decision.plan.dag, &self.texts[node.index()]);
        match node == dag.root() {
            true => "the query".into(),
            false if text.len() <= LONGEST_QUOTED => format!("`{text}`"),
            false => format!("its `{}`", dag[node].name()),
        }
    }
}

/// The innermost operator around `node` that cannot carry an error in its values.
fn needing_exactness(dag: &Dag, node: NodeId) -> Option<NodeId> {
    let mut carries = vec![false; dag.len()];
    carries[node.index()] = true;
    for (id, reader) in dag.iter().skip(node.index() + 1) {
        let propagation = Propagation::of(dag, id);
        for input in
            reader.inputs().into_iter().filter(|input| carries[input.index()]).collect::<Vec<_>>()
        {
            if propagation.carriers.contains(&input) {
                carries[id.index()] = true;
            } else if propagation.ignored != Some(input) {
                return Some(id);
            }
        }
    }
    None
}
