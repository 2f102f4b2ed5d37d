//! The passes over raw samples that fill the chosen grids. A series is read once for all the
//! grids of a family.

use super::choose::Choice;
use super::filling::{Filling, TrackFillings};
use super::partition::{LabelColumns, Partition};
use super::{BuildError, Order};
use crate::grid::cell::buckets::Shares;
use crate::grid::cell::increments::{Counter, Layout};
use crate::grid::cell::series::{SeriesCellBuilder, digestible};
use crate::grid::cell::{instant, items};
use crate::grid::chunk::SHORT_CHUNK;
use crate::grid::segment::Draft;
use crate::grid::shape::{FINEST_PANE, Family, HORIZON, Measure, Panes};
use crate::grid::sheet::Sheet;
use crate::kernel::histogram::parse_bound;
use crate::kernel::{Series, Slider, WindowFunction};
use crate::model::{BUCKET_LABEL, Cancel, Millis, Samples, TimeRange};
use crate::store::{Reader, Selection};

/// Series between two looks at whether to stop.
const ROWS_PER_CHECK: usize = 256;

pub(super) fn fill(
    selection: &Selection,
    columns: &LabelColumns,
    mut chosen: Vec<Choice>,
    order: &Order<'_>,
    cancel: &Cancel,
    draft: &mut Draft,
) -> Result<(), BuildError> {
    let mut pass =
        Pass { selection, reader: selection.reader(), columns, order, cancel, draft, read: 0 };
    let mut take =
        |family| Vec::from_iter(chosen.extract_if(.., |c| c.shape.measure.family() == family));
    // A cell of sketches is large while it is open, so rows are read cell by cell for those.
    let mut instants = take(Family::Instant);
    let is_sketch = |choice: &Choice| {
        !matches!(choice.shape.measure, Measure::Sums | Measure::Extremes | Measure::Moments)
    };
    while let Some(first) = instants.iter().find(|choice| is_sketch(choice)).or(instants.first()) {
        let (partition, labels) = (first.partition.clone(), first.shape.labels.clone());
        let fits = |choice: &mut Choice| !is_sketch(choice) || choice.shape.labels == labels;
        pass.instants(instants.extract_if(.., fits).collect(), &partition)?;
    }
    pass.extremes(take(Family::Pane))?;
    pass.counters(take(Family::Counter))?;
    pass.histograms(take(Family::Histogram))?;
    pass.series(take(Family::Series))?;
    take(Family::Items).into_iter().try_for_each(|choice| pass.items(choice))
}

struct Pass<'a> {
    selection: &'a Selection,
    reader: Reader<'a>,
    columns: &'a LabelColumns,
    order: &'a Order<'a>,
    cancel: &'a Cancel,
    draft: &'a mut Draft,
    read: usize,
}

impl Pass<'_> {
    /// The row's samples from `before` ahead of the segment to its end, and how many are in it.
    fn read(&mut self, row: usize, before: Millis) -> Result<(&Samples, usize), BuildError> {
        self.read += 1;
        if self.read.is_multiple_of(ROWS_PER_CHECK) {
            self.cancel.check()?;
        }
        let Order { start, end, .. } = *self.order;
        let samples = self.reader.read(row, TimeRange::window(end, end - start + before))?;
        let earlier = samples.times.partition_point(|&time| time <= start)
            + samples.histograms.partition_point(|sample| sample.time <= start);
        Ok((samples, samples.times.len() + samples.histograms.len() - earlier))
    }

    fn open<B: ?Sized>(&self, chosen: Vec<Choice>) -> Vec<Filling<B>> {
        chosen.into_iter().map(|choice| Filling::new(choice, self.order)).collect()
    }

    fn close<B: ?Sized>(&mut self, fillings: Vec<Filling<B>>) {
        fillings
            .into_iter()
            .for_each(|filling| filling.close(self.columns, self.order, self.draft));
    }

    fn instants(&mut self, chosen: Vec<Choice>, by: &Partition) -> Result<(), BuildError> {
        let Order { start, lookback, .. } = *self.order;
        let mut fillings = self.open(chosen);
        let finest = fillings.iter().map(|filling| filling.panes).min_by_key(|panes| panes.width);
        let finest = finest.unwrap_or(Panes::even(start, FINEST_PANE, 0));
        let mut slider = Slider::new(finest.ends(), lookback);
        let (mut latest, mut thinned) = (vec![0.0; finest.count], Vec::new());
        for row in by.rows() {
            let (samples, count) = self.read(row, lookback)?;
            if !samples.histograms.is_empty() {
                // These cells cannot hold what a histogram does to an aggregate.
                return Ok(());
            }
            slider.run(WindowFunction::Latest, samples.into(), &mut latest);
            for filling in &mut fillings {
                let (measure, panes) = (filling.choice.shape.measure, filling.panes);
                let stride = (panes.width.0 / finest.width.0) as usize;
                if stride > 1 {
                    thinned.clear();
                    thinned.extend(latest.iter().skip(stride - 1).step_by(stride));
                }
                let values = if stride > 1 { &thinned } else { &latest };
                filling.cell(row, || instant::builder(measure, panes.count)).add(&values[..]);
                filling.done(row, count, |cell| cell.finish());
            }
        }
        self.close(fillings);
        Ok(())
    }

    fn extremes(&mut self, chosen: Vec<Choice>) -> Result<(), BuildError> {
        let mut fillings = self.open(chosen);
        fillings.sort_by_key(|filling| filling.panes.width);
        let is_one_level = |a: &Filling<_>, b: &Filling<_>| a.panes == b.panes;
        let mut levels = Vec::from_iter(fillings.chunk_by(is_one_level).map(|level| {
            let panes = level[0].panes;
            (Slider::new(panes.ends(), panes.width), [(); 2].map(|()| vec![0.0; panes.count]))
        }));
        for row in 0..if fillings.is_empty() { 0 } else { self.columns.rows } {
            let (samples, count) = self.read(row, Millis::ZERO)?;
            if !samples.histograms.is_empty() {
                return Ok(());
            }
            for (level, (slider, [least, greatest])) in
                fillings.chunk_by_mut(is_one_level).zip(&mut levels)
            {
                slider.run(WindowFunction::Min, samples.into(), least);
                slider.run(WindowFunction::Max, samples.into(), greatest);
                let are_alike = bytemuck::cast_slice::<_, u64>(least)
                    == bytemuck::cast_slice::<_, u64>(greatest);
                for filling in level {
                    let cell =
                        filling.cell(row, || instant::builder(Measure::PaneExtremes, least.len()));
                    cell.add(&least[..]);
                    if !are_alike {
                        cell.add(&greatest[..]);
                    }
                    filling.done(row, count, |cell| cell.finish());
                }
            }
        }
        self.close(fillings);
        Ok(())
    }

    fn counters(&mut self, chosen: Vec<Choice>) -> Result<(), BuildError> {
        let mut tracks = TrackFillings::new(self.open(chosen));
        let (mut counter, mut buffer, plain) =
            (Counter::default(), Samples::default(), Layout::default());
        for row in 0..if tracks.is_empty() { 0 } else { self.columns.rows } {
            let (samples, count) = self.read(row, HORIZON)?;
            let series = Series::from(samples).without_stale_markers(&mut buffer);
            if samples.histograms.is_empty() {
                counter.read_for_chains(series.values);
                tracks.add(row, series.times, series.times_version, &plain, [(0, &counter)]);
            } else {
                tracks.add_unknown(row, life(samples));
            }
            tracks.done(row, count);
        }
        self.close(tracks.fillings);
        Ok(())
    }

    fn histograms(&mut self, chosen: Vec<Choice>) -> Result<(), BuildError> {
        let bucket = self.columns.index(BUCKET_LABEL);
        // A cell must hold whole histograms, so its labels must not tell buckets apart.
        let is_whole =
            |choice: &Choice| bucket.is_none_or(|le| !choice.partition.labels.contains(&le));
        let mut tracks =
            TrackFillings::new(self.open(chosen.into_iter().filter(is_whole).collect()));
        if tracks.is_empty() {
            return Ok(());
        }
        let others = (0..self.columns.names.len()).filter(|&label| Some(label) != bucket);
        let histograms = self.columns.partition(others);
        for rows in
            histograms.rows().chunk_by(|&a, &b| histograms.cell_of[a] == histograms.cell_of[b])
        {
            let read = match bucket {
                Some(label) => self.classic(rows, label)?,
                None => self.native(rows[0])?,
            };
            match &read.shares {
                Some(Shares { layout, counters }) => {
                    let counters = counters.iter().map(|(slot, counter)| (*slot, counter));
                    tracks.add(rows[0], &read.times, 0, layout, counters);
                }
                None => tracks.add_unknown(rows[0], read.life),
            }
            rows.iter().for_each(|&row| tracks.done(row, read.samples / rows.len()));
        }
        self.close(tracks.fillings);
        Ok(())
    }

    fn classic(&mut self, rows: &[usize], label: usize) -> Result<ReadHistogram, BuildError> {
        let bound = |row| parse_bound(self.columns.columns[label].value(row)).unwrap_or(f64::NAN);
        let mut buckets = Vec::from_iter(rows.iter().map(|&row| (bound(row), row)));
        buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut read =
            ReadHistogram { times: Vec::new(), shares: None, life: TimeRange::EMPTY, samples: 0 };
        let (mut values, mut buffer, mut is_coherent) = (Vec::new(), Samples::default(), true);
        for &(_, row) in &buckets {
            let (samples, count) = self.read(row, HORIZON)?;
            let series = Series::from(samples).without_stale_markers(&mut buffer);
            if values.is_empty() {
                read.times = series.times.to_vec();
            }
            is_coherent &= samples.histograms.is_empty() && series.times == read.times;
            (read.life, read.samples) = (read.life.hull(life(samples)), read.samples + count);
            values.push(series.values.to_vec());
        }
        let bounds = buckets.into_iter().map(|(bound, _)| bound).collect();
        Ok(ReadHistogram {
            shares: is_coherent.then(|| Shares::of_classic(bounds, &values)).flatten(),
            ..read
        })
    }

    fn native(&mut self, row: usize) -> Result<ReadHistogram, BuildError> {
        let (samples, count) = self.read(row, HORIZON)?;
        let has_floats = !samples.values.iter().copied().all(crate::model::is_stale_marker);
        Ok(ReadHistogram {
            times: samples.histograms.iter().map(|sample| sample.time).collect(),
            shares: if has_floats { None } else { Shares::of_native(&samples.histograms) },
            life: life(samples),
            samples: count,
        })
    }

    fn series(&mut self, chosen: Vec<Choice>) -> Result<(), BuildError> {
        let mut fillings = self.open::<SeriesCellBuilder>(chosen);
        let mut buffer = Samples::default();
        for row in 0..if fillings.is_empty() { 0 } else { self.columns.rows } {
            let fingerprint = self.selection.fingerprint(row);
            let (samples, count) = self.read(row, Millis::ZERO)?;
            for filling in &mut fillings {
                let (measure, panes) = (filling.choice.shape.measure, filling.panes);
                let cell = filling.cell(row, || Box::new(SeriesCellBuilder::new(measure, panes)));
                if count > 0 {
                    cell.add(fingerprint, digestible(measure, samples, &mut buffer));
                }
                filling.done(row, count, |cell| cell.finish());
            }
        }
        self.close(fillings);
        Ok(())
    }

    fn items(&mut self, choice: Choice) -> Result<(), BuildError> {
        let (shape, Order { start, end, .. }) = (&choice.shape, self.order);
        let (all, mut cells) = (shape.panes(*start, *end), Vec::new());
        // Each open pane holds all of its items.
        let at_once = (SHORT_CHUNK.0 / all.width.0) as usize;
        for first in (0..all.count).step_by(at_once) {
            let some = Panes::even(all.boundary(first), all.width, at_once.min(all.count - first));
            let (labels, measure) = (&shape.labels, shape.measure);
            let panes =
                items::summarise::<BuildError>(self.selection, labels, measure, some, self.cancel)?;
            cells.extend(panes.into_iter().map(items::Pane::into_cell));
        }
        choice.store(Sheet { cells, labels: Vec::new() }, self.order, self.draft);
        Ok(())
    }
}

struct ReadHistogram {
    times: Vec<Millis>,
    /// Unless its buckets do not move together.
    shares: Option<Shares>,
    life: TimeRange,
    samples: usize,
}

/// From the first sample to the last.
fn life(samples: &Samples) -> TimeRange {
    let floats = samples.times.first().into_iter().chain(samples.times.last());
    let times = floats.chain(samples.histograms.iter().map(|sample| &sample.time));
    times.fold(TimeRange::EMPTY, |life, &time| life.hull(TimeRange::at(time)))
}
