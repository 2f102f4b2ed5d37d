//! The queries, modelled on the kinds that public dashboards and alerts hold.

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
    Aligned,
    /// A range query whose steps miss every pane's boundary.
    Unaligned,
    /// An instant query, at no boundary.
    Instant,
}

use Timing::*;

const OFF_BOUNDARY: Millis = Millis(7321);

impl Query {
    /// The request after this many rounds of new data.
    pub fn when(&self, workload: &Workload, round: usize) -> When {
        let end = self.end(workload, round);
        match self.timing {
            Instant => When::Instant(end),
            _ => When::Range(Steps::between(end - workload.span, end, workload.step)),
        }
    }

    pub fn end(&self, workload: &Workload, round: usize) -> Millis {
        workload.end_of(round) - if self.timing == Aligned { Millis::ZERO } else { OFF_BOUNDARY }
    }
}

/// `$rate` is a rate's window, `$long` spans dozens of steps, and `$span` is the whole range.
type Template = (&'static str, Timing, &'static str);

/// No two share an aggregation, or one's first request would not be the first.
#[rustfmt::skip]
const SUMMARISED: &[Template] = &[
    ("summed rate", Aligned, "sum by (job) (rate(http_requests_total[$rate]))"),
    ("quantile across series", Aligned, "quantile by (job) (0.99, queue_latency_seconds)"),
    ("average", Aligned, "avg by (zone) (queue_latency_seconds)"),
    ("filtered maximum", Aligned, r#"max by (queue) (queue_latency_seconds{job=~"api|auth|cart|feed|geo"})"#),
    ("error ratio", Aligned, r#"sum by (handler) (rate(http_requests_total{code=~"5.."}[$rate])) / sum by (handler) (rate(http_requests_total[$rate]))"#),
    ("summed increase", Aligned, "sum by (handler, code) (increase(http_requests_total[$long]))"),
    ("bucket quantile", Aligned, "histogram_quantile(0.99, sum by (job, le) (rate(http_request_duration_seconds_bucket[$rate])))"),
    ("filtered rate", Aligned, r#"sum by (mode) (rate(cpu_seconds_total{mode!="idle"}[$rate]))"#),
    ("sliding maximum", Aligned, "max by (job) (max_over_time(queue_latency_seconds[$long]))"),
    ("long quantile", Instant, "max by (job) (quantile_over_time(0.95, queue_latency_seconds[$span]))"),
    ("long average", Instant, "avg by (job) (avg_over_time(queue_latency_seconds[$span]))"),
    ("long increase", Instant, "sum by (job) (increase(http_requests_total[$span]))"),
    ("unaligned rate", Unaligned, "sum by (zone) (rate(cpu_seconds_total[$rate]))"),
    ("unaligned quantile", Unaligned, "quantile by (queue) (0.9, queue_latency_seconds)"),
];

#[rustfmt::skip]
const PLAIN: &[Template] = &[
    ("one series", Aligned, r#"memory_used_bytes{instance="auth-0:8080"}"#),
    ("one host's rates", Aligned, r#"rate(http_requests_total{job="auth", instance="auth-0:8080"}[$rate])"#),
    ("one host's CPU", Aligned, r#"100 * (1 - avg(rate(cpu_seconds_total{instance="api-0:8080", mode="idle"}[$rate])))"#),
    ("regex filter", Aligned, r#"sum by (handler) (irate(http_requests_total{instance=~"(api|auth|billing)-.*", code!~"2.."}[$rate]))"#),
    ("join", Aligned, "sum by (version) (rate(http_request_duration_seconds_count[$rate]) * on (pod) group_left (version) build_info)"),
    ("ratio of series", Aligned, "max by (job) (memory_used_bytes / memory_limit_bytes)"),
    ("subquery", Aligned, "max_over_time(sum by (job) (rate(http_request_duration_seconds_count[$rate]))[$long:$step])"),
    ("top 10", Aligned, r#"topk(10, sum by (instance) (rate(cpu_seconds_total{mode="user"}[$rate])))"#),
    ("large reply", Aligned, r#"cpu_temperature_celsius{zone="eu-west-1a"}"#),
    ("alert", Instant, "sum by (instance) (rate(http_requests_total[$rate])) > 10"),
    ("targets up", Instant, "count by (job) (up == 1)"),
];

#[rustfmt::skip]
const HELD_OUT_SUMMARISED: &[Template] = &[
    ("rate by two labels", Aligned, r#"sum by (zone, method) (rate(http_requests_total{handler!="/v1/status"}[$rate]))"#),
    ("median without", Aligned, "quantile without (instance, pod, job) (0.5, queue_latency_seconds)"),
    ("deviation", Aligned, "stddev by (job) (queue_latency_seconds)"),
    ("total", Aligned, r#"sum(queue_latency_seconds{zone=~"eu-.*", job=~".+"})"#),
    ("mean duration", Aligned, "sum by (job) (rate(http_request_duration_seconds_sum[$rate])) / sum by (job) (rate(http_request_duration_seconds_count[$rate]))"),
    ("bucket median", Aligned, r#"1000 * histogram_quantile(0.5, sum by (le, handler) (rate(http_request_duration_seconds_bucket{zone="eu-west-1a"}[$long])))"#),
    ("shifted increase", Aligned, "sum by (job) (increase(cpu_seconds_total[$rate] offset $long))"),
    ("sliding average", Aligned, "avg by (queue) (avg_over_time(queue_latency_seconds[$long]))"),
    ("long minimum", Instant, "min by (zone) (min_over_time(queue_latency_seconds[$span]))"),
    ("long median", Instant, "avg by (queue) (quantile_over_time(0.5, queue_latency_seconds[$span]))"),
    ("long bucket quantile", Instant, "histogram_quantile(0.9, sum by (le) (increase(http_request_duration_seconds_bucket[$span])))"),
    ("unaligned increase", Unaligned, "sum by (code) (increase(http_requests_total[$rate]))"),
];

#[rustfmt::skip]
const HELD_OUT_PLAIN: &[Template] = &[
    ("one host's queues", Aligned, r#"queue_latency_seconds{instance="billing-0:8080"} * 1000"#),
    ("one host's quantile", Aligned, r#"histogram_quantile(0.95, rate(http_request_duration_seconds_bucket{instance="cart-0:8080"}[$rate]))"#),
    ("forecast", Aligned, "max by (job) (predict_linear(memory_used_bytes[$long], 3600))"),
    ("resets", Aligned, r#"sum by (job) (resets(cpu_seconds_total{mode=~"user|system"}[$long]))"#),
    ("relabelled", Aligned, r#"sum by (region) (label_replace(connections_open, "region", "$1", "zone", "(.*)-.*"))"#),
    ("set operation", Aligned, "count by (job) (connections_open > 20 unless on (pod) build_info{version=\"1.4.0\"})"),
    ("share of a group", Aligned, r#"sum by (job, code) (rate(http_requests_total{method="POST"}[$rate])) / ignoring (code) group_left sum by (job) (rate(http_requests_total{method="POST"}[$rate]))"#),
    ("bottom 3", Aligned, "bottomk by (zone) (3, avg_over_time(memory_used_bytes[$rate]))"),
    ("table", Instant, "sort_desc(sum by (instance, handler) (increase(http_requests_total[$long])))"),
    ("peak rate", Instant, "max by (job) (max_over_time(rate(http_request_duration_seconds_count[$rate])[$span:$step]))"),
];

/// The held-out ones are for the final figures.
pub fn dashboard(held_out: bool, span: Millis, step: Millis) -> Vec<Query> {
    let durations = [
        // Grafana's own window, where that is longer than the classic five minutes.
        ("$rate", Millis::minutes(5).max(step + Millis::seconds(15))),
        ("$long", (step * 48).min(Millis(span.0 / 4).ceil(step))),
        ("$span", span),
        ("$step", step),
    ];
    let fill = |&(name, timing, template): &Template, error| Query {
        name: name.into(),
        text: durations.iter().fold(template.into(), |text: String, (variable, time)| {
            text.replace(variable, &format!("{}s", time.as_seconds()))
        }),
        timing,
        error,
    };
    let (summarised, plain) =
        if held_out { (HELD_OUT_SUMMARISED, HELD_OUT_PLAIN) } else { (SUMMARISED, PLAIN) };
    let summarised = summarised.iter().map(|template| fill(template, Some(0.01)));
    summarised.chain(plain.iter().map(|template| fill(template, None))).collect()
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
