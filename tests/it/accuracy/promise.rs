//! Seeded random queries over an ill-behaved fleet, against the same queries from raw samples.
//!
//! `PROMGRID_TEST_SCALE=20` makes it the long run, of over a million points.

use std::collections::BTreeMap;

use promgrid::grid::PinnedGrid;
use promgrid::model::{Millis, Steps, SummaryKind};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::fleet::{Fleet, JOBS, send};
use super::{ROUNDING, START, ask, checked, errors, scale, steps};
use crate::support::Fixture;

const LENGTH: Millis = Millis::minutes(140);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Accumulator,
    RateSum,
    LongSum,
    BucketQuantile,
    DdSketch,
    Kll,
}

/// Of the replies that came mostly from grids.
#[derive(Debug, Default)]
struct Tally {
    points: usize,
    with_a_bound: usize,
    beyond_half_the_bound: usize,
    beyond_the_bound: usize,
}

fn pinning_kll() -> Fixture {
    let pinned = PinnedGrid {
        metric: "load".into(),
        labels: vec!["job".into()],
        kinds: vec![SummaryKind::Kll],
    };
    Fixture::with(|options| options.grids = super::roomy(vec![pinned]))
}

#[test]
fn random_queries_keep_the_promise_through_late_writes_retries_and_restarts() {
    let mut tallies = BTreeMap::<Kind, Tally>::new();
    for seed in 0..scale() as u64 {
        let mut random = StdRng::seed_from_u64(seed);
        let pods = if seed == 0 { 12 } else { random.random_range(8..120) };
        let mishaps =
            if seed == 0 { 0.0005 } else { *[0.0002, 0.001, 0.004].choose(&mut random).unwrap() };
        let scrapes = Fleet { seed, pods, length: LENGTH, mishaps }.scrapes();
        let is_late = |scrape: &super::fleet::Scrape| {
            scrape.time > START + Millis::minutes(100) && scrape.time.0 % 97 == 0
        };
        let (late, prompt): (Vec<_>, Vec<_>) = scrapes.into_iter().partition(is_late);
        let mut round = |fixture: &Fixture| {
            for _ in 0..if seed == 0 { 45 } else { 200 } {
                let (kind, text) = random_query(&mut random);
                let (steps, accuracy) = (
                    random_steps(&mut random),
                    *["0.01", "0.02", "0.05"].choose(&mut random).unwrap(),
                );
                check(fixture, kind, &text, steps, accuracy, tallies.entry(kind).or_default());
            }
        };

        let fixture = pinning_kll();
        send(&fixture, &prompt);
        fixture.engine.settle();
        round(&fixture);
        send(&fixture, &late[..late.len() / 2]);
        send(&fixture, &prompt[prompt.len() / 3..][..500]);
        round(&fixture);
        fixture.engine.settle();
        send(&fixture, &late);
        let fixture = fixture.restart();
        round(&fixture);
        fixture.engine.settle();
        fixture.engine.close().unwrap();
        let fixture = fixture.restart();
        fixture.engine.settle();
        round(&fixture);
    }
    println!("{tallies:#?}");
    for (kind, tally) in &tallies {
        let is_exact = *kind == Kind::Accumulator;
        assert!(
            if is_exact { tally.points } else { tally.with_a_bound } >= 200,
            "{kind:?}: {tally:?}"
        );
        let allowed = if *kind == Kind::Kll { tally.with_a_bound / 100 } else { 0 };
        assert!(tally.beyond_the_bound <= allowed, "{kind:?}: {tally:?}");
    }
    // Were a bound halved, these would be breaches.
    assert!(tallies[&Kind::DdSketch].beyond_half_the_bound > 0);
}

fn random_query(random: &mut StdRng) -> (Kind, String) {
    let mut pick = |choices: &[&str]| choices.choose(random).unwrap().to_string();
    let job = format!("job={:?}", pick(&JOBS));
    let filter = pick(&[
        "",
        "",
        &job,
        r#"job=~"api|db""#,
        r#"job!="odd", zone="east""#,
        r#"tier="""#,
        r#"pod=~".+", tier!="""#,
        r#"pod!="", job=~".+""#,
    ]);
    let (by, offset) =
        (pick(&["job", "job", "zone", "job, zone", ""]), pick(&["", "", "", "offset 5m"]));
    let window = pick(&["1m", "75s", "2m", "5m", "5m", "315s", "615s", "1815s", "1h", "3601s"]);
    let (quantile, long) = (pick(&["0.5", "0.9", "0.99", "0.05"]), pick(&["30m", "1h", "2h"]));
    let rate = |function: &str, metric: &str| {
        format!("{function}({metric}{{{filter}}}[{window}] {offset})")
    };
    let change = pick(&["rate", "increase"]);
    let (fold, over_time) = (
        pick(&["sum", "count", "avg", "min", "max", "stddev", "group"]),
        pick(&["sum", "count", "avg", "min", "max", "stdvar"]),
    );
    let hours = pick(&["66m", "90m", "2h", "7215s", "3h"]);
    let load = format!("load{{{filter}}}");
    match random.random_range(0..17) {
        0 => (Kind::Accumulator, format!("{fold} by ({by}) ({load} {offset})")),
        1 => (
            Kind::Accumulator,
            format!("{over_time}_over_time({load}[{long}]) or {change}(requests[{long}])"),
        ),
        2 | 3 => (Kind::RateSum, format!("sum by ({by}) ({})", rate(&change, "requests"))),
        4 => {
            (Kind::RateSum, format!("sum without (pod) ({}) * 8", rate(&change, "latency_bucket")))
        }
        5 => {
            let all = format!("sum(rate(requests{{job!=\"odd\"}}[{window}]))");
            (
                Kind::RateSum,
                format!("sum by ({by}) ({}) / on () group_left {all}", rate("rate", "requests")),
            )
        }
        6 | 7 => {
            let sum = format!("sum by (le, {by}) ({})", rate(&change, "latency_bucket"));
            (Kind::BucketQuantile, format!("histogram_quantile({quantile}, {sum})"))
        }
        8 => (
            Kind::BucketQuantile,
            format!("histogram_quantile({quantile}, sum by ({by}) ({}))", rate("rate", "size")),
        ),
        9 => (Kind::DdSketch, format!("quantile by ({by}) ({quantile}, {load} {offset})")),
        10 => (Kind::DdSketch, format!("quantile_over_time({quantile}, {load}[{long}])")),
        11 | 12 => {
            let extreme = if change == "rate" { "min" } else { "max" };
            let window = if quantile.len() == 3 { window } else { long };
            let text =
                format!("{extreme} by ({by}) ({extreme}_over_time({load}[{window}] {offset}))");
            (Kind::Accumulator, text)
        }
        13 | 14 => (
            Kind::LongSum,
            format!("sum by ({by}) ({change}(requests{{{filter}}}[{hours}] {offset}))"),
        ),
        _ => (Kind::Kll, format!("quantile by (job) ({quantile}, load {offset})")),
    }
}

fn random_steps(random: &mut StdRng) -> Steps {
    let interval = Millis::seconds(*[15, 15, 30, 60, 300, 600, 1800, 20].choose(random).unwrap());
    let start = (START + Millis(random.random_range(0..LENGTH.0 / 2))).floor(interval);
    let skew = Millis(if random.random_bool(0.1) { random.random_range(1..15_000) } else { 0 });
    match random.random_bool(0.1) {
        true => Steps::instant(start + Millis::hours(1) + skew),
        false => Steps::between(
            start + skew,
            START + LENGTH + Millis::minutes(random.random_range(-20..10)),
            interval,
        ),
    }
}

fn check(
    fixture: &Fixture,
    kind: Kind,
    text: &str,
    steps: Steps,
    accuracy: &str,
    tally: &mut Tally,
) {
    let (report, errors) = if kind == Kind::Kll {
        rank_errors(fixture, text, steps)
    } else {
        let reply = checked(
            fixture,
            text,
            steps,
            if kind == Kind::Accumulator { "exact" } else { accuracy },
        );
        (
            reply.report,
            errors(&ask(fixture, text, steps, "exact", "off").points, &reply.points, text),
        )
    };
    let bound = report.bound.unwrap();
    if report.summarised > 0.5 {
        tally.points += errors.len();
        tally.with_a_bound += if bound > 0.0 { errors.len() } else { 0 };
        tally.beyond_half_the_bound +=
            errors.iter().filter(|&&error| error > bound / 2.0 + ROUNDING).count();
        tally.beyond_the_bound += errors.iter().filter(|&&error| error > bound + ROUNDING).count();
    }
}

/// For each point, 0 if it lies between the exact quantiles that the bound allows, and else 1.
fn rank_errors(
    fixture: &Fixture,
    text: &str,
    steps: Steps,
) -> (promgrid::exec::summary::Report, Vec<f64>) {
    let reply = ask(fixture, text, steps, "rank:0.01", "kll");
    let (head, rest) = text.split_once(") (").unwrap();
    let (quantile, tail) = rest.split_once(',').unwrap();
    let [low, high] = [-1.0, 1.0].map(|side| {
        let rank =
            (quantile.parse::<f64>().unwrap() + side * reply.report.bound.unwrap()).clamp(0.0, 1.0);
        ask(fixture, &format!("{head}) ({rank},{tail}"), steps, "exact", "off").points
    });
    errors(&low, &reply.points, text);
    let [own, low, high] =
        [&reply.points, &low, &high].map(|points| points.values().flatten().map(|point| point.1));
    let is_outside = own.zip(low.zip(high)).map(|(own, (low, high))| own < low || own > high);
    (reply.report, is_outside.map(f64::from).collect())
}

#[test]
fn on_closed_aligned_panes_every_kind_of_query_comes_from_grids() {
    let fixture = pinning_kll();
    send(&fixture, &Fleet { seed: 1, pods: 24, length: Millis::hours(2), mishaps: 0.0 }.scrapes());
    fixture.engine.settle();
    let rate = r#"sum by (job) (rate(requests{job=~"a.*|db"}[5m]))"#;
    for (text, accuracy, interval) in [
        ("avg by (zone) (load)", "exact", 30),
        (r#"max without (pod) (load{zone!="east"})"#, "exact", 30),
        (rate, "0.01", 30),
        (r#"sum(increase(requests{job="api"}[615s]))"#, "0.01", 60),
        (&format!(r#"{rate} / sum by (job) (rate(requests{{job!="odd"}}[10m]))"#), "0.01", 60),
        (
            r#"histogram_quantile(0.99, sum by (le) (rate(latency_bucket{job="api"}[5m])))"#,
            "0.01",
            30,
        ),
        (r#"histogram_quantile(0.9, sum by (zone) (rate(size{job="api"}[5m])))"#, "0.01", 30),
        (r#"quantile by (job) (0.9, load{job!="odd"})"#, "0.01", 30),
        ("min by (job) (min_over_time(load[10m]))", "exact", 30),
        (r#"sum by (job) (load{pod=~".+"})"#, "exact", 30),
        (r#"sum(increase(requests{job="api"}[3h]))"#, "0.02", 60),
        ("avg_over_time(load[1h])", "exact", 600),
        ("increase(requests[1h])", "exact", 600),
        (r#"quantile_over_time(0.9, load{job="api"}[1h])"#, "0.01", 1800),
    ] {
        let reply = checked(&fixture, text, steps(60, 120, interval), accuracy);
        assert!(
            reply.report.summarised > 0.9 && !reply.points.is_empty(),
            "{text}: {:?}",
            reply.report
        );
    }
}

/// Two scrapes of each series are 15.5 s apart, where the grid must allow for 14.5 s as well.
#[test]
fn the_bound_on_a_summed_rate_is_no_more_than_twice_what_jitter_can_do() {
    let fixture = Fixture::new();
    for pod in 0..4 {
        let scrape = |index: i64| {
            (START + Millis(15_000 * index + 5000 + index % 2 * 500), (1000 + index) as f64)
        };
        fixture.write(&format!(r#"c_total{{pod="{pod}"}}"#), (0..480).map(scrape));
    }
    fixture.engine.settle();
    let (text, steps) = ("sum(rate(c_total[1m]))", steps(10, 110, 15));
    let reply = checked(&fixture, text, steps, "0.02");
    let worst = errors(&ask(&fixture, text, steps, "exact", "off").points, &reply.points, text)
        .into_iter()
        .fold(0.0, f64::max);
    assert!(
        worst > reply.report.bound.unwrap() / 2.0 && worst > 0.01,
        "{worst} {:?}",
        reply.report
    );
}

/// Young pods whose counters take from one scrape to hours to leave zero.
#[test]
fn counters_near_zero_keep_the_promise_and_still_come_from_grids() {
    let (fixture, mut random) = (Fixture::new(), StdRng::seed_from_u64(7));
    for pod in 0..120 {
        let chance = [0.002, 0.02, 0.2, 0.9][pod % 4];
        let (phase, restart) = (random.random_range(1..15_000), random.random_range(0..2000));
        let (mut counts, mut scrapes) = ([0.0; 3], Vec::new());
        for scrape in 0..480 {
            counts = if scrape == restart { [0.0; 3] } else { counts };
            for (bucket, weight) in [1.0, 5.0, 2.0].into_iter().enumerate() {
                let rise = if random.random_bool(chance) { weight } else { 0.0 };
                counts[bucket..].iter_mut().for_each(|count| *count += rise);
            }
            scrapes.push((START + Millis(15_000 * scrape + phase), counts));
        }
        for (bucket, bound) in ["1", "2", "+Inf"].into_iter().enumerate() {
            let samples = scrapes.iter().map(|(time, counts)| (*time, counts[bucket]));
            let job = pod % 8;
            fixture
                .write(&format!(r#"d_bucket{{job="{job}", pod="{pod}", le="{bound}"}}"#), samples);
        }
    }
    fixture.engine.settle();
    for (window, accuracy) in [("1m", "0.2"), ("5m", "0.05"), ("315s", "0.05"), ("30m", "0.01")] {
        let rates = format!("sum by (job, le) (rate(d_bucket[{window}]))");
        for text in [format!("histogram_quantile(0.5, {rates})"), rates] {
            let report = checked(&fixture, &text, steps(40, 120, 15), accuracy).report;
            assert!(report.summarised > 0.5 && report.bound > Some(0.0), "{text}: {report:?}");
        }
    }
}
