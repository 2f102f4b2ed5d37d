//! Reading grids by series identity.

use std::sync::Arc;

use super::cover::Span;
use super::digest_cover::DigestCover;
use super::{Found, GridReadError, Offer, PARALLEL_COST, fit, map};
use crate::grid::Grids;
use crate::grid::cell::series::{DigestSpan, Keeps, SeriesCell, Spliced, digestible};
use crate::grid::kind::Keying;
use crate::grid::question::{Question, Statistic};
use crate::grid::shape::Panes;
use crate::model::{Budget, Millis, Reservation, Samples, Steps, SummaryKind, TimeRange};
use crate::store::{ReadError, Reader, Selection, Store};

impl Found {
    fn digest_cover(&self, question: &Question<'_>, ends: Steps) -> Option<DigestCover> {
        let is_suited = ends.count > 0 && question.suits_digests(ends, self.measure.levels()[0]);
        let sheets = is_suited.then(|| self.within(ends.reach(question.width())).concat());
        let own =
            DigestCover::new(question, self.measure, ends, sheets.filter(|own| !own.is_empty())?);
        own.cover.spans.iter().any(|span| span.sheet.is_some()).then_some(own)
    }

    pub(super) fn series_offer(
        self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
    ) -> Option<Offer> {
        let ends = question.window.ends(steps);
        let own = self.digest_cover(question, ends)?;
        let price = own.price(question, ends, store.time_range());
        let series = store.estimate(question.matchers, question.window.reach(steps)).series as f64;
        let offer = self.offer(own.cover.used().into_iter().map(|(_, sheet)| sheet))?;
        Some(Offer {
            covered: price.covered,
            cost: price.opening + series * price.per_series,
            ..offer
        })
    }
}

impl Grids {
    /// The digests of the selected series. Nothing if they cannot be read, or if they `must_pay`
    /// and would take as long as raw samples.
    pub fn read_series(
        &self,
        (store, selection): (&Store, &Arc<Selection>),
        (question, found): (&Question<'_>, &Found),
        steps: Steps,
        must_pay: bool,
        budget: &Budget,
    ) -> Result<Option<SeriesReading>, GridReadError> {
        let ends = question.window.ends(steps);
        let (Some(own), Keying::Series(keeps)) =
            (found.digest_cover(question, ends), found.measure.keying())
        else {
            return Ok(None);
        };
        let price = own.price(question, ends, store.time_range());
        let saving = selection.len() as f64 * (price.per_raw_series - price.per_series);
        if must_pay && saving <= price.opening {
            return Ok(None);
        }
        let used = own.cover.used();
        let held =
            budget.reserve(used.iter().map(|(_, sheet)| sheet.entry().length as usize).sum())?;
        own.cover.fetch();
        let cells = map(&used, price.opening > PARALLEL_COST, |&(index, sheet)| {
            let cell = sheet.read().and_then(|read| SeriesCell::of(&read));
            let cell = cell.inspect_err(|cause| self.discard(&found.metric, &sheet.segment, cause));
            Some((index, (cell.ok()?, sheet.panes())))
        });
        let Some(cells) = cells.into_iter().collect() else { return Ok(None) };

        Ok(Some(SeriesReading {
            selection: selection.clone(),
            keeps,
            kind: found.measure.kind(),
            statistic: question.statistic,
            ends,
            width: question.window.width,
            overhang: own.overhang,
            spans: own.cover.spans,
            cells,
            cost: price.per_series as usize,
            _held: held,
        }))
    }
}

/// All that is needed to answer for any of the selected series.
pub struct SeriesReading {
    selection: Arc<Selection>,
    keeps: Keeps,
    pub kind: SummaryKind,
    statistic: Statistic,
    ends: Steps,
    width: Millis,
    overhang: Millis,
    spans: Vec<Span>,
    /// By the numbers that the spans give them.
    cells: foldhash::HashMap<usize, (SeriesCell, Panes)>,
    /// About how many nanoseconds a series takes.
    pub cost: usize,
    _held: Reservation,
}

impl SeriesReading {
    pub fn reader(&self) -> SeriesReader<'_> {
        let source = |&Span { range, sheet }| match sheet.map(|sheet| &self.cells[&sheet]) {
            Some((cell, panes)) => Source::Digests(DigestSpan::new(cell, *panes, range)),
            None => Source::Raw(range, self.selection.reader()),
        };
        SeriesReader {
            reading: self,
            sources: self.spans.iter().map(source).collect(),
            spliced: Spliced::new(self.statistic, self.ends, self.width, self.overhang),
            buffer: Samples::default(),
            tally: Tally::default(),
        }
    }
}

/// One thread's buffers.
pub struct SeriesReader<'a> {
    reading: &'a SeriesReading,
    sources: Vec<Source<'a>>,
    spliced: Spliced<'a>,
    buffer: Samples,
    /// Of the series that it has answered for.
    pub tally: Tally,
}

enum Source<'a> {
    Digests(DigestSpan<'a>),
    /// With a reader of its own, which remembers the timestamps there.
    Raw(TimeRange, Reader<'a>),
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
        self.summarised_samples = self.summarised_samples.saturating_add(other.summarised_samples);
        self.raw_samples += other.raw_samples;
    }
}

impl SeriesReader<'_> {
    /// Sets one value for each step, if all can be had within the `allowed` error, and says of how
    /// many items. If not, the series must be computed from its raw samples.
    pub fn read(
        &mut self,
        row: usize,
        allowed: f64,
        values: &mut [f64],
    ) -> Result<Option<usize>, ReadError> {
        let (series, mut tally) = (self.reading.selection.fingerprint(row), Tally::default());
        self.spliced.clear();
        for source in &mut self.sources {
            match source {
                Source::Digests(span) => match self.spliced.add_digest(span, series) {
                    Ok(samples) => tally.summarised_samples += samples as u64,
                    Err(_) => return Ok(None),
                },
                Source::Raw(range, reader) => {
                    let samples = reader.read(row, *range)?;
                    let floats = Some(samples.into()).filter(|_| samples.histograms.is_empty());
                    let Some(floats) = floats
                        .and_then(|own| digestible(self.reading.keeps, own, &mut self.buffer))
                    else {
                        return Ok(None);
                    };
                    tally.raw_samples += floats.values.len() as u64;
                    self.spliced.add_raw(floats);
                }
            }
        }
        let slid = self.spliced.slide(values, |estimate| {
            let (value, error) = fit(estimate, allowed)?;
            tally.worst_error = tally.worst_error.max(error);
            Some(value)
        });
        Ok(slid.map(|()| self.tally.add(tally)).map(|()| self.spliced.len()))
    }
}
