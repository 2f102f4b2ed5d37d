//! What must be remembered of each stream: which labels are its own (`table`), and what its deltas
//! add up to (`totals`).
//!
//! A request changes both in its turn, syncs that to the ledger, and only then commits. If the
//! commit fails, the retry finds its deltas counted, and merely stores their total again.

mod table;
mod totals;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;

pub use totals::{Delta, LATEST_DELTA};

use self::table::{LOG_STEP, Table};
use self::totals::{Seen, Total, Totals};
use super::attributes::LabelMap;
use super::source::{Trait, Traits, fingerprint};
use crate::ingest::clock::{Clock, Uptime};
use crate::ingest::fault::Fault;
use crate::ingest::register::{Fingerprint, Index};
use crate::model::{Labels, Millis, TimeRange};
use crate::store::{Alias, CommitError, DiskError, Ledger, OpenError, ReadError, Store};

pub struct Streams {
    store: Arc<Store>,
    clock: Clock,
    table: Mutex<Table>,
    ledger: Ledger,
    collisions: Counter,
}

/// The streams that a request has brought, each with a series of it.
pub type Created = HashMap<Fingerprint, Labels>;

impl Streams {
    pub fn open(store: Arc<Store>, clock: Clock) -> Result<Self, OpenError> {
        let (mut table, now) = (Table::default(), clock.now());
        let ledger = store.ledger("streams", |input| table.replay(input, now))?;
        Ok(Self { store, clock, table: table.into(), ledger, collisions: Counter::default() })
    }

    pub(super) fn turn(&self) -> Result<Turn<'_>, DiskError> {
        self.ledger.catch_up()?;
        let (table, now) = (self.table.lock(), self.clock.now());
        let (created, recalled, counted, entries) = Default::default();
        Ok(Turn { streams: self, table, now, created, recalled, counted, entries })
    }

    pub(super) fn sync(&self) -> Result<(), DiskError> {
        self.ledger.sync()
    }

    /// Streams that the store has refused must take no memory here either.
    pub(super) fn withdraw_refused(&self, mut created: Created) {
        let unflushed = self.store.unflushed_range();
        created.retain(|_, series| {
            let stored = self.store.read_series(series, unflushed);
            stored.is_ok_and(|it| it.times.is_empty() && it.histograms.is_empty())
        });
        let mut table = self.table.lock();
        created.into_keys().for_each(|id| table.withdraw(id));
    }

    /// Starts the ledger afresh if it has grown long, or after forgetting what has gone silent.
    pub fn compact(&self, sweeps: bool) -> Result<(), DiskError> {
        if self.ledger.is_outgrown() || (sweeps && !self.is_empty()) {
            let mut table = self.table.lock();
            if sweeps {
                table.sweep(self.clock.now());
            }
            self.ledger.restate(table.statement());
        }
        self.ledger.sync()
    }

    pub fn is_empty(&self) -> bool {
        self.table.lock().streams.len() == 0
    }

    /// Forgets the totals that `delete` then deletes, with no request adding to them in between.
    pub fn delete(
        &self,
        series: &HashSet<Fingerprint>,
        range: TimeRange,
        delete: impl FnOnce() -> Result<(), CommitError>,
    ) -> Result<(), CommitError> {
        let mut table = self.table.lock();
        let is_hit = |it: &Totals| series.contains(&it.series) && range.contains(it.total.time);
        let hit = table.streams.iter().filter(|(.., it)| it.totals.as_deref().is_some_and(is_hit));
        for index in Vec::from_iter(hit.map(|(index, ..)| index)) {
            if let Some((id, stream)) = table.streams.get_mut(index) {
                stream.totals = None;
                self.ledger.append(|out| stream.encode_totals(id, None, out));
            }
        }
        self.ledger.sync()?;
        delete()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register(
            "promgrid_ingest_otlp_collisions",
            "OpenTelemetry streams that got more labels, because another had theirs",
            self.collisions.clone(),
        );
    }
}

/// Holds the lock on all streams while one request is read. Dropped unended, it counts no delta.
pub struct Turn<'a> {
    streams: &'a Streams,
    table: MutexGuard<'a, Table>,
    now: Uptime,
    created: Created,
    /// The streams whose totals the ledger has never had.
    recalled: Vec<Index>,
    /// Each delta, with its stream's total before it.
    counted: Vec<(Index, Seen, Total)>,
    /// What the ledger is to hear of those.
    entries: Vec<u8>,
}

impl Turn<'_> {
    /// Finds a known stream, and notes that it has a point at `time`.
    #[inline]
    pub fn find(&mut self, alias: Alias, time: Millis) -> Option<Index> {
        self.advance(self.table.streams.find_alias(alias)?.0, time)
    }

    #[inline]
    fn advance(&mut self, index: Index, time: Millis) -> Option<Index> {
        let (id, stream) = self.table.streams.get_mut(index).filter(|(_, it)| !it.is_displaced)?;
        (stream.newest, stream.heard) = (stream.newest.max(time), self.now);
        if time > stream.logged + LOG_STEP {
            stream.logged = time;
            self.streams.ledger.append(|out| stream.encode(id, out));
        }
        Some(index)
    }

    /// Finds or enrols the stream that Prometheus would give `labels`, and says if it is new.
    pub fn identify<'l>(
        &mut self,
        alias: Alias,
        labels: LabelMap<'l>,
        traits: &'l Traits<'_>,
        time: Millis,
    ) -> (Index, bool) {
        let id = Fingerprint::of([&fingerprint(&labels).0[..], &traits.id.0]);
        if let Some(index) = self.table.streams.find(id).and_then(|it| self.advance(it, time)) {
            // A stream that the store has not taken yet may have to be withdrawn.
            if !self.created.contains_key(&id) {
                self.table.streams.add_alias(alias, index, 0);
            }
            return (index, false);
        }
        let mut entries = Vec::new();
        let index = self.table.enrol(id, labels, traits, (time, self.now), &mut entries);
        self.streams.ledger.append(|out| out.append(&mut entries));
        self.streams.collisions.inc_by(u64::from(!self.labels(index).1.is_empty()));
        (index, true)
    }

    pub fn note_created(&mut self, index: Index, series: Labels) {
        self.created.extend(self.table.streams.get(index).map(|(id, _)| (*id, series)));
    }

    /// What stands for all of a stream's labels, and the traits that it adds to Prometheus's.
    #[inline]
    pub fn labels(&self, index: Index) -> (Fingerprint, &[Trait]) {
        let stream = self.table.streams.get(index);
        stream.map(|(_, stream)| (stream.claim, &*stream.added)).unwrap_or_default()
    }

    pub fn has_totals(&self, index: Index) -> bool {
        self.table.streams.get(index).is_some_and(|(_, stream)| stream.totals.is_some())
    }

    /// `series` are those of the delta's parts, as far as relabelling keeps them.
    pub fn recall_totals(
        &mut self,
        index: Index,
        series: &[Option<Labels>],
        delta: &Delta<'_>,
    ) -> Result<(), ReadError> {
        if let Some((id, stream)) = self.table.streams.get_mut(index) {
            stream.totals = Some(Totals::recall(&self.streams.store, series, delta)?.into());
            stream.encode_totals(id, None, &mut self.entries);
            self.recalled.push(index);
        }
        Ok(())
    }

    /// Counts a delta unless it is a repeat, and gives the total if that has the same parts.
    pub fn add(
        &mut self,
        index: Index,
        delta: &Delta<'_>,
        oldest: Millis,
    ) -> Result<Option<&Total>, Fault> {
        let Some((id, stream)) = self.table.streams.get_mut(index) else { return Ok(None) };
        if let Some(before) = stream.totals.get_or_insert_default().add(delta, oldest)? {
            self.counted.push((index, delta.seen, before));
            stream.encode_totals(id, Some(delta.seen), &mut self.entries);
        }
        Ok(stream.totals.as_ref().filter(|totals| totals.fits(delta)).map(|totals| &totals.total))
    }

    pub fn end(mut self) -> Created {
        self.streams.ledger.append(|out| out.append(&mut self.entries));
        self.counted.clear();
        self.recalled.clear();
        std::mem::take(&mut self.created)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let streams = &mut self.table.streams;
        for (index, seen, before) in self.counted.drain(..).rev() {
            if let Some(totals) = streams.get_mut(index).and_then(|(_, it)| it.totals.as_mut()) {
                totals.take_back(seen, before);
            }
        }
        for index in self.recalled.drain(..) {
            streams.get_mut(index).into_iter().for_each(|(_, stream)| stream.totals = None);
        }
    }
}
