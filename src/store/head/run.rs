//! What one series has in one head.

use std::collections::{BTreeMap, BTreeSet};

use super::histograms::Histograms;
use super::page::Page;
use crate::codec::histograms;
use crate::model::{Exemplar, HistogramSample, Labels, Millis, Samples, TimeRange};
use crate::store::prefetch::{prefetch, prefetch_all, prefetch_whole};
use crate::store::samples::{note_starts, sort_floats};

/// A sample's value, in a form that compares bit for bit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Float(u64),
    /// As [`histograms::encode_alone`] writes it.
    Histogram(Box<[u8]>),
}

/// What an entry of a half-full B-tree costs, about.
const TREE_ENTRY_BYTES: usize = 64;

#[derive(Debug)]
pub struct Run {
    open: Page,
    rest: Option<Box<Rest>>,
    /// No sample of the series is newer than this, here or anywhere else in the store.
    pub horizon: Millis,
    /// The writer's number for the series' metric.
    pub metric: u32,
    /// The writer's number for the tenant that it counts for, if it is the number of one.
    pub tenant: u16,
}

/// What most series do without.
#[derive(Debug, Default)]
struct Rest {
    /// By rising time, all before the open page.
    pages: Vec<Page>,
    histograms: Option<Box<Histograms>>,
    /// The samples that came late, with their start timestamps.
    side: BTreeMap<Millis, (Millis, Value)>,
    exemplars: BTreeSet<(Millis, u64, Labels)>,
}

impl Default for Run {
    fn default() -> Self {
        Self::new(Self::NO_SERIES, Self::UNKNOWN_HORIZON)
    }
}

impl Run {
    /// The metric of a slot that holds no series.
    pub const NO_SERIES: u32 = u32::MAX;
    pub const UNKNOWN_HORIZON: Millis = Millis::MAX;
    /// How many pointers lead from a run to its newest histogram.
    pub const HISTOGRAM_DEPTHS: usize = 3;

    pub fn new(metric: u32, horizon: Millis) -> Self {
        Self { open: Page::default(), rest: None, horizon, metric, tenant: u16::MAX }
    }

    /// The same series in the next head.
    pub fn successor(&self) -> Self {
        Self { tenant: self.tenant, ..Self::new(self.metric, self.horizon) }
    }

    pub fn samples(&self) -> u64 {
        let paged: usize = self.pages_from(Millis::MIN).map(Page::len).sum();
        let late = self.rest.as_ref().map_or(0, |rest| rest.side.len());
        (paged + late + self.histograms().map_or(0, Histograms::len)) as u64
    }

    #[inline]
    fn histograms(&self) -> Option<&Histograms> {
        self.rest.as_ref()?.histograms.as_deref()
    }

    pub fn has_histograms(&self) -> bool {
        self.histograms().is_some()
    }

    /// Starts loading what lies at `depth` on the way to its newest histogram. What lies above that
    /// should be in the cache.
    #[inline]
    pub fn prefetch_histograms(&self, depth: usize) {
        match depth {
            0 => self.rest.iter().for_each(|rest| prefetch_whole(&**rest)),
            1 => self.histograms().into_iter().for_each(prefetch_whole),
            _ => self.histograms().into_iter().for_each(Histograms::prefetch_tail),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.rest.is_none()
    }

    /// Starts loading where the next float goes.
    #[inline]
    pub fn prefetch_tail(&self) {
        if self.open.heap_bytes() > 0 {
            prefetch(self.open.tail());
        }
    }

    /// Starts loading what a read from `time` on needs first.
    #[inline]
    pub fn prefetch_from(&self, time: Millis) {
        prefetch_all(self.open.bits_from(time));
        if let Some(rest) = &self.rest {
            prefetch(std::ptr::from_ref(&**rest).cast());
        }
    }

    /// Whether its [`span`](Self::span) overlaps `range`. The open page mostly tells.
    #[inline]
    pub fn overlaps(&self, range: TimeRange) -> bool {
        self.open.span().overlaps(range) || self.span().overlaps(range)
    }

    /// From the first sample to the last.
    #[inline]
    pub fn span(&self) -> TimeRange {
        let Some(rest) = &self.rest else { return self.open.span() };
        let side = [rest.side.first_key_value(), rest.side.last_key_value()].into_iter().flatten();
        let ends = side.map(|(time, _)| TimeRange::at(*time));
        let paged = [rest.pages.first().map(Page::span), self.histograms().map(Histograms::span)];
        ends.chain(paged.into_iter().flatten()).fold(self.open.span(), TimeRange::hull)
    }

    /// Adds a float at a time that is free, and returns the bytes that this took.
    #[inline]
    pub fn add_float(&mut self, time: Millis, start: Millis, value: f64) -> usize {
        if !self.open.is_empty() && time < self.open.span().last {
            return self.add_aside(time, start, Value::Float(value.to_bits()));
        }
        let before = self.open.heap_bytes();
        if self.open.push(time, start, value) {
            return self.open.heap_bytes().saturating_sub(before);
        }
        let pages = &mut self.rest.get_or_insert_default().pages;
        // Most series never fill a second page, so `push` would reserve too much.
        pages.reserve_exact(if pages.len() == pages.capacity() { pages.len() + 1 } else { 0 });
        pages.push(std::mem::take(&mut self.open));
        self.open.push(time, start, value);
        size_of::<Page>() + if pages.len() == 1 { size_of::<Rest>() } else { 0 }
    }

    /// Adds a histogram, as [`histograms::put_alone`] writes it, at a time that is free. Returns
    /// the bytes that this took.
    #[inline]
    pub fn add_histogram(&mut self, time: Millis, start: Millis, alone: &[u8]) -> usize {
        let overhead = match self.histograms() {
            Some(own) if time < own.span().last => {
                return self.add_aside(time, start, Value::Histogram(alone.into()));
            }
            Some(_) => 0,
            None => size_of::<Rest>() + size_of::<Histograms>(),
        };
        let histograms = self.rest.get_or_insert_default().histograms.get_or_insert_default();
        overhead + histograms.push(time, start, alone)
    }

    /// Adds any sample at a time that is free, and returns the bytes that this took.
    pub fn add(&mut self, time: Millis, start: Millis, value: Value) -> usize {
        match value {
            Value::Float(bits) => self.add_float(time, start, f64::from_bits(bits)),
            Value::Histogram(alone) => self.add_histogram(time, start, &alone),
        }
    }

    fn add_aside(&mut self, time: Millis, start: Millis, value: Value) -> usize {
        let held = if let Value::Histogram(bytes) = &value { bytes.len() } else { 0 };
        self.rest.get_or_insert_default().side.insert(time, (start, value));
        TREE_ENTRY_BYTES + held
    }

    /// Returns the bytes that this took.
    pub fn add_exemplar(&mut self, Exemplar { labels, time, value }: Exemplar) -> usize {
        let bytes = TREE_ENTRY_BYTES + labels.as_bytes().len();
        let exemplars = &mut self.rest.get_or_insert_default().exemplars;
        if exemplars.insert((time, value.to_bits(), labels)) { bytes } else { 0 }
    }

    /// The pages that do not end before `time`.
    #[inline]
    fn pages_from(&self, time: Millis) -> impl Iterator<Item = &Page> {
        let full = self.rest.as_ref().map_or(&[][..], |rest| &rest.pages);
        full[full.partition_point(|page| page.span().last < time)..].iter().chain([&self.open])
    }

    pub fn get(&self, time: Millis) -> Option<Value> {
        let paged = self.pages_from(time).next().and_then(|page| page.get(time));
        let aside = || Some(self.rest.as_ref()?.side.get(&time)?.1.clone());
        let histogram = || {
            let mut found = Vec::new();
            self.histograms()?.read(TimeRange::at(time), &mut found);
            Some(Value::Histogram(histograms::encode_alone(&found.first()?.value)))
        };
        paged.map(|value| Value::Float(value.to_bits())).or_else(aside).or_else(histogram)
    }

    /// Appends the samples in `range`, which is not empty.
    pub fn read(&self, range: TimeRange, out: &mut Samples) {
        let known = out.times.len();
        if self.open.span().first <= range.first {
            self.open.read(range, out);
        } else {
            let pages =
                self.pages_from(range.first).take_while(|page| page.span().first <= range.last);
            pages.for_each(|page| page.read(range, out));
        }
        let Some(rest) = &self.rest else { return };
        let known_histograms = out.histograms.len();
        rest.histograms.iter().for_each(|own| own.read(range, &mut out.histograms));
        if rest.side.is_empty() {
            return;
        }
        let paged = out.times.len();
        for (&time, &(start, ref value)) in rest.side.range(range.first..=range.last) {
            match value {
                Value::Float(bits) => {
                    out.times.push(time);
                    out.values.push(f64::from_bits(*bits));
                    note_starts(out, out.times.len() - 1, start);
                }
                // The bytes were encoded by this process, or checked as the WAL was replayed.
                Value::Histogram(bytes) => out.histograms.extend(
                    histograms::decode_alone(bytes).map(|value| HistogramSample {
                        time,
                        start,
                        value,
                    }),
                ),
            }
        }
        if out.times.len() > paged {
            sort_floats(out, known);
        }
        out.histograms[known_histograms..].sort_by_key(|sample| sample.time);
    }

    pub fn read_exemplars(&self, range: TimeRange, out: &mut Vec<Exemplar>) {
        let Some(rest) = &self.rest else { return };
        let later = rest.exemplars.range((range.first, 0, Labels::default())..);
        out.extend(later.take_while(|(time, ..)| *time <= range.last).map(
            |(time, bits, labels)| Exemplar {
                labels: labels.clone(),
                time: *time,
                value: f64::from_bits(*bits),
            },
        ));
    }
}
