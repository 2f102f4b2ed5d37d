//! Evaluating a node by way of the cache.

use std::sync::Arc;

use parking_lot::Mutex;

use super::kept::{Evaluation, Kept};
use super::{CachedNode, Key, ResultCache};
use crate::exec::steps::{runs, splice};
use crate::exec::{Evaluator, Frame, LabelTable, Result, Rows, Scope, remarks};
use crate::grid::Watch;
use crate::model::SummaryKind;

/// A result that took fewer samples is as quick to compute again.
const FEWEST_SAMPLES: u64 = 20_000;

/// Has `compute` evaluate the steps that the cache does not know, and keeps them if they are exact.
pub(in crate::exec) fn evaluate(
    (evaluator, cache): (&Evaluator<'_>, &ResultCache),
    CachedNode { node, steps: planned, .. }: CachedNode,
    scope: &Scope,
    compute: impl Fn(&Scope) -> Result<Rows>,
) -> Result<Rows> {
    let (steps, plan, panes) = (scope.steps, evaluator.plan, evaluator.environment.panes);
    let key = Key::new(&plan.dag, node, panes.is_some());
    let (mut parts, mut is_known) = (vec![], vec![false; steps.count]);
    let entry = cache.get(&key);
    if let Some(kept) = &entry {
        let recalled = kept.lock().recall(steps, cache.tick(), scope.budget())?;
        remarks::repeat(&plan.dag, node, &recalled.remarks, scope);
        evaluator.summaries.stood_in(SummaryKind::Accumulator, recalled.samples, scope);
        let labels = LabelTable::of_labels(&recalled.labels);
        parts.push((steps, Frame::of_spans(labels, &recalled.values, scope)?.into()));
        is_known = recalled.is_known;
    }
    // An instant query is for a new time whenever it is repeated.
    let is_kept = planned.count > 1 && (scope.is_exact || plan.is_exact_at(node));
    for run in runs((0..steps.count).filter(|&step| !is_known[step]), steps) {
        let mut own = scope.at(steps.slice(run.clone())).counting();
        own.is_being_cached = is_kept;
        // Taken before any sample is read.
        let metrics = plan.dag.metrics(node).filter(|_| is_kept).unwrap_or_default().into_iter();
        let watches =
            Vec::from_iter(metrics.filter_map(|own| evaluator.environment.grids.watch(own)));
        let mut rows = compute(&own)?;
        if is_kept && (rows.len() * run.len() * size_of::<f64>()) as u64 <= cache.limit / 2 {
            let (frame, samples) = (rows.materialise(&own)?, own.samples_seen());
            let is_worthwhile = samples >= FEWEST_SAMPLES || entry.is_some();
            if let Some(remarks) = remarks::of(&plan.dag, node, scope)
                && is_worthwhile
                && !frame.has_histograms()
                && panes.is_none_or(|panes| panes.is_exact())
            {
                let empty = || {
                    let watches = watches.iter().map(Watch::fresh).collect();
                    Arc::new(Mutex::new(Kept::new(watches, plan.dag.sight(node), cache.bytes())))
                };
                let kept = cache.entries.lock().entry(key.clone()).or_insert_with(empty).clone();
                let evaluation = Evaluation { frame: &frame, remarks, samples, asked: steps };
                kept.lock().keep(evaluation, &watches, cache.tick());
                cache.evict();
            }
            rows = frame.into();
        }
        parts.push((own.steps, rows));
    }
    Ok(splice(parts, scope))
}
