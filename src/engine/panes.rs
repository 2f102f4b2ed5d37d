//! Answers a query that may reach times of which retention has left only panes.

use super::query::Querier;
use super::{Prepared, View};
use crate::engine::ApiError;
use crate::exec::panes::{self, PaneReport};
use crate::exec::{self, Environment, ExecError, Outcome};
use crate::model::{Accuracy, Matcher, Millis, Summaries, TimeRange};
use crate::plan::{self, Target};
use crate::promql::format_duration;

/// The warning of a read that sees raw samples only, where it would have found panes too.
pub const RAW_ONLY: &str =
    "only raw samples were read, and for part of this time retention has left only summaries";

/// For a query that reaches panes. Grids are made of raw samples, and know nothing of those times.
pub(super) fn without_grids() -> Target {
    Target { accuracy: Some(Accuracy::Exact), summaries: Summaries::Off, ..Target::default() }
}

impl Querier {
    /// Says too whether it read panes.
    pub(super) fn run_with_panes(
        &self,
        Prepared { plan, query, .. }: &Prepared,
        environment: Environment<'_>,
    ) -> Result<(Outcome, bool), ExecError> {
        let are_reached = || panes::are_reached(&plan.dag, plan.steps, &self.store);
        let is_raw_only = query.summaries == Summaries::Off && !query.from_alert;
        if is_raw_only || !are_reached()? {
            let mut outcome = exec::run(plan, environment)?;
            // Raw samples may have become panes while it ran.
            let has_missed = are_reached()?;
            if is_raw_only || !has_missed {
                outcome.warnings.extend(has_missed.then(|| RAW_ONLY.into()));
                return Ok((outcome, false));
            }
        }
        let exact = plan::plan(plan.dag.clone(), plan.steps, without_grids(), self.catalog(query));
        let (mut outcome, PaneReport { bound, resolution }) = panes::run(&exact, environment)?;
        let allowed = match plan.accuracy() {
            Accuracy::Exact => Some(0.0),
            Accuracy::Relative(error) | Accuracy::Rank(error) | Accuracy::Total(error) => {
                Some(error)
            }
            Accuracy::BestEffort => None,
        };
        if allowed.is_some_and(|allowed| bound.is_none_or(|bound| bound > allowed)) {
            let resolution = format_duration(resolution);
            if query.from_alert {
                return Err(ExecError::NeedsRawSamples { resolution });
            }
            outcome.warnings.push(format!(
                "approximate: for part of this time retention has left only summaries at a resolution \
                 of {resolution}. Steps and windows that are multiples of that do best"
            ));
        }
        outcome.summaries.bound = bound;
        Ok((outcome, true))
    }
}

impl View {
    /// The spans of `range` in which some of these series, or of all if there is no selector, have
    /// only panes, each with its resolution.
    pub fn summarised(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<(TimeRange, Millis)>, ApiError> {
        Ok(self.engine.store().summarised(&self.narrow(selectors)?, range)?)
    }

    /// Whether there is any such span.
    pub fn has_panes(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<bool, ApiError> {
        Ok(self.engine.store().has_panes(&self.narrow(selectors)?, range)?)
    }
}
