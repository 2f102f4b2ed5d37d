//! One metric's segments, and how they are kept from ever being stale.
//!
//! A change cuts the segments that saw its time short before the write is acknowledged. Whoever
//! computes from raw samples, to keep the result, first takes a [`Watch`], and keeps only what
//! lies before the changes that it saw.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};

use super::advisor::Demand;
use super::chunk::{Chunks, LONG_CHUNK};
use super::schedule::{Backlog, Job};
use super::segment::{Draft, Segment};
use super::shape::FINEST_PANE;
use super::sheet::Unusable;
use super::{GridSettings, build};
use crate::bucket::Object;
use crate::model::{Millis, TimeRange};
use crate::store::Change;

/// In a metric's folder, the file that holds its name.
const NAME_FILE: &str = "name";

pub(super) struct Metric {
    pub name: Box<str>,
    root: PathBuf,
    folder: Arc<Path>,
    /// How far before its start a segment has looked.
    reach: Millis,
    /// The bytes of all metrics' segments.
    total_bytes: Arc<AtomicU64>,
    state: Mutex<State>,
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
    /// A name may hold any text, and be longer than a file's.
    pub fn folder(root: &Path, name: &str) -> PathBuf {
        root.join(format!("{:032x}", xxhash_rust::xxh3::xxh3_128(name.as_bytes())))
    }

    pub fn create_folder(root: &Path, name: &str) -> std::io::Result<PathBuf> {
        let folder = Self::folder(root, name);
        if !fs::read(folder.join(NAME_FILE)).is_ok_and(|known| known == name.as_bytes()) {
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(NAME_FILE), name)?;
        }
        Ok(folder)
    }

    /// The metrics that have a folder.
    pub fn names_under(root: &Path) -> impl Iterator<Item = String> {
        fs::read_dir(root).into_iter().flatten().flatten().filter_map(|folder| {
            let name = fs::read_to_string(folder.path().join(NAME_FILE)).ok();
            name.filter(|name| Self::folder(root, name) == folder.path())
        })
    }

    /// Finds the segments that earlier runs left.
    pub fn load(name: &str, settings: &GridSettings, total_bytes: Arc<AtomicU64>) -> Self {
        let (root, reach) = (settings.folder.clone(), build::reach(settings.lookback));
        let folder = Self::folder(&root, name).into();
        let (segments, watches, demand) = Default::default();
        let backlog = Backlog::new(Chunks::at(Millis::now()));
        let state = Mutex::new(State { segments, watches, backlog, demand });
        let metric = Self { name: name.into(), root, folder, reach, total_bytes, state };
        let mut state = metric.state();
        for entry in fs::read_dir(&metric.folder).into_iter().flatten().flatten() {
            match Segment::at(&metric.folder, &entry.path(), settings.bucket.as_ref()) {
                Some(segment) => _ = metric.replace(&mut state, segment.start, Some(segment)),
                None if entry.file_name() == NAME_FILE => {}
                None => remove(&entry.path()),
            }
        }
        // A crash may have left short segments beside the long one that replaced them.
        for start in Vec::from_iter(state.segments.keys().copied()) {
            if let Some(end) = state.segment(start).map(|segment| segment.end) {
                metric.remove_within(&mut state, start, end);
            }
        }
        drop(state);
        metric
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
        let later = TimeRange::new(range.first, range.last + self.reach);
        let outdated = Vec::from_iter(state.segments_in(later).cloned());
        for segment in &outdated {
            let end = end_before(range);
            let shortened = (end > segment.start).then(|| segment.reclaim(end, segment.object()));
            self.replace(&mut state, segment.start, shortened.and_then(Result::ok));
            state.backlog.outdated(segment.start, end.max(segment.start), now);
        }
        if !outdated.is_empty() {
            self.sync();
        }
    }

    /// Stores what is still right of a draft for which raw samples were read under `watch`.
    pub fn install(&self, draft: &Draft, watch: &Watch) -> std::io::Result<()> {
        let (start, file) =
            (draft.directory.claimed, draft.write(|| Self::create_folder(&self.root, &self.name))?);
        let mut state = self.state();
        let end = self.unchanged_until(&state, start, draft.directory.end, watch);
        let file = file.filter(|_| end > start);
        let segment = file.map(|file| self.claim(file.path(), start, end)).transpose()?;
        if self.replace(&mut state, start, segment) | self.remove_within(&mut state, start, end) {
            self.sync();
        }
        Ok(())
    }

    fn claim(&self, file: &Path, start: Millis, end: Millis) -> std::io::Result<Segment> {
        Segment::claim(&self.folder, file, (start, end), None)
    }

    /// Removes the segments that start between these times, and says whether there were any.
    fn remove_within(&self, state: &mut State, start: Millis, end: Millis) -> bool {
        let later = state.segments.range(start + Millis(1)..).map(|(&start, _)| start);
        let within = Vec::from_iter(later.take_while(|&start| start < end));
        within.into_iter().fold(false, |any, start| self.replace(state, start, None) | any)
    }

    /// Tells the schedule that a job is over, whether or not it stored anything.
    pub fn built(&self, job: Job, began: Instant, watch: &Watch) {
        let mut state = self.state();
        let end = self.unchanged_until(&state, job.chunk, job.end, watch);
        state.backlog.built(job.chunk, end, began, Instant::now());
    }

    /// How much of what was computed for `(start, end]` under `watch` is still right.
    fn unchanged_until(&self, state: &State, start: Millis, end: Millis, watch: &Watch) -> Millis {
        let changed = state.watches[watch.place].unwrap_or(TimeRange::ALL);
        let is_outdated = changed.overlaps(TimeRange::new(start - self.reach, end));
        if is_outdated { end_before(changed).max(start) } else { end }
    }

    /// Puts a draft with fewer sheets in a segment's place, unless that has changed meanwhile.
    pub fn thin(&self, segment: &Arc<Segment>, draft: &Draft) -> std::io::Result<()> {
        let file = draft.write(|| Self::create_folder(&self.root, &self.name))?;
        let mut state = self.state();
        if state.holds(segment) {
            let thinner = file.map(|file| self.claim(file.path(), segment.start, segment.end));
            let thinner = thinner.transpose()?;
            if self.replace(&mut state, segment.start, thinner) {
                self.sync();
            }
        }
        Ok(())
    }

    /// Notes that a bucket has a segment's file, and says whether that has not changed meanwhile.
    pub fn note_upload(&self, segment: &Arc<Segment>, object: Object) -> bool {
        let mut state = self.state();
        let claim = || segment.reclaim(segment.end, Some(object)).ok();
        let Some(uploaded) = state.holds(segment).then(claim).flatten() else { return false };
        self.replace(&mut state, segment.start, Some(uploaded));
        true
    }

    /// Drops the local bytes of an uploaded segment.
    pub fn evict(&self, segment: &Arc<Segment>) -> std::io::Result<()> {
        let mut state = self.state();
        if state.holds(segment) {
            Segment::create_hollow(&segment.path(), segment.length)?;
            let hollow = segment.reclaim(segment.end, segment.object())?;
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
            self.sync();
            state.backlog.outdated(segment.start, segment.start, Instant::now());
        }
    }

    /// Says whether that removed a file.
    fn replace(&self, state: &mut State, start: Millis, new: Option<Segment>) -> bool {
        let new = new.map(Arc::new);
        let old = match &new {
            Some(new) => state.segments.insert(start, new.clone()),
            None => state.segments.remove(&start),
        };
        self.total_bytes.fetch_add(new.as_ref().map_or(0, |new| new.bytes()), Relaxed);
        self.total_bytes.fetch_sub(old.as_ref().map_or(0, |old| old.bytes()), Relaxed);
        let old = old.filter(|old| new.is_none_or(|new| new.path() != old.path()));
        old.inspect(|old| remove(&old.path())).is_some()
    }

    /// A claim that was taken back must not return after a power cut.
    fn sync(&self) {
        match File::open(&self.folder).and_then(|folder| folder.sync_all()) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                tracing::error!(folder = ?self.folder, %error, "cannot sync a folder of grids");
            }
            _ => {}
        }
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

    fn holds(&self, segment: &Arc<Segment>) -> bool {
        self.segment(segment.start).is_some_and(|current| Arc::ptr_eq(current, segment))
    }
}

/// The last end of a pane that a change leaves alone.
fn end_before(changed: TimeRange) -> Millis {
    (changed.first - Millis(1)).floor(FINEST_PANE)
}

fn remove(file: &Path) {
    match fs::remove_file(file) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            tracing::error!(?file, %error, "cannot remove an outdated grid");
        }
        _ => {}
    }
}

/// Collects the changes to a metric until it is dropped.
pub(super) struct Watch {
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
