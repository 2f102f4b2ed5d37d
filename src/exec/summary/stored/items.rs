//! How many values a label has in a long window, and which of them weigh most, from grids of items.

use std::collections::BTreeSet;

use super::Served;
use crate::exec::steps::{Part, splice};
use crate::exec::{Evaluator, Frame, LabelTable, Result, Rows, Scope};
use crate::grid::{Found, GroupItems, Item, ItemReading, Question, Statistic};
use crate::ir::NodeId;
use crate::model::{Labels, Matcher};

/// With more contenders than this, there is no clear top to find.
const MOST_CONTENDERS: usize = 1024;

pub(super) fn run(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    (question, found): (&Question<'_>, &Found),
    scope: &Scope,
) -> Result<Served> {
    let (environment, mut parts, mut samples) = (evaluator.environment, Vec::<Part>::new(), 0);
    let (grids, limits) = (environment.grids, (environment.budget, environment.cancel));
    for step in 0..scope.steps.count {
        let own = scope.exact().at(scope.steps.slice(step..step + 1));
        let reading =
            grids.read_items(environment.store, (question, found), own.steps.start, limits)?;
        scope.count_samples(reading.as_ref().map_or(0, |reading| reading.raw_samples));
        let answers = match (&reading, question.statistic) {
            (Some(reading), Statistic::HeavyItems { k, change }) => {
                let (divisor, scope) = (change.divisor(question.width()), &own);
                let top = Top { evaluator, node, question, k, divisor };
                let groups = reading.groups.iter().collect();
                Some(own.run_all(groups, |(labels, items)| top.of_group(labels, items, scope))?)
            }
            (Some(reading), _) => counts(reading, &own)?.map(|answer| vec![answer]),
            (None, _) => None,
        };
        let answers = match answers {
            Some(answers) => answers,
            None => vec![(evaluator.rows(node, &own)?.materialised(&own)?, 0)],
        };
        for (rows, summarised) in answers {
            parts.push((own.steps, rows));
            samples += summarised;
        }
    }
    Ok(Served { rows: splice(parts, scope), bound: Some(0.0), samples })
}

/// Some groups' rows, and the samples that sketches stood in for.
type Answer = (Rows, u64);

fn counts(reading: &ItemReading, scope: &Scope) -> Result<Option<Answer>> {
    let counts = reading.groups.values().map(|group| Some([group.distinct()?]));
    let Some(counts) = counts.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let labels = LabelTable::of_labels(&Vec::from_iter(reading.groups.keys().cloned()));
    let samples = reading.groups.values().map(|group| group.summarised_samples).sum();
    Ok(Some((Frame::of_floats(labels, counts, scope)?.into(), samples)))
}

struct Top<'a> {
    evaluator: &'a Evaluator<'a>,
    node: NodeId,
    question: &'a Question<'a>,
    k: usize,
    /// What an increase is divided by.
    divisor: f64,
}

impl Top<'_> {
    /// From all of the group's raw samples if its sketch shows no clear top.
    fn of_group(&self, labels: &Labels, items: &GroupItems, scope: &Scope) -> Result<Answer> {
        let names = self.question.grouped_by().iter();
        let own = names.map(|name| Matcher::equal(name, labels.get(name)));
        let scope = scope.narrowed(&Vec::from_iter(own));
        match self.among_contenders(items, &scope)? {
            Some(rows) => Ok((rows, items.summarised_samples)),
            None => Ok((self.evaluator.rows(self.node, &scope)?.materialised(&scope)?, 0)),
        }
    }

    /// Scores the contenders for a guessed k-th place exactly. If the k-th of those falls short of
    /// the guess, it is the next guess, which then holds.
    fn among_contenders(&self, items: &GroupItems, scope: &Scope) -> Result<Option<Rows>> {
        let Some(mut guess) = items.likely_increase(self.k).map(|likely| likely / 2.0) else {
            return Ok(None);
        };
        for _ in 0..2 {
            let contenders = items.contenders(guess).filter(|own| own.len() <= MOST_CONTENDERS);
            let Some(matchers) = contenders.and_then(|own| accepting(&self.question.items, &own))
            else {
                break;
            };
            let rows = self.evaluator.rows(self.node, &scope.narrowed(&matchers))?;
            let frame = rows.materialise(scope)?;
            let scores = Vec::from_iter(frame.rows.iter().filter_map(|row| row.floats().first()));
            if scores.len() < self.k {
                break;
            }
            let kth = scores.into_iter().map(|score| score * self.divisor).fold(f64::MAX, f64::min);
            if kth >= guess {
                return Ok(Some(frame.into()));
            }
            guess = kth;
        }
        Ok(None)
    }
}

/// Matchers that accept at least these items.
fn accepting(names: &[String], items: &[&Item]) -> Option<Vec<Matcher>> {
    let matcher = |(position, name): (usize, &String)| {
        let values = BTreeSet::from_iter(items.iter().filter_map(|item| item.get(position)));
        Matcher::one_of(name, values.into_iter().map(|value| &**value)).ok()
    };
    names.iter().enumerate().map(matcher).collect()
}
