//! The series that a window reads: stored ones, or rows that a subquery turns into samples.

use std::sync::Arc;

use crate::exec::panes::{PaneReader, PaneRun};
use crate::exec::scope::Detail;
use crate::exec::{self, Evaluator, ExecError, LabelTable, Pace, Result, Row, Rows, Scope};
use crate::ir::{Node, NodeId, Window};
use crate::kernel::{RunFunction, Series, count_missing, is_missing};
use crate::model::histogram::ResetHint;
use crate::model::{HistogramSample, Matcher, Millis, Reservation, Samples, Steps, TimeRange};
use crate::store::{self, Selection};

/// Steps are counted in 32 bits. The budget nearly always refuses far fewer.
const MAX_STEPS: usize = 100_000_000;
/// Only for guessing at costs.
const USUAL_SCRAPE_INTERVAL: Millis = Millis::seconds(15);
/// Nanoseconds to find a series' samples, beside about one for each.
const SEEKING_COST: usize = 250;
const HISTOGRAM_COST: usize = 150;
const FEWEST_TO_SHARE: usize = 16;
/// How far back the sample is sought against which a histogram's reset is detected.
const RESET_LOOKBACK: Millis = Millis::minutes(5);

#[derive(Clone)]
pub struct SeriesSet {
    pub labels: LabelTable,
    origin: Origin,
    /// There if stored series may have panes.
    panes: Option<Arc<PaneRun>>,
    /// That of the rows, if they are resampled.
    scope: Scope,
}

#[derive(Clone)]
enum Origin {
    /// With the nanoseconds that each sample takes.
    Stored(Arc<Selection>, TimeRange, usize),
    Resampled(Rows),
}

impl Evaluator<'_> {
    /// The samples that `node` gives, as far as the window sees them from the scope's steps.
    pub fn series(&self, node: NodeId, window: &Window, scope: &Scope) -> Result<SeriesSet> {
        match &self.plan.dag[node] {
            Node::Scan { .. } | Node::Union { .. } => {
                let dag = &self.plan.dag;
                let set =
                    self.scan_any(dag[node].selectors().unwrap_or_default(), window, scope)?;
                Ok(SeriesSet { labels: set.labels.holding_text(dag, node, scope)?, ..set })
            }
            Node::Resample { input, interval } => {
                let steps = window.resampled(scope.steps, *interval);
                if steps.count > MAX_STEPS {
                    return Err(ExecError::TooManySteps { count: steps.count, limit: MAX_STEPS });
                }
                let scope = scope.at(steps).needing(Detail::Buckets);
                let rows = self.rows(*input, &scope)?;
                Ok(SeriesSet {
                    labels: rows.labels.clone(),
                    origin: Origin::Resampled(rows),
                    panes: None,
                    scope,
                })
            }
            other => Err(ExecError::Misplaced(other.name())),
        }
    }

    pub(in crate::exec) fn scan(
        &self,
        matchers: &[Matcher],
        window: &Window,
        scope: &Scope,
    ) -> Result<SeriesSet> {
        self.scan_any(&[matchers], window, scope)
    }

    fn scan_any(
        &self,
        selectors: &[impl AsRef<[Matcher]>],
        window: &Window,
        scope: &Scope,
    ) -> Result<SeriesSet> {
        let range = window.reach(scope.steps);
        let narrowed = selectors.iter().map(|own| [own.as_ref(), &scope.branch.matchers].concat());
        let selectors = Vec::from_iter(narrowed);
        let (store, panes) = (self.environment.store, self.environment.panes.cloned());
        let selection = Arc::new(match panes {
            Some(_) => store.select_with_panes(&selectors, range)?,
            None => store.select_any_roughly(&selectors, range)?,
        });
        let (labels, mut meter) = (LabelTable::of_selection(selection.clone()), scope.meter()?);
        meter.charge(labels.len() * labels.bytes_per_row())?;
        let sample_cost = if looks_like_histograms(&selection, range) { HISTOGRAM_COST } else { 1 };
        let origin = Origin::Stored(selection, range, sample_cost);
        Ok(SeriesSet { labels: labels.holding(meter), origin, panes, scope: scope.clone() })
    }
}

/// Goes by the first series' newest samples, where there are enough series to share between cores.
fn looks_like_histograms(selection: &Selection, range: TimeRange) -> bool {
    let newest = TimeRange::window(range.last, RESET_LOOKBACK).intersection(range);
    selection.len() >= FEWEST_TO_SHARE
        && selection.reader().read(0, newest).is_ok_and(|samples| !samples.histograms.is_empty())
}

impl SeriesSet {
    /// About how many nanoseconds it takes to read one series.
    pub fn cost(&self) -> usize {
        match &self.origin {
            Origin::Stored(_, range, sample_cost) => {
                let span = (range.last - range.first).clamp(Millis::ZERO, Millis::days(400));
                SEEKING_COST + (span.0 / USUAL_SCRAPE_INTERVAL.0) as usize * sample_cost
            }
            Origin::Resampled(rows) => rows.cost() + self.scope.steps.count,
        }
    }

    pub(super) fn selection(&self) -> Option<&Arc<Selection>> {
        if let Origin::Stored(selection, ..) = &self.origin { Some(selection) } else { None }
    }

    pub(super) fn with_final_labels(self) -> Result<Self> {
        let Origin::Resampled(rows) = self.origin else { return Ok(self) };
        let rows = rows.with_final_labels(&self.scope)?;
        Ok(Self { labels: rows.labels.clone(), origin: Origin::Resampled(rows), ..self })
    }

    /// Rows that a source makes of these series, one of each.
    pub fn rows(&self, cost: usize, source: impl exec::Source) -> Rows {
        let rows = Rows::new(self.labels.clone(), self.cost() + cost, source);
        match &self.origin {
            Origin::Stored(..) => rows,
            Origin::Resampled(input) => rows.after(input),
        }
    }

    pub fn reader(&self) -> Result<SeriesReader<'_>> {
        let input = match &self.origin {
            Origin::Stored(selection, range, _) => {
                Input::Stored(Box::new([selection.reader(), selection.reader()]), selection, *range)
            }
            Origin::Resampled(rows) => Input::Resampled(rows.reader()?, Row::new(&self.scope)?),
        };
        let scope = &self.scope;
        let (held, pace) = (scope.reserve(0, 0)?, scope.pace());
        let (buffer, latest) = Default::default();
        Ok(SeriesReader { set: self, input, buffer, latest, scope, pace, held, samples_read: 0 })
    }

    pub(super) fn pane_reader(&self) -> Option<PaneReader<'_>> {
        self.panes.as_ref().map(|run| PaneReader::new(run, &self.scope))
    }

    /// The float columns, with start timestamps if they count.
    pub fn floats<'a>(&self, samples: &'a Samples) -> Series<'a> {
        let starts = if self.scope.features().start_timestamps { &samples.starts[..] } else { &[] };
        Series { starts, ..samples.into() }
    }
}

/// One thread's means of reading a [`SeriesSet`].
pub struct SeriesReader<'a> {
    set: &'a SeriesSet,
    input: Input<'a>,
    buffer: Samples,
    latest: Option<Latest>,
    scope: &'a Scope,
    pace: Pace<'a>,
    held: Reservation,
    samples_read: u64,
}

enum Input<'a> {
    /// The second reader looks just before the range.
    Stored(Box<[store::Reader<'a>; 2]>, &'a Selection, TimeRange),
    Resampled(exec::Reader<'a>, Row),
}

/// Spares windows that need only their last sample most of the lookback.
struct Latest {
    first_end: Millis,
    /// How long before that the series so far had a sample.
    within: Millis,
}

impl Latest {
    fn read<'a>(
        &mut self,
        reader: &'a mut store::Reader<'_>,
        row: usize,
        range: TimeRange,
    ) -> Result<&'a mut Samples> {
        let first = self.first_end - self.within;
        if range.first < first {
            let Samples { times, histograms, .. } =
                reader.read(row, TimeRange { first, ..range })?;
            if histograms.is_empty() && times.first().is_some_and(|&time| time <= self.first_end) {
                return Ok(reader.last_read());
            }
        }
        let samples = reader.read_mut(row, range)?;
        match samples.times[..] {
            _ if !samples.histograms.is_empty() => self.within = self.first_end - range.first,
            [first, second, ..] => self.within = self.within.max(second - first),
            _ => {}
        }
        Ok(samples)
    }
}

impl SeriesReader<'_> {
    /// Lets it leave out samples before the last one of the first of these windows.
    pub fn keep_to_latest(&mut self, ends: Steps) {
        // Over a longer range it saves little, and a series that starts late is read twice.
        let is_short = ends.last() - ends.start <= USUAL_SCRAPE_INTERVAL * 40;
        self.latest =
            is_short.then_some(Latest { first_end: ends.start, within: USUAL_SCRAPE_INTERVAL });
    }

    /// Sets the row without decoding the series, if that is a constant run. Says whether it did.
    pub(super) fn fill_from_run(
        &mut self,
        index: usize,
        function: RunFunction,
        panes: Option<&mut PaneReader<'_>>,
        row: &mut Row,
    ) -> Result<bool> {
        let Input::Stored(readers, _, range) = &mut self.input else { return Ok(false) };
        let run = readers[0].read_run(index, *range, function.widest_gap())?;
        let Some(run) = run.filter(|&run| function.fill(run, &mut row.floats)) else {
            return Ok(false);
        };
        row.histograms.clear();
        self.samples_read += run.samples as u64;
        if let Some(panes) = panes {
            panes.note_run(run);
        }
        Ok(true)
    }

    /// Where panes have left samples out, guessed ones take their place.
    pub fn read(&mut self, index: usize) -> Result<&Samples> {
        self.read_with(index, self.set.pane_reader().as_mut())
    }

    pub(super) fn read_with(
        &mut self,
        index: usize,
        panes: Option<&mut PaneReader<'_>>,
    ) -> Result<&Samples> {
        const BYTES_PER_FLOAT: usize = size_of::<(Millis, f64)>();
        match &mut self.input {
            Input::Stored(readers, selection, range) => {
                let [reader, look_back] = &mut **readers;
                let panes = panes.and_then(|panes| Some((panes, selection.panes(index)?)));
                let samples = match (panes, &mut self.latest) {
                    (Some((panes, own)), _) => {
                        let outline = reader.read_outline(index, *range)?;
                        panes.take((outline, own), *range, &mut self.buffer, &mut self.held)?
                    }
                    (None, Some(latest)) => latest.read(reader, index, *range)?,
                    (None, None) => reader.read_mut(index, *range)?,
                };
                let count = samples.values.len() + samples.histograms.len();
                self.samples_read += count as u64;
                self.pace.tick(count)?;
                self.held.grow_to(count * BYTES_PER_FLOAT + histogram_bytes(samples))?;
                if samples.histograms.is_empty() {
                    return Ok(samples);
                }
                // This sees only as far as the selection's blocks reach, as does Prometheus.
                let earlier = look_back
                    .read(index, TimeRange::window(range.first - Millis(1), RESET_LOOKBACK))?;
                let is_last = |sample: &&HistogramSample| {
                    earlier.times.last().is_none_or(|&time| time < sample.time)
                };
                let previous = earlier.histograms.last().filter(is_last);
                derive_reset_hints(samples, previous, self.scope.detail);
                Ok(samples)
            }
            Input::Resampled(read, row) => {
                self.held.grow_to(row.floats.len() * BYTES_PER_FLOAT)?;
                read(index, row)?;
                resample(row, self.scope, &mut self.buffer);
                Ok(&self.buffer)
            }
        }
    }
}

impl Drop for SeriesReader<'_> {
    fn drop(&mut self) {
        self.scope.count_samples(self.samples_read);
    }
}

/// For the store's copy and the one that windows share.
fn histogram_bytes(samples: &Samples) -> usize {
    let bytes = |sample: &HistogramSample| size_of::<HistogramSample>() + sample.value.heap_bytes();
    2 * samples.histograms.iter().map(bytes).sum::<usize>()
}

fn resample(row: &mut Row, scope: &Scope, samples: &mut Samples) {
    /// Stands for all of the steps.
    const EVERY_STEP: u64 = 1;
    let is_full = count_missing(&row.floats) == 0;
    if !is_full || samples.times_version != EVERY_STEP {
        let times = scope.steps.times().zip(&row.floats).filter(|(_, value)| !is_missing(**value));
        samples.times.clear();
        samples.times.extend(times.map(|(time, _)| time));
    }
    samples.times_version = if is_full { EVERY_STEP } else { 0 };
    row.floats.clone_into(&mut samples.values);
    if !is_full {
        samples.values.retain(|&value| !is_missing(value));
    }
    samples.histograms.clear();
    for (step, histogram) in row.histograms.drain(..) {
        let mut value = Arc::unwrap_or_clone(histogram);
        // A hint is about the sample before, which resampling may skip or repeat.
        if value.reset_hint != ResetHint::Gauge {
            value.reset_hint = ResetHint::Unknown;
        }
        samples.histograms.push(HistogramSample {
            time: scope.steps.time(step),
            start: Millis::ZERO,
            value,
        });
    }
}

/// Gives counters the hints that Prometheus reads from its chunks, whatever their senders said:
/// "no reset" where a sample plainly continues the one before, and else "unknown". Where only
/// totals are needed it drops the buckets, and so must first make every hint definite.
fn derive_reset_hints(samples: &mut Samples, previous: Option<&HistogramSample>, detail: Detail) {
    let Samples { times, histograms, .. } = samples;
    histograms.retain(|sample| !sample.value.is_stale());
    let floats_before =
        |sample: &HistogramSample| times.partition_point(|&time| time < sample.time);
    for index in (0..histograms.len()).rev() {
        let (before, current) = (histograms[..index].last().or(previous), &histograms[index]);
        let (sent, now) = (current.value.reset_hint, &current.value);
        let hint = match before.map(|before| (before, &before.value)) {
            _ if sent == ResetHint::Gauge => sent,
            None => ResetHint::Unknown,
            Some((_, then)) if detail == Detail::Totals && now.has_fallen_from(then) => {
                ResetHint::Reset
            }
            Some(_) if detail == Detail::Totals => ResetHint::NoReset,
            Some((before, then)) => {
                let continues = sent != ResetHint::Reset
                    && then.reset_hint != ResetHint::Gauge
                    && (now.schema, now.zero_threshold) == (then.schema, then.zero_threshold)
                    && now.custom_bounds == then.custom_bounds
                    && floats_before(before) == floats_before(current)
                    && !now.has_fallen_from(then);
                if continues { ResetHint::NoReset } else { ResetHint::Unknown }
            }
        };
        let value = &mut histograms[index].value;
        value.reset_hint = hint;
        if detail == Detail::Totals {
            (value.positive, value.negative) = (Vec::new(), Vec::new());
            (value.zero_count, value.zero_threshold) = (0.0, 0.0);
            value.custom_bounds = value.custom_bounds.as_ref().map(|_| Arc::default());
        }
    }
}
