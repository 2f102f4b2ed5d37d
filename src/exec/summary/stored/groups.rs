//! Aggregates across series, from cells.

use std::ops::Range;

use super::{Served, remark_on_name};
use crate::exec::parallel::side_by_side;
use crate::exec::steps::{Part, RUN_OVERHEAD, exactly, runs, splice};
use crate::exec::{Evaluator, Frame, LabelTable, Result, Scope};
use crate::grid::{Found, GroupRow, Question};
use crate::ir::NodeId;
use crate::kernel::{MISSING, is_missing};
use crate::model::{Matcher, Steps};

/// A selection for one group costs about this share of evaluating all groups.
const SELECTION_SHARE: f64 = 0.01;
/// Whole steps are cached and single groups are not, which is worth paying this much more for.
const WORTH_CACHING: f64 = 2.0;
/// Nanoseconds.
const WORTH_A_THREAD: f64 = 100_000.0;

pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    (question, found): (&Question<'_>, &Found),
    allowed: f64,
    scope: &Scope,
) -> Result<Served> {
    let (environment, steps) = (evaluator.environment, scope.steps);
    let limits = (environment.budget, environment.cancel);
    let Some(cover) = found.group_cover(environment.store, question, steps) else {
        return super::exactly(evaluator, node, scope);
    };
    let (grids, mut is_exact) = (environment.grids, cover.is_lacking.clone());
    // Reading most grids takes one core.
    let (reading, exact) = side_by_side(
        cover.cost > WORTH_A_THREAD && is_exact.contains(&true),
        || grids.read_groups(environment.store, (question, found), (&cover, allowed), limits),
        || exactly(evaluator, node, &mut is_exact, scope),
    );
    let (mut reading, mut exact) = (reading?, exact?);
    scope.count_samples(reading.raw_samples);

    let mut is_wanted = Vec::from_iter(reading.steps.iter().map(Option::is_none));
    is_wanted.iter_mut().zip(&is_exact).for_each(|(wanted, answered)| *wanted &= !answered);
    reading.rows.iter_mut().for_each(|row| row.missed.retain(|&step| !is_exact[step]));
    if is_cheaper_by_step(&reading.rows, &is_wanted, steps) {
        reading.rows.iter().flat_map(|row| &row.missed).for_each(|&step| is_wanted[step] = true);
    }
    exact.extend(exactly(evaluator, node, &mut is_wanted, scope)?);
    is_exact.iter_mut().zip(is_wanted).for_each(|(own, wanted)| *own |= wanted);
    let mut narrowed = Vec::new();
    let mut share_refined = vec![0.0; steps.count];
    let groups = reading.rows.len() as f64;
    for row in &mut reading.rows {
        (0..steps.count).filter(|&step| is_exact[step]).for_each(|step| row.values[step] = MISSING);
        let own =
            Vec::from_iter(row.labels.iter().map(|(name, value)| Matcher::equal(name, value)));
        for run in runs(row.missed.iter().copied().filter(|&step| !is_exact[step]), steps) {
            narrowed.push(scope.exact().narrowed(&own).at(steps.slice(run.clone())));
            share_refined[run].iter_mut().for_each(|share| *share += 1.0 / groups);
        }
    }
    let refined: Vec<Part> = scope.run_all(narrowed, |scope| {
        Ok((scope.steps, evaluator.rows(node, &scope)?.materialised(&scope)?))
    })?;

    let (mut bound, mut samples) = (0.0_f64, 0.0);
    for step in (0..steps.count).filter(|&step| !is_exact[step]) {
        let (error, stood_in) = reading.steps[step].unwrap_or_default();
        bound = bound.max(error);
        samples += stood_in * (1.0_f64 - share_refined[step]).max(0.0);
    }
    reading.rows.retain(|row| !row.values.iter().copied().all(is_missing));
    if !reading.rows.is_empty() {
        remark_on_name(question, scope);
    }
    let (labels, values): (Vec<_>, Vec<_>) =
        reading.rows.into_iter().map(|row| (row.labels, row.values)).unzip();
    let summarised = Frame::of_floats(LabelTable::of_labels(&labels), values, scope)?;
    let parts = [(steps, summarised.into())].into_iter().chain(exact).chain(refined).collect();
    Ok(Served { rows: splice(parts, scope), bound: Some(bound), samples: samples.ceil() as u64 })
}

/// Whether the values that miss are better refined with all the groups at their steps than group
/// by group.
fn is_cheaper_by_step(rows: &[GroupRow], is_uncovered: &[bool], steps: Steps) -> bool {
    let overhead = RUN_OVERHEAD.0 as f64 / steps.interval.0 as f64;
    let cost =
        |runs: Vec<Range<usize>>| runs.iter().map(|run| run.len() as f64 + overhead).sum::<f64>();
    let cost_of =
        |wanted: &[bool]| cost(runs((0..steps.count).filter(|&step| wanted[step]), steps));
    let mut is_wanted = is_uncovered.to_vec();
    rows.iter().flat_map(|row| &row.missed).for_each(|&step| is_wanted[step] = true);
    let by_group =
        rows.iter().map(|row| cost(runs(row.missed.iter().copied(), steps))).sum::<f64>();
    let by_group = by_group * (1.0 / rows.len().max(1) as f64 + SELECTION_SHARE);
    cost_of(&is_wanted) - cost_of(is_uncovered) <= by_group * WORTH_CACHING
}
