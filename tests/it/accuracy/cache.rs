//! The result cache answers exactly what raw samples do.

use promgrid::model::Millis;
use rand::prelude::*;

use super::{ask, every, minutes, steps};
use crate::support::Fixture;

#[test]
fn a_repeated_query_is_answered_from_the_cache_until_its_data_changes() {
    let fixture = Fixture::new();
    for pod in 0..240 {
        fixture.write(
            &format!(r#"c{{pod="{pod}"}}"#),
            every(15, Millis::hours(3), |index| (index * index) as f64),
        );
    }
    let panel = |from| {
        let (text, steps) =
            ("max(irate(c[1m] offset 1m))", steps(from, from + 150, 20).earlier(Millis(1)));
        let (reply, exact) = (
            ask(&fixture, text, steps, "exact", "auto"),
            ask(&fixture, text, steps, "exact", "off"),
        );
        assert_eq!((&reply.points, &reply.notes), (&exact.points, &exact.notes));
        reply.report.summarised
    };
    assert_eq!(panel(5), 0.0);
    assert!(panel(6) > 0.95);
    fixture.write(r#"c{pod="late"}"#, [(minutes(70), 0.0), (minutes(70) + Millis(1), 1e6)]);
    assert!((0.8..1.0).contains(&panel(6)));
    assert_eq!(panel(6), 1.0);
}

#[test]
fn short_lived_series_are_put_together_from_ranges_that_came_in_any_order() {
    let (mut random, fixture) = (StdRng::seed_from_u64(1), Fixture::new());
    for pod in 0..900 {
        let (born, life) = (random.random_range(0..1400), random.random_range(1..700));
        let samples = every(15, Millis::hours(6), |index| (index * index + pod) as f64);
        fixture.write(&format!(r#"c{{pod="{pod}"}}"#), samples.skip(born).take(life));
    }
    let mut partly_cached = 0;
    for round in 0..40 {
        // A new offset starts a new entry. No grid has steps a millisecond before the minute.
        let text = format!("max by (pod) (irate(c[1m] offset {}m))", round / 5);
        let (from, seconds) =
            (random.random_range(0..240), [20, 40, 60][random.random_range(0..3)]);
        let steps = steps(from, from + 120, seconds).earlier(Millis(1));
        let [reply, exact] = ["auto", "off"].map(|own| ask(&fixture, &text, steps, "exact", own));
        assert!(reply.points == exact.points, "{text} at {steps:?}");
        partly_cached +=
            usize::from(reply.report.summarised > 0.0 && reply.report.summarised < 1.0);
    }
    assert!(partly_cached >= 10, "{partly_cached}");
}
