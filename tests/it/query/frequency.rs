//! The exact forms of the frequency functions.

use promgrid::engine::Query;
use promgrid::model::{Accuracy, STALE_MARKER};

use super::{expect, failure, loaded, tick, ticks};
use crate::support::{Fixture, points};

fn only_value(fixture: &Fixture, text: &str) -> f64 {
    let answer = fixture.instant(text, tick(9));
    assert_eq!(answer.len(), 1, "{text}");
    answer.values().next().unwrap()[0].1
}

#[test]
fn the_documented_values_come_out() {
    let fixture = loaded(&[
        ("pairs", &[7.0, 7.0, 9.0, STALE_MARKER, 9.0]),
        ("zeros", &[-0.0, 0.0, 0.0, 1.0]),
        ("single", &[5.0]),
    ]);
    for (text, expected) in [
        ("distinct_over_time(pairs[5m])", 2.0),
        ("l2_over_time(pairs[5m])", 8f64.sqrt()),
        ("entropy_over_time(pairs[5m])", 1.0),
        ("distinct_over_time(zeros[5m])", 2.0),
        ("l2_over_time(zeros[5m])", 10f64.sqrt()),
        ("entropy_over_time(single[5m])", 0.0),
    ] {
        assert_eq!(only_value(&fixture, text), expected, "{text}");
    }
    assert!((only_value(&fixture, "entropy_over_time(zeros[5m])") - 0.8113).abs() < 5e-5);
}

#[test]
fn series_values_are_read_as_counts() {
    let fixture = loaded(&[
        (r#"flows{job="a", ip="1"}"#, &[3.0]),
        (r#"flows{job="a", ip="2"}"#, &[3.0]),
        (r#"flows{job="a", ip="3"}"#, &[0.0]),
        (r#"flows{job="b", ip="1"}"#, &[0.0]),
    ]);
    let by_job = |a, b| expect(&[(r#"{job="a"}"#, &[(0, a)]), (r#"{job="b"}"#, &[(0, b)])]);
    assert_eq!(fixture.instant("frequency_entropy by (job) (flows)", tick(0)), by_job(1.0, 0.0));
    assert_eq!(
        fixture.instant("frequency_l2 without (ip) (flows)", tick(0)),
        by_job(18f64.sqrt(), 0.0)
    );
}

#[test]
fn no_input_gives_no_series() {
    let fixture = loaded(&[("other", &[1.0])]);
    for text in ["frequency_l2(m)", "entropy_over_time(m[1m])", "approx_top_k_over_time(1, m[1m])"]
    {
        assert!(fixture.instant(text, tick(0)).is_empty(), "{text}");
    }
}

#[test]
fn the_most_frequent_values_follow_the_window() {
    let fixture = loaded(&[("m", &[1e-7, 1e-7, -0.0, 0.0, 0.0])]);
    let top = |text| {
        points(
            &fixture
                .query(&Query { accuracy: Some(Accuracy::Exact), ..Query::range(text, ticks(4)) })
                .unwrap(),
        )
    };
    let sliding = expect(&[
        (r#"{item="0.0000001"}"#, &[(0, 1.0), (1, 2.0), (2, 2.0)]),
        (r#"{item="0"}"#, &[(3, 2.0), (4, 3.0)]),
    ]);
    assert_eq!(top("approx_top_k_over_time(1, m[30s])"), sliding);
    let pinned =
        expect(&[(r#"{item="0"}"#, &[(3, 3.0), (4, 3.0)]), (r#"{item="0.0000001"}"#, &[(4, 2.0)])]);
    assert_eq!(top("approx_top_k_over_time(time() / 10 - 2, m[5m] @ 40)"), pinned);
}

#[test]
fn a_value_that_cannot_be_counted_fails_and_names_its_series() {
    let fixture = loaded(&[
        (r#"m{a="nan"}"#, &[f64::NAN]),
        (r#"m{a="inf"}"#, &[f64::INFINITY]),
        (r#"m{a="neg"}"#, &[-1.0]),
    ]);
    for (text, series) in [
        (r#"distinct_over_time(m{a="nan"}[1m])"#, "nan"),
        (r#"approx_top_k_over_time(1, m{a="inf"}[1m])"#, "inf"),
        (r#"frequency_l2(m{a="neg"})"#, "neg"),
        (r#"frequency_entropy(m{a="nan"})"#, "nan"),
    ] {
        let message = failure(&fixture, &Query::instant(text, tick(0)));
        assert!(message.contains(&format!("a=\"{series}\"")), "{message}");
    }
}

#[test]
fn a_dictionary_fails_under_a_budget_in_which_counting_fits() {
    let fixture = Fixture::with(|options| options.query.max_memory = 1 << 20);
    fixture.write("m", (0..15_000).map(|index| (tick(index), index as f64)));
    let query = |text| Query::instant(text, tick(15_000));
    assert_eq!(
        points(&fixture.query(&query("count_over_time(m[2d])")).unwrap()),
        expect(&[("{}", &[(15_000, 15_000.0)])])
    );
    for text in ["distinct_over_time(m[2d])", "entropy_over_time(m[2d])", "l2_over_time(m[2d])"] {
        assert!(failure(&fixture, &query(text)).contains("--query.max-memory"), "{text}");
        assert_eq!(fixture.engine.budget().used(), 0);
    }
}
