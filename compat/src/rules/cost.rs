//! The CPU that one round of rules takes, in promgrid, in Prometheus, and in vmalert with
//! VictoriaMetrics. All hold the same cluster and run at the same time, with no other load.

use std::fs;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use promgrid::cli::demo::cluster::Cluster;
use promgrid::model::{Millis, Steps};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::peers::{Launch, Program, Server, wait_for};

/// Samples are loaded so far ahead that every round finds its windows full with no sender at work.
const AHEAD: Millis = Millis::minutes(5);
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true)]
    rule_files: Vec<PathBuf>,
    #[arg(long, default_value_t = 10)]
    nodes: usize,
    /// Of history
    #[arg(long, default_value_t = 120)]
    minutes: i64,
    /// Seconds between rounds, for every group
    #[arg(long, default_value_t = 5)]
    interval: u32,
    /// That are measured, after two that are not
    #[arg(long, default_value_t = 5)]
    rounds: u32,
}

struct Contender<'a> {
    name: &'static str,
    /// The one that evaluates comes first.
    servers: Vec<&'a Server>,
    /// The prefixes of its counters of rules' evaluations, and of those that failed.
    counters: [&'static str; 2],
}

pub fn measure(args: &Args) -> Result<()> {
    let groups = super::read(&args.rule_files)?;
    let rules: usize = groups.iter().map(|group| group.rules.len()).sum();
    let folder = tempfile::tempdir()?;
    let (file, interval) = (folder.path().join("rules.yml"), format!("{}s", args.interval));
    fs::write(&file, "groups: []")?;
    let ours = json!({"rule_files": [file], "evaluation_interval": interval});
    let theirs = json!({"rule_files": [file], "global": {"evaluation_interval": interval, "rule_query_offset": "30s"}});
    let promgrid = Launch::new(Program::Promgrid).config(ours.to_string()).start()?;
    let prometheus = Launch::new(Program::Prometheus).config(theirs.to_string());
    let prometheus = prometheus.arg("--web.enable-remote-write-receiver").start()?;
    let victoria = Launch::new(Program::VictoriaMetrics).start()?;

    let series = load(args, &[&promgrid, &prometheus, &victoria])?;
    victoria.client().get("/internal/force_flush", &[])?.success()?;
    for server in [&promgrid, &prometheus, &victoria] {
        wait_until_idle(server)?;
    }
    let text = json!({"groups": Value::from_iter(groups.iter().map(super::plain))}).to_string();
    fs::write(&file, &text)?;
    promgrid.signal(Signal::HUP)?;
    prometheus.signal(Signal::HUP)?;
    let vmalert = Launch::new(Program::Vmalert)
        .config(text)
        .args(["datasource", "remoteWrite"].map(|flag| format!("-{flag}.url={}", victoria.url())))
        .args(["-notifier.blackhole".into(), format!("-evaluationInterval={interval}")])
        .start()?;

    let contenders = [
        Contender {
            name: "promgrid",
            servers: vec![&promgrid],
            counters: [
                "promgrid_rule_evaluations_total",
                "promgrid_rule_evaluation_failures_total",
            ],
        },
        Contender {
            name: "Prometheus",
            servers: vec![&prometheus],
            counters: [
                "prometheus_rule_evaluations_total",
                "prometheus_rule_evaluation_failures_total",
            ],
        },
        Contender {
            name: "vmalert and VictoriaMetrics",
            servers: vec![&vmalert, &victoria],
            counters: ["vmalert_execution_total", "vmalert_execution_errors_total"],
        },
    ];
    let interval = Duration::from_secs(args.interval.into());
    sleep(interval * 2);
    let before = contenders.iter().map(Contender::reading).collect::<Result<Vec<_>>>()?;
    sleep(interval * args.rounds);
    println!("{rules} rules over {series} series with {} minutes of history", args.minutes);
    let mut first = None;
    for (contender, before) in contenders.iter().zip(before) {
        let after = contender.reading()?;
        let [seconds, evaluations, failures] = [0, 1, 2].map(|at| after[at] - before[at]);
        ensure!(evaluations >= rules as f64, "{} has not finished a round", contender.name);
        let millis = 1e3 * seconds * rules as f64 / evaluations;
        let (name, ratio) = (contender.name, millis / *first.get_or_insert(millis));
        println!(
            "{name}: {millis:.0} ms of CPU a round, {ratio:.1}×; {failures} of {evaluations} evaluations failed"
        );
    }
    Ok(())
}

/// So that flushing, merging and summarising what was loaded is not put down to rules.
fn wait_until_idle(server: &Server) -> Result<()> {
    wait_for(&format!("{} to be idle", server.program()), PATIENCE, || {
        let before = server.cpu_time()?;
        sleep(Duration::from_secs(2));
        Ok((server.cpu_time()? - before <= Duration::from_millis(50)).then_some(()))
    })
}

/// Gives the number of series.
fn load(args: &Args, servers: &[&Server]) -> Result<usize> {
    let (start, slice) = (Millis::now() - Millis::minutes(args.minutes), Millis::minutes(10));
    let cluster = Cluster { has_recorded_series: false, ..Cluster::new(args.nodes, start) };
    let mut sender = cluster.senders(1).remove(0);
    let send = |body: &[u8]| {
        servers
            .iter()
            .try_for_each(|server| server.client().remote_write(body)?.success().map(drop))
    };
    for until in Steps::between(start + slice, Millis::now(), slice).times() {
        sender.send_until(until, send)?;
    }
    sender.send_until(Millis::now() + AHEAD, send)?;
    Ok(sender.series())
}

impl Contender<'_> {
    /// Seconds of CPU, evaluations and failures so far.
    fn reading(&self) -> Result<[f64; 3]> {
        let metrics = self.servers[0].client().get("/metrics", &[])?.success()?;
        let [evaluations, failures] = self.counters.map(|prefix| {
            let text = metrics.text();
            let lines = text.lines().filter(|line| line.starts_with(prefix));
            lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
        });
        let cpu: Duration = self.servers.iter().map(|it| it.cpu_time()).sum::<Result<_>>()?;
        Ok([cpu.as_secs_f64(), evaluations, failures])
    }
}
