//! A real Prometheus federates native histograms and floats from promgrid, in protobuf.

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::When;
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::{Bucket, ResetHint};
use promgrid::model::{Histogram, HistogramSample, Millis};
use serde_json::json;

use super::PATIENCE;
use crate::peers::{Launch, Program, Server, wait_for};

const SELECTOR: &str = "{job='origin'}";

pub fn check() -> Result<String> {
    let (promgrid, time) = (Launch::new(Program::Promgrid).start()?, Millis::now());
    let buckets = |counts: &[(i32, f64)]| {
        Vec::from_iter(counts.iter().map(|&(index, count)| Bucket { index, count }))
    };
    let full = Histogram {
        schema: 3,
        count: 10.5,
        sum: -7.25,
        zero_threshold: 0.001,
        zero_count: 1.0,
        positive: buckets(&[(-2, 1.0), (-1, 2.5), (7, 3.0)]),
        negative: buckets(&[(4, 3.0)]),
        ..Histogram::default()
    };
    let gauge = Histogram { reset_hint: ResetHint::Gauge, ..full.clone() };
    let mut request = Encoder::new(Version::V1);
    for (name, value) in [("full", full), ("gauge", gauge)] {
        let histograms = vec![HistogramSample { time, start: Millis::ZERO, value }];
        let labels = [("__name__", name), ("job", "origin")].into();
        request.series(&labels, &Points { histograms, ..Points::default() }, None);
    }
    for (name, value) in [("full", 1.5), ("float", -0.0)] {
        let labels = [("__name__", name), ("job", "origin"), ("code", "\"\n")].into();
        request.floats(&labels, [(time, value)]);
    }
    promgrid.client().remote_write(&request.finish().body)?.success()?;

    let config = json!({"scrape_configs": [{
        "job_name": "federate",
        "scrape_interval": "1s",
        "metrics_path": "/federate",
        "params": {"match[]": [SELECTOR]},
        "honor_labels": true,
        "static_configs": [{"targets": [promgrid.address().to_string()]}],
    }]});
    let prometheus = Launch::new(Program::Prometheus)
        .arg("--enable-feature=native-histograms")
        .config(config.to_string())
        .start()?;
    let read = |server: &Server| -> Result<_> {
        let mut data = server.client().query(SELECTOR, When::Instant(time), &[])?.data()?;
        data.series.sort_by(|a, b| a.labels.cmp(&b.labels));
        Ok(data.series)
    };
    let federated = wait_for("a scrape of /federate", PATIENCE, || {
        Ok(Some(read(&prometheus)?).filter(|series| !series.is_empty()))
    })
    .with_context(|| prometheus.log())?;
    let original = read(&promgrid)?;
    ensure!(original.len() == 4 && federated == original, "{federated:?}\nis not\n{original:?}");
    Ok("Prometheus holds the same histograms and floats".into())
}
