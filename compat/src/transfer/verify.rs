//! `promgrid verify` on kube-prometheus's dashboards and rules, against a Prometheus that has
//! external labels, as each that the Operator runs has.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Series, seconds};
use promgrid::cli::demo::cluster::Cluster;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;

use crate::peers::{Launch, Program, Server, finish, promgrid};
use crate::senders::{ask, prometheus};

const CONFIG: &str = "global:
  scrape_interval: 30s
  external_labels: {cluster: prod, prometheus: monitoring/k8s, prometheus_replica: prometheus-k8s-0}
";
const END: Millis = Millis::days(20_000);
const HISTORY: Millis = Millis::minutes(30);
/// Most alerts are rightly silent, and the cluster runs no Windows, macOS or AIX.
const FEWEST_WITH_DATA: usize = 400;

pub fn check(data: &Path) -> Result<()> {
    let reference = prometheus().config(CONFIG).start()?;
    // With no name, its series have the label `cluster` only once Prometheus has sent them on.
    let cluster = Cluster { name: "", ..Cluster::new(2, END - HISTORY) };
    for mut sender in cluster.senders(1) {
        sender
            .send_until(END, |body| reference.client().remote_write(body)?.success().map(drop))?;
    }
    let ours = Launch::new(Program::Promgrid).arg("--web.enable-admin-api").start()?;
    let servers = ["--prometheus.url", &reference.url(), "--url", &ours.url()];
    finish(promgrid("import")?.args(servers))?;
    write_another_clusters_series(&ours)?;

    let verify = |only: &str| {
        let mut command = promgrid("verify")?;
        command.args(servers).args(["--range=10m", "--end", &seconds(END)]);
        for file in fs::read_dir(data.join("kube-prometheus"))? {
            command.args(Some(file?.path()).filter(|path| path.to_string_lossy().contains(only)));
        }
        let output = command.output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        anyhow::Ok((output.status.success(), printed))
    };
    let (succeeded, printed) = verify(".yaml")?;
    let is_fine = |line: &&str| line.starts_with("ok ") || line.starts_with("no data ");
    let rest = Vec::from_iter(printed.lines().filter(|line| !is_fine(line))).join("\n");
    ensure!(succeeded, "verify fails:\n{rest}");
    let tally = printed.lines().last().unwrap_or_default();
    let agreeing = printed.lines().filter(|line| line.starts_with("ok ")).count();
    ensure!(agreeing >= FEWEST_WITH_DATA, "too few queries had data: {tally}");
    println!("verify: {tally}");

    alter_one_sample(&ours)?;
    let (succeeded, printed) = verify("nodeExporter")?;
    ensure!(!succeeded && printed.contains("DIFFERS"), "an altered sample passes:\n{printed}");
    println!(
        "verify: with one sample altered, {}",
        printed.lines().rev().nth(1).unwrap_or_default()
    );
    Ok(())
}

/// Which the comparison must leave aside.
fn write_another_clusters_series(ours: &Server) -> Result<()> {
    let mut encoder = Encoder::new(Version::V1);
    let labels = [("__name__", "up"), ("cluster", "other"), ("job", "node-exporter")];
    encoder.floats(&labels.into(), [(END - Millis::minutes(1), 0.0)]);
    ours.client().remote_write(&encoder.finish().body)?.success().map(drop)
}

fn alter_one_sample(ours: &Server) -> Result<()> {
    let samples = ask(ours, "node_load1[5m]", END)?;
    let Series { labels, points } = samples.series.first().context("there is no node_load1")?;
    let (time, value) = points.first().context("a series is empty")?;
    let deletion =
        [("match[]", &*labels.to_string()), ("start", &seconds(*time)), ("end", &seconds(*time))];
    ours.client().post_form("/api/v1/admin/tsdb/delete_series", &deletion)?.success()?;
    let mut encoder = Encoder::new(Version::V1);
    encoder.floats(labels, [(*time, value.float().context("it is no float")? + 0.01)]);
    ours.client().remote_write(&encoder.finish().body)?.success().map(drop)
}
