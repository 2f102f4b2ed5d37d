//! Cells of the series' latest values at each pane's end.

use bytes::Bytes;
use prost::Message;

use super::quantiles::QuantileSketch;
use super::{CellBuilder, UNKNOWN};
use crate::grid::question::Fold;
use crate::grid::segment::{Cell, Unusable, require};
use crate::grid::shape::{Measure, Panes};
use crate::kernel::{Accumulator, Count, Max, Min, Moments, Sum, accumulate, is_missing};
use crate::model::Steps;
use crate::sketch::{DdSketch, Estimate, Kll, TDigest};

/// Each column has one entry for each pane, or none if the measure does not use it.
#[derive(Clone, PartialEq, Message)]
struct Columns {
    #[prost(uint32, repeated, tag = "1")]
    counts: Vec<u32>,
    /// Sums, minima or means.
    #[prost(double, repeated, tag = "2")]
    first: Vec<f64>,
    /// Maxima or variances.
    #[prost(double, repeated, tag = "3")]
    second: Vec<f64>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    sketches: Vec<Bytes>,
}

/// Takes rows with one value for each pane.
pub(in crate::grid) fn builder(measure: Measure, panes: usize) -> Box<dyn CellBuilder<[f64]>> {
    match measure {
        Measure::Extremes => Pair::boxed(panes, |min: &Min, max: &Max, columns| {
            columns.first.push(min.0);
            columns.second.push(max.0);
        }),
        Measure::Moments => Pair::boxed(panes, |count: &Count, moments: &Moments, columns| {
            columns.counts.push(count.0 as u32);
            columns.first.push(moments.mean());
            columns.second.push(moments.variance());
        }),
        Measure::DdSketch => Box::new(Sketches::<DdSketch>::new(panes)),
        Measure::Kll => Box::new(Sketches::<Kll>::new(panes)),
        Measure::TDigest => Box::new(Sketches::<TDigest>::new(panes)),
        _ => Pair::boxed(panes, |count: &Count, sum: &Sum, columns| {
            columns.counts.push(count.0 as u32);
            columns.first.push(sum.value());
        }),
    }
}

struct Pair<A, B> {
    first: Vec<A>,
    second: Vec<B>,
    store: fn(&A, &B, &mut Columns),
}

impl<A: Accumulator + 'static, B: Accumulator + 'static> Pair<A, B> {
    fn boxed(panes: usize, store: fn(&A, &B, &mut Columns)) -> Box<dyn CellBuilder<[f64]>> {
        Box::new(Self { first: vec![A::EMPTY; panes], second: vec![B::EMPTY; panes], store })
    }
}

impl<A: Accumulator, B: Accumulator> CellBuilder<[f64]> for Pair<A, B> {
    fn add(&mut self, row: &[f64]) {
        accumulate(&mut self.first, row);
        accumulate(&mut self.second, row);
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        let mut columns = Columns::default();
        self.first.iter().zip(&self.second).for_each(|(a, b)| (self.store)(a, b, &mut columns));
        columns.encode_to_vec()
    }
}

/// Rows are held back until there are this many, so that a sketch takes many values while it is
/// in the cache. Not a power of two, whose stride would put all panes in one cache set.
const HELD_ROWS: usize = 120;

struct Sketches<S> {
    sketches: Vec<S>,
    /// `HELD_ROWS` places for each pane, and how many of them are taken.
    held: Vec<f64>,
    taken: Vec<usize>,
    rows: usize,
}

impl<S: QuantileSketch> Sketches<S> {
    fn new(panes: usize) -> Self {
        let sketches = (0..panes).map(|_| S::empty()).collect();
        Self { sketches, held: vec![0.0; panes * HELD_ROWS], taken: vec![0; panes], rows: 0 }
    }

    fn release(&mut self) {
        let panes = self.held.chunks(HELD_ROWS).zip(&mut self.taken);
        for (sketch, (held, taken)) in self.sketches.iter_mut().zip(panes) {
            sketch.take_in(&held[..std::mem::take(taken)]);
        }
        self.rows = 0;
    }
}

impl<S: QuantileSketch> CellBuilder<[f64]> for Sketches<S> {
    fn add(&mut self, row: &[f64]) {
        for ((held, taken), &value) in self.held.chunks_mut(HELD_ROWS).zip(&mut self.taken).zip(row)
        {
            held[*taken] = value;
            *taken += usize::from(!is_missing(value));
        }
        self.rows += 1;
        if self.rows == HELD_ROWS {
            self.release();
        }
    }

    fn finish(mut self: Box<Self>) -> Vec<u8> {
        self.release();
        let stored = |sketch: &mut S| {
            let mut bytes = Vec::new();
            sketch.store(&mut bytes);
            Bytes::from(bytes)
        };
        let sketches = self.sketches.iter_mut().map(stored).collect();
        Columns { sketches, ..Columns::default() }.encode_to_vec()
    }
}

/// The statistic of all the cells' series at each of `ends`, which are ends of panes.
pub(in crate::grid) fn read(
    measure: Measure,
    fold: Fold,
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
) -> Result<Vec<Option<Estimate>>, Unusable> {
    let cells = cells.iter().map(|cell| decode(cell, measure, panes.count));
    let cells = cells.collect::<Result<Vec<_>, _>>()?;
    let indices = ends.times().map(|end| panes.index(end));
    match (measure, fold) {
        (Measure::DdSketch, Fold::Quantile(quantile)) => {
            quantiles::<DdSketch>(&cells, indices, quantile)
        }
        (Measure::Kll, Fold::Quantile(quantile)) => quantiles::<Kll>(&cells, indices, quantile),
        (Measure::TDigest, Fold::Quantile(quantile)) => {
            quantiles::<TDigest>(&cells, indices, quantile)
        }
        _ => Ok(indices.map(|pane| exact(fold, &cells, pane)).collect()),
    }
}

fn decode(cell: &Cell, measure: Measure, panes: usize) -> Result<Columns, Unusable> {
    let columns = Columns::decode(cell.body.clone())?;
    let Columns { counts, first, second, sketches } = &columns;
    let lengths: &[usize] = match measure {
        Measure::Sums => &[counts.len(), first.len()],
        Measure::Extremes => &[first.len(), second.len()],
        Measure::Moments => &[counts.len(), first.len(), second.len()],
        _ => &[sketches.len()],
    };
    require(lengths.iter().all(|&length| length == panes), "a cell lacks panes")?;
    Ok(columns)
}

fn quantiles<S: QuantileSketch>(
    cells: &[Columns],
    panes: impl Iterator<Item = usize>,
    quantile: f64,
) -> Result<Vec<Option<Estimate>>, Unusable> {
    let mut merged = S::empty();
    let estimates = panes.map(|pane| {
        merged.clear();
        cells.iter().try_for_each(|cell| merged.merge_stored(&cell.sketches[pane]))?;
        Ok(merged.estimate(quantile))
    });
    estimates.collect()
}

fn exact(fold: Fold, cells: &[Columns], pane: usize) -> Option<Estimate> {
    let filled = || cells.iter().filter(|cell| cell.counts[pane] > 0);
    let count = || filled().map(|cell| f64::from(cell.counts[pane])).reduce(|a, b| a + b);
    let sum = || Sum::of(filled().map(|cell| cell.first[pane])).value();
    let variance = || {
        let moments = |cell: &Columns| {
            Moments::new(cell.counts[pane].into(), cell.first[pane], cell.second[pane])
        };
        merged(filled().map(moments)).map(|moments| moments.variance())
    };
    let value = match fold {
        Fold::Min => merged(cells.iter().map(|cell| Min { 0: cell.first[pane] }))?.0,
        Fold::Max => merged(cells.iter().map(|cell| Max { 0: cell.second[pane] }))?.0,
        Fold::Count => count()?,
        Fold::Present => count().map(|_| 1.0)?,
        Fold::Sum => count().map(|_| sum())?,
        Fold::Mean => count().map(|count| sum() / count)?,
        Fold::Stddev => variance()?.sqrt(),
        Fold::Variance => variance()?,
        Fold::Quantile(_) => return Some(UNKNOWN),
    };
    // An overflow depends on the order of the values, which a cell has lost.
    let is_certain = value.is_finite() || matches!(fold, Fold::Min | Fold::Max);
    Some(if is_certain { Estimate::exact(value) } else { UNKNOWN })
}

fn merged<A: Accumulator>(parts: impl Iterator<Item = A>) -> Option<A> {
    let mut all = A::EMPTY;
    parts.for_each(|part| all.merge(&part));
    (!all.is_empty()).then_some(all)
}
