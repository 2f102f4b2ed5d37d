//! The way of a batch into the store: it is logged, synced, and only then made visible.

mod admit;
mod aliases;
mod apply;
mod batch;
mod changes;
mod history;
mod limits;
mod queue;
mod quota;
mod records;
mod replay;
mod roster;
mod slots;
mod succession;
mod tenants;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

pub use aliases::{Alias, Aliases};
pub use batch::{Batch, FURTHEST_AHEAD, HashedKey, Pending, SeriesRef};
pub use limits::Limits;
pub use queue::GroupQueue;
pub use quota::Quota;
pub use replay::Replay;
pub use roster::Roster;
pub use tenants::TenantLimit;

use self::admit::{Admitted, admit};
use self::apply::{Applier, announce};
use self::changes::Changes;
use self::succession::{Census, SILENCE, Successor};
use super::head::{Head, SMALL_SEGMENT, Segment};
use super::state::State;
use super::wal::{Frame, Wal};
use super::{CommitError, Committed, DiskError, StoreOptions, abort_on_panic};
use crate::model::Millis;

/// With many series the head may take this much for each, so that a flush, which pays for every
/// series, is spread over some seventy samples of each.
const HEAD_BYTES_PER_SERIES: usize = 80;
/// A sample takes about this many times more in the WAL than in the head. Constant series take
/// nothing in the head, so the WAL has its own bound, which also bounds the time of a replay.
const WAL_GROWTH: usize = 12;
/// A quiet store is flushed too, so that retention reaches its samples and its ended series go.
const OLDEST_HEAD: Duration = Duration::from_secs(2 * 3600);
/// While series are refused, a flush may free the slots of ended ones, but no more often than this.
const SHEDDING_INTERVAL: Duration = Duration::from_secs(60);
/// Fewer series than this take too little memory to flush for, however many have ended.
const FEWEST_TO_REVIEW: usize = 100_000;
/// Each segment of the index slows queries down, so a burst of new series waits for their merge.
const MOST_SEGMENTS: usize = 32;

/// All that only one thread at a time may change.
pub struct Writer {
    pub roster: Roster,
    wal: Wal,
    frame: Frame,
    changes: Changes,
    /// The size of the index with which the WAL file starts.
    opening_bytes: u64,
    /// When the head got its first write.
    begun: Instant,
    /// How many series there were when the ended ones were last counted.
    reviewed: usize,
    /// Whether most had ended then, as in a backfill of short-lived series.
    is_crowded: bool,
    pub closed: bool,
}

impl Writer {
    pub fn new(roster: Roster, wal: Wal) -> Self {
        let (frame, changes, reviewed, is_crowded, closed) = Default::default();
        let (begun, opening_bytes) = (Instant::now(), roster.head.index_bytes());
        Self { roster, wal, frame, changes, opening_bytes, begun, reviewed, is_crowded, closed }
    }

    pub fn wal_bytes(&self) -> u64 {
        self.wal.bytes()
    }

    /// How full the head is: 1 when it should be flushed.
    pub fn fullness(&self, options: &StoreOptions) -> f64 {
        let head_budget = options.head_bytes.max(self.roster.len() * HEAD_BYTES_PER_SERIES);
        let mut wal_budget = head_budget.saturating_mul(WAL_GROWTH) as u64;
        if let Some(retained) = options.retention_bytes {
            wal_budget = wal_budget.min(retained / 8).max(1);
        }
        // The next file starts with the index again, which pays only after as many other bytes.
        let logged = self.wal.bytes().saturating_sub(self.opening_bytes);
        let head_bytes = self.roster.head.extent.lock().bytes;
        (head_bytes as f64 / head_budget.max(1) as f64)
            .max(logged as f64 / wal_budget.max(self.opening_bytes) as f64)
            .max(self.is_crowded.into())
    }

    /// Series raise the head's budget, so ended ones must not be left to pile up.
    fn review_series(&mut self) {
        let (series, head) = (self.roster.len(), &self.roster.head);
        if series >= FEWEST_TO_REVIEW.max(self.reviewed + self.reviewed / 4) {
            let silent_since = head.range().last - SILENCE;
            let has_ended = |slot: &u32| head.run(*slot).lock().horizon < silent_since;
            self.is_crowded = (0..series as u32).filter(has_ended).count() > series / 2;
            self.reviewed = series;
        }
    }

    pub fn wants_flush(&self, state: &State) -> bool {
        let can_shed = || {
            let (limits, silent_since) = (state.limits.lock(), Millis::now() - SILENCE);
            let mut runs =
                (0..self.roster.len() as u32).map(|slot| self.roster.head.run(slot).lock());
            limits.is_any_reached()
                && runs.any(|run| run.horizon < silent_since && limits.presses_on(run.tenant))
        };
        let age = self.begun.elapsed();
        (self.wal.exists() && (self.fullness(&state.options) >= 1.0 || age > OLDEST_HEAD))
            || (age > SHEDDING_INTERVAL && can_shed())
    }

    /// None if the head is to stay as it is, or to have no successor.
    fn census(&self, state: &State) -> Option<Census> {
        let is_pressed = self.is_crowded || state.limits.lock().is_any_reached();
        (self.can_freeze(state) && !self.closed).then(|| Census::of(&self.roster, is_pressed))
    }

    fn can_freeze(&self, state: &State) -> bool {
        self.wal.exists() || state.limits.lock().is_any_reached()
    }

    fn freeze(&mut self, state: &State, successor: Option<Successor>) -> Result<(), DiskError> {
        if !self.can_freeze(state) {
            return Ok(());
        }
        // Only the newest file may have a torn tail.
        self.wal.settle()?;
        let frozen = self.roster.head.clone();
        match successor {
            _ if self.closed => self.roster = Roster::new(frozen.number + 1),
            Some(successor) => successor.succeed(&mut self.roster),
            None => self.roster.carry_over(),
        }
        self.wal = Wal::new(&state.folder, self.roster.head.number);
        self.begin_head(state, Some(frozen));
        Ok(())
    }

    /// Drops series from a head that has no WAL file yet, so that their labels reach none.
    pub fn forget(&mut self, state: &State, slots: &[u32]) {
        if let Some(successor) = Census::without(&self.roster, slots).successor() {
            successor.succeed(&mut self.roster);
            self.begin_head(state, None);
        }
    }

    /// Puts the roster's new head to use.
    fn begin_head(&mut self, state: &State, frozen: Option<Arc<Head>>) {
        (self.changes, self.begun) = (Changes::default(), Instant::now());
        (self.reviewed, self.is_crowded) = (self.roster.len(), false);
        self.opening_bytes = self.roster.head.index_bytes();
        state.limits.lock().recount(&self.roster);
        state.aliases.store(self.roster.aliases.clone());
        state.update_view(|view| {
            view.frozen.extend(frozen);
            view.active = self.roster.head.clone();
        });
        state.note_head(self);
    }

    fn log(
        &mut self,
        state: &State,
        segment: Option<&Segment>,
        group: &[Pending],
    ) -> Result<(), DiskError> {
        self.frame.clear();
        let mut logged =
            group.iter().map(|pending| &pending.records).filter(|r| !r.is_empty()).peekable();
        if logged.peek().is_none() {
            return Ok(());
        }
        let out = self.frame.payload();
        if !self.wal.exists() {
            self.begun = Instant::now();
        }
        for piece in segment.into_iter().flat_map(|segment| records::encode_series(segment)) {
            out.extend_from_slice(&piece);
        }
        logged.for_each(|records| records.encode(out));
        let started = Instant::now();
        // Each file stands alone, so that a flush can simply remove it.
        let known = self.roster.head.segments.iter().flat_map(|own| records::encode_series(own));
        let appended = self.wal.append(&mut self.frame, || known.collect());
        state.metrics.sync_seconds.observe(started.elapsed().as_secs_f64());
        appended
    }

    fn commit(
        &mut self,
        state: &State,
        mut group: Vec<Pending>,
    ) -> Result<Vec<Committed>, CommitError> {
        if self.closed {
            return Err(CommitError::Closed);
        }
        let admitted = admit(&mut group, &self.roster, &state.limits);
        if let Err(error) = self.log(state, admitted.as_ref().map(|own| &own.segment), &group) {
            admitted.inspect(|_| state.limits.lock().recount(&self.roster));
            return Err(error.into());
        }

        if let Some(Admitted { segment, tenants }) = admitted {
            let slots = self.roster.len() as u32..;
            self.roster.enrol(segment);
            for (slot, tenant) in slots.zip(tenants) {
                self.roster.head.run(slot).lock().tenant = tenant;
            }
            state.update_view(|view| view.active = self.roster.head.clone());
            if self.roster.head.large_merge().is_some() {
                state.indexer.wake();
            }
        }
        for newcomer in group.iter().flat_map(|pending| &pending.newcomers) {
            if let (Some(alias), Some(slot)) = (newcomer.alias, newcomer.slot) {
                self.roster.add_alias(alias, slot);
            }
        }
        if !Arc::ptr_eq(&state.aliases.load(), &self.roster.aliases) {
            state.aliases.store(self.roster.aliases.clone());
        }
        let (view, Self { roster, changes, .. }) = (state.view(), &mut *self);
        let mut applier = Applier::new(roster, &view, changes, &state.metadata);
        for pending in &mut group {
            applier.apply(std::mem::take(&mut pending.records), &mut pending.verdicts);
        }
        announce(roster, changes, &*state.listener);
        self.review_series();
        state.note_head(self);
        Ok(group.into_iter().map(|pending| pending.conclude(&self.roster)).collect())
    }
}

impl State {
    pub fn commit(&self, pending: Pending) -> Result<Committed, CommitError> {
        self.check_writer()?;
        self.wait_for_room()?;
        if pending.newcomers.len() > SMALL_SEGMENT
            && self.view().active.segments.len() > MOST_SEGMENTS
        {
            self.indexer.wait_until_idle();
        }
        let committed = self.queue.submit(pending, |group| {
            let count = group.len();
            let mut writer = self.writer.lock();
            match abort_on_panic(|| writer.commit(self, group)) {
                Ok(outcomes) => outcomes.into_iter().map(Ok).collect(),
                Err(error) => (0..count).map(|_| Err(error.clone())).collect(),
            }
        });
        let committed = committed.unwrap_or(Err(CommitError::Closed));
        self.metrics.count(&committed);
        committed
    }

    /// Freezes the head and starts the next, and returns before any write has reached that. The
    /// caller has the flusher's turn.
    pub fn freeze(&self) -> Result<MutexGuard<'_, Writer>, DiskError> {
        // This holds a burst back too, which leaves the successor little to catch up on.
        let _turn = self.indexer.take_over();
        let census = self.writer.lock().census(self);
        let successor = census.and_then(Census::successor);
        let mut writer = self.writer.lock();
        writer.freeze(self, successor)?;
        Ok(writer)
    }

    /// Fails once another server has taken the bucket over.
    pub fn check_writer(&self) -> Result<(), CommitError> {
        Ok(self.folder.bucket.as_ref().map_or(Ok(()), |bucket| bucket.check_writer())?)
    }

    /// The indexer's work.
    pub fn merge_segments(&self) {
        let Some(merge) = self.view().active.large_merge() else { return };
        let merged = merge.run();
        let mut writer = self.writer.lock();
        writer.roster.adopt(merged);
        self.update_view(|view| view.active = writer.roster.head.clone());
    }

    /// Holds a write back while the head is far past its budget.
    fn wait_for_room(&self) -> Result<(), CommitError> {
        let mut overfull = self.overfull.lock();
        if *overfull {
            self.metrics.held_back.inc();
            self.flusher.wake();
            self.room_made.wait_while_for(
                &mut overfull,
                |overfull| *overfull,
                self.options.patience,
            );
        }
        if *overfull { Err(CommitError::Overloaded) } else { Ok(()) }
    }

    /// Acts on the size of the head, after it has changed.
    pub fn note_head(&self, writer: &Writer) {
        /// The next head fills while the last is flushed, so two of this size bound the memory.
        const OVERFULL: f64 = 1.25;
        let fullness = if writer.closed { 0.0 } else { writer.fullness(&self.options) };
        self.wal_bytes.store(writer.wal_bytes(), Relaxed);
        if fullness >= 1.0 {
            self.flusher.wake();
        }
        if std::mem::replace(&mut *self.overfull.lock(), fullness >= OVERFULL) {
            self.room_made.notify_all();
        }
    }
}
