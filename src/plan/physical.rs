//! The physical plan: stages that can be serialised and checked, and the methods that the executor
//! reads off them.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::candidates::summarised_input;
use super::cost::Workloads;
use super::propagation::{Propagation, must_pick_exactly};
use super::validate::{InvalidPlan, validate_stages};
use super::{Bound, Target, place};
use crate::grid::Offer;
use crate::ir::{Dag, Node, NodeId, Type};
use crate::model::{Accuracy, Steps, Summaries, SummaryKind};
use crate::sketch::SketchSpec;

/// A plan as it is serialised, which nothing has checked yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    pub dag: Dag,
    pub steps: Steps,
    pub target: Target,
    /// Estimated nanoseconds of CPU.
    pub cost: f64,
    /// Inputs come first, and the last gives the answer.
    pub stages: Vec<Stage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageId(pub u32);

impl StageId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    /// The node that it computes, or works towards.
    pub node: NodeId,
    pub operator: Operator,
    pub inputs: Vec<StageId>,
    pub timing: Option<Timing>,
    /// Whether its output is kept for later queries.
    pub stored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    Ingestion,
    Query,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    /// The node's exact form.
    Exact,
    /// All samples of a grid's metric, as they are written.
    Samples,
    Build(Summary),
    /// Joins panes into windows.
    ChainPanes,
    /// Joins the cells that the query selects into its groups.
    Merge,
    /// Reads the node's values from a summary, and keeps this error and chance of failure.
    Estimate {
        error: f64,
        failure: f64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summary {
    Grid(Offer),
    /// Built for this query.
    Sketch(SketchSpec),
}

impl Summary {
    pub fn kind(&self) -> SummaryKind {
        match self {
            Self::Grid(offer) => offer.kind,
            Self::Sketch(spec) => spec.kind(),
        }
    }

    pub(super) fn guarantee(&self, node: &Node, error: f64, failure: f64) -> Bound {
        match (self, node) {
            (Self::Grid(offer), _) => Bound::of_promise(offer.promise, error),
            (&Self::Sketch(spec), Node::Aggregate(aggregate)) => {
                Bound::of_sketch(spec, &aggregate.intent, error, failure)
            }
            (Self::Sketch(_), _) => Bound::UNPROVEN,
        }
    }
}

/// How a node is computed when that is not just its exact form.
#[derive(Clone, Debug, Default)]
pub struct Method {
    pub estimator: Option<Estimator>,
    /// Whether a sum above needs to know the signs of its values.
    pub shows_signs: bool,
    /// The approximate values that it adds up, with those beside them. If they differ in sign,
    /// their errors could outgrow the sum, which is then computed from raw samples.
    pub addends: SmallVec<[NodeId; 2]>,
}

#[derive(Clone, Debug)]
pub struct Estimator {
    pub summary: Summary,
    /// The relative error past which a value is computed exactly instead.
    pub error: f64,
    pub guarantee: Bound,
    /// Estimators with the same build share its sketches.
    pub build: StageId,
}

/// A draft that has passed the validator, which is the only way to get one.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Draft", into = "Draft")]
pub struct Plan {
    pub dag: Dag,
    pub steps: Steps,
    target: Target,
    cost: f64,
    stages: Vec<Stage>,
    methods: Vec<Option<Method>>,
    workloads: Workloads,
}

impl Plan {
    pub fn method(&self, node: NodeId) -> Option<&Method> {
        self.methods.get(node.index())?.as_ref()
    }

    pub fn estimators(&self) -> impl Iterator<Item = (NodeId, &Estimator)> {
        self.dag.iter().filter_map(|(id, _)| Some((id, self.estimator(id)?)))
    }

    /// The query's nodes, each with its steps and the nanoseconds that its whole subexpression takes
    /// from raw samples. Those with two sets of steps are left out, as no grid may serve them, and
    /// a deserialised plan has none.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, Steps, f64)> {
        self.workloads.iter()
    }

    /// The steps and the cost of one of the [`nodes`](Self::nodes).
    pub(super) fn workload(&self, node: NodeId) -> Option<(Steps, f64)> {
        Some((self.workloads.get(node)?.only_steps()?, self.raw_cost(node)))
    }

    /// The exact digests for the steps of a node that a summary above it leaves to raw samples.
    pub fn fallback(&self, node: NodeId) -> Option<&Offer> {
        self.workloads.fallbacks.iter().find(|(own, _)| *own == node).map(|(_, offer)| offer)
    }

    /// Whether raw samples answer so quickly that no summary is looked for.
    pub fn is_quick(&self) -> bool {
        self.summaries() == Summaries::Auto && self.workloads.is_quick(self.dag.root())
    }

    /// Whether every summary within the node's subexpression is exact.
    pub fn is_exact_at(&self, node: NodeId) -> bool {
        let mut within =
            self.dag.subexpression(node).into_iter().filter_map(|id| self.estimator(id));
        within.all(|estimator| estimator.guarantee.is_exact())
    }

    /// The [`nodes`](Self::nodes) that a grid answers.
    pub fn offers(&self) -> impl Iterator<Item = (NodeId, Steps, &Offer)> {
        self.nodes().filter_map(|(id, steps, _)| match &self.estimator(id)?.summary {
            Summary::Grid(offer) => Some((id, steps, offer)),
            Summary::Sketch(_) => None,
        })
    }

    /// Estimated nanoseconds of CPU.
    pub fn cost(&self) -> f64 {
        self.cost
    }

    /// The promise that it keeps: the request's, or a function's default.
    pub fn accuracy(&self) -> Accuracy {
        self.target.accuracy_of(&self.dag)
    }

    pub fn summaries(&self) -> Summaries {
        self.target.summaries
    }

    /// The bound of the answer, given those that some nodes have shown for their own values.
    pub fn compose(&self, shown: impl Fn(NodeId) -> Option<Bound>) -> Bound {
        self.bounds(shown)[self.dag.root().index()]
    }

    pub fn estimator(&self, node: NodeId) -> Option<&Estimator> {
        self.method(node)?.estimator.as_ref()
    }

    fn bounds(&self, shown: impl Fn(NodeId) -> Option<Bound>) -> Vec<Bound> {
        let mut bounds: Vec<Bound> = Vec::with_capacity(self.dag.len());
        for (id, node) in self.dag.iter() {
            let sketched = match self.estimator(id).map(|estimator| &estimator.summary) {
                Some(Summary::Sketch(spec)) => summarised_input(&self.dag, id, spec.kind()),
                _ => None,
            };
            bounds.push(match shown(id) {
                _ if sketched.is_some_and(|input| !bounds[input.index()].is_exact()) => {
                    Bound::UNPROVEN
                }
                Some(own) if !own.is_exact() && must_pick_exactly(&self.dag, id) => Bound::UNPROVEN,
                Some(own) => own,
                None => Propagation::of(&self.dag, id).compose(node, &bounds),
            });
        }
        bounds
    }

    /// The nanoseconds that a node's whole subexpression takes from raw samples.
    pub(super) fn raw_cost(&self, node: NodeId) -> f64 {
        self.workloads.raw_cost(node)
    }

    /// For a plan that is only shown: gives it the cost of raw samples, and changes each summary.
    pub(super) fn conceal(&mut self, conceal: impl Fn(&mut Summary)) {
        self.cost = self.raw_cost(self.dag.root());
        for stage in &mut self.stages {
            if let Operator::Build(summary) = &mut stage.operator {
                conceal(summary);
            }
        }
    }

    /// The planner's own draft. Should that be invalid, the exact plan still answers the query.
    pub(super) fn guarded(draft: Draft, workloads: Workloads) -> Self {
        let verdict = validate_stages(&draft);
        let mut plan = Self { workloads, ..Self::unread(draft) };
        if let Err(fault) = verdict.and_then(|()| plan.read_methods()) {
            debug_assert!(false, "the planner made an invalid plan: {fault}");
            tracing::error!(%fault, "the planner made an invalid plan; using raw samples");
            plan.stages = place::place_exactly(&plan.dag);
            plan.methods.clear();
        }
        plan
    }

    fn unread(Draft { dag, steps, target, cost, stages }: Draft) -> Self {
        Self {
            dag,
            steps,
            target,
            cost,
            stages,
            methods: Vec::new(),
            workloads: Workloads::default(),
        }
    }

    /// Reads the methods off valid stages, and checks that they keep the target.
    fn read_methods(&mut self) -> Result<(), InvalidPlan> {
        for stage in &self.stages {
            let Operator::Estimate { error, failure } = stage.operator else { continue };
            let Some((build, summary)) = source_of(&self.stages, stage) else { continue };
            let guarantee = summary.guarantee(&self.dag[stage.node], error, failure);
            let estimator = Some(Estimator { summary: summary.clone(), error, guarantee, build });
            self.methods.resize(self.dag.len(), None);
            self.methods[stage.node.index()] = Some(Method { estimator, ..Method::default() });
        }
        if self.methods.is_empty() {
            return Ok(());
        }
        let bounds = self.bounds(|id| Some(self.estimator(id)?.guarantee));
        self.guard_sums(&bounds);
        let guarantee = bounds[self.dag.root().index()];
        let requested = Bound::requested(self.accuracy(), self.target.confidence);
        match guarantee.is_within(requested) {
            true => Ok(()),
            false => Err(InvalidPlan::Uncertified { guarantee, requested }),
        }
    }

    fn guard_sums(&mut self, bounds: &[Bound]) {
        for stage in self.stages.iter().filter(|stage| stage.operator == Operator::Exact) {
            let (propagation, bound) =
                (Propagation::of(&self.dag, stage.node), bounds[stage.node.index()]);
            if !propagation.needs_one_sign() || bound.is_exact() || !bound.is_proven() {
                continue;
            }
            let behind_resampling = |&id| match self.dag[id] {
                Node::Resample { input, .. } => input,
                _ => id,
            };
            let addends: SmallVec<_> = propagation.carriers.iter().map(behind_resampling).collect();
            for &addend in addends.iter().filter(|&&id| self.dag.type_of(id) == Type::Rows) {
                self.methods[addend.index()].get_or_insert_default().shows_signs = true;
            }
            self.methods[stage.node.index()].get_or_insert_default().addends = addends;
        }
    }
}

/// The build whose summaries reach `stage` through its first input, chained or merged or neither.
pub(super) fn source_of<'a>(stages: &'a [Stage], stage: &Stage) -> Option<(StageId, &'a Summary)> {
    let mut id = *stage.inputs.first()?;
    loop {
        let input = &stages[id.index()];
        match &input.operator {
            Operator::Build(summary) => return Some((id, summary)),
            Operator::ChainPanes | Operator::Merge => id = *input.inputs.first()?,
            _ => return None,
        }
    }
}

impl TryFrom<Draft> for Plan {
    type Error = InvalidPlan;

    fn try_from(draft: Draft) -> Result<Self, InvalidPlan> {
        validate_stages(&draft)?;
        let mut plan = Self::unread(draft);
        plan.read_methods().map(|()| plan)
    }
}

impl From<Plan> for Draft {
    fn from(Plan { dag, steps, target, cost, stages, .. }: Plan) -> Self {
        Self { dag, steps, target, cost, stages }
    }
}

/// One line, for logs.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, Estimator { summary, guarantee, .. }) in self.estimators() {
            write!(f, "{} from {}", self.dag[id].name(), summary.kind())?;
            if let Summary::Grid(offer) = summary {
                write!(f, " in grid {}", offer.grid)?;
            }
            write!(f, " ({guarantee}); ")?;
        }
        let source = if self.methods.is_empty() { "raw samples; " } else { "" };
        write!(f, "{source}{} stages, about {:.1} ms of CPU", self.stages.len(), self.cost / 1e6)
    }
}
