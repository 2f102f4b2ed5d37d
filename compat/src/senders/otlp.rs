//! OTLP gives the same series here as in Prometheus.

use anyhow::Result;
use promgrid::model::Millis;

use super::{ask, ensure_same, ensure_same_exemplars, prometheus};
use crate::peers::{Launch, Program};

pub const PATH: &str = "/api/v1/otlp/v1/metrics";
const EVERY_TYPE: &str = include_str!("../../../tests/it/ingest/every_type.json");
const EVERYTHING: &str = r#"{job=~".+"}"#;

pub fn check() -> Result<()> {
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
