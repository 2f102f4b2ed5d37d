//! Raw samples and their index. Imports `model` and `kernel`, and knows nothing of grids.
#![allow(unused_variables, clippy::todo)]

use std::path::Path;
use std::sync::Arc;

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct StoreOptions {
    pub retention_time: Option<Millis>,
    pub retention_bytes: Option<u64>,
    pub max_active_series: Option<usize>,
}

/// Samples of `metric` within `range` were added or removed.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub metric: &'a str,
    pub range: TimeRange,
    /// How many were added; zero for a removal.
    pub added: u64,
}

/// Hears of every change after queries can see it, and before it is acknowledged or can leave
/// the WAL. What the WAL replays is reported again. A retry that adds nothing is not reported.
pub trait ChangeListener: Send + Sync {
    fn changed(&self, changes: &[Change<'_>]);
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {}
#[derive(Debug, thiserror::Error)]
pub enum ReadError {}
#[derive(Debug, thiserror::Error)]
pub enum CommitError {}

pub struct Store;

impl Store {
    pub fn open(
        folder: &Path,
        options: StoreOptions,
        listener: Arc<dyn ChangeListener>,
    ) -> Result<Self, OpenError> {
        todo!()
    }
    /// A snapshot of the series that all matchers accept and that have samples in `range`.
    pub fn select(&self, matchers: &[Matcher], range: TimeRange) -> Result<Selection, ReadError> {
        todo!()
    }
    /// What `select` would find, from the index alone, in microseconds.
    pub fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate {
        todo!()
    }
    /// Sorted, over the union of the selectors; over all series if there is none.
    pub fn label_names(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<String>, ReadError> {
        todo!()
    }
    pub fn label_values(
        &self,
        name: &str,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
    ) -> Result<Vec<String>, ReadError> {
        todo!()
    }
    /// From the oldest sample to the newest.
    pub fn time_range(&self) -> TimeRange {
        todo!()
    }
    /// The size of the raw data.
    pub fn bytes(&self) -> u64 {
        todo!()
    }
    pub fn batch(&self) -> Batch<'_> {
        todo!()
    }
    pub fn delete(&self, matchers: &[Matcher], range: TimeRange) -> Result<(), CommitError> {
        todo!()
    }
    /// Moves the whole head into blocks.
    pub fn flush(&self) -> Result<(), CommitError> {
        todo!()
    }
    /// Flushes and stops background work. Dropping a store without this is like a crash.
    pub fn close(&self) -> Result<(), CommitError> {
        todo!()
    }
    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub series: u64,
    pub samples: u64,
}

/// Series numbered by row, in the order in which they are cheapest to read.
pub struct Selection;

impl Selection {
    pub fn len(&self) -> usize {
        todo!()
    }
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
    /// The sorted names of the labels that any row has.
    pub fn label_names(&self) -> Vec<String> {
        todo!()
    }
    pub fn column(&self, name: &str) -> LabelColumn {
        todo!()
    }
    pub fn labels(&self, row: usize) -> Labels {
        todo!()
    }
    /// One thread's means of reading rows.
    pub fn reader(&self) -> Reader<'_> {
        todo!()
    }
}

pub struct Reader<'a>(pub &'a Selection);

impl Reader<'_> {
    /// Exactly the row's samples in `range`, which lies within the selection's.
    pub fn read(&mut self, row: usize, range: TimeRange) -> Result<&Samples, ReadError> {
        todo!()
    }
}

/// A series within one [`Batch`].
#[derive(Clone, Copy, Debug)]
pub struct SeriesRef;

/// One request's samples. Nothing is stored, not even a new series, until it is committed.
pub struct Batch<'a>(pub &'a Store);

impl Batch<'_> {
    /// Finds the series that `key` stood for before. A key is any bytes that determine the labels,
    /// such as their wire form; the store compares a keyed hash, and may forget it.
    pub fn find(&mut self, key: &[u8]) -> Option<SeriesRef> {
        todo!()
    }
    /// Finds or creates the series with these labels, and remembers `key` for it.
    pub fn register(&mut self, key: &[u8], labels: &Labels) -> SeriesRef {
        todo!()
    }
    /// `start` is the start timestamp, or zero.
    pub fn push_float(&mut self, series: SeriesRef, time: Millis, start: Millis, value: f64) {
        todo!()
    }
    pub fn push_histogram(&mut self, series: SeriesRef, sample: HistogramSample) {
        todo!()
    }
    pub fn push_exemplar(&mut self, series: SeriesRef, exemplar: Exemplar) {
        todo!()
    }
    pub fn push_metadata(&mut self, family: &str, metadata: Metadata) {
        todo!()
    }
    /// Blocks until what it accepts is synced and visible.
    pub fn commit(self) -> Result<Committed, CommitError> {
        todo!()
    }
}

/// Counts of what was stored, repeated or refused (by reason), and the first offender.
#[derive(Debug, Default)]
pub struct Committed {}
