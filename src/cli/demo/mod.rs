//! `promgrid demo`: serves a generated fleet from a temporary folder.

pub mod cluster;
pub mod fleet;
mod request;
mod sender;
mod source;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::serve;
use super::units::positive_span;
use crate::engine::Engine;
use crate::ingest::Payload;
use crate::model::Millis;
use fleet::{Fleet, SERVICE_SERIES, Troubles};
pub use sender::Sender;

/// The history goes in 120 samples of a series at a time.
const BACKFILL_STEP: Millis = Millis::minutes(30);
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
    /// How many pods there are, each with 100 series
    #[arg(long, value_name = "COUNT", default_value = "400")]
    pods: NonZero<u16>,
    /// How much history to generate
    #[arg(long, value_name = "DURATION", value_parser = positive_span, default_value = "3h")]
    history: Millis,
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
    serve::run_with(args.serve, |engine, url| {
        let (engine, url) = (engine.clone(), url.to_owned());
        thread::spawn(move || {
            if let Err(error) = feed(&engine, &fleet, &url) {
                tracing::warn!("the demo's fleet has stopped: {error:#}");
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

fn feed(engine: &Engine, fleet: &Fleet, url: &str) -> Result<()> {
    println!("Generating the history of {} series…", fleet.targets * SERVICE_SERIES);
    let mut senders = fleet.senders(rayon::current_num_threads());
    let (now, mut reached) = (Millis::now(), fleet.start);
    while reached < now {
        reached = now.min(reached + BACKFILL_STEP);
        senders.par_iter_mut().try_for_each(|sender| write(engine, sender, reached))?;
    }
    engine.settle();
    welcome(&mut io::stdout().lock(), url, now)?;
    loop {
        thread::sleep(LIVE_STEP);
        senders.iter_mut().try_for_each(|sender| write(engine, sender, Millis::now()))?;
    }
}

/// Writes the sender's samples up to `until`, as if they had come over HTTP.
pub fn write(engine: &Engine, sender: &mut Sender, until: Millis) -> Result<()> {
    let written = sender.send_until(until, |body| {
        let payload = Payload { content_type: None, content_encoding: None, body };
        engine.ingester().remote_write(payload).map(drop).context("writing samples")
    });
    written.map(drop)
}

fn welcome(out: &mut impl Write, url: &str, now: Millis) -> io::Result<()> {
    let end = now.floor(Millis::minutes(1));
    let (start, end) = ((end - Millis::hours(2)).as_seconds(), end.as_seconds());
    writeln!(out, "\nOpen {url}/ or add that URL to Grafana as a Prometheus datasource.")?;
    writeln!(out, "Try these there, exact and at 1%:\n")?;
    for (title, query) in QUERIES {
        writeln!(out, "  {title}\n    {query}")?;
    }
    let (_, query) = QUERIES[1];
    writeln!(out, "\nOr from a shell, where the end of the reply gives the bound:\n")?;
    for accuracy in ["exact", "0.01"] {
        writeln!(
            out,
            "  curl -s {url}/api/v1/query_range -d start={start} -d end={end} -d step=1m \\\n    \
             -d 'query={query}' -d accuracy={accuracy} \\\n    \
             -w '\\n%{{time_total}} s\\n' | tail -c 300"
        )?;
    }
    writeln!(out, "\nNew samples keep arriving. Ctrl+C stops the demo and deletes its data.")
}
