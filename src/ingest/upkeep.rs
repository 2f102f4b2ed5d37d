//! What happens to the memory of senders between their requests: time passes, and series are deleted.

use std::time::Duration;

use foldhash::HashSet;

use super::register::Fingerprint;
use super::{Ingester, WriteError};
use crate::model::{Matcher, Millis, TimeRange};
use crate::store::CommitError;

/// A stale marker that waits for a dead replica is late by this much more at most.
const PAUSE: Duration = Duration::from_secs(5);
/// This also bounds how much of each series is read back from the store after a crash.
const SWEEP_INTERVAL: Millis = Millis::minutes(10);
/// A held sample follows its series' last stored one by less than this.
const HELD_REACH: Millis = Millis::hours(3);

impl Ingester {
    /// Does what is due at no request's call. Returns how long to pause until the next time.
    pub fn tend(&self) -> Duration {
        if let Err(error) = self.try_to_tend() {
            tracing::warn!(%error, "cannot store held samples or what is known of senders yet");
        }
        PAUSE
    }

    fn try_to_tend(&self) -> Result<(), WriteError> {
        let (mut swept, now) = (self.swept.lock(), self.clock.now());
        self.replicas.review()?;
        let sweeps = now.since(*swept) >= SWEEP_INTERVAL;
        if sweeps {
            *swept = now;
        }
        let compacted = [self.replicas.compact(sweeps), self.streams.compact(sweeps)];
        compacted.into_iter().collect::<Result<_, _>>().map_err(WriteError::unavailable)
    }

    /// Deletes samples, and what is held or remembered of them.
    pub fn delete(&self, matchers: &[Matcher], range: TimeRange) -> Result<(), CommitError> {
        let mut series = HashSet::default();
        if !(self.replicas.is_empty() && self.streams.is_empty()) {
            let reach = TimeRange { first: range.first - HELD_REACH, ..range };
            let selection = self.store.select_roughly(matchers, reach)?;
            let labels = (0..selection.len()).map(|row| selection.labels(row));
            series.extend(labels.map(|labels| Fingerprint::of_series(&labels)));
        }
        // The locks are taken in the order in which an OTLP request takes them.
        self.streams.delete(&series, range, || {
            self.replicas.delete(&series, range, || self.store.delete(matchers, range))
        })
    }
}
