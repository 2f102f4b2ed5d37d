//! `compat e2e`: a real Prometheus scrapes a real node_exporter and writes to promgrid, and both
//! must then give the same answers.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Client, Pairs, When};
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::{Millis, Steps};

use crate::peers::{Launch, Program, Server, free_port, wait_for};

const PATIENCE: Duration = Duration::from_secs(120);
/// With scrapes four times a second, this gives every window below dozens of samples.
const WHILE_BOTH_RUN: Millis = Millis::seconds(8);
const AFTER_ONE_STOPS: Millis = Millis::seconds(3);

/// `node` is scraped throughout. `leaving` is stopped, which ends its series with stale markers.
const QUERIES: &[&str] = &[
    r#"{job="node"}"#,
    r#"node_cpu_seconds_total{mode!="idle", cpu=~"0|1", job!~"l.*", missing=""}"#,
    r#"{__name__=~"node_memory_.*_bytes", job="leaving"}"#,
    "up",
    "node_time_seconds offset 2s",
    "rate(node_cpu_seconds_total[3s])",
    "increase(node_context_switches_total[5s])",
    "irate(node_intr_total[2s])",
    "avg_over_time(node_memory_MemFree_bytes[4s])",
    "min_over_time(node_memory_MemFree_bytes[4s])",
    "max_over_time(scrape_duration_seconds[4s])",
    "sum_over_time(scrape_duration_seconds[4s])",
    "count_over_time(node_load1[4s])",
    "last_over_time(node_load1[4s])",
    "present_over_time(node_load1[4s])",
    "stddev_over_time(scrape_duration_seconds[4s])",
    "stdvar_over_time(scrape_duration_seconds[4s])",
    "quantile_over_time(0.9, scrape_duration_seconds[4s])",
    "sum by (mode) (rate(node_cpu_seconds_total[3s]))",
    "avg without (cpu) (node_cpu_seconds_total)",
    "min(node_scrape_collector_duration_seconds)",
    "max by (job) (node_scrape_collector_duration_seconds)",
    "count by (job) (node_cpu_seconds_total)",
    "group by (mode) (node_cpu_seconds_total)",
    "stddev by (job) (node_cpu_seconds_total)",
    "stdvar by (job) (node_cpu_seconds_total)",
    "quantile by (job) (0.99, node_cpu_seconds_total)",
    "topk by (job) (3, node_cpu_seconds_total)",
    "bottomk(2, node_scrape_collector_duration_seconds)",
    r#"count_values("value", up)"#,
    "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    "node_cpu_seconds_total / ignoring (mode) group_left sum without (mode) (node_cpu_seconds_total)",
    "node_load1 * on (instance) group_left (release) node_uname_info",
    "node_cpu_seconds_total > bool 100",
    "up == 1 and on (job) node_load1",
    "up unless on (job) node_load1 or vector(2)",
    r#"histogram_quantile(0.9, sum by (le) (rate(prometheus_http_request_duration_seconds_bucket{handler="/metrics"}[5s])))"#,
];

/// The parameters that each query is asked with, and the error that they allow.
const MODES: &[(Pairs<'static>, f64)] = &[
    (&[], 0.0),
    (&[("summaries", "off")], 0.0),
    (&[("accuracy", "0.01"), ("summaries", "prefer")], 0.01),
];

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<()> {
    check_alert_rules()?;
    let mut promgrid = Launch::new(Program::Promgrid).start()?;
    let (node, mut leaving) = (node_exporter()?, node_exporter()?);
    let port = free_port()?;
    let config = configuration(&promgrid, &node, &leaving, port);
    let prometheus = Launch::new(Program::Prometheus).port(port).config(config).start()?;

    wait_for("the first scrape of every target", PATIENCE, || {
        Ok((value_now(promgrid.client(), "count(up)")? == Some(3.0)).then_some(()))
    })?;
    let start = Millis::now();
    wait_until_delivered(&promgrid, start + WHILE_BOTH_RUN)?;
    leaving.kill();
    let end = Millis::now() + AFTER_ONE_STOPS;
    wait_until_delivered(&promgrid, end)?;

    let steps = Steps::between(start, end, Millis(500));
    let ended =
        prometheus.client().query(r#"node_load1{job="leaving"}"#, When::Instant(end), &[])?;
    ensure!(ended.data()?.series.is_empty(), "the stopped exporter's series did not go stale");
    let points = compare_all(prometheus.client(), promgrid.client(), steps)?;
    println!("{} queries agree with Prometheus, on {points} points", QUERIES.len());
    promgrid.restart()?;
    compare_all(prometheus.client(), promgrid.client(), steps).context("after kill -9")?;
    println!("and again after kill -9");
    Ok(())
}

fn check_alert_rules() -> Result<()> {
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/../grafana/alerts.yml");
    let check = ["check", "rules", "--lint=all", "--lint-fatal", rules];
    ensure!(
        Program::Promtool.command()?.args(check).status()?.success(),
        "promtool refuses {rules}"
    );
    Ok(())
}

fn node_exporter() -> Result<Server> {
    let collectors = ["cpu", "loadavg", "meminfo", "stat", "time", "uname"];
    let flags = collectors.map(|name| format!("--collector.{name}"));
    Launch::new(Program::NodeExporter).arg("--collector.disable-defaults").args(flags).start()
}

/// One shard keeps the order of the scrapes, so the arrival of one implies that of all before it.
fn configuration(promgrid: &Server, node: &Server, leaving: &Server, own_port: u16) -> String {
    let (url, node, leaving) = (promgrid.url(), node.address(), leaving.address());
    format!(
        "
global: {{scrape_interval: 250ms}}
scrape_configs:
  - {{job_name: node, static_configs: [targets: ['{node}']]}}
  - {{job_name: leaving, static_configs: [targets: ['{leaving}']]}}
  - {{job_name: prometheus, static_configs: [targets: ['127.0.0.1:{own_port}']]}}
remote_write:
  - url: {url}/api/v1/write
    queue_config: {{batch_send_deadline: 200ms, max_shards: 1}}
"
    )
}

fn value_now(client: &Client, query: &str) -> Result<Option<f64>> {
    Ok(client.query(query, When::Instant(Millis::now()), &[])?.data()?.floats().next())
}

fn wait_until_delivered(promgrid: &Server, time: Millis) -> Result<()> {
    wait_for("Prometheus to deliver its samples", PATIENCE, || {
        let oldest = value_now(promgrid.client(), "min(timestamp(up))")?;
        Ok(oldest.filter(|oldest| *oldest > time.as_seconds()).map(drop))
    })
}

fn compare_all(reference: &Client, ours: &Client, steps: Steps) -> Result<usize> {
    let mut points = 0;
    for query in QUERIES {
        for when in [When::Range(steps), When::Instant(steps.start + WHILE_BOTH_RUN - Millis(123))]
        {
            let expected = reference.query(query, when, &[])?.data().context(*query)?;
            ensure!(expected.floats().any(f64::is_finite), "{query} has nothing to compare");
            for (parameters, error) in MODES {
                let answer = ours.query(query, when, parameters)?.data().context(*query)?;
                let agreement = compare_data(&expected, &answer, &Tolerance::of(query, *error));
                points += agreement.with_context(|| format!("{query} with {parameters:?}"))?.points;
            }
        }
    }
    Ok(points)
}
