//! What tenants' limits cost the store's writes, and how long its usage takes.
//!
//! Two stores in this process take the same scrapes in turn, one with tenants and one without. No
//! wire format is decoded, so a server's share of the cost is smaller than the one printed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::model::{Cancel, Labels, MatchOp, Matcher, Millis};
use promgrid::store::{Change, ChangeListener, Store, StoreOptions, TenantLimit};
use tempfile::TempDir;

/// The series of one pod, which one request brings.
const METRICS: usize = 200;
const SERIES_PER_METRIC: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value = "1000000")]
    series: usize,
    #[arg(long, default_value = "100")]
    tenants: usize,
    /// Each day has a block of its own
    #[arg(long, default_value = "4")]
    days: i64,
    /// The scrapes of each day
    #[arg(long, default_value = "8")]
    scrapes: i64,
}

struct Nobody;

impl ChangeListener for Nobody {
    fn changed(&self, _: &[Change<'_>]) {}
}

fn pod_series(pod: usize, tenants: usize) -> Vec<Labels> {
    let (name, namespace) = (format!("pod-{pod}"), format!("team-{}-{}", pod % tenants, pod % 3));
    let series = (0..METRICS * SERIES_PER_METRIC).map(|id| {
        let (metric, own) = (format!("metric_{}", id / SERIES_PER_METRIC), id % SERIES_PER_METRIC);
        let (pod, own) = (&*name, &*own.to_string());
        let target = [("instance", pod), ("job", "pods"), ("namespace", &namespace), ("pod", pod)];
        target.into_iter().chain([("__name__", &*metric), ("id", own)]).collect()
    });
    series.collect()
}

/// The CPU time that this thread spends in writing one sample of each series.
fn write(store: &Store, series: &[Labels], time: Millis) -> Result<Duration> {
    let cpu_time =
        || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime));
    let (before, mut batch) = (cpu_time()?, store.batch());
    for (labels, value) in series.iter().zip(time.0..) {
        let key = labels.as_bytes();
        let found = batch.find(key).unwrap_or_else(|| batch.register(key, labels));
        batch.push_float(found, time, Millis::ZERO, (value % 997) as f64);
    }
    ensure!(batch.commit()?.floats == series.len() as u64, "samples were refused");
    Ok(cpu_time()? - before)
}

pub fn run(args: Args) -> Result<()> {
    let folders = [TempDir::new()?, TempDir::new()?];
    let open =
        |at: usize| Store::open(folders[at].path(), StoreOptions::default(), Arc::new(Nobody));
    let stores = [open(0)?, open(1)?];
    let tenant = |number| {
        let matchers =
            vec![Matcher::new("namespace", MatchOp::Regex, &format!("team-{number}-.*"))?];
        Ok(TenantLimit {
            name: format!("team-{number}"),
            matchers,
            active_series: Some(args.series),
        })
    };
    stores[1].set_tenants((0..args.tenants).map(tenant).collect::<Result<_>>()?);

    let pods = 0..args.series / (METRICS * SERIES_PER_METRIC);
    let pods = Vec::from_iter(pods.map(|pod| pod_series(pod, args.tenants)));
    let (now, mut spent) = (Millis::now(), [[Duration::ZERO; 2]; 2]);
    for (day, scrape) in (0..args.days).flat_map(|day| (0..args.scrapes).map(move |at| (day, at))) {
        let time =
            now - Millis::days(args.days - 1 - day) - Millis::seconds(15 * (args.scrapes - scrape));
        for (pod, series) in pods.iter().enumerate() {
            // Whichever comes second finds the labels in the cache.
            for at in [pod % 2, 1 - pod % 2] {
                spent[usize::from(day + scrape > 0)][at] += write(&stores[at], series, time)?;
            }
        }
    }
    let series = pods.iter().map(Vec::len).sum::<usize>();
    let counts = [series, series * (args.days * args.scrapes - 1) as usize];
    for ((what, [without, with]), count) in
        ["new series", "known series' sample"].into_iter().zip(spent).zip(counts)
    {
        let (each, ratio) =
            (without.as_nanos() as f64 / count as f64, with.div_duration_f64(without));
        println!("a {what}: {each:.0} ns, and {ratio:.3} times that with {} tenants", args.tenants);
    }
    let [other, store] = stores;
    drop(other);
    store.flush()?;
    store.wait_until_idle();
    write(&store, &pods[0], now)?;
    measure_usage(&store, series as u64)
}

fn measure_usage(store: &Store, series: u64) -> Result<()> {
    let files = store.folder().read_dir()?.map(|entry| Ok(entry?.metadata()?.len()));
    let folder = files.sum::<Result<u64>>()? as f64;
    for by in ["__name__", "namespace", "pod"] {
        let started = Instant::now();
        let rows = store.usage(by, &[], &Cancel::default())?;
        let (took, bytes) = (started.elapsed(), rows.iter().map(|row| row.bytes).sum::<u64>());
        println!(
            "usage by {by}: {took:.0?}, and {:.4} of the folder's bytes",
            bytes as f64 / folder
        );
        ensure!(rows.iter().map(|row| row.series).sum::<u64>() == series, "series are miscounted");
    }
    Ok(())
}
