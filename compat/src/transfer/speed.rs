//! `promgrid import` beside `promtool` on one file, and its memory as the file grows.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::create_blocks;
use crate::peers::{anonymous_memory, promgrid};

const SERIES: i64 = 2_000;
/// Two hours, which is one block, so that promtool reads the file as few times as it can.
const SCRAPES: i64 = 480;
/// Enough to fill the head, which is all that may grow with the input.
const MANY_SCRAPES: i64 = 20_000;
const START: i64 = 1_700_006_400;
/// An allocator's peak wanders this much between runs.
const NOISE: f64 = 1.25;

pub fn measure() -> Result<()> {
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

/// Series after series, as OpenMetrics requires: counters, and gauges with two decimals.
fn write_samples(out: impl Write, scrapes: i64) -> Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, out);
    for series in 0..SERIES {
        let (metric, host) = (series / 100, series % 100);
        let name = format!(r#"node_metric_{metric}{{instance="host-{host}:9100",job="node"}}"#);
        for scrape in 0..scrapes {
            let hundredths = (series + scrape * scrape) % 9973;
            let value =
                if metric % 2 == 0 { (scrape * series) as f64 } else { hundredths as f64 / 100.0 };
            writeln!(file, "{name} {value} {}.{host:03}", START + 15 * scrape)?;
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
