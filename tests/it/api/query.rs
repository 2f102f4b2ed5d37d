//! Queries, their parameters and their JSON. The expected bytes are Prometheus's.

use std::io::Read;

use promgrid::cli::client::When;
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Millis, Steps};
use serde_json::{Value, json};

use super::running::{Running, failure};
use crate::support::labels;

fn success(kind: &str, result: &str) -> String {
    format!(r#"{{"status":"success","data":{{"resultType":"{kind}","result":{result}}}}}"#)
}

#[test]
fn each_kind_of_value_is_written_byte_for_byte() {
    let server = Running::start(&[]);
    server.write(&[("m{i=b}", &[(1000, 1e-7), (2500, 1e21)]), ("m{i=a}", &[(2000, -0.0)])]);
    let (a, b) = (r#"{"metric":{"__name__":"m","i":"a"}"#, r#"{"metric":{"__name__":"m","i":"b"}"#);
    for (endpoint, form, kind, result) in [
        ("query", "query=1%2B1&time=4", "scalar", r#"[4,"2"]"#.into()),
        ("query", "query=1e-7&time=4.05", "scalar", r#"[4.05,"0.0000001"]"#.into()),
        ("query", "query='<a>'&time=4", "string", r#"[4,"\u003ca\u003e"]"#.into()),
        ("query", "query=none&time=4", "vector", "[]".into()),
        ("query", "query=m&time=1.05", "vector", format!(r#"[{b},"value":[1.050,"1e-07"]}}]"#)),
        (
            "query_range",
            "query=m&start=1&end=3&step=1.5",
            "matrix",
            format!(
                r#"[{a},"values":[[2.500,"-0"]]}},{b},"values":[[1,"1e-07"],[2.500,"1e+21"]]}}]"#
            ),
        ),
    ] {
        assert_eq!(server.ask(endpoint, form).text(), success(kind, &result), "{form}");
    }
}

#[test]
fn a_native_histogram_lists_its_buckets_that_are_not_empty() {
    let server = Running::start(&[]);
    let bucket = |index, count| Bucket { index, count };
    let value = Histogram {
        count: 6.0,
        sum: 2.5,
        zero_threshold: 0.001,
        zero_count: 1.0,
        positive: vec![bucket(1, 0.0), bucket(2, 3.0)],
        negative: vec![bucket(0, 2.0)],
        ..Histogram::default()
    };
    let histograms = vec![HistogramSample { time: Millis(1000), start: Millis::ZERO, value }];
    let mut request = Encoder::new(Version::V2);
    request.series(&labels("h"), &Points { histograms, ..Points::default() }, None);
    let written = server.send(&mut request).success().unwrap();
    assert_eq!(written.headers["x-prometheus-remote-write-histograms-written"], "1");

    let buckets = r#"[[1,"-1","-0.5","2"],[3,"-0.001","0.001","1"],[0,"2","4","3"]]"#;
    let point = format!(r#"[1,{{"count":"6","sum":"2.5","buckets":{buckets}}}]"#);
    let series = |points: String| format!(r#"[{{"metric":{{"__name__":"h"}},{points}}}]"#);
    assert_eq!(
        server.ask("query", "query=h&time=1").text(),
        success("vector", &series(format!(r#""histogram":{point}"#)))
    );
    assert_eq!(
        server.ask("query", "query=h[1m]&time=1").text(),
        success("matrix", &series(format!(r#""histograms":[{point}]"#)))
    );
}

#[test]
fn a_large_reply_is_whole_and_the_same_when_compressed() {
    let server = Running::start(&[]);
    let mut request = Encoder::new(Version::V1);
    for series in 0..300 {
        request.floats(
            &labels(&format!("m{{i={series:03}}}")),
            [(Millis(0), f64::from(series) / 7.0)],
        );
    }
    server.send(&mut request).success().unwrap();

    let steps = Steps::between(Millis(0), Millis(299_000), Millis(1000));
    let data = server.client.query("m", When::Range(steps), &[]).unwrap().data().unwrap();
    let expected = (0..300).flat_map(|series| [f64::from(series) / 7.0; 300]);
    assert!(data.floats().eq(expected));

    let request = "GET /api/v1/query_range?query=m&start=0&end=299&step=1";
    let (_, head, plain) = server.raw(request, &["Accept-Encoding: gzip;q=0"]);
    assert!(!head.contains("content-length") && !head.contains("gzip"), "{head}");
    let (_, head, compressed) = server.raw(request, &["Accept-Encoding: br, gzip"]);
    assert!(head.contains("content-encoding: gzip") && compressed.len() < plain.len() / 2);
    // This decoder checks the checksum, and stops after one member as browsers do.
    let mut inflated = Vec::new();
    flate2::read::GzDecoder::new(&compressed[..]).read_to_end(&mut inflated).unwrap();
    assert!(inflated == plain);
}

#[test]
fn the_url_and_the_form_are_merged_and_unknown_names_ignored() {
    let server = Running::start(&[]);
    let reply = server.ask("query?time=7&time=8&query=1&colour=red", "query=time()");
    assert_eq!(reply.text(), success("scalar", r#"[7,"7"]"#));
    let json = [("content-type", "application/json")];
    assert_eq!(server.client.post("/api/v1/query?query=1", &json, b"{}").unwrap().status, 400);
}

#[test]
fn bad_parameters_are_named() {
    let server = Running::start(&[]);
    let huge = format!("query={}", "1%2B".repeat(3_000_000));
    for (endpoint, form, cause) in [
        ("query", "", r#"invalid parameter "query""#),
        ("query", "query=sum(", r#"invalid parameter "query": 1:5: parse error"#),
        ("query", "query=1&time=soon", r#"cannot parse "soon" to a valid timestamp"#),
        ("query", "query=1&limit=-1", "limit must be non-negative"),
        ("query", "query=1&timeout=long", r#"invalid parameter "timeout""#),
        ("query", "query=1&accuracy=5", "0.01 or 1%, rank:0.01, total:0.01 or best-effort"),
        ("query", "query=1&confidence=0", r#"invalid parameter "confidence""#),
        ("query", "query=1&summaries=all", "ddsketch"),
        ("query", &huge, "larger than the limit"),
        ("query_range", "query=1&start=2&end=1&step=1", "must not be before start time"),
        ("query_range", "query=1&start=0&end=1&step=0.0001", "zero or negative"),
        ("query_range", "query=1&start=0&end=11001&step=1", "resolution of 11,000 points"),
        ("query_range", "query=1&start=-1e300&end=1e300&step=1", "resolution of 11,000 points"),
        ("query_range", "query=m[1m]&start=0&end=1&step=1", "range vector"),
    ] {
        let (kind, message) = failure(&server.ask(endpoint, form));
        assert!(kind == (400, "bad_data".into()) && message.contains(cause), "{kind:?} {message}");
    }
    assert_eq!(server.ask("query_range", "query=1&start=0&end=11000&step=1").status, 200);
}

#[test]
fn the_limits_on_a_query_follow_their_flags() {
    let server = Running::start(&["--query.max-length=20KB", "--query.max-operators=4000"]);
    let sum = |terms: usize| server.ask("query", &format!("query=m{}", "%2Bm".repeat(terms)));
    assert_eq!([sum(3990).status, sum(4010).status], [200, 400]);
    let padded = |spaces: usize| server.ask("query", &format!("query=m{}", "+".repeat(spaces)));
    assert_eq!([padded(20_000).status, padded(21_000).status], [200, 400]);
}

#[test]
fn a_query_that_cannot_be_evaluated_is_a_422() {
    let server = Running::start(&["--query.max-memory=64KB"]);
    server.write(&[("m{i=a}", &[(0, 1.0)]), ("m{i=b}", &[(0, 2.0)])]);
    for (endpoint, form, cause) in [
        ("query", "query=m/on()m&time=0", "many-to-many"),
        ("query_range", "query=m&start=0&end=110&step=0.01", "--query.max-memory"),
    ] {
        let (kind, message) = failure(&server.ask(endpoint, form));
        assert!(kind == (422, "execution".into()) && message.contains(cause), "{message}");
    }
    assert_eq!(server.metric("promgrid_query_memory_bytes"), 0.0);
}

#[test]
fn limit_lookback_and_stats_are_honoured() {
    let server = Running::start(&[]);
    server.write(&[("m{i=a}", &[(0, 1.0)]), ("m{i=b}", &[(0, 2.0)])]);
    let ask =
        |more: &str| -> Value { server.ask("query", &format!("query=m&{more}")).json().unwrap() };
    let count = |reply: &Value| reply["data"]["result"].as_array().unwrap().len();
    assert_eq!([count(&ask("time=400")), count(&ask("time=400&lookback_delta=7m"))], [0, 2]);
    let limited = ask("time=0&limit=1");
    assert_eq!(
        (count(&limited), &limited["warnings"][0]),
        (1, &json!("results truncated due to limit"))
    );
    assert_eq!(ask("time=0&limit=2").get("warnings"), None);
    assert_eq!(ask("time=0&stats=all")["data"]["stats"]["samples"]["totalQueryableSamples"], 2);
}

#[test]
fn accuracy_is_reported_only_when_asked_for_and_alerts_are_exact() {
    let server = Running::start(&[]);
    server.write(&[("m", &[(0, 1.0)])]);
    let requested = |parameters: &str, headers: &[&str]| {
        let request = format!("GET /api/v1/query?time=0&query=m{parameters}");
        let reply: Value = serde_json::from_slice(&server.raw(&request, headers).2).unwrap();
        reply.get("accuracy").map(|key| key["requested"].as_str().unwrap().to_owned())
    };
    assert_eq!(requested("", &[]), None);
    assert_eq!(requested("&accuracy=1%25", &[]).unwrap(), "0.01");
    assert_eq!(requested("%23accuracy=0.02&accuracy=0.01", &[]).unwrap(), "0.02");
    assert_eq!(requested("%23accuracy=0.02&summaries=off", &[]).unwrap(), "exact");
    assert_eq!(requested("&accuracy=0.01", &["FromAlert: true"]).unwrap(), "exact");
    let key =
        r#","accuracy":{"requested":"exact","bound":0,"confidence":1,"summarised":0,"kinds":[]}}"#;
    assert!(server.ask("query", "query=m&time=0&summaries=off").text().ends_with(key));
}

#[test]
fn every_route_moves_under_a_prefix() {
    let server = Running::start(&["--web.external-url=https://metrics.example/grid/"]);
    assert_eq!(server.raw("GET /grid/api/v1/query?query=1", &[]).0, 200);
    assert_eq!(server.raw("GET /grid/", &[]).0, 200);
    assert_eq!(server.raw("GET /api/v1/query?query=1", &[]).0, 404);
    for path in ["GET /", "GET /grid"] {
        assert!(server.raw(path, &[]).1.contains("location: /grid/\r\n"));
    }
}
