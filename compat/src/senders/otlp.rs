//! OTLP gives the same series here as in Prometheus.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use promgrid::model::Millis;

use super::{ask, ensure_same, ensure_same_exemplars, prometheus};
use crate::peers::{Launch, Program};

pub const PATH: &str = "/api/v1/otlp/v1/metrics";
const EVERY_TYPE: &str = include_str!("../../../tests/it/ingest/every_type.json");
const EVERYTHING: &str = r#"{job=~".+"}"#;

/// What `sdk.py` records, under the names that Prometheus's rules of translation give it.
const RECORDED: [(&str, f64); 9] = [
    (r#"http_requests_total{job="cart", instance="1", http_status="200"}"#, 3.0),
    (r#"memory_usage_bytes{cached="true"}"#, -2.5),
    (r#"cpu_utilization_ratio{cores="[0,1]"}"#, 0.5),
    (r#"http_duration_milliseconds_bucket{le="5"}"#, 3.0),
    (r#"http_duration_milliseconds_bucket{le="+Inf"}"#, 6.0),
    ("http_duration_milliseconds_sum", 926.25),
    ("histogram_count(db_duration_milliseconds)", 6.0),
    ("histogram_fraction(8, 16, db_duration_milliseconds) * 6", 2.0),
    (r#"target_info{job="cart", telemetry_sdk_language="python"}"#, 1.0),
];

pub fn check_payload() -> Result<()> {
    let reference = &prometheus().arg("--web.enable-otlp-receiver").start()?;
    let ours = &Launch::new(Program::Promgrid).start()?;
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
    let ours = Launch::new(Program::Promgrid).start()?;
    let mut command = Command::new(python);
    command.args(["-c", include_str!("sdk.py")]);
    command.arg(ours.url() + PATH);
    let output = command.output().with_context(|| format!("running {}", python.display()))?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && complaints.is_empty(), "the SDK failed:\n{complaints}");
    for (query, expected) in RECORDED {
        let found = Vec::from_iter(ask(&ours, query, Millis::now())?.floats());
        ensure!(found == [expected], "{query} is {found:?}, not {expected}");
    }
    println!("OpenTelemetry SDK: each kind of instrument arrives with its values");
    Ok(())
}
