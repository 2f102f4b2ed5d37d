//! One query's way from text to answer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::bursts::Bursts;
use super::panes::without_grids;
use super::view::check_breadth;
use super::{Engine, Lane};
use crate::exec::summary::Report;
use crate::exec::{self, CachedNode, Environment, ExecError, ResultCache, Value};
use crate::grid::Grids;
use crate::ir::Dag;
use crate::model::{Accuracy, Budget, Cancel, ExternalLabels, Features, Millis, Restriction};
use crate::model::{Steps, Summaries, TimeRange};
use crate::plan::{self, Catalog, Explanation, Plan, Target};
use crate::promql::{self, ParseError};
use crate::store::Store;

#[derive(Clone, Debug)]
pub struct QueryOptions {
    pub timeout: Duration,
    pub lookback: Millis,
    /// Bytes, for all running queries together.
    pub max_memory: usize,
    pub max_concurrency: usize,
    /// How many of one tenant's requests may wait in a lane. Each holds a connection.
    pub max_waiting: usize,
    /// A query that takes this long is logged.
    pub slow_query: Duration,
    pub features: Features,
    pub limits: promql::Limits,
}

impl Default for QueryOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(120),
            lookback: Millis::minutes(5),
            max_memory: 1 << 30,
            max_concurrency: 20,
            max_waiting: 512,
            slow_query: Duration::from_secs(5),
            features: Features::default(),
            limits: promql::Limits::default(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    pub text: String,
    pub steps: Steps,
    /// The end that the request named, if that may lie after the last step.
    pub end: Option<Millis>,
    pub is_range: bool,
    pub lookback: Option<Millis>,
    /// The `accuracy` parameter. A comment in the text overrides it.
    pub accuracy: Option<Accuracy>,
    pub confidence: Option<f64>,
    pub summaries: Summaries,
    /// Alerts are exact, whatever else the request says.
    pub from_alert: bool,
    /// The step of a subquery that names none.
    pub subquery_step: Option<Millis>,
    /// Labels that all series are taken to have, as Thanos expects.
    pub external_labels: ExternalLabels,
    /// For one that is asked again and again, each time a little later, as a rule's is.
    pub carried: Option<Arc<exec::Carried>>,
    /// A [`View`](super::View) puts its caller's here.
    pub restriction: Restriction,
}

impl Query {
    pub fn instant(text: &str, time: Millis) -> Self {
        Self { is_range: false, ..Self::range(text, Steps::instant(time)) }
    }

    pub fn range(text: &str, steps: Steps) -> Self {
        Self {
            text: text.into(),
            steps,
            end: None,
            is_range: true,
            lookback: None,
            accuracy: None,
            confidence: None,
            summaries: Summaries::Auto,
            from_alert: false,
            subquery_step: None,
            external_labels: ExternalLabels::default(),
            carried: None,
            restriction: Restriction::default(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error(transparent)]
    Exec(#[from] ExecError),
}

pub struct Answer {
    pub value: Value,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub samples_read: u64,
    /// Present if the answer is approximate, or the request spoke of accuracy or summaries.
    pub accuracy: Option<AccuracyReport>,
    pub course: Course,
}

/// Where a client's query ran, and how long it took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Course {
    pub lane: Lane,
    pub planning: Duration,
    pub running: Duration,
    /// From its arrival.
    pub total: Duration,
}

/// The `accuracy` key of a reply.
#[derive(Clone, Debug, Serialize)]
pub struct AccuracyReport {
    pub requested: String,
    #[serde(flatten)]
    pub achieved: Report,
}

/// The line in `infos` that marks an approximate answer.
impl fmt::Display for AccuracyReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requested, achieved } = self;
        match achieved.bound.map(|bound| (bound * 1e5).ceil() / 1e3) {
            Some(percent) => {
                write!(f, "approximate: error at most {percent}% (accuracy={requested})")
            }
            None => write!(f, "approximate: no proven bound (accuracy={requested})"),
        }
    }
}

/// A query that is planned and has not run yet, so that a caller can queue it by its cost.
pub struct Prepared {
    pub plan: Plan,
    pub(super) query: Query,
    reports_accuracy: bool,
    pub(super) cached: Vec<CachedNode>,
    /// The share of its work that the result cache can spare.
    known: f64,
}

impl Prepared {
    /// Estimated nanoseconds of CPU.
    pub fn cost(&self) -> f64 {
        self.plan.cost() * (1.0 - self.known)
    }
}

impl Engine {
    pub fn query(&self, query: &Query, cancel: &Cancel) -> Result<Answer, QueryError> {
        Ok(self.run(&self.prepare(query)?, cancel)?)
    }

    pub fn prepare(&self, query: &Query) -> Result<Prepared, ParseError> {
        self.querier.prepare(query)
    }

    pub fn run(&self, prepared: &Prepared, cancel: &Cancel) -> Result<Answer, ExecError> {
        self.run_within(prepared, self.budget(), cancel, true)
    }

    pub(super) fn run_within(
        &self,
        prepared: &Prepared,
        budget: &Budget,
        cancel: &Cancel,
        is_followed: bool,
    ) -> Result<Answer, ExecError> {
        let (outcome, has_read_panes) = self.querier.run(prepared, budget, cancel)?;
        let exec::Outcome { value, warnings, mut infos, samples_read, summaries: achieved } =
            outcome;
        if !has_read_panes {
            super::advise::advise(self.grids(), &prepared.plan, self.store().time_range().last);
        }
        if is_followed && !has_read_panes {
            self.follower.note(prepared, achieved.summarised);
        }
        let report = AccuracyReport { requested: prepared.plan.accuracy().to_string(), achieved };
        let is_approximate = report.achieved.bound != Some(0.0);
        infos.extend(is_approximate.then(|| report.to_string()));
        let accuracy = (is_approximate || prepared.reports_accuracy).then_some(report);
        Ok(Answer { value, warnings, infos, samples_read, accuracy, course: Course::default() })
    }

    pub fn explain(&self, query: &Query) -> Result<Explanation, ParseError> {
        let (dag, target) = self.querier.lower(query)?;
        let (texts, catalog) = (promql::unparse(&dag), self.querier.catalog(query));
        let is_raw_only = query.summaries == Summaries::Off;
        let reads_panes = !is_raw_only
            && exec::panes::are_reached(&dag, query.steps, self.store()).unwrap_or(false);
        let target = if reads_panes { without_grids() } else { target };
        let mut explanation = plan::explain(dag, &texts, query.steps, target, catalog);
        if reads_panes {
            explanation.why = "The summaries that retention has left will answer the older times, \
                and raw samples the rest."
                .into();
        }
        let share = (self.prepare(query)?.known * 100.0).floor();
        if share >= 100.0 {
            explanation.why = "The result cache will answer, as it holds every step.".into();
        } else if share > 0.0 {
            let (first, rest) = explanation.why.split_at(1);
            let rest = first.to_lowercase() + rest;
            explanation.why =
                format!("The result cache holds {share}% of this, and of the rest {rest}");
        }
        Ok(explanation)
    }
}

/// All that it takes to answer a query, for a client or in the background.
pub(super) struct Querier {
    pub store: Arc<Store>,
    pub grids: Arc<Grids>,
    pub budget: Budget,
    /// The share of that for all but rules.
    pub clients_budget: Budget,
    pub options: QueryOptions,
    pub cache: ResultCache,
    pub bursts: Arc<Bursts>,
}

impl Querier {
    pub fn prepare(&self, query: &Query) -> Result<Prepared, ParseError> {
        let (dag, target) = self.lower(query)?;
        let reports_accuracy = target.accuracy.is_some() && !query.from_alert
            || query.accuracy.is_some()
            || query.summaries != Summaries::Auto;
        let plan = plan::plan(dag, query.steps, target, self.catalog(query));
        let asked = TimeRange::new(query.steps.start, query.steps.last());
        let is_over_panes = self.store.pane_range().overlaps(asked);
        let cached = ResultCache::nodes(&plan, self.options.features, is_over_panes);
        let costs =
            cached.iter().map(|&own| (own.cost, own.cost * self.cache.known(&plan.dag, own)));
        let (all, known) = costs.fold((0.0, 0.0), |sums, own| (sums.0 + own.0, sums.1 + own.1));
        // What lies above the cached nodes is slight, unless it reads samples of its own.
        let whole = plan.nodes().last().map_or(0.0, |(.., cost)| cost);
        let known = known / if all > 0.9 * whole { all } else { whole.max(1.0) };
        Ok(Prepared { plan, query: query.clone(), reports_accuracy, cached, known })
    }

    /// Says too whether it read retention's panes, which no grid can stand in for.
    pub fn run(
        &self,
        prepared: &Prepared,
        budget: &Budget,
        cancel: &Cancel,
    ) -> Result<(exec::Outcome, bool), ExecError> {
        let cancel = cancel.within(self.options.timeout);
        let carried = prepared.query.carried.as_deref();
        let environment = Environment {
            features: self.options.features,
            is_range: prepared.query.is_range,
            cache: Some((&self.cache, &prepared.cached)),
            ..Environment::new(&self.store, &self.grids, budget, &cancel, carried)
        };
        let reads = self.store.watch_reads();
        let outcome = self.run_with_panes(prepared, environment);
        reads.check()?;
        outcome
    }

    fn lower(&self, query: &Query) -> Result<(Dag, Target), ParseError> {
        let context = promql::Context {
            steps: query.steps,
            end: query.end.unwrap_or(query.steps.last()),
            is_range: query.is_range,
            lookback: query.lookback.unwrap_or(self.options.lookback),
            features: self.options.features,
            limits: self.options.limits,
            subquery_step: query.subquery_step.unwrap_or(promql::DEFAULT_SUBQUERY_STEP),
        };
        let lowered = promql::lower(&query.text, &context)?;
        let must_be_exact = query.from_alert || query.summaries == Summaries::Off;
        let accuracy =
            must_be_exact.then_some(Accuracy::Exact).or(lowered.accuracy).or(query.accuracy);
        let confidence = query.confidence.unwrap_or(Target::default().confidence);
        let scans = lowered.dag.iter().filter(|(_, node)| node.selectors().is_some()).count();
        check_breadth(scans, &query.restriction).map_err(ParseError::of_execution)?;
        // Matchers on external labels are taken out, which those of the restriction must not be.
        let dag =
            lowered.dag.with_external_labels(&query.external_labels).restricted(&query.restriction);
        Ok((dag, Target { accuracy, confidence, summaries: query.summaries }))
    }

    pub fn catalog(&self, query: &Query) -> Catalog<'_> {
        let is_restricted = !query.restriction.is_none();
        Catalog { store: &self.store, grids: &self.grids, is_restricted }
    }
}
