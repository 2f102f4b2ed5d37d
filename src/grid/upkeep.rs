//! The background work: finding what grids lack, building it, and keeping within the budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Grids;
use super::advisor::Origin;
use super::build::{self, BuildError, Order, Room, faded};
use super::chunk::Chunks;
use super::metric::Metric;
use super::schedule::{Clocks, Job};
use super::segment::{Contents, Draft, Segment, SheetEntry, Unusable};
use crate::model::{Cancel, METRIC_NAME, Matcher, Millis, TimeRange};
use crate::store::Store;

/// However little raw data there is, summaries may take this much.
const LEAST_LIMIT: u64 = 16 << 20;
/// A store of at most so many bytes gets every grid that there is spare room for.
const SMALL_STORE: u64 = 32 << 20;
/// Trimming goes this far below the limit, so that it is not needed after every build.
const TRIMMED_SHARE: f64 = 0.9;
/// Below this share of the limit, sheets like those that were trimmed are admitted again.
const RELAXED_SHARE: f64 = 0.7;
/// A build that is due this soon counts as pending.
const IMMINENT: Duration = Duration::from_secs(20);

/// Only one thread at a time does upkeep.
#[derive(Default)]
pub(super) struct Upkeep {
    has_listed_metrics: bool,
    /// The worth of the best sheet that was trimmed.
    floor: f64,
}

impl Grids {
    /// Does all that is due, and says when more will be if nothing is written.
    pub fn work(&self, store: &Store, cancel: &Cancel) -> Option<Instant> {
        self.upkeep(store, cancel, false)
    }

    /// Builds every pane that has a sample.
    pub fn settle(&self, store: &Store) {
        self.upkeep(store, &Cancel::default(), true);
    }

    /// Drops what no longer fits beside the raw data.
    pub fn trim(&self, store: &Store) {
        self.keep_within_limit(store, &mut self.upkeep.lock());
    }

    fn upkeep(&self, store: &Store, cancel: &Cancel, is_settling: bool) -> Option<Instant> {
        let mut upkeep = self.upkeep.lock();
        let events = self.events.load(Relaxed);
        if !std::mem::replace(&mut upkeep.has_listed_metrics, true) {
            self.list_metrics(store);
        }
        let (mut next, mut pending) = (None::<Instant>, 0);
        for metric in self.metrics() {
            metric.state().backlog.age(Chunks::at(Millis::now()));
            self.survey(store, &metric, &upkeep, cancel);
            for job in self.jobs(store, &metric, is_settling).into_iter().rev() {
                if job.due <= Instant::now() {
                    // Both take memory for each series, and only the flush can hold writes up.
                    store.wait_for_flush();
                }
                cancel.check().ok()?;
                // Writes may have come since the list was made.
                let is_due = |job: &Job| job.due <= Instant::now();
                if let Some(job) = self.job(store, &metric, job.chunk, is_settling).filter(is_due) {
                    self.run(store, &metric, job, &upkeep, cancel);
                    self.keep_within_limit(store, &mut upkeep);
                }
            }
            for job in self.jobs(store, &metric, false) {
                next = Some(next.map_or(job.due, |next| next.min(job.due)));
                pending += usize::from(job.due < Instant::now() + IMMINENT);
            }
            if metric.state().demand.forget_unused(Instant::now()) {
                self.drop_forgotten(&metric);
            }
        }
        self.keep_within_limit(store, &mut upkeep);
        self.gauges.pending.store(pending as u64, Relaxed);
        self.gauges.events_handled.store(events, Relaxed);
        next
    }

    fn list_metrics(&self, store: &Store) {
        self.load_folders();
        // Old samples are not fetched from a bucket for grids that nobody has asked for.
        let times = store.times_at_hand();
        match store.label_values(METRIC_NAME, &[], times, None) {
            Ok(names) => {
                names
                    .iter()
                    .for_each(|name| self.metric_or_new(name).state().backlog.survey(times));
            }
            Err(error) => tracing::warn!(%error, "cannot list the metrics that need grids"),
        }
    }

    fn clocks(&self, store: &Store, is_settling: bool) -> Clocks {
        let (last_write, lookback) = (self.last_write(), self.options.lookback);
        let (now, wall, unflushed) = (Instant::now(), Millis::now(), store.unflushed_range());
        Clocks { now, wall, last_write, lookback, unflushed, is_settling }
    }

    fn jobs(&self, store: &Store, metric: &Metric, is_settling: bool) -> Vec<Job> {
        let (clocks, mut state) = (self.clocks(store, is_settling), metric.state());
        let is_watched = state.demand.is_watched(clocks.now);
        state.backlog.jobs(clocks, is_watched)
    }

    fn job(&self, store: &Store, metric: &Metric, chunk: Millis, is_settling: bool) -> Option<Job> {
        let (clocks, state) = (self.clocks(store, is_settling), metric.state());
        state.backlog.job(chunk, clocks, state.demand.is_watched(clocks.now))
    }

    /// Finds the chunks that have samples and lack grids, by halving, as most may have none.
    fn survey(&self, store: &Store, metric: &Metric, upkeep: &Upkeep, cancel: &Cancel) {
        let Some(range) = metric.state().backlog.unsurveyed.take() else { return };
        let plausible = TimeRange::new(Millis(i64::MIN / 4), Millis(i64::MAX / 4));
        let stored = store.time_range().intersection(plausible);
        if !range.overlaps(stored) {
            return;
        }
        metric.state().backlog.seen_before(stored.last, Instant::now());
        let (range, wishes) = (range.intersection(stored), metric.state().demand.wishes());
        let matchers = [Matcher::equal(METRIC_NAME, &metric.name)];
        let fewest = if wishes.is_empty() { self.room(store, upkeep).fewest_samples() } else { 1 };
        let layout = metric.state().backlog.layout;
        let mut stretches = layout.around(range);
        while let Some((start, end)) = stretches.pop().filter(|_| cancel.check().is_ok()) {
            let width = layout.width(start);
            let (times, chunks) = (TimeRange::window(end, end - start), (end - start).0 / width.0);
            let is_full = |segment: &&Arc<Segment>| segment.end == segment.start + width;
            let full = metric.state().segments_in(times).filter(is_full).count();
            if wishes.is_empty() && full as i64 == chunks
                || store.estimate(&matchers, times).samples < fewest
            {
                continue;
            } else if chunks > 1 {
                let middle = start + width * (chunks / 2);
                stretches.extend([(start, middle), (middle, end)]);
                continue;
            }
            let segment = metric.state().segment(start).cloned();
            let contents = segment.as_ref().and_then(|segment| segment.contents().ok());
            let built_until =
                segment.filter(|_| contents.is_some()).map_or(start, |segment| segment.end);
            let is_unmet = |(wish, _): &(_, Origin)| {
                !contents.as_ref().is_some_and(|c| c.directory.has_weighed(wish))
            };
            metric.state().backlog.found(
                start,
                built_until,
                wishes.iter().any(is_unmet),
                Instant::now(),
            );
        }
    }

    fn run(&self, store: &Store, metric: &Arc<Metric>, job: Job, upkeep: &Upkeep, cancel: &Cancel) {
        let (began, watch) = (Instant::now(), metric.watch());
        let wishes = metric.state().demand.wishes();
        let order = Order {
            metric: &metric.name,
            start: job.chunk,
            end: job.end,
            lookback: self.options.lookback,
            wishes: &wishes,
            room: self.room(store, upkeep),
        };
        let built = build::build(store, &order, cancel)
            .and_then(|draft| Ok(metric.install(&draft, &watch)?));
        if let Err(error @ (BuildError::Read(_) | BuildError::Write(_))) = built {
            tracing::warn!(metric = ?metric.name, %error, "cannot build grids; raw samples answer instead");
        }
        metric.built(job, began, &watch);
        self.gauges.builds.fetch_add(1, Relaxed);
        self.gauges.build_micros.fetch_add(began.elapsed().as_micros() as u64, Relaxed);
    }

    /// The bytes that files may take, which leaves the rest to learned panels.
    fn file_limit(&self, store: &Store) -> u64 {
        let limit = LEAST_LIMIT.max((store.bytes() as f64 * self.options.max_share) as u64);
        self.panels.set_limit(limit / 4);
        limit - self.panels.bytes().min(limit / 4)
    }

    fn room(&self, store: &Store, upkeep: &Upkeep) -> Room {
        let limit = self.file_limit(store);
        let free = limit.saturating_sub(self.file_bytes.load(Relaxed));
        Room {
            limit,
            free,
            floor: upkeep.floor,
            is_ample: store.bytes() <= SMALL_STORE,
            now: Millis::now(),
        }
    }

    fn keep_within_limit(&self, store: &Store, upkeep: &mut Upkeep) {
        let (limit, used) = (self.file_limit(store) as f64, self.file_bytes.load(Relaxed) as f64);
        if used < limit * RELAXED_SHARE {
            upkeep.floor = 0.0;
        } else if used > limit {
            let (metrics, now) = (self.metrics(), Millis::now());
            let mut sheets = Vec::new();
            for metric in &metrics {
                for_each_segment(metric, |segment, contents| {
                    let share =
                        segment.bytes() as f64 / contents.directory.sheet_bytes().max(1) as f64;
                    let rated = |sheet: &SheetEntry| {
                        (worth(metric, contents, sheet, now), f64::from(sheet.length) * share)
                    };
                    sheets.extend(contents.directory.sheets.iter().map(rated));
                    Ok(())
                });
            }
            sheets.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let mut excess = used - limit * TRIMMED_SHARE;
            let last_to_go = sheets.iter().find(|(_, bytes)| {
                excess -= bytes;
                excess <= 0.0
            });
            upkeep.floor = last_to_go.or(sheets.last()).map_or(0.0, |&(worth, _)| worth);
            for metric in &metrics {
                thin(metric, |contents, sheet| worth(metric, contents, sheet, now) > upkeep.floor);
            }
        }
    }

    /// Drops the sheets that were built only for wishes that have been forgotten.
    fn drop_forgotten(&self, metric: &Metric) {
        thin(metric, |contents, sheet| {
            let origin = metric.state().demand.origin(&sheet.shape, &contents.directory.names);
            sheet.is_default || origin != Origin::Default
        });
    }
}

/// A sheet that has served a query counts as learned.
fn worth(metric: &Metric, contents: &Contents, sheet: &SheetEntry, now: Millis) -> f64 {
    let demand = &metric.state().demand;
    let served = demand.uses(&sheet.shape).map_or(Origin::Default, |_| Origin::Learned);
    let origin = demand.origin(&sheet.shape, &contents.directory.names).max(served);
    faded(sheet.worth * origin.weight(), &sheet.shape, contents.directory.end, now)
}

/// Rewrites the segments that have sheets which are not to be kept.
fn thin(metric: &Metric, keeps: impl Fn(&Contents, &SheetEntry) -> bool) {
    for_each_segment(metric, |segment, contents| {
        let kept =
            Vec::from_iter(contents.directory.sheets.iter().filter(|sheet| keeps(contents, sheet)));
        if kept.len() < contents.directory.sheets.len() {
            let mut draft = Draft::new(contents.directory.clone());
            for sheet in kept {
                draft.push(sheet.clone(), segment.sheet_bytes(contents, sheet)?);
            }
            metric.thin(segment, &draft)?;
        }
        Ok(())
    });
}

/// A segment that fails is rebuilt.
pub(super) fn for_each_segment(
    metric: &Metric,
    mut visit: impl FnMut(&Arc<Segment>, &Contents) -> Result<(), Unusable>,
) {
    let segments = metric.segments(TimeRange::ALL);
    Segment::fetch_directories(&segments);
    for segment in segments {
        if let Err(cause) = segment.contents().and_then(|contents| visit(&segment, &contents)) {
            metric.discard(&segment, &cause);
        }
    }
}
