use promgrid::exec::ExecError;
use promgrid::model::{Budget, Cancel, Millis, STALE_MARKER};
use promgrid::profile::{self, Request, Thresholds};
use promgrid::promql::parse_selector;
use serde_json::{Value, json};

use super::{profile_request, run_profile};
use crate::support::Fixture;

/// As a client reads it.
fn profile(fixture: &Fixture, request: &Request) -> Value {
    serde_json::from_str(&serde_json::to_string(&run_profile(fixture, request)).unwrap()).unwrap()
}

fn write(fixture: &Fixture, series: &str, values: impl IntoIterator<Item = f64>) {
    fixture.write(series, (1..).map(Millis::seconds).zip(values));
}

/// Each as `kind group`, where the group is the value of the label `g`.
fn findings(data: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let describe =
        |finding: &Value| format!("{} {}", text(&finding["kind"]), text(&finding["labels"]["g"]));
    data["findings"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_small_profile_is_exact() {
    let fixture = Fixture::new();
    write(&fixture, "m{g=\"a\"}", [2.0, 4.0, 4.0, STALE_MARKER, 4.0]);
    write(&fixture, "m{g=\"b\"}", [5.0, 5.0, 7.0, 9.0]);
    let mut request = profile_request("m", &["g"]);
    request.selectors.push(parse_selector("{g='b'}").unwrap());
    let data = profile(&fixture, &request);
    let figures = ["count", "sum", "mean", "stddev", "min", "max", "distinct", "distinct_error"];
    let found = figures.map(|name| data["total"][name].as_f64().unwrap());
    assert_eq!(found, [8.0, 40.0, 5.0, 2.0, 2.0, 9.0, 5.0, 0.0]);
    assert_eq!(data["total"]["quantiles"]["0.5"], 4.5);
    assert_eq!(data["total"]["frequent"][0], json!({"value": 4.0, "count": 3, "error": 0}));
    assert_eq!(
        (&data["groups"][1]["labels"], &data["groups"][1]["sum"]),
        (&json!({"g": "b"}), &json!(26.0))
    );
    // The mean of b is 3 above that of a, whose deviation is 0.87. That of b is 1.66.
    assert_eq!(
        (&data["overflow"]["count"], findings(&data)),
        (&json!(0), vec!["outlier b".into()])
    );
}

#[test]
fn a_large_profile_keeps_its_error_bars() {
    let fixture = Fixture::new();
    for series in 0..4 {
        let value =
            |index: i32| if index % 2 == 0 { -0.0 } else { f64::from(series * 5000 + index) };
        write(&fixture, &format!("m{{s=\"{series}\"}}"), (0..5000).map(value));
    }
    let total = &profile(&fixture, &profile_request("m", &[]))["total"];
    let number = |value: &Value| value.as_f64().unwrap();
    assert!((number(&total["distinct"]) - 10_001.0).abs() <= number(&total["distinct_error"]));
    let top = &total["frequent"][0];
    assert!(
        top["value"] == 0.0
            && (0.0..=number(&top["error"])).contains(&(10_000.0 - number(&top["count"])))
    );
    assert!(
        (number(&total["quantiles"]["0.9"]) - 16_000.0).abs() < 200.0
            && total["quantiles_error"].is_null()
    );
}

#[test]
fn groups_past_the_cap_are_pooled_and_the_largest_are_listed() {
    let fixture = Fixture::new();
    for (index, group) in "abbcdddee".chars().enumerate() {
        write(&fixture, &format!("m{{g=\"{group}\", i=\"{index}\"}}"), [1.0]);
    }
    let data = profile(&fixture, &Request { max_groups: 2, ..profile_request("m", &["g"]) });
    let groups = data["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| json!([group["labels"]["g"], group["count"]]));
    assert_eq!(Value::from_iter(groups), json!([["b", 2], ["d", 3]]));
    assert_eq!(
        [&data["overflow"]["count"], &data["overflow_groups"], &data["total"]["count"]],
        [4, 3, 9]
    );
}

#[test]
fn of_200_groups_with_negative_medians_among_them_the_one_at_another_scale_is_found() {
    let fixture = Fixture::new();
    for group in 0..200 {
        let scale = if group == 100 {
            1000.0
        } else if group % 3 == 0 {
            -1.0
        } else {
            1.0
        };
        write(
            &fixture,
            &format!("m{{g=\"{group}\"}}"),
            (10..30).map(|value| scale * f64::from(value)),
        );
    }
    let data = profile(&fixture, &profile_request("m", &["g"]));
    assert_eq!(findings(&data), ["scale_drift 100", "outlier 100"]);
}

#[test]
fn findings_hold_from_their_thresholds_on_and_come_in_a_stable_order() {
    let fixture = Fixture::new();
    write(&fixture, "m{g=\"usual\"}", (1..100).map(|index| f64::from(index % 3 + 9)));
    write(&fixture, "m{g=\"flat\"}", [1.0, 1.0]);
    write(&fixture, "m{g=\"mostly\"}", [10.0; 9].into_iter().chain([11.0]));
    write(&fixture, "m{g=\"single\"}", [10.0]);
    let mut request = profile_request("m", &["g"]);
    let flat = ["scale_drift flat", "outlier flat", "concentration flat", "constant flat"];
    let expected = [&flat[..], &["concentration mostly", "concentration single"]].concat();
    assert_eq!(findings(&profile(&fixture, &request)), expected);
    request.thresholds = Thresholds { scale_drift: 10.1, outlier: 100.0, concentration: 0.91 };
    assert_eq!(
        findings(&profile(&fixture, &request)),
        ["concentration flat", "constant flat", "concentration single"]
    );
    let refusal = Thresholds { concentration: 90.0, ..Thresholds::default() }.check().unwrap_err();
    assert_eq!(refusal.to_string(), "concentration must be above 0 and at most 1, but is 90");
}

/// Those of one kind, each as its group and the figure `name`.
fn found(data: &Value, kind: &str, name: &str) -> Value {
    let all = data["findings"].as_array().unwrap().iter();
    let own = all.filter(|finding| finding["kind"] == kind);
    own.map(|finding| json!([finding["labels"]["g"], finding[name]])).collect()
}

#[test]
fn a_group_that_holds_most_values_is_not_compared_with_itself() {
    let fixture = Fixture::new();
    write(&fixture, "m{g=\"stable\"}", [0.05; 600]);
    write(&fixture, "m{g=\"canary\"}", [5.0; 700]);
    let data = profile(&fixture, &profile_request("m", &["g"]));
    assert_eq!(
        found(&data, "scale_drift", "rest_median"),
        json!([["canary", 0.05], ["stable", 5.0]])
    );
}

#[test]
fn one_slow_node_of_eight_is_an_outlier_whatever_is_not_finite() {
    let fixture = Fixture::new();
    for node in 0..8 {
        let scale = if node == 3 { 8.0 } else { 1.0 };
        let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY].into_iter().take(node % 4);
        let values = [scale].into_iter().chain(odd).chain([3.0 * scale]);
        write(&fixture, &format!("m{{g=\"{node}\"}}"), values);
    }
    // The rest is 1 and 3, as often each: a mean of 2 and a deviation of 1. Node 3's mean is 16.
    let data = profile(&fixture, &profile_request("m", &["g"]));
    assert_eq!(found(&data, "outlier", "z_score"), json!([["3", 14.0]]));
}

#[test]
fn the_rest_holds_the_pooled_groups_and_loses_no_digits_to_a_huge_one() {
    let fixture = Fixture::new();
    write(&fixture, "m{g=\"a\"}", [1e18]);
    (1..=100).for_each(|g| write(&fixture, &format!("m{{g=\"b{g}\"}}"), [f64::from(g)]));
    write(&fixture, "m{g=\"c\"}", [50.5, 50.5]);
    for max_groups in [1, 40, 200] {
        let data = profile(&fixture, &Request { max_groups, ..profile_request("m", &["g"]) });
        assert_eq!(found(&data, "scale_drift", "rest_median")[0], json!(["a", 50.5]));
        let mean = found(&data, "outlier", "rest_mean")[0][1].as_f64().unwrap();
        assert!((mean - 50.5).abs() < 1e-9, "{mean}");
    }
}

#[test]
fn what_is_undefined_or_not_finite_is_null() {
    let fixture = Fixture::new();
    write(&fixture, "huge", [1e308, 1e308]);
    write(&fixture, "broken", [f64::NAN, f64::INFINITY, -f64::NAN]);
    let figures = |metric| {
        let total = &profile(&fixture, &profile_request(metric, &[]))["total"];
        let names = ["count", "sum", "mean", "stddev", "max", "distinct", "not_finite"];
        Value::from_iter(
            names
                .map(|name| total[name].clone())
                .into_iter()
                .chain([total["quantiles"]["0.5"].clone()]),
        )
    };
    assert_eq!(figures("huge"), json!([2, null, 1e308, 0.0, 1e308, 1, 0, 1e308]));
    assert_eq!(figures("broken"), json!([3, null, null, null, null, 2, 3, null]));
    assert_eq!(figures("nothing"), json!([0, 0.0, null, null, null, 0, 0, null]));
}

#[test]
fn text_is_compared_whole_measured_in_characters_and_cut_only_for_display() {
    let (fixture, long) = (Fixture::new(), "é".repeat(300));
    for (index, path) in
        [format!("{long}a"), format!("{long}b"), "zü".into(), "zü".into(), "".into()]
            .iter()
            .enumerate()
    {
        write(&fixture, &format!("m{{path=\"{path}\", i=\"{index}\"}}"), [1.0, 2.0]);
    }
    let of_label = |name: &str| {
        profile(&fixture, &Request { label: Some(name.into()), ..profile_request("m", &[]) })
    };
    let total = &of_label("path")["total"];
    assert_eq!(
        ["count", "distinct", "min_length", "max_length"].map(|name| &total[name]),
        [4, 3, 2, 301]
    );
    assert_eq!([&total["min_text"], &total["max_text"]], ["zü", &format!("{}…", "é".repeat(256))]);
    assert_eq!(total["frequent"][0], json!({"value": "zü", "count": 2, "error": 0}));
    assert!(total.get("mean").is_none());
    let absent = &of_label("absent")["total"];
    assert_eq!([&absent["count"], &absent["min_text"]], [&json!(0), &Value::Null]);
}

#[test]
fn a_profile_can_be_cancelled_or_refused_and_then_holds_no_memory() {
    let (fixture, cancel) = (Fixture::new(), Cancel::default());
    write(&fixture, "m{g=\"a\"}", [1.0]);
    let run = |budget| {
        profile::run(&profile_request("m", &["g"]), fixture.engine.store(), budget, &cancel).err()
    };
    let (small, large) = (Budget::new(100), Budget::new(1 << 20));
    assert!(matches!(run(&small), Some(ExecError::OverBudget(_))));
    cancel.cancel();
    assert!(matches!(run(&large), Some(ExecError::Interrupted(_))));
    assert_eq!(small.used() + large.used(), 0);
}
