//! The metrics that have too few samples for a grid. There can be millions, so each costs only a
//! few words, and only for a day.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use crate::model::TimeRange;
use crate::model::clock;
use crate::store::Change;

/// No segment spans more, so samples that take longer to add up are too few for one.
const COUNTED_FOR: Duration = Duration::from_secs(24 * 3600);
/// Some 30 MiB.
const MOST_METRICS: usize = 900_000;

pub(super) struct SmallMetrics {
    /// By the hashes of their names. Two that collide are only looked at a little early.
    written: foldhash::HashMap<u64, (u64, TimeRange)>,
    since: Instant,
    /// So many samples make a metric worth a look.
    pub enough: u64,
}

impl SmallMetrics {
    pub fn new(enough: u64) -> Self {
        Self { written: Default::default(), since: clock::instant(), enough }
    }

    /// Says whether the metric is small no more.
    pub fn note(&mut self, change: &Change<'_>, now: Instant) -> bool {
        if now > self.since + COUNTED_FOR {
            *self = Self::new(self.enough);
        }
        if self.written.len() >= MOST_METRICS {
            // At least half go, and those with the most samples stay.
            let total: u64 = self.written.values().map(|(samples, _)| samples).sum();
            self.written.retain(|_, (samples, _)| *samples > 2 * total / MOST_METRICS as u64);
        }
        let hash = self.written.hasher().hash_one(change.metric);
        let (samples, range) = self.written.entry(hash).or_insert((0, TimeRange::EMPTY));
        (*samples, *range) = (*samples + change.added, range.hull(change.range));
        *samples >= self.enough
    }

    /// Forgets a metric, and returns the times at which it was written.
    pub fn take(&mut self, metric: &str) -> Option<TimeRange> {
        let hash = self.written.hasher().hash_one(metric);
        self.written.remove(&hash).map(|(_, range)| range)
    }
}
