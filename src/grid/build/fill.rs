//! The pass over raw samples that fills the chosen grids. A series is read once for all the kinds
//! that can take the series in one order.

use super::choose::Choice;
use super::filling::Filling;
use super::partition::{LabelColumns, Partition};
use super::{BuildError, Order, reach};
use crate::grid::cell::CellBuilder;
use crate::grid::kind::SeriesOrder;
use crate::grid::segment::Draft;
use crate::grid::shape::{FINEST_PANE, Panes};
use crate::kernel::{Series, Slider, WindowFunction};
use crate::model::{BUCKET_LABEL, Cancel, Millis, Samples, TimeRange};
use crate::store::Selection;

/// Series between two looks at whether to stop.
const ROWS_PER_CHECK: usize = 256;

pub(in crate::grid) type Built = Result<(), BuildError>;

/// Fills all of a segment's sheets of one kind.
pub(in crate::grid) trait Builder {
    /// Takes in the next series, and says whether it wants more.
    fn add(&mut self, series: &mut Scraped<'_>) -> bool;

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built;
}

/// What a segment is built from.
#[derive(Clone, Copy)]
pub(in crate::grid) struct Input<'a> {
    pub selection: &'a Selection,
    pub columns: &'a LabelColumns,
    pub order: &'a Order<'a>,
    pub cancel: &'a Cancel,
}

/// One series, from as far before the segment as any kind looks.
pub(in crate::grid) struct Scraped<'a> {
    pub row: usize,
    pub samples: &'a Samples,
    /// How many of those lie in the segment.
    pub count: usize,
    /// In the order that the builder has asked for.
    pub is_last_of_its_group: bool,
    start: Millis,
    latest: &'a mut Latest,
}

/// A series' latest value at the end of each of the finest panes, which several kinds want.
struct Latest {
    row: Option<usize>,
    slider: Slider,
    values: Vec<f64>,
    thinned: Vec<f64>,
}

impl Input<'_> {
    pub(super) fn fill(self, mut chosen: Vec<Choice>, draft: &mut Draft) -> Built {
        let order_of = |choice: &Choice| choice.shape.measure.order();
        while let Some(first) =
            chosen.iter().find(|own| order_of(own) != SeriesOrder::Any).or(chosen.first())
        {
            let (order, labels) = (order_of(first), first.shape.labels.clone());
            let groups = match order {
                SeriesOrder::ByHistogram => {
                    let bound = self.columns.index(BUCKET_LABEL);
                    self.columns
                        .partition((0..self.columns.names.len()).filter(|&own| Some(own) != bound))
                }
                SeriesOrder::ByCell | SeriesOrder::Any => Partition::clone(&first.partition),
            };
            let joins = |choice: &mut Choice| match order_of(choice) {
                SeriesOrder::Any => true,
                SeriesOrder::ByCell => {
                    order == SeriesOrder::ByCell && choice.shape.labels == labels
                }
                SeriesOrder::ByHistogram => order == SeriesOrder::ByHistogram,
            };
            let rows = if order == SeriesOrder::Any {
                (0..self.columns.rows).collect()
            } else {
                groups.rows()
            };
            self.pass(chosen.extract_if(.., joins).collect(), &rows, &groups, draft)?;
        }
        Ok(())
    }

    fn pass(
        self,
        mut grids: Vec<Choice>,
        rows: &[usize],
        groups: &Partition,
        draft: &mut Draft,
    ) -> Built {
        let (Order { start, end, lookback, .. }, mut builders) = (*self.order, Vec::new());
        // Only kinds whose panes start early need the samples there.
        let origins = grids.iter().map(|grid| grid.shape.panes(start, end).origin);
        let looks_back = if origins.min() < Some(start) { reach(lookback) } else { lookback };
        while let Some(measure) = grids.first().map(|grid| grid.shape.measure) {
            let alike = grids.extract_if(.., |grid| grid.shape.measure == measure).collect();
            builders.push((measure.builder(alike, self), true));
        }
        let finest = Panes::between(start, end, FINEST_PANE);
        let (slider, values) = (Slider::new(finest.ends(), lookback), vec![0.0; finest.count]);
        let mut latest = Latest { row: None, slider, values, thinned: Vec::new() };
        let mut reader = self.selection.reader();
        for (index, &row) in rows.iter().enumerate() {
            if index.is_multiple_of(ROWS_PER_CHECK) {
                self.cancel.check()?;
            }
            let samples = reader.read(row, TimeRange::window(end, end - start + looks_back))?;
            let earlier = samples.times.partition_point(|&time| time <= start)
                + samples.histograms.partition_point(|sample| sample.time <= start);
            let count = samples.times.len() + samples.histograms.len() - earlier;
            let is_last_of_its_group =
                rows.get(index + 1).is_none_or(|&next| groups.cell_of[next] != groups.cell_of[row]);
            let mut series =
                Scraped { row, samples, count, is_last_of_its_group, start, latest: &mut latest };
            for (builder, wants_more) in builders.iter_mut().filter(|(_, wants_more)| *wants_more) {
                *wants_more = builder.add(&mut series);
            }
            if builders.iter().all(|(_, wants_more)| !wants_more) {
                break;
            }
        }
        builders.into_iter().try_for_each(|(builder, _)| builder.finish(draft))
    }

    pub fn open<B: ?Sized>(self, grids: Vec<Choice>) -> Vec<Filling<B>> {
        grids.into_iter().map(|choice| Filling::new(choice, self.order)).collect()
    }

    pub fn close<B: ?Sized>(self, fillings: Vec<Filling<B>>, draft: &mut Draft) -> Built {
        fillings.into_iter().for_each(|filling| filling.close(self.columns, self.order, draft));
        Ok(())
    }
}

impl<'a> Scraped<'a> {
    pub fn has_histograms(&self) -> bool {
        !self.samples.histograms.is_empty()
    }

    /// Its floats from so long before the segment on.
    pub fn since(&self, before: Millis) -> Series<'a> {
        let all = Series { starts: &[], ..self.samples.into() };
        let first = all.times.partition_point(|&time| time <= self.start - before);
        Series { times: &all.times[first..], values: &all.values[first..], ..all }
    }

    /// From its first sample to its last.
    pub fn life(&self) -> TimeRange {
        let floats = self.samples.times.first().into_iter().chain(self.samples.times.last());
        let times = floats.chain(self.samples.histograms.iter().map(|sample| &sample.time));
        times.fold(TimeRange::EMPTY, |life, &time| life.hull(TimeRange::at(time)))
    }

    /// Its latest value at the end of each of these panes, which start with the segment.
    fn latest(&mut self, panes: Panes) -> &[f64] {
        let Latest { row, slider, values, thinned } = &mut *self.latest;
        if row.replace(self.row) != Some(self.row) {
            slider.run(WindowFunction::Latest, self.samples.into(), values);
        }
        let stride = (panes.width.0 / FINEST_PANE.0) as usize;
        if stride == 1 {
            return values;
        }
        thinned.clear();
        thinned.extend(values.iter().skip(stride - 1).step_by(stride));
        thinned
    }
}

/// Builds cells that take each series' latest value at each pane's end.
pub(in crate::grid) struct OfLatest<'a> {
    input: Input<'a>,
    fillings: Vec<Filling<dyn CellBuilder<[f64]>>>,
    open: OpenCell,
}

/// Makes an empty cell of so many panes.
type OpenCell = fn(usize) -> Box<dyn CellBuilder<[f64]>>;

impl<'a> OfLatest<'a> {
    pub fn new(grids: Vec<Choice>, input: Input<'a>, open: OpenCell) -> Self {
        Self { fillings: input.open(grids), input, open }
    }
}

impl Builder for OfLatest<'_> {
    fn add(&mut self, series: &mut Scraped<'_>) -> bool {
        if series.has_histograms() {
            // These cells cannot hold what a histogram does to an aggregate.
            self.fillings.clear();
        }
        for filling in &mut self.fillings {
            let (row, panes) = (series.row, filling.panes);
            filling.cell(row, || (self.open)(panes.count)).add(series.latest(panes));
            filling.done(row, series.count, |cell| cell.finish());
        }
        !self.fillings.is_empty()
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        self.input.close(self.fillings, draft)
    }
}
