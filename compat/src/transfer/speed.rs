//! The speed of `promgrid import`, its memory as its input grows, and the size of what it stores.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::engine::{Engine, EngineOptions};
use promgrid::model::{Labels, METRIC_NAME, Millis, Samples};
use promgrid::tsdb::BlockWriter;
use rayon::prelude::*;
use tempfile::TempDir;

use super::folders::{dump, unpack};
use super::{create_blocks, output, victoria_metrics};
use crate::peers::{anonymous_memory, finish, folder_bytes, promgrid};
use crate::senders::prometheus;

const SERIES: i64 = 2_000;
/// Two hours, which is one block, so that promtool reads the file as few times as it can.
const SCRAPES: i64 = 480;
/// Enough to fill the head, which is all that may grow with the input.
const MANY_SCRAPES: i64 = 20_000;
const START: i64 = 1_700_006_400;
/// Of blocks, which are two hours each, as Prometheus first cuts them.
const BLOCKS: i64 = 24;
/// An allocator's peak wanders this much between runs.
const NOISE: f64 = 1.25;

pub fn text() -> Result<()> {
    let folder = TempDir::new()?;
    let file = folder.path().join("samples.om");
    write_samples(File::create(&file)?, SCRAPES)?;
    let import = |scrapes: i64| {
        let mut command = promgrid("import")?;
        command.arg("--storage.tsdb.path").arg(folder.path().join(scrapes.to_string()));
        anyhow::Ok(command)
    };
    let (ours, _) = watch(import(SCRAPES)?.arg(&file))?;
    let (theirs, _) = watch(&mut create_blocks(&file, &folder.path().join("blocks"))?)?;
    // As files, these would be tens of gigabytes.
    let memory_for = |scrapes: i64| {
        let (reader, writer) = std::io::pipe()?;
        let sender = std::thread::spawn(move || write_samples(writer, scrapes));
        let (_, memory) = watch(import(scrapes)?.stdin(reader))?;
        sender.join().expect("writing does not panic").map(|()| memory)
    };
    let (memory, more_memory) = (memory_for(MANY_SCRAPES)?, memory_for(10 * MANY_SCRAPES)?);
    let speedup = theirs.as_secs_f64() / ours.as_secs_f64();
    println!(
        "{} samples: {ours:.2?}, promtool {theirs:.2?}: {speedup:.1}× faster",
        SERIES * SCRAPES
    );
    println!(
        "peak memory: {} MiB for {} samples, and {} MiB for 10× as many",
        memory >> 20,
        SERIES * MANY_SCRAPES,
        more_memory >> 20
    );
    ensure!(speedup >= 2.0, "import is not twice as fast as promtool");
    ensure!(more_memory as f64 <= memory as f64 * NOISE, "memory grows with the file");
    Ok(())
}

pub fn blocks() -> Result<()> {
    let folder = TempDir::new()?;
    let [few, many] = ["few", "many"].map(|name| folder.path().join(name));
    write_blocks(&few.join("data"), BLOCKS)?;
    write_blocks(&many, 10 * BLOCKS)?;
    let import = |source: &str| {
        let target = TempDir::new_in(folder.path())?;
        watch(promgrid("import")?.arg(source).arg("--storage.tsdb.path").arg(target.path()))
    };
    let (short, memory) = import(&few.join("data").to_string_lossy())?;
    let (long, more_memory) = import(&many.to_string_lossy())?;
    let server = prometheus().folder(few).arg("--storage.tsdb.max-block-duration=2h").start()?;
    let (remote, _) = import(&format!("--prometheus.url={}", server.url()))?;

    let samples = SERIES * SCRAPES * BLOCKS;
    let rate = |samples: i64, time: Duration| samples as f64 / time.as_secs_f64() / 1e6;
    let [short, long, remote] =
        [rate(samples, short), rate(10 * samples, long), rate(samples, remote)];
    println!(
        "{samples} samples: {short:.1} million a second in {} MiB; by remote read {remote:.1} \
         million, so {:.1}× faster",
        memory >> 20,
        short / remote
    );
    println!("10× as many: {long:.1} million a second in {} MiB", more_memory >> 20);
    ensure!(long >= 20.0 || short >= 5.0 * remote, "blocks are imported too slowly");
    ensure!(more_memory as f64 <= memory as f64 * NOISE, "memory grows with the blocks");
    Ok(())
}

/// Each is given all its merges, and only samples and indexes count.
pub fn size(data: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let (source, ours) = (unpack(data, folder.path())?, folder.path().join("ours"));
    for head in ["wal", "chunks_head"] {
        fs::remove_dir_all(source.join(head))?;
    }
    fs::remove_file(source.join("queries.active"))?;
    let theirs = folder_bytes(&source)?;
    fs::create_dir(source.join("wal"))?;
    let samples = dump(&source)?.lines().count() as f64;

    finish(promgrid("import")?.arg(&source).arg("--storage.tsdb.path").arg(&ours))?;
    let text = output(promgrid("export")?.arg("--storage.tsdb.path").arg(&ours))?;
    let engine = Engine::open(EngineOptions::at(&ours))?;
    engine.store().wait_until_idle();

    let mut victoria = victoria_metrics()?;
    victoria.client().post("/api/v1/import/prometheus", &[], text.as_bytes())?.success()?;
    for step in ["flush", "merge"] {
        victoria.client().get(&format!("/internal/force_{step}"), &[])?.success()?;
        // Neither says when it is done.
        sleep(Duration::from_secs(5));
    }
    victoria.stop()?;
    let [values, index] =
        ["data", "indexdb"].map(|own| folder_bytes(&victoria.data_folder().join(own)));
    for (name, bytes) in [
        ("promgrid", engine.store().bytes()),
        ("Prometheus", theirs),
        ("VictoriaMetrics", values? + index?),
    ] {
        println!("{name}: {:.2} bytes for each of {samples} samples", bytes as f64 / samples);
    }
    Ok(())
}

/// Counters, and gauges with two decimals.
fn sample(series: i64, scrape: i64) -> (Millis, f64) {
    let (is_counter, hundredths) = (series / 100 % 2 == 0, (series + scrape * scrape) % 9973);
    let value = if is_counter { (scrape * series) as f64 } else { hundredths as f64 / 100.0 };
    (Millis::seconds(START + 15 * scrape) + Millis(series % 100), value)
}

fn labels(series: i64) -> Labels {
    let (metric, host) =
        (format!("node_metric_{}", series / 100), format!("host-{}:9100", series % 100));
    Labels::from([(METRIC_NAME, &*metric), ("instance", &host), ("job", "node")])
}

fn write_blocks(folder: &Path, count: i64) -> Result<()> {
    fs::create_dir_all(folder)?;
    (0..count).into_par_iter().try_for_each(|block| {
        let mut writer = BlockWriter::new(folder)?;
        for series in 0..SERIES {
            let scrapes = block * SCRAPES..(block + 1) * SCRAPES;
            let (times, values) = scrapes.map(|scrape| sample(series, scrape)).unzip();
            writer.add(&labels(series), &Samples { times, values, ..Samples::default() })?;
        }
        Ok(writer.finish()?)
    })
}

/// Series after series, as OpenMetrics requires.
fn write_samples(out: impl Write, scrapes: i64) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, out);
    for series in 0..SERIES {
        let labels = labels(series);
        let name =
            format!(r#"{}{{instance="{}",job="node"}}"#, labels.metric(), labels.get("instance"));
        for (Millis(time), value) in (0..scrapes).map(|scrape| sample(series, scrape)) {
            writeln!(file, "{name} {value} {}.{:03}", time / 1000, time % 1000)?;
        }
    }
    writeln!(file, "# EOF")?;
    Ok(file.flush()?)
}

/// The time that a command takes, and its peak of anonymous memory.
fn watch(command: &mut Command) -> Result<(Duration, u64)> {
    let (started, mut peak) = (Instant::now(), 0);
    let mut child = command.stdout(Stdio::null()).spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{command:?} ended with {status}");
            return Ok((started.elapsed(), peak));
        }
        // It can end between the two looks.
        peak = peak.max(anonymous_memory(child.id()).unwrap_or(0));
        sleep(Duration::from_millis(5));
    }
}
