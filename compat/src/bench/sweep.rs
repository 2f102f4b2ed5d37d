//! Every function and operator, over one target's series and over the whole fleet's.

use anyhow::Result;
use promgrid::cli::client::Client;
use promgrid::cli::demo::fleet::{Exporter, JOBS};
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Labels, Steps};

use super::queries::{Query, Timing};
use super::workload::Workload;

/// 100 counters, and ten histograms of ten buckets with their sums and counts.
pub const SERIES_PER_TARGET: usize = 220;

const PATHS: usize = 100;

pub fn blueprint(exporter: &mut Exporter<'_>) {
    exporter.label("job", JOBS[exporter.slot % JOBS.len()]);
    exporter.label("instance", exporter.slot.to_string());
    for index in 0..PATHS {
        let (labels, per_second) = ([("path", &*format!("/{index}"))], exporter.vary(1.0));
        exporter.counter("m", &labels, per_second, 0);
        if index < 10 {
            exporter.histogram("h", &labels, 10.0 * per_second, 0.05);
        }
    }
}

/// As many native histograms as there are counters, each with a sample at every step.
pub fn send_native_histograms(client: &Client, workload: &Workload) -> Result<()> {
    let steps = Steps::between(workload.fleet.start, workload.end, workload.step);
    let mut encoder = Encoder::new(Version::V1);
    for slot in 0..workload.fleet.targets {
        for index in 0..PATHS {
            let (job, instance, path) =
                (JOBS[slot % JOBS.len()], slot.to_string(), format!("/{index}"));
            let labels =
                [("__name__", "n"), ("job", job), ("instance", &instance), ("path", &path)];
            let samples = steps.times().enumerate().map(|(age, time)| HistogramSample {
                time,
                start: Default::default(),
                value: native_histogram(slot + index, age + 1),
            });
            let points = Points { histograms: samples.collect(), ..Points::default() };
            encoder.series(&Labels::from(labels), &points, None);
        }
        client.remote_write(&encoder.finish().body)?.success()?;
    }
    Ok(())
}

/// Ten buckets that fill steadily, at a place and at rates that follow from `variety`.
fn native_histogram(variety: usize, age: usize) -> Histogram {
    let bucket = |nth: usize| Bucket {
        index: (nth + variety % 7) as i32 - 20,
        count: (age * (1 + (nth + variety) % 11)) as f64,
    };
    let positive: Vec<_> = (0..10).map(bucket).collect();
    let count = positive.iter().map(|bucket| bucket.count).sum();
    Histogram {
        schema: 2,
        count,
        sum: count / 8.0,
        positive,
        integer: true,
        ..Histogram::default()
    }
}

const OVER_WINDOW: &str = "absent_over_time avg_over_time changes count_over_time delta deriv \
    idelta increase irate last_over_time mad_over_time max_over_time min_over_time \
    present_over_time rate resets stddev_over_time stdvar_over_time sum_over_time \
    ts_of_last_over_time ts_of_max_over_time ts_of_min_over_time";

const OF_VALUE: &str = "abs acosh asinh atan ceil cos day_of_month day_of_week day_of_year \
    days_in_month deg floor hour ln log10 log2 minute month rad round sgn sin sqrt tan tanh \
    timestamp year";

/// Their domains are narrow, or they overflow on a counter.
const OF_FRACTION: &str = "acos asin atanh cosh exp sinh";

const OF_NATIVE: &str =
    "histogram_avg histogram_count histogram_stddev histogram_stdvar histogram_sum";

const AGGREGATIONS: &str = "avg count group max min stddev stdvar sum";

const OPERATORS: [&str; 12] = ["+", "-", "*", "/", "%", "^", "atan2", "==", "!=", "<", ">", ">="];

/// `$m` is the counters, `$h` the buckets and `$n` the native histograms.
const OF_EACH_SERIES: &[(&str, &str)] = &[
    ("selector", "$m"),
    ("negation", "-$m"),
    ("offset", "$m offset 2m"),
    ("@", "$m @ end()"),
    ("subquery", "max_over_time($m[3m:1m])"),
    ("scalar *", "$m * 2"),
    ("scalar >", "$m > 1000"),
    ("<= bool", "$m <= bool 100000"),
    ("and", "$m and $m offset 1m"),
    ("or", "$m > 100000 or $m offset 1m"),
    ("unless", "$m unless $m > 100000"),
    ("group_left", "$m / on (instance) group_left sum by (instance) ($m)"),
    ("group_right", "sum by (instance) ($m) - ignoring (path, job) group_right $m"),
    ("clamp", "clamp($m, 1000, 100000)"),
    ("clamp_max", "clamp_max($m, 100000)"),
    ("clamp_min", "clamp_min($m, 1000)"),
    ("double_exponential_smoothing", "double_exponential_smoothing($m[5m], 0.5, 0.5)"),
    // Before 3.8, Prometheus has no value for a bound in the first bucket.
    ("histogram_fraction", "histogram_fraction(0.01, 0.1, $h)"),
    ("histogram_quantile", "histogram_quantile(0.9, $h)"),
    ("native histogram_fraction", "histogram_fraction(0, 0.1, $n)"),
    ("native histogram_quantile", "histogram_quantile(0.9, $n)"),
    ("label_join", r#"label_join($m, "both", "-", "job", "path")"#),
    ("label_replace", r#"label_replace($m, "number", "$1", "path", "/(.*)")"#),
    ("predict_linear", "predict_linear($m[5m], 600)"),
    ("quantile_over_time", "quantile_over_time(0.9, $m[5m])"),
];

/// These have small answers as they are.
const REDUCING: &[(&str, &str)] = &[
    ("absent", "absent($m < 0)"),
    ("bottomk", "bottomk(5, $m)"),
    ("count_values", r#"count_values("rest", $m % 10)"#),
    ("limit_ratio", "count(limit_ratio(1, $m))"),
    ("limitk", "count(limitk(50, $m))"),
    ("native sum of rates", "sum by (job) (rate($n[5m]))"),
    ("quantile", "quantile by (job) (0.9, $m)"),
    ("scalar", "vector(scalar(sum($m)) + time() * pi())"),
    ("sum without", "sum without (instance) ($m)"),
    ("topk", "topk(5, $m)"),
];

/// Order shows only in an instant query.
const SORTING: &[(&str, &str)] = &[
    ("sort", "sort($m)"),
    ("sort_desc", "sort_desc($m)"),
    ("sort_by_label", r#"sort_by_label($m, "path")"#),
    ("sort_by_label_desc", r#"sort_by_label_desc($m, "path")"#),
];

pub fn queries() -> Vec<Query> {
    let mut queries = Vec::new();
    for (size, filter) in [("100", r#"{instance="0"}"#), ("all", "")] {
        let mut add = |name: &str, template: &str, timing| {
            let metrics = [("$m", "m"), ("$h", "h_bucket"), ("$n", "n")];
            let text = metrics.iter().fold(template.to_owned(), |text, (variable, metric)| {
                text.replace(variable, &format!("{metric}{filter}"))
            });
            queries.push(Query { name: format!("{name}, {size}"), text, timing, error: None });
        };
        for (name, template) in of_each_series() {
            // Writing out 100,000 series would take longer than any function.
            let summed = format!("sum by (job) ({template})");
            add(name, if filter.is_empty() { &summed } else { &template }, Timing::Range);
        }
        for name in AGGREGATIONS.split_whitespace() {
            add(name, &format!("{name} by (job) ($m)"), Timing::Range);
        }
        REDUCING.iter().for_each(|(name, template)| add(name, template, Timing::Range));
        SORTING.iter().for_each(|(name, template)| add(name, template, Timing::Instant));
    }
    queries
}

fn of_each_series() -> Vec<(&'static str, String)> {
    let calls = |names: &'static str, argument: &'static str| {
        names.split_whitespace().map(move |name| (name, format!("{name}({argument})")))
    };
    let joins = OPERATORS.into_iter().map(|operator| match operator {
        "^" => (operator, "$m ^ sgn($m offset 1m)".into()),
        "<" => (operator, "$m offset 1m < $m".into()),
        "==" => (operator, "$m == bool $m offset 1m".into()),
        _ => (operator, format!("$m {operator} $m offset 1m")),
    });
    let windows = calls(OVER_WINDOW, "$m[5m]").map(|(name, call)| match name {
        // The reference's answer must not be empty.
        "absent_over_time" => (name, format!("{call} or vector(0)")),
        _ => (name, call),
    });
    (OF_EACH_SERIES.iter().map(|&(name, template)| (name, template.into())))
        .chain(windows)
        .chain(calls(OF_VALUE, "$m"))
        .chain(calls(OF_FRACTION, "$m / 1e9"))
        .chain(calls(OF_NATIVE, "$n"))
        .chain(joins)
        .collect()
}
