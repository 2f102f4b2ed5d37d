//! The walk over a plan's nodes.

use parking_lot::Mutex;

use super::scope::Detail;
use super::{CachedNode, ResultCache};
use super::{Environment, ExecError, Result, Rows, Scalar, Scope};
use super::{cache, combine, distribution, group, pointwise, relabel, sort, summary, window};
use crate::ir::{Aggregate, Dag, Function, Intent, Node, NodeId, Reduction};
use crate::model::Steps;
use crate::plan::{Plan, Summary};

/// The walk recurses, so at every multiple of this depth it moves to a new thread's stack.
const DEPTH_PER_STACK: usize = 32;
/// Reading a row recurses through its recipe, which is cut off at this many stages.
const MAX_STAGES: usize = 48;

pub struct Evaluator<'a> {
    pub plan: &'a Plan,
    pub environment: Environment<'a>,
    pub summaries: summary::State,
    traits: Vec<Traits>,
    /// The rows of the nodes that have several readers.
    shared: Mutex<foldhash::HashMap<(NodeId, Steps, bool, Detail), Rows>>,
}

#[derive(Clone, Copy, Default)]
struct Traits {
    readers: usize,
    /// Whether it has the same value at every step.
    is_timeless: bool,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(plan: &'a Plan, environment: Environment<'a>) -> Self {
        let (summaries, traits) = (summary::State::default(), find_traits(&plan.dag));
        Self { plan, environment, summaries, traits, shared: Mutex::default() }
    }

    pub fn rows(&self, node: NodeId, scope: &Scope) -> Result<Rows> {
        let Traits { readers, is_timeless } = self.traits[node.index()];
        if scope.steps.count == 0 {
            return Ok(Rows::empty());
        }
        if is_timeless && scope.steps.count > 1 {
            let once = scope.at(scope.steps.slice(0..1));
            return Ok(self.rows(node, &once)?.materialise(&once)?.repeated(scope.steps));
        }
        let is_shared = readers > 1 && scope.branch.is_main;
        let key = (node, scope.steps, scope.is_exact, scope.detail);
        if let Some(rows) = is_shared.then(|| self.shared.lock().get(&key).cloned()).flatten() {
            return Ok(rows);
        }
        let rows = descend(node, scope, |scope| {
            let compute = |scope: &Scope| summary::evaluate(self, node, scope);
            let rows = match self.cache_of(node, scope) {
                Some((own, node)) => cache::evaluate((self, own), node, scope, compute)?,
                None => compute(scope)?,
            };
            let rows = summary::note_signs(self, node, rows, scope)?;
            if rows.stages() > MAX_STAGES { rows.materialised(scope) } else { Ok(rows) }
        })?;
        if is_shared {
            self.shared.lock().insert(key, rows.clone());
        }
        Ok(rows)
    }

    fn cache_of(&self, node: NodeId, scope: &Scope) -> Option<(&'a ResultCache, CachedNode)> {
        let (cache, nodes) =
            self.environment.cache.filter(|_| scope.branch.is_main && !scope.is_being_cached)?;
        Some((cache, *nodes.iter().find(|own| own.node == node)?))
    }

    /// The node's exact operator, over inputs that are evaluated as planned.
    pub fn operate(&self, node: NodeId, scope: &Scope) -> Result<Rows> {
        match &self.plan.dag[node] {
            Node::Aggregate(Aggregate {
                input,
                reduction: Reduction::PerSeries(window),
                intent,
            }) => window::reduce(self, *input, window, intent, scope),
            Node::Aggregate(aggregate) => group::reduce(self, aggregate, scope),
            Node::Map { input, function } => pointwise::map(self, *input, *function, scope),
            Node::Binary { operation, left, right } => {
                pointwise::with_scalar(self, *operation, *left, *right, scope)
            }
            Node::Join(join) => combine::join(self, join, scope),
            Node::Set { op, left, right, key } => {
                combine::set(*op, self.rows(*left, scope)?, self.rows(*right, scope)?, key, scope)
            }
            Node::Enrich(enrich) => combine::enrich(self, enrich, scope),
            Node::Distribution { input, statistic } => {
                distribution::measure(self, *input, statistic, scope)
            }
            Node::Relabel { input, target, value } => {
                relabel::relabel(self.rows(*input, scope)?, target, value, scope)
            }
            Node::Sort { input, by, descending } => {
                sort::sort(self.rows(*input, scope)?, by, *descending, scope)
            }
            Node::Absent { input, labels } => {
                group::absent(&self.rows(*input, scope)?, labels, scope)
            }
            Node::ToRow(input) => self.scalar(*input, scope).map(Rows::of_scalar),
            other => Err(ExecError::Misplaced(other.name())),
        }
    }

    /// Whether the node's groups come from cells, which mostly takes one core and shares no work
    /// with other nodes.
    pub(super) fn reads_grid(&self, node: NodeId, scope: &Scope) -> bool {
        let summary = self.plan.estimator(node).map(|estimator| &estimator.summary);
        !scope.is_exact && matches!(summary, Some(Summary::Grid(own)) if !own.is_by_series )
    }

    pub(super) fn is_shared(&self, node: NodeId) -> bool {
        self.traits[node.index()].readers > 1
    }

    /// Whether nothing is asked of the node's rows but whether there are any.
    pub(super) fn is_read_only_for_absence(&self, node: NodeId) -> bool {
        let is_absence =
            |reader: &Node| matches!(reader, Node::Absent { input, .. } if *input == node);
        self.traits[node.index()].readers == 1
            && self.plan.dag.iter().any(|(_, reader)| is_absence(reader))
    }

    pub fn scalar(&self, node: NodeId, scope: &Scope) -> Result<Scalar> {
        descend(node, scope, |scope| match self.plan.dag[node] {
            Node::Number(number) => Scalar::from_fn(scope, |_| number.0),
            Node::Time => Scalar::from_fn(scope, |step| scope.steps.time(step).as_seconds()),
            Node::ToScalar(input) => group::only_value(&self.rows(input, scope)?, scope),
            Node::Map { input, function: Function::Unary(op) } => {
                let input = self.scalar(input, scope)?;
                Scalar::from_fn(scope, |step| op.apply(input[step]))
            }
            Node::Binary { operation, left, right } => {
                let (left, right) = (self.scalar(left, scope)?, self.scalar(right, scope)?);
                Scalar::from_fn(scope, |step| operation.op.apply(left[step], right[step]))
            }
            ref other => Err(ExecError::Misplaced(other.name())),
        })
    }
}

/// Runs `evaluate` in the node's own scope.
fn descend<T: Send>(
    node: NodeId,
    outer: &Scope,
    evaluate: impl FnOnce(&Scope) -> Result<T> + Send,
) -> Result<T> {
    outer.check()?;
    let mut scope = outer.clone();
    (scope.node, scope.depth) = (node, outer.depth + 1);
    if !scope.depth.is_multiple_of(DEPTH_PER_STACK) {
        return evaluate(&scope);
    }
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().spawn_scoped(threads, || evaluate(&scope));
        let joined = thread.map_err(ExecError::NoThread)?.join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn find_traits(dag: &Dag) -> Vec<Traits> {
    let mut traits = vec![Traits::default(); dag.len()];
    for (id, node) in dag.iter() {
        let inputs = node.inputs();
        inputs.iter().for_each(|input| traits[input.index()].readers += 1);
        let all_timeless = |ids: &[NodeId]| ids.iter().all(|id| traits[id.index()].is_timeless);
        traits[id.index()].is_timeless = match (node, node.window()) {
            (Node::Time | Node::Map { function: Function::StepTime, .. }, _) => false,
            (Node::Aggregate(Aggregate { intent: Intent::Predict(_), .. }), _) => false,
            (Node::Enrich(enrich), _) => enrich.window.at.is_some() && all_timeless(&inputs),
            (_, Some(window)) => window.at.is_some() && all_timeless(&inputs[1..]),
            (_, None) => all_timeless(&inputs),
        };
    }
    traits
}
