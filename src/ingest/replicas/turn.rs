//! One request's turn at deciding, and what follows from it.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::MutexGuard;

use super::packed::Packed;
use super::series::{Decisions, Sample, Series, Unlogged, Value};
use super::timeline::{Replica, Stored};
use super::{Replicas, Table};
use crate::ingest::register::{Fingerprint, Index};
use crate::ingest::tally::Withheld;
use crate::ingest::{FloatSample, Points, WriteError};
use crate::model::{HistogramSample, Labels, Millis, TimeRange, is_stale_marker};
use crate::store::{Alias, Batch, Committed, ReadError, SeriesRef, Store};

/// How far before a late sample the store is read, to see whether it lies in a gap.
const RECALL: Millis = Millis::minutes(15);
/// How many series apart the steps of finding one are begun, each of which misses the cache.
const STAGE: usize = 3;

/// Holds the lock on all series, from a request's first replica series to its last.
pub struct Turn<'a> {
    // Declared first, as the outcome takes this lock when it is dropped.
    table: MutexGuard<'a, Table>,
    /// Requests before this one are over.
    oldest_ticket: u64,
    decisions: Decisions,
    upcoming: VecDeque<Alias>,
    outcome: Outcome<'a>,
}

/// A turn whose samples are being committed. Dropped unconcluded, it casts doubt on its series.
pub struct Outcome<'a> {
    replicas: &'a Replicas,
    ticket: u64,
    touched: Vec<Index>,
    /// The series that were new, with their labels.
    created: HashMap<Fingerprint, Labels>,
    pub withheld: Withheld,
    set_aside: u64,
}

impl<'a> Turn<'a> {
    pub(super) fn begin(replicas: &'a Replicas) -> Self {
        let table = replicas.table.lock();
        let (ticket, oldest_ticket) = replicas.tickets.issue();
        let (touched, created, withheld) = Default::default();
        let outcome = Outcome { replicas, ticket, touched, created, withheld, set_aside: 0 };
        let decisions = Decisions { now: replicas.clock.now(), ..Decisions::default() };
        Self { table, oldest_ticket, decisions, upcoming: VecDeque::new(), outcome }
    }

    /// Starts loading what [`offer_known`](Self::offer_known) will need a few series later.
    #[inline]
    pub fn expect(&mut self, alias: Alias, batch: &Batch<'_>) {
        let register = &self.table.register;
        register.prefetch_alias(alias);
        self.upcoming.truncate(2 * STAGE);
        self.upcoming.push_front(alias);
        let index = |age| Some(register.find_alias(*self.upcoming.get(age)?)?.0);
        index(STAGE).into_iter().for_each(|index| register.prefetch(index));
        if let Some((id, _)) = index(2 * STAGE).and_then(|index| register.get(index)) {
            batch.hash(&id.0);
        }
    }

    /// Takes the points of a series by its alias, unless its labels are needed for that.
    #[inline]
    pub fn offer_known(
        &mut self,
        alias: Alias,
        points: &mut Points,
        batch: &mut Batch<'_>,
    ) -> bool {
        let Self { table, oldest_ticket, decisions, outcome, .. } = self;
        let Table { register, unlogged, .. } = &mut **table;
        let Some((index, sender)) = register.find_alias(alias) else { return false };
        let Some((id, packed)) = register.get_mut(index) else { return false };
        let Some(target) = batch.find(&id.0) else { return false };
        packed.update(|series| {
            let first = series.timeline.runs.first().map_or(Millis::MAX, |run| run.first);
            let replica = series.senders.get(sender).map(|sender| sender.replica);
            let Some(replica) = replica.filter(|_| !series.is_doubted && first <= earliest(points))
            else {
                return false;
            };
            let was_logged = outcome.touch(index, series, *oldest_ticket);
            outcome.offer(series, replica, points, decisions, batch, target);
            if was_logged && series.unlogged != Unlogged::Nothing {
                unlogged.push(index);
            }
            true
        })
    }

    /// Takes the points of any series. `alias` stands for the labels and the replica together.
    pub fn offer(
        &mut self,
        alias: Alias,
        labels: &Labels,
        replica: Replica,
        points: &mut Points,
        batch: &mut Batch<'_>,
    ) -> Result<(), ReadError> {
        let id = Fingerprint::of_series(labels);
        let index = self.table.register.find(id).unwrap_or_else(|| {
            self.outcome.created.insert(id, labels.clone());
            self.table.register.insert(id, Packed::from(Series::default()))
        });
        let (store, since) = (&*self.outcome.replicas.store, earliest(points));
        let is_known = batch.find(&id.0).is_some() && !self.outcome.created.contains_key(&id);
        let target = batch.find(&id.0).unwrap_or_else(|| batch.register(&id.0, labels));
        let sender = self.update(index, Some(labels), |series, decisions, outcome| {
            recall(series, labels, since, store)?;
            let sender = series.sender(replica, decisions.now);
            outcome.offer(series, replica, points, decisions, batch, target);
            Ok(sender)
        })?;
        // A series that the store has not taken yet may have to be withdrawn.
        if let Some(sender) = sender.filter(|_| is_known) {
            self.table.register.add_alias(alias, index, sender);
        }
        Ok(())
    }

    /// Acts on the silence of a series' replicas. A doubted one needs its labels.
    pub(super) fn review(
        &mut self,
        id: Fingerprint,
        labels: Option<&Labels>,
        batch: &mut Batch<'_>,
    ) -> Result<(), ReadError> {
        let target = batch.find(&id.0).or_else(|| Some(batch.register(&id.0, labels?)));
        let Some((index, target)) = self.table.register.find(id).zip(target) else { return Ok(()) };
        let reviewed = self.update(index, labels, |series, decisions, outcome| {
            series.review(decisions);
            outcome.push_due(decisions, batch, target);
            Ok(())
        });
        reviewed.map(drop)
    }

    /// Changes a series, once its timeline is beyond doubt.
    fn update<T>(
        &mut self,
        index: Index,
        labels: Option<&Labels>,
        change: impl FnOnce(&mut Series, &mut Decisions, &mut Outcome<'a>) -> Result<T, ReadError>,
    ) -> Result<Option<T>, ReadError> {
        let Self { table, oldest_ticket, decisions, outcome, .. } = self;
        let Table { register, unlogged, .. } = &mut **table;
        let Some((_, packed)) = register.get_mut(index) else { return Ok(None) };
        packed.update(|series| {
            if series.is_doubted {
                let Some(labels) = labels else { return Ok(None) };
                let doubted = TimeRange::new(series.timeline.doubt(), Millis::MAX);
                series.timeline.reconcile(&stored(&outcome.replicas.store, labels, doubted)?);
            }
            if outcome.touch(index, series, *oldest_ticket) {
                unlogged.push(index);
            }
            if series.is_doubted {
                series.dispel_doubt(decisions);
            }
            change(series, decisions, outcome).map(Some)
        })
    }

    /// Hands the changes to the ledger, and lets the next request decide.
    pub fn end(mut self) -> Outcome<'a> {
        let replicas = self.outcome.replicas;
        self.table.log(&replicas.ledger);
        replicas.handovers.inc_by(self.decisions.handovers);
        self.outcome
    }
}

impl Outcome<'_> {
    /// Returns whether the ledger had all of the series.
    #[inline]
    fn touch(&mut self, index: Index, series: &mut Series, oldest_ticket: u64) -> bool {
        let was_logged = series.unlogged == Unlogged::Nothing;
        if series.ticket < oldest_ticket && !series.is_doubted {
            series.confirm();
        }
        if std::mem::replace(&mut series.ticket, self.ticket) != self.ticket {
            self.touched.push(index);
        }
        was_logged
    }

    #[inline]
    fn offer(
        &mut self,
        series: &mut Series,
        replica: Replica,
        points: &mut Points,
        decisions: &mut Decisions,
        batch: &mut Batch<'_>,
        target: SeriesRef,
    ) {
        let accepted = batch.accepted_times();
        let mut offer = |sample: Sample| {
            // The store refuses it, and says why.
            if !accepted.contains(sample.time) {
                return decisions.due.push(sample);
            }
            let due = decisions.due.len();
            series.offer(replica, sample, decisions);
            self.set_aside += u64::from(decisions.due.len() == due);
        };
        let (floats, histograms) = (points.floats.len(), points.histograms.len());
        let mut later = points.histograms.drain(..).peekable();
        let histogram = |HistogramSample { time, start, value }| Sample {
            time,
            start,
            value: Value::Histogram(value.into()),
        };
        // The stale markers of histograms are floats, and must keep their place among them.
        for FloatSample { time, start, value } in points.floats.drain(..) {
            while let Some(earlier) = later.next_if(|sample| sample.time < time) {
                offer(histogram(earlier));
            }
            offer(Sample { time, start, value: Value::Float(value) });
        }
        later.map(histogram).for_each(offer);
        self.withheld.floats += floats as i64;
        self.withheld.histograms += histograms as i64;
        self.push_due(decisions, batch, target);

        // An exemplar's time is that of its event, which says nothing about its sender.
        for exemplar in points.exemplars.drain(..) {
            let owner = series.timeline.newest().map_or(Replica::UNKNOWN, |run| run.replica);
            if owner == replica || owner == Replica::UNKNOWN {
                batch.push_exemplar(target, exemplar);
            } else {
                self.withheld.exemplars += 1;
            }
        }
    }

    #[inline]
    fn push_due(&mut self, decisions: &mut Decisions, batch: &mut Batch<'_>, target: SeriesRef) {
        for Sample { time, start, value } in decisions.due.drain(..) {
            match value {
                Value::Float(value) => {
                    self.withheld.floats -= 1;
                    batch.push_float(target, time, start, value);
                }
                Value::Histogram(value) => {
                    self.withheld.histograms -= 1;
                    batch.push_histogram(target, HistogramSample { time, start, value: *value });
                }
            }
        }
    }

    /// Makes the decisions durable, and then commits the batch that they have filled.
    pub fn commit(mut self, batch: Batch<'_>) -> Result<Committed, WriteError> {
        let Replicas { ledger, tickets, store, table, .. } = self.replicas;
        ledger.sync().map_err(WriteError::unavailable)?;
        let committed = batch.commit().map_err(WriteError::unavailable)?;
        self.touched.clear();
        if committed.refused_total() > 0 {
            // Series that the store has refused must take no memory here either.
            let known = store.batch();
            let mut table = table.lock();
            for id in self.created.keys().filter(|id| known.find(&id.0).is_none()) {
                table.register.withdraw(*id);
            }
        }
        if self.set_aside > 0 && !tickets.earlier_succeed(self.ticket) {
            return Err(WriteError::unavailable("the write of another replica has just failed"));
        }
        self.replicas.standby_samples.inc_by(self.set_aside);
        Ok(committed)
    }
}

impl Drop for Outcome<'_> {
    fn drop(&mut self) {
        if !self.touched.is_empty() {
            let mut table = self.replicas.table.lock();
            for &index in &self.touched {
                if let Some((_, packed)) = table.register.get_mut(index) {
                    packed.update(|series| series.is_doubted = true);
                }
            }
        }
        self.replicas.tickets.give_back(self.ticket, !self.touched.is_empty());
    }
}

#[inline]
fn earliest(points: &Points) -> Millis {
    let times = points.floats.iter().map(|sample| sample.time);
    times.chain(points.histograms.iter().map(|sample| sample.time)).min().unwrap_or(Millis::MAX)
}

/// Extends the timeline back to `since`, by what the store holds.
fn recall(
    series: &mut Series,
    labels: &Labels,
    since: Millis,
    store: &Store,
) -> Result<(), ReadError> {
    let first = series.timeline.runs.first().map_or(Millis::MAX, |run| run.first);
    let unknown = |from| stored(store, labels, TimeRange::new(from, first - Millis(1)));
    // Nearly always a new series has nothing so late, and then its past does not matter.
    if since < first && (first < Millis::MAX || !unknown(since)?.is_empty()) {
        series.timeline.recall(&unknown(since - RECALL)?);
        series.unlogged = Unlogged::Anything;
    }
    Ok(())
}

fn stored(store: &Store, labels: &Labels, range: TimeRange) -> Result<Vec<Stored>, ReadError> {
    let samples = store.read_series(labels, range)?;
    let floats = samples.times.iter().zip(&samples.values);
    let floats = floats.map(|(&time, &value)| Stored { time, is_marker: is_stale_marker(value) });
    let histograms = samples.histograms.iter().map(|it| Stored { time: it.time, is_marker: false });
    let mut stored = Vec::from_iter(floats.chain(histograms));
    stored.sort_by_key(|sample| sample.time);
    Ok(stored)
}
