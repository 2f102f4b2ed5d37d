//! The background work: finding what grids lack, and building it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::time::{Duration, Instant};

use super::Grids;
use super::advisor::Origin;
use super::budget::Floor;
use super::build::{self, BuildError, Order};
use super::chunk::{Chunks, SHORT_CHUNK};
use super::metric::Metric;
use super::schedule::{Clocks, Job};
use super::segment::Segment;
use super::shape::Wish;
use crate::model::clock;
use crate::model::{Cancel, METRIC_NAME, Matcher, Millis, Steps, TimeRange};
use crate::store::{Estimate, Store};

/// So many series are short-lived if they have fewer samples each in a day.
const MANY_SERIES: u64 = 10_000;
const LONG_LIFE: u64 = 1000;
/// A build that is due this soon counts as pending.
const IMMINENT: Duration = Duration::from_secs(20);

/// A crash costs the grids that were built since the vouchers were last saved.
const SAVED_EVERY: Duration = Duration::from_secs(10);

/// Every metric is looked at this often, for what time alone brings about.
const REVIEWED_EVERY: Duration = Duration::from_secs(5 * 60);

/// Only one thread at a time does upkeep.
#[derive(Default)]
pub(super) struct Upkeep {
    has_swept: bool,
    last_save: Option<Instant>,
    floor: Floor,
    last_review: Option<Instant>,
    agenda: Agenda,
}

/// When each metric's next build is due.
#[derive(Default)]
struct Agenda {
    by_time: BTreeSet<(Instant, Box<str>)>,
    by_metric: foldhash::HashMap<Box<str>, Instant>,
}

impl Agenda {
    fn set(&mut self, metric: &str, due: Option<Instant>) {
        if let Some((name, old)) = self.by_metric.remove_entry(metric) {
            self.by_time.remove(&(old, name));
        }
        self.by_time.extend(due.map(|due| (due, metric.into())));
        self.by_metric.extend(due.map(|due| (metric.into(), due)));
    }

    fn until(&self, time: Instant) -> impl Iterator<Item = &str> {
        self.by_time.iter().take_while(move |(due, _)| *due <= time).map(|(_, name)| &**name)
    }
}

impl Grids {
    /// Does all that is due, and says when more will be if nothing is written.
    pub fn work(&self, store: &Store, cancel: &Cancel) -> Option<Instant> {
        self.upkeep(store, cancel, false)
    }

    /// Builds every pane that has a sample.
    pub fn settle(&self, store: &Store, cancel: &Cancel) {
        self.upkeep(store, cancel, true);
        self.save_vouchers();
    }

    /// Drops what no longer fits beside the raw data.
    pub fn trim(&self, store: &Store) {
        self.trim_recordings(store);
        self.keep_within_limit(store, &mut self.upkeep.lock().floor);
        self.save_vouchers();
    }

    fn save_vouchers(&self) {
        if let Some(Err(error)) = self.shelf.load_full().map(|shelf| shelf.vouchers.save()) {
            tracing::warn!(%error, "the newest grids may have to be built again after a restart");
        }
    }

    fn upkeep(&self, store: &Store, cancel: &Cancel, is_settling: bool) -> Option<Instant> {
        let mut upkeep = self.upkeep.lock();
        let events = self.events.load(SeqCst);
        if !std::mem::replace(&mut upkeep.has_swept, true) {
            self.load_metrics();
            let metrics = self.metrics();
            self.shelf
                .load()
                .iter()
                .for_each(|own| own.sweep(metrics.iter().map(|own| &*own.name)));
        }
        let fewest = self.room(store, upkeep.floor).fewest_samples();
        self.small.lock().enough = fewest;
        let is_listed = self.needs_listing.swap(false, Relaxed);
        if is_listed {
            self.list_metrics(store, fewest);
        }
        for metric in self.metrics_to_visit(&mut upkeep, is_settling || is_listed) {
            metric.state().backlog.age(Chunks::at(Millis::now()));
            self.survey(store, &metric, &upkeep, cancel);
            for job in self.jobs(store, &metric, is_settling).into_iter().rev() {
                if job.due <= clock::instant() {
                    // Both take memory for each series, and only the flush can hold writes up.
                    store.wait_for_flush();
                }
                if cancel.check().is_err() {
                    // The other metrics have lost their turn.
                    upkeep.last_review = None;
                    return None;
                }
                // Writes may have come since the list was made.
                let is_due = |job: &Job| job.due <= clock::instant();
                if let Some(job) = self.job(store, &metric, job.chunk, is_settling).filter(is_due) {
                    self.run(store, &metric, job, &upkeep, cancel);
                    self.keep_within_limit(store, &mut upkeep.floor);
                }
            }
            let due = self.jobs(store, &metric, false).iter().map(|job| job.due).min();
            upkeep.agenda.set(&metric.name, due);
            if metric.state().demand.forget_unused(Millis::now()) {
                self.drop_forgotten(&metric);
            }
            self.retire_if_idle(store, metric);
        }
        self.keep_within_limit(store, &mut upkeep.floor);
        if upkeep.last_save.is_none_or(|last| clock::since(last) >= SAVED_EVERY) {
            self.save_vouchers();
            upkeep.last_save = Some(clock::instant());
        }
        let pending = upkeep.agenda.until(clock::instant() + IMMINENT).count();
        self.gauges.pending.store(pending as u64, Relaxed);
        self.gauges.events_handled.store(events, SeqCst);
        upkeep.agenda.by_time.first().map(|(due, _)| *due)
    }

    /// Those that have changed or have a build due, and now and then all.
    fn metrics_to_visit(&self, upkeep: &mut Upkeep, wants_all: bool) -> Vec<Arc<Metric>> {
        let (now, mut metrics) = (clock::instant(), std::mem::take(&mut *self.stirred.lock()));
        metrics.iter().for_each(|metric| _ = metric.is_stirred.swap(false, AcqRel));
        if wants_all || upkeep.last_review.is_none_or(|last| now >= last + REVIEWED_EVERY) {
            (upkeep.last_review, upkeep.agenda) = (Some(now), Agenda::default());
            return self.metrics();
        }
        metrics.extend(upkeep.agenda.until(now).filter_map(|name| self.metric(name)));
        metrics.sort_unstable_by_key(Arc::as_ptr);
        metrics.dedup_by_key(|metric| Arc::as_ptr(metric));
        metrics
    }

    /// Has the metrics surveyed that may have enough samples for a segment.
    fn list_metrics(&self, store: &Store, fewest: u64) {
        // Old samples are not fetched from a bucket for grids that nobody has asked for.
        let times = store.times_at_hand();
        let names = store.label_values(METRIC_NAME, &[], times, None).unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot list the metrics that need grids");
            Vec::new()
        });
        for name in names {
            let metric = self.metric(&name).or_else(|| {
                let samples = store.estimate(&[Matcher::equal(METRIC_NAME, &name)], times).samples;
                (samples >= fewest).then(|| self.metric_or_new(&name))?
            });
            metric.inspect(|metric| metric.state().backlog.survey(times));
        }
    }

    /// Forgets a metric that has nothing to keep, so that a name does not cost memory for ever.
    fn retire_if_idle(&self, store: &Store, metric: Arc<Metric>) {
        let (is_idle, is_asked_for) = {
            let state = metric.state();
            (state.is_idle(), state.demand.is_asked_for())
        };
        let matchers = || [Matcher::equal(METRIC_NAME, &metric.name)];
        if !is_idle || is_asked_for && store.estimate(&matchers(), TimeRange::ALL).series > 0 {
            return;
        }
        let mut metrics = self.metrics.write();
        // Any holder but the map and this call is a watch, or is about to change it.
        if Arc::strong_count(&metric) == 2 && metric.state().is_idle() {
            metrics.remove(&metric.name);
            metric.retire();
        }
    }

    fn clocks(&self, store: &Store, is_settling: bool) -> Clocks {
        let (last_write, lookback) = (self.last_write(), self.options.lookback);
        let (now, wall, unflushed) = (clock::instant(), Millis::now(), store.unflushed_range());
        Clocks { now, wall, last_write, lookback, unflushed, is_settling }
    }

    fn jobs(&self, store: &Store, metric: &Metric, is_settling: bool) -> Vec<Job> {
        let (clocks, mut state) = (self.clocks(store, is_settling), metric.state());
        let is_watched = state.demand.is_watched(clocks.wall);
        state.backlog.jobs(clocks, is_watched)
    }

    fn job(&self, store: &Store, metric: &Metric, chunk: Millis, is_settling: bool) -> Option<Job> {
        let (clocks, state) = (self.clocks(store, is_settling), metric.state());
        state.backlog.job(chunk, clocks, state.demand.is_watched(clocks.wall))
    }

    /// Finds the chunks that have samples and lack grids, by halving, as most may have none.
    fn survey(&self, store: &Store, metric: &Metric, upkeep: &Upkeep, cancel: &Cancel) {
        let Some(range) = metric.state().backlog.unsurveyed.take() else { return };
        let plausible = TimeRange::new(Millis(i64::MIN / 4), Millis(i64::MAX / 4));
        let stored = store.time_range().intersection(plausible);
        if !range.overlaps(stored) {
            return;
        }
        metric.state().backlog.seen_before(stored.last, clock::instant());
        let (range, wishes) = (range.intersection(stored), metric.state().demand.wishes());
        let matchers = [Matcher::equal(METRIC_NAME, &metric.name)];
        let fewest =
            if wishes.is_empty() { self.room(store, upkeep.floor).fewest_samples() } else { 1 };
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
            let (built_until, lacks_a_wish) = state_of(metric, start, &wishes);
            metric.state().backlog.found(start, built_until, lacks_a_wish, clock::instant());
        }
    }

    fn run(&self, store: &Store, metric: &Arc<Metric>, job: Job, upkeep: &Upkeep, cancel: &Cancel) {
        let (began, timer, watch) = (clock::instant(), Instant::now(), metric.watch());
        let wishes = metric.state().demand.wishes();
        let built = pieces(store, metric, job, &wishes).into_iter().try_for_each(|(start, end)| {
            let (lookback, room) = (self.options.lookback, self.room(store, upkeep.floor));
            let order = Order { metric: &metric.name, start, end, lookback, wishes: &wishes, room };
            Ok(metric.install(&build::build(store, &order, cancel)?, &watch)?)
        });
        if let Err(error @ (BuildError::Read(_) | BuildError::Write(_))) = built {
            tracing::warn!(metric = ?metric.name, %error, "cannot build grids; raw samples answer instead");
        }
        metric.built(job, began, &watch);
        self.gauges.builds.fetch_add(1, Relaxed);
        self.gauges.build_micros.fetch_add(timer.elapsed().as_micros() as u64, Relaxed);
    }
}

/// How far the segment at `start` reaches, and whether it has yet to weigh one of the wishes.
fn state_of(metric: &Metric, start: Millis, wishes: &[(Wish, Origin)]) -> (Millis, bool) {
    let segment = metric.state().segment(start).cloned();
    match segment.and_then(|segment| Some((segment.end, segment.contents().ok()?))) {
        Some((end, own)) => (end, wishes.iter().any(|(wish, _)| !own.directory.has_weighed(wish))),
        None => (start, !wishes.is_empty()),
    }
}

/// The start and end of each segment that a job builds. A day of many short-lived series stays in
/// short pieces, as a build takes memory and time for every series that it sees.
fn pieces(
    store: &Store,
    metric: &Metric,
    job: Job,
    wishes: &[(Wish, Origin)],
) -> Vec<(Millis, Millis)> {
    let length = job.end - job.chunk;
    let has_short_lives = || {
        let matchers = [Matcher::equal(METRIC_NAME, &metric.name)];
        let Estimate { series, samples } =
            store.estimate(&matchers, TimeRange::window(job.end, length));
        series >= MANY_SERIES && samples < series * LONG_LIFE
    };
    if length <= SHORT_CHUNK || !has_short_lives() {
        return vec![(job.chunk, job.end)];
    }
    let starts = Steps::between(job.chunk, job.end - Millis(1), SHORT_CHUNK).times();
    let pieces = starts.map(|start| (start, job.end.min(start + SHORT_CHUNK)));
    pieces.filter(|&(start, end)| state_of(metric, start, wishes) != (end, false)).collect()
}
