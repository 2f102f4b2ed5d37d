//! Exact evaluation of some steps, by way of a learned panel.

use std::sync::Arc;

use super::{Part, remark_on_name, runs};
use crate::exec::{Evaluator, Frame, LabelTable, Notes, Result, Scope};
use crate::grid::{Learned, Panel, Question};
use crate::ir::NodeId;

/// A result that took fewer samples is as quick to compute again.
const FEWEST_SAMPLES: u64 = 20_000;

pub(super) struct Exact {
    pub parts: Vec<Part>,
    /// The wanted steps, and any others that were evaluated along with them.
    pub is_answered: Vec<bool>,
    /// How many samples the panel stood in for.
    pub recalled: u64,
}

impl Exact {
    pub fn add(&mut self, later: Self) {
        self.parts.extend(later.parts);
        self.is_answered.iter_mut().zip(later.is_answered).for_each(|(own, later)| *own |= later);
        self.recalled += later.recalled;
    }
}

pub(super) fn evaluate(
    evaluator: &Evaluator<'_>,
    node: NodeId,
    is_wanted: &[bool],
    scope: &Scope,
) -> Result<Exact> {
    let (steps, dag) = (scope.steps, &evaluator.plan.dag);
    let mut exact = Exact { parts: Vec::new(), is_answered: vec![false; steps.count], recalled: 0 };
    let panel =
        is_wanted.contains(&true).then(|| evaluator.environment.grids.panel(dag, node)).flatten();
    if let Some(panel) = &panel
        && let Some(recalled) = panel.recall(steps, is_wanted, scope.budget())?
    {
        let frame =
            Frame::of_floats(LabelTable::of_labels(&recalled.labels), recalled.values, scope)?;
        let remarked = recalled.remarks.iter().filter_map(|&node| Question::of(dag, node).ok());
        remarked.for_each(|question| remark_on_name(&question, scope));
        exact = Exact {
            parts: vec![(steps, frame.into())],
            is_answered: recalled.is_known,
            recalled: recalled.samples,
        };
    }

    let panel = panel.filter(|_| steps.count > 1);
    let unknown = (0..steps.count).filter(|&step| is_wanted[step] && !exact.is_answered[step]);
    for run in runs(unknown, steps) {
        let own = scope.exact().at(steps.slice(run.clone())).counting();
        let mut rows = evaluator.rows(node, &own)?;
        if let Some(panel) =
            panel.as_ref().filter(|panel| panel.has_room_for(rows.len() * run.len()))
        {
            let frame = rows.materialise(&own)?;
            keep(evaluator, panel, &frame, own.samples_seen(), scope);
            rows = frame.into();
        }
        exact.parts.push((own.steps, rows));
        exact.is_answered[run].fill(true);
    }
    Ok(exact)
}

fn keep(evaluator: &Evaluator<'_>, panel: &Panel<'_>, frame: &Frame, samples: u64, scope: &Scope) {
    if frame.has_histograms() || samples < FEWEST_SAMPLES && !panel.is_kept() {
        return;
    }
    let Some(remarks) = remarks(evaluator, scope) else { return };
    let rows = frame.rows.iter().enumerate().filter(|(_, row)| !row.is_empty());
    let rows =
        rows.map(|(index, row)| (frame.labels.labels(index), row.span().start, row.floats()));
    panel.keep(Learned { steps: frame.steps, remarks, samples, asked: scope.steps }, rows);
}

/// The rates whose remarks on their metrics' names are all the notes so far, if they are. Any
/// other note is about some steps only, so a result that has one is not kept.
fn remarks(evaluator: &Evaluator<'_>, scope: &Scope) -> Option<Vec<NodeId>> {
    let (dag, notes) = (&evaluator.plan.dag, scope.notes().to_vec());
    let (mut is_explained, mut remarks) = (vec![false; notes.len()], Vec::new());
    let questions =
        dag.iter().filter_map(|(id, node)| node.window().and(Question::of(dag, id).ok()));
    for question in questions.take_while(|_| !notes.is_empty()) {
        let said = Arc::new(Notes::default());
        remark_on_name(&question, &scope.noting_in(said.clone()));
        for index in said
            .to_vec()
            .iter()
            .filter_map(|own| notes.iter().position(|note| note.text == own.text))
        {
            is_explained[index] = true;
            remarks.push(question.windowed);
        }
    }
    (!is_explained.contains(&false)).then_some(remarks)
}
