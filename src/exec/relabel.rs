//! Setting a label from others. The new value is worked out once for each distinct input.

use super::{ExecError, LabelTable, Meter, Result, Rows, Scope};
use crate::ir::LabelSource;
use crate::model::{LabelColumn, METRIC_NAME, Pattern};

pub(super) fn relabel(
    rows: Rows,
    target: &str,
    source: &LabelSource,
    scope: &Scope,
) -> Result<Rows> {
    let (labels, mut meter) = (&rows.labels, scope.meter()?);
    let (function, inputs) = match source {
        LabelSource::Replace { source, .. } => ("label_replace", std::slice::from_ref(source)),
        LabelSource::Concatenate { sources, .. } if sources.iter().any(String::is_empty) => {
            return Err(ExecError::EmptyLabelName("source", "label_join"));
        }
        LabelSource::Concatenate { sources, .. } => ("label_join", &sources[..]),
    };
    if target.is_empty() {
        return Err(ExecError::EmptyLabelName("destination", function));
    }
    // The old value is an input too, as it stays where a pattern does not match.
    let (groups, distinct) = labels.clone().only(&[inputs, &[target.into()]].concat()).grouped();
    let values = new_values(&distinct, source, &mut meter, scope)?;
    let texts = values.iter().enumerate();
    let by_group = LabelColumn::from_iter(
        texts.map(|(group, new)| new.as_deref().unwrap_or_else(|| distinct.value(group, target))),
    );
    let codes = groups.of_row.iter().map(|&group| by_group.codes[group as usize]).collect();
    meter.charge(labels.len() * size_of::<u32>())?;

    let mut relabelled =
        labels.clone().with(target, LabelColumn { codes, ..by_group }).holding(meter);
    if target == METRIC_NAME {
        let is_renamed = |row: usize| values[groups.of_row[row] as usize].is_some();
        relabelled = relabelled.dooming(|row| labels.is_doomed(row) && !is_renamed(row));
    }
    // Rows that all had the same value there cannot have differed only in it.
    let stay_distinct = labels.agrees_on(&[target]);
    let rows = rows.labelled(relabelled);
    if stay_distinct { Ok(rows) } else { rows.distinct(scope) }
}

/// For each row, the new value if it gets one. Nested calls can double its length each time, so
/// it is charged before it is built.
fn new_values(
    rows: &LabelTable,
    source: &LabelSource,
    meter: &mut Meter,
    scope: &Scope,
) -> Result<Vec<Option<String>>> {
    /// The value is held here, and again in the dictionary.
    const COPIES: usize = 2;
    let mut pace = scope.pace();
    match source {
        LabelSource::Replace { source, pattern, template } => {
            let pattern =
                Pattern::new(pattern).map_err(|_| ExecError::BadPattern(pattern.clone()))?;
            let references = template.matches('$').count();
            let replace = |row| {
                let value = rows.value(row, source);
                let most = template.len() + references * value.len();
                pace.tick(200 + 20 * value.len() + most)?;
                meter.charge(COPIES * most)?;
                let new = pattern.replace(value, template);
                meter.refund(COPIES * (most - new.as_ref().map_or(0, String::len)));
                Ok(new)
            };
            (0..rows.len()).map(replace).collect()
        }
        LabelSource::Concatenate { sources, separator } => {
            let join = |row| {
                let parts = Vec::from_iter(sources.iter().map(|name| rows.value(row, name)));
                let length: usize = parts.iter().map(|part| part.len() + separator.len()).sum();
                pace.tick(50 * parts.len() + length)?;
                meter.charge(COPIES * length).map(|()| Some(parts.join(separator)))
            };
            (0..rows.len()).map(join).collect()
        }
    }
}
