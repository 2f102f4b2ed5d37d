//! One metric's segments, and how they are kept from ever being stale.
//!
//! A change cuts the segments that saw its time short before the write is acknowledged. Whoever
//! computes from raw samples, to keep the result, first takes a [`Watch`], and keeps only what
//! lies before the changes that it saw. Across restarts, the store's vouchers say what is left of
//! each segment, so nothing here depends on a file being removed or synced.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::advisor::Demand;
use super::chunk::{Chunks, LONG_CHUNK};
use super::schedule::{Backlog, Job};
use super::segment::{Draft, Segment};
use super::shape::FINEST_PANE;
use super::sheet::Unusable;
use super::shelf::{FileName, Shelf, entries};
use crate::bucket::Object;
use crate::model::clock;
use crate::model::{Millis, TimeRange};
use crate::store::{Change, DiskError, Holder};

pub(super) struct Metric {
    pub name: Box<str>,
    folder: Arc<Path>,
    shelf: Arc<Shelf>,
    state: Mutex<State>,
    /// Whether it is listed for the next round of upkeep.
    pub is_stirred: AtomicBool,
}

pub(super) struct State {
    /// By their starts. None overlaps another.
    segments: BTreeMap<Millis, Arc<Segment>>,
    /// For each watch, all that has changed since it was last asked. Free places are `None`.
    watches: Vec<Option<TimeRange>>,
    pub backlog: Backlog,
    pub demand: Demand,
}

impl Metric {
    /// Finds the segments that the store vouches for, and removes any other file.
    pub fn load(name: &str, shelf: Arc<Shelf>) -> Self {
        let (folder, vouchers) =
            (Arc::from(shelf.folder(name)), shelf.vouchers.of(Holder::Segments, name));
        let vouched = |path: &Path| {
            let file =
                FileName::of(path).filter(|own| own.object.is_none() || shelf.bucket.is_some())?;
            let voucher = vouchers.iter().find(|voucher| voucher.id == file.id)?;
            let end = voucher.seen.last.floor(FINEST_PANE);
            Segment::open(&folder, file, end, &shelf)
                .ok()
                .filter(|_| Chunks::can_hold(file.start, end))
        };
        let mut segments = BTreeMap::new();
        for path in entries(&folder) {
            match vouched(&path).filter(|segment| !segments.contains_key(&segment.start)) {
                Some(segment) => {
                    shelf.bytes.fetch_add(segment.bytes(), Relaxed);
                    segments.insert(segment.start, Arc::new(segment));
                }
                None => shelf.disk().discard(&path),
            }
        }
        let (backlog, (watches, demand)) =
            (Backlog::new(Chunks::at(Millis::now())), Default::default());
        let state = Mutex::new(State { segments, watches, backlog, demand });
        let metric = Self { name: name.into(), folder, shelf, state, is_stirred: false.into() };
        metric.vouch(&metric.state());
        metric
    }

    /// For one that is [idle](State::is_idle), and that nobody else holds.
    pub fn retire(&self) {
        self.shelf.remove_folder(&self.folder);
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Those that hold some time in `range`.
    pub fn segments(&self, range: TimeRange) -> Vec<Arc<Segment>> {
        self.state().segments_in(range).cloned().collect()
    }

    pub fn changed(&self, change: &Change<'_>, now: Instant) {
        let (mut state, range) = (self.state(), change.range);
        state.watches.iter_mut().flatten().for_each(|seen| *seen = seen.hull(range));
        if change.added > 0 {
            state.backlog.written(range, now);
        }
        let later = TimeRange::new(range.first, range.last + self.shelf.reach);
        for segment in Vec::from_iter(state.segments_in(later).cloned()) {
            // What is left of a file may hold the labels of deleted series.
            let end =
                if change.added > 0 { end_before(range).max(segment.start) } else { segment.start };
            self.replace(
                &mut state,
                segment.start,
                (end > segment.start).then(|| segment.until(end)),
            );
            state.backlog.outdated(segment.start, end, now);
        }
    }

    /// Stores what is still right of a draft for which raw samples were read under `watch`.
    pub fn install(&self, draft: &Draft, watch: &Watch) -> Result<(), DiskError> {
        let (start, written) = (draft.directory.claimed, draft.write(&self.folder, &self.shelf)?);
        let mut state = self.state();
        let end = self.unchanged_until(&state, start, draft.directory.end, watch);
        let later = state.segments.range(start + Millis(1)..).map(|(&start, _)| start);
        for within in Vec::from_iter(later.take_while(|&start| start < end)) {
            self.replace(&mut state, within, None);
        }
        self.replace(&mut state, start, written.and_then(|written| self.keep(written, end)));
        Ok(())
    }

    /// A segment that has just been written, up to `end`. With nothing left, its file is removed.
    fn keep(&self, written: Segment, end: Millis) -> Option<Segment> {
        if end <= written.start {
            self.shelf.disk().discard(&written.path());
            return None;
        }
        Some(written.until(end))
    }

    /// Tells the schedule that a job is over, whether or not it stored anything.
    pub fn built(&self, job: Job, began: Instant, watch: &Watch) {
        let mut state = self.state();
        let end = self.unchanged_until(&state, job.chunk, job.end, watch);
        state.backlog.built(job.chunk, end, began, clock::instant());
    }

    /// How much of what was computed for `(start, end]` under `watch` is still right.
    fn unchanged_until(&self, state: &State, start: Millis, end: Millis, watch: &Watch) -> Millis {
        let changed = state.watches[watch.place].unwrap_or(TimeRange::ALL);
        let is_outdated = changed.overlaps(TimeRange::new(start - self.shelf.reach, end));
        if is_outdated { end_before(changed).max(start) } else { end }
    }

    /// Puts a draft with fewer sheets in a segment's place, unless that has changed meanwhile.
    pub fn thin(&self, segment: &Arc<Segment>, draft: &Draft) -> Result<(), DiskError> {
        let written = draft.write(&self.folder, &self.shelf)?;
        let mut state = self.state();
        if state.holds(segment) {
            self.replace(&mut state, segment.start, written.map(|own| own.until(segment.end)));
        } else if let Some(written) = written {
            self.shelf.disk().discard(&written.path());
        }
        Ok(())
    }

    /// Notes that a bucket has a segment's file, and says whether that has not changed meanwhile.
    pub fn note_upload(&self, segment: &Arc<Segment>, object: Object) -> bool {
        let mut state = self.state();
        let file = FileName { object: Some(object.id()), ..segment.file_name() };
        let rename = || {
            self.shelf.disk().rename(&segment.path(), &file.within(&self.folder))?;
            Segment::open(&self.folder, file, segment.end, &self.shelf)
        };
        let Some(Ok(uploaded)) = state.holds(segment).then(rename) else { return false };
        self.replace(&mut state, segment.start, Some(uploaded));
        true
    }

    /// Drops the local bytes of an uploaded segment.
    pub fn evict(&self, segment: &Arc<Segment>) -> Result<(), DiskError> {
        let mut state = self.state();
        if state.holds(segment) {
            self.shelf.write(&segment.path(), [], segment.length)?;
            let hollow =
                Segment::open(&self.folder, segment.file_name(), segment.end, &self.shelf)?;
            self.replace(&mut state, segment.start, Some(hollow));
        }
        Ok(())
    }

    /// Has a segment rebuilt, unless it could not be read only because it has been replaced or
    /// the bucket is out of reach.
    pub fn discard(&self, segment: &Arc<Segment>, cause: &Unusable) {
        let mut state = self.state();
        if state.holds(segment) && !cause.will_pass() {
            tracing::warn!(metric = ?self.name, file = ?segment.path(), %cause, "rebuilding a grid");
            self.replace(&mut state, segment.start, None);
            state.backlog.outdated(segment.start, segment.start, clock::instant());
        }
    }

    fn replace(&self, state: &mut State, start: Millis, new: Option<Segment>) {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => state.segments.insert(start, new.clone()),
            None => state.segments.remove(&start),
        };
        self.vouch(state);
        self.shelf.bytes.fetch_add(new.as_ref().map_or(0, |new| new.bytes()), Relaxed);
        self.shelf.bytes.fetch_sub(old.as_ref().map_or(0, |old| old.bytes()), Relaxed);
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.id != old.id)) {
            self.shelf.disk().discard(&old.path());
        }
    }

    fn vouch(&self, state: &State) {
        let vouchers = state.segments.values().map(|segment| segment.voucher(&self.shelf));
        self.shelf.vouchers.set(&self.name, vouchers.collect());
    }

    pub fn watch(self: &Arc<Self>) -> Watch {
        let watches = &mut self.state().watches;
        let place = watches.iter().position(Option::is_none).unwrap_or_else(|| {
            watches.push(None);
            watches.len() - 1
        });
        watches[place] = Some(TimeRange::EMPTY);
        Watch { metric: self.clone(), place }
    }
}

impl State {
    pub fn segments_in(&self, range: TimeRange) -> impl Iterator<Item = &Arc<Segment>> {
        let first = (range.first.max(Millis::MIN + LONG_CHUNK * 2) - Millis(1)).floor(LONG_CHUNK);
        let near = self.segments.range(first..range.last.max(first)).map(|(_, segment)| segment);
        near.filter(move |segment| range.first <= segment.end)
    }

    pub fn segment(&self, chunk: Millis) -> Option<&Arc<Segment>> {
        self.segments.get(&chunk)
    }

    /// By how much the newest segment is behind the newest sample.
    pub fn lag(&self) -> Millis {
        let ends = self.backlog.newest().zip(self.segments.last_key_value());
        ends.map_or(Millis::ZERO, |(newest, (_, segment))| (newest - segment.end).max(Millis::ZERO))
    }

    /// Whether it has no segment and none to build.
    pub fn is_idle(&self) -> bool {
        self.segments.is_empty() && self.backlog.is_empty() && !self.demand.is_configured()
    }

    fn holds(&self, segment: &Arc<Segment>) -> bool {
        self.segment(segment.start).is_some_and(|current| Arc::ptr_eq(current, segment))
    }
}

/// The last end of a pane that a change leaves alone.
fn end_before(changed: TimeRange) -> Millis {
    (changed.first - Millis(1)).floor(FINEST_PANE)
}

/// Collects the changes to a metric until it is dropped.
pub struct Watch {
    metric: Arc<Metric>,
    place: usize,
}

impl Watch {
    /// The times of the changes so far.
    pub fn seen(&self) -> TimeRange {
        self.metric.state().watches[self.place].unwrap_or(TimeRange::ALL)
    }

    /// [`seen`](Self::seen), after which it starts afresh.
    pub fn take(&self) -> TimeRange {
        self.metric.state().watches[self.place].replace(TimeRange::EMPTY).unwrap_or(TimeRange::ALL)
    }

    /// Another watch of the same metric, which starts now.
    pub fn fresh(&self) -> Self {
        self.metric.watch()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.metric.state().watches[self.place] = None;
    }
}
