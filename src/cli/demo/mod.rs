//! `promgrid demo`: serves generated data from a temporary folder.
//!
//! Weeks of a Kubernetes [`cluster`] show what summaries gain on a [`dashboard`]. Hours of a
//! [`fleet`] of web services have the histograms and the odd job that the page is tried on.

pub mod cluster;
pub mod dashboard;
pub mod fleet;
mod request;
mod sender;
mod source;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::serve;
use super::units::{positive_span, span};
use crate::engine::Engine;
use crate::ingest::Payload;
use crate::model::{Millis, TimeRange};
use cluster::Cluster;
use fleet::{Fleet, Troubles};
pub use sender::Sender;

/// History goes in so much of a series at a time, which is many times quicker than by the scrape.
const FLEET_BATCH: Millis = Millis::minutes(30);
const CLUSTER_BATCH: Millis = Millis::days(1);
const LIVE_STEP: Duration = Duration::from_secs(1);

const QUERIES: [(&str, &str); 3] = [
    ("Requests a second", "sum by (job) (rate(http_requests_total[5m]))"),
    ("The slowest queues", "quantile by (job) (0.99, queue_latency_seconds)"),
    (
        "Request latency",
        "histogram_quantile(0.99, sum by (job, le) (rate(http_request_duration_seconds_bucket[5m])))",
    ),
];

#[derive(clap::Args)]
#[command(mut_arg("path", |folder| folder.hide(true).env(None)))]
pub struct Args {
    /// How many pods of web services there are, each with 100 series
    #[arg(long, value_name = "COUNT", default_value = "400")]
    pods: NonZero<u16>,
    /// How much history the web services have
    #[arg(long, value_name = "DURATION", value_parser = positive_span, default_value = "3h")]
    history: Millis,
    /// How many nodes the Kubernetes cluster has, each with 20 pods
    #[arg(long = "cluster.nodes", value_name = "COUNT", default_value = "5")]
    nodes: NonZero<u16>,
    /// How much history the cluster has. With 0, there is no cluster
    #[arg(long = "cluster.history", value_name = "DURATION", value_parser = span)]
    #[arg(default_value = "2w")]
    cluster_history: Millis,
    #[command(flatten)]
    serve: serve::Args,
}

pub fn run(mut args: Args) -> Result<()> {
    ensure!(
        args.serve.storage.path == Path::new("data"),
        "the demo takes no --storage.tsdb.path: its made-up samples go in a temporary folder"
    );
    let folder = tempfile::TempDir::with_prefix("promgrid-demo-")?;
    args.serve.storage.path = folder.path().into();
    let fleet = fleet(args.pods.get().into(), Millis::now() - args.history);
    let cluster = (args.cluster_history > Millis::ZERO)
        .then(|| Cluster::new(args.nodes.get().into(), Millis::now() - args.cluster_history));
    serve::run_with(args.serve, |engine, url| {
        let (engine, url) = (engine.clone(), url.to_owned());
        thread::spawn(move || {
            if let Err(error) = feed(&engine, &fleet, cluster, &url) {
                tracing::warn!("the demo has stopped generating samples: {error:#}");
            }
        });
        Ok(())
    })
}

/// Pods of twenty services, which now and then restart, are replaced or miss a scrape.
pub fn fleet(pods: usize, start: Millis) -> Fleet {
    Fleet {
        seed: 1,
        targets: pods,
        blueprint: fleet::service,
        start,
        interval: Millis::seconds(15),
        phases: pods,
        troubles: Troubles { replaced: 0.0002, restarted: 0.0002, missed: 0.0002, late: 0.001 },
    }
}

/// Generates the history, shows what summaries gain on it, and then keeps it up to date.
fn feed(engine: &Engine, fleet: &Fleet, cluster: Option<Cluster>, url: &str) -> Result<()> {
    let (started, threads) = (Instant::now(), rayon::current_num_threads());
    println!("Generating the history of {} pods of web services…", fleet.targets);
    let mut senders = fleet.senders(threads);
    let mut samples = backfill(engine, &mut senders, fleet.start, FLEET_BATCH)?;
    if let Some(cluster) = cluster {
        println!("Generating the history of a Kubernetes cluster with {} pods…", cluster.pods);
        let mut own = dashboard::senders(&cluster, threads);
        samples += backfill(engine, &mut own, cluster.start, CLUSTER_BATCH)?;
        senders.extend(own);
    }
    println!("Building summaries…");
    engine.declare(dashboard::read()?);
    engine.settle();
    let (millions, seconds) = (samples as f64 / 1e6, started.elapsed().as_secs_f64());
    println!("Ready after {seconds:.1} s, with {millions:.1} million samples.");
    if let Some(cluster) = cluster {
        let range = TimeRange::new(cluster.start, Millis::now());
        dashboard::compare(&mut io::stdout().lock(), engine, range, url)?;
    }
    welcome(&mut io::stdout().lock(), url)?;
    loop {
        for sender in &mut senders {
            write(engine, sender, Millis::now())?;
        }
        thread::sleep(LIVE_STEP);
    }
}

/// Writes all from `start` to now, one `batch` of time after another, and counts the samples.
fn backfill(
    engine: &Engine,
    senders: &mut [Sender],
    start: Millis,
    batch: Millis,
) -> Result<usize> {
    let (now, mut reached, mut samples) = (Millis::now(), start, 0);
    while reached < now {
        reached = now.min(reached + batch);
        let counts = senders.par_iter_mut().map(|sender| write(engine, sender, reached));
        samples += counts.sum::<Result<usize>>()?;
    }
    Ok(samples)
}

/// Writes the sender's samples up to `until`, as if they had come over HTTP, and counts them.
pub fn write(engine: &Engine, sender: &mut Sender, until: Millis) -> Result<usize> {
    sender.send_until(until, |body| {
        let payload = Payload { content_type: None, content_encoding: None, body };
        engine.ingester().remote_write(payload).map(drop).context("writing samples")
    })
}

fn welcome(out: &mut impl Write, url: &str) -> io::Result<()> {
    writeln!(out, "\nOpen {url}/ or add that URL to Grafana as a Prometheus datasource.")?;
    writeln!(out, "Try these on the web services, exact and at 1%:\n")?;
    for (title, query) in QUERIES {
        writeln!(out, "  {title}\n    {query}")?;
    }
    let (_, query) = QUERIES[1];
    writeln!(out, "\nOr from a shell:\n")?;
    writeln!(out, "  promgrid query --url={url} --range=2h --accuracy=1% \\\n    '{query}'")?;
    writeln!(out, "\nNew samples keep arriving. Ctrl+C stops the demo and deletes its data.")
}
