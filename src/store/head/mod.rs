//! The samples that are in the WAL and in no block yet.

mod histograms;
mod page;
mod run;
mod segments;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

pub use run::{Run, Value};
pub use segments::{Merged, SMALL_SEGMENT, Segment};

use super::index::{Index, SeriesKey};
use super::prefetch::prefetch_whole;
use crate::model::{Labels, Millis, TimeRange};

/// Slots are added in chunks, so that those in use never move.
const CHUNK_SLOTS: usize = 512;

pub const HOUR: Millis = Millis::hours(1);

/// What one WAL file holds. New series make a new `Head` that shares the runs of the old one, so
/// a query needs no lock on the index, and holds a run's lock only while it decodes that run.
#[derive(Clone)]
pub struct Head {
    /// The number of its WAL file.
    pub number: u64,
    /// By rising slots. No series is in two.
    pub segments: Vec<Segment>,
    chunks: Arc<[Arc<[Mutex<Run>; CHUNK_SLOTS]>]>,
    pub extent: Arc<Mutex<Extent>>,
}

/// How much a head holds, and of which times.
#[derive(Clone, Debug)]
pub struct Extent {
    /// Of the samples.
    pub range: TimeRange,
    /// The starts of the hours that have samples or exemplars.
    pub hours: BTreeSet<Millis>,
    pub samples: u64,
    /// The memory that the samples take.
    pub bytes: usize,
    /// The buckets of each series' first native histogram, added up.
    pub buckets: usize,
}

impl Head {
    pub fn new(number: u64) -> Self {
        let (hours, samples, bytes, buckets) = Default::default();
        let extent = Extent { range: TimeRange::EMPTY, hours, samples, bytes, buckets };
        Self {
            number,
            segments: Vec::new(),
            chunks: Arc::default(),
            extent: Arc::new(extent.into()),
        }
    }

    pub fn range(&self) -> TimeRange {
        self.extent.lock().range
    }

    pub fn indexes(&self) -> impl Iterator<Item = Index<'_>> {
        self.segments.iter().map(|segment| Index::of_valid(segment))
    }

    pub fn series(&self) -> u64 {
        self.indexes().map(|index| index.rows).sum()
    }

    pub fn index_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.len() as u64).sum()
    }

    /// `slot` must be that of a series.
    #[inline]
    pub fn run(&self, slot: u32) -> &Mutex<Run> {
        &self.chunks[slot as usize / CHUNK_SLOTS][slot as usize % CHUNK_SLOTS]
    }

    /// Starts loading a run into the cache.
    #[inline]
    pub fn prefetch_run(&self, slot: u32) {
        prefetch_whole(self.run(slot));
    }

    /// Starts loading the samples from `time` on of a run that is in the cache.
    #[inline]
    pub fn prefetch_samples(&self, slot: u32, time: Millis) {
        if let Some(run) = self.run(slot).try_lock() {
            run.prefetch_from(time);
        }
    }

    /// Gives each slot below `slots` a run, of no series if it is new.
    pub fn reserve(&mut self, slots: usize) {
        let missing = slots.div_ceil(CHUNK_SLOTS).saturating_sub(self.chunks.len());
        if missing > 0 {
            let new = (0..missing).map(|_| Arc::new(std::array::from_fn(|_| Mutex::default())));
            self.chunks = self.chunks.iter().cloned().chain(new).collect();
        }
    }

    pub fn labels(&self, key: SeriesKey) -> Option<Labels> {
        self.indexes()
            .find_map(|index| index.find(key).map(|(table, row)| index.labels(&table, row)))
    }
}
