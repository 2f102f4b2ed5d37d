//! Random queries on the troubled data, from a grammar.
//!
//! Two correct engines may round a sum differently, and a comparison, `floor` or a tie would turn
//! that into any difference at all. So such operators get only `exact` operands, which every
//! engine computes to the same bits.

use promgrid::model::{Millis, Steps};
use rand::prelude::*;

use super::Case;
use super::data::{LENGTH, START};

/// Each `<name>` is replaced by one of that rule's alternatives. The first is the way out of a
/// recursion, and `a|b` within `«»` is a choice of words. `<name?>` is an operand whose series the
/// operator may drop unread.
#[rustfmt::skip]
const RULES: &[(&str, &[&str])] = &[
    ("query", &[
        "<any>", "<any>", "<any>", "<any>", "<any>", "<any>", "<exact>", "<exact>", "<histograms>",
        "«topk|bottomk» <grouping> («1|2|5|2.9|scalar(count(queue)) / 2», <any>)",
        "«topk|bottomk» <grouping> («0|1|2», <any?>)",
        "«sort|sort_desc»(<any>)",
        "sort_by_label«|_desc»(<any>, \"instance\")",
        "«exp|tan|sinh|cosh|acos|asin|atanh|acosh»(<exact>)",
        "<exact> ^ «2|0.5|-1|0»",
        "<scalar>",
        // These three have changed since 3.5, which can be told only while they are outermost.
        "histogram_fraction(«-Inf|-1|0.1|0.6|1|2», «0.7|5|9|Inf», <buckets>)",
        "mad_over_time(<range>)",
        "«|histogram_count|histogram_avg»(size + size<shift>)",
        "<selector>[<width>]<shift>",
        "(<exact>)<subquery>",
    ]),
    ("any", &[
        "<change>(<counter>[<width>]<shift>)",
        "<change>(<counter>[<width>]<shift>)",
        "<change>(<range>)",
        "<exact>",
        "«sum|avg|stddev|stdvar»_over_time(<range>)",
        "«delta|deriv»(<range>)",
        "quantile_over_time(<quantile>, <range>)",
        "predict_linear(<range>, «0|60|-300»)",
        "double_exponential_smoothing(<range>, «0.3|0.9», «0.1|0.5»)",
        "«sum|avg|min|max|last|count»_over_time((<any>)<subquery>)",
        "sum <grouping> (<any>)",
        "«sum|avg|min|max|count|stddev|stdvar» <grouping> (<any>)",
        "quantile <grouping> (<quantile>, <any>)",
        "«ln|log2|log10|sin|cos|atan|tanh|asinh|deg|rad»(<exact>)",
        "«abs|-»(<any>)",
        "(<any> «+|-|*|/» «2|0.1|-3»)",
        "(<any> «>|<|>=|<=» «|bool» «0.3141|2.7183|-1.4142»)",
        "(<any?> «+|-» <any?>)",
        "(<any?> «*|/» on (instance) group_left «|(zone)» max by (instance, zone) (<exact?>))",
        "(<any?> * on (job, instance) group_left (version) build_info)",
        "(<exact> atan2 <scalar>)",
        "(<any?> and <matching> <any?>)",
        "(<any> «or|unless» <matching> <any?>)",
        "clamp(<any>, «-1|0|5», «3|50»)",
        "histogram_quantile(<quantile>, <buckets>)",
        "histogram_«count|sum|avg|stddev|stdvar»(<histograms>)",
        "histogram_quantile(<quantile>, <histograms>)",
        "histogram_fraction(«0.7|1|1.2», «1.5|3|Inf», <histograms>)",
    ]),
    ("exact", &[
        "<selector><shift>",
        "<selector><shift>",
        "<selector><shift>",
        "«min|max|last|count|present|absent|ts_of_last»_over_time(<range>)",
        "«changes|resets|idelta»(<range>)",
        "«min|max|count|group» <grouping> (<exact>)",
        "count_values <grouping> (\"«value|zone»\", «queue|odd|temperature»<shift>)",
        "count_values <grouping> (\"value\", round(temperature, 20))",
        "«topk|bottomk» <grouping> («1|3», busy_seconds_total<shift>)",
        "count <grouping> (limitk(«1|100», queue) * 0 > 1 or limit_ratio(«0.5|-0.3|1», <selector>))",
        "«abs|ceil|floor|round|sgn|sqrt|-|absent»(<exact>)",
        "round(<exact>, «0.5|10|0.1»)",
        "clamp_«min|max»(<exact>, <scalar>)",
        "(timestamp(<exact>) - 1709247600)",
        "«minute|hour|day_of_week|day_of_month|day_of_year|days_in_month|month|year»(«|timestamp(queue)»)",
        "(<exact> <arithmetic> <scalar>)",
        "(<scalar> <arithmetic> <exact>)",
        "(<exact> <comparison> «|bool» <scalar>)",
        "(<scalar> <comparison> «|bool» <exact>)",
        "(<exact?> <operator> <matching> <exact?>)",
        "(<gauge><shift> <operator> «|on (instance)|ignoring (zone)» <gauge><shift>)",
        "(<exact?> <operator> on (job) group_left max by (job) (<exact?>))",
        "(min by (job, zone) (<exact?>) <operator> on (job, zone) group_right () <exact?>)",
        "(<exact?> and <matching> <exact?>)",
        "(<exact> «or|unless» <matching> <exact?>)",
        "label_replace(<exact>, \"«host|zone|__name__»\", \"«$1|x${1}_$2|»\", \"instance\", \"«(.*):(.*)|host-([0-2]).*|none»\")",
        "label_join(<exact>, \"«id|job»\", \"«-|»\", \"job\", \"«zone|instance»\")",
        "vector(<scalar>)",
    ]),
    ("scalar", &[
        "«0|1|2|3|-1|0.5|10|60»",
        "«0|1|2|3|-1|0.5|10|60»",
        "«NaN|Inf|-Inf|1e-3|0x10|1m|pi()»",
        "(time() - 1709247600) / 64",
        "scalar(«max|count»(<exact>))",
        "(<scalar> <arithmetic> <scalar>)",
        "(<scalar> <comparison> bool <scalar>)",
    ]),
    ("histograms", &[
        "<native><shift>",
        "«rate|increase|irate|delta|sum_over_time|avg_over_time|last_over_time»(<native>[<width>]<shift>)",
        "«sum|avg» <grouping> (<histograms>)",
        "(<histograms> «*|/» «2|0.5|3»)",
        "(size + size)",
        "(<histograms?> «and|unless» <matching> <exact?>)",
    ]),
    ("buckets", &[
        "latency_bucket<filter><shift>",
        "«rate|increase»(latency_bucket<filter>[<width>])",
        "sum by (le«|, job|, zone») (rate(latency_bucket<filter>[<width>]))",
    ]),
    ("range", &["<selector>[<width>]<shift>", "<selector>[<width>]<shift>", "(<exact>)<subquery>"]),
    ("subquery", &["[«1m|5m|10m|187s»:«15s|1m|37s|»]<shift>"]),
    ("selector", &[
        "<gauge>", "<gauge>", "<gauge>", "<counter>", "<counter>",
        "{__name__=~\"«queue¦odd|temp.*|.*_total»\", job=\"api\"}",
        "{\"disk.używany\", \"mount point\"«=~\"/a.+\"|!=\"\"»}",
        "«build_info|missing{job=\"a\"}»",
    ]),
    ("gauge", &["«temperature|queue|odd|limit|replicas|stuck»<filter>"]),
    ("counter", &["«requests_total|busy_seconds_total|errors_total»<filter>"]),
    ("native", &["«size|wait»<filter>"]),
    ("filter", &[
        "", "", "", "",
        "{job«=|!=»\"«api|db»\"}",
        "{zone«=|!=|=~|!~»\"«|eu|.*|.+|eu¦us|eu¦»\"}",
        "{instance«=~|!~»\"«host-[0-3].*|.*:9100|(?i)HOST-\\\\d:\\\\w+|.*1.*0»\", code!=\"500\"}",
    ]),
    ("width", &["«15s|30s|1m|1m|75s|2m|5m|5m|10m|1h|61500ms|2 * 1m»"]),
    ("shift", &[
        "", "", "", "", "", "",
        " offset «1m|5m|7s|-2m|1ms»",
        " @ «start()|end()|1709250000|1709251234.567»«| offset 3m»",
    ]),
    ("grouping", &["", "by («job|instance|zone|job, zone|code|__name__, job»)", "without («instance|code, zone|»)"]),
    ("matching", &["", "", "on («instance|job|job, zone|»)", "ignoring («code|code, version|instance»)"]),
    ("operator", &["<arithmetic>", "<comparison> «|bool»"]),
    ("arithmetic", &["«+|-|*|/|%»"]),
    ("comparison", &["«==|!=|>|<|>=|<=»"]),
    ("change", &["«rate|rate|increase|irate»"]),
    ("quantile", &["«0.37|0.903|0.9901|0.503|0.2501|-1|2|NaN|0.613|0.77»"]),
];

/// Past this depth each rule takes its first alternative.
const MAX_DEPTH: usize = 4;
const RECURSIVE_RULES: [&str; 5] = ["any", "exact", "scalar", "histograms", "range"];

pub fn case(seed: u64, index: u64) -> Case {
    let mut random = StdRng::seed_from_u64(seed.rotate_left(32) ^ index);
    let mut case = Case::default();
    expand("<query>", 0, &mut random, &mut case);
    let unit = *[1, 1000, 15_000, 60_000].choose(&mut random).unwrap_or(&1);
    let start = (START + Millis(random.random_range(0..LENGTH.0))).floor(Millis(unit));
    let interval =
        Millis(*[7500, 15_000, 30_000, 60_000, 127_000, 600_000].choose(&mut random).unwrap_or(&1));
    let count = if random.random_bool(0.4) { 1 } else { random.random_range(2..30) };
    Case { steps: Some(Steps { start, interval, count }), ..case }
}

fn expand(mut template: &str, depth: usize, random: &mut StdRng, out: &mut Case) {
    while let Some(first) = template.chars().next() {
        template = &template[first.len_utf8()..];
        let rule = template.split_once('>').filter(|_| first == '<').and_then(|(name, rest)| {
            let rule = RULES.iter().find(|rule| rule.0 == name.trim_end_matches('?'))?;
            Some((rule, name.ends_with('?'), rest))
        });
        if let Some(((name, alternatives), is_droppable, rest)) = rule {
            let is_recursive = RECURSIVE_RULES.contains(name);
            let choices = if is_recursive && depth >= MAX_DEPTH { 1 } else { alternatives.len() };
            let chosen = alternatives[random.random_range(0..choices)];
            let start = out.expr.len();
            expand(chosen, depth + usize::from(is_recursive), random, out);
            out.droppable.extend(is_droppable.then(|| out.expr[start..].into()));
            template = rest;
        } else if let Some((words, rest)) = template.split_once('»').filter(|_| first == '«') {
            // A broken bar stands for a bar within a word.
            out.expr
                .push_str(&words.split('|').choose(random).unwrap_or_default().replace('¦', "|"));
            template = rest;
        } else {
            out.expr.push(first);
        }
    }
}

#[cfg(test)]
mod tests {
    use promgrid::model::Features;
    use promgrid::promql;

    use super::*;

    #[test]
    fn random_queries_are_valid_and_keep_their_meaning_when_formatted() {
        let features = Features { experimental_functions: true, ..Features::default() };
        let context = promql::Context { features, ..promql::Context::instant(START) };
        for Case { expr, .. } in (0..2000).map(|index| case(7, index)) {
            let lower = |text: &str| {
                promql::lower(text, &context).unwrap_or_else(|error| panic!("{text}: {error}")).dag
            };
            assert_eq!(lower(&expr), lower(&promql::format(&expr, features).unwrap()), "{expr}");
        }
    }
}
