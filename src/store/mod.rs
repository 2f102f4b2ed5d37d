//! Raw samples and their index. Imports `model` and `kernel`, and knows nothing of grids.
#![allow(unused_variables, clippy::todo)]

mod error;
mod options;
mod outcome;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::*;
pub use options::*;
pub use outcome::*;

use crate::model::*;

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
    /// The sorted label sets of the union of the selectors; any `limit` of them if there are more.
    pub fn series(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
    ) -> Result<Vec<Labels>, ReadError> {
        todo!()
    }
    /// The exemplars in `range` of the union of the selectors, by labels and then by time.
    pub fn exemplars(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<(Labels, Vec<Exemplar>)>, ReadError> {
        todo!()
    }
    /// What senders have said about one metric family, or about all; the newest first.
    pub fn metadata(&self, family: Option<&str>) -> BTreeMap<String, Vec<Metadata>> {
        todo!()
    }
    /// What the active series are made of, with `limit` entries in each ranking.
    pub fn cardinality(&self, limit: usize) -> Cardinality {
        todo!()
    }
    /// Rewrites the blocks that hold deleted samples, and waits for that.
    pub fn clean_tombstones(&self) -> Result<(), CommitError> {
        todo!()
    }
    /// Backs the store up into `<folder>/snapshots/<name>`, and returns the name.
    pub fn snapshot(&self) -> Result<String, OpenError> {
        todo!()
    }
    /// Waits until no flush, compaction or retention is due or running.
    pub fn wait_until_idle(&self) {
        todo!()
    }
    pub fn folder(&self) -> &Path {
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

/// As `/api/v1/status/tsdb` shows it. Rankings start with the greatest.
#[derive(Clone, Debug)]
pub struct Cardinality {
    pub series: u64,
    pub label_pairs: u64,
    pub pages: u64,
    pub range: TimeRange,
    pub series_by_metric: Vec<(String, u64)>,
    pub values_by_label: Vec<(String, u64)>,
    pub bytes_by_label: Vec<(String, u64)>,
    /// Named `label=value`.
    pub series_by_pair: Vec<(String, u64)>,
}

/// What [`check`] or [`repair`] found.
#[derive(Debug, Default)]
pub struct Report {
    pub files: u64,
    pub bytes: u64,
    pub samples: u64,
    pub faults: Vec<Fault>,
}

/// One damaged part of a folder.
#[derive(Debug)]
pub struct Fault {
    pub damage: Damage,
    /// What cannot be read because of it, in words.
    pub lost: String,
    /// Where a repair has put the damaged file.
    pub set_aside: Option<PathBuf>,
}

/// What a backup or a restore has copied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
}

/// Verifies every byte of a folder, which may be in use, and changes nothing.
pub fn check(folder: &Path) -> Result<Report, OpenError> {
    todo!()
}

/// Sets the damaged files of a folder aside and keeps what can be read of them.
pub fn repair(folder: &Path) -> Result<Report, OpenError> {
    todo!()
}

/// Copies all that `folder` has acknowledged so far to `target`, which must be new or empty.
/// A server may be writing to `folder` meanwhile.
pub fn backup(folder: &Path, target: &Path) -> Result<Copied, OpenError> {
    todo!()
}

/// Verifies a backup and copies it to `folder`, which must be new or empty.
pub fn restore(backup: &Path, folder: &Path) -> Result<Copied, OpenError> {
    todo!()
}
