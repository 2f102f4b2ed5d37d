//! Faults that other backends shipped, each asked exactly and from summaries. A full disk is
//! among the store's tests.

use promgrid::model::{Labels, Millis, Steps};

use super::{START, ask, every, minutes, steps};
use crate::support::{Fixture, Points, labels};

/// Checks the answer under both requests, with the error that each allows, and says how much of
/// the second came from grids.
fn expect(fixture: &Fixture, text: &str, steps: Steps, check: impl Fn(&Points, f64)) -> f64 {
    fixture.engine.settle();
    check(&ask(fixture, text, steps, "exact", "auto").points, 1e-12);
    let reply = ask(fixture, text, steps, "0.01", "prefer");
    check(&reply.points, 0.01);
    reply.report.summarised
}

/// One series, with this value at every step.
fn expect_flat(fixture: &Fixture, text: &str, steps: Steps, expected: f64) -> f64 {
    expect(fixture, text, steps, |points, error| {
        assert_eq!(Vec::from_iter(points.values().map(Vec::len)), [steps.count], "{text}");
        for (time, value) in points.values().flatten() {
            assert!((value - expected).abs() <= expected * error, "{text} at {time:?}: {value}");
        }
    })
}

fn pods(metric: &str) -> impl Iterator<Item = String> {
    (0..4).map(move |pod| format!(r#"{metric}{{pod="{pod}"}}"#))
}

#[test]
fn a_summary_honours_every_matcher() {
    let fixture = Fixture::new();
    fixture.write(r#"m{c="a"}"#, every(15, Millis::days(1), |index| (index % 2 + 1) as f64));
    fixture.write(r#"m{c="b"}"#, every(15, Millis::days(1), |_| 1000.0));
    let at = Steps::instant(START + Millis::days(1));
    assert!(expect_flat(&fixture, r#"quantile_over_time(0.99, m{c="a"}[1d])"#, at, 2.0) > 0.9);
}

#[test]
fn an_instant_sum_is_not_the_total_of_a_pane() {
    let fixture = Fixture::new();
    pods("m").for_each(|pod| fixture.write(&pod, every(30, Millis::hours(6), |_| 0.25)));
    assert!(expect_flat(&fixture, "sum(m)", steps(60, 360, 3600), 1.0) > 0.9);
}

#[test]
fn a_window_finer_than_old_panes_still_has_values() {
    let fixture = Fixture::new();
    fixture.write("c", every(30, Millis::days(60), |index| 1000.0 + 30.0 * index as f64));
    for text in ["rate(c[1m])", "sum(rate(c[1m]))"] {
        expect_flat(&fixture, text, steps(60, 60 * 24 * 60, 6 * 3600), 1.0);
    }
}

#[test]
fn panes_go_by_sample_time_not_by_arrival() {
    let (fixture, series) = (Fixture::new(), Vec::from_iter(pods("c").map(|pod| labels(&pod))));
    for scrapes in
        Vec::from_iter(every(15, Millis::hours(1), |index| 100.0 + index as f64)).chunks(3)
    {
        fixture.write_all(
            series
                .iter()
                .flat_map(|pod| scrapes.iter().map(move |&(time, value)| (pod, time, value))),
        );
    }
    assert!(expect_flat(&fixture, "sum(rate(c[1m]))", steps(5, 60, 15), 4.0 / 15.0) > 0.9);
}

#[test]
fn a_scrape_split_over_two_requests_gives_the_same_quantile() {
    let fixture = Fixture::new();
    let write = |buckets: &[(&str, f64)], scrapes: std::ops::Range<usize>| {
        for (pod, (bound, per_scrape)) in
            (0..4).flat_map(|pod| buckets.iter().map(move |bucket| (pod, bucket)))
        {
            let samples = every(15, Millis::hours(1), |index| per_scrape * (100 + index) as f64);
            fixture.write(
                &format!(r#"h_bucket{{pod="{pod}", le="{bound}"}}"#),
                samples.take(scrapes.end).skip(scrapes.start),
            );
        }
    };
    let buckets = [("1", 50.0), ("2", 100.0), ("+Inf", 100.0)];
    write(&buckets, 0..239);
    write(&buckets[..1], 239..240);
    fixture.engine.settle();
    write(&buckets[1..], 239..240);
    let text = "histogram_quantile(0.75, sum by (le) (rate(h_bucket[5m])))";
    assert!(expect_flat(&fixture, text, steps(10, 60, 15), 1.5) > 0.9);
}

#[test]
fn a_new_counters_first_value_is_no_increase() {
    let fixture = Fixture::new();
    fixture.write(
        r#"c{pod="new"}"#,
        every(15, Millis::hours(2), |index| 1e9 + 15.0 * index as f64).skip(119),
    );
    pods("c").for_each(|pod| fixture.write(&pod, every(15, Millis::hours(2), |_| 7.0)));
    expect(&fixture, "sum(rate(c[5m]))", steps(5, 120, 15), |points, error| {
        assert!(points.values().flatten().all(|&(_, rate)| rate <= 1.0 + error), "{points:?}");
    });
    assert!(expect_flat(&fixture, "sum(rate(c[5m]))", steps(35, 120, 15), 1.0) > 0.9);
}

#[test]
fn a_time_between_boundaries_or_in_the_newest_pane_gets_its_own_answer() {
    let fixture = Fixture::new();
    pods("m").for_each(|pod| {
        fixture.write(&pod, every(5, Millis::hours(1), |index| (index % 7 + 1) as f64))
    });
    fixture.engine.settle();
    pods("m").for_each(|pod| fixture.write(&pod, [(minutes(60) + Millis(1), 100.0)]));
    // Sample 362 is the last by then, and 362 % 7 = 5.
    expect_flat(&fixture, "sum(m)", Steps::instant(minutes(30) + Millis(12_345)), 4.0 * 6.0);
    expect_flat(&fixture, "sum(m)", Steps::instant(minutes(60) + Millis(2)), 400.0);
}

#[test]
fn an_absent_label_is_empty_and_a_pattern_is_anchored() {
    let fixture = Fixture::new();
    for (pod, host) in (0..8).zip(["10.1", "20.10"].iter().cycle()) {
        fixture.write(
            &format!(r#"m{{pod="{pod}", h="{host}"}}"#),
            every(15, Millis::hours(1), |_| 1.0),
        );
    }
    assert!(expect_flat(&fixture, r#"sum(m{cluster=""})"#, steps(5, 60, 60), 8.0) > 0.9);
    assert!(expect_flat(&fixture, r#"sum(m{h=~"10.*"})"#, steps(5, 60, 60), 4.0) > 0.9);
}

#[test]
fn extreme_values_come_back_as_written() {
    let (fixture, values) = (Fixture::new(), [1e18, 0.001, 1e18, -0.0, f64::NAN, 5e-324, 0.001]);
    pods("m").for_each(|pod| {
        fixture.write(&pod, every(15, Millis::hours(1), |index| values[index as usize % 7]))
    });
    for text in [r#"m{pod="0"}"#, "max(m)", "min(m)"] {
        expect(&fixture, text, steps(7, 60, 15), |points, _| {
            let returned = points.values().flatten().map(|(_, value)| value.to_bits());
            assert!(
                returned.eq(values.iter().cycle().take(53 * 4 + 1).map(|value| value.to_bits())),
                "{text}"
            );
        });
    }
}

#[test]
fn a_replaying_sender_is_counted_once_beside_a_current_one() {
    let fixture = Fixture::new();
    let counter =
        || Vec::from_iter(every(15, Millis::hours(3), |index| 1000.0 + 15.0 * index as f64));
    let send = |sender: &str, scrapes: std::ops::Range<usize>| {
        let series = Vec::from_iter((0..4).map(|pod| {
            Labels::from([("__name__", "c"), ("sender", sender), ("pod", &pod.to_string())])
        }));
        let scrapes = &counter()[scrapes];
        fixture.write_all(
            series
                .iter()
                .flat_map(|pod| scrapes.iter().map(move |&(time, value)| (pod, time, value))),
        );
        fixture.engine.settle();
    };
    send("behind", 0..300);
    send("current", 0..660);
    for from in (280..660).step_by(95) {
        send("behind", from..from + 95);
        send("current", 660..661 + from / 20);
    }
    assert!(expect_flat(&fixture, "sum(rate(c[5m]))", steps(10, 165, 30), 8.0) > 0.9);
    expect_flat(
        &fixture,
        "sum(count_over_time(c[165m]))",
        Steps::instant(minutes(165)),
        8.0 * 660.0,
    );
}
