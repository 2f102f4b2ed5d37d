//! The queries of the workloads, but for those of the sweep.

use promgrid::cli::client::When;
use promgrid::model::{Millis, Steps};

use super::workload::Workload;

pub struct Query {
    pub name: String,
    pub text: String,
    pub timing: Timing,
    /// The error that it is also asked with, if it is of a kind that summaries are meant for.
    pub error: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// A range query whose ends are multiples of its step, as Grafana sends it.
    Range,
    /// An instant query, at no boundary.
    Instant,
}

use Timing::*;

const OFF_BOUNDARY: Millis = Millis(7321);

impl Query {
    pub fn when(&self, Workload { end, span, step, .. }: &Workload) -> When {
        match self.timing {
            Instant => When::Instant(*end - OFF_BOUNDARY),
            Range => When::Range(Steps::between(*end - *span, *end, *step)),
        }
    }
}

/// Those that read a large metric whole, and those that must find a few series in it.
#[rustfmt::skip]
const MILLION: &[(&str, Timing, &str)] = &[
    ("one series", Range, r#"memory_used_bytes{instance="auth-0:8080"}"#),
    ("one host's rates", Range, r#"rate(http_requests_total{job="auth", instance="auth-0:8080"}[5m])"#),
    ("regex filter", Range, r#"sum by (handler) (irate(http_requests_total{instance=~"(api|auth|billing)-.*", code!~"2.."}[5m]))"#),
    ("summed rate", Range, "sum by (job) (rate(http_requests_total[5m]))"),
    ("bucket quantile", Range, "histogram_quantile(0.99, sum by (job, le) (rate(http_request_duration_seconds_bucket[5m])))"),
    ("quantile across series", Range, "quantile by (job) (0.99, queue_latency_seconds)"),
    ("join", Range, "sum by (version) (rate(http_request_duration_seconds_count[5m]) * on (pod) group_left (version) build_info)"),
    ("large reply", Range, r#"cpu_temperature_celsius{zone="eu-west-1a"}"#),
    ("alert", Instant, "sum by (instance) (rate(http_requests_total[5m])) > 10"),
];

pub fn million() -> Vec<Query> {
    let query = |&(name, timing, text): &(&str, Timing, &str)| Query {
        name: name.into(),
        text: text.into(),
        timing,
        error: None,
    };
    MILLION.iter().map(query).collect()
}

pub fn zipf() -> Vec<Query> {
    let query = |name: &str, text: &str, error| Query {
        name: name.into(),
        text: text.into(),
        timing: Instant,
        error: Some(error),
    };
    let top = "topk(10, sum by (client) (increase(client_requests_total[1d])))";
    let distinct = "count(count by (client) (count_over_time(client_requests_total[1d])))";
    vec![query("top clients", top, 0.01), query("distinct clients", distinct, 0.02)]
}
