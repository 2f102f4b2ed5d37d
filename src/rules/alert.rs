//! The life of one rule's alerts: pending, firing, resolved and forgotten.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::group::{Alerting, Texts};
use crate::model::{Labels, Millis, float_text};

/// A resolved alert is sent again for so long, for an Alertmanager that missed it.
pub const RESOLVED_RETENTION: Millis = Millis::minutes(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AlertState {
    Inactive,
    Pending,
    Firing,
}

impl AlertState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Inactive => "inactive",
            Self::Pending => "pending",
            Self::Firing => "firing",
        }
    }
}

/// Its serialised form is part of the format of the ruler's state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    pub labels: Labels,
    pub annotations: Texts,
    /// JSON has no NaN and no infinities.
    value_bits: u64,
    pub active_at: Millis,
    pub fired_at: Option<Millis>,
    pub resolved_at: Option<Millis>,
    /// Since when it has been firing only for `keep_firing_for`.
    pub keep_firing_since: Option<Millis>,
    /// A restart forgets it, since what was queued may not have arrived.
    #[serde(skip)]
    sent_at: Option<Millis>,
}

impl Alert {
    pub(super) fn new(labels: Labels, annotations: Texts, value: f64, active_at: Millis) -> Self {
        Self {
            labels,
            annotations,
            value_bits: value.to_bits(),
            active_at,
            fired_at: None,
            resolved_at: None,
            keep_firing_since: None,
            sent_at: None,
        }
    }

    /// Its series' last value, as Prometheus's APIs write it: `1.5e+02`.
    pub fn value_text(&self) -> String {
        let value = f64::from_bits(self.value_bits);
        let scientific = format!("{value:e}");
        let parts = scientific.split_once('e');
        match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
            Some((digits, power)) => format!("{digits}e{power:+03}"),
            None => float_text(value),
        }
    }

    pub fn state(&self) -> AlertState {
        match (self.fired_at, self.resolved_at) {
            (_, Some(_)) => AlertState::Inactive,
            (Some(_), None) => AlertState::Firing,
            (None, None) => AlertState::Pending,
        }
    }

    /// What a crash must not lose.
    fn times(&self) -> [Option<Millis>; 4] {
        [Some(self.active_at), self.fired_at, self.resolved_at, self.keep_firing_since]
    }

    /// Its series is in the result again, from which `fresh` was made.
    fn persist(&mut self, fresh: Self) {
        if self.resolved_at.is_some() {
            *self = fresh;
        } else {
            (self.annotations, self.value_bits) = (fresh.annotations, fresh.value_bits);
            self.keep_firing_since = None;
        }
    }

    /// Its series is not in the result. Says whether the alert is still worth keeping.
    fn subside(&mut self, rule: &Alerting, now: Millis) -> bool {
        if self.state() == AlertState::Firing {
            let is_kept = rule.keep_firing_for > Millis::ZERO
                && now - *self.keep_firing_since.get_or_insert(now) < rule.keep_firing_for;
            if !is_kept {
                (self.resolved_at, self.sent_at) = (Some(now), None);
            }
        }
        self.fired_at.is_some() && self.resolved_at.is_none_or(|at| now - at <= RESOLVED_RETENTION)
    }

    fn mature(&mut self, rule: &Alerting, now: Millis) {
        match (self.state(), now - self.active_at >= rule.hold) {
            (AlertState::Pending, true) => self.fired_at = Some(now),
            // A reload has made `for` longer.
            (AlertState::Firing, false) => {
                (self.fired_at, self.sent_at, self.keep_firing_since) = (None, None, None);
            }
            _ => {}
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Alerts {
    by_labels: BTreeMap<Labels, Alert>,
    has_changed: bool,
}

impl Alerts {
    /// Takes the alerts that the rule's result at `now` has given.
    pub fn advance(&mut self, rule: &Alerting, mut found: BTreeMap<Labels, Alert>, now: Millis) {
        self.by_labels.retain(|labels, alert| {
            let before = alert.times();
            let is_kept = match found.remove(labels) {
                Some(fresh) => {
                    alert.persist(fresh);
                    true
                }
                None => alert.subside(rule, now),
            };
            alert.mature(rule, now);
            self.has_changed |= !is_kept || alert.times() != before;
            is_kept
        });
        self.has_changed |= !found.is_empty();
        found.values_mut().for_each(|alert| alert.mature(rule, now));
        self.by_labels.extend(found);
    }

    pub fn clear(&mut self) {
        *self = Self { by_labels: BTreeMap::new(), has_changed: true };
    }

    /// Whether an alert has come, gone or changed its state since this was last asked.
    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// With those that have been resolved of late.
    pub fn all(&self) -> impl Iterator<Item = &Alert> {
        self.by_labels.values()
    }

    pub fn active(&self) -> impl Iterator<Item = &Alert> {
        self.all().filter(|alert| alert.resolved_at.is_none())
    }

    /// Those that Alertmanagers should hear of now, which then count as sent.
    pub fn due(&mut self, now: Millis, resend_delay: Millis) -> impl Iterator<Item = &Alert> {
        self.by_labels.values_mut().filter_map(move |alert| {
            let is_recent = alert.sent_at.is_some_and(|at| at <= now && now - at < resend_delay);
            (alert.fired_at.is_some() && !is_recent).then(|| {
                alert.sent_at = Some(now);
                &*alert
            })
        })
    }
}

impl FromIterator<Alert> for Alerts {
    fn from_iter<I: IntoIterator<Item = Alert>>(alerts: I) -> Self {
        let by_labels = alerts.into_iter().map(|alert| (alert.labels.clone(), alert)).collect();
        Self { by_labels, has_changed: false }
    }
}
