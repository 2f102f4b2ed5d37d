//! Recorded grids: computing their cells, and answering from those.

use super::Served;
use crate::exec::steps::{exactly, splice};
use crate::exec::{Environment, Evaluator, Frame, LabelTable, Result, Scope};
use crate::exec::{group, remarks};
use crate::grid::{Cells, RecordedCover, Refusal};
use crate::ir::{Aggregate, NodeId};
use crate::plan::Plan;

pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    cover: &RecordedCover,
    scope: &Scope,
) -> Result<Served> {
    let reading = cover.read(scope.steps, scope.budget())?;
    let mut is_lacking = vec![true; scope.steps.count];
    reading.known.iter().for_each(|run| is_lacking[run.clone()].fill(false));
    let Cells { labels, values, samples, remarks } = &reading.cells;
    remarks::repeat(&evaluator.plan.dag, node, remarks, scope);
    let cells = Frame::of_spans(LabelTable::of_labels(labels), values, scope)?;
    let (reduction, intent) = cover.query.rollup();
    let rollup = Aggregate { input: node, reduction, intent };
    let mut parts =
        vec![(scope.steps, group::reduce_rows(evaluator, cells.into(), &rollup, scope)?)];
    parts.extend(exactly(evaluator, node, &mut is_lacking, scope)?);
    Ok(Served { rows: splice(parts, scope), bound: Some(0.0), samples: *samples })
}

/// Runs the exact plan of a recorded grid's form.
pub fn record(plan: &Plan, environment: Environment<'_>) -> Result<Cells, Refusal> {
    let (evaluator, scope) = (Evaluator::new(plan, environment), Scope::new(plan, &environment));
    let frame = evaluator.rows(plan.dag.root(), &scope).and_then(|rows| rows.materialise(&scope));
    let frame = frame.map_err(|_| Refusal::Failed)?;
    if frame.has_histograms() {
        return Err(Refusal::Histograms);
    }
    let remarks = remarks::of(&plan.dag, plan.dag.root(), &scope).ok_or(Refusal::Notes)?;
    let rows = frame.rows.iter().enumerate().filter(|(_, row)| !row.is_empty());
    let cells =
        rows.map(|(at, row)| (frame.labels.labels(at), (row.span().start, row.floats().into())));
    let (labels, values) = cells.unzip();
    Ok(Cells { labels, values, samples: scope.samples_read(), remarks })
}
