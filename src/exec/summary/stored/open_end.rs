//! The extremes of the samples after the last closed pane, which complete those that grids know.

use crate::exec::{Evaluator, ExecError, Frame, Result, Scope, group, window};
use crate::grid::{GroupReading, OpenEnd, Question, Statistic};
use crate::ir::{Aggregate, Node, NodeId, Reduction, Window};
use crate::kernel::{Accumulator, Extreme};
use crate::model::{Labels, TimeRange};

/// The aggregate at `node`, at the open steps and with their narrower windows.
pub(super) fn evaluate(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    open: &OpenEnd,
    scope: &Scope,
) -> Result<Frame> {
    let (dag, scope) =
        (&evaluator.plan.dag, &scope.exact().at(scope.steps.slice(open.steps.clone())));
    let misplaced = || ExecError::Misplaced(dag[node].name());
    let Node::Aggregate(across) = &dag[node] else { return Err(misplaced()) };
    let Node::Aggregate(Aggregate { input, reduction: Reduction::PerSeries(window), intent }) =
        &dag[across.input]
    else {
        return Err(misplaced());
    };
    let mut inner = scope.clone();
    inner.node = across.input;
    let window = Window { width: open.width, ..*window };
    let series = evaluator.series(*input, &window, &inner)?;
    let rows = window::read(series, &window, intent.clone(), &inner).drop_name_of_series(&inner)?;
    group::reduce_rows(evaluator, rows, across, scope)?.materialise(scope)
}

/// The error of a value that the grid gave bounds that of the result too.
pub(super) fn merge(
    open: &Frame,
    question: &Question<'_>,
    reading: &mut GroupReading,
    scope: &Scope,
) -> Result<()> {
    fn extreme<const GREATEST: bool>(a: f64, b: f64) -> f64 {
        let mut both = Extreme::<GREATEST>(a);
        both.merge(&Extreme(b));
        both.0
    }
    let is_greatest = question.statistic == Statistic::WindowExtreme { is_greatest: true };
    let extreme = if is_greatest { extreme::<true> } else { extreme::<false> };
    let steps = scope.steps.within(TimeRange::new(open.steps.start, open.steps.last()));
    let rows = reading.rows.iter().enumerate().map(|(index, row)| (row.labels.clone(), index));
    let known = foldhash::HashMap::<Labels, usize>::from_iter(rows);
    for (index, own) in open.rows.iter().enumerate() {
        let labels = open.labels.labels(index);
        let row = match known.get(&labels) {
            Some(&row) => &mut reading.rows[row],
            None => reading.add_row(labels)?,
        };
        for (at, value) in row.values[steps.clone()].iter_mut().enumerate() {
            *value = extreme(*value, own.float(at));
        }
    }
    Ok(())
}
