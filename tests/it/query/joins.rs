//! Joins of a few series with many, of which only those that can match are selected.

use promgrid::engine::Query;

use super::{expect, failure, load, tick, ticks};
use crate::support::Fixture;

/// Pod `n` is in namespace `n % 8`, uses `n`, and has an info series.
fn cluster() -> Fixture {
    let fixture = Fixture::new();
    for pod in 0..64 {
        let labels = format!(r#"ns="n.{}", pod="p{pod}""#, pod % 8);
        let (usage, info) =
            (format!("usage{{{labels}}}"), format!(r#"info{{{labels}, node="a"}}"#));
        load(&fixture, &[(&usage, &[f64::from(pod)]), (&info, &[1.0])]);
    }
    fixture
}

#[test]
fn either_side_may_be_the_small_one() {
    let fixture = cluster();
    load(&fixture, &[(r#"usage{pod="bare"}"#, &[7.0]), (r#"info{pod="bare", node="b"}"#, &[1.0])]);
    let guarded = "topk by (ns, pod) (1, max by (ns, pod, node) (info))";
    // 3 + 11 + … + 59
    let total = expect(&[(r#"{node="a"}"#, &[(0, 248.0)])]);
    let bare = expect(&[(r#"{node="b"}"#, &[(0, 7.0)])]);
    for (join, expected) in [
        (format!(r#"usage{{ns="n.3"}} * on (ns, pod) group_left (node) {guarded}"#), &total),
        (format!(r#"{guarded} * on (ns, pod) group_right (node) usage{{ns="n.3"}}"#), &total),
        (r#"usage * on (ns, pod) group_left (node) info{ns="n.3"}"#.into(), &total),
        (format!(r#"usage{{ns=""}} * on (ns, pod) group_left (node) {guarded}"#), &bare),
    ] {
        assert_eq!(
            &fixture.range(&format!("sum by (node) ({join})"), ticks(0)),
            expected,
            "{join}"
        );
    }
}

#[test]
fn a_side_that_ranks_or_totals_across_the_key_sees_all_its_series() {
    let fixture = cluster();
    // Pod 59 is the greatest of its namespace, but not of all.
    let ranked = r#"info{ns="n.3"} * on (ns, pod) topk(1, usage)"#;
    assert!(fixture.range(ranked, ticks(0)).is_empty());
    // 0 + 1 + … + 63 is 2016.
    let share = r#"info{pod="p63"} * on (ns, pod) max by (ns, pod) (usage / scalar(sum(usage)))"#;
    let expected = expect(&[(r#"{ns="n.7", pod="p63"}"#, &[(0, 63.0 / 2016.0)])]);
    assert_eq!(fixture.range(share, ticks(0)), expected);
}

#[test]
fn duplicates_that_nothing_matches_are_still_an_error() {
    let fixture = cluster();
    load(&fixture, &[(r#"info{ns="n.0", pod="p0", node="b"}"#, &[1.0])]);
    load(
        &fixture,
        &[(r#"owner{ns="gone", v="1"}"#, &[1.0]), (r#"owner{ns="gone", v="2"}"#, &[1.0])],
    );
    for text in
        [r#"usage{ns="n.3"} * on (ns, pod) group_left info"#, "usage * on (ns) group_left owner"]
    {
        let error = failure(&fixture, &Query::instant(text, tick(0)));
        assert!(error.contains("many-to-many"), "{text}: {error}");
    }
}
