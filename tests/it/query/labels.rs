//! Labels and notes where names are removed at once, which Prometheus's scripts do not cover.

use promgrid::engine::Query;
use promgrid::model::STALE_MARKER as GONE;

use super::{expect, failure, loaded, tick, ticks};

#[test]
fn series_that_lose_their_names_merge_unless_they_meet() {
    let fixture = loaded(&[("old", &[1.0, GONE]), ("new", &[GONE, 2.0]), ("both", &[3.0, 4.0])]);
    let merged = fixture.range(r#"-{__name__=~"old|new"}"#, ticks(1));
    assert_eq!(merged, expect(&[("{}", &[(0, -1.0), (1, -2.0)])]));
    for text in
        [r#"sum(abs({__name__=~"old|both"}))"#, r#"sum_over_time({__name__=~"old|new"}[5s])"#]
    {
        assert!(
            failure(&fixture, &Query::range(text, ticks(1))).contains("same labelset"),
            "{text}"
        );
    }
    assert!(fixture.range(r#"absent_over_time({__name__=~"old|both"}[5s])"#, ticks(1)).is_empty());
}

#[test]
fn a_join_follows_an_info_series_from_one_version_to_the_next() {
    let fixture = loaded(&[
        (r#"m{pod="a", cpu="0"}"#, &[1.0, 2.0, 3.0]),
        (r#"build{pod="a", version="1"}"#, &[1.0, GONE]),
        (r#"build{pod="a", version="2"}"#, &[GONE, 1.0, 1.0]),
    ]);
    let versions = expect(&[
        (r#"{pod="a", cpu="0", version="1"}"#, &[(0, 1.0)]),
        (r#"{pod="a", cpu="0", version="2"}"#, &[(1, 2.0), (2, 3.0)]),
    ]);
    assert_eq!(fixture.range("m * on (pod) group_left (version) build", ticks(2)), versions);
    let whole = expect(&[(r#"{pod="a"}"#, &[(0, 1.0), (1, 2.0), (2, 3.0)])]);
    assert_eq!(fixture.range("m * on (pod) build", ticks(2)), whole);
}

#[test]
fn two_partners_at_one_step_are_a_fault_only_if_the_other_side_has_a_value_then() {
    let fixture = loaded(&[
        (r#"m{pod="a"}"#, &[1.0, GONE, 3.0]),
        (r#"build{pod="a", version="1"}"#, &[1.0, 1.0, 1.0]),
        (r#"build{pod="a", version="2"}"#, &[GONE, 1.0, 1.0]),
    ]);
    let text = "m * on (pod) group_left build";
    assert_eq!(fixture.range(text, ticks(1)), expect(&[(r#"{pod="a"}"#, &[(0, 1.0)])]));
    let message = failure(&fixture, &Query::range(text, ticks(2)));
    assert!(
        message.starts_with(r#"found duplicate series for the match group {pod="a"} on the right"#)
    );
    let message = failure(&fixture, &Query::range("build > on (pod) m", ticks(2)));
    assert!(message.contains("many-to-one matching must be explicit"), "{message}");
}

#[test]
fn ties_go_to_the_labels_that_sort_first_whatever_the_order_of_writing() {
    let fixture =
        loaded(&[(r#"m{a="3"}"#, &[1.0]), (r#"m{a="1"}"#, &[1.0]), (r#"m{a="2"}"#, &[1.0])]);
    for text in ["topk(1, m)", "bottomk(1, m)"] {
        assert_eq!(fixture.instant(text, tick(0)), expect(&[(r#"m{a="1"}"#, &[(0, 1.0)])]));
    }
}

#[test]
fn a_note_points_at_its_own_use_of_a_shared_selector() {
    let fixture = loaded(&[("m", &[1.0, 2.0])]);
    let answer = fixture.query(&Query::instant("m +\n  rate(m[1m]) * m", tick(1))).unwrap();
    let text = "PromQL info: metric might not be a counter, name does not end in _total/_sum/_count/_bucket";
    assert_eq!(answer.infos, [format!("{text}: \"m\" (2:8)")]);
}

#[test]
fn a_pinned_window_meets_a_parameter_that_varies() {
    let fixture = loaded(&[("m", &[10.0, 20.0, 30.0])]);
    let quantiles = fixture.range("quantile_over_time(time() / 20, m[1m] @ 20)", ticks(2));
    assert_eq!(quantiles, expect(&[("{}", &[(0, 10.0), (1, 20.0), (2, 30.0)])]));
    assert_eq!(fixture.range("predict_linear(m[1m] @ 20, 0)", ticks(2)), quantiles);
}
