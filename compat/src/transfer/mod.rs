//! History goes from a real Prometheus into promgrid, out again, and into another Prometheus.

mod folders;
mod speed;
mod verify;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use promgrid::cli::client::Data;
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::{Bucket, CUSTOM_SCHEMA, ResetHint};
use promgrid::model::{Histogram, HistogramSample, Labels, METRIC_NAME, Millis, STALE_MARKER};
use tempfile::TempDir;

use crate::peers::{Launch, Program, Server, finish, promgrid, wait_for};
use crate::senders::{ask, ensure_same, prometheus};

/// Across a midnight, and at a time when many timestamps do not survive being cut to milliseconds.
const START: Millis = Millis(1_079_040_000_000);
const HOURS: i64 = 4;
const FLOATS: &str = r#"{kind="float"}[5h]"#;
const EVERYTHING: &str = r#"{kind=~".+"}[5h]"#;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of public data, which has `tsdb` and `kube-prometheus`
    data: PathBuf,
    #[arg(value_enum, default_values = ["servers", "victoria", "public", "written", "verify"])]
    checks: Vec<Check>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Check {
    /// Import by remote read, and both forms of export
    Servers,
    /// Import from a running VictoriaMetrics
    Victoria,
    /// The public data folders and buckets, beside `promtool tsdb dump`
    Public,
    /// A data folder that Prometheus writes
    Written,
    /// kube-prometheus's dashboards and rules
    Verify,
    /// The speed and the memory of importing text, beside promtool; give it a release build
    TextSpeed,
    /// The same for blocks, beside remote read
    BlockSpeed,
    /// The bytes that the real data folder's samples take here and in the peers
    Size,
}

pub fn run(Args { data, checks }: Args) -> Result<()> {
    checks.into_iter().try_for_each(|check| match check {
        Check::Servers => check_servers(),
        Check::Victoria => check_victoria(),
        Check::Public => folders::check_public(&data),
        Check::Written => folders::check_written(),
        Check::Verify => verify::check(&data),
        Check::TextSpeed => speed::text(),
        Check::BlockSpeed => speed::blocks(),
        Check::Size => speed::size(&data),
    })
}

fn check_servers() -> Result<()> {
    let source = prometheus().arg("--storage.remote.read-max-bytes-in-frame=2000").start()?;
    fill(&source, |_| Ok(()))?;
    let mut ours = Launch::new(Program::Promgrid).start()?;
    for _ in 0..2 {
        import(&source, &ours)?;
    }
    let points = ensure_identical(&held(&source, EVERYTHING)?, &held(&ours, EVERYTHING)?)?;
    println!("import: {points} samples as in Prometheus, after importing twice");

    let folder = TempDir::new()?;
    let [online, offline] = ["online.om", "offline.om"].map(|name| folder.path().join(name));
    finish(promgrid("export")?.args(["--url", &ours.url(), "--output"]).arg(&online))?;
    let reloaded = TempDir::new()?;
    let mut export = promgrid("export")?;
    export.args(["--format=blocks", "--url", &ours.url(), "--output"]);
    finish(export.arg(reloaded.path().join("data")))?;
    let loaded = prometheus().folder(reloaded.path()).start()?;
    let points = ensure_identical(&held(&source, EVERYTHING)?, &held(&loaded, EVERYTHING)?)?;
    println!("export: Prometheus reads the same {points} samples from blocks");
    ours.stop()?;
    let mut export = promgrid("export")?;
    finish(
        export.arg("--storage.tsdb.path").arg(ours.data_folder()).arg("--output").arg(&offline),
    )?;
    ensure!(
        fs::read(&online)? == fs::read(&offline)?,
        "a server and its folder export differently"
    );

    finish(&mut create_blocks(&online, &folder.path().join("data"))?)?;
    let loaded = prometheus().folder(folder.path()).start()?;
    let points = ensure_identical(&held(&source, FLOATS)?, &held(&loaded, EVERYTHING)?)?;
    println!("export: promtool loads the same {points} float samples");
    Ok(())
}

fn check_victoria() -> Result<()> {
    let source = victoria_metrics()?;
    let mut encoder = Encoder::new(Version::V1);
    let labels = Labels::from([(METRIC_NAME, "m"), ("kind", "float")]);
    // More than go on one line, and none that VictoriaMetrics would round.
    let value = |index| if index == 7 { f64::INFINITY } else { index as f64 };
    let samples = Vec::from_iter((1..12_000).map(|own| (START + Millis::seconds(own), value(own))));
    encoder.floats(&labels, samples.iter().copied());
    source.client().remote_write(&encoder.finish().body)?.success()?;
    let ours = Launch::new(Program::Promgrid).start()?;
    wait_for("VictoriaMetrics to show its samples", Duration::from_secs(60), || {
        source.client().get("/internal/force_flush", &[])?;
        import(&source, &ours)?;
        let found = held(&ours, EVERYTHING)?;
        let points = found.series.iter().flat_map(|series| &series.points);
        let expected = samples.iter().map(|(time, value)| (*time, Some(*value)));
        Ok(points.map(|(time, point)| (*time, point.float())).eq(expected).then_some(()))
    })?;
    println!("import: {} samples from VictoriaMetrics", samples.len());
    Ok(())
}

fn import(source: &Server, ours: &Server) -> Result<()> {
    finish(promgrid("import")?.args(["--prometheus.url", &source.url(), "--url", &ours.url()]))?;
    Ok(())
}

fn victoria_metrics() -> Result<Server> {
    Launch::new(Program::VictoriaMetrics).arg("-retentionPeriod=100y").start()
}

/// What a command that must succeed prints.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn held(server: &Server, query: &str) -> Result<Data> {
    ask(server, query, START + Millis::hours(HOURS))
}

/// With no allowance for rounding.
fn ensure_identical(reference: &Data, ours: &Data) -> Result<usize> {
    let points = ensure_same(reference, ours)?;
    ensure!(
        reference.floats().map(f64::to_bits).eq(ours.floats().map(f64::to_bits)),
        "a value differs"
    );
    Ok(points)
}

fn create_blocks(file: &Path, folder: &Path) -> Result<Command> {
    let mut command = Program::Promtool.command()?;
    command.args(["tsdb", "create-blocks-from", "openmetrics", "--quiet"]).args([file, folder]);
    Ok(command)
}

/// Writes awkward names and values, stale markers and native histograms, ten minutes at a time,
/// after each of which it calls `reached`.
fn fill(source: &Server, mut reached: impl FnMut(Millis) -> Result<()>) -> Result<()> {
    let odd = [f64::NAN, f64::INFINITY, -f64::INFINITY, 5e-324, 1e300, 0.1 + 0.2, STALE_MARKER];
    let awkward =
        [(METRIC_NAME, "größe.bytes"), ("a.b", "\"\\n\n} #"), ("le", "1"), ("kind", "float")];
    // Prometheus takes custom buckets only in 2.0.
    let mut encoder = Encoder::new(Version::V2);
    for scrape in 0..HOURS * 240 {
        let time = START + Millis(scrape * 15_000 + scrape * 37 % 100);
        encoder.floats(&awkward.into(), [(time, odd[scrape as usize % odd.len()])]);
        for series in 1..=60 {
            let labels =
                [(METRIC_NAME, "job:jobs_total"), ("id", &series.to_string()), ("kind", "float")];
            encoder.floats(&labels.into(), [(time, (scrape * series) as f64 / 7.0)]);
        }
        for (id, value) in (5..).zip(histograms(scrape)) {
            let histograms = vec![HistogramSample { time, start: Millis::ZERO, value }];
            let labels = [(METRIC_NAME, "latency"), ("id", &id.to_string()), ("kind", "native")];
            encoder.series(&labels.into(), &Points { histograms, ..Points::default() }, None);
        }
        if scrape % 40 == 39 {
            source.client().write(&encoder.finish())?.success()?;
            reached(time)?;
        }
    }
    Ok(())
}

/// Counters that gain buckets, are reset and go stale, with each kind of count and of bucket.
fn histograms(scrape: i64) -> [Histogram; 5] {
    let count = (scrape % 333 + 1) as f64;
    let buckets = |indices: &[i32]| {
        Vec::from_iter(
            indices
                .iter()
                .map(|&index| Bucket { index, count: count * f64::from(index.abs() + 1) }),
        )
    };
    let counted = |histogram: Histogram| {
        let buckets = histogram.positive.iter().chain(&histogram.negative).map(|own| own.count);
        let sum = if scrape % 100 == 50 { STALE_MARKER } else { count * 2.3 };
        Histogram { count: buckets.sum::<f64>() + histogram.zero_count, sum, ..histogram }
    };
    let exponential = Histogram {
        schema: 3,
        zero_threshold: 0.001,
        zero_count: count,
        positive: buckets(&[-2, 0, 1, 700][..3 + usize::from(count > 20.0)]),
        negative: buckets(&[4, 5]),
        integer: true,
        ..Histogram::default()
    };
    let custom = Histogram {
        schema: CUSTOM_SCHEMA,
        custom_bounds: Some([-1.0, 0.025, 1.0 / 3.0].into()),
        positive: buckets(&[0, 1, 3]),
        integer: true,
        ..Histogram::default()
    };
    [
        Histogram { zero_threshold: 2f64.powi(-128), ..exponential.clone() },
        Histogram { integer: false, zero_count: count / 3.0, ..exponential.clone() },
        Histogram { reset_hint: ResetHint::Gauge, zero_count: (scrape % 7) as f64, ..exponential },
        Histogram { integer: false, ..custom.clone() },
        custom,
    ]
    .map(counted)
}
