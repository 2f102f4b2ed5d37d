//! Aggregations that keep one accumulator for each group and step.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::ignore_histograms;
use crate::exec::labels::Members;
use crate::exec::notes::Remark;
use crate::exec::rows::Point;
use crate::exec::{
    Fold, Frame, Groups, LabelTable, Meter, Packed, Place, Reader, Result, Row, Rows, Scope, Source,
};
use crate::kernel::histogram::HistogramSum;
use crate::kernel::{Accumulator, Count, accumulate, is_missing, map_row};
use crate::kernel::{merge_cells, read_cells, span_of};
use crate::model::Histogram;

/// What an aggregation does with histograms.
#[derive(Clone, Copy, PartialEq)]
pub enum Histograms {
    Summed,
    Averaged,
    Counted,
    /// With an info that names the aggregation.
    Ignored(&'static str),
    Dropped,
}

pub struct Accumulated<A, F> {
    histograms: Histograms,
    value: F,
    input: LabelTable,
    scope: Scope,
    accumulator: PhantomData<A>,
}

pub struct Cells<A> {
    floats: Vec<A>,
    /// By step.
    histograms: BTreeMap<usize, HistogramCell>,
}

struct HistogramCell {
    /// `None` once histograms that cannot be added have met.
    sum: Option<Box<HistogramSum>>,
    /// A row that gave to it, to name in a warning.
    row: usize,
}

impl<A: Accumulator, F: Fn(&A) -> f64 + Sync> Accumulated<A, F> {
    pub fn new(histograms: Histograms, value: F, input: &LabelTable, scope: &Scope) -> Self {
        let (input, scope) = (input.clone(), scope.clone());
        Self { histograms, value, input, scope, accumulator: PhantomData }
    }

    fn add_histograms(
        &self,
        cells: &mut Cells<A>,
        index: usize,
        row: &Row,
        meter: &mut Meter,
    ) -> Result<()> {
        for (step, histogram) in &row.histograms {
            if !cells.histograms.contains_key(step) {
                // A sum holds each bucket's count and its rounding error.
                meter.charge(size_of::<HistogramSum>() + 2 * histogram.heap_bytes())?;
            }
            let empty = || HistogramCell { sum: Some(Box::default()), row: index };
            let cell = cells.histograms.entry(*step).or_insert_with(empty);
            if cell.sum.as_mut().is_some_and(|sum| sum.add(histogram).is_err()) {
                self.spoil(cell, index);
            }
        }
        Ok(())
    }

    /// Sets `row` to the group's values, and takes the histograms out of its cells.
    fn conclude(&self, cells: &mut Cells<A>, row: &mut Row) {
        row.histograms.clear();
        read_cells(&mut row.floats, &cells.floats, &self.value);
        for (step, cell) in std::mem::take(&mut cells.histograms) {
            let is_mixed = !is_missing(row.floats[step]);
            if is_mixed {
                self.scope.note(Place::Input(0), Remark::MixedTypesInGroup);
            }
            let is_mean = self.histograms == Histograms::Averaged;
            let sum = cell.sum.filter(|_| !is_mixed);
            let value = sum
                .and_then(|sum| conclude_histograms(&sum, is_mean, &self.scope, Place::Input(0)));
            row.set(step, value.map(|value| Point::Histogram(Arc::new(value))));
        }
    }

    fn spoil(&self, cell: &mut HistogramCell, row: usize) {
        cell.sum = None;
        self.scope.note(Place::Input(0), Remark::MixedSchemas { metric: self.input.metric(row) });
    }
}

impl<A: Accumulator, F: Fn(&A) -> f64 + Sync> Fold for Accumulated<A, F> {
    type State = Cells<A>;
    type Output = Packed;

    fn bytes(&self, _: usize) -> usize {
        self.scope.steps.count * size_of::<A>()
    }

    fn open(&self, _: usize) -> Cells<A> {
        Cells { floats: vec![A::EMPTY; self.scope.steps.count], histograms: BTreeMap::new() }
    }

    fn add(
        &self,
        cells: &mut Cells<A>,
        index: usize,
        row: &mut Row,
        meter: &mut Meter,
    ) -> Result<()> {
        match self.histograms {
            _ if row.histograms.is_empty() => {}
            Histograms::Summed | Histograms::Averaged => {
                self.add_histograms(cells, index, row, meter)?
            }
            Histograms::Counted => row.flatten(|_| 1.0),
            Histograms::Ignored(name) => ignore_histograms(row, name, Place::Input(0), &self.scope),
            Histograms::Dropped => {}
        }
        let span = span_of(&row.floats);
        accumulate(&mut cells.floats[span.clone()], &row.floats[span]);
        Ok(())
    }

    fn merge(&self, cells: &mut Cells<A>, later: Cells<A>, _: &mut Meter) -> Result<()> {
        merge_cells(&mut cells.floats, &later.floats);
        for (step, later) in later.histograms {
            match (cells.histograms.get_mut(&step), &later.sum) {
                (Some(cell), Some(sum)) => {
                    if cell.sum.as_mut().is_some_and(|own| own.merge(sum).is_err()) {
                        self.spoil(cell, later.row);
                    }
                }
                _ => drop(cells.histograms.insert(step, later)),
            }
        }
        Ok(())
    }

    fn finish(&self, mut cells: Cells<A>, row: &mut Row, meter: &mut Meter) -> Result<Packed> {
        self.conclude(&mut cells, row);
        row.pack(meter)
    }
}

/// Groups of a few rows each, which are reduced only when they are read. So a group that a join
/// drops costs nothing, and none is ever held in memory.
pub struct SmallGroups<A, F> {
    pub input: Rows,
    pub members: Members,
    pub fold: Accumulated<A, F>,
}

impl<A: Accumulator + 'static, F: Fn(&A) -> f64 + Send + Sync + 'static> Source
    for SmallGroups<A, F>
{
    fn reader(&self) -> Result<Reader<'_>> {
        let Self { input, members, fold } = self;
        let (mut read, mut meter) = (input.reader()?, fold.scope.meter()?);
        meter.charge(fold.bytes(0))?;
        let mut cells = fold.open(0);
        Ok(Box::new(move |group, row: &mut Row| {
            let (cells, members) = (&mut cells, members.of(group));
            read(members[0] as usize, row)?;
            if members.len() == 1 && row.histograms.is_empty() {
                map_row(&mut row.floats, |value, _| (fold.value)(&A::of_one(value)));
                return Ok(());
            }
            cells.floats.fill(A::EMPTY);
            fold.add(cells, members[0] as usize, row, &mut meter)?;
            for &member in &members[1..] {
                read(member as usize, row)?;
                fold.add(cells, member as usize, row, &mut meter)?;
            }
            fold.conclude(cells, row);
            meter.refund_beyond(fold.bytes(0));
            row.reserve_histograms()
        }))
    }
}

/// The total or the mean, with notes on what adding up ran into.
pub fn conclude_histograms(
    sum: &HistogramSum,
    is_mean: bool,
    scope: &Scope,
    place: Place,
) -> Option<Histogram> {
    if sum.notes().hints_collide {
        scope.note(place, Remark::ResetsCollide("aggregation"));
    }
    if sum.notes().bounds_reconciled {
        scope.note(place, Remark::BoundsReconciled("aggregation"));
    }
    if is_mean { sum.mean() } else { sum.total() }
}

/// For each group, a row without labels that counts its members' values.
pub fn presence(input: &Rows, groups: &Groups, scope: &Scope) -> Result<Rows> {
    let fold = Accumulated::new(Histograms::Counted, |count: &Count| count.0, &input.labels, scope);
    let (rows, working) = input.fold(groups, &fold, scope)?;
    Frame::new(LabelTable::blank(groups.count), rows, working, scope).map(Rows::from)
}
