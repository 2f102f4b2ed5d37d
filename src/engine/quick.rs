//! The queries that were answered quickly when they last came. Most panels are, and for those it
//! takes as long to free the runtime's thread for other work as to answer on it.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use super::Query;

/// Other connections may have to wait so long for the thread.
const QUICK: Duration = Duration::from_millis(1);
const PLACES: usize = 8192;

/// A query takes the place of any other whose hash points there.
pub(super) struct QuickQueries {
    hashes: Box<[AtomicU64]>,
    hasher: foldhash::quality::RandomState,
}

/// A query as it is at every refresh.
#[derive(Clone, Copy)]
pub(super) struct Fingerprint(u64);

impl Default for QuickQueries {
    fn default() -> Self {
        Self { hashes: (0..PLACES).map(|_| 0.into()).collect(), hasher: Default::default() }
    }
}

impl QuickQueries {
    pub fn fingerprint(&self, query: &Query) -> Fingerprint {
        let Query { text, steps, lookback, restriction, .. } = query;
        let method = std::mem::discriminant(&query.summaries);
        let key = (text, steps.count, steps.interval, lookback, restriction, method);
        Fingerprint(self.hasher.hash_one(key))
    }

    pub fn contains(&self, query: Fingerprint) -> bool {
        self.place(query).load(Relaxed) == query.0
    }

    pub fn note(&self, query: Fingerprint, took: Duration) {
        if took < QUICK {
            self.place(query).store(query.0, Relaxed);
        } else if self.contains(query) {
            self.place(query).store(0, Relaxed);
        }
    }

    fn place(&self, query: Fingerprint) -> &AtomicU64 {
        &self.hashes[query.0 as usize % PLACES]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Millis, Steps};

    #[test]
    fn a_query_is_quick_at_its_own_zoom_until_it_is_slow_once() {
        let quick = QuickQueries::default();
        let at = |start, count| {
            let steps = Steps { start: Millis(start), interval: Millis::minutes(1), count };
            quick.fingerprint(&Query::range("up", steps))
        };
        assert!(!quick.contains(at(0, 60)));
        quick.note(at(0, 60), QUICK / 2);
        assert!(quick.contains(at(60_000, 60)) && !quick.contains(at(0, 600)));
        quick.note(at(60_000, 60), QUICK);
        assert!(!quick.contains(at(0, 60)));
    }
}
