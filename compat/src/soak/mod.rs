//! `compat soak`: steady writes under every kind of overload at once, in a memory limit.
//!
//! A quiet phase gives the write latency to compare with. Heavy queries and stalled connections
//! then go on to the end, and the burst of new series starts a quarter of the way in. At the end
//! the server is killed, and all that it acknowledged is read back.

mod abuse;
mod burst;
mod outcome;
mod steady;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::cli::units::{ByteSize, positive_duration};

use crate::peers::{Launch, Program, Server};
use outcome::{Latencies, Outcome};
use steady::Steady;

#[derive(clap::Args)]
pub struct Args {
    /// The servers to soak, in turn. Only promgrid's faults fail the run
    #[arg(long, value_enum, value_delimiter = ',', default_value = "promgrid")]
    target: Vec<Target>,
    /// How long the overload lasts
    #[arg(long, value_parser = positive_duration, default_value = "20m")]
    duration: Duration,
    /// How long the steady writes run alone before that
    #[arg(long, value_parser = positive_duration, default_value = "1m")]
    quiet: Duration,
    /// A server is told this limit, and is killed if its anonymous memory passes it
    #[arg(long, default_value = "4GiB")]
    memory: ByteSize,
    /// Series that get a sample every 5 s. A tenth are replaced each minute
    #[arg(long, default_value_t = 100_000)]
    series: usize,
    /// New series that are sent as fast as the server takes them
    #[arg(long, default_value_t = 5_000_000)]
    burst: usize,
    /// Heavy queries at a time
    #[arg(long, default_value_t = 20)]
    queries: usize,
    /// Stalled connections at a time
    #[arg(long, default_value_t = 300)]
    stalled: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Promgrid,
    VictoriaMetrics,
    Prometheus,
}

pub fn run(args: Args) -> Result<()> {
    let mut faults = Vec::new();
    for &target in &args.target {
        let mut server = target.launch(args.memory).start()?;
        let outcome = soak(&mut server, &args)?;
        println!("{}\n{outcome}", server.program());
        if let Target::Promgrid = target {
            faults = outcome.faults();
        }
    }
    ensure!(faults.is_empty(), "promgrid {}", faults.join(", and "));
    Ok(())
}

impl Target {
    fn launch(self, memory: ByteSize) -> Launch {
        match self {
            Self::Promgrid => {
                Launch::new(Program::Promgrid).arg(format!("--memory.limit={}", memory.0))
            }
            // In a cgroup of that size, it would give its caches 60%.
            Self::VictoriaMetrics => Launch::new(Program::VictoriaMetrics)
                .arg(format!("-memory.allowedBytes={}", memory.0 / 10 * 6))
                .args(["-search.latencyOffset=0s", "-search.disableCache"]),
            Self::Prometheus => Launch::new(Program::Prometheus)
                .arg("--web.enable-remote-write-receiver")
                .arg(format!("--auto-gomemlimit.ratio={}", gomemlimit_ratio(memory))),
        }
    }
}

/// Prometheus aims at 90% of the memory that it finds, which is the machine's.
fn gomemlimit_ratio(memory: ByteSize) -> f64 {
    let found = promgrid::api::usable_memory().unwrap_or(memory.0);
    0.9 * (memory.0 as f64 / found as f64).min(1.0)
}

/// The time that all of a run's threads go by.
struct Clock {
    started: Instant,
    length: Duration,
    cut_short: AtomicBool,
}

impl Clock {
    /// Sleeps until this long after the start, and says whether the run still goes on.
    fn reach(&self, time: Duration) -> bool {
        let goes_on = || !self.cut_short.load(Relaxed) && self.started.elapsed() < self.length;
        while goes_on() && self.started.elapsed() < time {
            thread::sleep(time.saturating_sub(self.started.elapsed()).min(Duration::from_secs(1)));
        }
        goes_on()
    }

    fn pause(&self, pause: Duration) -> bool {
        self.reach(self.started.elapsed() + pause)
    }
}

fn soak(server: &mut Server, args: &Args) -> Result<Outcome> {
    let length = args.quiet + args.duration;
    let clock = &Clock { started: Instant::now(), length, cut_short: AtomicBool::new(false) };
    let (client, address) = (&server.client().clone(), server.address());
    let steady = &Steady::new(args.series);
    let mut outcome = Outcome::default();
    let (sent, burst) = thread::scope(|scope| {
        let writers = steady::SENDERS;
        let writers = Vec::from_iter(
            (0..writers).map(|n| scope.spawn(move || steady.send(n, client, clock))),
        );
        let burst =
            scope.spawn(|| burst::send(client, clock, args.quiet + args.duration / 4, args.burst));
        let askers = (0..args.queries)
            .map(|_| scope.spawn(|| abuse::ask_heavily(client, clock, args.quiet)));
        let askers = Vec::from_iter(askers);
        let prober = scope.spawn(|| abuse::probe(client, clock, args.quiet));
        scope.spawn(|| abuse::stall(address, clock, args.quiet, args.stalled));
        watch(server, clock, args.memory, &mut outcome);
        // This also ends the queries that are still running.
        server.kill();
        outcome.queries = askers.into_iter().flat_map(finish).collect();
        (outcome.health, outcome.cheap_query) = finish(prober);
        (Vec::from_iter(writers.into_iter().flat_map(finish)), finish(burst))
    });
    let latencies = |phase: std::ops::Range<Duration>| -> Latencies {
        let answered =
            sent.iter().filter(|sent| sent.status.is_some() && phase.contains(&sent.due));
        answered.map(|sent| sent.latency).collect()
    };
    // The first round makes every series, which is not the quiet state.
    outcome.quiet_writes = latencies(steady::INTERVAL..args.quiet);
    outcome.loaded_writes = latencies(args.quiet..length);
    outcome.writes = sent.iter().map(|sent| sent.status).collect();
    outcome.burst = burst.iter().map(|part| part.status).collect();

    outcome.restart = server.restart()?;
    outcome.lost_requests = steady.count_lost(client, &sent)? + burst::count_lost(client, &burst)?;
    Ok(outcome)
}

/// Follows the server's memory to the end of the run, or to the server's.
fn watch(server: &mut Server, clock: &Clock, limit: ByteSize, outcome: &mut Outcome) {
    while outcome.death.is_none() && clock.pause(Duration::from_millis(100)) {
        let memory = server.check_alive().and_then(|()| server.anonymous_memory()).map(ByteSize);
        let at = clock.started.elapsed().as_secs();
        outcome.peak_memory = outcome.peak_memory.max(memory.as_ref().map_or(0, |size| size.0));
        outcome.death = match memory {
            Ok(memory) if memory <= limit => None,
            Ok(_) => Some(format!("passed its memory limit of {limit} after {at} s")),
            Err(error) => Some(format!("crashed after {at} s: {error:#}")),
        };
    }
    clock.cut_short.store(true, Relaxed);
}

fn finish<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
