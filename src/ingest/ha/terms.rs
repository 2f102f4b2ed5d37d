//! Which replica's samples count at which time.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::{Labels, Matcher, Millis, TimeRange};
use crate::store::{ReadError, Store};

/// The sample times after `since`, up to the next term, are this replica's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Term {
    pub replica: Arc<str>,
    pub since: Millis,
    /// Kept for the latest terms only, and not across a restart.
    #[serde(skip)]
    pub seam: Option<Arc<Seam>>,
}

/// Whether a replica's sample counts. `series` is called only near a takeover.
pub fn admits(
    terms: &[Term],
    replica: &str,
    time: Millis,
    series: impl FnOnce() -> SeriesHash,
) -> bool {
    for (index, term) in terms.iter().enumerate().rev() {
        let elected = *term.replica == *replica;
        match &term.seam {
            Some(seam) if seam.overlap.contains(time) && elected => {
                return seam.admits_new(series(), time);
            }
            Some(seam) if seam.overlap.contains(time) => {
                let preceded = terms[..index].last().is_some_and(|old| *old.replica == *replica);
                return preceded && seam.admits_old(series(), time);
            }
            _ if time > term.since => return elected,
            _ => {}
        }
    }
    false
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SeriesHash(u64);

impl SeriesHash {
    pub fn of(labels: &Labels) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(labels.as_bytes()))
    }
}

/// The minute around a takeover. A sender's shards run at different speeds, so one cut for all
/// series would leave a gap in some and interleave others. Here each series has its own.
pub struct Seam {
    pub overlap: TimeRange,
    cuts: Mutex<HashMap<SeriesHash, Cut>>,
}

struct Cut {
    last_old: Millis,
    first_new: Millis,
}

impl Default for Cut {
    fn default() -> Self {
        Self { last_old: Millis::MIN, first_new: Millis::MAX }
    }
}

impl Seam {
    /// Starts from the last sample that the store has of each of the cluster's series.
    pub fn read(store: &Store, in_cluster: Matcher, overlap: TimeRange) -> Result<Self, ReadError> {
        let selection = store.select(&[in_cluster], overlap)?;
        let mut reader = selection.reader();
        let mut cuts = HashMap::default();
        for row in 0..selection.len() {
            let samples = reader.read(row, overlap)?;
            let last_histogram = samples.histograms.last().map(|sample| sample.time);
            if let Some(last_old) = samples.times.last().copied().max(last_histogram) {
                let cut = Cut { last_old, ..Cut::default() };
                cuts.insert(SeriesHash::of(&selection.labels(row)), cut);
            }
        }
        Ok(Self { overlap, cuts: Mutex::new(cuts) })
    }

    fn admits_new(&self, series: SeriesHash, time: Millis) -> bool {
        let mut cuts = self.cuts.lock();
        let cut = cuts.entry(series).or_default();
        if time > cut.last_old {
            cut.first_new = cut.first_new.min(time);
        }
        time > cut.last_old
    }

    fn admits_old(&self, series: SeriesHash, time: Millis) -> bool {
        let mut cuts = self.cuts.lock();
        let cut = cuts.entry(series).or_default();
        if time < cut.first_new {
            cut.last_old = cut.last_old.max(time);
        }
        time < cut.first_new
    }
}
