//! What the APIs show of a group: a snapshot from after its last round.

use std::sync::Arc;

use super::alert::{Alert, AlertState};
use super::evaluate::{Evaluation, Evaluator, Tally};
use super::group::{Group, Rule};
use crate::model::Millis;

pub struct GroupStatus {
    pub group: Arc<Group>,
    pub history: History,
    /// Whether it is waiting for senders, or catching up.
    pub is_behind: bool,
    /// It will evaluate only slots after this time.
    pub(super) last_slot: Millis,
    rules: Vec<RuleStatus>,
}

/// A group's rounds since the server started.
#[derive(Clone, Default)]
pub struct History {
    pub last: Option<Evaluation>,
    /// Slots, with those that were missed.
    pub scheduled: u64,
    pub missed: u64,
    pub total: Tally,
}

pub struct RuleStatus {
    pub last: Option<Evaluation>,
    /// Those that are pending or firing.
    pub alerts: Vec<Alert>,
}

impl GroupStatus {
    pub(super) fn of(
        evaluator: &Evaluator,
        history: History,
        is_behind: bool,
        last_slot: Millis,
    ) -> Self {
        let rules = evaluator.states.iter().map(|state| RuleStatus {
            last: state.last.clone(),
            alerts: state.alerts.active().cloned().collect(),
        });
        Self {
            group: evaluator.group.clone(),
            history,
            is_behind,
            last_slot,
            rules: rules.collect(),
        }
    }

    pub fn rules(&self) -> impl Iterator<Item = (&Rule, &RuleStatus)> {
        self.group.rules.iter().zip(&self.rules)
    }
}

impl RuleStatus {
    pub fn error(&self) -> Option<&str> {
        self.last.as_ref()?.error.as_deref()
    }

    /// `ok`, `err`, or `unknown` before its first evaluation.
    pub fn health(&self) -> &'static str {
        match (&self.last, self.error()) {
            (None, _) => "unknown",
            (_, None) => "ok",
            (_, Some(_)) => "err",
        }
    }

    /// That of its furthest alert. `None` while it has neither been evaluated nor restored one.
    pub fn state(&self) -> Option<AlertState> {
        let furthest = self.alerts.iter().map(Alert::state).max();
        furthest.or(self.last.as_ref().map(|_| AlertState::Inactive))
    }
}

impl History {
    pub(super) fn note(&mut self, round: Evaluation, tally: Tally, slots: u64, missed: u64) {
        self.last = Some(round);
        self.scheduled += slots + missed;
        self.missed += missed;
        self.total.evaluations += tally.evaluations;
        self.total.failures += tally.failures;
        self.total.samples += tally.samples;
    }
}
