//! How many values a label has in a long window, and which of them weigh most, from grids of items.

use std::collections::BTreeSet;

use super::Served;
use crate::exec::steps::splice;
use crate::exec::{Evaluator, Frame, LabelTable, Result, Rows, Scope};
use crate::grid::{Found, Item, ItemReading, Question, Statistic};
use crate::ir::NodeId;
use crate::model::Matcher;

/// With more contenders than this, there is no clear top to find.
const MOST_CONTENDERS: usize = 1024;

pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    (question, found): (&Question<'_>, &Found),
    scope: &Scope,
) -> Result<Served> {
    let (environment, mut parts, mut samples) = (evaluator.environment, Vec::new(), 0);
    let limits = (environment.budget, environment.cancel);
    for step in 0..scope.steps.count {
        let own = scope.exact().at(scope.steps.slice(step..step + 1));
        let reading = environment.grids.read_items(
            environment.store,
            question,
            found,
            own.steps.start,
            limits,
        )?;
        let answer = match (&reading, question.statistic) {
            (Some(reading), Statistic::HeavyItems { k, change }) => {
                let divisor = change.divisor(question.width());
                top(evaluator, node, question, reading, (k, divisor), &own)?
            }
            (Some(reading), _) => {
                reading.distinct().map(|count| single(count, &own)).transpose()?
            }
            (None, _) => None,
        };
        let rows = match answer.zip(reading) {
            Some((rows, reading)) => {
                samples += reading.summarised_samples;
                scope.count_samples(reading.raw_samples);
                rows
            }
            None => evaluator.rows(node, &own)?.materialised(&own)?,
        };
        parts.push((own.steps, rows));
    }
    Ok(Served { rows: splice(parts, scope), bound: Some(0.0), samples })
}

fn single(count: f64, scope: &Scope) -> Result<Rows> {
    if count == 0.0 {
        return Ok(Rows::empty());
    }
    Frame::of_floats(LabelTable::blank(1), [[count]], scope).map(Rows::from)
}

/// Scores the contenders for a guessed k-th place exactly. If the k-th of those falls short of the
/// guess, it is the next guess, which then holds.
fn top(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    question: &Question<'_>,
    reading: &ItemReading,
    (k, divisor): (usize, f64),
    scope: &Scope,
) -> Result<Option<Rows>> {
    let Some(mut guess) = reading.likely_increase(k).map(|likely| likely / 2.0) else {
        return Ok(None);
    };
    for _ in 0..2 {
        let contenders = reading.contenders(guess).filter(|items| items.len() <= MOST_CONTENDERS);
        let Some(matchers) = contenders.and_then(|items| accepting(question.grouped_by(), &items))
        else {
            break;
        };
        let frame = evaluator.rows(node, &scope.narrowed(&matchers))?.materialise(scope)?;
        let scores = Vec::from_iter(frame.rows.iter().filter_map(|row| row.floats().first()));
        if scores.len() < k {
            break;
        }
        let kth = scores.into_iter().fold(f64::INFINITY, |least, score| least.min(score * divisor));
        if kth >= guess {
            return Ok(Some(frame.into()));
        }
        guess = kth;
    }
    Ok(None)
}

/// Matchers that accept at least these items.
fn accepting(names: &[String], items: &[&Item]) -> Option<Vec<Matcher>> {
    let matcher = |(position, name): (usize, &String)| {
        let values = BTreeSet::from_iter(items.iter().filter_map(|item| item.get(position)));
        Matcher::one_of(name, values.into_iter().map(|value| &**value)).ok()
    };
    names.iter().enumerate().map(matcher).collect()
}
