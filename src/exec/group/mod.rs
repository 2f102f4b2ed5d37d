//! Reductions across series, at each step.

mod accumulate;
mod choose;
mod count_values;
mod quantile;
mod scatter;

pub(super) use accumulate::{conclude_histograms, presence};
pub(super) use choose::row_limits;
pub(super) use scatter::Scatter;

use accumulate::{Accumulated, Histograms, SmallGroups};

use super::notes::Remark;
use super::{
    Evaluator, ExecError, Frame, Groups, LabelTable, Place, Result, Row, Rows, Scalar, Scope,
};
use crate::ir::{Aggregate, Intent, NodeId};
use crate::kernel::{
    Accumulator, Count, Entropy, MISSING, Max, Mean, Min, Moments, Norm, Sum, is_missing,
};
use crate::model::Labels;

/// Groups of up to so many rows are read one by one at little loss of locality.
const SMALL_GROUP: usize = 4;
/// One group is read by one thread, so none of them may be much larger.
const LARGEST_SMALL_GROUP: u32 = 32;

pub(super) fn reduce(
    evaluator: &Evaluator<'_>,
    aggregate: &Aggregate,
    scope: &Scope,
) -> Result<Rows> {
    reduce_rows(evaluator, evaluator.rows(aggregate.input, scope)?, aggregate, scope)
}

/// [`reduce`], with these rows in place of the aggregate's input.
pub(super) fn reduce_rows(
    evaluator: &Evaluator<'_>,
    rows: Rows,
    aggregate: &Aggregate,
    scope: &Scope,
) -> Result<Rows> {
    use Histograms::{Averaged, Counted, Ignored, Summed};
    let Aggregate { reduction, intent, .. } = aggregate;
    if let Intent::CountValues(label) = intent {
        return count_values::count_values(rows, reduction, label, scope);
    }
    let (groups, labels) = rows.labels.reduced(reduction).grouped();
    let is_read_once = !evaluator.is_shared(scope.node);
    let input = Grouped { rows, groups, labels, is_read_once, scope };
    let scalar = |id: &NodeId| evaluator.scalar(*id, scope);
    match intent {
        Intent::Sum => input.accumulate(Summed, Sum::value),
        Intent::Mean => input.accumulate(Averaged, Mean::value),
        Intent::Count => input.accumulate(Counted, |count: &Count| count.0),
        Intent::Present => input.accumulate(Counted, |_: &Count| 1.0),
        Intent::Min => input.accumulate(Ignored("min"), |min: &Min| min.0),
        Intent::Max => input.accumulate(Ignored("max"), |max: &Max| max.0),
        Intent::Variance => input.accumulate(Ignored("stdvar"), Moments::variance),
        Intent::Stddev => {
            input.accumulate(Ignored("stddev"), |all: &Moments| all.variance().sqrt())
        }
        Intent::Entropy => {
            input.of_counts().accumulate(Ignored("frequency_entropy"), |all: &Entropy| all.bits)
        }
        Intent::L2 => input.of_counts().accumulate(Ignored("frequency_l2"), Norm::value),
        Intent::Quantile(quantile) => input.quantile(&scalar(quantile)?),
        Intent::TopK(k) | Intent::ApproximateTopK(k) => input.extremes::<true>(&scalar(k)?),
        Intent::BottomK(k) => input.extremes::<false>(&scalar(k)?),
        Intent::Limit(k) => input.limit(&scalar(k)?),
        Intent::LimitRatio(ratio) => choose::limit_ratio(&input.rows, scalar(ratio)?, scope),
        other => Err(ExecError::Misplaced(format!("{other:?}"))),
    }
}

struct Grouped<'a> {
    rows: Rows,
    groups: Groups,
    /// Of each group.
    labels: LabelTable,
    /// Whether only one operator reads the result.
    is_read_once: bool,
    scope: &'a Scope,
}

impl Grouped<'_> {
    fn accumulate<A: Accumulator + 'static>(
        self,
        histograms: Histograms,
        value: impl Fn(&A) -> f64 + Send + Sync + 'static,
    ) -> Result<Rows> {
        let Self { rows: input, groups, labels, is_read_once, scope } = self;
        let fold = Accumulated::new(histograms, value, &input.labels, scope);
        if is_read_once
            && input.len() <= SMALL_GROUP * groups.count
            && groups.sizes().iter().all(|&size| size <= LARGEST_SMALL_GROUP)
        {
            let cost = (input.cost() + scope.steps.count) * input.len() / groups.count.max(1);
            let source = SmallGroups { input: input.clone(), members: groups.members(), fold };
            return Ok(Rows::new(labels, cost, source).after(&input));
        }
        let (rows, working) = input.fold(&groups, &fold, scope)?;
        Frame::new(labels, rows, working, scope).map(Rows::from)
    }

    /// Fails on reading a value that cannot be a count.
    fn of_counts(self) -> Self {
        let labels = self.rows.labels.clone();
        let rows = self.rows.map(10 * self.scope.steps.count, move |index, row| {
            let is_bad =
                |value: &&f64| !is_missing(**value) && !(0.0..f64::INFINITY).contains(*value);
            match row.floats.iter().find(is_bad) {
                Some(&value) => Err(ExecError::BadCount { series: labels.labels(index), value }),
                None => Ok(()),
            }
        });
        Self { rows, ..self }
    }
}

/// Says that the aggregation with this name passes over the row's histograms, if it has any.
fn ignore_histograms(row: &Row, aggregation: &str, place: Place, scope: &Scope) {
    if !row.histograms.is_empty() {
        scope.note(place, Remark::IgnoredInGroup(aggregation));
    }
}

pub(super) fn absent(input: &Rows, labels: &Labels, scope: &Scope) -> Result<Rows> {
    let present = presence(input, &Groups::single(input.len()), scope)?;
    let rows = present.map(scope.steps.count, |_, row| {
        row.floats
            .iter_mut()
            .for_each(|value| *value = if is_missing(*value) { 1.0 } else { MISSING });
        Ok(())
    });
    Ok(rows.labelled(LabelTable::of_labels(std::slice::from_ref(labels))))
}

pub(super) fn only_value(input: &Rows, scope: &Scope) -> Result<Scalar> {
    let fold = Accumulated::new(Histograms::Dropped, |only: &Only| only.0, &input.labels, scope);
    let (rows, _held) = input.fold(&Groups::single(input.len()), &fold, scope)?;
    Scalar::from_fn(scope, |step| {
        Some(rows[0].float(step)).filter(|&v| !is_missing(v)).unwrap_or(f64::NAN)
    })
}

/// A value, or NaN once there have been two.
#[derive(Clone, Copy)]
struct Only(f64);

impl Accumulator for Only {
    const EMPTY: Self = Self(MISSING);

    fn is_empty(&self) -> bool {
        is_missing(self.0)
    }

    #[inline(always)]
    fn push(&mut self, value: f64) {
        self.0 = if self.is_empty() { value } else { f64::NAN };
    }

    fn merge(&mut self, other: &Self) {
        if !other.is_empty() {
            self.push(other.0);
        }
    }
}
