//! Series that blocks give as constant runs, beside the same samples in a head, which gives none.

use promgrid::engine::Query;
use promgrid::model::{Accuracy, Millis, STALE_MARKER, Steps};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::store::panes::rule;
use crate::support::{Fixture, points};

const SCRAPE: Millis = Millis::seconds(30);
const SCRAPES: i64 = 3200;
/// The first part crosses a midnight, and the last stays in the head.
const PARTS: [i64; 4] = [0, 2900, 3150, SCRAPES];

/// Constant but for at most one change, with its own jitter, lifetime and outage.
fn series(random: &mut StdRng) -> Vec<(Millis, f64)> {
    let mut sometimes = |otherwise| match random.random_bool(0.3) {
        true => random.random_range(0..SCRAPES),
        false => otherwise,
    };
    let (birth, death, change, outage) =
        (sometimes(0), sometimes(SCRAPES), sometimes(SCRAPES), sometimes(SCRAPES));
    let outage = outage..outage + random.random_range(1..15);
    let jitter = [1, 5, 15_000][random.random_range(0..3)];
    let value = [0.0, -0.0, 1.0, 0.1 + 0.2, f64::INFINITY][random.random_range(0..5)];
    let (has_marker, step) = (random.random(), [0.0, 1.0][random.random_range(0..2)]);
    let scrapes = (birth..=death.min(SCRAPES - 1)).filter(|scrape| !outage.contains(scrape));
    let sample = |scrape| {
        let time = SCRAPE * scrape + Millis(random.random_range(0..jitter));
        match scrape {
            _ if scrape == death && has_marker => (time, STALE_MARKER),
            _ if scrape >= change => (time, value + step),
            _ => (time, value),
        }
    };
    scrapes.map(sample).collect()
}

const SERIES: usize = 60;
const QUERIES: [&str; 5] =
    ["m", "rate(m[2m])", "increase(m[70s])", "max_over_time(m[45s])", "changes(m[10m])"];

/// Gives a fixture that has the same samples, all in its head.
fn load(stored: &Fixture, random: &mut StdRng) -> Fixture {
    let fresh = Fixture::new();
    let all = Vec::from_iter((0..SERIES).map(|id| (format!(r#"m{{id="{id}"}}"#), series(random))));
    for &[from, to] in PARTS.array_windows() {
        stored.engine.store().flush().unwrap();
        for (name, samples) in &all {
            let part = samples.iter().filter(|it| (SCRAPE * from..SCRAPE * to).contains(&it.0));
            [stored, &fresh].iter().for_each(|it| it.write(name, part.clone().copied()));
        }
    }
    fresh
}

#[test]
fn runs_give_what_samples_give() {
    let (random, stored) = (&mut StdRng::seed_from_u64(1), Fixture::new());
    let fresh = load(&stored, random);
    for query in QUERIES {
        for step in [Millis::seconds(61), Millis::minutes(20)] {
            let start = SCRAPE * random.random_range(-20..SCRAPES);
            let steps = Steps { start, interval: step, count: 120 };
            // As text, which tells -0 from 0 and lets NaN equal itself.
            let [found, expected] =
                [&stored, &fresh].map(|it| format!("{:?}", it.range(query, steps)));
            assert!(found == expected, "{query} at {steps:?}");
        }
    }
}

#[test]
fn runs_through_panes_give_what_samples_give() {
    let rules = vec![rule("m", Millis::hours(3), Some(Millis::days(99_999)))];
    let stored = Fixture::with(|own| own.store.retention_rules = rules);
    let random = &mut StdRng::seed_from_u64(2);
    let fresh = load(&stored, random);
    stored.engine.store().clean_tombstones().unwrap();
    let mut exact_from_panes = 0;
    for (query, id) in QUERIES.iter().flat_map(|query| (0..SERIES).map(move |id| (query, id))) {
        let text = match query.split_once('[') {
            Some((start, rest)) => format!("{start}{{id='{id}'}}[{rest}"),
            None => format!("{query}{{id='{id}'}}"),
        };
        let start = SCRAPE * random.random_range(-20..SCRAPES / 2);
        let steps = Steps { start, interval: Millis::seconds(613), count: 160 };
        let query = Query { accuracy: Some(Accuracy::Exact), ..Query::range(&text, steps) };
        let answer = stored.query(&query).unwrap();
        let report = &answer.accuracy.as_ref().unwrap().achieved;
        if report.bound == Some(0.0) {
            assert_eq!(points(&answer), fresh.range(&text, steps), "{text} at {steps:?}");
            exact_from_panes += usize::from(report.summarised > 0.5);
        }
    }
    // Most series never change, and of those most have no outage and an ordinary value.
    assert!(exact_from_panes > QUERIES.len() * SERIES / 4, "{exact_from_panes}");
}
