//! OTLP. Expected series are those that the receiver of Prometheus 3.9 makes of the same requests.

mod deltas;
mod identity;

use std::io::Read;

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use promgrid::ingest::{OtlpOptions, OtlpReply, Payload, WriteSettings};
use promgrid::model::{Metadata, MetricKind};
use prost::Message;
use serde_json::{Value, json};

use super::*;

pub const EVERY_TYPE: &str = include_str!("every_type.json");
pub const JSON: &str = "application/json; charset=utf-8";
pub const PROTOBUF: &str = "application/x-protobuf";

pub fn as_protobuf(json: &str) -> Vec<u8> {
    serde_json::from_str::<ExportMetricsServiceRequest>(json).unwrap().encode_to_vec()
}

pub fn export(db: &Fixture, content_type: &str, body: &[u8]) -> OtlpReply {
    let payload = Payload { content_type: Some(content_type), content_encoding: None, body };
    db.engine.ingester().otlp(payload)
}

fn with_metrics(metrics: Value) -> String {
    json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).to_string()
}

fn sum(name: &str, temporality: u8) -> Value {
    let point = json!({"timeUnixNano": "5000000", "asDouble": 1.0});
    json!({"name": name, "sum": {"aggregationTemporality": temporality, "dataPoints": [point]}})
}

/// Attributes written as `a=1 b=2`.
fn attributes(text: &str) -> Value {
    let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.map(|(key, value)| json!({"key": key, "value": {"stringValue": value}})).collect()
}

/// The metrics of one resource and one scope.
fn source(resource: &str, scope: &str, metrics: Value) -> Value {
    let (name, version) = scope.split_once('@').unwrap_or((scope, ""));
    let scope = json!({"scope": {"name": name, "version": version}, "metrics": metrics});
    json!({"resource": {"attributes": attributes(resource)}, "scopeMetrics": [scope]})
}

/// The status, and the body.
fn export_all(db: &Fixture, sources: impl IntoIterator<Item = Value>) -> (u16, Value) {
    let request = json!({"resourceMetrics": Vec::from_iter(sources)});
    let reply = export(db, JSON, request.to_string().as_bytes());
    (reply.status, serde_json::from_slice(&reply.body).unwrap())
}

fn nanoseconds(time: Millis) -> i64 {
    time.0 * 1_000_000
}

fn assert_holds_every_type(db: &Fixture) {
    let target = r#"instance="i1", job="shop/cart""#;
    let expected = [
        r#"cpu_utilization_ratio{a_b="1;2", @, key_2nd="true", list="[\"s\",2]", map="{\"y\":2,\"z\":\"1\"}", n="-3", raw="AQI=", x="1e-7"} 0.25"#,
        r#"gc_pause_seconds{@, quantile="0"} 0.125"#,
        r#"gc_pause_seconds{@, quantile="0.99"} 1.5"#,
        "gc_pause_seconds_count{@} 4",
        "gc_pause_seconds_sum{@} 2",
        r#"http_duration_seconds_bucket{@, le="+Inf"} 6"#,
        r#"http_duration_seconds_bucket{@, le="0.5"} 1"#,
        r#"http_duration_seconds_bucket{@, le="1"} 3"#,
        "http_duration_seconds_count{@} 6",
        "http_duration_seconds_sum{@} 9.5",
        "net_io_bytes_total{@} 42",
        "queue_length{@} -2",
        r#"queue_length{@, queue="gone"} NaN"#,
        r#"target_info{host_name="h", @} 1"#,
    ];
    assert_eq!(lines(db), expected.map(|line| line.replace('@', target) + " @1700000000123"));

    let native =
        &stored(db)[&labels(&format!("db_duration_milliseconds{{{target}}}"))].histograms[0];
    let buckets = native.value.positive.iter().chain(&native.value.negative);
    // OpenTelemetry's -1, 0 and 1 at scale 9 are Prometheus's 0, 1 and 2, and 0, 1 and 1 at 8.
    assert_eq!(
        Vec::from_iter(buckets.map(|it| (it.index, it.count))),
        [(0, 1.0), (1, 5.0), (3, 4.0)]
    );
    assert_eq!((native.start, native.value.zero_count), (Millis(1_699_999_000_000), 1.0));

    let exemplars = db.engine.store().exemplars(&[everything()], TimeRange::ALL).unwrap();
    assert_eq!(Vec::from_iter(exemplars.iter().map(|(series, _)| series.get("le"))), ["1", ""]);
    let ids =
        r#"{span_id="a1a2a3a4a5a6a7a8", trace_id="0102030405060708090a0b0c0d0e0f10", user="ann"}"#;
    assert_eq!(exemplars[0].1[0].labels, labels(ids));
    let counter = Metadata { kind: MetricKind::Counter, help: "".into(), unit: "bytes".into() };
    assert_eq!(db.engine.store().metadata(None)["net_io_bytes_total"], [counter]);
}

#[test]
fn every_type_is_translated_from_json() {
    let db = Fixture::new();
    for _ in 0..2 {
        let reply = export(&db, JSON, EVERY_TYPE.as_bytes());
        assert_eq!(
            (reply.status, reply.content_type, &*reply.body),
            (200, "application/json", &b"{}"[..])
        );
        assert_holds_every_type(&db);
    }
}

#[test]
fn every_type_is_translated_from_gzipped_protobuf() {
    let (db, mut body) = (Fixture::new(), Vec::new());
    let message = as_protobuf(EVERY_TYPE);
    flate2::read::GzEncoder::new(&*message, Default::default()).read_to_end(&mut body).unwrap();
    let payload =
        Payload { content_type: Some(PROTOBUF), content_encoding: Some("gzip"), body: &body };
    let reply = db.engine.ingester().otlp(payload);
    assert_eq!((reply.status, reply.content_type, reply.body), (200, PROTOBUF, vec![]));
    assert_holds_every_type(&db);
}

#[test]
fn json_may_spell_names_and_numbers_in_any_way_that_protobuf_allows() {
    let db = Fixture::new();
    let points = json!([
        {"time_unix_nano": 1_000_000, "as_int": "7", "attributes": null, "unknown": [{}]},
        {"timeUnixNano": 2e6, "asDouble": "-Infinity"},
        {"timeUnixNano": "3000000", "asDouble": 3},
    ]);
    let data = json!({"aggregationTemporality": "AGGREGATION_TEMPORALITY_CUMULATIVE", "dataPoints": points});
    assert_eq!(
        export(&db, JSON, with_metrics(json!([{"name": "m", "sum": data}])).as_bytes()).status,
        200
    );
    assert_eq!(lines(&db), ["m{} 7 @1", "m{} -inf @2", "m{} 3 @3"]);
}

#[test]
fn unspecified_temporality_is_a_partial_success_or_alone_a_failure() {
    let db = Fixture::new();
    let reply =
        export(&db, PROTOBUF, &as_protobuf(&with_metrics(json!([sum("d", 0), sum("c", 2)]))));
    let partial =
        ExportMetricsServiceResponse::decode(&*reply.body).unwrap().partial_success.unwrap();
    assert_eq!((reply.status, partial.rejected_data_points), (200, 1));
    assert!(partial.error_message.starts_with(r#"metric "d" has neither"#), "{partial:?}");

    let reply = export(&db, JSON, with_metrics(json!([sum("d", 0)])).as_bytes());
    let status: Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!((reply.status, &status["code"]), (400, &json!(3)));
    assert_eq!(lines(&db), ["c{} 1 @5"]);
}

#[test]
fn an_unreadable_export_stores_nothing_and_names_the_cause() {
    let db = Fixture::new();
    let bad_point = json!({"name": "m", "gauge": {"dataPoints": [{"asInt": "seven"}]}});
    for (content_type, body, status, cause) in [
        (JSON, with_metrics(json!([sum("c", 2), bad_point])), 400, "asInt"),
        (JSON, format!(r#"{{"resourceMetrics":{}"#, "[".repeat(10_000)), 400, "recursion"),
        (PROTOBUF, "\n\x7f".into(), 400, "past the end"),
        ("text/plain", String::new(), 415, "Content-Type"),
    ] {
        let reply = export(&db, content_type, body.as_bytes());
        let text = String::from_utf8_lossy(&reply.body);
        assert!(reply.status == status && text.contains(cause), "{}: {text}", reply.status);
    }
    assert!(stored(&db).is_empty());
}

#[test]
fn target_info_covers_the_time_between_points_unless_they_are_strays() {
    for (last, expected) in [(400, vec![1, 151, 301, 400]), (1_700_000_000, vec![1, 1_700_000_000])]
    {
        let db = Fixture::new();
        let points = [1, last].map(|seconds: i64| json!({"timeUnixNano": seconds * 1_000_000_000}));
        let attributes =
            ["service.name", "os"].map(|key| json!({"key": key, "value": {"stringValue": "x"}}));
        let metrics = json!([{"name": "m", "gauge": {"dataPoints": points}}]);
        let resource =
            json!({"resource": {"attributes": attributes}, "scopeMetrics": [{"metrics": metrics}]});
        export(&db, JSON, json!({"resourceMetrics": [resource]}).to_string().as_bytes());
        let times = &stored(&db)[&labels(r#"target_info{job="x", os="x"}"#)].times;
        assert_eq!(*times, Vec::from_iter(expected.into_iter().map(Millis::seconds)));
    }
}

#[test]
fn an_exponential_histogram_keeps_its_zero_threshold() {
    let (db, point) = (Fixture::new(), r#""zeroCount": "1","#);
    let payload = EVERY_TYPE.replace(point, &format!(r#"{point} "zeroThreshold": 0.02,"#));
    assert_eq!(export(&db, JSON, payload.as_bytes()).status, 200);
    let histograms = stored(&db).into_values().flat_map(|samples| samples.histograms);
    assert_eq!(Vec::from_iter(histograms.map(|sample| sample.value.zero_threshold)), [0.02]);
}

#[test]
fn a_refused_point_counts_once_whatever_its_series() {
    let (now, ahead) = (Millis::now(), Millis::now() + Millis::hours(3));
    for (bad, cause) in [(nanoseconds(ahead), "ahead"), (0, "no time")] {
        let db = Fixture::new();
        let point = |time| json!({"timeUnixNano": time, "count": 1, "bucketCounts": [1, 0], "explicitBounds": [1]});
        let data = json!({"aggregationTemporality": 2, "dataPoints": [point(nanoseconds(now)), point(bad)]});
        let metrics = json!([{"name": "h", "histogram": data}]);
        let (status, body) = export_all(&db, [source("service.name=s os=x", "", metrics)]);
        let partial = &body["partialSuccess"];
        assert_eq!((status, &partial["rejectedDataPoints"]), (200, &json!("1")));
        assert!(partial["errorMessage"].as_str().unwrap().contains(cause), "{partial}");
        assert!(stored(&db).len() == 4 && stored(&db).values().all(|it| it.times == [now]));
    }
}

#[test]
fn a_point_that_the_store_refuses_counts_once_too() {
    let db = Fixture::new();
    let export = |counts: [u8; 2]| {
        let point = |at: usize| {
            json!({"timeUnixNano": 1e9, "attributes": attributes(&format!("n={at}")),
            "count": counts[at], "bucketCounts": [counts[at], 0], "explicitBounds": [1]})
        };
        let data = json!({"aggregationTemporality": 2, "dataPoints": [point(0), point(1)]});
        export_all(&db, [source("", "", json!([{"name": "h", "histogram": data}]))]).1
    };
    assert_eq!(export([1, 1]), json!({}));
    assert_eq!(export([1, 2])["partialSuccess"]["rejectedDataPoints"], "1");
}

#[test]
fn a_message_past_the_limit_is_too_large_in_the_format_of_the_request() {
    let db = Fixture::with(|options| options.ingest.limits.request_bytes = 100);
    let reply = export(&db, JSON, EVERY_TYPE.as_bytes());
    let status: Value = serde_json::from_slice(&reply.body).unwrap();
    assert_eq!((reply.status, &status["code"], reply.retry_after), (413, &json!(8), None));
}

#[test]
fn with_an_instance_and_no_collision_the_series_are_prometheuss() {
    let db = Fixture::new();
    let promote_resource_attributes = vec!["k8s.cluster.name".into(), "zone".into()];
    let otlp = OtlpOptions { promote_resource_attributes };
    db.engine.ingester().configure(WriteSettings { otlp, ..Default::default() });
    assert_eq!(export(&db, JSON, include_bytes!("otlp/conventions.json")).body, b"{}");
    let mut found = lines(&db);
    for (labels, samples) in stored(&db) {
        let series = format!("{}{}", labels.metric(), Labels::from_sorted(labels.iter().skip(1)));
        found.extend(
            samples.histograms.iter().map(|it| format!("{series} {} @{}", it.value, it.time.0)),
        );
    }
    found.sort();
    assert_eq!(found, Vec::from_iter(include_str!("otlp/conventions.txt").lines()));
}
