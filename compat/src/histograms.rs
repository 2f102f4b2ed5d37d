//! `compat histograms`: sends the same native histograms to promgrid and to Prometheus, scrape by
//! scrape, and compares their CPU, memory, disk and answers.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use promgrid::cli::client::{Client, Reply, When};
use promgrid::cli::units::positive_span;
use promgrid::cli::verify::{Tolerance, compare};
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Labels, Millis, Steps};
use rand::prelude::*;
use rand_distr::{Poisson, StandardNormal};
use rayon::prelude::*;

use crate::bench::Contender;
use crate::paced::Inside;
use crate::peers::{Server, folder_bytes};

const SCRAPE_INTERVAL: Millis = Millis::seconds(30);
/// Prometheus's default `max_samples_per_send`.
const REQUEST_SAMPLES: usize = 2000;
const SERIES_PER_POD: usize = 20;
/// Buckets that grow by 9%, which is what the usual factor of 1.1 gives.
const SCHEMA: i32 = 3;

const QUERIES: [&str; 3] = [
    "histogram_quantile(0.99, sum by (job) (rate(request_duration_seconds[5m])))",
    "histogram_sum(sum by (handler) (request_duration_seconds))",
    r#"request_duration_seconds{pod="pod-1"}"#,
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 10_000)]
    series: usize,
    /// Prometheus cuts its first block after three hours, and promgrid merges after four flushes
    #[arg(long, value_parser = positive_span, default_value = "4h")]
    history: Millis,
    /// The standard deviation of the durations' logarithm, which decides how many buckets they fill
    #[arg(long, default_value_t = 0.5)]
    spread: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Leave Prometheus out
    #[arg(long)]
    alone: bool,
}

/// A request handler's durations, which are log-normal, as its rate is among the handlers.
struct Series {
    labels: Labels,
    random: SmallRng,
    /// Of each bucket that can be hit: its index, and how many requests it gets in a scrape.
    rates: Vec<(i32, f64)>,
    counts: BTreeMap<i32, f64>,
    sum: f64,
}

impl Series {
    fn new(number: usize, args: &Args) -> Self {
        let mut random = SmallRng::seed_from_u64(args.seed << 32 | number as u64);
        let (pod, handler) = (number / SERIES_PER_POD, number % SERIES_PER_POD);
        let labels = [
            ("__name__", "request_duration_seconds"),
            ("cluster", "prod"),
            ("code", "200"),
            ("container", "server"),
            ("handler", &format!("/api/v1/resource-{handler}")),
            ("instance", &format!("10.0.{}.{}:8080", pod / 250, pod % 250)),
            ("job", &format!("service-{}", pod % 20)),
            ("method", "GET"),
            ("namespace", &format!("team-{}", pod % 7)),
            ("pod", &format!("pod-{pod}")),
        ];
        let mut normal = || random.sample::<f64, _>(StandardNormal);
        let (per_scrape, median) = (30.0 * (1.5 * normal()).exp(), 0.05 * normal().exp());
        let per_doubling = f64::from(1 << SCHEMA);
        let (middle, sigma) =
            (median.log2() * per_doubling, args.spread / 2f64.ln() * per_doubling);
        let rate = |index: i32| {
            let density = (-((f64::from(index) - middle) / sigma).powi(2) / 2.0).exp();
            (index, per_scrape * density / (sigma * std::f64::consts::TAU.sqrt()))
        };
        let rates = ((middle - 4.0 * sigma) as i32..=(middle + 4.0 * sigma) as i32).map(rate);
        let (rates, labels) = (rates.collect(), labels.into());
        let mut series = Self { labels, random, rates, counts: BTreeMap::new(), sum: 0.0 };
        let scrapes_in_a_day = (Millis::days(1).0 / SCRAPE_INTERVAL.0) as f64;
        let uptime = series.random.random_range(0.0..scrapes_in_a_day);
        series.observe(uptime);
        series
    }

    fn observe(&mut self, scrapes: f64) {
        for &(index, rate) in &self.rates {
            let count: f64 =
                Poisson::new(rate * scrapes).map_or(0.0, |own| self.random.sample(own));
            if count > 0.0 {
                *self.counts.entry(index).or_default() += count;
                let place = f64::from(index) - self.random.random::<f64>();
                self.sum += count * (place / f64::from(1 << SCHEMA)).exp2();
            }
        }
    }

    fn scrape(&mut self, time: Millis) -> HistogramSample {
        self.observe(1.0);
        let value = Histogram {
            schema: SCHEMA,
            count: self.counts.values().sum(),
            sum: self.sum,
            // The default of Prometheus's Go client.
            zero_threshold: 2f64.powi(-128),
            positive: self.counts.iter().map(|(&index, &count)| Bucket { index, count }).collect(),
            integer: true,
            ..Histogram::default()
        };
        HistogramSample { time, start: Millis::ZERO, value }
    }
}

struct Costs {
    buckets: f64,
    /// Each for one sample.
    cpu_seconds: f64,
    disk_bytes: f64,
    peak_memory: u64,
    replies: Vec<Reply>,
    inside: Option<(Inside, Duration)>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.series > 2 * SERIES_PER_POD, "that is too few series for the queries");
    ensure!((0.01..=3.0).contains(&args.spread), "the spread must be from 0.01 to 3");
    // On a border of Prometheus's blocks, and within one day.
    let start = (Millis::now() - args.history).floor(Millis::days(1));
    let scrapes = Steps::between(start, start + args.history - Millis(1), SCRAPE_INTERVAL);
    let ours = measure(Contender::Promgrid, &args, scrapes)?;
    let theirs =
        (!args.alone).then(|| measure(Contender::Prometheus, &args, scrapes)).transpose()?;
    println!("{} series of {:.0} buckets, {} scrapes\n", args.series, ours.buckets, scrapes.count);
    println!("| | promgrid | Prometheus | Ratio |\n|---|--:|--:|--:|");
    let row = |name: &str, figure: fn(&Costs) -> f64| {
        let (own, peer) = (figure(&ours), theirs.as_ref().map_or(f64::NAN, figure));
        println!("| {name} | {own:.1} | {peer:.1} | {:.1}× |", peer / own);
    };
    row("Ingest CPU, ns a sample", |own| own.cpu_seconds * 1e9);
    row("Anonymous memory, MiB", |own| own.peak_memory as f64 / f64::from(1 << 20));
    row("Bytes a sample in blocks", |own| own.disk_bytes);
    println!();
    ours.inside.iter().for_each(|(inside, cpu)| inside.print(cpu.as_secs_f64()));
    let references = theirs.iter().flat_map(|theirs| &theirs.replies);
    for ((reference, reply), query) in references.zip(&ours.replies).zip(QUERIES) {
        let agreement = compare(reference, reply, &Tolerance::of(query, 0.0));
        let points = agreement.map_err(|fault| anyhow!("{query}: {fault}"))?.points;
        ensure!(points > 0, "{query} shows nothing");
        println!("\n{points} points equal Prometheus's: `{query}`");
    }
    Ok(())
}

fn measure(contender: Contender, args: &Args, scrapes: Steps) -> Result<Costs> {
    let is_ours = contender == Contender::Promgrid;
    let launch = contender.plain_launch().args((!is_ours).then_some("--web.enable-admin-api"));
    let mut server = launch.start()?;
    eprintln!("{contender}, as process {}", server.pid()?);
    let mut series: Vec<_> =
        (0..args.series).into_par_iter().map(|n| Series::new(n, args)).collect();
    let (idle, mut peak_memory) = (server.cpu_time()?, 0);
    for time in scrapes.times() {
        let requests = series.par_chunks_mut(REQUEST_SAMPLES);
        requests.try_for_each(|series| send(server.client(), series, time))?;
        peak_memory = peak_memory.max(server.anonymous_memory()?);
    }
    contender.settle(&server)?;
    let mut cpu = server.cpu_time()? - idle;
    let inside = is_ours.then(|| Inside::of(&server)).transpose()?;
    let steps = Steps::between(scrapes.start, scrapes.start + args.history, Millis::minutes(20));
    let ask = |query| server.client().query(query, When::Range(steps), contender.raw());
    let replies = QUERIES.into_iter().map(ask).collect::<Result<_>>()?;
    let disk = if is_ours {
        // Its last flush counts, though Prometheus's does not.
        let before = server.cpu_time()?;
        cpu += server.stop()? - before;
        folder_bytes(&server.data_folder())?
    } else {
        bytes_as_blocks(&server)?
    };
    let samples = (args.series * scrapes.count) as f64;
    Ok(Costs {
        buckets: series.iter().map(|own| own.counts.len() as f64).sum::<f64>() / args.series as f64,
        cpu_seconds: cpu.as_secs_f64() / samples,
        disk_bytes: disk as f64 / samples,
        peak_memory,
        replies,
        inside: inside.map(|inside| (inside, cpu)),
    })
}

fn send(client: &Client, series: &mut [Series], time: Millis) -> Result<()> {
    let mut encoder = Encoder::new(Version::V1);
    for own in series {
        let points = Points { histograms: vec![own.scrape(time)], ..Points::default() };
        encoder.series(&own.labels, &points, None);
    }
    client.write(&encoder.finish())?.success().map(drop)
}

/// A snapshot has Prometheus's head as one more block, and no WAL.
fn bytes_as_blocks(server: &Server) -> Result<u64> {
    server.client().post_form("/api/v1/admin/tsdb/snapshot", &[])?.success()?;
    folder_bytes(&server.data_folder().join("snapshots"))
}
