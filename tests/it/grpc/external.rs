//! A query with external labels gives what it would if every series had them stored.

use promgrid::engine::Query;
use promgrid::model::{ExternalLabels, Labels, Millis, Steps, Summaries};
use rand::prelude::*;

use crate::support::{Fixture, Points, points};

const START: Millis = Millis::days(20_000);
/// `$` is what a template must escape.
const ZONE: &str = "$1";

fn external() -> ExternalLabels {
    let labels = Labels::from([("replica", "a"), ("shard", "0"), ("zone", ZONE)]);
    ExternalLabels::overriding(labels).hiding(&["replica".into()])
}

/// `more` gives each series' further labels from its number.
fn filled(length: Millis, more: impl Fn(i64) -> String) -> Fixture {
    let fixture = Fixture::new();
    for (number, metric) in (0..).zip(["a"; 6].iter().chain(&["b"; 6])) {
        let (job, pod, more) = (number % 2, number % 6, more(number));
        let scrapes = Steps::between(START, START + length, Millis::seconds(30)).times().zip(1..);
        let samples = scrapes.map(|(time, scrape)| (time, (scrape * (1 << number)) as f64));
        fixture.write(&format!(r#"{metric}{{job="{job}", pod="{pod}", {more}}}"#), samples);
    }
    fixture
}

fn expression(random: &mut StdRng, depth: usize) -> String {
    let pick = |random: &mut StdRng, choices: &[&'static str]| *choices.choose(random).unwrap();
    let names = |random: &mut StdRng| {
        let all = ["job", "pod", "shard", "zone", "replica"].into_iter();
        Vec::from_iter(all.filter(|_| random.random())).join(", ")
    };
    if depth == 0 {
        let matchers =
            ["", "", "", r#"shard="0""#, r#"shard=~"0|1", job="1""#, r#"shard!="0""#, r#"zone="""#];
        let selector = format!("{}{{{}}}", pick(random, &["a", "b"]), pick(random, &matchers));
        return pick(random, &["@", "@", "rate(@[2m])"]).replace('@', &selector);
    }
    let (inner, own) = (expression(random, depth - 1), names(random));
    let grouping = format!("{} ({own})", pick(random, &["by", "without"]));
    let key = format!("{} ({own})", pick(random, &["on", "ignoring"]));
    let other_depth = random.random_range(0..depth);
    let other = expression(random, other_depth);
    match random.random_range(0..10) {
        0..3 => format!("{} {grouping} ({inner})", pick(random, &["sum", "count", "max"])),
        3 => format!("topk {grouping} (99, {inner})"),
        4 => format!("({inner}) {} {key} ({other})", pick(random, &["and", "or", "unless"])),
        5 => format!("({inner}) {} ({other})", pick(random, &["+", ">=", "or"])),
        6 | 7 => {
            let side = pick(random, &["", "group_left ()", "group_left (zone)", "group_right ()"]);
            format!("({inner}) * {key} {side} ({other})")
        }
        _ => pick(
            random,
            &[
                r#"label_replace(@, "job", "s$1", "shard", "(.*)")"#,
                r#"label_replace(@, "shard", "x", "job", "1")"#,
                r#"label_join(@, "both", "-", "zone", "replica", "pod")"#,
                r#"count_values by (job, zone) ("shard", sgn(@))"#,
                r#"count_values without (pod) ("zone", sgn(@))"#,
                "absent(@)",
                "vector(scalar(count(@)))",
                "max_over_time((@)[2m:1m]) * 2",
            ],
        )
        .replace('@', &inner),
    }
}

#[test]
fn random_queries_answer_as_if_the_labels_were_stored() {
    let length = Millis::minutes(5);
    let stored = filled(length, |_| format!(r#"shard="0", zone="{ZONE}""#));
    // Some series contradict the external labels, which must win.
    let own =
        filled(length, |number| ["", r#"shard="9""#, r#"replica="z""#][number as usize % 3].into());
    let steps = Steps::between(START + Millis::minutes(3), START + length, Millis::minutes(1));
    let (random, mut with_data) = (&mut StdRng::seed_from_u64(1), 0);
    for round in 0..600 {
        let query = Query::range(&expression(random, round % 4), steps);
        let expected = stored.query(&query).ok().map(|answer| rounded(points(&answer)));
        let query = Query { external_labels: external(), ..query };
        let found = own.query(&query).ok().map(|answer| rounded(points(&answer)));
        assert_eq!(found, expected, "{}", query.text);
        with_data += usize::from(expected.is_some_and(|points| !points.is_empty()));
    }
    assert!(with_data > 200, "{with_data}");
}

/// As text, in which NaN equals itself. The two stores add their series in different orders.
fn rounded(points: Points) -> Vec<String> {
    let text = |(time, value): &(Millis, f64)| format!(" {}:{value:.8e}", time.0);
    let line =
        |(labels, own): (_, Vec<_>)| format!("{labels}{}", String::from_iter(own.iter().map(text)));
    points.into_iter().map(line).collect()
}

#[test]
fn the_same_summaries_answer_with_and_without_them() {
    let fixture = filled(Millis::hours(7), |_| String::new());
    let steps =
        Steps::between(START + Millis::hours(1), START + Millis::hours(5), Millis::minutes(5));
    let summarised = |text: &str, external_labels| {
        let (accuracy, summaries) = (Some("0.01".parse().unwrap()), Summaries::Prefer);
        let query = Query { accuracy, summaries, external_labels, ..Query::range(text, steps) };
        fixture.query(&query).unwrap().accuracy.unwrap().achieved.summarised
    };
    for (own, from_thanos) in [
        ("sum by (job) (rate(a[5m]))", r#"sum by (job, shard, zone) (rate(a{shard=~"0|1"}[5m]))"#),
        ("max without (pod) (b)", "max without (pod) (b)"),
        ("quantile by (job) (0.9, a)", "quantile by (job, shard) (0.9, a)"),
    ] {
        for _ in 0..3 {
            summarised(own, ExternalLabels::default());
            fixture.engine.settle();
        }
        // The first time, so that nothing can have been learned from this form.
        assert!(summarised(from_thanos, external()) > 0.9, "{from_thanos}");
    }
}
