//! What shipping the WAL adds to the CPU of ingest.
//!
//! Two runs of ingest differ by more than that. So one server does both, one after the other: it
//! takes its writes while the bucket is down, and uploads all of them once that is back.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use promgrid::model::Millis;

use super::{SCRAPE, counters, promgrid_with, relay, wait_until_at_rest, wait_until_shipped};
use crate::peers::Server;

const TARGETS: usize = 1000;
/// Too few for a flush, which would spare the WAL its upload.
const SCRAPES: i64 = 100;

pub fn run(s3: &Server) -> Result<()> {
    let (endpoint, network) = relay::start(s3.address())?;
    let mut promgrid = promgrid_with(endpoint, "cost", "").start()?;
    promgrid.stop()?;
    network.is_down.store(true, Relaxed);
    promgrid.restart()?;

    let end = Millis::now();
    let mut feeder = counters(TARGETS, end - SCRAPE * SCRAPES, 1)?;
    feeder.feed(promgrid.client(), end, || Ok(()))?;
    wait_until_at_rest(&promgrid)?;
    let ingest = promgrid.cpu_time()?;
    network.is_down.store(false, Relaxed);
    wait_until_shipped(&promgrid)?;
    let shipping = promgrid.cpu_time()? - ingest;

    let samples = feeder.samples;
    let bytes = promgrid.own_metric("promgrid_bucket_uploaded_bytes_total")? / samples as f64;
    println!(
        "{samples} samples took {ingest:.2?} of CPU, and shipping {bytes:.1} bytes of each took \
         {shipping:.2?}: {:.1}% more",
        100.0 * shipping.div_duration_f64(ingest)
    );
    Ok(())
}
