//! The calls behind Grafana's variables, completion and cardinality views.

use anyhow::Result;
use promgrid::cli::client::seconds;

use super::contender::Contender;
use super::figures::{Measure, Unit};
use super::trial::{Trial, fastest};

struct Call {
    name: &'static str,
    path: &'static str,
    parameters: &'static [(&'static str, &'static str)],
    /// Whether servers must agree on it. They are free in which series a limit keeps, and in how
    /// closely they follow the time range.
    is_checked: bool,
}

#[rustfmt::skip]
const CALLS: &[Call] = &[
    Call { name: "label names", path: "labels", parameters: &[], is_checked: true },
    Call { name: "label names of a metric", path: "labels", parameters: &[("match[]", "http_requests_total")], is_checked: true },
    Call { name: "metric names", path: "label/__name__/values", parameters: &[], is_checked: true },
    Call { name: "label values", path: "label/instance/values", parameters: &[], is_checked: true },
    Call { name: "label values, matched", path: "label/instance/values", parameters: &[("match[]", r#"http_requests_total{job=~"a.*"}"#)], is_checked: true },
    Call { name: "series, limited", path: "series", parameters: &[("match[]", "http_requests_total"), ("limit", "1000")], is_checked: false },
    Call { name: "cardinality", path: "status/tsdb", parameters: &[], is_checked: false },
];

const PROFILE: Call = Call {
    name: "profile",
    path: "profile",
    parameters: &[("match[]", "queue_latency_seconds"), ("by", "job")],
    is_checked: false,
};

pub fn time(trial: &mut Trial<'_>) -> Result<()> {
    let (start, end) = (seconds(trial.workload.fleet.start), seconds(trial.workload.end));
    let profile = (trial.contender == Contender::Promgrid).then_some(&PROFILE);
    for call in CALLS.iter().chain(profile) {
        let path = format!("/api/v1/{}", call.path);
        let parameters = [call.parameters, &[("start", &start), ("end", &end)]].concat();
        let response =
            fastest(trial.contender, || trial.server.client().get(&path, &parameters)?.success())?;
        trial.figures.add(
            Measure::Labels,
            call.name,
            response.elapsed.as_secs_f64(),
            Unit::Seconds,
        );
        if call.is_checked {
            let data = response.json::<serde_json::Value>()?["data"].take();
            trial.reference.lists.insert(call.name.into(), serde_json::from_value(data)?);
        }
    }
    Ok(())
}
