//! `compat bucket`: promgrid with a real S3 server.

mod cost;
mod history;
mod lost_disk;
mod relay;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use promgrid::cli::demo::fleet::{Exporter, Fleet, JOBS, Troubles};
use promgrid::model::Millis;

use crate::bench::Feeder;
use crate::peers::{Launch, Program, Server, wait_for};

const PATIENCE: Duration = Duration::from_secs(300);
const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test-secret")];
/// Of each target.
const COUNTERS: usize = 100;
const SCRAPE: Millis = Millis::seconds(15);

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_values = ["history", "lost-disk", "cost"])]
    parts: Vec<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Two weeks through outages and a wiped disk, and backups of them
    History,
    /// What `kill -9` and a wiped disk cost under load, and a standby's takeover
    LostDisk,
    /// What shipping adds to the CPU of ingest
    Cost,
}

pub fn run(Args { parts }: Args) -> Result<()> {
    let s3 = Launch::new(Program::SeaweedFs).env(KEYS).start()?;
    parts.into_iter().try_for_each(|part| match part {
        Part::History => history::run(&s3),
        Part::LostDisk => lost_disk::run(&s3),
        Part::Cost => cost::run(&s3),
    })
}

/// A server of this prefix, with further `keys` in its section `bucket`.
fn promgrid_with(endpoint: SocketAddr, prefix: &str, keys: &str) -> Launch {
    let url = format!("url: s3://metrics/{prefix}, endpoint: 'http://{endpoint}'");
    Launch::new(Program::Promgrid).env(KEYS).config(format!("bucket: {{{url}, {keys}}}"))
}

/// Sends `requests_total` of so many targets, `batch` scrapes at a time.
fn counters(targets: usize, start: Millis, batch: i64) -> Result<Feeder> {
    let (interval, phases, troubles) = (SCRAPE, targets, Troubles::default());
    let fleet = Fleet { seed: 1, targets, blueprint, start, interval, phases, troubles };
    Feeder::new(&fleet, COUNTERS, batch)
}

fn blueprint(target: &mut Exporter<'_>) {
    target.label("job", JOBS[target.slot % JOBS.len()]);
    target.label("instance", format!("host-{}", target.slot));
    for handler in 0..COUNTERS {
        let per_second = target.vary(1.0);
        target.counter("requests_total", &[("handler", &handler.to_string())], per_second, 0);
    }
}

fn wait_until_at_rest(promgrid: &Server) -> Result<()> {
    wait_for("the server to rest", PATIENCE, || {
        let work = ["promgrid_store_busy", "promgrid_grid_builds_pending"];
        let left = work.iter().map(|gauge| promgrid.own_metric(gauge)).sum::<Result<f64>>()?;
        Ok((left == 0.0).then_some(()))
    })
}

/// Waits until the bucket has the blocks and the WAL of all that has been written.
fn wait_until_shipped(promgrid: &Server) -> Result<()> {
    let written = Millis::now().0 as f64 / 1e3;
    wait_until_at_rest(promgrid)?;
    wait_for("the uploads", PATIENCE, || {
        let is_shipped = promgrid.own_metric("promgrid_bucket_shipped_timestamp_seconds")?
            > written
            && promgrid.own_metric("promgrid_bucket_unshipped_bytes")? == 0.0;
        std::thread::sleep(Duration::from_millis(250));
        Ok(is_shipped.then_some(()))
    })
}
