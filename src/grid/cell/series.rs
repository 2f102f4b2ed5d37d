//! Cells of single series in wide panes, for long windows.
//!
//! Such a sheet has one cell, which finds a series by a fingerprint of its labels. A series with a
//! value that is not finite is marked, and read from its raw samples.

use bytes::{Buf, Bytes};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};

use super::CellBuilder;
use super::quantiles::MAPPING;
use crate::grid::question::{Fold, Statistic};
use crate::grid::segment::{Sheet, Unusable, require};
use crate::grid::shape::{Measure, Panes};
use crate::kernel::{Accumulator, Extrapolation, Max, Min, Moments, Series, Sum, reduce};
use crate::model::Millis;
use crate::sketch::{DdSketch, Estimate};

/// Whether no sum of these values or their squares can overflow.
pub(in crate::grid) fn is_tame(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & (value.abs() < 1e100))
}

/// A summary of one series' samples, which are given to it in order of time.
pub(in crate::grid) trait PaneSummary {
    fn clear(&mut self);
    fn count(&self) -> u64;
    /// Takes at least one sample.
    fn add(&mut self, samples: Series<'_>);
    fn write(&mut self, out: &mut Vec<u8>);
    fn add_stored(&mut self, bytes: &[u8]) -> Result<(), Unusable>;
    /// For the window `(end - width, end]`, of which it has been given every sample.
    fn estimate(&mut self, statistic: Statistic, end: Millis, width: Millis) -> Option<Estimate>;
}

pub(in crate::grid) fn summary(measure: Measure) -> Box<dyn PaneSummary> {
    match measure {
        Measure::SeriesQuantiles => Box::new(DdSketch::new(MAPPING)),
        Measure::SeriesIncrease => Box::new(Increase(None)),
        _ => Box::new(Statistics::EMPTY),
    }
}

#[derive(Clone, PartialEq, Message)]
pub(in crate::grid) struct SeriesCell {
    /// Sorted.
    #[prost(fixed64, repeated, tag = "1")]
    fingerprints: Vec<u64>,
    /// For each series, each pane's summary after its length; nothing if the series is marked.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    summaries: Vec<Bytes>,
}

impl SeriesCell {
    pub fn of(sheet: &Sheet) -> Result<Self, Unusable> {
        let [cell] = &sheet.cells[..] else { return Err(Unusable::Damaged("it lacks a cell")) };
        let cell = Self::decode(cell.body.clone())?;
        require(cell.fingerprints.len() == cell.summaries.len(), "a series lacks its panes")?;
        Ok(cell)
    }

    /// Fills in a series' bytes for each pane, none where it has no samples, unless it is marked.
    pub fn find<'a>(&'a self, series: u64, panes: &mut [&'a [u8]]) -> Result<bool, Unusable> {
        let Ok(index) = self.fingerprints.binary_search(&series) else {
            panes.fill(&[]);
            return Ok(true);
        };
        let mut bytes = &self.summaries[index][..];
        if bytes.is_empty() {
            return Ok(false);
        }
        for pane in panes {
            let length = decode_varint(&mut bytes)? as usize;
            *pane = bytes.split_off(..length).ok_or(TRUNCATED)?;
        }
        Ok(true)
    }
}

const TRUNCATED: Unusable = Unusable::Damaged("a series' pane ends too early");

/// A series, with its samples unless it is to be marked.
pub(in crate::grid) struct Identified<'a>(pub u64, pub Option<Series<'a>>);

pub(in crate::grid) struct SeriesCellBuilder {
    panes: Panes,
    summary: Box<dyn PaneSummary>,
    /// The series' bytes, one after the other, and which are whose.
    bytes: Vec<u8>,
    series: Vec<(u64, std::ops::Range<usize>)>,
    pane_bytes: Vec<u8>,
}

impl SeriesCellBuilder {
    pub fn new(measure: Measure, panes: Panes) -> Self {
        let summary = summary(measure);
        Self { panes, summary, bytes: Vec::new(), series: Vec::new(), pane_bytes: Vec::new() }
    }

    fn write_panes(&mut self, samples: Series<'_>) {
        let mut from = 0;
        for end in self.panes.ends().times() {
            let to = from + samples.times[from..].partition_point(|&time| time <= end);
            self.pane_bytes.clear();
            if from < to {
                let (times, values) = (&samples.times[from..to], &samples.values[from..to]);
                self.summary.clear();
                self.summary.add(Series { times, values, ..samples });
                self.summary.write(&mut self.pane_bytes);
            }
            encode_varint(self.pane_bytes.len() as u64, &mut self.bytes);
            self.bytes.extend_from_slice(&self.pane_bytes);
            from = to;
        }
    }
}

impl CellBuilder<Identified<'_>> for SeriesCellBuilder {
    fn add(&mut self, &Identified(fingerprint, samples): &Identified<'_>) {
        let start = self.bytes.len();
        if let Some(samples) = samples {
            self.write_panes(samples);
        }
        self.series.push((fingerprint, start..self.bytes.len()));
    }

    fn finish(mut self: Box<Self>) -> Vec<u8> {
        self.series.sort_unstable_by_key(|(fingerprint, _)| *fingerprint);
        let bytes = Bytes::from(self.bytes);
        // Series that share a fingerprint are marked.
        let entries = self.series.chunk_by(|a, b| a.0 == b.0).map(|alike| match alike {
            [(fingerprint, range)] => (*fingerprint, bytes.slice(range.clone())),
            _ => (alike[0].0, Bytes::new()),
        });
        let (fingerprints, summaries) = entries.unzip();
        SeriesCell { fingerprints, summaries }.encode_to_vec()
    }
}

fn put_floats(out: &mut Vec<u8>, floats: &[f64]) {
    out.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
}

fn take_float(bytes: &mut &[u8]) -> Result<f64, Unusable> {
    bytes.try_get_f64_le().map_err(|_| TRUNCATED)
}

struct Statistics {
    sum: Sum,
    min: Min,
    max: Max,
    moments: Moments,
}

impl Statistics {
    const EMPTY: Self =
        Self { sum: Sum::EMPTY, min: Min::EMPTY, max: Max::EMPTY, moments: Moments::EMPTY };
}

impl PaneSummary for Statistics {
    fn clear(&mut self) {
        *self = Self::EMPTY;
    }

    fn count(&self) -> u64 {
        self.moments.count() as u64
    }

    fn add(&mut self, Series { values, .. }: Series<'_>) {
        self.sum.merge(&reduce(values));
        self.min.merge(&reduce(values));
        self.max.merge(&reduce(values));
        self.moments.merge(&reduce(values));
    }

    /// Most series are constant, and need only their count and value.
    fn write(&mut self, out: &mut Vec<u8>) {
        encode_varint(self.moments.count() as u64, out);
        let floats = [self.min.0, self.max.0, self.sum.value(), self.moments.variance()];
        put_floats(out, if self.min.0 == self.max.0 { &floats[..1] } else { &floats });
    }

    fn add_stored(&mut self, mut bytes: &[u8]) -> Result<(), Unusable> {
        let bytes = &mut bytes;
        let (count, min) = (decode_varint(bytes)? as f64, take_float(bytes)?);
        let (max, sum, variance) = match bytes.is_empty() {
            true => (min, min * count, 0.0),
            false => (take_float(bytes)?, take_float(bytes)?, take_float(bytes)?),
        };
        self.sum.push(sum);
        self.min.push(min);
        self.max.push(max);
        let mean = if min == max { min } else { sum / count };
        self.moments.merge(&Moments::new(count, mean, variance));
        Ok(())
    }

    fn estimate(&mut self, statistic: Statistic, _: Millis, _: Millis) -> Option<Estimate> {
        let (Statistic::OverTime(fold), false) = (statistic, self.moments.is_empty()) else {
            return None;
        };
        Some(Estimate::exact(match fold {
            Fold::Sum => self.sum.value(),
            Fold::Count => self.moments.count(),
            Fold::Present => 1.0,
            Fold::Mean if self.min.0 == self.max.0 => self.min.0,
            Fold::Mean => self.sum.value() / self.moments.count(),
            Fold::Min => self.min.0,
            Fold::Max => self.max.0,
            Fold::Stddev => self.moments.variance().sqrt(),
            Fold::Variance => self.moments.variance(),
            Fold::Quantile(_) => return Some(super::UNKNOWN),
        }))
    }
}

impl PaneSummary for DdSketch {
    fn clear(&mut self) {
        Self::clear(self);
    }

    fn count(&self) -> u64 {
        Self::count(self)
    }

    fn add(&mut self, samples: Series<'_>) {
        self.add_all(samples.values);
    }

    fn write(&mut self, out: &mut Vec<u8>) {
        Self::write(self, out);
    }

    fn add_stored(&mut self, mut bytes: &[u8]) -> Result<(), Unusable> {
        Ok(self.merge_bytes(&mut bytes)?)
    }

    fn estimate(&mut self, statistic: Statistic, _: Millis, _: Millis) -> Option<Estimate> {
        let Statistic::OverTime(Fold::Quantile(quantile)) = statistic else { return None };
        (!self.is_empty()).then(|| self.quantile(quantile))
    }
}

struct Increase(Option<Stretch>);

/// Consecutive samples of a counter.
#[derive(Clone, Copy)]
struct Stretch {
    count: u64,
    first: (Millis, f64),
    last: (Millis, f64),
    /// The sum of the values before resets.
    lost: f64,
}

impl Increase {
    fn append(&mut self, next: Stretch) {
        self.0 = Some(self.0.map_or(next, |Stretch { count, first, last, lost }| {
            let lost_between = if next.first.1 < last.1 { last.1 } else { 0.0 };
            let lost = lost + lost_between + next.lost;
            Stretch { count: count.saturating_add(next.count), first, last: next.last, lost }
        }));
    }
}

impl PaneSummary for Increase {
    fn clear(&mut self) {
        self.0 = None;
    }

    fn count(&self) -> u64 {
        self.0.map_or(0, |stretch| stretch.count)
    }

    fn add(&mut self, samples: Series<'_>) {
        let mut resets = Vec::new();
        samples.find_resets(&mut resets);
        let lost = resets.iter().fold(0.0, |sum, &reset| sum + samples.values[reset as usize - 1]);
        let count = samples.times.len();
        let [first, last] =
            [0, count - 1].map(|index| (samples.times[index], samples.values[index]));
        self.append(Stretch { count: count as u64, first, last, lost });
    }

    fn write(&mut self, out: &mut Vec<u8>) {
        let Some(Stretch { count, first, last, lost }) = self.0 else { return };
        for number in [count, first.0.0 as u64, (last.0 - first.0).0 as u64] {
            encode_varint(number, out);
        }
        let floats = [first.1, last.1, lost];
        put_floats(out, if lost == 0.0 { &floats[..2] } else { &floats });
    }

    fn add_stored(&mut self, mut bytes: &[u8]) -> Result<(), Unusable> {
        let bytes = &mut bytes;
        let (count, start) = (decode_varint(bytes)?, Millis(decode_varint(bytes)? as i64));
        let end = start + Millis(decode_varint(bytes)? as i64);
        let (first, last) = ((start, take_float(bytes)?), (end, take_float(bytes)?));
        let lost = if bytes.is_empty() { 0.0 } else { take_float(bytes)? };
        self.append(Stretch { count, first, last, lost });
        Ok(())
    }

    fn estimate(&mut self, statistic: Statistic, end: Millis, width: Millis) -> Option<Estimate> {
        let Statistic::SeriesChange(change) = statistic else { return None };
        let Stretch { count, first, last, lost } = self.0.filter(|stretch| stretch.count > 1)?;
        let increase = last.1 - first.1 + lost;
        let extrapolation = Extrapolation::new(first.0, last.0, count as usize, end, width);
        let factor = extrapolation.stopped_at_zero(first.1, increase).factor();
        Some(Estimate::exact(increase * (factor / change.divisor(width))))
    }
}
