//! The bound of an answer from panes.
//!
//! Most operators are monotonic. So the answer is least when each window is at one end of its
//! interval, and greatest when each is at the other. An operator that is not leaves no bound.

use foldhash::HashMap;

use super::{Findings, Lean};
use crate::exec::{ExecError, Outcome, Result, Table, Value};
use crate::ir::{Aggregate, BinaryOp, Dag, Function, Intent, Node, NodeId, Operation, Reduction};
use crate::ir::{SetOp, UnaryOp};

type ByWindow<T> = HashMap<NodeId, T>;

/// `run` gives the answer with some windows leaning, and what those found.
pub(super) fn of(
    dag: &Dag,
    answer: &Value,
    findings: &ByWindow<Findings>,
    run: impl Fn(ByWindow<Lean>) -> Result<(Outcome, ByWindow<Findings>)>,
) -> Result<Option<f64>> {
    let Some(Leaning { leans, needs_signs, .. }) = Leaning::of(dag, findings) else {
        return Ok(None);
    };
    let leaning = |lean: fn(Lean) -> Lean| {
        match run(leans.iter().map(|(&node, &own)| (node, lean(own))).collect()) {
            Ok((_, found)) if needs_signs && found.values().any(|own| own.has_negatives) => {
                Ok(None)
            }
            Ok((outcome, _)) => Ok(Some(outcome.value)),
            Err(error @ (ExecError::Interrupted(_) | ExecError::Read(_))) => Err(error),
            // Series that only may exist can collide, for one.
            Err(_) => Ok(None),
        }
    };
    let Some(high) = leaning(|own| own)? else { return Ok(None) };
    let Some(low) = leaning(Lean::reversed)? else { return Ok(None) };
    // A value that needs two doubtful series, which lean opposite ways, is in neither of those.
    let unsure = |lean| leans.iter().any(|(node, own)| *own == lean && findings[node].is_unsure);
    if unsure(Lean::Low) && unsure(Lean::High) {
        let most =
            leaning(|_| Lean::High)?.and_then(|most| worst([answer, &most, &most], |_| Some(0.0)));
        if most.is_none() {
            return Ok(None);
        }
    }
    Ok(worst([answer, &low, &high], error))
}

impl Lean {
    fn reversed(self) -> Self {
        if self == Self::Low { Self::High } else { Self::Low }
    }
}

/// How each inexact window must lean for the answer to be at its greatest.
struct Leaning<'a> {
    dag: &'a Dag,
    /// For each node, what the windows at and below it found.
    below: Vec<Findings>,
    /// For each node, whether it is never negative where no window is.
    is_unsigned: Vec<bool>,
    leans: ByWindow<Lean>,
    /// Whether that holds only if no window has a negative value.
    needs_signs: bool,
    visited: foldhash::HashSet<(NodeId, bool, bool)>,
}

impl<'a> Leaning<'a> {
    fn of(dag: &'a Dag, findings: &ByWindow<Findings>) -> Option<Self> {
        let (mut below, mut is_unsigned) = (Vec::<Findings>::new(), Vec::new());
        for (id, node) in dag.iter() {
            let own = findings.get(&id).copied().unwrap_or_default();
            below.push(
                node.inputs().iter().map(|input| below[input.index()]).fold(own, Findings::and),
            );
            is_unsigned.push(keeps_sign(node, |input| is_unsigned[input.index()]));
        }
        let (leans, needs_signs, visited) = Default::default();
        let mut leaning = Self { dag, below, is_unsigned, leans, needs_signs, visited };
        leaning.visit(dag.root(), Lean::High, false).map(|()| leaning)
    }

    /// Makes a node lean. In a total, a value that may not exist must not change the others.
    fn visit(&mut self, id: NodeId, lean: Lean, is_in_total: bool) -> Option<()> {
        let Findings { is_inexact, is_unsure, .. } = self.below[id.index()];
        if !is_inexact || !self.visited.insert((id, lean == Lean::High, is_in_total)) {
            return Some(());
        }
        let node = &self.dag[id];
        let is_inexact = |input: &NodeId| self.below[input.index()].is_inexact;
        let has_exact_parameters = !node.inputs().iter().skip(1).any(is_inexact);
        match *node {
            Node::Aggregate(Aggregate { input, ref intent, .. }) if has_exact_parameters => {
                if self.dag[input].selectors().is_some() {
                    return (*self.leans.entry(id).or_insert(lean) == lean).then_some(());
                }
                let is_total = match intent {
                    Intent::Sum | Intent::Max | Intent::Count | Intent::Present => true,
                    Intent::Min | Intent::Mean | Intent::Quantile(_) if !is_unsure => false,
                    Intent::First | Intent::Last if !is_unsure => false,
                    _ => return None,
                };
                if is_unsure && *intent == Intent::Sum {
                    self.rely_on_sign(input)?;
                }
                self.visit(input, lean, is_in_total || is_total)
            }
            Node::Relabel { input, .. }
            | Node::Sort { input, .. }
            | Node::Resample { input, .. } => self.visit(input, lean, is_in_total),
            Node::ToScalar(input) | Node::ToRow(input) if !is_unsure => {
                self.visit(input, lean, false)
            }
            Node::Map { input, function } if has_exact_parameters => match function {
                Function::Unary(UnaryOp::Negate) => self.oppose(input, lean, is_in_total),
                Function::Unary(UnaryOp::Ceil | UnaryOp::Floor) | Function::Clamp { .. } => {
                    self.visit(input, lean, is_in_total)
                }
                Function::Unary(UnaryOp::Abs | UnaryOp::Sqrt) => {
                    self.rely_on_sign(input).and(self.visit(input, lean, is_in_total))
                }
                _ => None,
            },
            Node::Set { op, left, right, .. } if op == SetOp::Or && !is_unsure => {
                self.visit(left, lean, is_in_total).and(self.visit(right, lean, is_in_total))
            }
            Node::Set { op, left, right, .. } if op != SetOp::Or && !is_inexact(&right) => {
                self.visit(left, lean, is_in_total)
            }
            Node::Binary { operation, left, right } => {
                self.operate(operation, (left, right), lean, is_in_total)
            }
            Node::Join(ref join) if join.fill_left.or(join.fill_right).is_none() => {
                self.operate(join.operation, (join.left, join.right), lean, is_in_total)
            }
            _ => None,
        }
    }

    fn operate(
        &mut self,
        operation: Operation,
        (left, right): (NodeId, NodeId),
        lean: Lean,
        is_in_total: bool,
    ) -> Option<()> {
        if matches!(operation.op, BinaryOp::Multiply | BinaryOp::Divide) {
            for (own, other) in [(left, right), (right, left)] {
                let is_divisor = own == right && operation.op == BinaryOp::Divide;
                if self.below[other.index()].is_inexact || is_divisor {
                    self.rely_on_sign(own)?;
                }
            }
        }
        self.visit(left, lean, is_in_total)?;
        match operation.op {
            BinaryOp::Add | BinaryOp::Multiply => self.visit(right, lean, is_in_total),
            BinaryOp::Subtract | BinaryOp::Divide => self.oppose(right, lean, is_in_total),
            _ => None,
        }
    }

    /// Makes a node lean the other way. Its doubtful values would then be missing from a total
    /// that is to be at its greatest.
    fn oppose(&mut self, id: NodeId, lean: Lean, is_in_total: bool) -> Option<()> {
        if is_in_total && self.below[id.index()].is_unsure {
            return None;
        }
        self.visit(id, lean.reversed(), is_in_total)
    }

    fn rely_on_sign(&mut self, id: NodeId) -> Option<()> {
        self.needs_signs = true;
        self.is_unsigned[id.index()].then_some(())
    }
}

/// Whether a node is never negative, given which of its inputs never are. Windows of stored samples
/// are checked as they run.
fn keeps_sign(node: &Node, is_unsigned: impl Fn(NodeId) -> bool) -> bool {
    use BinaryOp::{Add, Divide, Multiply};
    let of_operation = |operation: Operation, left, right| {
        operation.as_bool
            || (matches!(operation.op, Add | Multiply | Divide) || operation.is_filter())
                && is_unsigned(left)
                && is_unsigned(right)
    };
    match *node {
        Node::Number(number) => number.0 >= 0.0,
        Node::Aggregate(Aggregate { intent: Intent::Count | Intent::Present, .. }) => true,
        Node::Aggregate(Aggregate { input, ref reduction, ref intent }) => {
            let is_stored = matches!(reduction, Reduction::PerSeries(_)) && is_unsigned(input);
            match intent {
                Intent::Sum | Intent::Mean | Intent::Min | Intent::Max => is_unsigned(input),
                Intent::TopK(_) | Intent::BottomK(_) => is_unsigned(input),
                Intent::Latest | Intent::First | Intent::Last | Intent::Quantile(_) => is_stored,
                Intent::Rate | Intent::Increase | Intent::Changes | Intent::Resets => is_stored,
                _ => false,
            }
        }
        Node::Scan { .. } | Node::Union { .. } => true,
        Node::Relabel { input, .. }
        | Node::Sort { input, .. }
        | Node::Resample { input, .. }
        | Node::ToScalar(input)
        | Node::ToRow(input) => is_unsigned(input),
        Node::Set { op, left, right, .. } => {
            is_unsigned(left) && (op != SetOp::Or || is_unsigned(right))
        }
        Node::Binary { operation, left, right } => of_operation(operation, left, right),
        Node::Join(ref join) if join.fill_left.or(join.fill_right).is_none() => {
            of_operation(join.operation, join.left, join.right)
        }
        _ => false,
    }
}

/// How far a value may be from one between `low` and `high`, as a share of that.
fn error([value, low, high]: [f64; 3]) -> Option<f64> {
    if [low, high].iter().all(|&own| own == value || own.is_nan() && value.is_nan()) {
        return Some(0.0);
    }
    let [below, above] = [low, high].map(|end| ((value - end) / end).abs());
    let has_one_sign = low.signum() == high.signum();
    (has_one_sign && below.is_finite() && above.is_finite()).then(|| below.max(above))
}

/// The greatest that `error` gives for any point. None unless all have the same series and times.
fn worst(values: [&Value; 3], error: fn([f64; 3]) -> Option<f64>) -> Option<f64> {
    let tables = match values {
        [Value::Scalar(_, a), Value::Scalar(_, b), Value::Scalar(_, c)] => {
            return error([*a, *b, *c]);
        }
        [Value::Vector(a), Value::Vector(b), Value::Vector(c)] => [a, b, c],
        [Value::Matrix(a), Value::Matrix(b), Value::Matrix(c)] => [a, b, c],
        _ => return None,
    };
    let ([a, b, c], mut worst) = (tables, 0.0f64);
    let [first, second, third] = tables.map(by_labels);
    (first.len() == second.len() && first.len() == third.len()).then_some(())?;
    for ((&i, &j), &k) in first.iter().zip(&second).zip(&third) {
        let times = || a.floats(i).map(|(time, _)| time);
        let is_alike = |other: &Table, row| {
            a.labels(i).eq(other.labels(row))
                && times().eq(other.floats(row).map(|(time, _)| time))
                && a.histograms(i).eq(other.histograms(row))
        };
        (is_alike(b, j) && is_alike(c, k)).then_some(())?;
        for ((x, y), z) in a.floats(i).zip(b.floats(j)).zip(c.floats(k)) {
            worst = worst.max(error([x.1, y.1, z.1])?);
        }
    }
    Some(worst)
}

/// Its rows, which a sort by value may have put in another order.
fn by_labels(table: &Table) -> Vec<usize> {
    let mut rows = Vec::from_iter(0..table.len());
    rows.sort_by(|&a, &b| table.labels(a).cmp(table.labels(b)));
    rows
}
