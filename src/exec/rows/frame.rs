//! Rows that are held in memory.

use std::sync::Arc;

use super::{Packed, Reader, Row, Rows, Source};
use crate::exec::{LabelTable, Meter, Result, Scope};
use crate::model::{Reservation, Steps};

/// Nanoseconds to read a row from memory, beside a fraction of one for each step.
const UNPACKING_COST: usize = 20;

pub struct Frame {
    pub labels: LabelTable,
    pub steps: Steps,
    pub rows: Vec<Packed>,
    _held: Reservation,
}

/// A row that takes its labels from a row of the input, and may add one.
pub struct Derived {
    pub origin: u32,
    /// The added label's value.
    pub text: String,
    pub row: Packed,
}

impl Frame {
    /// `working` is what was charged while the rows were made, scratch space included.
    pub fn new(
        labels: LabelTable,
        rows: Vec<Packed>,
        working: Meter,
        scope: &Scope,
    ) -> Result<Self> {
        debug_assert_eq!(labels.len(), rows.len());
        let bytes = rows.iter().map(|row| row.bytes() + labels.bytes_per_row()).sum();
        drop(working);
        Ok(Self { labels, steps: scope.steps, rows, _held: scope.reserve(1, bytes)? })
    }

    /// From rows of one float for each step.
    pub fn of_floats(
        labels: LabelTable,
        rows: impl IntoIterator<Item: AsRef<[f64]>>,
        scope: &Scope,
    ) -> Result<Self> {
        let mut meter = scope.meter()?;
        let rows = rows.into_iter().map(|row| Packed::of_floats(row.as_ref(), &mut meter));
        let rows = rows.collect::<Result<_>>()?;
        Self::new(labels, rows, meter, scope)
    }

    /// From rows that each give a step, and their floats from there on.
    pub fn of_spans(labels: LabelTable, rows: &[(usize, Vec<f64>)], scope: &Scope) -> Result<Self> {
        let mut meter = scope.meter()?;
        let pack = |(first, own): &(usize, Vec<f64>)| {
            Ok(Packed::of_floats(own, &mut meter)?.later_by(*first))
        };
        let rows = rows.iter().map(pack).collect::<Result<_>>()?;
        Self::new(labels, rows, meter, scope)
    }

    /// With the labels of each row's origin in `input`, and its text in the label `added`.
    pub fn of_derived(
        input: &LabelTable,
        added: Option<&str>,
        (derived, working): (Vec<Derived>, Meter),
        scope: &Scope,
    ) -> Result<Self> {
        let mut labels = input.select(&Vec::from_iter(derived.iter().map(|row| row.origin)));
        if let Some(name) = added {
            labels = labels.with(name, derived.iter().map(|row| &*row.text).collect());
        }
        Self::new(labels, derived.into_iter().map(|derived| derived.row).collect(), working, scope)
    }

    pub fn has_histograms(&self) -> bool {
        self.rows.iter().any(|row| !row.histograms().is_empty())
    }

    /// Rows that have this frame's first value at every one of `steps`.
    pub fn repeated(self, steps: Steps) -> Rows {
        let filled = (0..).zip(&self.rows).filter(|(_, row)| !row.is_empty());
        let filled = Vec::from_iter(filled.map(|(index, _)| index));
        Rows::new(self.labels.clone(), UNPACKING_COST + steps.count / 4, Repeated(self))
            .select(filled)
    }
}

impl From<Frame> for Rows {
    fn from(frame: Frame) -> Self {
        let (labels, cost) = (frame.labels.clone(), UNPACKING_COST + frame.steps.count / 2);
        Self { labels, source: Arc::new(frame), cost, stages: 0 }
    }
}

impl Source for Frame {
    fn reader(&self) -> Result<Reader<'_>> {
        Ok(Box::new(|index, row: &mut Row| {
            self.rows[index].unpack(row);
            Ok(())
        }))
    }
}

struct Repeated(Frame);

impl Source for Repeated {
    fn reader(&self) -> Result<Reader<'_>> {
        Ok(Box::new(|index, row: &mut Row| {
            let packed = &self.0.rows[index];
            row.floats.fill(packed.float(0));
            row.histograms.clear();
            if let Some((_, histogram)) = packed.histograms().first() {
                row.histograms.extend((0..row.floats.len()).map(|step| (step, histogram.clone())));
            }
            row.reserve_histograms()
        }))
    }
}
