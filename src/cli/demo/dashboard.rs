//! Opens a dashboard of the cluster twice, from raw samples and from summaries, and times both.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Sender;
use super::cluster::{Cluster, SCRAPE_INTERVAL};
use crate::cli::client::Client;
use crate::dashboard::{self, Dashboard, Request, View, When};
use crate::engine::{Engine, Query};
use crate::model::{Accuracy, Cancel, Summaries, TimeRange};

const FILE: &str = "grafana/dashboards/cluster.json";
const DASHBOARD: &str = include_str!("../../../grafana/dashboards/cluster.json");
/// Those that the dashboard reads. Weeks of the cluster's other 600 would take minutes to generate.
const METRICS: [&str; 4] = [
    "container_cpu_usage_seconds_total",
    "container_memory_working_set_bytes",
    "container_network_receive_bytes_total",
    "namespace_workload_pod:kube_pod_owner:relabel",
];

pub fn senders(cluster: &Cluster, count: usize) -> Vec<Sender> {
    cluster.senders_of(|name| METRICS.contains(&name), count)
}

pub(super) fn read() -> Result<Vec<Dashboard>> {
    Ok(dashboard::parse(DASHBOARD, FILE)?.dashboards)
}

/// Prints a row for each panel. Each is asked once in each way, so no result is reused.
pub(super) fn compare(
    out: &mut impl Write,
    engine: &Engine,
    range: TimeRange,
    url: &str,
) -> Result<()> {
    let view = View { scrape_interval: SCRAPE_INTERVAL, ..View::of(range) };
    let server = Client::anonymous(url)?;
    let dashboards = read()?;
    let requests = dashboards.iter().flat_map(|own| own.open(&view, &server).requests);

    writeln!(
        out,
        "\nThe cluster's dashboard over all of its history, opened for the first time:\n"
    )?;
    writeln!(out, "  {:32}{:>12}{:>12}", "", "raw samples", "summaries")?;
    let mut totals = [Duration::ZERO; 2];
    for Request { title, text, when, .. } in requests {
        let query = match when {
            When::Instant(time) => Query::instant(&text, time),
            When::Range(steps) => Query::range(&text, steps),
        };
        let (raw, _) = time(engine, &Query { summaries: Summaries::Off, ..query.clone() })?;
        let (quick, summarised) = time(engine, &query)?;
        let source = format!("{:.0}% from summaries", 100.0 * summarised);
        row(out, &title.unwrap_or(text), [raw, quick], &source)?;
        totals = [totals[0] + raw, totals[1] + quick];
    }
    let ratio = totals[0].div_duration_f64(totals[1]);
    row(out, "All panels", totals, &format!("{ratio:.1} times as fast"))
}

/// How long the query takes, and for what share of its samples summaries stand in.
fn time(engine: &Engine, query: &Query) -> Result<(Duration, f64)> {
    let query = Query { accuracy: Some(Accuracy::Exact), ..query.clone() };
    let started = Instant::now();
    let answer = engine.query(&query, &Cancel::default())?;
    Ok((started.elapsed(), answer.accuracy.map_or(0.0, |report| report.achieved.summarised)))
}

fn row(out: &mut impl Write, title: &str, times: [Duration; 2], remark: &str) -> Result<()> {
    let [raw, quick] = times.map(|time| format!("{:.1} ms", time.as_secs_f64() * 1e3));
    Ok(writeln!(out, "  {title:32}{raw:>12}{quick:>12}   {remark}")?)
}
