//! From what a rule's query gives to the series that the rule writes.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::alert::{Alert, Alerts};
use super::database::{Database, Point, Series};
use super::group::{ALERTS, ALERTS_FOR_STATE, Alerting, Rule, Texts};
use super::template::{Origin, Subject, Template};
use crate::model::{Labels, METRIC_NAME, Millis, STALE_MARKER, Steps};

pub const ALERT_NAME: &str = "alertname";

pub fn pairs(texts: &Texts) -> impl Iterator<Item = (&str, &str)> {
    texts.iter().map(|(name, text)| (&**name, &**text))
}

/// A recording rule's series at the steps.
pub fn record(
    rule: &Rule,
    limit: usize,
    database: &Database,
    steps: Steps,
) -> Result<Vec<Series>, String> {
    let mut recorded = HashMap::<Labels, Vec<(Millis, Point)>>::default();
    let mut counts = vec![0; steps.count];
    for Series { labels, points } in database.query(&rule.query, steps)? {
        for (time, _) in &points {
            let step = ((*time - steps.start).0 / steps.interval.0) as usize;
            counts.get_mut(step).into_iter().for_each(|count| *count += 1);
        }
        let labels = labels.iter().chain([(METRIC_NAME, &*rule.name)]).chain(pairs(&rule.labels));
        // Series that never meet in time may well become one.
        let merged = recorded.entry(database.complete(labels.collect())).or_default();
        merged.extend(points);
        merged.sort_by_key(|(time, _)| *time);
        if merged.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(same_labels("rule"));
        }
    }
    match counts.into_iter().max() {
        Some(most) if limit > 0 && most > limit => {
            Err(format!("exceeded limit of {limit} with {most} series"))
        }
        _ => Ok(recorded.into_iter().map(|(labels, points)| Series { labels, points }).collect()),
    }
}

/// The alerts that a result stands for, as if each were new at `now`.
pub fn alerts(
    (name, rule): (&str, &Alerting),
    result: Vec<Series>,
    (database, origin): (&Database, &Origin),
    now: Millis,
) -> Result<BTreeMap<Labels, Alert>, String> {
    let mut alerts = BTreeMap::new();
    if result.is_empty() {
        return Ok(alerts);
    }
    let [label_templates, annotation_templates] =
        [&rule.label_templates, &rule.annotation_templates].map(|all| {
            Vec::from_iter(all.iter().map(|(name, it)| (name, it.bind(database, now, origin))))
        });
    for Series { labels, points } in result {
        let Some((_, point)) = points.first() else { continue };
        let subject = Subject::new(&labels, point, origin);
        let [own, annotations] = [&label_templates, &annotation_templates].map(|templates| {
            let expand = |template: &Template| template.expand(&subject);
            Texts::from_iter(templates.iter().map(|(name, it)| (name.to_string(), expand(it))))
        });
        let labels =
            labels.iter().chain(pairs(&own)).chain([(METRIC_NAME, ""), (ALERT_NAME, name)]);
        let labels = database.complete(labels.collect());
        let value = if let Point::Float(value) = point { *value } else { 0.0 };
        if alerts.insert(labels.clone(), Alert::new(labels, annotations, value, now)).is_some() {
            return Err(same_labels("alert"));
        }
    }
    Ok(alerts)
}

fn same_labels(kind: &str) -> String {
    format!("vector contains metrics with the same labelset after applying {kind} labels")
}

/// `ALERTS` and `ALERTS_FOR_STATE` for each active alert.
pub fn alert_series(rule: &Rule, alerts: &Alerts, time: Millis) -> Vec<Series> {
    let both = |alert: &Alert| {
        // As in Prometheus, a label whose template gave nothing shows the template here.
        let series = |own: &[(&str, &str)], value| Series {
            labels: pairs(&rule.labels).chain(alert.labels.iter()).chain(own.to_vec()).collect(),
            points: vec![(time, Point::Float(value))],
        };
        [
            series(&[(METRIC_NAME, ALERTS), ("alertstate", alert.state().name())], 1.0),
            series(&[(METRIC_NAME, ALERTS_FOR_STATE)], alert.active_at.as_seconds().floor()),
        ]
    };
    alerts.active().flat_map(both).collect()
}

/// A stale marker wherever a series has no value at the step after one at which it had. `live` has
/// the series of the step before the first, and is given those of the last.
pub fn stale_markers(live: &mut HashSet<Labels>, series: &[Series], steps: Steps) -> Vec<Series> {
    let mut ended = std::mem::take(live);
    let mut markers = Vec::new();
    for Series { labels, points } in series {
        let known = ended.take(labels);
        let mut expected = known.is_some().then_some(steps.start);
        let mut ends = Vec::new();
        for (time, _) in points {
            ends.extend(expected.filter(|expected| expected < time));
            expected = Some(*time + steps.interval);
        }
        match expected {
            Some(end) if end <= steps.last() => ends.push(end),
            _ => live.extend([known.unwrap_or_else(|| labels.clone())]),
        }
        if !ends.is_empty() {
            markers.push(stale(labels.clone(), ends));
        }
    }
    markers.extend(ended.into_iter().map(|labels| stale(labels, [steps.start])));
    markers
}

pub fn stale(labels: Labels, times: impl IntoIterator<Item = Millis>) -> Series {
    let points = times.into_iter().map(|time| (time, Point::Float(STALE_MARKER)));
    Series { labels, points: points.collect() }
}
