//! What each exact operator does to the errors of its inputs. Certification reads this from the
//! root down, to hand out errors; the validator and the reply read it upwards, to add them up.

use smallvec::SmallVec;

use super::{Bound, Measure};
use crate::ir::{
    Aggregate, BinaryOp, Dag, Function, Intent, Node, NodeId, SetOp, SortKey, Type, UnaryOp,
};

pub(super) struct Propagation {
    pub law: Law,
    /// The inputs whose errors reach the result by that law. The others must be exact, except:
    pub carriers: SmallVec<[NodeId; 2]>,
    /// The input of which it only matters where it has values.
    pub ignored: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Law {
    /// Values pass unchanged, so an error in rank or of a total keeps its meaning.
    Verbatim,
    /// The result is off by no more than the worst carrier.
    Worst(Blend),
    /// An outermost `topk`, which may swap series that are nearly level.
    Ranking,
    Product,
    Ratio,
    Power(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Blend {
    /// A result draws on any number of values, whose chances of failure would add up.
    pub of_many: bool,
    /// Values are added, so the law holds only if all have one sign. That is checked as they run.
    pub needs_one_sign: bool,
}

const PICK: Law = Law::Worst(Blend { of_many: false, needs_one_sign: false });
const EXTREME: Law = Law::Worst(Blend { of_many: true, needs_one_sign: false });
const ADD: Law = Law::Worst(Blend { of_many: false, needs_one_sign: true });
const SUM: Law = Law::Worst(Blend { of_many: true, needs_one_sign: true });

impl Propagation {
    pub fn of(dag: &Dag, id: NodeId) -> Self {
        match dag[id] {
            Node::Relabel { input, .. } | Node::Sort { input, by: SortKey::Labels(_), .. } => {
                Self::new(Law::Verbatim, &[input])
            }
            Node::Sort { input, .. }
            | Node::Resample { input, .. }
            | Node::Slice { input, .. }
            | Node::ToScalar(input)
            | Node::ToRow(input) => Self::new(PICK, &[input]),
            Node::Enrich(ref enrich) => Self::new(PICK, &[enrich.input]),
            Node::Absent { input, .. } => Self::none().ignoring(input),
            Node::Set { op: SetOp::Or, left, right, .. } => Self::new(PICK, &[left, right]),
            Node::Set { left, right, .. } => Self::new(PICK, &[left]).ignoring(right),
            Node::Map { input, function } => Self::of_function(input, function),
            Node::Binary { operation, left, right } => Self::of_op(dag, operation.op, left, right),
            Node::Join(ref join) if join.fill_left.or(join.fill_right).is_none() => {
                Self::of_op(dag, join.operation.op, join.left, join.right)
            }
            Node::Aggregate(ref aggregate) => Self::of_aggregate(aggregate, id == dag.root()),
            _ => Self::none(),
        }
    }

    fn of_function(input: NodeId, function: Function) -> Self {
        use UnaryOp::{Abs, Degrees, Negate, Radians, Sqrt};
        match function {
            Function::Unary(Negate | Abs | Degrees | Radians) | Function::Clamp { .. } => {
                Self::new(PICK, &[input])
            }
            Function::Unary(Sqrt) => Self::new(Law::Power(0.5), &[input]),
            _ => Self::none(),
        }
    }

    fn of_op(dag: &Dag, op: BinaryOp, left: NodeId, right: NodeId) -> Self {
        let shows_signs = |id| dag.type_of(id) == Type::Rows || dag.constant(id).is_some();
        match (op, dag.constant(right)) {
            (BinaryOp::Multiply, _) => Self::new(Law::Product, &[left, right]),
            (BinaryOp::Divide, _) => Self::new(Law::Ratio, &[left, right]),
            (BinaryOp::Min | BinaryOp::Max, _) => Self::new(PICK, &[left, right]),
            (BinaryOp::Add, _) if shows_signs(left) && shows_signs(right) => {
                Self::new(ADD, &[left, right])
            }
            (BinaryOp::Power, Some(power)) if power.is_normal() => {
                Self::new(Law::Power(power), &[left])
            }
            _ => Self::none(),
        }
    }

    fn of_aggregate(&Aggregate { input, ref intent, .. }: &Aggregate, is_root: bool) -> Self {
        match intent {
            Intent::Sum | Intent::Mean | Intent::Quantile(_) => Self::new(SUM, &[input]),
            Intent::Min | Intent::Max => Self::new(EXTREME, &[input]),
            Intent::First | Intent::Last => Self::new(PICK, &[input]),
            Intent::Count | Intent::Present => Self::none().ignoring(input),
            Intent::TopK(_) | Intent::ApproximateTopK(_) | Intent::BottomK(_) if is_root => {
                Self::new(Law::Ranking, &[input])
            }
            _ => Self::none(),
        }
    }

    fn new(law: Law, carriers: &[NodeId]) -> Self {
        Self { law, carriers: carriers.into(), ignored: None }
    }

    fn none() -> Self {
        Self::new(PICK, &[])
    }

    fn ignoring(self, input: NodeId) -> Self {
        Self { ignored: Some(input), ..self }
    }

    pub fn needs_one_sign(&self) -> bool {
        matches!(self.law, Law::Worst(Blend { needs_one_sign: true, .. }))
    }

    /// Whether the errors of two carriers add up.
    pub fn splits_error(&self) -> bool {
        matches!(self.law, Law::Product | Law::Ratio)
    }

    fn is_of_many(&self) -> bool {
        matches!(self.law, Law::Ranking | Law::Worst(Blend { of_many: true, .. }))
    }

    /// What the carrier at this index may have, if `sharers` of them are approximate and the
    /// result may have `allowed`.
    pub fn hand_down(&self, allowed: Bound, carrier: usize, sharers: usize) -> Bound {
        let whole = allowed.error;
        let error = match self.law {
            Law::Verbatim => return allowed,
            Law::Product | Law::Ratio if sharers > 1 => whole / (2.0 + whole),
            Law::Ratio if carrier == 1 => whole / (1.0 + whole),
            // Then two values that trade places are within twice the error of each other.
            Law::Ranking => whole / (1.0 + whole),
            Law::Power(power) => raised(whole, power.recip()).into_iter().fold(whole, f64::min),
            Law::Worst(_) | Law::Product | Law::Ratio => whole,
        };
        let failure = if self.is_of_many() { 0.0 } else { allowed.failure / sharers as f64 };
        Bound { measure: Measure::Value, error, failure }
    }

    /// The bound of the result of `node`, given those of the nodes before it.
    pub fn compose(&self, node: &Node, bounds: &[Bound]) -> Bound {
        let is_harmless = |input: &NodeId| {
            let bound = bounds[input.index()];
            bound.is_exact()
                || bound.is_proven() && self.ignored == Some(*input)
                || self.carriers.contains(input) && self.can_carry(bound)
        };
        if !node.inputs().iter().all(is_harmless) {
            return Bound::UNPROVEN;
        }
        let carried =
            |index| self.carriers.get(index).map_or(Bound::EXACT, |id: &NodeId| bounds[id.index()]);
        let (left, right) = (carried(0), carried(1));
        let error = match self.law {
            Law::Verbatim => return left,
            Law::Worst(_) | Law::Ranking => left.error.max(right.error),
            Law::Product => left.error + right.error + left.error * right.error,
            Law::Ratio => (left.error + right.error) / (1.0 - right.error),
            Law::Power(power) => raised(left.error, power).into_iter().fold(0.0, f64::max),
        };
        Bound { measure: Measure::Value, error, failure: left.failure + right.failure }
    }

    fn can_carry(&self, bound: Bound) -> bool {
        let keeps_sign = bound.measure == Measure::Value && bound.error < 1.0;
        self.law == Law::Verbatim || keeps_sign && (bound.failure == 0.0 || !self.is_of_many())
    }
}

/// How far `1 - error` and `1 + error` are from 1 once raised to `power`.
fn raised(error: f64, power: f64) -> [f64; 2] {
    [-error, error].map(|error| (error.ln_1p() * power).exp_m1().abs())
}

/// Whether an error in the node's own values could change which series it gives, where the
/// contract forbids that.
pub(super) fn must_pick_exactly(dag: &Dag, id: NodeId) -> bool {
    use Intent::{ApproximateTopK, BottomK, FrequentValues, TopK};
    let Node::Aggregate(Aggregate { intent, .. }) = &dag[id] else { return false };
    id != dag.root()
        && matches!(intent, TopK(_) | ApproximateTopK(_) | BottomK(_) | FrequentValues(_))
}
