//! Cells of one value of each series for each pane: its latest, or an extreme of its samples there.

use bytes::Bytes;
use prost::Message;

use super::quantiles::QuantileSketch;
use super::{CellBuilder, UNKNOWN};
use crate::codec::{Input, Output, Packing, floats};
use crate::grid::question::Fold;
use crate::grid::shape::{Measure, Panes};
use crate::grid::sheet::{Cell, Unusable, require};
use crate::kernel::{Accumulator, Count, Extreme, Max, Min, Moments, Sum, accumulate, is_missing};
use crate::model::Steps;
use crate::sketch::{DdSketch, Estimate, Kll, TDigest};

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

/// Takes rows with one value for each pane.
pub(in crate::grid) fn builder(measure: Measure, panes: usize) -> Box<dyn CellBuilder<[f64]>> {
    match measure {
        Measure::Extremes | Measure::PaneExtremes => {
            Pair::<Min, Max>::boxed(panes, &[|min, _| min.0, |_, max| max.0])
        }
        Measure::Moments => Pair::<Count, Moments>::boxed(
            panes,
            &[|count, _| count.0, |_, all| all.mean(), |_, all| all.variance()],
        ),
        Measure::DdSketch => Box::new(Sketches::<DdSketch>::new(panes)),
        Measure::Kll => Box::new(Sketches::<Kll>::new(panes)),
        Measure::TDigest => Box::new(Sketches::<TDigest>::new(panes)),
        _ => Pair::<Count, Sum>::boxed(panes, &[|count, _| count.0, |_, sum| sum.value()]),
    }
}

struct Pair<A: 'static, B: 'static> {
    first: Vec<A>,
    second: Vec<B>,
    columns: &'static [fn(&A, &B) -> f64],
}

impl<A: Accumulator, B: Accumulator> Pair<A, B> {
    fn boxed(panes: usize, columns: &'static [fn(&A, &B) -> f64]) -> Box<dyn CellBuilder<[f64]>> {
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

struct Sketches<S> {
    sketches: Vec<S>,
    /// `most_rows` places for each pane, and how many of them are taken.
    held: Vec<f64>,
    taken: Vec<usize>,
    rows: usize,
    most_rows: usize,
}

impl<S: QuantileSketch> Sketches<S> {
    fn new(panes: usize) -> Self {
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

/// The statistic of all the cells' series at each of `ends`, which are ends of panes.
pub(in crate::grid) fn read(
    measure: Measure,
    fold: Fold,
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
) -> Result<Vec<Option<Estimate>>, Unusable> {
    let cells = cells.iter().map(|cell| Stored::decode(cell.body.clone()));
    let cells = cells.collect::<Result<Vec<_>, _>>()?;
    let wanted = Vec::from_iter(ends.times().map(|end| panes.index(end)));
    let cells = Cells { cells: &cells, panes: panes.count, wanted: &wanted };
    let values = match (measure, fold) {
        (Measure::Kll, Fold::Quantile(quantile)) => return cells.quantiles::<Kll>(quantile),
        (Measure::TDigest, Fold::Quantile(quantile)) => {
            return cells.quantiles::<TDigest>(quantile);
        }
        (_, Fold::Quantile(quantile)) => return cells.quantiles::<DdSketch>(quantile),
        (_, Fold::Min) => return cells.extremes::<false>(),
        (_, Fold::Max) => return cells.extremes::<true>(),
        (_, Fold::Stddev | Fold::Variance) => {
            let merge = |all: &mut Moments, [count, mean, variance]: [f64; 3]| {
                all.merge(&Moments::new(count, mean, variance));
            };
            let value = |all: &Moments| match fold {
                Fold::Stddev => all.variance().sqrt(),
                _ => all.variance(),
            };
            let merged = cells.merged(0, Moments::EMPTY, merge)?;
            Vec::from_iter(merged.iter().map(|all| (!all.is_empty()).then(|| value(all))))
        }
        _ => {
            let merge = |(count, sum): &mut (Count, Sum), own: [f64; 2]| {
                count.merge(&Count(own[0]));
                sum.push(own[1]);
            };
            let value = |(count, sum): &(Count, Sum)| match fold {
                Fold::Count => count.0,
                Fold::Present => 1.0,
                Fold::Mean => sum.value() / count.0,
                _ => sum.value(),
            };
            let merged = cells.merged(0, (Count::EMPTY, Sum::EMPTY), merge)?;
            Vec::from_iter(merged.iter().map(|all| (!all.0.is_empty()).then(|| value(all))))
        }
    };
    // An overflow depends on the order of the values, which a cell has lost.
    let estimate = |value: f64| if value.is_finite() { Estimate::exact(value) } else { UNKNOWN };
    Ok(values.into_iter().map(|value| value.map(estimate)).collect())
}

/// A group's cells, and the rising indices of the panes that are asked for.
struct Cells<'a> {
    cells: &'a [Stored],
    panes: usize,
    wanted: &'a [usize],
}

impl Cells<'_> {
    /// For each wanted pane, what `merge` makes of each cell's `N` columns from the `first` on.
    fn merged<A: Clone, const N: usize>(
        &self,
        first: usize,
        empty: A,
        merge: impl Fn(&mut A, [f64; N]),
    ) -> Result<Vec<A>, Unusable> {
        let (mut all, mut columns) = (vec![empty; self.wanted.len()], [const { Vec::new() }; N]);
        let needed = self.wanted.last().map_or(0, |last| last + 1);
        for cell in self.cells {
            require(cell.columns.len() >= first + N, "a cell lacks a column")?;
            for (stored, column) in cell.columns[first..].iter().zip(&mut columns) {
                column.clear();
                floats::decode(Input(stored), self.panes, 0..needed, column)?;
            }
            for (all, &pane) in all.iter_mut().zip(self.wanted) {
                merge(all, std::array::from_fn(|column| columns[column][pane]));
            }
        }
        Ok(all)
    }

    fn extremes<const GREATEST: bool>(&self) -> Result<Vec<Option<Estimate>>, Unusable> {
        let merge = |all: &mut Extreme<GREATEST>, [own]: [f64; 1]| all.merge(&Extreme(own));
        let merged = self.merged(usize::from(GREATEST), Extreme::EMPTY, merge)?;
        Ok(merged.iter().map(|all| (!all.is_empty()).then(|| Estimate::exact(all.0))).collect())
    }

    fn quantiles<S: QuantileSketch>(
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
