//! A calm tenant writes and refreshes its dashboard, first alone and then beside a noisy one.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::cli::client::When;
use promgrid::cli::units::positive_duration;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis};

use super::{REQUEST_SERIES, SCRAPE, Team, quantile, scrapes, series_of};
use crate::peers::{Launch, Program};

/// The noisy one has no limit on its queries, so only the fair queues protect the other.
const CONFIG: &str = r#"
tenants:
  - {name: calm, match: '{namespace="calm"}'}
  - {name: noisy, match: '{namespace="noisy"}', limits: {active_series: 500000}}
"#;
const HISTORY: i64 = 240;
const HOUR: Millis = Millis::minutes(60);
/// In each round, the calm tenant's clock moves on by one scrape.
const ROUND: Duration = Duration::from_millis(200);
const ALLOWED_SLOWDOWN: f64 = 3.0;

#[derive(clap::Args)]
pub struct Args {
    /// The series of the calm tenant
    #[arg(long, default_value_t = 5_000)]
    calm: usize,
    /// The series that the noisy tenant's queries read
    #[arg(long, default_value_t = 40_000)]
    noisy: usize,
    /// New series that the noisy tenant sends, as fast as the server answers
    #[arg(long, default_value_t = 5_000_000)]
    burst: usize,
    /// Its heavy queries at a time
    #[arg(long, default_value_t = 20)]
    queries: usize,
    /// The length of the quiet phase, and the least length of the other
    #[arg(long, value_parser = positive_duration, default_value = "20s")]
    phase: Duration,
}

pub fn run(args: &Args) -> Result<()> {
    let mut server = Launch::new(Program::Promgrid).config(CONFIG).start()?;
    let client = &server.client().clone();
    let [calm, noisy] = ["calm", "noisy"].map(|name| Team { client, tenant: Some(name) });
    // Early enough that the calm tenant's quick clock never reaches the present.
    let start = (Millis::now() - Millis::days(1)).floor(HOUR);
    let series = series_of("calm", args.calm);
    for (team, series) in [(calm, &series), (noisy, &series_of("noisy", args.noisy))] {
        for request in scrapes(series, start, 0..HISTORY) {
            team.write(&request)?.success()?;
        }
    }

    let mut sent = HISTORY;
    let mut work_while = |goes_on: &dyn Fn(Duration) -> bool| -> Result<Vec<Duration>> {
        let (started, mut panels) = (Instant::now(), Vec::new());
        while goes_on(started.elapsed()) {
            let round = Instant::now();
            for request in scrapes(&series, start, sent..sent + 1) {
                calm.write(&request)?.success()?;
            }
            panels.extend(calm.dashboard("", start + Millis(SCRAPE.0 * sent), HOUR)?);
            sent += 1;
            thread::sleep(ROUND.saturating_sub(round.elapsed()));
        }
        Ok(panels)
    };
    // A dashboard's first load finds no cache, which is not the quiet state.
    work_while(&|time| time < 5 * ROUND)?;
    let mut quiet = work_while(&|time| time < args.phase)?;

    let (is_over, answered) = (&AtomicBool::new(false), &AtomicUsize::new(0));
    let (loaded, stored, refused) = thread::scope(|scope| {
        for asker in 0..args.queries {
            scope.spawn(move || ask_heavily(noisy, start + HOUR, asker, is_over, answered));
        }
        let burst = scope.spawn(|| flood(noisy, start + HOUR, args.burst));
        let loaded = work_while(&|time| time < args.phase || !burst.is_finished());
        is_over.store(true, Relaxed);
        let refused = burst.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        // Ending the server ends the heavy queries, and shows what was durable.
        server.kill();
        let stored = server.restart().and_then(|_| {
            let query = "sum(count_over_time(requests_total{namespace='calm'}[2d]))";
            Ok(client.query(query, When::Instant(Millis::now()), &[])?.data()?.floats().next())
        });
        (loaded, stored, refused)
    });
    let (mut loaded, stored, expected) = (loaded?, stored?, (sent as usize * args.calm) as f64);
    println!(
        "noisy tenant: {} new series sent, {} of its requests refused, {} heavy queries answered",
        args.burst,
        refused?,
        answered.load(Relaxed)
    );
    println!("calm tenant: {} of {expected} samples stored", stored.unwrap_or(0.0));
    let [quiet, loaded] = [("quiet", &mut quiet), ("loaded", &mut loaded)].map(|(name, times)| {
        let (median, slowest) = (quantile(times, 0.5), quantile(times, 0.99));
        println!(
            "its panels when {name}: median {median:.1?}, p99 {slowest:.1?}, of {}",
            times.len()
        );
        slowest
    });
    let slowdown = loaded.div_duration_f64(quiet);
    println!("p99 under load / when quiet: {slowdown:.1}");
    ensure!(stored == Some(expected), "the calm tenant lost samples");
    ensure!(slowdown <= ALLOWED_SLOWDOWN, "the calm tenant's dashboard slowed too much");
    Ok(())
}

/// Each query has steps of its own, so that no cache answers it.
fn ask_heavily(
    team: Team<'_>,
    end: Millis,
    asker: usize,
    is_over: &AtomicBool,
    answered: &AtomicUsize,
) {
    const QUERY: &str = "max by (service) (quantile_over_time(0.9, requests_total[20m]))";
    for round in (0..).take_while(|_| !is_over.load(Relaxed)) {
        let end = end - Millis(100 * round + asker as i64);
        match team.range(QUERY, end, HOUR, Millis(4999)) {
            Ok(_) => _ = answered.fetch_add(1, Relaxed),
            Err(_) => thread::sleep(ROUND),
        }
    }
}

/// Gives the number of requests that the series limit refused, whole or in part.
fn flood(team: Team<'_>, time: Millis, series: usize) -> Result<usize> {
    let mut refused = 0;
    for first in (0..series).step_by(REQUEST_SERIES) {
        let mut request = Encoder::new(Version::V1);
        for id in first..series.min(first + REQUEST_SERIES) {
            let id = format!("{:016x}", (id as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let labels = [("__name__", "burst"), ("namespace", "noisy"), ("request_id", &id)];
            request.floats(&Labels::from_sorted(labels), [(time, 1.0)]);
        }
        match team.write(&request.finish().body)? {
            reply if reply.status == 400 => refused += 1,
            reply => drop(reply.success()?),
        }
    }
    Ok(refused)
}
