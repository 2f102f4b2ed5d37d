//! Replicas of one sender, stored as one. Each series decides for itself whose samples count.
//!
//! A series' `timeline` says which replica's samples it holds at which time. By the rules in
//! `series`, another's are held until it is known whether they fill a gap. A request applies those
//! rules in its `turn`, syncs what has changed to the ledger, and only then commits. The owner's
//! ordinary samples change nothing there: after a crash they are read back from the store.

mod forget;
mod markers;
mod packed;
mod series;
mod tickets;
mod timeline;
mod turn;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub use timeline::Replica;
pub use turn::Turn;

use self::packed::Packed;
use self::series::Decisions;
use self::tickets::Tickets;
use super::WriteError;
use super::clock::Clock;
use super::register::{Fingerprint, Index, Register};
use crate::model::{Labels, Millis, TimeRange};
use crate::store::{CommitError, DiskError, Ledger, OpenError, ReadError, Store};

pub struct Replicas {
    store: Arc<Store>,
    clock: Clock,
    table: Mutex<Table>,
    ledger: Ledger,
    tickets: Tickets,
    handovers: Counter,
    standby_samples: Counter,
    held_samples: Gauge,
}

#[derive(Default)]
struct Table {
    register: Register<Packed>,
    /// The series of which the ledger may lack something.
    unlogged: Vec<Index>,
}

impl Table {
    fn log(&mut self, ledger: &Ledger) {
        ledger.append(|out| {
            for index in self.unlogged.drain(..) {
                if let Some((id, series)) = self.register.get_mut(index) {
                    series.log(id, out);
                }
            }
        });
    }
}

impl Replicas {
    pub fn open(store: Arc<Store>, clock: Clock) -> Result<Self, OpenError> {
        let (mut table, now) = (Table::default(), clock.now());
        let ledger = store.ledger("replicas", |it| packed::replay(it, &mut table.register, now))?;
        let (tickets, handovers, standby_samples, held_samples) = Default::default();
        let table = Mutex::new(table);
        Ok(Self { store, clock, table, ledger, tickets, handovers, standby_samples, held_samples })
    }

    pub fn turn(&self) -> Result<Turn<'_>, DiskError> {
        self.ledger.catch_up()?;
        Ok(Turn::begin(self))
    }

    /// Stores the held samples for which no replica is left to be waited for.
    pub fn review(&self) -> Result<(), WriteError> {
        let (due, unnamed) = self.due_for_review();
        if due.is_empty() {
            return Ok(());
        }
        let named = self.name(&due, unnamed).map_err(WriteError::unavailable)?;
        let (mut batch, mut turn) =
            (self.store.batch(), self.turn().map_err(WriteError::unavailable)?);
        for &id in &due {
            turn.review(id, named.get(&id), &mut batch).map_err(WriteError::unavailable)?;
        }
        turn.end().commit(batch).map(drop)
    }

    /// Also gives the times at which the store holds those of them whose labels are needed.
    fn due_for_review(&self) -> (HashSet<Fingerprint>, TimeRange) {
        let (table, known, now) = (self.table.lock(), self.store.batch(), self.clock.now());
        let (mut due, mut unnamed, mut held) = (HashSet::default(), TimeRange::EMPTY, 0);
        for (_, id, packed) in table.register.iter().filter(|(.., it)| it.held_count() > 0) {
            held += packed.held_count();
            let mut series = packed.get();
            if !series.awaits_review(now) {
                continue;
            }
            let mut trial = Decisions { now, ..Decisions::default() };
            let since = series.timeline.doubt();
            series.to_mut().review(&mut trial);
            if series.is_doubted || !trial.due.is_empty() {
                due.insert(id);
                if series.is_doubted || known.find(&id.0).is_none() {
                    unnamed = unnamed.hull(TimeRange::new(since, Millis::MAX));
                }
            }
        }
        self.held_samples.set(held as i64);
        (due, unnamed)
    }

    /// Finds labels by their fingerprints, with a pass over all series. That is needed only for
    /// series that no replica has sent since a restart.
    fn name(
        &self,
        wanted: &HashSet<Fingerprint>,
        range: TimeRange,
    ) -> Result<HashMap<Fingerprint, Labels>, ReadError> {
        if range.is_empty() {
            return Ok(HashMap::default());
        }
        let selection = self.store.select_roughly(&[], range)?;
        let all = (0..selection.len()).map(|row| selection.labels(row));
        let all = all.map(|labels| (Fingerprint::of_series(&labels), labels));
        let named = HashMap::from_iter(all.filter(|(id, _)| wanted.contains(id)));
        // The others have been deleted, or never were stored.
        let (mut table, known) = (self.table.lock(), self.store.batch());
        for id in wanted.iter().filter(|id| !named.contains_key(id) && known.find(&id.0).is_none())
        {
            if let Some(packed) = table.register.find_mut(*id) {
                packed.update(|series| series.held.clear());
            }
        }
        Ok(named)
    }

    /// Starts the ledger afresh if it has grown long, or after forgetting what has gone silent.
    pub fn compact(&self, sweeps: bool) -> Result<(), DiskError> {
        if self.ledger.is_outgrown() || (sweeps && !self.is_empty()) {
            let (mut table, mut entries) = (self.table.lock(), vec![packed::EMPTY]);
            let (register, now) = (&mut table.register, self.clock.now());
            if sweeps {
                register.sweep(|packed| packed.update(|series| series.age(now)));
            }
            register.iter().for_each(|(_, id, it)| packed::encode(id, &it.get(), &mut entries));
            self.ledger.restate(entries);
        }
        self.ledger.sync()
    }

    pub fn is_empty(&self) -> bool {
        self.table.lock().register.len() == 0
    }

    /// Forgets what `delete` then deletes, with no request deciding in between.
    pub fn delete(
        &self,
        series: &HashSet<Fingerprint>,
        range: TimeRange,
        delete: impl FnOnce() -> Result<(), CommitError>,
    ) -> Result<(), CommitError> {
        let mut table = self.table.lock();
        for &id in series {
            if let Some(index) = table.register.find(id)
                && let Some((_, packed)) = table.register.get_mut(index)
            {
                packed.update(|series| series.delete(range));
                table.unlogged.push(index);
            }
        }
        table.log(&self.ledger);
        self.ledger.sync()?;
        delete()
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register(
            "promgrid_ingest_standby_samples",
            "Samples that were acknowledged but held or dropped, as another replica owns the series",
            self.standby_samples.clone(),
        );
        registry.register(
            "promgrid_ingest_ha_takeovers",
            "Times that a replica began to fill a gap in another's series",
            self.handovers.clone(),
        );
        registry.register(
            "promgrid_ingest_ha_held_samples",
            "Samples of replicas that wait to be stored or dropped",
            self.held_samples.clone(),
        );
    }
}
