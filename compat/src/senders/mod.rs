//! Real senders write to promgrid, and what it then holds is compared with a Prometheus.

mod cpu;
mod ha;
mod otlp;
mod pair;
mod relabel;
mod remote_write;
mod sdk;
mod target;

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use promgrid::cli::client::{Data, When};
use promgrid::cli::units::positive_duration;
use promgrid::cli::verify::{Tolerance, compare_data};
use promgrid::model::Millis;

use crate::peers::{Launch, Program, Server, wait_for};
pub use remote_write::write_url;

const PATIENCE: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Args {
    /// They run side by side
    #[arg(value_enum, default_values = ["remote-write", "sdk", "ha", "relabel"])]
    checks: Vec<Check>,
    /// A Python that has opentelemetry-sdk and its OTLP exporters for HTTP and gRPC
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// How long promgrid is down while the HA pair goes on
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    outage: Duration,
    /// For the random rules of relabelling
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Check {
    /// Prometheus with 1.0 and 2.0, and vmagent, through a crash of promgrid
    RemoteWrite,
    /// One payload with every type of metric. Debian's Prometheus lacks OTLP, so use upstream's
    Otlp,
    /// The OpenTelemetry SDK for Python, through crashes of promgrid
    Sdk,
    /// Two Prometheus servers, through an outage and the death of the one whose samples are stored
    Ha,
    /// Random rules of relabelling, beside Prometheus
    Relabel,
    /// CPU per sample of each protocol; give it a release build and a quiet machine
    Cpu,
    /// CPU and memory of a pair of replicas beside one sender; it wants the same
    Pair,
}

pub fn run(args: Args) -> Result<()> {
    let run = |check| match check {
        Check::RemoteWrite => remote_write::check(),
        Check::Otlp => otlp::check(),
        Check::Sdk => sdk::check(&args.python),
        Check::Ha => ha::check(args.outage),
        Check::Relabel => relabel::check(args.seed),
        Check::Cpu => cpu::measure(),
        Check::Pair => pair::measure(),
    };
    let failures = thread::scope(|threads| {
        let running =
            Vec::from_iter(args.checks.iter().map(|&it| (it, threads.spawn(move || run(it)))));
        let failures = running.into_iter().filter_map(|(check, thread)| {
            let error = thread.join().unwrap_or_else(|_| Err(anyhow!("it panicked"))).err()?;
            Some(format!("{check:?}: {error:#}"))
        });
        Vec::from_iter(failures)
    });
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// A Prometheus that takes remote write.
pub fn prometheus() -> Launch {
    Launch::new(Program::Prometheus).args([
        "--web.enable-remote-write-receiver",
        "--storage.tsdb.retention.time=100y",
        "--storage.remote.flush-deadline=1s",
        "--enable-feature=native-histograms,exemplar-storage,metadata-wal-records",
    ])
}

pub fn ask(server: &Server, query: &str, time: Millis) -> Result<Data> {
    server.client().query(query, When::Instant(time), &[])?.data()
}

/// Returns how many points were compared.
pub fn ensure_same(reference: &Data, ours: &Data) -> Result<usize> {
    let agreement = compare_data(reference, ours, &Tolerance::default())?;
    ensure!(agreement.points > 0, "there is nothing to compare");
    Ok(agreement.points)
}

/// For what holds only once a sender has caught up. Fails with the last reason why it did not.
fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T>) -> Result<T> {
    let mut last = None;
    let found = wait_for(what, PATIENCE, || {
        thread::sleep(Duration::from_millis(300));
        Ok(check().map_err(|error| last = Some(error)).ok())
    });
    found.with_context(|| last.map_or(String::new(), |error| format!("{error:#}")))
}

/// The same exemplars for the same series, between two times.
fn ensure_same_exemplars(servers: [&Server; 2], selector: &str, times: [Millis; 2]) -> Result<()> {
    let [start, end] = times.map(promgrid::cli::client::seconds);
    let parameters = [("query", selector), ("start", &start), ("end", &end)];
    let [reference, ours] = servers.map(|server| {
        let mut series: Vec<serde_json::Value> =
            server.client().data("/api/v1/query_exemplars", &parameters)?;
        series.sort_by_key(|series| series["seriesLabels"].to_string());
        anyhow::Ok(Vec::from_iter(series.into_iter().map(|mut series| series["exemplars"].take())))
    });
    let (reference, ours) = (reference?, ours?);
    ensure!(
        !reference.is_empty() && reference == ours,
        "exemplars differ: {reference:?}, {ours:?}"
    );
    Ok(())
}
