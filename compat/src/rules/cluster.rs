//! Runs rules over the simulated cluster, and has `promtool` confirm every result.
//!
//! What we get becomes a unit test. Our alerts at each round are its expected alerts. Our recorded
//! series become input under other names, and further rules record wherever Prometheus's differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use anyhow::{Result, ensure};
use promgrid::cli::demo::cluster::Cluster;
use promgrid::model::{
    Features, Labels, METRIC_NAME, Millis, STALE_MARKER, Steps, is_stale_marker,
};
use promgrid::rules::unit_test::Simulation;
use promgrid::rules::{Group, Origin, Point, Series};
use serde_json::{Value, json};

use super::faults::Faults;
use crate::peers::Program;

const ROUNDS: Steps = Steps { start: Millis::ZERO, interval: Millis::minutes(1), count: 44 };
/// `promtool` takes samples only at multiples of one interval, so they are moved to these.
const TICK: Millis = Millis::seconds(5);
const LEAST_FULL_LIVES: usize = 30;

type Floats = BTreeMap<Labels, BTreeMap<Millis, f64>>;

pub fn check(groups: Vec<Group>) -> Result<()> {
    let groups = Vec::from_iter(groups.into_iter().map(Arc::new));
    let names = |is_alerting: bool| {
        let rules = groups.iter().flat_map(|group| &group.rules);
        BTreeSet::from_iter(
            rules.filter(|it| it.alerting.is_some() == is_alerting).map(|it| &*it.name),
        )
    };
    let mut series = scrape(&groups)?;
    let scraped = series.len();
    let mut simulation =
        Simulation::new(&groups, Origin::default(), ROUNDS.interval, Features::default())?;
    let mut alert_cases = Vec::new();
    for time in ROUNDS.times() {
        simulation.advance(&round(&series, time), time)?;
        alert_cases.extend(names(true).into_iter().map(|name| {
            let firing = simulation.firing(name);
            let firing = firing.map(|it| json!({"exp_labels": it.labels, "exp_annotations": it.annotations}));
            json!({"alertname": name, "eval_time": span(time), "exp_alerts": Value::from_iter(firing)})
        }));
    }

    let (mut comparisons, mut samples) = (Vec::new(), 0);
    for metric in names(false).into_iter().chain(["ALERTS", "ALERTS_FOR_STATE"]) {
        for Series { labels, points } in simulation.query(metric, ROUNDS)? {
            samples += points.len();
            let mut own = BTreeMap::from_iter(ROUNDS.times().map(|time| (time, STALE_MARKER)));
            own.extend(points.iter().map(|(time, point)| (*time, float(point))));
            series.insert(
                labels.iter().chain([(METRIC_NAME, &*format!("ours:{metric}"))]).collect(),
                own,
            );
        }
        comparisons.extend(comparisons_of(metric));
    }
    confirm(&groups, comparisons, &series, alert_cases, samples)?;

    let rules: usize = groups.iter().map(|group| group.rules.len()).sum();
    println!("{rules} rules over {scraped} series, for {} rounds: as in promtool", ROUNDS.count);
    let lives = full_lives(&simulation)?;
    println!(
        "{samples} recorded samples; alerts of {lives} names were pending, fired and resolved"
    );
    ensure!(lives >= LEAST_FULL_LIVES, "that is fewer than {LEAST_FULL_LIVES}");
    Ok(())
}

/// The cluster's series that the rules name, with faults.
fn scrape(groups: &[Arc<Group>]) -> Result<Floats> {
    let queries = groups.iter().flat_map(|group| &group.rules).map(|rule| &rule.query);
    let words =
        queries.flat_map(|query| query.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let (words, faults) = (BTreeSet::from_iter(words), Faults::new()?);
    let cluster = Cluster { pods: 12, has_recorded_series: false, ..Cluster::new(2, ROUNDS.start) };
    let mut series = Floats::new();
    for mut sender in cluster.senders(1) {
        let keep = |labels: &Labels, time: Millis, value: &mut f64| {
            if words.contains(labels.metric()) && time >= ROUNDS.start {
                let value = faults.apply(labels, time, *value);
                series.entry(labels.clone()).or_default().insert(time.floor(TICK), value);
            }
        };
        sender.send_altered_until(ROUNDS.last(), keep, |_| Ok(()))?;
    }
    Ok(series)
}

/// The samples since the round before.
fn round(series: &Floats, time: Millis) -> Vec<Series> {
    let new = series.iter().map(|(labels, samples)| {
        let samples = samples.range(time - ROUNDS.interval + Millis(1)..=time);
        let points = samples.map(|(&time, &value)| (time, Point::Float(value))).collect();
        Series { labels: labels.clone(), points }
    });
    new.filter(|series| !series.points.is_empty()).collect()
}

/// Rules that record the series in which a metric and our copy of it differ, and count the others.
fn comparisons_of(metric: &str) -> [Value; 2] {
    let (a, b) = (metric, format!("ours:{metric}"));
    let same = format!(
        "abs({a} - {b}) <= 1e-9 * abs({b}) + 1e-12 or {a} == {b} or ({a} != {a} and {b} != {b})"
    );
    [("differs", format!("({a} or {b}) unless ({same})")), ("agrees", format!("count({same})"))]
        .map(|(record, expr)| json!({"record": record, "expr": expr, "labels": {"metric": metric}}))
}

fn confirm(
    groups: &[Arc<Group>],
    comparisons: Vec<Value>,
    series: &Floats,
    alert_cases: Vec<Value>,
    samples: usize,
) -> Result<()> {
    let mut plain = Vec::from_iter(groups.iter().map(|group| super::plain(group)));
    plain.push(json!({"name": "comparisons", "rules": comparisons}));
    let input = series
        .iter()
        .map(|(labels, own)| json!({"series": labels.to_string(), "values": notation(own)}));
    let end = span(ROUNDS.last());
    let script = json!({
        "rule_files": ["rules.yml"],
        "evaluation_interval": span(ROUNDS.interval),
        "group_eval_order": Value::from_iter(plain.iter().map(|group| group["name"].clone())),
        "tests": [{
            "interval": span(TICK),
            "input_series": Value::from_iter(input),
            "alert_rule_test": alert_cases,
            "promql_expr_test": [
                {"expr": "count_over_time(differs[1d])", "eval_time": end},
                {"expr": "sum(sum_over_time(agrees[1d]))", "eval_time": end, "exp_samples": [{"value": samples}]},
            ],
        }],
    });
    let folder = tempfile::tempdir()?;
    fs::write(
        folder.path().join("rules.yml"),
        serde_json::to_vec_pretty(&json!({"groups": plain}))?,
    )?;
    fs::write(folder.path().join("test.yml"), serde_json::to_vec_pretty(&script)?)?;
    let mut promtool = Program::Promtool.command()?;
    crate::peers::finish(promtool.args(["test", "rules", "test.yml"]).current_dir(folder.path()))
}

/// How many names have an alert that was pending, then firing, and is gone in the end.
fn full_lives(simulation: &Simulation) -> Result<usize> {
    let was = |state| {
        format!("max without (alertstate) (max_over_time(ALERTS{{alertstate='{state}'}}[1d]))")
    };
    let lives =
        format!("{} and {} unless ignoring (alertstate) ALERTS", was("pending"), was("firing"));
    let names = format!("count by (alertname) ({lives})");
    Ok(simulation.query(&names, Steps::instant(ROUNDS.last()))?.len())
}

fn notation(samples: &BTreeMap<Millis, f64>) -> String {
    let (mut items, mut next) = (Vec::new(), ROUNDS.start);
    for (&time, &value) in samples {
        items.extend((time > next).then(|| format!("_x{}", (time - next).0 / TICK.0)));
        items.push(if is_stale_marker(value) { "stale".into() } else { format!("{value:e}") });
        next = time + TICK;
    }
    items.join(" ")
}

fn float(point: &Point) -> f64 {
    match point {
        Point::Float(value) => *value,
        Point::Histogram(_) => unreachable!("the cluster has no native histograms"),
    }
}

fn span(length: Millis) -> String {
    format!("{}ms", length.0)
}
