//! Functions and operators that work on one value at a time.

use std::sync::Arc;

use super::notes::Remark;
use super::rows::Point;
use super::scope::Detail;
use super::{Evaluator, Place, Result, Row, Rows, Scope};
use crate::ir::{BinaryOp, Function, HistogramField, NodeId, Operation, Type, UnaryOp};
use crate::kernel::{MISSING, histogram, map_row, zip_rows};
use crate::model::histogram::ResetHint;
use crate::model::{Histogram, METRIC_NAME};

/// Nanoseconds for each step: less for arithmetic, more for logarithms and the like.
const COST_PER_STEP: usize = 2;

pub(super) fn map(
    evaluator: &Evaluator<'_>,
    input: NodeId,
    function: Function,
    scope: &Scope,
) -> Result<Rows> {
    if let Function::Histogram(field) = function {
        return histogram_field(evaluator, input, field, scope);
    }
    let (rows, steps) = (evaluator.rows(input, scope)?, scope.steps);
    let change: Box<dyn Fn(&mut Row) + Send + Sync> = match function {
        Function::Unary(UnaryOp::Negate) => Box::new(|row| {
            UnaryOp::Negate.apply_to_row(&mut row.floats);
            row.histograms
                .iter_mut()
                .for_each(|(_, histogram)| Arc::make_mut(histogram).scale(-1.0));
        }),
        Function::Unary(op) => of_floats(move |floats| op.apply_to_row(floats)),
        Function::Round(multiple) => {
            let multiples = evaluator.scalar(multiple, scope)?;
            // Dividing by the inverse errs less than multiplying by a multiple such as 0.1.
            let round = |value: f64, multiple: f64| {
                (value * multiple.recip() + 0.5).floor() / multiple.recip()
            };
            of_floats(move |floats| zip_rows(floats, &multiples, round))
        }
        Function::Clamp { min, max } => {
            let (min, max) = (evaluator.scalar(min, scope)?, evaluator.scalar(max, scope)?);
            of_floats(move |floats| {
                BinaryOp::Min.apply_to_rows(floats, &max, false);
                BinaryOp::Max.apply_to_rows(floats, &min, false);
                let (min, max) = (&min[..floats.len()], &max[..floats.len()]);
                map_row(floats, |value, step| if max[step] < min[step] { MISSING } else { value });
            })
        }
        Function::StepTime | Function::Histogram(_) => Box::new(move |row| {
            row.flatten(|_| 0.0);
            map_row(&mut row.floats, |_, step| steps.time(step).as_seconds());
        }),
    };
    let changed = rows.map(COST_PER_STEP * steps.count, move |_, row| {
        change(row);
        Ok(())
    });
    changed.drop_name(scope)
}

fn of_floats(
    change: impl Fn(&mut [f64]) + Send + Sync + 'static,
) -> Box<dyn Fn(&mut Row) + Send + Sync> {
    Box::new(move |row| {
        row.histograms.clear();
        change(&mut row.floats);
    })
}

fn histogram_field(
    evaluator: &Evaluator<'_>,
    input: NodeId,
    field: HistogramField,
    scope: &Scope,
) -> Result<Rows> {
    let (detail, value): (_, fn(&Histogram) -> f64) = match field {
        HistogramField::Count => (Detail::Totals, |h| h.count),
        HistogramField::Sum => (Detail::Totals, |h| h.sum),
        HistogramField::Mean => (Detail::Totals, |h| h.sum / h.count),
        HistogramField::Variance => (Detail::Buckets, histogram::variance),
        HistogramField::Stddev => (Detail::Buckets, |h| histogram::variance(h).sqrt()),
    };
    let rows = evaluator.rows(input, &scope.needing(detail))?;
    let fields = rows.map(COST_PER_STEP * scope.steps.count, move |_, row| {
        row.floats.fill(MISSING);
        row.flatten(value);
        Ok(())
    });
    fields.drop_metadata(&[METRIC_NAME], scope)
}

/// An operator between rows and a scalar, on either side.
pub(super) fn with_scalar(
    evaluator: &Evaluator<'_>,
    operation: Operation,
    left: NodeId,
    right: NodeId,
    scope: &Scope,
) -> Result<Rows> {
    let is_right = evaluator.plan.dag.type_of(left) == Type::Scalar;
    let (rows, scalar) = if is_right { (right, left) } else { (left, right) };
    let rows = evaluator.rows(rows, &scope.for_operands_of(operation))?;
    let scalar = evaluator.scalar(scalar, scope)?;
    let operator = Operator { operation, is_right, keeps_own: true, scope: scope.clone() };
    let rows = rows.map(COST_PER_STEP * scope.steps.count, move |_, row| {
        operator.apply(row, &scalar, &[]);
        Ok(())
    });
    if operation.is_filter() || operation.op.is_trim() { Ok(rows) } else { rows.drop_name(scope) }
}

impl Scope {
    pub(super) fn for_operands_of(&self, operation: Operation) -> Self {
        self.needing(if operation.op.is_trim() { Detail::Buckets } else { self.detail })
    }
}

/// A binary operator as one of its operands sees it.
pub(super) struct Operator {
    pub operation: Operation,
    /// Whether that operand is the right one.
    pub is_right: bool,
    /// Whether a filter keeps that operand's value, rather than the left one's.
    pub keeps_own: bool,
    pub scope: Scope,
}

impl Operator {
    /// Replaces the row by the results with the other operand's floats and histograms.
    pub fn apply(&self, row: &mut Row, floats: &[f64], histograms: &[(usize, Arc<Histogram>)]) {
        let Operation { op, .. } = self.operation;
        // The vector loops below know only floats, so all else is worked out first.
        let mut steps =
            Vec::from_iter(row.histograms.iter().chain(histograms).map(|(step, _)| *step));
        steps.extend(if op.is_trim() { 0..floats.len() } else { 0..0 });
        steps.sort_unstable();
        steps.dedup();
        let special = Vec::from_iter(steps.into_iter().map(|step| {
            let operands = row.get(step).zip(Point::at(step, floats, histograms));
            (
                step,
                operands.and_then(|(own, other)| match self.is_right {
                    true => self.apply_to_points(other, own),
                    false => self.apply_to_points(own, other),
                }),
            )
        }));
        if !self.operation.is_filter() {
            op.apply_to_rows(&mut row.floats, floats, self.is_right);
        } else {
            op.filter_row(&mut row.floats, floats, self.is_right);
            if self.is_right && !self.keeps_own {
                zip_rows(&mut row.floats, floats, |_, left| left);
            }
        }
        row.histograms.clear();
        special.into_iter().for_each(|(step, point)| row.set(step, point));
    }

    fn apply_to_points(&self, left: Point, right: Point) -> Option<Point> {
        use {BinaryOp::*, Point::Float, Point::Histogram as Native};
        let op = self.operation.op;
        let changed = |mut histogram: Arc<Histogram>, change: &dyn Fn(&mut Histogram)| {
            change(Arc::make_mut(&mut histogram));
            Arc::make_mut(&mut histogram).compact();
            Some(Native(histogram))
        };
        match (left, op, right) {
            (Native(h), Multiply, Float(x)) | (Float(x), Multiply, Native(h)) => {
                changed(h, &|h| h.scale(x))
            }
            (Native(h), Divide, Float(x)) => changed(h, &|h| h.divide(x)),
            (Native(h), TrimUpper, Float(x)) => changed(h, &|h| h.trim_above(x)),
            (Native(h), TrimLower, Float(x)) => changed(h, &|h| h.trim_below(x)),
            (Native(left), Add | Subtract, Native(right)) => {
                self.add(Arc::unwrap_or_clone(left), &right)
            }
            (Native(left), Equal | NotEqual, Native(right)) => {
                let holds = left.same_as(&right) == (op == Equal);
                if self.operation.as_bool {
                    Some(Float(holds.into()))
                } else {
                    holds.then_some(Native(left))
                }
            }
            (left, _, right) => {
                let [left, right] = [left, right]
                    .map(|point| if let Float(_) = point { "float" } else { "histogram" });
                self.scope.note(Place::Whole, Remark::BadOperands { left, op: op.symbol(), right });
                None
            }
        }
    }

    fn add(&self, mut total: Histogram, right: &Histogram) -> Option<Point> {
        let op = self.operation.op;
        let (outcome, name) = match op {
            BinaryOp::Add => (total.add(right), "addition"),
            _ => (total.sub(right), "subtraction"),
        };
        let (remark, is_kept) = match outcome {
            Err(_) => (Some(Remark::MixedSchemasInOperator(op.symbol())), false),
            Ok(met) if met.hints_collide => (Some(Remark::ResetsCollide(name)), false),
            Ok(met) => (met.bounds_reconciled.then_some(Remark::BoundsReconciled(name)), true),
        };
        remark.into_iter().for_each(|remark| self.scope.note(Place::Whole, remark));
        if op == BinaryOp::Subtract {
            total.reset_hint = ResetHint::Gauge;
        }
        total.compact();
        is_kept.then(|| Point::Histogram(Arc::new(total)))
    }
}
