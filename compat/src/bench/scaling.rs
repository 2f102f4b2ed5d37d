//! `compat scaling`: what ten times the input costs promgrid, and what a second core gains.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use promgrid::cli::client::When;
use promgrid::cli::demo::fleet::Troubles;
use promgrid::model::{Millis, Steps};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use tempfile::TempDir;

use super::contender::Contender;
use super::figures::Measure;
use super::trial::{Trial, fastest};
use super::workload::Workload;
use crate::peers::{Server, finish, folder_bytes, promgrid};

const RATE: &str = "sum by (job) (rate(http_requests_total[5m]))";
const QUANTILE: &str = "max by (job) (quantile_over_time(0.9, queue_latency_seconds[5m]))";
const RECENT: Millis = Millis::minutes(30);
const STEP: Millis = Millis::seconds(30);
const TURNS: usize = 7;

#[derive(clap::Args)]
pub struct Args {
    /// All by default
    parts: Vec<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Queries,
    History,
    Churn,
}

pub fn run(Args { parts }: Args) -> Result<()> {
    println!("| | | | ratio |\n|---|--:|--:|--:|");
    let mut wanted =
        Part::value_variants().iter().filter(|own| parts.is_empty() || parts.contains(own));
    // The shorter of each pair already has all kinds of upkeep running beside its writes.
    wanted.try_for_each(|part| match part {
        Part::Queries => queries_and_copies(),
        Part::History => history("history", long_lived),
        Part::Churn => history("series that came and went", short_lived),
    })
}

/// 400 series for so many times 56 days, sent half an hour at a time.
fn long_lived(times: i64) -> Workload {
    Workload { batch: 120, ..Workload::fleet(4, Millis::days(56) * times) }
}

/// 2,100 series at a time for so many times 30 hours, which live 15 minutes, with jitter and gaps.
fn short_lived(times: i64) -> Workload {
    let mut workload = Workload::fleet(21, Millis::hours(30) * times);
    workload.fleet.troubles =
        Troubles { replaced: 1.0 / 60.0, restarted: 0.002, missed: 0.002, late: 0.2 };
    workload
}

fn load(workload: &Workload) -> Result<Trial<'_>> {
    let mut trial = Trial::start(Contender::Promgrid, workload)?;
    trial.load().map(|()| trial)
}

fn row(name: &str, unit: &str, [first, second]: [f64; 2]) {
    println!("| {name} | {first:.1} {unit} | {second:.1} {unit} | {:.1}× |", second / first);
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn time(server: &Server, query: &str, end: Millis, span: Millis, step: Millis) -> Result<f64> {
    let (contender, when) =
        (Contender::Promgrid, When::Range(Steps::between(end - span, end, step)));
    let ask = || server.client().query_unread(query, when, contender.raw())?.success();
    Ok(milliseconds(fastest(contender, ask)?.elapsed))
}

fn queries_and_copies() -> Result<()> {
    let [small, large] = [100, 1000].map(|pods| Workload::fleet(pods, Millis::hours(3)));
    let mut trials = [load(&small)?, load(&large)?];
    let (end, span) = (large.end, Millis::minutes(150));
    for (name, query) in [("rate", RATE), ("quantile", QUANTILE)] {
        let [fewer, server] = trials.each_ref().map(|trial| &trial.server);
        let whole = time(server, query, end, span, STEP)?;
        let tenths = [
            ("series", time(fewer, query, small.end, span, STEP)?),
            ("range", time(server, query, end, Millis(span.0 / 10), STEP)?),
            ("steps", time(server, query, end, span, STEP * 10)?),
        ];
        for (what, tenth) in tenths {
            row(&format!("{name}, 10× the {what}"), "ms", [tenth, whole]);
        }
    }
    for trial in &mut trials {
        trial.stop()?;
    }
    let server = &mut trials[1].server;
    let mut on_cores = |cores| {
        restart_on(server, cores)?;
        anyhow::Ok([time(server, RATE, end, span, STEP)?, time(server, QUANTILE, end, span, STEP)?])
    };
    let (one, two) = (on_cores(1)?, on_cores(2)?);
    row("rate, on two cores and on one", "ms", [two[0], one[0]]);
    row("quantile, on two cores and on one", "ms", [two[1], one[1]]);
    server.stop()?;

    let [small, large] = [copies(&trials[0].server)?, copies(&trials[1].server)?];
    for (index, name) in ["backup", "restore", "export of one metric"].into_iter().enumerate() {
        row(&format!("{name}, 10× the series"), "ms", [small[index], large[index]]);
    }
    Ok(())
}

/// A new process has the cores of the thread that starts it.
fn restart_on(server: &mut Server, cores: usize) -> Result<()> {
    let (all, mut some) = (sched_getaffinity(None)?, CpuSet::new());
    (0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)).take(cores).for_each(|own| some.set(own));
    ensure!(some.count() as usize == cores, "this needs {cores} cores");
    sched_setaffinity(None, &some)?;
    let restarted = server.restart();
    sched_setaffinity(None, &all)?;
    restarted?;
    Contender::Promgrid.settle(server)
}

/// The times of a backup, a restore and an export of a stopped server's folder.
fn copies(server: &Server) -> Result<[f64; 3]> {
    let (data, folder) = (server.data_folder(), TempDir::new()?);
    let [backup, restored] = ["backup", "restored"].map(|name| folder.path().join(name));
    let command = |name: &str, data| {
        let mut command = promgrid(name)?;
        command.arg("--storage.tsdb.path").arg(data).stdout(Stdio::null());
        anyhow::Ok(command)
    };
    let run = |command: &mut Command| {
        let started = Instant::now();
        finish(command).map(|()| milliseconds(started.elapsed()))
    };
    eprintln!("  copying {} bytes", folder_bytes(&data)?);
    Ok([
        run(command("backup", &data)?.arg(&backup))?,
        run(command("restore", &restored)?.arg(&backup))?,
        run(command("export", &data)?.arg("--match=http_requests_total"))?,
    ])
}

/// Memory, the start and a query of the last half hour, with a history and with ten times as much.
fn history(what: &str, workload: fn(i64) -> Workload) -> Result<()> {
    let workloads = [1, 10].map(workload);
    let stopped = |workload| {
        let mut trial = load(workload)?;
        trial.stop().map(|()| trial)
    };
    let mut trials = [stopped(&workloads[0])?, stopped(&workloads[1])?];
    let mut figures = [[f64::INFINITY; 4]; 2];
    // They take turns, so that the machine's moods touch both alike.
    for _ in 0..TURNS {
        for (trial, best) in trials.iter_mut().zip(&mut figures) {
            let (peak, server) =
                (trial.figures.all(Measure::Resources)[0].value, &mut trial.server);
            let start = milliseconds(server.restart()?);
            Contender::Promgrid.settle(server)?;
            let query = time(server, RATE, trial.workload.end, RECENT, STEP)?;
            let [peak, rest] =
                [peak, server.anonymous_memory()? as f64].map(|it| it / f64::from(1 << 20));
            server.stop()?;
            best.iter_mut()
                .zip([peak, rest, start, query])
                .for_each(|(best, own)| *best = best.min(own));
        }
    }
    let [short, long] = figures;
    let names =
        [("peak memory", "MiB"), ("memory at rest", "MiB"), ("start", "ms"), ("recent rate", "ms")];
    for (index, (name, unit)) in names.into_iter().enumerate() {
        row(&format!("{name}, 10× the {what}"), unit, [short[index], long[index]]);
    }
    Ok(())
}
