//! Answers from grids keep their promise, whatever happens to the data.

mod cache;
mod digests;
mod extremes;
mod faults;
mod fleet;
mod fuzz;
mod items;
mod long_sums;
mod promise;
mod recorded;
mod stale;
mod upkeep;

use promgrid::engine::Query;
use promgrid::exec::summary::Report;
use promgrid::grid::{GridOptions, PinnedGrid};
use promgrid::model::{Millis, Steps, Summaries};

use crate::support::{Fixture, Points, points};

/// Long ago, and at the start of a chunk.
const START: Millis = Millis::days(20_000);

/// How many times longer than usual the random tests run.
fn scale() -> usize {
    std::env::var("PROMGRID_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

/// With room for every default grid, however small the store.
fn roomy(pinned: Vec<PinnedGrid>) -> GridOptions {
    GridOptions { max_share: 1000.0, pinned }
}

fn minutes(minutes: i64) -> Millis {
    START + Millis::minutes(minutes)
}

/// From one minute to another after the start, every so many seconds.
fn steps(from: i64, to: i64, seconds: i64) -> Steps {
    Steps::between(minutes(from), minutes(to), Millis::seconds(seconds))
}

/// Samples every so many seconds within `(START, START + length]`, each made from its number.
fn every(
    seconds: i64,
    length: Millis,
    value: impl Fn(i64) -> f64,
) -> impl Iterator<Item = (Millis, f64)> {
    let count = length.0 / Millis::seconds(seconds).0;
    (1..=count).map(move |index| (START + Millis::seconds(seconds * index), value(index)))
}

struct Reply {
    points: Points,
    report: Report,
    notes: Vec<String>,
}

fn ask(fixture: &Fixture, text: &str, steps: Steps, accuracy: &str, summaries: &str) -> Reply {
    let summaries = if summaries == "auto" { Summaries::Auto } else { summaries.parse().unwrap() };
    let query = Query {
        accuracy: Some(accuracy.parse().unwrap()),
        is_range: steps.count > 1,
        summaries,
        ..Query::range(text, steps)
    };
    let answer = fixture.query(&query).unwrap_or_else(|error| panic!("{text}: {error}"));
    let notes =
        answer.warnings.iter().chain(&answer.infos).filter(|note| note.starts_with("PromQL"));
    Reply {
        points: points(&answer),
        notes: notes.cloned().collect(),
        report: answer.accuracy.unwrap().achieved,
    }
}

/// The relative error of each point, once it is checked that both have the same ones.
fn errors(exact: &Points, other: &Points, context: &str) -> Vec<f64> {
    assert!(exact.keys().eq(other.keys()), "{context}: {:?} and {:?}", exact.keys(), other.keys());
    let mut errors = Vec::new();
    for ((labels, exact), other) in exact.iter().zip(other.values()) {
        let times = |points: &[(Millis, f64)]| Vec::from_iter(points.iter().map(|point| point.0));
        assert_eq!(times(exact), times(other), "{context}: {labels}");
        errors.extend(exact.iter().zip(other).map(|(&(_, exact), &(_, other))| {
            let is_same = exact == other || exact.is_nan() && other.is_nan();
            let error = ((other - exact) / exact).abs();
            if is_same {
                0.0
            } else if error.is_nan() {
                f64::INFINITY
            } else {
                error
            }
        }));
    }
    errors
}

/// What the order of additions may change.
const ROUNDING: f64 = 1e-9;

/// Asks under `summaries=prefer`, and checks the reply against raw samples.
fn checked(fixture: &Fixture, text: &str, steps: Steps, accuracy: &str) -> Reply {
    let exact = ask(fixture, text, steps, "exact", "off");
    let reply = ask(fixture, text, steps, accuracy, "prefer");
    let worst = errors(&exact.points, &reply.points, text).into_iter().fold(0.0, f64::max);
    let bound = reply.report.bound.unwrap();
    assert!(worst <= bound + ROUNDING, "{text}: off by {worst}, with a bound of {bound}");
    assert!(bound <= accuracy.parse().unwrap_or(0.0), "{text}: a bound of {bound}");
    assert_eq!(reply.notes, exact.notes, "{text}");
    reply
}
