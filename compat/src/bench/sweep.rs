//! Every function and operator on floats, over one target's series and over the whole fleet's.

use promgrid::cli::demo::fleet::{Exporter, JOBS};

use super::queries::{Query, Timing};

/// 100 counters, and ten histograms of ten buckets with their sums and counts.
pub const SERIES_PER_TARGET: usize = 220;

pub fn blueprint(exporter: &mut Exporter<'_>) {
    exporter.label("job", JOBS[exporter.slot % JOBS.len()]);
    exporter.label("instance", exporter.slot.to_string());
    for index in 0..100 {
        let (labels, per_second) = ([("path", &*format!("/{index}"))], exporter.vary(1.0));
        exporter.counter("m", &labels, per_second, 0);
        if index < 10 {
            exporter.histogram("h", &labels, 10.0 * per_second, 0.05);
        }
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

const AGGREGATIONS: &str = "avg count group max min stddev stdvar sum";

const OPERATORS: [&str; 12] = ["+", "-", "*", "/", "%", "^", "atan2", "==", "!=", "<", ">", ">="];

/// `$m` is the counters, and `$h` the buckets.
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
    ("histogram_fraction", "histogram_fraction(0, 0.1, $h)"),
    ("histogram_quantile", "histogram_quantile(0.9, $h)"),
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
            let text = template.replace("$m", &format!("m{filter}"));
            let text = text.replace("$h", &format!("h_bucket{filter}"));
            queries.push(Query { name: format!("{name}, {size}"), text, timing, error: None });
        };
        for (name, template) in of_each_series() {
            // Writing out 100,000 series would take longer than any function.
            let summed = format!("sum by (job) ({template})");
            add(name, if filter.is_empty() { &summed } else { &template }, Timing::Aligned);
        }
        for name in AGGREGATIONS.split_whitespace() {
            add(name, &format!("{name} by (job) ($m)"), Timing::Aligned);
        }
        REDUCING.iter().for_each(|(name, template)| add(name, template, Timing::Aligned));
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
        .chain(joins)
        .collect()
}
