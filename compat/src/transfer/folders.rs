//! Data folders and buckets, read directly: public ones, and one that a real Prometheus writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::seconds;
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, METRIC_NAME, Millis};
use tempfile::TempDir;

use super::{EVERYTHING, HOURS, START, ensure_identical, fill, held, output};
use crate::peers::{Launch, Program, Server, finish, promgrid, wait_for};
use crate::senders::prometheus;

const BLOCK_WIDTH: Millis = Millis::minutes(30);

/// Each is imported and exported as blocks, and promtool must dump those as it dumps the original.
pub fn check_public(data: &Path) -> Result<()> {
    let folder = TempDir::new()?;
    let own = unpack(data, folder.path())?;
    let (thanos, mimir) = (data.join("tsdb/thanos-snapshot"), data.join("tsdb/mimir-tsdb"));
    // promtool reads neither downsampled blocks nor external labels, and needs a `wal`.
    let raw_blocks = |source: &Path, name: &str| {
        let copy = folder.path().join(name);
        fs::create_dir_all(copy.join("wal"))?;
        for block in fs::read_dir(source)? {
            let block = block?.path();
            let Ok(meta) = fs::read(block.join("meta.json")) else { continue };
            let meta: serde_json::Value = serde_json::from_slice(&meta)?;
            if meta["thanos"]["downsample"]["resolution"] == 0 {
                finish(Command::new("cp").arg("-r").args([&block, &copy]))?;
            }
        }
        anyhow::Ok(copy)
    };
    let only_labelled = [r#"--match={prometheus="test",replica="0"}"#, "--drop-label=prometheus"];
    let unlabelled = [&only_labelled[..], &["--drop-label=replica"]].concat();
    for (source, reference, flags) in [
        (&own, own.clone(), &[][..]),
        (&thanos, raw_blocks(&thanos, "thanos")?, &unlabelled),
        (&mimir, raw_blocks(&mimir.join("anonymous"), "mimir")?, &[]),
    ] {
        let work = TempDir::new()?;
        let [ours, blocks] = ["ours", "blocks"].map(|name| work.path().join(name));
        finish(promgrid("import")?.arg(source).args(flags).arg("--storage.tsdb.path").arg(&ours))?;
        let mut export = promgrid("export")?;
        export.args(["--format=blocks", "--storage.tsdb.path"]).arg(&ours);
        finish(export.arg("--output").arg(&blocks))?;
        fs::create_dir(blocks.join("wal"))?;
        let (expected, found) = (dump(&reference)?, dump(&blocks)?);
        let count = expected.lines().count();
        let difference = expected.lines().zip(found.lines()).find(|(a, b)| a != b);
        let name = source.file_name().unwrap_or_default().display();
        ensure!(count > 0 && expected == found, "{name} differs: {difference:?}");
        println!("{name}: the same {count} samples as promtool dumps");
    }
    Ok(())
}

/// Gives the real Prometheus's data folder.
pub fn unpack(data: &Path, into: &Path) -> Result<PathBuf> {
    let archive = data.join("tsdb/prometheus-data.tar.gz");
    finish(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(into))?;
    Ok(into.join("data"))
}

pub fn dump(folder: &Path) -> Result<String> {
    output(Program::Promtool.command()?.args(["tsdb", "dump"]).arg(folder))
}

/// With native histograms, late samples and a deletion, each in blocks and in the head.
pub fn check_written() -> Result<()> {
    let width = format!("{}ms", BLOCK_WIDTH.0);
    let mut source = prometheus()
        .args(["min", "max"].map(|end| format!("--storage.tsdb.{end}-block-duration={width}")))
        .arg("--web.enable-admin-api")
        .config("storage: {tsdb: {out_of_order_time_window: 1d}}")
        .start()?;
    let end = START + Millis::hours(HOURS);
    fill(&source, |time| {
        write_late(&source, "1", time - Millis::minutes(7))?;
        wait_for("a compaction", Duration::from_secs(120), || {
            let oldest = source.own_metric("prometheus_tsdb_head_min_time ")?;
            Ok((time.0 - oldest as i64 <= 3 * BLOCK_WIDTH.0 / 2).then_some(()))
        })
    })?;
    // A start waits for what compaction still has to do, and so the next samples stay in the log.
    source.stop()?;
    source.restart()?;
    for (id, age) in [("1", 5), ("7", 5), ("7", 200)] {
        write_late(&source, id, end - Millis::minutes(age))?;
    }
    let [from, to] = [end - Millis::hours(2), end - Millis::minutes(3)].map(seconds);
    let deletion = [("match[]", r#"{id=~"7|8"}"#), ("start", &from), ("end", &to)];
    source.client().post_form("/api/v1/admin/tsdb/delete_series", &deletion)?.success()?;
    let expected = held(&source, EVERYTHING)?;
    source.stop()?;

    let data = source.data_folder();
    let files = output(Command::new("find").arg(&data).args(["-type", "f", "-size", "+9c"]))?;
    for part in ["/tombstones", "/wal/checkpoint.", "/wbl/"] {
        ensure!(files.contains(part), "Prometheus wrote no {part}, so that is not checked");
    }
    finish(Command::new("grep").args(["-rq", "from-out-of-order"]).arg(&data))
        .context("Prometheus wrote no block of late samples")?;
    let ours = Launch::new(Program::Promgrid).start()?;
    for _ in 0..2 {
        finish(promgrid("import")?.arg(&data).args(["--url", &ours.url()]))?;
    }
    let points = ensure_identical(&expected, &held(&ours, EVERYTHING)?)?;
    println!("a data folder: {points} samples as in Prometheus, after importing twice");
    Ok(())
}

fn write_late(source: &Server, id: &str, time: Millis) -> Result<()> {
    let mut encoder = Encoder::new(Version::V1);
    let labels = Labels::from([(METRIC_NAME, "job:jobs_total"), ("id", id), ("kind", "float")]);
    encoder.floats(&labels, [(time + Millis(1234), -1.0)]);
    source.client().write(&encoder.finish())?.success().map(drop)
}
