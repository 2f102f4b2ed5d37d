//! `compat shards`: vmagent shards writes over three promgrids, and a Prometheus that reads all
//! three must answer as one that holds everything.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::When;
use promgrid::cli::demo::fleet::{Fleet, Troubles, service};
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::{Millis, Steps};
use serde_json::json;

use crate::diff::{DataSet, LENGTH, START};
use crate::peers::{Launch, Program, Server, wait_for};
use crate::senders::{ask, prometheus, write_url};

const PATIENCE: Duration = Duration::from_secs(90);
const HISTORY: Millis = Millis::minutes(45);

const QUERIES: &[&str] = &[
    "sum by (job) (rate(http_requests_total[5m]))",
    "quantile by (zone) (0.9, queue_latency_seconds)",
    "histogram_quantile(0.99, sum by (job, le) (rate(http_request_duration_seconds_bucket[5m])))",
    "sum by (pod) (memory_used_bytes) / sum by (pod) (memory_limit_bytes)",
    r#"max without (shard) (irate(cpu_seconds_total{mode=~"user|system", job!="api"}[1m]))"#,
    r#"count by (__name__) ({job=~".+"})"#,
];

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<()> {
    check_shards()?;
    check_chunks()
}

fn reader_of(servers: &[Server]) -> Result<Server> {
    let read = |server: &Server| json!({"url": format!("{}/api/v1/read", server.url()), "read_recent": true});
    prometheus()
        .config(json!({"remote_read": Vec::from_iter(servers.iter().map(read))}).to_string())
        .start()
}

fn check_shards() -> Result<()> {
    let shard = |number| {
        Launch::new(Program::Promgrid)
            .config(format!("external_labels: {{shard: s{number}}}"))
            .start()
    };
    let shards = (0..3).map(shard).collect::<Result<Vec<_>>>()?;
    let (whole, reader) = (prometheus().start()?, reader_of(&shards)?);
    let agent = Launch::new(Program::Vmagent)
        .args(shards.iter().map(|shard| format!("-remoteWrite.url={}", write_url(shard))))
        .args(["-remoteWrite.shardByURL", "-remoteWrite.flushInterval=200ms"])
        .start()?;

    let end = Millis::now().floor(Millis::minutes(1));
    let troubles = Troubles { replaced: 0.01, restarted: 0.01, missed: 0.01, late: 0.2 };
    let (start, interval) = (end - HISTORY, Millis::seconds(15));
    let fleet =
        Fleet { seed: 1, targets: 6, blueprint: service, start, interval, phases: 6, troubles };
    for mut sender in fleet.senders(1) {
        sender.send_until(end, |body| {
            [&agent, &whole]
                .iter()
                .try_for_each(|to| to.client().remote_write(body)?.success().map(drop))
        })?;
    }
    // Functions that drop the name would make the series of one target collide.
    let stored = |server: &Server| {
        let series = ask(server, r#"{job=~".+"}[1h]"#, end)?.series;
        anyhow::Ok(series.iter().map(|series| series.points.len()).sum::<usize>())
    };
    let sent = stored(&whole)?;
    let counts = wait_for("vmagent to deliver every sample", PATIENCE, || {
        let counts = shards.iter().map(stored).collect::<Result<Vec<_>>>()?;
        Ok((counts.iter().sum::<usize>() == sent).then_some(counts))
    })?;
    ensure!(counts.iter().all(|&count| count > sent / 5), "the shards hold {counts:?} samples");

    let mut points = 0;
    for query in QUERIES {
        for when in
            [When::Range(Steps::between(start, end, Millis::seconds(30))), When::Instant(end)]
        {
            let [expected, found] =
                [&whole, &reader].map(|server| server.client().query(query, when, &[])?.data());
            points += compare_data(&expected?, &found?, &Tolerance::of(query, 0.0))
                .context(*query)?
                .points;
        }
    }
    let named = ask(&reader, "count by (shard) (config_limit)", end)?.series.len();
    ensure!(named == shards.len(), "the reader sees the external labels of {named} shards");
    check_metrics_page(&shards[0])?;
    println!(
        "three shards hold {counts:?} samples, and a Prometheus that reads them agrees on {points} points"
    );
    Ok(())
}

/// A Thanos sidecar reads `/metrics` with the parser that `promtool` has too.
fn check_metrics_page(server: &Server) -> Result<()> {
    /// Its exit status for a page that parses, but whose names it would choose otherwise.
    const ONLY_ADVICE: i32 = 3;
    let page = server.folder().join("metrics");
    std::fs::write(&page, server.client().get("/metrics", &[])?.success()?.body)?;
    let mut promtool = Program::Promtool.command()?;
    let output = promtool.args(["check", "metrics"]).stdin(std::fs::File::open(page)?).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        matches!(output.status.code(), Some(0 | ONLY_ADVICE)),
        "promtool cannot read /metrics: {complaint}"
    );
    Ok(())
}

/// Prometheus asks for streamed chunks, and must decode them to the samples that it was sent.
fn check_chunks() -> Result<()> {
    let (whole, mut ours) = (prometheus().start()?, [Launch::new(Program::Promgrid).start()?]);
    DataSet::Troubled.load(1, &whole, &mut ours[0])?;
    let (reader, end) = (reader_of(&ours)?, START + LENGTH);
    let steps = When::Range(Steps::between(START, end, Millis::seconds(20)));
    let mut points = 0;
    for name in ours[0].client().data::<Vec<String>>("/api/v1/label/__name__/values", &[])? {
        let selector = format!("{{{name:?}}}");
        let asked = [
            (format!("{selector}[2h]"), When::Instant(end)),
            // These see stale markers and the hints of resets.
            (selector.clone(), steps),
            (format!("resets({selector}[10m])"), steps),
        ];
        for (query, when) in asked {
            let [expected, found] =
                [&whole, &reader].map(|server| server.client().query(&query, when, &[])?.data());
            points +=
                compare_data(&expected?, &found?, &Tolerance::default()).context(query)?.points;
        }
    }
    ensure!(points > 0, "there is nothing to compare");
    println!(
        "Prometheus decodes the streamed chunks of floats and histograms: {points} points agree"
    );
    Ok(())
}
