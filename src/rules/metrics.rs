//! What `/metrics` shows of rules and of sending alerts. Names follow Prometheus's.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::alert::AlertState;
use super::notify::Deliveries;
use super::ruler::Ruler;
use super::status::GroupStatus;

/// A name, its help, and how to read it.
type Figure<T> = (&'static str, &'static str, MetricType, fn(&T) -> f64);

const OF_GROUPS: [Figure<GroupStatus>; 12] = [
    ("evaluations", "Evaluations of rules.", Counter, |it| it.history.total.evaluations as f64),
    ("evaluation_failures", "Evaluations that failed.", Counter, |it| {
        it.history.total.failures as f64
    }),
    ("samples", "Samples that rules gave.", Counter, |it| it.history.total.samples as f64),
    ("group_iterations", "Rounds that were due.", Counter, |it| it.history.scheduled as f64),
    ("group_iterations_missed", "Rounds skipped for slowness.", Counter, |it| {
        it.history.missed as f64
    }),
    ("group_interval_seconds", "The group's interval.", Gauge, |it| it.group.interval.as_seconds()),
    ("group_rules", "Rules in the group.", Gauge, |it| it.group.rules.len() as f64),
    ("group_last_duration_seconds", "How long the last round took.", Gauge, |it| {
        it.history.last.as_ref().map_or(0.0, |last| last.took.as_secs_f64())
    }),
    ("group_last_evaluation_timestamp_seconds", "When the last round began.", Gauge, |it| {
        it.history.last.as_ref().map_or(0.0, |last| last.started.as_seconds())
    }),
    ("group_behind", "1 while waiting for senders or catching up.", Gauge, |it| {
        it.is_behind.into()
    }),
    ("group_pending_alerts", "Alerts that are pending.", Gauge, |it| {
        alerts(it, AlertState::Pending)
    }),
    ("group_firing_alerts", "Alerts that are firing.", Gauge, |it| alerts(it, AlertState::Firing)),
];

const OF_ALERTMANAGERS: [Figure<Deliveries>; 4] = [
    ("sent", "Alerts that the Alertmanager has taken.", Counter, |it| it.sent as f64),
    ("errors", "Alerts in requests that failed.", Counter, |it| it.errors as f64),
    ("dropped", "Alerts that were given up.", Counter, |it| it.dropped as f64),
    ("queue_length", "Alerts that are waiting to be sent.", Gauge, |it| it.queued as f64),
];

fn alerts(group: &GroupStatus, state: AlertState) -> f64 {
    let alerts = group.rules().flat_map(|(_, status)| &status.alerts);
    alerts.filter(|alert| alert.state() == state).count() as f64
}

impl Ruler {
    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(Figures(self.clone())));
    }
}

struct Figures(Ruler);

impl fmt::Debug for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Figures")
    }
}

impl Collector for Figures {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let statuses = self.0.groups();
        let groups = Vec::from_iter(statuses.iter().map(|status| {
            let tenant = status.group.tenant.iter().map(|name| ("tenant", escaped(name)));
            let key = ("rule_group", escaped(&status.group.key()));
            (Vec::from_iter([key].into_iter().chain(tenant)), &**status)
        }));
        encode(&mut encoder, "promgrid_rule", &OF_GROUPS, &groups)?;
        let outboxes = self.0.notifier().outboxes();
        let deliveries = Vec::from_iter(outboxes.iter().map(|outbox| outbox.deliveries()));
        let labels = outboxes.iter().map(|outbox| vec![("alertmanager", escaped(&outbox.url()))]);
        let alertmanagers = Vec::from_iter(labels.zip(&deliveries));
        encode(&mut encoder, "promgrid_notifications", &OF_ALERTMANAGERS, &alertmanagers)
    }
}

fn encode<T>(
    encoder: &mut DescriptorEncoder<'_>,
    prefix: &str,
    figures: &[Figure<T>],
    subjects: &[(Vec<(&str, String)>, &T)],
) -> fmt::Result {
    for &(name, help, kind, read) in figures.iter().filter(|_| !subjects.is_empty()) {
        let name = format!("{prefix}_{name}");
        let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
        for (labels, subject) in subjects {
            let metric = family.encode_family(labels)?;
            match kind {
                Counter => ConstCounter::new(read(subject)).encode(metric),
                _ => ConstGauge::new(read(subject)).encode(metric),
            }?;
        }
    }
    Ok(())
}

/// The encoder writes label values as they are.
fn escaped(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
