//! `compat paced`: sends the simulated cluster scrape by scrape on a clock that runs fast, with a
//! dashboard refreshing and a second cluster that lags, and measures what that costs a server.
//!
//! A backfill hides most upkeep, which goes by the clock. `docs/performance.md` gives the method.

mod clock;
mod inside;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promgrid::cli::demo::cluster::{Cluster, SCRAPE_INTERVAL};
use promgrid::cli::units::{positive_span, span};
use promgrid::dashboard::{self, Dashboard, View};
use promgrid::model::{Millis, TimeRange};
use regex::Regex;
use tempfile::TempDir;

use crate::bench::{Contender, Feeder, MOST_SENDERS};
use crate::peers::Server;
use clock::Clock;
pub use inside::Inside;

#[derive(clap::Args)]
pub struct Args {
    /// Grafana dashboards, in any form that `promgrid verify` reads. Without, nothing is asked
    dashboards: Vec<PathBuf>,
    /// Refresh the dashboards whose titles match
    #[arg(long, value_name = "REGEX", default_value = "Compute Resources / Cluster$")]
    only: Regex,
    /// The time range that they show
    #[arg(long, value_parser = positive_span, default_value = "6h")]
    range: Millis,
    #[arg(long, value_parser = positive_span, default_value = "5m")]
    refresh: Millis,
    /// Each has twenty pods and some 7,500 series. The second cluster has a quarter as many
    #[arg(long, default_value_t = 16)]
    nodes: usize,
    /// How far the second cluster's samples are behind
    #[arg(long, value_parser = span, default_value = "30m")]
    lag: Millis,
    /// On the servers' clock. Four flushes make a merge, and they are two hours apart at most
    #[arg(long, value_parser = positive_span, default_value = "9h")]
    duration: Millis,
    /// How many times faster than the real one that clock runs, if the machine keeps up
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    speed: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave VictoriaMetrics out
    #[arg(long)]
    alone: bool,
}

#[derive(Default)]
struct Costs {
    series: usize,
    samples: usize,
    /// With all upkeep, and the clean stop.
    ingest_cpu: Duration,
    refresh_cpu: Duration,
    peak_memory: u64,
    raw_disk: u64,
    disk: u64,
    inside: Option<Inside>,
}

pub fn run(args: Args) -> Result<()> {
    let mut dashboards = Vec::new();
    for file in &args.dashboards {
        dashboards.extend(dashboard::read(file)?.dashboards);
    }
    dashboards.retain(|own| args.only.is_match(own.title.as_deref().unwrap_or_default()));
    ensure!(dashboards.is_empty() == args.dashboards.is_empty(), "no title matches {}", args.only);
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: its figures mean nothing.");
    }
    // Blocks and summaries are cut by the time of day, so every run starts at the same one.
    let hour = Millis::hours(1);
    let start = (Millis::now() - args.duration - hour).floor(Millis::days(1)) + hour;
    let run = Run { args: &args, dashboards, start };
    let ours = run.measure(Contender::Promgrid)?;
    let rival = (!args.alone).then(|| run.measure(Contender::VictoriaMetrics)).transpose()?;
    print(&ours, rival.as_ref());
    Ok(())
}

struct Run<'a> {
    args: &'a Args,
    dashboards: Vec<Dashboard>,
    start: Millis,
}

impl Run<'_> {
    fn measure(&self, contender: Contender) -> Result<Costs> {
        let (folder, began) = (TempDir::with_prefix("compat-paced-")?, Instant::now());
        let mut launch = contender.plain_launch().folder(folder.path());
        // VictoriaMetrics keeps its own clock, which spares it most of what it does by the second.
        let is_ours = contender == Contender::Promgrid;
        let clock = is_ours.then(|| Clock::starting_at(self.start, folder.path())).transpose()?;
        if let Some(clock) = &clock {
            launch = clock.drive(launch);
        }
        let mut server = launch.start()?;
        eprintln!("{contender}, as process {}", server.pid()?);
        let idle = server.cpu_time()?;
        let sent = self.send(&server, clock);
        let mut costs = server.check_alive().and(sent)?;
        contender.settle(&server)?;
        if is_ours {
            let stored = server.own_metric("promgrid_store_samples")?;
            ensure!(stored == costs.samples as f64, "{stored} of {} are stored", costs.samples);
            costs.inside = Some(Inside::of(&server)?);
        }
        let at_rest = server.cpu_time()?;
        contender.optimise(&server)?;
        let left_out = idle + costs.refresh_cpu + (server.cpu_time()? - at_rest);
        costs.ingest_cpu = server.stop()? - left_out;
        (costs.raw_disk, costs.disk) = contender.disk(&server.data_folder())?;
        eprintln!("  took {:.0?}", began.elapsed());
        Ok(costs)
    }

    fn send(&self, server: &Server, mut clock: Option<Clock>) -> Result<Costs> {
        let Args { nodes, lag, seed, speed, refresh, duration, .. } = *self.args;
        let feeder = |name, nodes, seed, start| {
            let cluster = Cluster { name, seed, ..Cluster::new(nodes, start) };
            Feeder::of(cluster.senders(MOST_SENDERS), start, SCRAPE_INTERVAL)
        };
        let mut feeders = [
            (feeder("prod", nodes, seed, self.start)?, Millis::ZERO),
            (feeder("staging", nodes.div_ceil(4), !seed, self.start - lag)?, lag),
        ];
        let round = Duration::from_secs_f64(SCRAPE_INTERVAL.as_seconds()) / speed;
        let (mut costs, mut now, mut refreshed) = (Costs::default(), self.start, self.start);
        while now < self.start + duration {
            let began = Instant::now();
            now = now + SCRAPE_INTERVAL;
            clock.iter_mut().try_for_each(|clock| clock.set(now))?;
            for (feeder, lag) in &mut feeders {
                feeder.feed(server.client(), now - *lag, || Ok(()))?;
            }
            std::thread::sleep(round.saturating_sub(began.elapsed()));
            // After the pause, so that little upkeep passes for the dashboard's work.
            if now >= refreshed + refresh {
                let before = server.cpu_time()?;
                self.refresh(server, now)?;
                (refreshed, costs.refresh_cpu) =
                    (now, costs.refresh_cpu + server.cpu_time()? - before);
            }
            costs.peak_memory = costs.peak_memory.max(server.anonymous_memory()?);
        }
        costs.series = feeders.iter().map(|(feeder, _)| feeder.series()).sum();
        costs.samples = feeders.iter().map(|(feeder, _)| feeder.samples).sum();
        Ok(costs)
    }

    /// With the server's default accuracy, and its caches on.
    fn refresh(&self, server: &Server, now: Millis) -> Result<()> {
        let view = View::of(TimeRange::new(now - self.args.range, now));
        let variables = vec![("cluster".into(), "prod".into())];
        let view = View { scrape_interval: SCRAPE_INTERVAL, variables, ..view };
        for dashboard in &self.dashboards {
            let mut has_data = false;
            for request in dashboard.open(&view, server.client()).requests {
                let response = server.client().query_unread(&request.text, request.when, &[])?;
                let response = response.success().with_context(|| request.text.clone())?;
                has_data |= response.text().contains(r#""result":[{"#);
            }
            // VictoriaMetrics shows what it was sent only some real seconds later.
            let is_early = now - self.start < Millis::seconds(10) * self.args.speed.into();
            ensure!(has_data || is_early, "{:?} shows nothing", dashboard.title);
        }
        Ok(())
    }
}

fn print(ours: &Costs, rival: Option<&Costs>) {
    println!("{} series at a time, and {} samples\n", ours.series, ours.samples);
    println!("| | promgrid | VictoriaMetrics | Ratio |\n|---|--:|--:|--:|");
    let row = |name: &str, figure: &dyn Fn(&Costs) -> f64| {
        let (own, theirs) = (figure(ours), rival.map_or(f64::NAN, figure));
        println!("| {name} | {own:.2} | {theirs:.2} | {:.1}× |", theirs / own);
    };
    let samples = ours.samples as f64;
    row("Ingest CPU, ns a sample", &|own| own.ingest_cpu.as_secs_f64() * 1e9 / samples);
    row("CPU of the refreshes, s", &|own| own.refresh_cpu.as_secs_f64());
    row("Anonymous memory, MiB", &|own| own.peak_memory as f64 / f64::from(1 << 20));
    row("Raw bytes a sample", &|own| own.raw_disk as f64 / samples);
    row("… with summaries", &|own| own.disk as f64 / samples);
    println!();
    ours.inside.iter().for_each(|inside| inside.print(ours.ingest_cpu.as_secs_f64()));
}
