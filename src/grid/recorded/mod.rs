//! Recorded grids: the exact value of an aggregation's general form at each step, as a recording
//! rule would keep it. They hold for any timestamps and any churn, because the query engine itself
//! computes them.
//!
//! | File | Its job |
//! |---|---|
//! | `form`, `zoom` | which grid a query wants, and which queries a grid serves |
//! | `pane`, `timeline` | the values, and which of them are still right |
//! | `demand`, `policy` | which grids fit the budget |
//! | `upkeep` | when their steps are computed |
//! | `files` | how they survive a restart |

mod demand;
mod files;
mod form;
mod pane;
mod policy;
mod timeline;
mod upkeep;
mod zoom;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

pub use demand::Ask;
pub use form::{Form, NoForm};
pub use pane::Cells;
pub use policy::Standing;
pub use upkeep::{Evaluate, Refusal};

use super::{GridInfo, Offer, Promise, Source};
use crate::ir::{Dag, steps_seeing};
use crate::model::{
    Budget, Matcher, Millis, OverBudget, Reservation, Steps, SummaryKind, TimeRange,
};
use crate::store::Change;
use demand::Demand;
use form::Skeleton;
use pane::{Collector, Pane};
use timeline::Timeline;

/// Each costs a few kilobytes of memory. A large dashboard wants some hundreds.
const MOST_GRIDS: usize = 8192;
/// A grid is kept for this many steps at least: more than a wide panel shows.
const USUAL_STEPS: i64 = 1500;
/// As many as a query may have, and a little room to scroll.
const MOST_STEPS: i64 = 12_000;
/// One query may be an experiment. Longer steps read weeks of samples, and wait until it comes again
/// an hour or more later.
const LONGEST_FIRST_GUESS: Millis = Millis::minutes(10);
/// Nanoseconds to open a pane, for each cell that it lists, and for each value that is read.
const COST_PER_PANE: f64 = 3000.0;
const COST_PER_CELL: f64 = 20.0;
const COST_PER_VALUE: f64 = 2.0;

#[derive(Default)]
pub struct Recordings {
    by_skeleton: RwLock<HashMap<Skeleton, Vec<Arc<Recording>>>>,
    by_metric: RwLock<HashMap<Box<str>, Readers>>,
    count: AtomicU64,
    upkeep: Mutex<upkeep::Upkeep>,
    /// Whether a grid has been wanted anew since upkeep last looked.
    is_stirred: AtomicBool,
    /// Whether the files may hold the labels of deleted series.
    must_purge: AtomicBool,
    /// The grids that are to be built within seconds.
    pending: AtomicU64,
    /// On disk, or waiting for the next checkpoint.
    bytes: AtomicU64,
}

/// The grids that read one metric.
struct Readers {
    grids: Vec<Arc<Recording>>,
    /// None of them has seen a later time, so most writes need no look at any.
    horizon: AtomicI64,
}

/// One form at one step.
struct Recording {
    form: Form,
    dag: Dag,
    step: Millis,
    sight: TimeRange,
    metrics: Vec<Box<str>>,
    state: Mutex<State>,
}

struct State {
    timeline: Timeline,
    demand: Demand,
    standing: Standing,
    size: Option<policy::Size>,
    schedule: upkeep::Schedule,
    /// When its other zooms were last wanted.
    guessed: Millis,
}

/// The panes that answer a subexpression, as the planner found them.
pub struct RecordedCover {
    recording: Arc<Recording>,
    spans: Vec<(TimeRange, Arc<Pane>)>,
    picks: Vec<Matcher>,
    pub query: Form,
}

/// Cells, the runs of steps at which they are known, and their memory.
pub struct RecordedReading {
    pub cells: Cells,
    pub known: Vec<Range<usize>>,
    _held: Reservation,
}

impl Recordings {
    /// The grid that answers the most of these steps, of those that can see a sample in `stored`.
    pub(super) fn offer(&self, query: Form, steps: Steps, stored: TimeRange) -> Option<Offer> {
        let rated = self.serving(&query, steps).into_iter().filter_map(|(recording, picks)| {
            let state = recording.state.lock();
            let spans =
                state.timeline.spans.iter().filter(|own| !steps.within(own.times).is_empty());
            let spans =
                Vec::from_iter(spans.filter_map(|own| Some((own.times, own.pane()?.clone()))));
            let share = state.size.filter(|_| !picks.is_empty()).map_or(1.0, |size| size.share);
            drop(state);
            let with_data = steps_seeing(stored, recording.sight);
            let known =
                spans.iter().map(|(times, _)| steps.within(times.intersection(with_data)).len());
            let covered = known.sum::<usize>() as f64 / steps.within(with_data).len().max(1) as f64;
            let cost = spans.iter().map(|(times, pane)| {
                let read = times.intersection(TimeRange::new(steps.start, steps.last()));
                let part =
                    pane.header.steps.within(read).len() as f64 / pane.header.steps.count as f64;
                COST_PER_PANE
                    + pane.header.cells as f64 * COST_PER_CELL
                    + pane.header.values as f64 * part * share * COST_PER_VALUE
            });
            let cost = cost.sum::<f64>();
            (covered > 0.0).then_some((covered, cost, recording, spans, picks))
        });
        // A step or two more is not worth a far larger grid.
        let rank = |covered: f64, cost: f64| ((covered * 50.0).round(), -cost);
        let (covered, cost, recording, spans, picks) =
            rated.reduce(|a, b| if rank(b.0, b.1) > rank(a.0, a.1) { b } else { a })?;
        Some(Offer {
            grid: recording.name(),
            kind: SummaryKind::Accumulator,
            promise: Promise::Exact,
            covered,
            cost,
            panes: Vec::new(),
            is_by_series: false,
            source: Source::Recorded(Arc::new(RecordedCover { recording, spans, picks, query })),
        })
    }

    /// The grids that have the query's cells and steps, each with the matchers that pick those.
    fn serving(&self, query: &Form, steps: Steps) -> Vec<(Arc<Recording>, Vec<Matcher>)> {
        let all = self.by_skeleton.read();
        let aligned = all.get(&query.skeleton).into_iter().flatten();
        let aligned = aligned.filter(|own| super::shape::is_aligned(steps, own.step));
        aligned.filter_map(|own| Some((own.clone(), own.form.serves(query)?))).collect()
    }

    /// How the best of the grids stands that are wanted for this query.
    pub fn standing(&self, query: &Form, steps: Steps) -> Option<Standing> {
        self.serving(query, steps).iter().map(|(own, _)| own.state.lock().standing).min()
    }

    /// Whether a query at these steps can be recorded.
    pub fn suits(steps: Steps) -> bool {
        zoom::recorded_step(steps).is_some()
    }

    /// Has the general form of a client's query recorded, at its own zoom and at the others.
    pub fn learn(&self, query: &Form, steps: Steps, newest: Millis) {
        let (now, reach) = (Millis::now(), newest - steps.start);
        let Some(step) = zoom::recorded_step(steps).filter(|&own| reach <= own * MOST_STEPS) else {
            return;
        };
        if let Some(recording) = self.find_or_add(query.generalised(), step, query) {
            self.note(&recording, query, reach, now);
        }
    }

    /// Notes that a grid has served a client's query, and has it reach back as far as that did.
    pub fn used(&self, cover: &RecordedCover, steps: Steps, newest: Millis) {
        let (now, mut state) = (Millis::now(), cover.recording.state.lock());
        (state.demand.used, state.demand.uses) = (Some(now), state.demand.uses.saturating_add(1));
        drop(state);
        self.note(&cover.recording, &cover.query, newest - steps.start, now);
    }

    fn note(&self, recording: &Recording, query: &Form, reach: Millis, now: Millis) {
        let mut state = recording.state.lock();
        let reach = reach.min(recording.step * MOST_STEPS);
        if state.demand.asked.is_none() || reach > recording.reach(&state.demand) {
            state.schedule.hurry();
            self.is_stirred.store(true, Relaxed);
        }
        state.demand.note(Ask::Direct, now);
        // Each refresh reaches a little further back from the newest sample than the last did.
        state.demand.reach = state.demand.reach.max(reach.ceil(recording.step * 100));
        let pinned = query.pinned();
        state.demand.pinned.retain(|name| pinned.contains(name));
        if now - state.guessed > Millis::hours(1) {
            let is_regular = state.guessed > Millis::MIN;
            state.guessed = now;
            drop(state);
            let mut others = zoom::other_zooms(&recording.form, recording.step);
            others.retain(|(_, step)| is_regular || *step <= LONGEST_FIRST_GUESS);
            for (form, step) in others {
                let other = self.find_or_add(form, step, query);
                other.inspect(|own| own.state.lock().demand.note(Ask::Guessed, now));
            }
        }
    }

    /// Replaces the queries whose grids are built unasked, each with its steps.
    pub(super) fn declare(&self, queries: &[(Form, Steps, Ask)]) {
        // Upkeep would take the grids for forgotten in between.
        let _paused = self.upkeep.lock();
        self.all().iter().for_each(|own| own.state.lock().demand.declared = None);
        for (query, steps, ask) in queries {
            let Some(step) = zoom::recorded_step(*steps) else { continue };
            let (general, lesser) =
                (query.generalised(), if *ask == Ask::Direct { Ask::Guessed } else { Ask::Remote });
            // Its shortest range has been declared too, and a panel may have a least step of its own.
            let longer = zoom::other_zooms(&general, step).into_iter().filter(|own| own.1 > step);
            let others = longer.map(|own| (own, lesser));
            for ((form, step), ask) in others.chain([((general, step), *ask)]) {
                let pinned = query.pinned();
                let new = || Demand::new(pinned.clone());
                if let Some(recording) = self.add(form, step, new) {
                    let demand = &mut recording.state.lock().demand;
                    demand.declared = demand.declared.max(Some(ask));
                    demand.pinned.retain(|name| pinned.contains(name));
                }
            }
        }
        self.is_stirred.store(true, Relaxed);
    }

    fn find_or_add(&self, form: Form, step: Millis, query: &Form) -> Option<Arc<Recording>> {
        self.add(form, step, || {
            let mut demand = Demand::new(query.pinned());
            demand.note(Ask::Guessed, Millis::now());
            demand
        })
    }

    /// The grid of this form and step. A new one gets this demand.
    fn add(
        &self,
        form: Form,
        step: Millis,
        new: impl FnOnce() -> Demand,
    ) -> Option<Arc<Recording>> {
        let mut all = self.by_skeleton.write();
        let mut alike = all.get(&form.skeleton).into_iter().flatten();
        if let Some(known) = alike.find(|own| own.step == step && own.form == form) {
            return Some(known.clone());
        }
        let dag = form.dag().filter(|_| (self.count.load(Relaxed) as usize) < MOST_GRIDS)?;
        let metrics = Vec::from_iter(dag.metrics(dag.root())?.into_iter().map(Box::from));
        let state = Mutex::new(State {
            timeline: Timeline::new(step),
            demand: new(),
            standing: Standing::Building,
            size: None,
            schedule: upkeep::Schedule::default(),
            guessed: Millis::MIN,
        });
        let sight = dag.sight(dag.root());
        let recording = Arc::new(Recording { form, dag, step, sight, metrics, state });
        for metric in &recording.metrics {
            let none = || Readers { grids: Vec::new(), horizon: i64::MIN.into() };
            let mut by_metric = self.by_metric.write();
            by_metric.entry(metric.clone()).or_insert_with(none).grids.push(recording.clone());
        }
        all.entry(recording.form.skeleton.clone()).or_default().push(recording.clone());
        self.count.fetch_add(1, Relaxed);
        self.is_stirred.store(true, Relaxed);
        Some(recording)
    }

    fn remove(&self, recording: &Arc<Recording>) {
        let is_other = |own: &Arc<Recording>| !Arc::ptr_eq(own, recording);
        let (mut all, mut by_metric) = (self.by_skeleton.write(), self.by_metric.write());
        if let Some(alike) = all.get_mut(&recording.form.skeleton) {
            alike.retain(is_other);
            alike.is_empty().then(|| all.remove(&recording.form.skeleton));
        }
        for metric in &recording.metrics {
            if let Some(readers) = by_metric.get_mut(metric) {
                readers.grids.retain(is_other);
                readers.grids.is_empty().then(|| by_metric.remove(metric));
            }
        }
        self.count.fetch_sub(1, Relaxed);
    }

    fn all(&self) -> Vec<Arc<Recording>> {
        self.by_skeleton.read().values().flatten().cloned().collect()
    }

    /// Must come before any sample is read for the grid's steps up to `last`.
    fn raise_horizon(&self, recording: &Recording, last: Millis) {
        let by_metric = self.by_metric.read();
        for readers in recording.metrics.iter().filter_map(|metric| by_metric.get(metric)) {
            readers.horizon.fetch_max((last + recording.sight.last).0, SeqCst);
        }
    }

    pub(super) fn changed(&self, changes: &[Change<'_>]) {
        let by_metric = self.by_metric.read();
        for change in changes {
            let readers = by_metric.get(change.metric);
            let readers = readers.filter(|own| change.range.first.0 <= own.horizon.load(SeqCst));
            for recording in readers.iter().flat_map(|own| &own.grids) {
                recording.outdate(change.range, change.added == 0);
            }
            self.must_purge.fetch_or(readers.is_some() && change.added == 0, Relaxed);
        }
    }

    pub(super) fn all_changed(&self, range: TimeRange) {
        // Retention moves on all the time, so the repair waits for the next pass.
        for recording in self.all() {
            recording.state.lock().timeline.cut(steps_seeing(range, recording.sight));
        }
    }

    /// The builds that are running or due within seconds.
    pub(super) fn pending(&self) -> u64 {
        self.pending.load(Relaxed).max(self.is_stirred.load(Relaxed).into())
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Leaves out the other zooms that have not been worth building.
    pub(super) fn list(&self, write: &dyn Fn(&Dag) -> String) -> Vec<GridInfo> {
        let described = self.all().into_iter().filter_map(|recording| {
            let (state, now) = (recording.state.lock(), Millis::now());
            let extent = Some(state.timeline.extent()).filter(|own| !own.is_empty());
            let panes = state.timeline.panes();
            (extent.is_some() || !state.demand.is_guessed()).then(|| GridInfo {
                name: recording.name(),
                metric: recording.metrics.join(","),
                labels: recording.form.labels().into(),
                kind: SummaryKind::Accumulator,
                serves: write(&recording.dag),
                origin: state.demand.origin(),
                state: state.standing.to_string(),
                cells: panes.iter().map(|pane| pane.header.cells).max().unwrap_or(0),
                bytes: state.timeline.bytes(),
                samples: panes.iter().map(|pane| pane.header.samples).sum(),
                uses: state.demand.uses,
                idle_seconds: state.demand.used.map(|used| (now - used).as_seconds()),
                pane: recording.step.as_seconds(),
                start: extent.map(|own| own.first.as_seconds()),
                end: extent.map(|own| own.last.as_seconds()),
            })
        });
        let mut grids = Vec::from_iter(described);
        grids.sort_by(|a, b| a.serves.cmp(&b.serves).then(a.pane.total_cmp(&b.pane)));
        grids
    }
}

impl Recording {
    /// As in `m{job,zone} recorded 60s`.
    fn name(&self) -> String {
        let (metrics, labels) = (self.metrics.join(","), self.form.labels().join(","));
        format!("{metrics}{{{labels}}} recorded {}s", self.step.as_seconds())
    }

    /// How far before the newest sample it is kept.
    fn reach(&self, demand: &Demand) -> Millis {
        demand.reach.max(self.step * USUAL_STEPS)
    }

    /// After a removal, what is left of a pane may hold the labels of deleted series.
    fn outdate(&self, changed: TimeRange, is_removal: bool) {
        let (times, state) = (steps_seeing(changed, self.sight), &mut *self.state.lock());
        let timeline = &mut state.timeline;
        if if is_removal { timeline.purge(times) } else { timeline.cut(times) } {
            state.schedule.outdated();
        }
    }
}

impl RecordedCover {
    /// For any of the steps that it was found for. A pane that cannot be read is built again.
    pub fn read(&self, steps: Steps, budget: &Budget) -> Result<RecordedReading, OverBudget> {
        let (mut collector, mut known) = (Collector::new(steps, &self.picks), Vec::new());
        let mut held = budget.reserve(0)?;
        let is_aligned = super::shape::is_aligned(steps, self.recording.step);
        for (times, pane) in self.spans.iter().filter(|_| is_aligned) {
            let wanted = steps.within(*times);
            if wanted.is_empty() {
                continue;
            }
            held.grow_to(collector.bytes + pane.header.length)?;
            if let Err(cause) = collector.add(pane, wanted.clone()) {
                tracing::warn!(grid = self.recording.name(), %cause, "rebuilding a grid");
                let mut state = self.recording.state.lock();
                state
                    .timeline
                    .spans
                    .retain(|own| own.pane().is_none_or(|own| !Arc::ptr_eq(own, pane)));
                state.schedule.hurry();
                return Ok(RecordedReading {
                    cells: Cells::default(),
                    known: Vec::new(),
                    _held: held,
                });
            }
            known.push(wanted);
        }
        held.grow_to(collector.bytes)?;
        Ok(RecordedReading { cells: collector.cells, known, _held: held })
    }
}
