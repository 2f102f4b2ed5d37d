//! Cells of one value of each series for each pane: its latest, or an extreme of its samples there.

use bytes::Bytes;
use prost::Message;

use super::quantiles::QuantileSketch;
use super::{CellBuilder, UNKNOWN};
use crate::codec::{Input, Output, Packing, floats};

use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable, require};
use crate::kernel::{Accumulator, Extreme, accumulate, is_missing};
use crate::model::Steps;
use crate::sketch::Estimate;

/// A cell holds sketches, or as many columns as its measure uses. Each has an entry for each pane.
#[derive(Clone, PartialEq, Message)]
struct Stored {
    /// Counts and sums; minima and maxima; or counts, means and variances.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    columns: Vec<Bytes>,
    /// Each after its length.
    #[prost(bytes = "bytes", tag = "2")]
    sketches: Bytes,
}

/// Takes rows with one value for each pane, and stores some columns of two accumulators.
pub(in crate::grid) struct Pair<A: 'static, B: 'static> {
    first: Vec<A>,
    second: Vec<B>,
    columns: &'static [fn(&A, &B) -> f64],
}

impl<A: Accumulator, B: Accumulator> Pair<A, B> {
    pub fn boxed(
        panes: usize,
        columns: &'static [fn(&A, &B) -> f64],
    ) -> Box<dyn CellBuilder<[f64]>> {
        Box::new(Self { first: vec![A::EMPTY; panes], second: vec![B::EMPTY; panes], columns })
    }
}

impl<A: Accumulator, B: Accumulator> CellBuilder<[f64]> for Pair<A, B> {
    fn add(&mut self, row: &[f64]) {
        accumulate(&mut self.first, row);
        accumulate(&mut self.second, row);
    }

    fn finish(self: Box<Self>) -> Vec<u8> {
        let mut encoder = floats::Encoder::default();
        let columns = self.columns.iter().map(|column| {
            let values = self.first.iter().zip(&self.second).map(|(a, b)| column(a, b));
            let mut bytes = Vec::new();
            encoder.encode(&Vec::from_iter(values), Packing::Fast, &mut bytes);
            Bytes::from(bytes)
        });
        Stored { columns: columns.collect(), sketches: Bytes::new() }.encode_to_vec()
    }
}

/// Rows are held back until there are up to this many, so that a sketch takes many values while it
/// is in the cache. Not a power of two, whose stride would put all panes in one cache set.
const HELD_ROWS: usize = 120;
/// Where panes are many, fewer rows are.
const HELD_VALUES: usize = HELD_ROWS * 1440;

pub(in crate::grid) struct Sketches<S> {
    sketches: Vec<S>,
    /// `most_rows` places for each pane, and how many of them are taken.
    held: Vec<f64>,
    taken: Vec<usize>,
    rows: usize,
    most_rows: usize,
}

impl<S: QuantileSketch> Sketches<S> {
    pub fn new(panes: usize) -> Self {
        let sketches = (0..panes).map(|_| S::empty()).collect();
        let most_rows = (HELD_VALUES / panes.max(1)).clamp(1, HELD_ROWS);
        Self {
            sketches,
            held: vec![0.0; panes * most_rows],
            taken: vec![0; panes],
            rows: 0,
            most_rows,
        }
    }

    fn release(&mut self) {
        let panes = self.held.chunks(self.most_rows).zip(&mut self.taken);
        for (sketch, (held, taken)) in self.sketches.iter_mut().zip(panes) {
            sketch.take_in(&held[..std::mem::take(taken)]);
        }
        self.rows = 0;
    }
}

impl<S: QuantileSketch> CellBuilder<[f64]> for Sketches<S> {
    fn add(&mut self, row: &[f64]) {
        for ((held, taken), &value) in
            self.held.chunks_mut(self.most_rows).zip(&mut self.taken).zip(row)
        {
            held[*taken] = value;
            *taken += usize::from(!is_missing(value));
        }
        self.rows += 1;
        if self.rows == self.most_rows {
            self.release();
        }
    }

    fn finish(mut self: Box<Self>) -> Vec<u8> {
        self.release();
        let mut stored = Vec::new();
        self.sketches.iter_mut().for_each(|sketch| stored.put_sized_with(|out| sketch.store(out)));
        Stored { columns: Vec::new(), sketches: stored.into() }.encode_to_vec()
    }
}

/// An overflow depends on the order of the values, which a cell has lost.
pub(in crate::grid) fn exact(value: f64) -> Estimate {
    if value.is_finite() { Estimate::exact(value) } else { UNKNOWN }
}

/// A group's cells, and the rising indices of the panes that are asked for.
pub(in crate::grid) struct Cells {
    cells: Vec<Stored>,
    panes: usize,
    wanted: Vec<usize>,
}

impl Cells {
    /// For each of `ends`, which are ends of panes.
    pub fn of(cells: &[&Cell], panes: Panes, ends: Steps) -> Result<Self, Unusable> {
        let cells = cells.iter().map(|cell| Stored::decode(cell.body.clone()));
        let wanted = ends.times().map(|end| panes.index(end)).collect();
        Ok(Self { cells: cells.collect::<Result<_, _>>()?, panes: panes.count, wanted })
    }

    pub fn extremes(&self, is_greatest: bool) -> Result<Vec<Option<Estimate>>, Unusable> {
        if is_greatest { self.extreme::<true>() } else { self.extreme::<false>() }
    }

    /// For each wanted pane, what `merge` makes of each cell's `N` columns from the `first` on.
    pub fn merged<A: Clone, const N: usize>(
        &self,
        first: usize,
        empty: A,
        merge: impl Fn(&mut A, [f64; N]),
    ) -> Result<Vec<A>, Unusable> {
        let (mut all, mut columns) = (vec![empty; self.wanted.len()], [const { Vec::new() }; N]);
        let needed = self.wanted.last().map_or(0, |last| last + 1);
        for cell in &self.cells {
            require(cell.columns.len() >= first + N, "a cell lacks a column")?;
            for (stored, column) in cell.columns[first..].iter().zip(&mut columns) {
                column.clear();
                floats::decode(Input(stored), self.panes, 0..needed, column)?;
            }
            for (all, &pane) in all.iter_mut().zip(&self.wanted) {
                merge(all, std::array::from_fn(|column| columns[column][pane]));
            }
        }
        Ok(all)
    }

    fn extreme<const GREATEST: bool>(&self) -> Result<Vec<Option<Estimate>>, Unusable> {
        let merge = |all: &mut Extreme<GREATEST>, [own]: [f64; 1]| all.merge(&Extreme(own));
        let merged = self.merged(usize::from(GREATEST), Extreme::EMPTY, merge)?;
        Ok(merged.iter().map(|all| (!all.is_empty()).then(|| Estimate::exact(all.0))).collect())
    }

    pub fn quantiles<S: QuantileSketch>(
        &self,
        quantile: f64,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let mut cells = Vec::from_iter(self.cells.iter().map(|cell| Input(&cell.sketches)));
        let (mut merged, mut next) = (S::empty(), 0);
        let estimates = self.wanted.iter().map(|&pane| {
            merged.clear();
            for sketches in &mut cells {
                (next..pane).try_for_each(|_| sketches.sized().map(drop))?;
                merged.merge_stored(sketches.sized()?)?;
            }
            next = pane + 1;
            Ok(merged.estimate(quantile))
        });
        estimates.collect()
    }
}
