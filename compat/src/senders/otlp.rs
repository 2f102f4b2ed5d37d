//! OTLP gives the same series here as in Prometheus.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use promgrid::model::Millis;

use super::{ask, ensure_same, ensure_same_exemplars, prometheus};
use crate::peers::{Launch, Program, Server};

pub const PATH: &str = "/api/v1/otlp/v1/metrics";
const EVERY_TYPE: &str = include_str!("../../../tests/it/ingest/every_type.json");
const EVERYTHING: &str = r#"{job=~".+"}"#;

fn servers() -> Result<[Server; 2]> {
    Ok([prometheus().start()?, Launch::new(Program::Promgrid).start()?])
}

pub fn check_payload() -> Result<()> {
    let [reference, ours] = &servers()?;
    for server in [reference, ours] {
        let headers = [("content-type", "application/json")];
        server.client().post(PATH, &headers, EVERY_TYPE.as_bytes())?.success()?;
    }
    let (after, query) = (Millis::seconds(1_700_000_001), format!("{EVERYTHING}[1d]"));
    let points = ensure_same(&ask(reference, &query, after)?, &ask(ours, &query, after)?)?;
    ensure_same_exemplars([reference, ours], EVERYTHING, [Millis::ZERO, after])?;
    println!("OTLP: every type of metric gives Prometheus's {points} samples and its exemplars");
    Ok(())
}

pub fn check_sdk(python: &Path) -> Result<()> {
    let [reference, ours] = &servers()?;
    let mut command = Command::new(python);
    command.args(["-c", include_str!("sdk.py")]);
    command.args([reference, ours].map(|server| server.url() + PATH));
    let output = command.output().with_context(|| format!("running {}", python.display()))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && complaints.is_empty(), "the SDK failed:\n{complaints}");
    let now = Millis::now();
    let points = ensure_same(&ask(reference, EVERYTHING, now)?, &ask(ours, EVERYTHING, now)?)?;
    println!("OpenTelemetry SDK: the same {points} series as in Prometheus");
    Ok(())
}
