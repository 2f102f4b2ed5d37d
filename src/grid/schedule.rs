//! When each of a metric's chunks is built, and how far.
//!
//! This decides only speed and cost. A pane that is closed too early is cut off by the next write.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::chunk::{Chunks, LONG_CHUNK, SHORT_CHUNK};
use super::shape::{FINEST_PANE, HORIZON};
use crate::model::{Millis, TimeRange};

/// Senders batch for a few seconds and scrapes are staggered, so most series have passed a pane
/// once some series is this far beyond it.
pub(super) const STRAGGLING: Millis = Millis::minutes(1);
/// A chunk is built once, as it closes. Only while its grids are in use is it also built before
/// that, whenever so much is missing.
const LAG_WHILE_QUERIED: Millis = Millis::minutes(5);
/// After so long without a write, a burst has ended.
const QUIET: Duration = Duration::from_millis(300);
/// No build waits longer for writes to pause.
const PATIENCE: Duration = Duration::from_secs(60);
/// A sender that lags outdates a chunk with every scrape. So each time that late samples undo a
/// build, the next waits for a longer pause in them, but no longer than the last of these.
const REPAIR_PAUSES: [Duration; 3] = [QUIET, Duration::from_secs(5), Duration::from_secs(90)];
const LONGEST_DISREPAIR: Duration = Duration::from_secs(30 * 60);
/// A chunk that is outdated again and again takes at most a tenth of a core.
const REST_PER_BUILD: u32 = 10;
/// A build that gave way to other work took long without costing much. For a short chunk.
const LONGEST_REST: Duration = Duration::from_secs(10);
/// Samples that arrive this many times faster than the clock runs are a backfill.
const BACKFILL_SPEED: i64 = 4;
/// A write that spans more time is surveyed, since most of its chunks may be empty.
const LONGEST_MARKED: Millis = Millis::days(2);

/// What a metric's grids lack.
pub(super) struct Backlog {
    pub layout: Chunks,
    /// The newest sample's time, and when the last write came.
    last_write: Option<(Millis, Instant)>,
    chunks: BTreeMap<Millis, Chunk>,
    /// Times at which there may be samples that no segment holds.
    pub unsurveyed: Option<TimeRange>,
}

struct Chunk {
    built_until: Millis,
    /// How far the last build went.
    reached: Millis,
    /// Since when it has lacked something, and when it last changed.
    lacking: Option<(Instant, Instant)>,
    /// Whether the grids that are wished for have changed.
    is_wished: bool,
    /// When the last build ended, and how long it took.
    last_build: Option<(Instant, Duration)>,
    /// How many builds late samples have undone, and when the last such samples came.
    undone: Option<(usize, Instant)>,
}

/// What the schedule goes by, besides the metric's own writes.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    pub now: Instant,
    pub wall: Millis,
    /// To any metric.
    pub last_write: Instant,
    pub lookback: Millis,
    pub unflushed: TimeRange,
    /// Whether to build all that has samples, and now.
    pub is_settling: bool,
}

/// Building the chunk that starts at `chunk` up to `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Job {
    pub due: Instant,
    pub chunk: Millis,
    pub end: Millis,
}

impl Backlog {
    pub fn new(layout: Chunks) -> Self {
        Self { layout, last_write: None, chunks: BTreeMap::new(), unsurveyed: None }
    }

    /// Has the days that have become one chunk built as such.
    pub fn age(&mut self, layout: Chunks) {
        let lengthened = layout.lengthened_since(self.layout);
        if !lengthened.is_empty() {
            self.layout = layout;
            self.chunks.retain(|&start, _| !lengthened.contains(start + Millis(1)));
            self.survey(lengthened);
        }
    }

    pub fn written(&mut self, range: TimeRange, now: Instant) {
        self.last_write =
            Some((self.newest().map_or(range.last, |newest| newest.max(range.last)), now));
        if range.last - range.first > LONGEST_MARKED || range.first < Millis::MIN + LONG_CHUNK * 2 {
            return self.survey(range);
        }
        let mut chunk = self.layout.of(range.first);
        while chunk < range.last {
            self.outdated(chunk, (range.first - Millis(1)).floor(FINEST_PANE).max(chunk), now);
            chunk = self.layout.end(chunk);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.unsurveyed.is_none()
    }

    pub fn newest(&self) -> Option<Millis> {
        self.last_write.map(|(newest, _)| newest)
    }

    /// Earlier runs may have written samples up to this time.
    pub fn seen_before(&mut self, time: Millis, now: Instant) {
        let (newest, written) = self.last_write.unwrap_or((time, now));
        self.last_write = Some((newest.max(time), written));
    }

    pub fn survey(&mut self, range: TimeRange) {
        self.unsurveyed = Some(self.unsurveyed.unwrap_or(range).hull(range));
    }

    /// What was built from `start` on is right only up to `end`.
    pub fn outdated(&mut self, start: Millis, end: Millis, now: Instant) {
        let chunk = self.lacks(self.layout.of(start + Millis(1)), now);
        if let Some((built, _)) = chunk.last_build {
            // Stragglers only move the end of the newest pane.
            let is_undone = end < chunk.built_until - STRAGGLING * 2;
            chunk.undone = match chunk.undone {
                Some((count, last)) if last >= built => {
                    Some((count, if end < chunk.reached - STRAGGLING * 2 { now } else { last }))
                }
                known if is_undone => Some((known.map_or(1, |(count, _)| count + 1), now)),
                known => known,
            };
        }
        chunk.built_until = chunk.built_until.min(end);
    }

    /// A survey has found samples in a chunk whose segment reaches to `end`.
    pub fn found(&mut self, start: Millis, end: Millis, lacks_a_wish: bool, now: Instant) {
        // A build that had no room for anything has left no segment to say so.
        let was_refused = |chunk: &Chunk| chunk.last_build.is_some() && chunk.built_until > end;
        if !self.chunks.get(&start).is_some_and(was_refused)
            && (lacks_a_wish || end < self.last_pane_end(start))
        {
            // Being asked for again and again must not put the build off.
            let touched = self.chunks.get(&start).and_then(|chunk| chunk.lacking);
            let chunk = self.lacks(start, touched.map_or(now, |(_, touched)| touched));
            (chunk.built_until, chunk.is_wished) = (end, lacks_a_wish);
        }
    }

    fn lacks(&mut self, start: Millis, now: Instant) -> &mut Chunk {
        let unbuilt = Chunk {
            built_until: start,
            lacking: None,
            is_wished: false,
            last_build: None,
            reached: start,
            undone: None,
        };
        let chunk = self.chunks.entry(start).or_insert(unbuilt);
        chunk.lacking = Some((chunk.lacking.map_or(now, |(since, _)| since), now));
        chunk
    }

    /// Notes that a build, begun at `began`, has left the chunk right up to `end`.
    pub fn built(&mut self, start: Millis, end: Millis, began: Instant, now: Instant) {
        let last = self.last_pane_end(start);
        if let Some(chunk) = self.chunks.get_mut(&start) {
            // What came during the build has marked it again.
            let touched = chunk.lacking.map(|(_, touched)| touched);
            let is_touched = touched.is_some_and(|touched| touched > began);
            chunk.is_wished &= is_touched;
            chunk.lacking = touched.filter(|_| is_touched || end < last).map(|at| (now, at));
            (chunk.built_until, chunk.reached) = (end, end);
            chunk.last_build = Some((now, now - began));
        }
    }

    /// The end of the chunk's last pane that can have a sample.
    fn last_pane_end(&self, chunk: Millis) -> Millis {
        self.last_write
            .map_or(Millis::MAX, |(newest, _)| newest.ceil(FINEST_PANE))
            .min(self.layout.end(chunk))
    }

    /// Every build that will be due if no more writes come.
    pub fn jobs(&mut self, clocks: Clocks, is_queried: bool) -> Vec<Job> {
        let is_recent =
            |chunk: &Chunk| chunk.last_build.is_some_and(|(at, _)| clocks.now < at + PATIENCE);
        self.chunks.retain(|_, chunk| chunk.lacking.is_some() || is_recent(chunk));
        self.chunks.keys().filter_map(|&start| self.job(start, clocks, is_queried)).collect()
    }

    pub fn job(&self, start: Millis, clocks: Clocks, is_queried: bool) -> Option<Job> {
        let chunk = self.chunks.get(&start)?;
        let (since, touched) = chunk.lacking?;
        let (newest, written) = self.last_write.unwrap_or((clocks.wall, since));
        let last = self.last_pane_end(start);
        let passed = (newest.min(clocks.wall) - STRAGGLING).floor(FINEST_PANE).min(last);
        let closed = if newest < clocks.wall - clocks.lookback { last } else { passed };
        let built = if chunk.is_wished { start } else { chunk.built_until };
        let job = |due, end| (end > built).then_some(Job { due, chunk: start, end });
        if clocks.is_settling {
            return job(clocks.now, last);
        }
        let began = chunk.last_build.map_or(since, |(at, _)| at);
        let waited = Millis(written.saturating_duration_since(began).as_millis() as i64);
        let is_backfill = closed - built > FINEST_PANE + waited * BACKFILL_SPEED
            || chunk.last_build.is_none() && closed == last;
        // A build gives way to a busy backfill, and would keep the heads that it reads in memory.
        let is_unflushed = self.layout.width(start) == LONG_CHUNK
            && clocks.unflushed.overlaps(TimeRange::new(start - HORIZON, last));
        let stirred = if is_unflushed { touched.max(clocks.last_write) } else { touched };
        let paused = (stirred + QUIET).min(since + PATIENCE);
        let stopped =
            written + Duration::from_millis(clocks.lookback.0.unsigned_abs()).min(PATIENCE * 10);
        let options = [
            job(paused, passed).filter(|_| passed == self.layout.end(start)),
            job(paused, closed).filter(|_| chunk.is_wished),
            job(since + PATIENCE, passed)
                .filter(|_| is_queried && passed - built >= LAG_WHILE_QUERIED),
            job(touched.max(clocks.last_write) + QUIET, closed).filter(|_| is_backfill),
            job(stopped, last),
        ];
        let soonest = options.into_iter().flatten().min_by_key(|job| job.due)?;
        let longest_rest = LONGEST_REST * (self.layout.width(start).0 / SHORT_CHUNK.0) as u32;
        let rested =
            chunk.last_build.map(|(at, took)| at + (took * REST_PER_BUILD).min(longest_rest));
        let repaired = chunk.undone.filter(|(_, last)| *last >= began).map(|(count, last)| {
            (last + REPAIR_PAUSES[count.min(REPAIR_PAUSES.len()) - 1])
                .min(began + LONGEST_DISREPAIR)
        });
        let due = [rested, repaired].into_iter().flatten().fold(soonest.due, Instant::max);
        Some(Job { due, ..soonest })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOON: Millis = Millis::hours(12);

    fn jobs(backlog: &mut Backlog, wall: Millis, last_write: Instant) -> Vec<Job> {
        let (lookback, unflushed) = (Millis::minutes(5), TimeRange::EMPTY);
        backlog.jobs(
            Clocks { now: last_write, wall, last_write, lookback, unflushed, is_settling: false },
            false,
        )
    }

    #[test]
    fn a_backfill_is_built_to_its_last_sample_once_it_pauses() {
        let (mut backlog, now) = (Backlog::new(Chunks::at(NOON)), Instant::now());
        backlog.written(TimeRange::new(NOON + Millis(1), NOON + Millis::minutes(150)), now);
        let due = now + QUIET;
        let expected = [
            Job { due, chunk: NOON, end: NOON + SHORT_CHUNK },
            Job { due, chunk: NOON + SHORT_CHUNK, end: NOON + Millis::minutes(150) },
        ];
        assert_eq!(jobs(&mut backlog, Millis::days(1), now), expected);
    }

    #[test]
    fn live_data_is_built_as_its_chunk_closes_and_never_to_its_newest_sample() {
        let (mut backlog, began) = (Backlog::new(Chunks::at(NOON)), Instant::now());
        backlog.written(TimeRange::at(NOON + Millis::minutes(2)), began);
        backlog.built(NOON, NOON + Millis::minutes(1), began, began);
        let mut next_job_after = |minutes: u64| {
            let now = began + Duration::from_secs(60 * minutes);
            let wall = NOON + Millis::minutes(2 + minutes as i64);
            backlog.written(TimeRange::at(wall), now);
            let job = jobs(&mut backlog, wall, now)[0];
            (job.due <= now).then_some(job.end)
        };
        assert_eq!(next_job_after(60), None);
        assert_eq!(next_job_after(118), None);
        assert_eq!(next_job_after(121), Some(NOON + SHORT_CHUNK));
    }

    #[test]
    fn a_sender_that_lags_has_a_chunk_rebuilt_a_few_times_and_once_more_when_it_has_passed() {
        let (mut backlog, began) = (Backlog::new(Chunks::at(NOON)), Instant::now());
        let (end, mut builds) = (NOON + SHORT_CHUNK, Vec::new());
        backlog.written(TimeRange::new(NOON + Millis(1), end), began);
        for second in 0..3600 {
            let (now, wall) =
                (began + Duration::from_secs(second), end + Millis::seconds(second as i64));
            if second % 30 == 29 {
                backlog.written(TimeRange::at(wall), now);
                backlog.written(TimeRange::at(wall - Millis::minutes(30)), now);
            }
            let due = jobs(&mut backlog, wall, now - QUIET)
                .into_iter()
                .find(|own| own.chunk == NOON && own.due <= now);
            if let Some(job) = due {
                backlog.built(NOON, job.end, now, now);
                builds.push((second, job.end));
            }
        }
        assert!(builds.len() <= 6, "{builds:?}");
        assert!(
            builds.last().is_some_and(|&(second, built)| second >= 1800 && built == end),
            "{builds:?}"
        );
    }

    #[test]
    fn a_day_that_has_become_one_chunk_is_surveyed_and_built_whole() {
        let (mut backlog, now) = (Backlog::new(Chunks::at(NOON)), Instant::now());
        let (day, wall) = (Millis::days(1), Millis::days(2));
        backlog.written(TimeRange::at(day + NOON), now);
        backlog.age(Chunks::at(wall));
        assert_eq!(backlog.unsurveyed, Some(TimeRange::window(day, day)));
        backlog.outdated(NOON, NOON + Millis::hours(1), now);
        let job = jobs(&mut backlog, wall, now)[0];
        assert_eq!((job.chunk, job.end), (Millis::ZERO, day));
    }

    #[test]
    fn a_write_during_a_build_is_not_forgotten() {
        let (mut backlog, began) = (Backlog::new(Chunks::at(NOON)), Instant::now());
        let (during, after) = (began + QUIET, began + QUIET * 2);
        backlog.written(TimeRange::new(NOON + Millis(1), NOON + SHORT_CHUNK), began);
        backlog.written(TimeRange::at(NOON + Millis::hours(1)), during);
        backlog.built(NOON, NOON + Millis::minutes(59), began, after);
        assert_eq!(jobs(&mut backlog, Millis::days(1), after)[0].end, NOON + SHORT_CHUNK);
    }
}
