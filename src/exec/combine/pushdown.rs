//! Evaluates a join's smaller side first, and selects only the series of the other that can match.
//!
//! `rate(m{namespace="a"}[5m]) * on (namespace, pod) max by (namespace, pod) (kube_pod_info)` then
//! never looks at the pods of other namespaces.

use super::key_of;
use crate::exec::{Evaluator, Result, Rows, Scope};
use crate::ir::{Aggregate, Cardinality, Function, Intent, Join, Key, Node, NodeId, Reduction};
use crate::model::{METADATA, METRIC_NAME, MatchOp, Matcher};

/// Looking one value up in the index takes about as long as the labels of so many series.
const SERIES_PER_VALUE: usize = 16;

/// A side that reads one metric, and whose rows each come from series with the rows' own `labels`.
struct Narrowable<'a> {
    labels: Vec<&'a str>,
    /// Whether no two of its rows can have one key at a step.
    is_unique: bool,
    /// About how many it selects.
    series: usize,
}

/// The rows of the left and the right side, or nothing if neither side can be narrowed.
pub fn sides(evaluator: &Evaluator<'_>, join: &Join, scope: &Scope) -> Option<Result<[Rows; 2]>> {
    let (Key::On(key), None, None) = (&join.key, join.fill_left, join.fill_right) else {
        return None;
    };
    let nodes = [join.left, join.right];
    let one = usize::from(!matches!(join.cardinality, Cardinality::OneToMany(_)));
    // Two rows of the "one" side with one key are an error even if nothing matches them.
    let narrowable = |side: usize| {
        let found = Narrowable::of(evaluator, nodes[side], key, scope)?;
        (side != one || found.is_unique).then_some((side, found))
    };
    let (later, found) = (0..2).filter_map(narrowable).max_by_key(|(_, found)| found.series)?;
    let evaluate = || {
        let first = evaluator.rows(nodes[1 - later], scope)?;
        // That error depends on all the rows of the "many" side.
        let may_clash = || later != one && key_of(&first.labels, &join.key).groups().has_repeats();
        let matchers = found.matchers(&first);
        let second = match matchers.is_empty() || may_clash() {
            true => evaluator.rows(nodes[later], scope)?,
            false => evaluator.rows(nodes[later], &scope.narrowed(&matchers))?,
        };
        Ok(if later == 1 { [first, second] } else { [second, first] })
    };
    Some(evaluate())
}

impl<'a> Narrowable<'a> {
    fn of(
        evaluator: &Evaluator<'_>,
        top: NodeId,
        key: &'a [String],
        scope: &Scope,
    ) -> Option<Self> {
        let (dag, mut node) = (&evaluator.plan.dag, top);
        let mut labels = Vec::from_iter(key.iter().map(|name| &**name));
        labels.retain(|name| !METADATA.contains(name));
        let mut is_unique = false;
        let (scan, window) = loop {
            // Summaries and other readers want all of its series.
            if evaluator.plan.method(node).is_some() || evaluator.is_shared(node) {
                return None;
            }
            node = match &dag[node] {
                Node::Map { input, function: Function::Unary(_) } => *input,
                Node::Binary { left, right, .. } if dag.constant(*right).is_some() => *left,
                Node::Binary { left, right, .. } if dag.constant(*left).is_some() => *right,
                Node::Aggregate(Aggregate { input, reduction: Reduction::By(by), intent }) => {
                    is_unique |=
                        gives_one_row(intent, evaluator)? && by.iter().all(|it| key.contains(it));
                    labels.retain(|name| by.iter().any(|own| own == name));
                    *input
                }
                Node::Aggregate(Aggregate {
                    input,
                    reduction: Reduction::PerSeries(window),
                    intent,
                }) if intent.parameters().is_empty() => {
                    break (*input, window);
                }
                _ => return None,
            };
        };
        // Series of several metrics may clash once their names are dropped.
        let names_metric = |it: &Matcher| it.name() == METRIC_NAME && it.op() == MatchOp::Equal;
        let Node::Scan { matchers } = &dag[scan] else { return None };
        (!labels.is_empty() && matchers.iter().any(names_metric)).then(|| {
            let estimate =
                evaluator.environment.store.estimate(matchers, window.reach(scope.steps));
            Self { labels, is_unique, series: estimate.series as usize }
        })
    }

    /// One for each label of which `other` has few values.
    fn matchers(&self, other: &Rows) -> Vec<Matcher> {
        let matcher = |name: &&str| {
            let column = other.labels.column(name)?;
            let mut is_used = vec![false; column.dictionary.size()];
            column.codes.iter().for_each(|&code| is_used[code as usize] = true);
            let values = column.dictionary.values().zip(is_used).filter(|(_, is_used)| *is_used);
            let values = Vec::from_iter(values.map(|(value, _)| value));
            let is_worthwhile = values.len() * SERIES_PER_VALUE <= self.series;
            is_worthwhile.then(|| Matcher::one_of(name, values.into_iter()).ok())?
        };
        let is_smaller = other.len() < self.series / 2;
        self.labels.iter().filter(|_| is_smaller).filter_map(matcher).collect()
    }
}

/// Whether an aggregation gives at most one row for each group and step, or nothing if it adds
/// labels or takes a parameter that other series may change.
fn gives_one_row(intent: &Intent, evaluator: &Evaluator<'_>) -> Option<bool> {
    use Intent::*;
    match intent {
        Sum | Count | Min | Max | Mean | Present => Some(true),
        TopK(k) | BottomK(k) => Some(evaluator.plan.dag.constant(*k)? == 1.0),
        _ => None,
    }
}
