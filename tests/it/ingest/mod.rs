//! From a sender's bytes to what the store holds, and `import` and `export`.

mod fuzz;
mod ha;
mod otlp;
mod remote_write;
mod round_trip;
mod transfer;

use std::collections::BTreeMap;

use promgrid::ingest::{Encoded, Encoder, Version, WriteError, Written};
use promgrid::model::{Labels, METRIC_NAME, MatchOp, Matcher, Millis, Samples, TimeRange};

use crate::support::{Fixture, labels};

const VERSIONS: [Version; 2] = [Version::V1, Version::V2];

fn everything() -> Vec<Matcher> {
    vec![Matcher::new(METRIC_NAME, MatchOp::NotEqual, "").unwrap()]
}

fn stored(db: &Fixture) -> BTreeMap<Labels, Samples> {
    let selection = db.engine.store().select(&everything(), TimeRange::ALL).unwrap();
    let mut reader = selection.reader();
    let read = |row| (selection.labels(row), reader.read(row, TimeRange::ALL).unwrap().clone());
    (0..selection.len()).map(read).collect()
}

/// Every stored float, as `{labels} value @milliseconds`.
fn lines(db: &Fixture) -> Vec<String> {
    let mut lines = Vec::new();
    for (labels, samples) in stored(db) {
        let others = labels.iter().filter(|(name, _)| *name != METRIC_NAME);
        let series = format!("{}{}", labels.metric(), Labels::from_sorted(others));
        let floats = samples.times.iter().zip(&samples.values);
        lines.extend(floats.map(|(time, value)| format!("{series} {value} @{}", time.0)));
    }
    lines
}

fn request(version: Version, samples: &[(&str, i64, f64)]) -> Encoded {
    let mut encoder = Encoder::new(version);
    for &(series, time, value) in samples {
        encoder.floats(&labels(series), [(Millis(time), value)]);
    }
    encoder.finish()
}

fn send(db: &Fixture, request: &Encoded) -> Result<Written, WriteError> {
    db.engine.ingester().remote_write(request.payload())
}

/// The value of one line of the server's own metrics.
fn metric(db: &Fixture, series: &str) -> f64 {
    let (mut registry, mut text) = Default::default();
    db.engine.ingester().register_metrics(&mut registry);
    prometheus_client::encoding::text::encode::<String>(&mut text, &registry).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
    value.unwrap_or_else(|| panic!("no {series} in {text}"))
}
