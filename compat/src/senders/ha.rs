//! Two Prometheus servers scrape one target, and promgrid keeps one history of it.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::When;
use promgrid::model::{Millis, Steps};
use serde_json::json;

use super::remote_write::write_url;
use super::{ask, eventually, prometheus, target};
use crate::peers::{Launch, Program, Server};

const SCRAPE: Millis = Millis::seconds(1);
/// Two and a half intervals, give or take the jitter of scrapes.
const GAP: [Millis; 2] = [Millis(2300), Millis(2700)];

pub fn check(outage: Duration) -> Result<()> {
    let mut ours = Launch::new(Program::Promgrid).start()?;
    let target = target::start()?;
    let mut replicas = [replica(0, target, &ours)?, replica(1, target, &ours)?];
    eventually("both replicas to write", || {
        ensure!(ours.own_metric("promgrid_ingest_standby_samples_total")? > 0.0, "one has not");
        Ok(())
    })?;
    ours.kill();
    sleep(outage);
    ours.restart()?;
    // By then both have sent their backlogs.
    wait_past(&ours, Millis::now() + Millis::seconds(3))?;

    let (_, owner) = *history(&ours)?.last().context("no samples")?;
    replicas[owner].kill();
    wait_past(&ours, Millis::now() + Millis::seconds(5))?;

    let history = history(&ours)?;
    let gap = history.windows(2).map(|two| two[1].0 - two[0].0).max().unwrap_or_default();
    ensure!(gap <= GAP[1], "there is a gap of {} ms", gap.0);
    let terms = Vec::from_iter(history.chunk_by(|a, b| a.1 == b.1));
    ensure!(terms.len() > 1, "the standby never took over");
    for &[before, _, after] in terms.array_windows() {
        let filled = after[0].0 - before[before.len() - 1].0;
        ensure!(filled >= GAP[0], "the replicas' samples are interleaved: {history:?}");
    }
    let rates = rates(&ours, history[0].0, history[history.len() - 1].0)?;
    ensure!(
        rates.iter().all(|rate| (900.0..1100.0).contains(rate)),
        "not 1,000 a second: {rates:?}"
    );
    println!(
        "HA pair: {} terms over an outage of {outage:?} and a killed replica; the longest gap is {} ms",
        terms.len(),
        gap.0
    );
    Ok(())
}

fn replica(number: u8, target: SocketAddr, ours: &Server) -> Result<Server> {
    let queue = json!({"batch_send_deadline": "500ms", "max_backoff": "500ms", "min_shards": 3});
    let config = json!({
        "global": {"external_labels": {"prometheus_replica": format!("prometheus-k8s-{number}")}},
        "scrape_configs": [target::job("target", target, number)],
        "remote_write": [{"url": write_url(ours), "queue_config": queue}],
    });
    prometheus().config(config.to_string()).start()
}

/// Waits for a sample after `time`. All the while, the target must be up just once.
fn wait_past(ours: &Server, time: Millis) -> Result<()> {
    let mut sums = Vec::new();
    eventually("new samples", || {
        sums.push(ask(ours, "sum(last_over_time(up[1h]))", Millis::now())?.floats().sum::<f64>());
        ensure!(history(ours)?.last().is_some_and(|&(last, _)| last > time), "there are none");
        Ok(())
    })?;
    ensure!(sums.iter().all(|&sum| sum == 1.0), "sum(up) was {sums:?}");
    Ok(())
}

/// The time of each stored scrape, and whose it is.
fn history(ours: &Server) -> Result<Vec<(Millis, usize)>> {
    let series = ask(ours, "scraper[1h]", Millis::now())?.series;
    ensure!(series.len() == 1, "there are {} series of one metric", series.len());
    let scrapes =
        series[0].points.iter().filter_map(|(time, it)| Some((*time, it.float()? as usize)));
    Ok(scrapes.collect())
}

/// At every second, and zero where `sum(up)` is not 1.
fn rates(ours: &Server, first: Millis, last: Millis) -> Result<Vec<f64>> {
    let steps = Steps::between(first + SCRAPE * 10, last, SCRAPE);
    let query = "sum(rate(ticks_total[10s])) * (sum(up) == bool 1)";
    let rates =
        Vec::from_iter(ours.client().query(query, When::Range(steps), &[])?.data()?.floats());
    ensure!(
        rates.len() == steps.count,
        "only {} of {} steps have a rate",
        rates.len(),
        steps.count
    );
    Ok(rates)
}
