//! Each sketch that `summaries=<kind>` builds, against the answer from raw samples.

use promgrid::engine::{Answer, Query};
use promgrid::exec::summary::Report;
use promgrid::model::{Millis, Steps};
use rand::prelude::*;
use rand_distr::{LogNormal, Zipf};

use crate::support::{Fixture, Points, labels, points};

const END: Millis = Millis::hours(1);
const STEPS: Steps = Steps { start: Millis::minutes(56), interval: Millis::minutes(2), count: 3 };

/// `wide`: 3,000 series of 400 clients, some of which start late. `long`: two series of 3,000
/// samples, one log-normal and one of Zipf-distributed whole numbers.
fn fixture() -> Fixture {
    let (fixture, mut random) = (Fixture::new(), StdRng::seed_from_u64(1));
    let (spread, clients) = (LogNormal::new(3.0, 2.0).unwrap(), Zipf::new(400.0, 1.1).unwrap());
    let series = (0..3000).map(|id| {
        labels(&format!(
            "wide{{id=\"{id}\", job=\"{}\", client=\"{}\"}}",
            id % 2,
            random.sample(clients)
        ))
    });
    let series = Vec::from_iter(series);
    for (step, time) in STEPS.times().enumerate() {
        let present = &series[..2000 + 500 * step];
        fixture.write_all(present.iter().map(|series| (series, time, random.sample(spread))));
    }
    let times = || (600..3600).map(Millis::seconds);
    fixture.write("long{kind=\"spread\"}", times().map(|time| (time, random.sample(spread))));
    let codes = Zipf::new(1e6, 1.1).unwrap();
    fixture.write("long{kind=\"codes\"}", times().map(|time| (time, random.sample(codes))));
    fixture
}

fn request(query: Query, accuracy: &str, summaries: &str) -> Query {
    Query {
        accuracy: Some(accuracy.parse().unwrap()),
        summaries: summaries.parse().unwrap(),
        ..query
    }
}

fn ask(fixture: &Fixture, text: &str, accuracy: &str, summaries: &str) -> Answer {
    fixture.query(&request(Query::range(text, STEPS), accuracy, summaries)).unwrap()
}

struct Compared {
    report: Report,
    /// The time, the value found and the exact one.
    values: Vec<(Millis, f64, f64)>,
}

impl Compared {
    fn worst(&self, error: impl Fn(Millis, f64, f64) -> f64) -> f64 {
        let errors =
            self.values.iter().map(|&(time, found, exact)| error(time, found, exact).abs());
        errors.max_by(f64::total_cmp).unwrap()
    }

    fn worst_relative(&self) -> f64 {
        self.worst(|_, found, exact| if found == exact { 0.0 } else { found / exact - 1.0 })
    }
}

/// Checks that the kind was used, and that the same series and times are present.
fn compare(fixture: &Fixture, text: &str, accuracy: &str, kind: &str) -> Compared {
    let answer = ask(fixture, text, accuracy, kind);
    let (found, exact) = (points(&answer), points(&ask(fixture, text, "exact", "off")));
    let report = answer.accuracy.unwrap().achieved;
    assert_eq!(Vec::from_iter(report.kinds.iter().map(ToString::to_string)), [kind], "{text}");
    let flat = |points: &Points| {
        let rows = points
            .iter()
            .flat_map(|(labels, row)| row.iter().map(|(t, v)| ((labels.clone(), *t), *v)));
        rows.unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let ((places, found), (exact_places, exact)) = (flat(&found), flat(&exact));
    assert_eq!(places, exact_places, "{text}");
    let values = places
        .iter()
        .zip(found)
        .zip(exact)
        .map(|(((_, time), found), exact)| (*time, found, exact));
    Compared { report, values: values.collect() }
}

#[test]
fn relative_errors_stay_within_the_reported_bound_and_that_within_the_request() {
    let fixture = fixture();
    for (text, error, kind) in [
        ("quantile by (job) (0.99, wide)", 0.01, "ddsketch"),
        ("quantile_over_time(0.5, long[40m] offset 1m)", 0.01, "ddsketch"),
        ("quantile(0.9, wide) / quantile(0.5, wide)", 0.01, "ddsketch"),
        ("sum(quantile by (job) (0.5, wide)) ^ 2", 0.01, "ddsketch"),
        ("quantile_over_time(0.5, (long * 2)[30m:10s])", 0.01, "ddsketch"),
        ("distinct_over_time(long[45m])", 0.05, "hll"),
        ("count by (job) (count by (job, id) (wide))", 0.05, "hll"),
        ("l2_over_time(long[20m])", 0.05, "count-sketch"),
        ("frequency_l2 by (job) (count by (job, client) (wide))", 0.1, "count-sketch"),
        ("approx_top_k_over_time(2, long{kind='codes'}[45m])", 0.1, "misra-gries"),
    ] {
        let compared = compare(&fixture, text, &error.to_string(), kind);
        let bound = compared.report.bound.unwrap();
        assert!(0.0 < bound && bound <= error, "{text}: {bound}");
        assert!(compared.worst_relative() <= bound, "{text}: {}", compared.worst_relative());
        let is_randomised = ["hll", "count-sketch"].contains(&kind);
        assert_eq!(compared.report.confidence < 1.0, is_randomised);
        assert!(compared.report.confidence >= 0.99 && compared.report.summarised == 0.0);
    }
}

#[test]
fn kll_keeps_the_rank() {
    let fixture = fixture();
    for form in ["quantile by (job) (Q, wide)", "quantile_over_time(Q, long[45m])"] {
        let at = |quantile: f64| {
            compare(&fixture, &form.replace('Q', &quantile.to_string()), "rank:0.02", "kll")
        };
        let median = at(0.5);
        let bound = median.report.bound.unwrap();
        assert!(0.0 < bound && bound <= 0.02);
        for ((found, low), high) in
            median.values.iter().zip(at(0.5 - bound).values).zip(at(0.5 + bound).values)
        {
            assert!((low.2..=high.2).contains(&found.1), "{form}");
        }
    }
}

#[test]
fn grouped_counts_stay_within_their_share_of_the_total() {
    let fixture = fixture();
    let total = |time: Millis| 2000.0 + 500.0 * ((time - STEPS.start).0 / STEPS.interval.0) as f64;
    for kind in ["count-min", "count-sketch", "hydra"] {
        let compared = compare(&fixture, "count by (client) (wide)", "total:0.05", kind);
        let (bound, worst) = (
            compared.report.bound.unwrap(),
            compared.worst(|t, found, exact| (found - exact) / total(t)),
        );
        assert!(worst <= bound && bound <= 0.05, "{kind}: {worst} {bound}");
    }
}

#[test]
fn exact_kinds_give_the_exact_answer() {
    let fixture = fixture();
    for (text, kind) in [
        ("count by (client) (wide)", "accumulator"),
        ("topk(5, sum by (client) (wide))", "space-saving"),
        ("topk by (job) (3, sum by (job, id) (wide))", "space-saving"),
        ("approx_top_k(3, wide)", "space-saving"),
        ("topk(2, wide * 0)", "space-saving"),
        ("approx_top_k_over_time(3, long[1m])", "misra-gries"),
    ] {
        let compared = compare(&fixture, text, "exact", kind);
        assert!(compared.report.bound == Some(0.0) && compared.worst_relative() < 1e-12, "{text}");
    }
}

#[test]
fn what_has_no_bound_comes_close_and_says_so() {
    let fixture = fixture();
    for (text, kind) in [
        ("quantile by (job) (0.5, wide)", "tdigest"),
        ("quantile_over_time(0.9, long[45m])", "tdigest"),
        (
            "entropy_over_time(long[45m]) * l2_over_time(long[45m]) * distinct_over_time(long[45m])",
            "univmon",
        ),
        ("frequency_entropy(wide)", "univmon"),
        ("count by (job) (wide)", "univmon"),
    ] {
        let compared = compare(&fixture, text, "best-effort", kind);
        assert!(compared.report.bound.is_none() && compared.worst_relative() < 0.2, "{text}");
    }
}

/// Checks that the answer, or the error, is that from raw samples.
fn assert_falls_back(fixture: &Fixture, text: &str, kind: &str) {
    let [found, exact] = [("0.01", kind), ("exact", "off")].map(|(accuracy, summaries)| {
        let answer = fixture.query(&request(Query::instant(text, END), accuracy, summaries));
        format!(
            "{:?}",
            answer.map(|answer| (points(&answer), answer.warnings)).map_err(|e| e.to_string())
        )
    });
    assert_eq!(found, exact, "{text}");
}

#[test]
fn what_a_sketch_cannot_serve_is_computed_exactly() {
    let fixture = Fixture::new();
    let last_minute = |values: Vec<f64>| (3550..).map(Millis::seconds).zip(values);
    fixture.write("around_zero", last_minute([-1.1, 1.2].repeat(10)));
    fixture.write("broken", last_minute(vec![1.0, f64::NAN]));
    fixture.write("signed{side=\"up\"}", last_minute(vec![1001.0; 20]));
    fixture.write("signed{side=\"down\"}", last_minute(vec![-1000.0; 20]));
    for (text, kind) in [
        ("quantile_over_time(0.5, around_zero[1m])", "ddsketch"),
        ("quantile_over_time(2, around_zero[1m])", "ddsketch"),
        ("sum(quantile_over_time(0.5, signed[1m]))", "ddsketch"),
        ("quantile_over_time(0.5, signed{side='up'}[1m]) + -1000", "ddsketch"),
        ("quantile_over_time(0.5, signed{side='up'}[1m]) + on () signed{side='down'}", "ddsketch"),
        (
            "sum_over_time((quantile_over_time(0.5, signed{side='up'}[1m]) * (time() % 2 * 2 - 1))[3s:1s])",
            "ddsketch",
        ),
        ("quantile(0.5, nothing)", "ddsketch"),
        ("distinct_over_time(broken[1m])", "hll"),
        ("frequency_l2(signed)", "count-sketch"),
        ("topk(1, signed)", "space-saving"),
        ("topk(NaN, signed)", "space-saving"),
        ("approx_top_k_over_time(1, broken[1m])", "misra-gries"),
    ] {
        assert_falls_back(&fixture, text, kind);
    }
    assert_eq!(fixture.engine.budget().used(), 0);
}

#[test]
fn a_sketch_that_does_not_fit_the_budget_gives_way_to_the_exact_operator() {
    let fixture = Fixture::with(|options| options.query.max_memory = 1 << 20);
    let series = Vec::from_iter(
        (0..3000).map(|id| labels(&format!("m{{id=\"{id}\", job=\"{}\"}}", id % 500))),
    );
    fixture.write_all(series.iter().map(|series| (series, END, 1.0)));
    let answer = fixture
        .query(&request(Query::instant("count by (job) (m)", END), "total:0.01", "hydra"))
        .unwrap();
    assert!(points(&answer).values().all(|row| row == &[(END, 6.0)]));
    assert!(answer.accuracy.unwrap().achieved.kinds.is_empty());
}
