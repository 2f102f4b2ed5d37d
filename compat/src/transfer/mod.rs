//! History goes from a real Prometheus into promgrid, out again, and into another Prometheus.

mod speed;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use promgrid::cli::client::Data;
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Labels, METRIC_NAME, Millis, STALE_MARKER};
use tempfile::TempDir;

use crate::peers::{Launch, Program, Server, finish, promgrid};
use crate::senders::{ask, ensure_same, prometheus};

/// Across a midnight, and at a time when many timestamps do not survive being cut to milliseconds.
const START: Millis = Millis(1_079_040_000_000);
const HOURS: i64 = 4;
const FLOATS: &str = r#"{kind="float"}[5h]"#;
const EVERYTHING: &str = r#"{kind=~".+"}[5h]"#;

#[derive(clap::Args)]
pub struct Args {
    /// Instead, time `import` beside promtool, and measure its memory; give it a release build
    #[arg(long)]
    speed: bool,
}

pub fn run(args: Args) -> Result<()> {
    if args.speed {
        return speed::measure();
    }
    let source = prometheus().arg("--storage.remote.read-sample-limit=20000").start()?;
    fill(&source)?;
    let mut ours = Launch::new(Program::Promgrid).start()?;
    for _ in 0..2 {
        finish(promgrid("import")?.args([
            "--prometheus.url",
            &source.url(),
            "--url",
            &ours.url(),
        ]))?;
    }
    let points = ensure_identical(&held(&source, EVERYTHING)?, &held(&ours, EVERYTHING)?)?;
    println!("import: {points} samples as in Prometheus, after importing twice");

    let folder = TempDir::new()?;
    let [online, offline] = ["online.om", "offline.om"].map(|name| folder.path().join(name));
    finish(promgrid("export")?.args(["--url", &ours.url(), "--output"]).arg(&online))?;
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

/// Writes awkward names and values, stale markers and native histograms, ten minutes at a time.
fn fill(source: &Server) -> Result<()> {
    let odd = [f64::NAN, f64::INFINITY, -f64::INFINITY, 5e-324, 1e300, 0.1 + 0.2, STALE_MARKER];
    let awkward =
        [(METRIC_NAME, "größe.bytes"), ("a.b", "\"\\n\n} #"), ("le", "1"), ("kind", "float")];
    let mut encoder = Encoder::new(Version::V1);
    for scrape in 0..HOURS * 240 {
        let time = START + Millis(scrape * 15_000 + scrape * 37 % 100);
        encoder.floats(&awkward.into(), [(time, odd[scrape as usize % odd.len()])]);
        for series in 1..=60 {
            let labels =
                [(METRIC_NAME, "job:jobs_total"), ("id", &series.to_string()), ("kind", "float")];
            encoder.floats(&labels.into(), [(time, (scrape * series) as f64 / 7.0)]);
        }
        let histograms =
            vec![HistogramSample { time, start: Millis::ZERO, value: histogram(scrape) }];
        let labels = Labels::from([(METRIC_NAME, "latency"), ("kind", "native")]);
        encoder.series(&labels, &Points { histograms, ..Points::default() }, None);
        if scrape % 40 == 39 {
            source.client().remote_write(&encoder.finish().body)?.success()?;
        }
    }
    Ok(())
}

fn histogram(scrape: i64) -> Histogram {
    let count = scrape as f64 + 1.0;
    let positive = [-2, 0, 1].map(|index| Bucket { index, count }).into();
    Histogram {
        schema: 3,
        count: 3.0 * count,
        sum: count * 2.5,
        positive,
        integer: true,
        ..Default::default()
    }
}
