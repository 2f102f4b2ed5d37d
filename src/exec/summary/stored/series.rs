//! Functions of each series' long windows, from its panes.

use foldhash::HashSet;

use super::{Served, exactly, remark_on_name, splice};
use crate::exec::{Evaluator, Frame, LabelTable, Packed, Result, Rows, Scope};
use crate::grid::{Question, Tally};
use crate::kernel::MISSING;

pub(super) fn run(
    evaluator: &Evaluator<'_>,
    question: &Question<'_>,
    allowed: f64,
    scope: &Scope,
) -> Result<Served> {
    let (environment, steps) = (evaluator.environment, scope.steps);
    let Some(reading) =
        environment.grids.read_series(environment.store, question, steps, scope.budget())?
    else {
        return exactly(evaluator, question.windowed, scope);
    };
    let (read, meter) =
        scope.collect(reading.selection.len(), reading.cost(), |rows, read, meter| {
            let (mut reader, mut values, mut pace) =
                (reading.reader(), vec![MISSING; steps.count], scope.pace());
            for row in rows {
                pace.tick(reading.cost())?;
                let tally = reader.read(row, allowed, &mut values)?;
                read.push((
                    Packed::of_floats(if tally.is_some() { &values } else { &[] }, meter)?,
                    tally,
                ));
            }
            Ok(())
        })?;
    let (packed, tallies): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    if packed.iter().any(|row| !row.is_empty()) {
        remark_on_name(question, scope);
    }
    let frame =
        Frame::new(LabelTable::of_selection(reading.selection.clone()), packed, meter, scope)?;
    let rows = Rows::from(frame).drop_name_of_series(scope)?;

    let unanswered = (0..rows.len()).filter(|&row| tallies.get(row).is_some_and(Option::is_none));
    let unanswered = HashSet::from_iter(unanswered.map(|row| rows.labels.labels(row)));
    if rows.len() != tallies.len() {
        // Series that differed only in a label that went with the name have been merged.
        return exactly(evaluator, question.windowed, scope);
    }
    let mut parts = vec![(steps, rows)];
    if !unanswered.is_empty() {
        let exact = evaluator.rows(question.windowed, &scope.exact())?;
        let wanted = (0..exact.len() as u32)
            .filter(|&row| unanswered.contains(&exact.labels.labels(row as usize)));
        parts.push((steps, exact.select(wanted.collect())));
    }

    let mut all = Tally::default();
    tallies.into_iter().flatten().for_each(|tally| all.add(tally));
    scope.count_samples(all.raw_samples);
    Ok(Served {
        rows: splice(parts, scope),
        bound: Some(all.worst_error),
        samples: all.summarised_samples,
    })
}
