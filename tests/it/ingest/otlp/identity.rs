//! Streams that OpenTelemetry tells apart get series of their own.

use super::*;

fn gauge(seconds: i64, value: f64) -> Value {
    let point = json!({"timeUnixNano": nanoseconds(Millis::seconds(seconds)), "asDouble": value});
    json!([{"name": "m", "gauge": {"dataPoints": [point]}}])
}

fn send(db: &Fixture, resource: &str, scope: &str, seconds: i64, value: f64) {
    assert_eq!(export_all(db, [source(resource, scope, gauge(seconds, value))]), (200, json!({})));
}

/// The series of `m` with their values, such as `{a="1"} 1 2`.
fn series(db: &Fixture) -> Vec<String> {
    let all = stored(db).into_iter().filter(|(labels, _)| labels.metric() == "m");
    let line = |(labels, samples): (Labels, Samples)| {
        let values = Vec::from_iter(samples.values.iter().map(f64::to_string)).join(" ");
        format!("{} {values}", Labels::from_sorted(labels.iter().skip(1)))
    };
    all.map(line).collect()
}

#[test]
fn pods_that_are_known_only_by_their_resource_get_labels_that_name_them() {
    let db = Fixture::new();
    let pod = |n| {
        source(&format!("k8s.namespace.name=shop k8s.pod.name=p{n}"), "kubelet", gauge(1, n as f64))
    };
    assert_eq!(export_all(&db, [1, 2, 3].map(pod)), (200, json!({})));
    let expected =
        [1, 2, 3].map(|n| format!(r#"{{k8s_namespace_name="shop", k8s_pod_name="p{n}"}} {n}"#));
    assert_eq!(series(&db), expected);
}

#[test]
fn hosts_tell_a_service_apart_only_where_it_has_no_instance() {
    let db = Fixture::new();
    send(&db, "service.name=s host.name=a os.type=linux", "", 1, 1.0);
    send(&db, "service.name=s host.name=b os.type=linux", "", 2, 2.0);
    send(&db, "service.name=s host.name=c service.instance.id=i", "", 3, 3.0);
    let expected = [
        r#"{host_name="a", job="s"} 1"#,
        r#"{host_name="b", job="s"} 2"#,
        r#"{instance="i", job="s"} 3"#,
    ];
    assert_eq!(series(&db), expected);
}

#[test]
fn the_first_scope_keeps_its_labels_across_crashes_and_flushes() {
    let (mut db, _, clock) = controlled();
    send(&db, "service.instance.id=i", "first@1", 10, 5.0);
    for (seconds, is_swept) in [(20, false), (30, true)] {
        if is_swept {
            wait(&db, &clock, 600);
            db.engine.store().flush().unwrap();
        }
        db = db.restart();
        send(&db, "service.instance.id=i", "second@1", seconds, 9.0);
        send(&db, "service.instance.id=i", "first@1", seconds, 5.0);
    }
    let expected = [r#"{instance="i"} 5 5 5"#, r#"{instance="i", otel_scope_name="second"} 9 9"#];
    assert_eq!(series(&db), expected);
    assert_eq!(db.instant("sum(m)", Millis::seconds(30))[&labels("")][0].1, 14.0);
}

#[test]
fn scopes_whose_points_differ_anyway_get_no_labels() {
    let db = Fixture::new();
    for scope in ["a", "b"] {
        let mut metrics = gauge(1, 1.0);
        metrics[0]["gauge"]["dataPoints"][0]["attributes"] = attributes(&format!("lib={scope}"));
        export_all(&db, [source("", scope, metrics)]);
    }
    assert_eq!(series(&db), [r#"{lib="a"} 1"#, r#"{lib="b"} 1"#]);
}

#[test]
fn later_streams_add_what_differs_or_else_a_hash() {
    let db = Fixture::new();
    for (value, resource) in ["x=1 y=1", "y=1 x=2", "x=2", "y=1", "y=1 x=1"].into_iter().enumerate()
    {
        send(&db, resource, "", value as i64 + 1, value as f64);
    }
    let all = series(&db);
    assert_eq!((all.len(), &*all[0]), (4, "{} 0 4"));
    assert!(all.contains(&r#"{x="2"} 1"#.into()));
    assert!(
        all.iter().any(|it| it.starts_with("{otel_stream_id=") && it.ends_with(r#", x="2"} 2"#))
    );
    assert_eq!(metric(&db, "promgrid_ingest_otlp_collisions_total"), 3.0);
}

#[test]
fn the_labels_of_a_stream_that_has_ended_pass_to_the_next() {
    let db = Fixture::new();
    send(&db, "service.instance.id=i service.version=1", "", 1, 1.0);
    send(&db, "service.instance.id=i service.version=2", "", 400, 2.0);
    let db = db.restart();
    send(&db, "service.instance.id=i service.version=1", "", 2000, 1.0);
    send(&db, "service.instance.id=i service.version=2", "", 2001, 2.0);
    assert_eq!(
        series(&db),
        [r#"{instance="i"} 1 2 2"#, r#"{instance="i", service_version="1"} 1"#]
    );
}

#[test]
fn promoted_attributes_become_labels_unless_a_point_has_its_own() {
    let db = Fixture::new();
    let otlp =
        OtlpOptions { promote_resource_attributes: vec!["k8s.cluster.name".into(), "env".into()] };
    db.engine.ingester().configure(WriteSettings { otlp, ..Default::default() });
    let mut metrics = gauge(1, 1.0);
    metrics[0]["gauge"]["dataPoints"][0]["attributes"] = attributes("env=own");
    export_all(
        &db,
        [source("service.instance.id=i k8s.cluster.name=c env=prod os=x", "", metrics)],
    );
    assert_eq!(series(&db), [r#"{env="own", instance="i", k8s_cluster_name="c"} 1"#]);
}

#[test]
fn a_stream_that_the_series_limit_refuses_claims_nothing() {
    let db = Fixture::with(|options| options.store.max_active_series = Some(1));
    send(&db, "host.name=a", "", 1, 1.0);
    for scope in ["x", "y"] {
        assert_eq!(export_all(&db, [source("host.name=b", scope, gauge(1, 1.0))]).0, 400);
    }
    assert_eq!(metric(&db, "promgrid_ingest_otlp_collisions_total"), 0.0);
}
