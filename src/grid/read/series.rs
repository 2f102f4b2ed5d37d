//! Reading grids by series identity.

use std::ops::Range;
use std::sync::Arc;

use super::chain::{Levels, Link};
use super::{GridReadError, Offer, fit, opening_cost, promise};
use crate::grid::Grids;
use crate::grid::cell::series::{self, PaneSummary, SeriesCell, is_tame};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::shape::{FINEST_PANE, Measure};
use crate::kernel::{MISSING, Series};
use crate::model::{Budget, Millis, Reservation, Samples, Steps, TimeRange};
use crate::store::{ReadError, Reader, Selection, Store};

/// Nanoseconds for each series, for finding it in each sheet, and for each read of raw samples.
const COST_PER_SERIES: f64 = 200.0;
const COST_PER_LOOKUP: f64 = 50.0;
const COST_PER_EDGE: f64 = 300.0;
/// Windows that overlap are each chained afresh. Past so many links for each sample of the whole
/// range, sliding over raw samples is faster by far.
const MOST_LINKS_PER_SAMPLE: f64 = 4.0;

impl Grids {
    pub(super) fn series_offer(
        &self,
        store: &Store,
        question: &Question<'_>,
        measure: Measure,
        steps: Steps,
    ) -> Option<Offer> {
        let (ends, reach, width) =
            (question.window.ends(steps), question.window.reach(steps), question.window.width);
        if width < measure.levels()[0] * 2 {
            return None;
        }
        let (levels, stored) =
            (Levels::new(self.sheets(question, measure, reach)?.1), store.time_range());
        let scrapes = |range: TimeRange| {
            let range = range.intersection(stored);
            ((range.last - range.first).0 as f64 / FINEST_PANE.0 as f64).max(0.0)
        };
        // Three windows stand for all.
        let sampled = [0, ends.count / 2, ends.count.checked_sub(1)?].map(|step| ends.time(step));
        let links =
            Vec::from_iter(sampled.into_iter().flat_map(|end| levels.chain(end - width, end)));
        let (mut widths, mut in_raw) = (Vec::new(), 0.0);
        for link in &links {
            match link {
                Link::Pane(pane) => widths.push(levels.sheets[levels.sheet_of(*pane)].shape().pane),
                Link::Raw(range) => in_raw += scrapes(*range),
            }
        }
        let windows = ends.count as f64 / sampled.len() as f64;
        if widths.is_empty()
            || (links.len() as f64 + in_raw) * windows > MOST_LINKS_PER_SAMPLE * scrapes(reach)
        {
            return None;
        }
        let (per_pane, per_sample) =
            if measure == Measure::SeriesQuantiles { (120.0, 4.0) } else { (15.0, 1.5) };
        let (panes, edges) = (widths.len() as f64, (links.len() - widths.len()) as f64);
        let chaining = windows * (panes * per_pane + edges * COST_PER_EDGE + in_raw * per_sample);
        let in_panes = widths.iter().map(|width| (width.0 / FINEST_PANE.0) as f64).sum::<f64>();
        widths.sort_unstable();
        widths.dedup();
        let used = Vec::from_iter(
            levels.sheets.iter().filter(|sheet| widths.contains(&sheet.shape().pane)),
        );
        let series = store.estimate(question.matchers, reach).series as f64;
        let loading = used.iter().map(|sheet| 4.0 * opening_cost(sheet)).sum::<f64>();
        Some(Offer {
            grid: format!("{}{}", question.metric, used[0].shape()),
            kind: measure.kind(),
            promise: promise(measure),
            covered: in_panes / (in_panes + in_raw),
            cost: loading
                + series * (COST_PER_SERIES + COST_PER_LOOKUP * used.len() as f64 + chaining),
            panes: widths,
        })
    }

    /// Nothing if a sheet cannot be read.
    pub fn read_series(
        &self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
        budget: &Budget,
    ) -> Result<Option<SeriesReading>, GridReadError> {
        let (ends, reach, width) =
            (question.window.ends(steps), question.window.reach(steps), question.window.width);
        let (measure, statistic) = (question.measures()[0], question.statistic);
        let Some((metric, segments)) = self.sheets(question, measure, reach) else {
            return Ok(None);
        };
        let (levels, mut held) = (Levels::new(segments), budget.reserve(0)?);
        let chains = ends.times().map(|end| levels.chain(end - width, end));
        let chains =
            chains.map(|chain| held.grow(chain.capacity() * size_of::<Link>()).map(|()| chain));
        let chains = chains.collect::<Result<Vec<_>, _>>()?;
        let (used, mut cells) = (levels.used_by(chains.iter().flatten()), Vec::new());
        SheetRef::fetch_all(used.iter().map(|(_, sheet)| *sheet));
        for &(index, sheet) in &used {
            held.grow(3 * sheet.entry().length as usize)?;
            match sheet.read().and_then(|read| SeriesCell::of(&read)) {
                Ok(cell) => {
                    cells.push((levels.first_panes[index]..levels.first_panes[index + 1], cell))
                }
                Err(cause) => {
                    self.discard(&metric, &sheet.segment, &cause);
                    return Ok(None);
                }
            }
        }
        self.served(&metric, used.iter().map(|(_, sheet)| sheet.shape()));
        let selection = Arc::new(store.select(question.matchers, reach)?);
        let panes = levels.first_panes[levels.sheets.len()];
        Ok(Some(SeriesReading {
            selection,
            measure,
            statistic,
            ends,
            width,
            chains,
            cells,
            panes,
            _held: held,
        }))
    }
}

/// The selected series, and all that is needed to answer for any of them.
pub struct SeriesReading {
    pub selection: Arc<Selection>,
    measure: Measure,
    statistic: Statistic,
    ends: Steps,
    width: Millis,
    chains: Vec<Vec<Link>>,
    /// Each with the numbers of its panes.
    cells: Vec<(Range<usize>, SeriesCell)>,
    panes: usize,
    _held: Reservation,
}

impl SeriesReading {
    /// About how many nanoseconds a series takes.
    pub fn cost(&self) -> usize {
        let links = self.chains.iter().map(Vec::len).sum::<usize>();
        (COST_PER_SERIES + COST_PER_LOOKUP * (self.cells.len() + links) as f64) as usize
    }

    pub fn reader(&self) -> SeriesReader<'_> {
        SeriesReader {
            reading: self,
            raw: self.selection.reader(),
            summary: series::summary(self.measure),
            panes: vec![&[]; self.panes],
            buffer: Samples::default(),
        }
    }
}

/// One thread's buffers.
pub struct SeriesReader<'a> {
    reading: &'a SeriesReading,
    raw: Reader<'a>,
    summary: Box<dyn PaneSummary>,
    panes: Vec<&'a [u8]>,
    buffer: Samples,
}

/// What went into some windows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub worst_error: f64,
    pub summarised_samples: u64,
    pub raw_samples: u64,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.worst_error = self.worst_error.max(other.worst_error);
        self.summarised_samples += other.summarised_samples;
        self.raw_samples += other.raw_samples;
    }
}

impl SeriesReader<'_> {
    /// Sets one value for each step, if all can be had within the `allowed` error. If not, the
    /// series must be computed from its raw samples.
    pub fn read(
        &mut self,
        row: usize,
        allowed: f64,
        values: &mut [f64],
    ) -> Result<Option<Tally>, ReadError> {
        let SeriesReading { selection, statistic, ends, width, chains, cells, .. } = self.reading;
        let series = selection.fingerprint(row);
        for (panes, cell) in cells {
            if !matches!(cell.find(series, &mut self.panes[panes.clone()]), Ok(true)) {
                return Ok(None);
            }
        }
        let mut tally = Tally::default();
        for ((chain, end), value) in chains.iter().zip(ends.times()).zip(values) {
            let Some(raw_samples) = self.summarise(row, chain)? else { return Ok(None) };
            let fitted = self
                .summary
                .estimate(*statistic, end, *width)
                .map(|estimate| fit(estimate, allowed));
            let Some((fitted, worst_error)) = fitted.unwrap_or(Some((MISSING, 0.0))) else {
                return Ok(None);
            };
            *value = fitted;
            let summarised_samples = self.summary.count().saturating_sub(raw_samples);
            tally.add(Tally { worst_error, summarised_samples, raw_samples });
        }
        Ok(Some(tally))
    }

    /// Fills the summary with one window, if it can, and counts the raw samples among it.
    fn summarise(&mut self, row: usize, chain: &[Link]) -> Result<Option<u64>, ReadError> {
        self.summary.clear();
        let mut raw = 0;
        for link in chain {
            match link {
                Link::Pane(pane) if self.panes[*pane].is_empty() => {}
                Link::Pane(pane) if self.summary.add_stored(self.panes[*pane]).is_ok() => {}
                Link::Pane(_) => return Ok(None),
                Link::Raw(range) => {
                    let samples = self.raw.read(row, *range)?;
                    let floats = Series::from(samples).without_stale_markers(&mut self.buffer);
                    if !samples.histograms.is_empty() || !is_tame(floats.values) {
                        return Ok(None);
                    } else if !floats.values.is_empty() {
                        self.summary.add(floats);
                        raw += floats.values.len() as u64;
                    }
                }
            }
        }
        Ok(Some(raw))
    }
}
