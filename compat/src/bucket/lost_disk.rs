//! A server is killed under load and its disk is lost. Then its successor is, and a standby goes on.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Point, When};
use promgrid::model::Millis;
use rustix::process::Signal;

use super::{PATIENCE, SCRAPE, counters, promgrid_with};
use crate::bench::Feeder;
use crate::peers::{Server, wait_for};

const PROMISE: Duration = Duration::from_secs(30);
/// Longer than the promise, or losing everything would keep it.
const LONG_LOAD: Duration = Duration::from_secs(34);
const SHORT_LOAD: Duration = Duration::from_secs(9);
const TARGETS: usize = 200;
/// Between two scrapes of all targets. So the head never fills, and only the WAL can save a sample.
const PAUSE: Duration = Duration::from_millis(200);

/// A scrape of all targets that was acknowledged.
struct Acknowledged {
    at: Instant,
    /// It has the samples of one interval up to this time.
    time: Millis,
    samples: usize,
}

struct Load {
    feeder: Feeder,
    reached: Millis,
}

pub fn run(s3: &Server) -> Result<()> {
    let launch = |keys| promgrid_with(s3.address(), "lost-disk", keys);
    let start = (Millis::now() - Millis::hours(2)).floor(SCRAPE);
    let mut load = Load { feeder: counters(TARGETS, start, 1)?, reached: start };

    let mut writer = launch("lease: 8s").start()?;
    let (scrapes, killed) = load.until_killed(&writer, LONG_LOAD)?;
    writer.kill();
    std::fs::remove_dir_all(writer.data_folder())?;
    writer.restart()?;
    report("with a wiped disk", &writer, &scrapes, killed)?;

    let mut standby = launch("lease: 8s, standby: true").ready_when_listening().start()?;
    let is_ready =
        |server: &Server| anyhow::Ok(server.client().get("/-/ready", &[])?.status == 200);
    let (scrapes, killed) = load.until_killed(&writer, SHORT_LOAD)?;
    ensure!(!is_ready(&standby)?, "the standby took over from a writer that was alive");
    wait_for("the standby to take over", PATIENCE, || {
        standby.check_alive()?;
        Ok(is_ready(&standby)?.then_some(()))
    })?;
    report("on the standby", &standby, &scrapes, killed)?;

    // It will never be ready, so it is started as one that need only listen.
    let old = launch("lease: 8s").folder(writer.folder()).ready_when_listening().start()?;
    wait_for("its start", PATIENCE, || Ok(old.own_metric("promgrid_bucket_lease_held").ok()))?;
    let refusal = load.scrape(&old).err().context("the replaced writer took a write")?;
    ensure!(format!("{refusal:#}").contains("503") && !is_ready(&old)?, "{refusal:#}");
    load.scrape(&standby)?;
    println!("the replaced writer answers writes with 503, and its successor takes them");
    Ok(())
}

impl Load {
    fn scrape(&mut self, server: &Server) -> Result<Acknowledged> {
        let before = self.feeder.samples;
        self.reached = self.reached + SCRAPE;
        self.feeder.feed(server.client(), self.reached, || Ok(()))?;
        let samples = self.feeder.samples - before;
        Ok(Acknowledged { at: Instant::now(), time: self.reached, samples })
    }

    /// Writes until the server, which gets `kill -9` after `time`, fails. Says when that was.
    fn until_killed(
        &mut self,
        server: &Server,
        time: Duration,
    ) -> Result<(Vec<Acknowledged>, Instant)> {
        // This one makes up for whatever the last kill has interrupted.
        self.scrape(server)?;
        let (mut scrapes, end) = (Vec::new(), Instant::now() + time);
        thread::scope(|threads| {
            let killer = threads.spawn(|| {
                thread::sleep(time);
                server.signal(Signal::KILL)
            });
            while !killer.is_finished() {
                match self.scrape(server) {
                    Ok(scrape) => scrapes.push(scrape),
                    Err(_) if Instant::now() >= end => break,
                    Err(error) => return Err(error),
                }
                thread::sleep(PAUSE);
            }
            Ok(())
        })?;
        Ok((scrapes, end))
    }
}

/// Finds the first scrape that is not whole, and holds its age to the promise.
fn report(place: &str, server: &Server, scrapes: &[Acknowledged], killed: Instant) -> Result<()> {
    let (ready, mut whole) = (killed.elapsed(), 0);
    for scrape in scrapes {
        let query = "sum(count_over_time(requests_total[15s]))";
        let found = server.client().query(query, When::Instant(scrape.time), &[])?.data()?.series;
        let expected = [(scrape.time, Point::Float(scrape.samples as f64))];
        if found.first().is_none_or(|count| count.points != expected) {
            break;
        }
        whole += 1;
    }
    let lost = scrapes.get(whole).map_or(Duration::ZERO, |first| killed.duration_since(first.at));
    let samples: usize = scrapes.iter().map(|scrape| scrape.samples).sum();
    println!(
        "{place}: ready {ready:.1?} after kill -9, with all but the last {lost:.1?} of {samples} samples"
    );
    ensure!(whole > 0 && lost <= PROMISE, "more than {PROMISE:?} of samples are missing");
    Ok(())
}
