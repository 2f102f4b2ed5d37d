//! Relabelling and restrictions. `compat senders relabel` holds the rules to a real Prometheus.

use promgrid::ingest::{FloatSample, Payload, Points, WriteSettings};
use promgrid::model::Restriction;
use promgrid::model::relabel::RelabelRule;
use serde_json::json;

use super::otlp::JSON;
use super::*;

fn rules(yaml: &str) -> Result<Vec<RelabelRule>, String> {
    promgrid::yaml::parse(yaml).map(Option::unwrap_or_default).map_err(|error| error.to_string())
}

fn relabel_by(db: &Fixture, yaml: &str) {
    let relabel = rules(yaml).unwrap();
    db.engine.ingester().configure(WriteSettings { relabel, ..Default::default() });
}

/// Writes one sample by each protocol in turn, at 1, 2 and 3 ms, and gives the statuses.
fn write_all_ways(db: &Fixture, series: &str, restriction: &Restriction) -> [bool; 3] {
    let (ingester, sent) = (db.engine.ingester(), labels(series));
    let remote = |version, time| {
        let request = request(version, &[(series, time, 1.0)]);
        ingester.remote_write_within(request.payload(), restriction).is_ok()
    };
    let attributes = sent.iter().filter(|(name, _)| *name != METRIC_NAME);
    let attributes =
        attributes.map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
    let point = json!({"timeUnixNano": 3e6, "asInt": 1, "attributes": Vec::from_iter(attributes)});
    let metrics = json!([{"name": sent.metric(), "gauge": {"dataPoints": [point]}}]);
    let body = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).to_string();
    let payload =
        Payload { content_type: Some(JSON), content_encoding: None, body: body.as_bytes() };
    [
        remote(Version::V1, 1),
        remote(Version::V2, 2),
        ingester.otlp_within(payload, restriction).status == 200,
    ]
}

/// Each series, with how many samples it has.
fn counts(db: &Fixture) -> Vec<(Labels, usize)> {
    stored(db).into_iter().map(|(labels, samples)| (labels, samples.times.len())).collect()
}

#[test]
fn the_same_bytes_are_another_series_under_another_restriction() {
    let db = Fixture::new();
    let team = |name| Restriction::default().with_label("team", name);
    for restriction in [Restriction::default(), team("a"), team("b"), team("a")] {
        assert_eq!(write_all_ways(&db, "m", &restriction), [true; 3]);
    }
    assert_eq!(counts(&db), ["m", r#"m{team="a"}"#, r#"m{team="b"}"#].map(|it| (labels(it), 3)));
    assert_eq!(write_all_ways(&db, r#"m{team="b"}"#, &team("b")), [true; 3]);
    assert_eq!(write_all_ways(&db, r#"m{team="b"}"#, &team("a")), [false; 3]);
    assert_eq!(metric(&db, r#"promgrid_ingest_rejected_samples_total{reason="forbidden"}"#), 3.0);
}

#[test]
fn a_restriction_is_checked_after_relabelling() {
    let db = Fixture::new();
    let shop =
        Restriction::default()
            .with_selector(&[Matcher::new("ns", MatchOp::Regex, "shop-.*").unwrap()]);
    relabel_by(
        &db,
        "[{source_labels: [to], regex: (.+), target_label: ns}, {action: labeldrop, regex: to|team}]",
    );
    assert_eq!(write_all_ways(&db, r#"m{ns="shop-1", to="bank"}"#, &shop), [false; 3]);
    assert_eq!(write_all_ways(&db, "m", &shop), [false; 3]);
    assert_eq!(write_all_ways(&db, r#"m{to="shop-2"}"#, &shop.with_label("team", "a")), [true; 3]);
    assert_eq!(counts(&db), [(labels(r#"m{ns="shop-2", team="a"}"#), 3)]);
}

#[test]
fn a_request_can_be_told_which_replica_it_is() {
    let db = Fixture::new();
    for (replica, time) in [("a", 0), ("a", 15_000), ("b", 7000)] {
        let restriction = Restriction::default().with_label("__replica__", replica);
        let request = request(Version::V1, &[("m", time, 1.0)]);
        db.engine.ingester().remote_write_within(request.payload(), &restriction).unwrap();
    }
    assert_eq!(lines(&db), ["m{} 1 @0", "m{} 1 @15000"]);
}

#[test]
fn a_reload_changes_the_labels_of_known_series() {
    let (db, anyone) = (Fixture::new(), Restriction::default());
    for yaml in [
        "[{action: drop, source_labels: [a], regex: x}]",
        "[{target_label: b, replacement: y}]",
        "",
    ] {
        relabel_by(&db, yaml);
        for _ in 0..2 {
            assert_eq!(write_all_ways(&db, r#"m{a="x"}"#, &anyone), [true; 3]);
        }
    }
    assert_eq!(counts(&db), [r#"m{a="x"}"#, r#"m{a="x", b="y"}"#].map(|it| (labels(it), 3)));
    assert_eq!(metric(&db, "promgrid_ingest_dropped_samples_total"), 6.0);
}

#[test]
fn what_is_dropped_counts_as_written_and_what_loses_its_name_is_refused() {
    let db = Fixture::new();
    relabel_by(
        &db,
        "[{action: drop, source_labels: [a], regex: x}, {action: labeldrop, regex: __name__}]",
    );
    assert_eq!(send(&db, &request(Version::V2, &[(r#"m{a="x"}"#, 1, 1.0)])).unwrap().samples, 1);
    let error = send(&db, &request(Version::V2, &[(r#"m{a="y"}"#, 1, 1.0)])).unwrap_err();
    assert!(error.to_string().contains("has no metric name"), "{error}");
}

#[test]
fn series_from_inside_the_process_are_relabelled_and_tell_conflicts_apart() {
    let db = Fixture::new();
    relabel_by(&db, "[{action: uppercase, source_labels: [a], target_label: a}]");
    let write = |value| {
        let floats = vec![FloatSample { time: Millis(1), start: Millis::ZERO, value }];
        db.engine
            .ingester()
            .write_series([(&labels(r#"m{a="x"}"#), &Points { floats, ..Points::default() })])
    };
    assert!(write(1.0).is_ok() && write(1.0).is_ok());
    assert!(matches!(write(2.0), Err(WriteError::Rejected { count: 1, conflicts: 1, .. })));
    assert_eq!(lines(&db), [r#"m{a="X"} 1 @1"#]);
}

#[test]
fn a_rule_that_prometheus_refuses_is_refused_with_its_cause() {
    for (rule, cause) in [
        ("action: rename", "unknown relabel action"),
        ("source_labels: [a]", "needs a target_label"),
        ("action: hashmod, target_label: a", "modulus"),
        ("action: lowercase, target_label: a, replacement: x", "takes no replacement"),
        ("action: keepequal, target_label: a, regex: x", "takes only source_labels"),
        ("action: labeldrop, source_labels: [a]", "takes only a regex"),
        ("action: keep, regex: '('", "missing closing"),
        ("action: keep, regexp: a", "regexp"),
    ] {
        let error = rules(&format!("- {{{rule}}}")).unwrap_err();
        assert!(error.contains(cause), "{rule}: {error}");
    }
    assert!(rules("- {action: Keep, regex: 200}\n- {target_label: a, replacement: }").is_ok());
}
