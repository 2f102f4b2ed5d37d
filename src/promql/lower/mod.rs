//! Builds the IR from a tree that has passed its type check.

mod call;

use super::Context;
use super::error::{Fault, Lines, Result};
use super::syntax::{
    At, Binary, Extension, Head, Operator, Selector, Shift, Subquery, Term, Text, Tree,
};
use crate::ir::{
    Aggregate, Cardinality, Dag, Edges, Float, Function, Intent, Join, Key, Node, NodeId,
    Operation, Reduction, Type, UnaryOp, Window,
};
use crate::model::{Millis, normalised};

/// As many as the samples that Prometheus lets a query hold. One series would fill 400 MB.
const MAX_SUBQUERY_STEPS: usize = 50_000_000;

/// An expression's value. All but the first kind enter the DAG only once their use is known.
#[derive(Clone, Copy)]
enum Value<'t> {
    Node(NodeId),
    Number(f64),
    Text(&'t Text<'t>),
    Instant(&'t Selector<'t>, Window),
    Range(&'t Selector<'t>, Window),
    Subquery(NodeId, Window),
}

#[derive(Clone, Copy)]
struct Operand<'t> {
    value: Value<'t>,
    /// Where it starts, with and without any parentheses around it.
    outer: usize,
    inner: usize,
    /// The offset and `@` of its first selector.
    first_window: Option<Window>,
}

struct Builder<'c> {
    dag: Dag,
    lines: Lines,
    context: &'c Context,
}

pub(super) fn lower(tree: &Tree<'_>, text: &str, context: &Context) -> Result<Dag> {
    let mut builder = Builder { dag: Dag::default(), lines: Lines::of(text), context };
    let root = tree.fold(|term, operands| builder.term(term, &operands))?;
    builder.node(&root);
    check_subqueries(&builder.dag, context)?;
    Ok(builder.dag)
}

impl Builder<'_> {
    fn term<'t>(&mut self, term: &'t Term<'t>, operands: &[Operand<'t>]) -> Result<Operand<'t>> {
        let outer = if let Head::Binary(_) = term.head { operands[0].outer } else { term.offset };
        let inner = if let Head::Parentheses = term.head { operands[0].inner } else { outer };
        let value = match &term.head {
            Head::Number { value, .. } => Value::Number(*value),
            Head::Text(text) => Value::Text(text),
            Head::Selector(selector) => self.selector(selector)?,
            Head::Parentheses => operands[0].value,
            Head::Sign { is_minus } => self.sign(*is_minus, &operands[0], outer),
            Head::Binary(binary) => self.binary(binary, &operands[0], &operands[1]),
            Head::Call { function, grouping } => self.call(function, grouping, operands, outer)?,
        };
        let first_window = match value {
            Value::Instant(_, window) | Value::Range(_, window) => Some(window),
            _ => operands.iter().find_map(|operand| operand.first_window),
        };
        let operand = Operand { value, outer, inner, first_window };
        match &term.subquery {
            Some(subquery) => {
                Ok(Operand { value: self.subquery(subquery, &operand)?, inner: outer, ..operand })
            }
            None => Ok(operand),
        }
    }

    fn selector<'t>(&self, selector: &'t Selector<'t>) -> Result<Value<'t>> {
        let lookback = self.context.lookback;
        let range =
            selector.range.as_ref().map(|range| range.positive(self.context)).transpose()?;
        let edges = match selector.extension {
            Some(Extension::Smoothed) => Edges::Smoothed(lookback),
            Some(Extension::Anchored) if range.is_some() => Edges::Anchored(lookback),
            _ => Edges::Plain,
        };
        let window = Window { edges, ..self.window(range.unwrap_or(lookback), &selector.shift)? };
        Ok(if range.is_some() {
            Value::Range(selector, window)
        } else {
            Value::Instant(selector, window)
        })
    }

    fn subquery<'t>(&mut self, subquery: &Subquery<'_>, input: &Operand<'t>) -> Result<Value<'t>> {
        let window = self.window(subquery.range.positive(self.context)?, &subquery.shift)?;
        let step = subquery.step.as_ref().map(|step| step.positive(self.context)).transpose()?;
        let interval =
            step.filter(|&step| step > Millis::ZERO).unwrap_or(self.context.subquery_step);
        let node = Node::Resample { input: self.node(input), interval };
        Ok(Value::Subquery(self.add(node, input.outer), window))
    }

    fn window(&self, width: Millis, shift: &Shift<'_>) -> Result<Window> {
        let offset = shift.offset.as_ref().map(|offset| offset.signed(self.context)).transpose()?;
        let at = shift.at.map(|at| match at {
            At::Time(time) => time,
            At::Start => self.context.steps.start,
            At::End => self.context.end,
        });
        Ok(Window { offset: offset.unwrap_or_default(), at, ..Window::new(width) })
    }

    fn sign<'t>(&mut self, is_minus: bool, input: &Operand<'t>, offset: usize) -> Value<'t> {
        match (input.value, is_minus) {
            (Value::Number(value), _) => Value::Number(if is_minus { -value } else { value }),
            (_, false) => Value::Node(self.node(input)),
            (_, true) => {
                let node = self.map(input, Function::Unary(UnaryOp::Negate));
                Value::Node(self.add(node, offset))
            }
        }
    }

    fn binary<'t>(
        &mut self,
        binary: &Binary,
        left: &Operand<'t>,
        right: &Operand<'t>,
    ) -> Value<'t> {
        if let (Operator::Values(op), Value::Number(left), Value::Number(right)) =
            (binary.operator, left.value, right.value)
            && !op.is_trim()
        {
            return Value::Number(op.apply(left, right));
        }
        let (offset, left, right) = (left.outer, self.node(left), self.node(right));
        let key = match &binary.key {
            Key::On(names) => Key::On(label_set(names)),
            Key::Ignoring(names) => Key::Ignoring(label_set(names)),
        };
        let node = match binary.operator {
            Operator::Sets(op) => Node::Set { op, left, right, key },
            Operator::Values(op) => {
                let operation = Operation { op, as_bool: binary.as_bool };
                if [left, right].iter().any(|&side| self.dag.type_of(side) == Type::Scalar) {
                    Node::Binary { operation, left, right }
                } else {
                    let cardinality = match &binary.cardinality {
                        Cardinality::OneToOne => Cardinality::OneToOne,
                        Cardinality::ManyToOne(names) => Cardinality::ManyToOne(label_set(names)),
                        Cardinality::OneToMany(names) => Cardinality::OneToMany(label_set(names)),
                    };
                    let [fill_left, fill_right] =
                        [binary.fill_left, binary.fill_right].map(|fill| fill.map(Float));
                    Node::Join(Box::new(Join {
                        operation,
                        left,
                        right,
                        key,
                        cardinality,
                        fill_left,
                        fill_right,
                    }))
                }
            }
        };
        Value::Node(self.add(node, offset))
    }

    /// Puts an operand into the DAG as a value in its own right.
    fn node(&mut self, operand: &Operand<'_>) -> NodeId {
        let node = match operand.value {
            Value::Node(id) => return id,
            Value::Number(value) => Node::number(value),
            Value::Text(text) => Node::Text(text.value.clone()),
            Value::Instant(..) => self.per_series(operand, Intent::Latest),
            Value::Range(..) | Value::Subquery(..) => {
                let (input, window) = self.samples(operand);
                Node::Slice { input, window }
            }
        };
        self.add(node, operand.inner)
    }

    /// The samples of a selector or a subquery, and the window through which it reads them.
    fn samples(&mut self, operand: &Operand<'_>) -> (NodeId, Window) {
        match operand.value {
            Value::Subquery(samples, window) => (samples, window),
            Value::Instant(selector, window) | Value::Range(selector, window) => {
                let scan = Node::Scan { matchers: normalised(&selector.matchers) };
                (self.add(scan, operand.inner), window)
            }
            _ => unreachable!("the type check lets only selectors and subqueries be ranges"),
        }
    }

    fn per_series(&mut self, operand: &Operand<'_>, intent: Intent) -> Node {
        let (input, window) = self.samples(operand);
        Node::Aggregate(Aggregate { input, reduction: Reduction::PerSeries(window), intent })
    }

    fn map(&mut self, input: &Operand<'_>, function: Function) -> Node {
        Node::Map { input: self.node(input), function }
    }

    fn add(&mut self, node: Node, offset: usize) -> NodeId {
        self.dag.add_at(node, self.lines.position(offset))
    }
}

fn label_set(names: &[String]) -> Vec<String> {
    let mut names = names.to_vec();
    names.sort();
    names.dedup();
    names
}

fn check_subqueries(dag: &Dag, context: &Context) -> Result<()> {
    let mut pending = vec![(dag.root(), context.steps)];
    while let Some((id, steps)) = pending.pop() {
        if steps.count > MAX_SUBQUERY_STEPS.max(context.steps.count) {
            return Err(Fault::execution(format!(
                "a subquery has {} steps, and the limit is {MAX_SUBQUERY_STEPS}: shorten its range or widen its step",
                steps.count
            )));
        }
        pending.extend(dag.operands(id, steps));
    }
    Ok(())
}
