//! The way of a batch into the store: it is logged, synced, and only then made visible.
//!
//! A request's own thread gathers and encodes its batch. One thread at a time then gives slots to
//! the new series of all waiting batches, and logs those with one sync. Each request's thread
//! applies its batch while the next group is logged.

mod admit;
mod aliases;
mod apply;
mod batch;
mod changes;
mod expired;
mod history;
mod limits;
mod order;
mod queue;
mod quota;
mod records;
mod replay;
mod room;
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
pub use order::InFlight;
pub use queue::GroupQueue;
pub use quota::Quota;
pub use replay::Replay;
pub use roster::Roster;
pub use tenants::TenantLimit;

use self::admit::{Admitted, admit};
use self::apply::{Applier, announce};
use self::changes::Changes;
use self::order::{Order, Turn};
use self::room::Load;
use self::roster::Directory;
use self::succession::{Census, SILENCE, Successor};
use super::head::{Head, SMALL_SEGMENT, Segment};
use super::state::State;
use super::wal::{Frame, Wal};
use super::{CommitError, Committed, DiskError, abort_on_panic};
use crate::model::{Millis, clock};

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
    order: Order,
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

/// A batch that is durable, with all that it takes to apply it.
pub struct Durable {
    pending: Pending,
    turn: Turn,
    directory: Directory,
    load: Load,
}

impl Writer {
    pub fn new(roster: Roster, wal: Wal) -> Self {
        let (frame, order, reviewed, is_crowded, closed) = Default::default();
        let (begun, opening_bytes) = (clock::instant(), roster.head.index_bytes());
        Self { roster, wal, frame, order, opening_bytes, begun, reviewed, is_crowded, closed }
    }

    pub fn wal_bytes(&self) -> u64 {
        self.wal.bytes()
    }

    fn age(&self) -> Duration {
        clock::instant().saturating_duration_since(self.begun)
    }

    fn load(&self) -> Load {
        Load {
            series: self.roster.len(),
            wal_bytes: self.wal.bytes(),
            opening_bytes: self.opening_bytes,
            is_due: self.is_crowded || self.wal.exists() && self.age() > OLDEST_HEAD,
        }
    }

    fn fullness(&self, state: &State) -> f64 {
        self.load().fullness(&self.roster.head, &state.options)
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
        (self.wal.exists() && self.fullness(state) >= 1.0)
            || (self.age() > SHEDDING_INTERVAL && can_shed())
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
        self.begun = clock::instant();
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
        if group.iter().flat_map(Pending::records).all(|records| records.is_empty()) {
            return Ok(());
        }
        let out = self.frame.payload();
        if !self.wal.exists() {
            self.begun = clock::instant();
        }
        for piece in segment.into_iter().flat_map(|segment| records::encode_series(segment)) {
            out.extend_from_slice(&piece);
        }
        group.iter().for_each(|pending| pending.encode(out));
        let started = Instant::now();
        // Each file stands alone, so that a flush can simply remove it.
        let known = self.roster.head.segments.iter().flat_map(|own| records::encode_series(own));
        let appended =
            state.metrics.sync_cpu.measure(|| self.wal.append(&mut self.frame, || known.collect()));
        state.metrics.sync_seconds.observe(started.elapsed().as_secs_f64());
        appended
    }

    fn commit(
        &mut self,
        state: &State,
        mut group: Vec<Pending>,
    ) -> Result<Vec<Durable>, CommitError> {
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
        self.review_series();
        state.wal_bytes.store(self.wal_bytes(), Relaxed);
        let load = self.load();
        let durable = |pending: Pending| {
            let slots = pending.records().into_iter().flat_map(|records| records.slots());
            let turn = self.order.next(load.series, slots);
            state.in_flight.add(turn);
            Durable { pending, turn, directory: self.roster.directory(), load }
        };
        Ok(group.into_iter().map(durable).collect())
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
        let durable = self.queue.submit(pending, |group| {
            let count = group.len();
            match self.metrics.log_cpu.measure(|| self.writer.lock().commit(self, group)) {
                Ok(group) => group.into_iter().map(Ok).collect(),
                Err(error) => (0..count).map(|_| Err(error.clone())).collect(),
            }
        });
        let committed = durable.map(|durable| abort_on_panic(|| self.apply(durable)));
        self.metrics.count(&committed);
        committed
    }

    fn apply(&self, Durable { mut pending, turn, directory, load }: Durable) -> Committed {
        self.in_flight.land(turn, || {
            let Pending { fresh, known, verdicts, .. } = &mut pending;
            let (view, mut changes) = (self.view(), Changes::for_samples(known.floats.len()));
            let mut applier = Applier::new(&directory, &view, &mut changes, &self.metadata);
            [fresh, known].into_iter().for_each(|records| applier.apply(records, verdicts));
            self.metrics.notice_cpu.measure(|| announce(&directory, &changes, &*self.listener));
            self.note_growth(load.fullness(&directory.head, &self.options));
        });
        pending.conclude(&directory)
    }

    /// The writer, once all that it has logged is in the head and has been announced.
    pub fn settled_writer(&self) -> MutexGuard<'_, Writer> {
        let writer = self.writer.lock();
        self.in_flight.wait_for_all();
        writer
    }

    /// Freezes the head and starts the next, and returns before any write has reached that. The
    /// caller has the flusher's turn.
    pub fn freeze(&self) -> Result<MutexGuard<'_, Writer>, DiskError> {
        // This holds a burst back too, which leaves the successor little to catch up on.
        let _turn = self.indexer.take_over();
        let census = self.writer.lock().census(self);
        let successor = census.and_then(Census::successor);
        let mut writer = self.settled_writer();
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

    /// Acts on the size of a head that no batch is on its way into.
    pub fn note_head(&self, writer: &Writer) {
        self.wal_bytes.store(writer.wal_bytes(), Relaxed);
        self.note_fullness(if writer.closed { 0.0 } else { writer.fullness(self) });
    }
}
