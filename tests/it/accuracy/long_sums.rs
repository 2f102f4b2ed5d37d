//! Summed increases in windows that span segments, and reach past the closed panes.

use promgrid::model::{Millis, Steps};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{START, checked, every, minutes, scale};
use crate::support::Fixture;

const DAY: Millis = Millis::days(1);
const SUM: &str = "sum by (job) (increase(c_total[30h]))";

/// Eight counters that gain one a second for two days.
fn steady() -> Fixture {
    let fixture = Fixture::new();
    for pod in 0..8 {
        let samples = every(60, DAY * 2, |scrape| 1e6 + 60.0 * scrape as f64);
        fixture.write(&format!(r#"c_total{{job="a", pod="{pod}"}}"#), samples);
    }
    fixture
}

/// The one value at `time`, and the share of it that came from grids.
fn ask(fixture: &Fixture, time: Millis) -> (f64, f64) {
    let reply = checked(fixture, SUM, Steps::instant(time), "0.01");
    (reply.points.values().flatten().map(|point| point.1).sum(), reply.report.summarised)
}

#[test]
fn a_window_of_two_segments_and_an_open_end_comes_from_grids() {
    let fixture = steady();
    fixture.engine.settle();
    for pod in 0..8 {
        let sample = (START + DAY * 2 + Millis::minutes(1), 1e6 + 60.0 * 2881.0);
        fixture.write(&format!(r#"c_total{{job="a", pod="{pod}"}}"#), [sample]);
    }
    let (sum, summarised) = ask(&fixture, START + DAY * 2 + Millis(61_234));
    assert!(
        (sum / (8.0 * 30.0 * 3600.0) - 1.0).abs() < 0.01 && summarised > 0.99,
        "{sum} {summarised}"
    );
}

#[test]
fn an_increment_across_a_gap_that_no_segment_spans_is_counted() {
    let twice = |later| [(minutes(1200), 0.0), (later, 1e9)];
    for later in [minutes(2000), START + DAY * 2 + Millis::minutes(1)] {
        let (fixture, [first, second]) = (steady(), twice(later));
        let write = |sample| fixture.write(r#"c_total{job="a", pod="silent"}"#, [sample]);
        write(first);
        if later < START + DAY * 2 {
            write(second);
        }
        fixture.engine.settle();
        write(second);
        assert!(ask(&fixture, START + DAY * 2 + Millis::minutes(1)).0 > 1e9);
    }
}

/// Few series, with bursts, so that each one's extrapolation counts.
#[test]
fn short_lives_gaps_and_bursts_keep_the_bound() {
    let mut points = 0;
    for seed in 0..3 * scale() as u64 {
        let (fixture, mut random) = (Fixture::new(), StdRng::seed_from_u64(seed));
        let closed = START + DAY + Millis::minutes(random.random_range(30..300));
        let mut all = Vec::new();
        for pod in 0..24 {
            let interval = *[10_000, 15_000, 60_000].choose(&mut random).unwrap();
            let mut time = START + DAY - Millis(random.random_range(-(3 << 22)..5 << 22));
            let (mut value, mut pace, mut samples) = (0.0, 1.0, Vec::new());
            for _ in 0..*[1, 3, 40, 2000, 2000].choose(&mut random).unwrap() {
                samples.push((time, value));
                let gap = if random.random_bool(0.003) { random.random_range(2..600) } else { 1 };
                time = time + Millis(interval * gap + random.random_range(0..30));
                pace = if random.random_bool(0.01) {
                    10_f64.powi(random.random_range(-1..4))
                } else {
                    pace
                };
                value = if random.random_bool(0.002) { 0.0 } else { value } + pace * gap as f64;
            }
            all.push((format!(r#"c_total{{job="{}", pod="{pod}"}}"#, pod % 6), samples));
        }
        for is_closed in [true, false] {
            for (series, samples) in &all {
                let samples = samples.iter().copied().filter(|own| (own.0 <= closed) == is_closed);
                fixture.write(series, samples.filter(|own| own.0 < closed + Millis::minutes(20)));
            }
            is_closed.then(|| fixture.engine.settle());
        }
        for window in ["66m", "2h", "7321s", "5h"] {
            let interval = Millis(*[30_000, 300_000, 77_777].choose(&mut random).unwrap());
            let start = (START + DAY - Millis::hours(2)).floor(interval);
            let steps = Steps::between(start, closed + Millis::minutes(25), interval);
            let text = format!("sum by (job) (rate(c_total[{window}]))");
            let reply = checked(&fixture, &text, steps, "0.5");
            points += if reply.report.summarised > 0.5 {
                reply.points.values().flatten().count()
            } else {
                0
            };
        }
    }
    assert!(points > 1000, "{points}");
}
