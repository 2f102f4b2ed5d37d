//! Computing the steps that recorded grids lack. This decides only speed and cost: a step that is
//! computed too early is cut out by the next write.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::files::Files;
use super::pane::{Cells, Collector, Pane};
use super::policy::Standing;
use super::timeline::{Content, Span};
use super::{Recording, Recordings, State};
use crate::grid::Grids;
use crate::grid::advisor::WATCHED_FOR;
use crate::grid::schedule::STRAGGLING;
use crate::ir::Dag;
use crate::model::clock;
use crate::model::{Cancel, Millis, Steps, TimeRange};
use crate::store::Store;

/// A full pane. Longer ones would have a short query decode much that it does not want.
pub(super) const PANE_STEPS: i64 = 256;
/// A new grid's first pane, which tells what the rest would take.
const TRIAL_STEPS: i64 = 16;
/// Short panes are joined once there are this many where a full one would lie.
const MOST_SHORT_PANES: usize = 5;
/// Opening a series costs as much as many of its samples, so new steps are added only this often.
const USUAL_PERIOD: Duration = Duration::from_secs(20 * 60);
const PERIOD_WHILE_WATCHED: Duration = Duration::from_secs(5 * 60);
/// Nor more often than every so many steps, which leaves raw samples under 1% of a panel.
const STEPS_PER_APPEND: i64 = 4;
/// After so long without a write, a backfill has ended.
const QUIET: Duration = Duration::from_millis(500);
/// After so long, all senders have stopped.
const SILENT: Duration = Duration::from_secs(90);
/// Catching up after each of many bursts takes at most a twentieth of a core.
const REST_PER_WORK: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(15);
/// Then grids are ranked again, so that a new query need not wait for a long build.
const ROUND: Duration = Duration::from_secs(1);
/// While writes are live and nothing new is wanted, rounds are this far apart.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(15);
/// A sender that lags outdates a grid with every scrape. After this many repairs, it has to wait.
const REPAIRS_PER_PERIOD: u8 = 2;
/// How long a refusal or a poor measure stands. The data may have changed by then.
const VERDICT_STANDS: Duration = Duration::from_secs(3600);

/// Why some steps cannot be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Refusal {
    #[error("its values are native histograms")]
    Histograms,
    #[error("its result comes with warnings")]
    Notes,
    #[error("it fails, or takes too much memory or time, without the query's own filters")]
    Failed,
}

/// Runs a query exactly. That is the work of a layer above.
pub type Evaluate<'a> = &'a dyn Fn(&Dag, Steps) -> Result<Cells, Refusal>;

/// Only one thread at a time does upkeep.
#[derive(Default)]
pub(super) struct Upkeep {
    pub files: Files,
    /// When the last catching up after a pause of writes may be followed by another.
    rested: Option<Instant>,
    events_handled: u64,
    /// When the last round began, unless it left work undone.
    last_round: Option<Instant>,
}

/// A *pass* fills a grid's gaps from the newest to the oldest, each once.
#[derive(Default)]
pub(super) struct Schedule {
    /// The step that the pass under way has come down to.
    reached: Option<Millis>,
    /// When the last one ended, unless the next is due at once.
    last_pass: Option<Instant>,
    is_outdated: bool,
    /// The passes that late samples have caused since the last one that was due.
    repairs: u8,
    verdict: Option<Instant>,
}

impl Schedule {
    pub fn hurry(&mut self) {
        (self.reached, self.last_pass) = (None, None);
    }

    pub fn outdated(&mut self) {
        self.is_outdated = true;
    }
}

/// What one round goes by.
#[derive(Clone, Copy)]
struct Clocks {
    stored: TimeRange,
    /// Older samples would have to come from a bucket.
    at_hand: Millis,
    /// No more samples are expected up to this time.
    closed: Millis,
    /// Whether the newest samples are older than live ones would be, or all writes have stopped.
    is_behind: bool,
    is_quiet: bool,
}

impl Clocks {
    fn wanted(self, recording: &Recording, state: &State) -> TimeRange {
        let Recording { step, sight, .. } = *recording;
        let unasked =
            (self.closed - recording.reach(&state.demand)).max(self.at_hand - sight.first);
        let first =
            unasked.min(self.closed - state.demand.reach).max(self.stored.first - sight.last);
        TimeRange::new(first.ceil(step), (self.closed - sight.last).floor(step))
    }
}

impl Grids {
    /// Computes the steps that are due, for about a second. Says whether more are.
    pub fn record(&self, store: &Store, evaluate: Evaluate<'_>, cancel: &Cancel) -> bool {
        self.record_round(store, evaluate, cancel, false)
    }

    /// Computes every step up to the newest sample.
    pub fn record_all(&self, store: &Store, evaluate: Evaluate<'_>, cancel: &Cancel) {
        self.recordings.all().iter().for_each(|own| own.state.lock().schedule.hurry());
        while self.record_round(store, evaluate, cancel, true) {}
        self.checkpoint(&mut self.recordings.upkeep.lock().files, true);
    }

    /// Drops the recorded grids that no longer fit, and saves the rest.
    pub(in crate::grid) fn trim_recordings(&self, store: &Store) {
        let (mut upkeep, clocks) = (self.recordings.upkeep.lock(), self.clocks_of(store, true));
        let wanted = |recording: &Recording, state: &State| clocks.wanted(recording, state);
        self.recordings.admit(self.recording_limit(store), clocks.stored, wanted);
        self.checkpoint(&mut upkeep.files, true);
    }

    fn clocks_of(&self, store: &Store, is_settling: bool) -> Clocks {
        let (stored, wall, idle) =
            (store.time_range(), Millis::now(), clock::since(self.last_write()));
        let is_behind = is_settling || stored.last < wall - STRAGGLING * 2 || idle >= SILENT;
        let is_quiet = is_settling || idle >= QUIET;
        let closed = match is_behind && is_quiet {
            // A scrape's samples lie a little before the step that sees them.
            true => (stored.last + STRAGGLING).min(wall.max(stored.last)),
            false => stored.last.min(wall) - STRAGGLING,
        };
        Clocks { stored, at_hand: store.times_at_hand().first, closed, is_behind, is_quiet }
    }

    fn record_round(
        &self,
        store: &Store,
        evaluate: Evaluate<'_>,
        cancel: &Cancel,
        is_settling: bool,
    ) -> bool {
        let (recordings, events) = (&self.recordings, self.events.load(Relaxed));
        let (mut upkeep, began) = (recordings.upkeep.lock(), clock::instant());
        let timer = Instant::now();
        let clocks = self.clocks_of(store, is_settling);
        let is_due = upkeep.last_round.is_none_or(|last| began >= last + BETWEEN_ROUNDS)
            || recordings.is_stirred.load(Relaxed)
            || recordings.must_purge.load(Relaxed);
        let is_late =
            clocks.is_behind && (events != upkeep.events_handled || recordings.pending() > 0);
        if !(is_settling || is_due || is_late && clocks.is_quiet) {
            recordings
                .pending
                .store((is_late && recordings.count.load(Relaxed) > 0).into(), Relaxed);
            return false;
        }
        upkeep.events_handled = events;
        recordings.pending.fetch_max(1, Relaxed);
        upkeep.files.has_news |= recordings.is_stirred.swap(false, Relaxed);

        recordings.all().iter().for_each(|own| own.state.lock().review(own, clocks));
        let wanted = |recording: &Recording, state: &State| clocks.wanted(recording, state);
        let admitted = recordings.admit(self.recording_limit(store), clocks.stored, wanted);
        let may_catch_up = clocks.is_quiet && upkeep.rested.is_none_or(|rested| began >= rested);
        // The last steps of a backfill are not closed before it has paused.
        let awaits_pause = clocks.is_behind && !clocks.is_quiet && !admitted.is_empty();
        let (mut waiting, mut is_catching_up) = (u64::from(awaits_pause), false);
        for (recording, _) in &admitted {
            let state = &mut *recording.state.lock();
            if state.schedule.reached.is_none() {
                let wants_repair =
                    state.schedule.is_outdated && state.schedule.repairs < REPAIRS_PER_PERIOD;
                let is_late = (clocks.is_behind || wants_repair)
                    && state.timeline.last_gap(wanted(recording, state)).is_some();
                let is_due = state.is_due(recording.step);
                if is_due || is_late && may_catch_up {
                    is_catching_up |= !is_due;
                    state.schedule.repairs =
                        if is_due { 0 } else { state.schedule.repairs.saturating_add(1) };
                    (state.schedule.reached, state.schedule.is_outdated) =
                        (Some(Millis::MAX), false);
                } else {
                    waiting += u64::from(is_late && clocks.is_behind);
                }
            }
        }
        let mut unfinished = 0;
        for (recording, granted) in &admitted {
            let goes_on = || timer.elapsed() < ROUND && cancel.check().is_ok();
            while recording.state.lock().schedule.reached.is_some() && goes_on() {
                store.wait_for_flush();
                upkeep.files.is_dirty |= self.extend(recording, clocks, evaluate, cancel);
                let state = recording.state.lock();
                let expected = state.expected_bytes(recording.step, wanted(recording, &state));
                if expected > granted * 1.1
                    || state.objection(recording.step, clocks.stored).is_some()
                {
                    // It has to be ranked again.
                    unfinished += 1;
                    break;
                }
            }
            unfinished += u64::from(recording.state.lock().schedule.reached.is_some());
        }
        if is_catching_up {
            let rest = (timer.elapsed() * REST_PER_WORK).min(LONGEST_REST);
            upkeep.rested = Some(clock::instant() + rest);
        }
        let before = recordings.bytes();
        self.checkpoint(&mut upkeep.files, false);
        if recordings.bytes() > before {
            // Grids of panes may have to make room.
            self.wake();
        }
        recordings.pending.store(waiting + unfinished, Relaxed);
        upkeep.last_round = (unfinished == 0).then_some(began);
        unfinished > 0 && cancel.check().is_ok()
    }

    /// Takes the grid's pass one pane further. Says whether there was one to build.
    fn extend(
        &self,
        recording: &Recording,
        clocks: Clocks,
        evaluate: Evaluate<'_>,
        cancel: &Cancel,
    ) -> bool {
        let (began, timer, mut state) = (clock::instant(), Instant::now(), recording.state.lock());
        let (mut wanted, step) = (clocks.wanted(recording, &state), recording.step);
        wanted.last = wanted.last.min(state.schedule.reached.unwrap_or(Millis::MAX));
        let Some(mut times) = state.timeline.last_gap(wanted) else {
            (state.schedule.reached, state.schedule.last_pass) = (None, Some(began));
            state.standing = Standing::Built;
            return false;
        };
        let (is_trial, full_start) = (state.size.is_none(), times.last.floor(step * PANE_STEPS));
        let earliest = if is_trial { times.last - step * (TRIAL_STEPS - 1) } else { Millis::MIN };
        times.first = times.first.max(full_start).max(earliest);
        state.schedule.reached = Some(times.first - step);
        state.timeline.put(Span { times, content: Content::Claimed });
        let (steps, together) = (state.timeline.steps(times), state.demand.pinned.clone());
        drop(state);

        self.recordings.raise_horizon(recording, times.last);
        let cells = evaluate(&recording.dag, steps);
        let pane = cells.as_ref().map(|cells| Arc::new(Pane::new(cells, steps, &together)));
        let mut state = recording.state.lock();
        state.schedule.verdict.get_or_insert(began);
        match pane.map(Content::Stored) {
            Ok(stored) => state.timeline.settle_claim(Some(stored)),
            Err(_) if cancel.check().is_err() => state.timeline.settle_claim(None),
            Err(&refusal) => {
                state.timeline.settle_claim(Some(Content::Refused));
                if is_trial {
                    state.standing = Standing::Refused(refusal);
                }
            }
        }
        cells.iter().for_each(|cells| state.measure(cells));
        drop(state);
        let full = TimeRange::new(full_start, full_start + step * (PANE_STEPS - 1));
        Recordings::join_short_panes(recording, full, &together);
        self.gauges.builds.fetch_add(1, Relaxed);
        self.gauges.build_micros.fetch_add(timer.elapsed().as_micros() as u64, Relaxed);
        true
    }
}

impl Recordings {
    /// Makes one pane of those within `full`, if they fill it or are many. No sample is read.
    fn join_short_panes(recording: &Recording, full: TimeRange, together: &[String]) {
        let state = recording.state.lock();
        let spans = state.timeline.spans.iter().filter(|span| full.covers(span.times));
        let spans = Vec::from_iter(spans.filter_map(|own| Some((own.times, own.pane()?.clone()))));
        let is_full = state.timeline.last_gap(full).is_none();
        if spans.len() < if is_full { 2 } else { MOST_SHORT_PANES } {
            return;
        }
        let steps = state.timeline.steps(spans[0].0.hull(spans[spans.len() - 1].0));
        drop(state);
        let mut collector = Collector::new(steps, &[]);
        if spans.iter().all(|(times, pane)| collector.add(pane, steps.within(*times)).is_ok()) {
            let joined = Content::Stored(Arc::new(Pane::new(&collector.cells, steps, together)));
            // Changes may have cut some steps out meanwhile, or purged a pane.
            let timeline = &mut recording.state.lock().timeline;
            let is_part = |span: &Span| full.covers(span.times) && span.pane().is_some();
            let is_left = |pane| timeline.panes().into_iter().any(|own| Arc::ptr_eq(own, pane));
            if !spans.iter().all(|(_, pane)| is_left(pane)) {
                return;
            }
            for span in timeline.spans.iter_mut().filter(|span| is_part(span)) {
                span.content = joined.clone();
            }
            timeline.spans.dedup_by(|later, earlier| {
                let is_next = earlier.times.last + recording.step == later.times.first;
                let joins = is_next && is_part(earlier) && is_part(later);
                earlier.times.last = if joins { later.times.last } else { earlier.times.last };
                joins
            });
        }
    }
}

impl State {
    fn is_due(&self, step: Millis) -> bool {
        let is_watched = self.demand.used.is_some_and(|used| Millis::now() - used < WATCHED_FOR);
        let period = if is_watched { PERIOD_WHILE_WATCHED } else { USUAL_PERIOD };
        let period = period.max(Duration::from_millis((step * STEPS_PER_APPEND).0 as u64));
        self.schedule.last_pass.is_none_or(|last| clock::since(last) >= period)
    }

    /// Drops the panes that have grown too old, and the verdicts too.
    fn review(&mut self, recording: &Recording, clocks: Clocks) {
        let oldest = clocks.closed - recording.reach(&self.demand) - STRAGGLING * 2;
        self.timeline.spans.retain(|span| {
            span.times.last >= oldest.max(clocks.stored.first - recording.sight.last)
        });
        if self.schedule.verdict.take_if(|given| clock::since(*given) > VERDICT_STANDS).is_some() {
            self.timeline.spans.retain(|span| span.pane().is_some());
            if !self.standing.is_admitted() {
                (self.size, self.standing) = (None, Standing::TooEarly);
            }
        }
    }
}
