//! What an operator is evaluated under: its steps, its limits, and where its notes go.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::notes::Remark;
use super::{Environment, Notes, Place, Result};
use crate::grid::Tally;
use crate::ir::NodeId;
use crate::model::{Budget, Cancel, Features, Matcher, Reservation, Steps, SummaryKind};
use crate::plan::Plan;

/// Nanoseconds of work between two looks at the clock.
const WORK_PER_CHECK: usize = 200_000;

#[derive(Clone)]
pub struct Scope {
    pub steps: Steps,
    /// The node that notes are about.
    pub node: NodeId,
    /// Whether the plan's methods are ignored.
    pub(super) is_exact: bool,
    /// Whether the result cache will keep what is evaluated under it.
    pub(super) is_being_cached: bool,
    pub(super) detail: Detail,
    /// How many nodes lie between here and the root.
    pub(super) depth: usize,
    pub(super) branch: Arc<Branch>,
    /// Counts the samples that are read under it, and those that summaries stand in for.
    seen: Arc<AtomicU64>,
    query: Arc<Query>,
}

/// How much of a native histogram the operators above need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Detail {
    /// All of it, unless one further down says otherwise.
    Whole,
    /// Only its count and sum.
    Totals,
    /// All of it, whatever is said further down.
    Buckets,
}

/// Two evaluations of a node are alike only if they see the same data and report to one place.
#[derive(Default)]
pub(super) struct Branch {
    /// Added to every scan.
    pub matchers: Vec<Matcher>,
    notes: Arc<Notes>,
    /// Whether this is the query's own branch, not one made by `narrowed` or `noting_in`.
    pub is_main: bool,
}

struct Query {
    budget: Budget,
    cancel: Cancel,
    features: Features,
    samples_read: AtomicU64,
    digested: Mutex<Vec<(NodeId, SummaryKind, Tally)>>,
}

impl Scope {
    pub(super) fn new(plan: &Plan, environment: &Environment<'_>) -> Self {
        Self {
            steps: plan.steps,
            node: plan.dag.root(),
            is_exact: false,
            is_being_cached: false,
            detail: Detail::Whole,
            depth: 0,
            branch: Arc::new(Branch { is_main: true, ..Branch::default() }),
            seen: Arc::default(),
            query: Arc::new(Query {
                budget: environment.budget.clone(),
                cancel: environment.cancel.clone(),
                features: environment.features,
                samples_read: AtomicU64::new(0),
                digested: Mutex::default(),
            }),
        }
    }

    pub fn at(&self, steps: Steps) -> Self {
        Self { steps, ..self.clone() }
    }

    /// Evaluates every node in its exact form.
    pub fn exact(&self) -> Self {
        Self { is_exact: true, ..self.clone() }
    }

    /// Scans only the series that these matchers accept too.
    pub fn narrowed(&self, matchers: &[Matcher]) -> Self {
        self.branched([&self.branch.matchers, matchers].concat(), self.branch.notes.clone())
    }

    /// Sends notes there instead.
    pub fn noting_in(&self, notes: Arc<Notes>) -> Self {
        self.branched(self.branch.matchers.clone(), notes)
    }

    fn branched(&self, matchers: Vec<Matcher>, notes: Arc<Notes>) -> Self {
        Self { branch: Arc::new(Branch { matchers, notes, is_main: false }), ..self.clone() }
    }

    pub(super) fn needing(&self, detail: Detail) -> Self {
        Self {
            detail: if self.detail == Detail::Buckets { self.detail } else { detail },
            ..self.clone()
        }
    }

    pub fn features(&self) -> Features {
        self.query.features
    }

    pub fn notes(&self) -> &Notes {
        &self.branch.notes
    }

    pub(super) fn note(&self, place: Place, remark: Remark<'_>) {
        self.notes().add(remark.at(self.node, place));
    }

    /// By the whole query, counting only readers that have been dropped.
    pub fn samples_read(&self) -> u64 {
        self.query.samples_read.load(Relaxed)
    }

    pub(super) fn count_samples(&self, count: u64) {
        self.query.samples_read.fetch_add(count, Relaxed);
        self.seen.fetch_add(count, Relaxed);
    }

    pub(super) fn count_summarised(&self, count: u64) {
        self.seen.fetch_add(count, Relaxed);
    }

    /// Notes what a reader of digests or of retention's panes has done for the scope's node.
    pub(super) fn count_digested(&self, kind: SummaryKind, tally: Tally) {
        self.count_samples(tally.raw_samples);
        self.count_summarised(tally.summarised_samples);
        let mut digested = self.query.digested.lock();
        match digested.iter_mut().find(|(node, ..)| *node == self.node) {
            Some((.., known)) => known.add(tally),
            None => digested.push((self.node, kind, tally)),
        }
    }

    /// What digests have done for each node, as [`samples_read`](Self::samples_read) counts.
    pub(super) fn digested(&self) -> Vec<(NodeId, SummaryKind, Tally)> {
        self.query.digested.lock().clone()
    }

    /// Starts a count of [`samples_seen`](Self::samples_seen) of its own.
    pub(super) fn counting(self) -> Self {
        Self { seen: Arc::default(), ..self }
    }

    pub(super) fn samples_seen(&self) -> u64 {
        self.seen.load(Relaxed)
    }

    pub fn budget(&self) -> &Budget {
        &self.query.budget
    }

    /// Reserves `count` times `bytes`.
    pub fn reserve(&self, count: usize, bytes: usize) -> Result<Reservation> {
        Ok(self.budget().reserve(count.saturating_mul(bytes))?)
    }

    pub fn meter(&self) -> Result<Meter> {
        Ok(Meter { held: self.reserve(0, 0)?, used: 0, absorbed: Vec::new() })
    }

    pub fn check(&self) -> Result<()> {
        Ok(self.query.cancel.check()?)
    }

    pub fn pace(&self) -> Pace<'_> {
        Pace { cancel: &self.query.cancel, work: 0 }
    }
}

/// Counts many small allocations against the budget, which it asks only now and then.
#[derive(Debug)]
pub struct Meter {
    held: Reservation,
    used: usize,
    absorbed: Vec<Meter>,
}

impl Meter {
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.used = self.used.saturating_add(bytes);
        if self.used > self.held.bytes() {
            self.held.grow_to(self.used.saturating_add((self.used / 8).min(1 << 18)))?;
        }
        Ok(())
    }

    /// Lets later charges use these bytes again.
    #[inline]
    pub fn refund(&mut self, bytes: usize) {
        self.used = self.used.saturating_sub(bytes);
    }

    /// Lets later charges use all but these bytes again.
    pub fn refund_beyond(&mut self, bytes: usize) {
        self.used = self.used.min(bytes);
    }

    /// Keeps what the other holds for as long as itself.
    pub fn absorb(&mut self, other: Self) {
        self.absorbed.push(other);
    }
}

/// Checks for cancellation as often as the work done calls for.
pub struct Pace<'a> {
    cancel: &'a Cancel,
    work: usize,
}

impl Pace<'_> {
    /// Counts about this many nanoseconds of work.
    #[inline]
    pub fn tick(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.work >= WORK_PER_CHECK {
            self.work = 0;
            self.cancel.check()?;
        }
        Ok(())
    }
}

/// One float for each step.
#[derive(Clone, Debug)]
pub struct Scalar(Arc<(Vec<f64>, Reservation)>);

impl Scalar {
    pub fn from_fn(scope: &Scope, value: impl FnMut(usize) -> f64) -> Result<Self> {
        let held = scope.reserve(scope.steps.count, size_of::<f64>())?;
        Ok(Self(Arc::new(((0..scope.steps.count).map(value).collect(), held))))
    }
}

impl Deref for Scalar {
    type Target = [f64];
    fn deref(&self) -> &[f64] {
        &self.0.0
    }
}
