//! Series that blocks give as constant runs, beside the same samples in a head, which gives none.

use promgrid::model::{Millis, STALE_MARKER, Steps};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Fixture;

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

#[test]
fn runs_give_what_samples_give() {
    let (random, stored, fresh) = (&mut StdRng::seed_from_u64(1), Fixture::new(), Fixture::new());
    let all = Vec::from_iter((0..60).map(|id| (format!(r#"m{{id="{id}"}}"#), series(random))));
    for &[from, to] in PARTS.array_windows() {
        stored.engine.store().flush().unwrap();
        for (name, samples) in &all {
            let part = samples.iter().filter(|it| (SCRAPE * from..SCRAPE * to).contains(&it.0));
            [&stored, &fresh].iter().for_each(|it| it.write(name, part.clone().copied()));
        }
    }
    for query in
        ["m", "rate(m[2m])", "increase(m[70s])", "max_over_time(m[45s])", "changes(m[10m])"]
    {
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
