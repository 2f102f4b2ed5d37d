//! How many rows have each value.

use std::sync::Arc;

use super::{Grouped, Histograms, Scatter};
use crate::exec::{ExecError, Fold, Frame, Meter, Result, Row, Rows, Scope};
use crate::ir::Reduction;
use crate::kernel::{Count, is_missing};
use crate::model::{METRIC_NAME, float_text};

pub(super) fn count_values(
    rows: Rows,
    reduction: &Reduction,
    label: &str,
    scope: &Scope,
) -> Result<Rows> {
    if label.is_empty() {
        return Err(ExecError::EmptyValueLabel);
    }
    let key = rows.labels.reduced(reduction).without(&[label]).dooming(|_| false);
    let (groups, labels) = key.grouped();
    if let Reduction::Without(names) = reduction
        && (label == METRIC_NAME || names.iter().any(|name| name == label))
    {
        let input = Grouped { rows, groups, labels, is_read_once: true, scope };
        return input.accumulate(Histograms::Counted, |count: &Count| count.0);
    }
    let (tallies, working) = rows.fold(&groups, &Tally, scope)?;
    let derived = (0..).zip(tallies).flat_map(|(group, tally): (u32, Scatter<Key>)| {
        tally.into_derived(move |key| match key {
            Key::Float(bits) => (group, float_text(f64::from_bits(bits))),
            Key::Histogram(text) => (group, text.to_string()),
        })
    });
    Frame::of_derived(&labels, Some(label), (derived.collect(), working), scope).map(Rows::from)
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Float(u64),
    Histogram(Arc<str>),
}

struct Tally;

impl Fold for Tally {
    type State = Scatter<Key>;
    type Output = Scatter<Key>;

    fn bytes(&self, _: usize) -> usize {
        size_of::<Self::State>()
    }

    fn open(&self, _: usize) -> Self::State {
        Scatter::default()
    }

    /// What is worth counting seldom changes, so it is looked up once for each run.
    fn add(
        &self,
        tally: &mut Self::State,
        _: usize,
        row: &mut Row,
        meter: &mut Meter,
    ) -> Result<()> {
        let mut step = 0;
        for run in row.floats.chunk_by(|a, b| a.to_bits() == b.to_bits()) {
            if !is_missing(run[0]) {
                let key = Key::Float(if run[0].is_nan() { f64::NAN } else { run[0] }.to_bits());
                tally
                    .floats_mut(key, step..step + run.len(), meter)?
                    .iter_mut()
                    .for_each(|count| raise(count, 1.0));
            }
            step += run.len();
        }
        for (step, histogram) in &row.histograms {
            let text = histogram.to_string();
            meter.charge(text.len())?;
            raise(
                &mut tally.floats_mut(Key::Histogram(text.into()), *step..step + 1, meter)?[0],
                1.0,
            );
        }
        Ok(())
    }

    fn merge(&self, tally: &mut Self::State, later: Self::State, meter: &mut Meter) -> Result<()> {
        for (key, row) in later.rows {
            let counts = tally.floats_mut(key, row.span(), meter)?.iter_mut().zip(row.floats());
            counts
                .filter(|(_, more)| !is_missing(**more))
                .for_each(|(count, &more)| raise(count, more));
        }
        Ok(())
    }

    fn finish(&self, tally: Self::State, _: &mut Row, _: &mut Meter) -> Result<Self::Output> {
        Ok(tally)
    }
}

#[inline]
fn raise(count: &mut f64, more: f64) {
    *count = if is_missing(*count) { more } else { *count + more };
}
