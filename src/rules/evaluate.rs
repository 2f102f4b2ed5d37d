//! Evaluates a group's rules in order, and carries what they know from one round to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::alert::Alerts;
use super::database::{Conflicts, Database, Series, WriteError};
use super::group::{Group, Identity, Rule};
use super::results;
use super::template::Origin;
use crate::exec::Carried;
use crate::model::{Labels, Millis, Steps};

/// The slots of one range query. Its result is held whole, so this bounds the memory.
pub const MOST_SLOTS_AT_ONCE: usize = 120;

#[derive(Default)]
pub struct RuleState {
    pub alerts: Alerts,
    /// The series that it wrote last.
    pub live: HashSet<Labels>,
    pub last: Option<Evaluation>,
    pub carried: Arc<Carried>,
}

/// How a rule's evaluation went.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// By the clock.
    pub started: Millis,
    pub took: Duration,
    pub error: Option<String>,
}

/// Counts of one round, or of many.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub evaluations: u64,
    pub failures: u64,
    pub samples: u64,
}

/// What to evaluate.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// More than one only without alerts, and at most [`Evaluator::slots_at_once`].
    pub slots: Steps,
    pub includes: &'a dyn Fn(&Rule) -> bool,
    pub conflicts: Conflicts,
}

impl Round<'_> {
    /// Every rule, at a time that has not been evaluated before.
    pub fn at(slot: Millis) -> Self {
        Self { slots: Steps::instant(slot), includes: &|_| true, conflicts: Conflicts::Refuse }
    }
}

pub struct Evaluator {
    pub group: Arc<Group>,
    pub database: Database,
    pub origin: Arc<Origin>,
    /// One for each rule.
    pub states: Vec<RuleState>,
    /// The live series of rules that a reload has removed.
    pub orphans: Vec<Labels>,
}

/// What a rule has yet to write.
struct Unwritten {
    rule: usize,
    values: Vec<Series>,
    markers: Vec<Series>,
}

impl Evaluator {
    pub fn new(group: Arc<Group>, database: &Database, origin: Arc<Origin>) -> Self {
        let states = group.rules.iter().map(|_| RuleState::default()).collect();
        let database = database.of(group.tenant.as_deref());
        Self { group, database, origin, states, orphans: Vec::new() }
    }

    /// Gives each state to the first rule with its identity that has none yet.
    pub fn inherit(&mut self, states: Vec<(Identity, RuleState)>) {
        let mut heirs = HashMap::<_, Vec<usize>>::new();
        for (index, rule) in self.group.rules.iter().enumerate().rev() {
            heirs.entry(rule.identity()).or_default().push(index);
        }
        for (identity, mut state) in states {
            match heirs.get_mut(&identity).and_then(Vec::pop) {
                Some(index) => {
                    if self.group.rules[index].alerting.is_none() {
                        state.alerts = Alerts::default();
                    }
                    // Its query may have changed.
                    self.states[index] = RuleState { carried: Arc::default(), ..state };
                }
                None => self.orphans.extend(state.live),
            }
        }
    }

    /// Finds the series that the rules wrote at `slot`, so that their ends can be marked.
    pub fn recall(&mut self, slot: Millis, includes: impl Fn(&Rule) -> bool) {
        let (group, time) = (&self.group, slot - self.group.query_offset);
        for (rule, state) in group.rules.iter().zip(&mut self.states).filter(|it| includes(it.0)) {
            let series = match rule.alerting {
                Some(_) => Ok(results::alert_series(rule, &state.alerts, time)),
                None => results::record(rule, group.limit, &self.database, Steps::instant(time)),
            };
            // A rule that fails has written nothing.
            state.live = series.into_iter().flatten().map(|series| series.labels).collect();
        }
    }

    /// How many slots of these recording rules can be evaluated rule by rule, with the same result
    /// as slot by slot. That is so unless one reads its own series, or those of a later rule.
    pub fn slots_at_once(&self, includes: impl Fn(&Rule) -> bool) -> usize {
        let rules = Vec::from_iter(self.group.rules.iter().filter(|rule| includes(rule)));
        let is_independent = |(index, rule): (usize, &&Rule)| {
            rule.is_same_over_range() && !rules[index..].iter().any(|later| rule.reads(later))
        };
        if rules.iter().enumerate().all(is_independent) { MOST_SLOTS_AT_ONCE } else { 1 }
    }

    /// A rule that fails keeps its error, and the others go on. Once the database is cancelled,
    /// the round ends early.
    pub fn evaluate(&mut self, round: Round<'_>) -> Tally {
        let (group, mut tally, mut unwritten) = (self.group.clone(), Tally::default(), Vec::new());
        let steps = round.slots.earlier(group.query_offset);
        for (index, rule) in group.rules.iter().enumerate().filter(|it| (round.includes)(it.1)) {
            // Rules share a write, and so a sync, until one has to see what another gave.
            if unwritten.iter().any(|earlier: &Unwritten| rule.reads(&group.rules[earlier.rule])) {
                self.write(std::mem::take(&mut unwritten), round.conflicts, &mut tally);
            }
            let (started, timer) = (Millis::now(), Instant::now());
            let mut own = Unwritten { rule: index, values: Vec::new(), markers: Vec::new() };
            let mut error = self.compute(rule, steps, &mut own).err();
            if error.is_some() && steps.count > 1 {
                // What fails at one step must not leave the others empty.
                let each =
                    steps.times().map(|time| self.compute(rule, Steps::instant(time), &mut own));
                error = each.filter_map(Result::err).last();
            }
            if self.database.is_cancelled() {
                unwritten.push(own);
                break;
            }
            tally.evaluations += steps.count as u64;
            tally.samples += own.values.iter().map(|it| it.points.len() as u64).sum::<u64>();
            self.states[index].last =
                Some(Evaluation { started, took: timer.elapsed(), error: None });
            error.into_iter().for_each(|error| self.fail(index, error, &mut tally));
            unwritten.extend((!own.values.is_empty() || !own.markers.is_empty()).then_some(own));
        }
        self.write(unwritten, round.conflicts, &mut tally);
        if !self.database.is_cancelled() {
            self.end_orphans(steps.start);
        }
        tally
    }

    fn compute(&mut self, rule: &Rule, steps: Steps, out: &mut Unwritten) -> Result<(), String> {
        let (state, limit) = (&mut self.states[out.rule], self.group.limit);
        let own = self.database.carrying(&state.carried);
        let values = match &rule.alerting {
            None => results::record(rule, limit, &own, steps)?,
            Some(alerting) => {
                let now = steps.start + self.group.query_offset;
                let result = own.query(&rule.query, steps)?;
                let surroundings = (&self.database, &*self.origin);
                let found = results::alerts((&rule.name, alerting), result, surroundings, now)?;
                // A template whose query was cancelled may have given an alert other labels.
                if self.database.is_cancelled() {
                    return Ok(());
                }
                state.alerts.advance(alerting, found, now);
                let active = state.alerts.active().count();
                if limit > 0 && active > limit {
                    state.alerts.clear();
                    return Err(format!("exceeded limit of {limit} with {active} alerts"));
                }
                results::alert_series(rule, &state.alerts, steps.start)
            }
        };
        out.markers.extend(results::stale_markers(&mut state.live, &values, steps));
        out.values.extend(values);
        Ok(())
    }

    fn write(&mut self, unwritten: Vec<Unwritten>, conflicts: Conflicts, tally: &mut Tally) {
        // Markers come last, and so give way where a series has passed from one rule to another.
        let values = unwritten.iter().flat_map(|own| &own.values);
        let all = values.chain(unwritten.iter().flat_map(|own| &own.markers));
        let Err(error) = self.database.write(all, conflicts) else { return };
        for own in unwritten {
            let outcome = match &error {
                // Writing again stores nothing twice, and tells whose fault it was.
                WriteError::Refused(_) => self.database.write(&own.values, conflicts),
                WriteError::Unavailable(_) => Err(error.clone()),
            };
            outcome.unwrap_or_else(|error| self.fail(own.rule, error.to_string(), tally));
        }
    }

    fn fail(&mut self, index: usize, error: String, tally: &mut Tally) {
        let (file, group, rule) =
            (&self.group.file, &self.group.name, &self.group.rules[index].name);
        tracing::warn!(?file, ?group, ?rule, ?error, "a rule has failed");
        tally.failures += 1;
        if let Some(last) = &mut self.states[index].last {
            last.error = Some(error);
        }
    }

    /// Marks as stale, at `time`, the series of removed rules that no other rule continues.
    pub fn end_orphans(&mut self, time: Millis) {
        let is_continued = |labels: &Labels| self.states.iter().any(|it| it.live.contains(labels));
        let ended = self.orphans.drain(..).filter(|labels| !is_continued(labels));
        let markers = Vec::from_iter(ended.map(|labels| results::stale(labels, [time])));
        if let Err(error) = self.database.write(&markers, Conflicts::Ignore) {
            tracing::warn!(%error, "cannot mark the series of removed rules as stale");
        }
    }
}
