//! What a bucket adds to the CPU of ingest.

use std::time::{Duration, Instant};

use anyhow::Result;
use promgrid::model::Millis;

use super::{SCRAPE, counters, promgrid_with, wait_until_at_rest, wait_until_shipped};
use crate::peers::{Launch, Program, Server};

const TARGETS: usize = 1000;
/// Too few for a flush, which could spare some of the WAL its upload.
const SCRAPES: i64 = 100;
/// The least of each kind counts, as whatever else runs on the machine only adds.
const RUNS: usize = 3;

pub fn run(s3: &Server) -> Result<()> {
    let (mut without, mut with) = (Duration::MAX, Duration::MAX);
    for run in 0..RUNS {
        let local = Launch::new(Program::Promgrid).start()?;
        feed(&local)?;
        wait_until_at_rest(&local)?;
        let alone = local.cpu_time()?;
        drop(local);

        let shipping = promgrid_with(s3.address(), &format!("cost-{run}"), "").start()?;
        let (started, samples) = (Instant::now(), feed(&shipping)?);
        wait_until_shipped(&shipping)?;
        let (cpu, seconds) = (shipping.cpu_time()?, started.elapsed());
        let bytes = shipping.own_metric("promgrid_bucket_uploaded_bytes_total")? / samples as f64;
        let requests = shipping.own_metric("promgrid_bucket_requests_total")?;
        println!(
            "{samples} samples: {alone:.2?} of CPU alone, and {cpu:.2?} with a bucket, which got \
             {bytes:.1} bytes a sample in {requests} requests over {seconds:.0?}"
        );
        (without, with) = (without.min(alone), with.min(cpu));
    }
    println!("a bucket adds {:.1}% to ingest CPU", 100.0 * (with.div_duration_f64(without) - 1.0));
    Ok(())
}

/// Says how many samples there were.
fn feed(promgrid: &Server) -> Result<usize> {
    let end = Millis::now();
    let mut feeder = counters(TARGETS, end - SCRAPE * SCRAPES, 1)?;
    feeder.feed(promgrid.client(), end, || Ok(()))?;
    Ok(feeder.samples)
}
