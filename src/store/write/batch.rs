//! One request's samples, gathered with no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::aliases::{Alias, Aliases};
use super::records::{Record, Records};
use crate::codec::histograms;
use crate::model::{Exemplar, HistogramSample, Labels, Metadata, Millis, TimeRange};
use crate::store::index::SeriesKey;
use crate::store::retention::{Schedule, cutoff};
use crate::store::state::State;
use crate::store::{CommitError, Committed, Refusal};

/// Clocks differ; but a sample from the far future would hold its series in memory until then.
pub const FURTHEST_AHEAD: Millis = Millis::minutes(10);

/// A series within one [`Batch`].
#[derive(Clone, Copy, Debug)]
pub struct SeriesRef(u32);

#[derive(Clone, Copy)]
pub struct HashedKey<'k> {
    pub bytes: &'k [u8],
    alias: Alias,
}

impl HashedKey<'_> {
    pub fn alias(self) -> Alias {
        self.alias
    }
}

/// Marks a position in [`Pending::newcomers`], as opposed to a slot.
pub const NEWCOMER: u32 = 1 << 31;

/// A series that was not found by its alias. The head may hold it under another.
pub struct Newcomer {
    pub alias: Option<Alias>,
    pub key: SeriesKey,
    pub labels: Labels,
    /// Set once it is known, or given.
    pub slot: Option<u32>,
}

/// A batch on its way through a commit.
pub struct Pending {
    /// Where its slots come from.
    pub aliases: Arc<Aliases>,
    pub newcomers: Vec<Newcomer>,
    /// The records of newcomers, and those of the series that were found, with the metadata.
    pub fresh: Records,
    pub known: Records,
    /// The WAL's entry for `known`, which is made with no lock. None if its slots are outdated.
    pub entry: Option<Vec<u8>>,
    pub verdicts: Verdicts,
    /// If a sample may be too old for its series: the rules, and what their ages count back from.
    pub doubtful: Option<(Arc<Schedule>, Millis)>,
}

impl Pending {
    /// In the order in which they are logged and applied.
    pub fn records(&self) -> [&Records; 2] {
        [&self.fresh, &self.known]
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        self.fresh.encode(out);
        match &self.entry {
            Some(entry) => out.extend_from_slice(entry),
            None => self.known.encode(out),
        }
    }

    #[inline]
    fn records_of(&mut self, series: SeriesRef) -> &mut Records {
        if series.0 < NEWCOMER { &mut self.known } else { &mut self.fresh }
    }
}

/// The outcome so far. The labels of the first offender are looked up last.
#[derive(Default)]
pub struct Verdicts {
    pub counts: Committed,
    pub first_refused: Option<(u32, Millis, Refusal)>,
    /// The metric that is to blame, if a limit refused that one.
    pub culprit: Option<String>,
}

impl Verdicts {
    pub fn refuse(&mut self, series: u32, time: Millis, reason: Refusal) {
        self.counts.refused[reason as usize] += 1;
        self.first_refused.get_or_insert((series, time, reason));
    }
}

/// One request's samples. Nothing is stored, not even a new series, until it is committed.
pub struct Batch<'a> {
    state: &'a State,
    pending: Pending,
    registered: foldhash::HashMap<Alias, SeriesRef>,
    accepted_times: TimeRange,
    /// Those that are accepted of every series, and what ages count back from.
    safe_times: TimeRange,
    present: Millis,
}

impl<'a> Batch<'a> {
    pub(in crate::store) fn new(state: &'a State) -> Self {
        let (now, schedule) = (state.options.clock.wall(), state.schedule.load());
        let present = if schedule.shortest() < Millis::MAX { state.present() } else { now };
        let floats = Vec::with_capacity(state.usual_batch.load(Relaxed));
        let pending = Pending {
            aliases: state.aliases.load_full(),
            newcomers: Vec::new(),
            fresh: Records::default(),
            known: Records { floats, ..Records::default() },
            entry: None,
            verdicts: Verdicts::default(),
            doubtful: None,
        };
        let [accepted_times, safe_times] = [schedule.longest(), schedule.shortest()]
            .map(|age| TimeRange::new(cutoff(present, age), now + state.options.furthest_ahead));
        Self { state, pending, registered: Default::default(), accepted_times, safe_times, present }
    }

    /// Finds the series that `key` stood for before. A key is any bytes that determine the labels,
    /// such as their wire form; the store compares a keyed hash, and may forget it.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<SeriesRef> {
        self.find_hashed(self.hash(key))
    }

    /// A keyed hash, which is the same for as long as the store is open.
    #[inline]
    pub fn digest(&self, bytes: &[u8]) -> u128 {
        self.state.secret.digest(bytes)
    }

    /// The first half of [`find`](Self::find). It starts loading what the second half reads.
    #[inline]
    pub fn hash<'k>(&self, key: &'k [u8]) -> HashedKey<'k> {
        self.hash_salted(key, 0)
    }

    /// [`hash`](Self::hash), for bytes that mean other labels under each `salt`, which is zero or a
    /// [`digest`](Self::digest).
    #[inline]
    pub fn hash_salted<'k>(&self, key: &'k [u8], salt: u128) -> HashedKey<'k> {
        let alias = Alias::of(self.digest(key) ^ salt);
        self.pending.aliases.prefetch(alias);
        HashedKey { bytes: key, alias }
    }

    #[inline]
    pub fn find_hashed(&self, HashedKey { alias, .. }: HashedKey<'_>) -> Option<SeriesRef> {
        let known = self.pending.aliases.find(alias).map(SeriesRef);
        known.or_else(|| self.registered.get(&alias).copied())
    }

    /// Finds or creates the series with these labels, and remembers `key` for it.
    pub fn register(&mut self, key: &[u8], labels: &Labels) -> SeriesRef {
        self.register_hashed(self.hash(key), labels)
    }

    pub fn register_hashed(&mut self, key: HashedKey<'_>, labels: &Labels) -> SeriesRef {
        let (alias, newcomers) = (key.alias, &mut self.pending.newcomers);
        let series = SeriesRef(NEWCOMER | newcomers.len() as u32);
        let (key, labels) = (SeriesKey::of(labels), labels.clone());
        newcomers.push(Newcomer { alias: Some(alias), key, labels, slot: None });
        self.registered.insert(alias, series);
        series
    }

    /// The times outside which all samples are refused.
    pub fn accepted_times(&self) -> TimeRange {
        self.accepted_times
    }

    #[inline]
    fn admits(&mut self, series: SeriesRef, time: Millis) -> bool {
        self.safe_times.contains(time) || self.may_admit(series, time)
    }

    #[cold]
    fn may_admit(&mut self, series: SeriesRef, time: Millis) -> bool {
        let admitted = self.accepted_times.contains(time);
        if admitted {
            self.pending
                .doubtful
                .get_or_insert_with(|| (self.state.schedule.load_full(), self.present));
        } else {
            let early = time < self.accepted_times.first;
            let reason = if early { Refusal::TooOld } else { Refusal::TooFarAhead };
            self.pending.verdicts.refuse(series.0, time, reason);
        }
        admitted
    }

    /// `start` is the start timestamp, or zero.
    #[inline]
    pub fn push_float(&mut self, series: SeriesRef, time: Millis, start: Millis, value: f64) {
        if self.admits(series, time) {
            self.pending.records_of(series).floats.push(Record {
                slot: series.0,
                time,
                start,
                value,
            });
        }
    }

    pub fn push_histogram(&mut self, series: SeriesRef, sample: HistogramSample) {
        let HistogramSample { time, start, value } = sample;
        if self.admits(series, time) {
            let Records { histograms, packed, .. } = self.pending.records_of(series);
            let known = packed.len();
            histograms::put_alone(&value, packed);
            histograms.push(Record { slot: series.0, time, start, value: known..packed.len() });
        }
    }

    pub fn push_exemplar(&mut self, series: SeriesRef, exemplar: Exemplar) {
        if self.admits(series, exemplar.time) {
            self.pending.records_of(series).exemplars.push((series.0, exemplar));
        }
    }

    pub fn push_metadata(&mut self, family: &str, metadata: Metadata) {
        if !self.state.metadata.read().contains(family, &metadata) {
            self.pending.known.metadata.push((family.to_owned(), metadata));
        }
    }

    /// Whether the store holds the metadata that `digest` was given with.
    #[inline]
    pub fn holds_metadata(&self, digest: u128) -> bool {
        self.state.metadata.read().held.contains(&digest)
    }

    /// Spares later batches the text of metadata that comes with every request.
    pub fn remember_metadata(&self, digest: u128, family: &str, metadata: &Metadata) {
        self.state.metadata.write().remember(digest, family, metadata);
    }

    /// Blocks until what it accepts is synced and visible. After an error nothing is visible.
    pub fn commit(mut self) -> Result<Committed, CommitError> {
        const LARGEST_GUESS: usize = 1 << 15;
        self.state.usual_batch.store(self.pending.known.floats.len().min(LARGEST_GUESS), Relaxed);
        self.pending.known.encode(self.pending.entry.insert(Vec::new()));
        self.state.commit(self.pending)
    }
}
