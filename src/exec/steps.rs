//! Evaluating some of a node's steps apart from the others, and putting them together again.

use std::ops::Range;

use super::{Evaluator, Result, Rows, Scope};
use crate::ir::NodeId;
use crate::model::{Millis, Steps};

/// Starting on a series costs about as much as reading this much more of it, so runs of steps that
/// are closer together are evaluated as one.
pub(super) const RUN_OVERHEAD: Millis = Millis::minutes(20);

/// Rows at a run of the scope's steps.
pub(super) type Part = (Steps, Rows);

/// Where parts overlap, the later one counts.
pub(super) fn splice(mut parts: Vec<Part>, scope: &Scope) -> Rows {
    parts.retain(|(_, rows)| !rows.is_empty());
    match parts.pop_if(|(steps, _)| *steps == scope.steps) {
        Some((_, only)) if parts.is_empty() => only,
        last => Rows::splice(parts.into_iter().chain(last), scope),
    }
}

/// Rising step indices as runs, joined where that is cheaper.
pub(super) fn runs(indices: impl IntoIterator<Item = usize>, steps: Steps) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for index in indices {
        match runs.last_mut() {
            Some(run) if steps.interval * (index - run.end) as i64 <= RUN_OVERHEAD => {
                run.end = index + 1
            }
            _ => runs.push(index..index + 1),
        }
    }
    runs
}

/// Evaluates the wanted steps exactly, and marks any others that are evaluated along with them.
pub(super) fn exactly(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    is_wanted: &mut [bool],
    scope: &Scope,
) -> Result<Vec<Part>> {
    let runs = runs((0..is_wanted.len()).filter(|&step| is_wanted[step]), scope.steps);
    let parts = runs.into_iter().map(|run| {
        let own = scope.exact().at(scope.steps.slice(run.clone()));
        is_wanted[run].fill(true);
        Ok((own.steps, evaluator.rows(node, &own)?))
    });
    parts.collect()
}
