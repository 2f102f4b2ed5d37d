//! Labels, series, metadata, exemplars, status and the admin API.

use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::{Exemplar, Metadata, MetricKind, Millis};
use serde_json::{Value, json};

use super::running::{Running, failure};
use crate::support::labels;

const DAY: i64 = 86_400_000;

fn with_three_series(flags: &[&str]) -> Running {
    let server = Running::start(flags);
    server.write(&[
        ("up{job=a, zone=old}", &[(0, 1.0)]),
        ("up{job=b, http.code=200}", &[(DAY, 1.0)]),
        ("load{job=c}", &[(DAY, 2.0)]),
    ]);
    server
}

#[test]
fn labels_and_series_follow_selectors_time_and_limit() {
    let server = with_three_series(&[]);
    assert_eq!(server.data("labels", &[]), json!(["__name__", "http.code", "job", "zone"]));
    assert_eq!(server.data("labels", &[("match[]", "load")]), json!(["__name__", "job"]));
    assert_eq!(server.data("label/job/values", &[("start", "80000")]), json!(["b", "c"]));
    assert_eq!(server.data("label/U__http_2e_code/values", &[]), json!(["200"]));
    assert_eq!(server.data("label/none/values", &[]), json!([]));
    assert_eq!(
        server.data("series", &[("match[]", "{job=~'b|c'}"), ("match[]", "load")]),
        json!([{"__name__": "load", "job": "c"}, {"__name__": "up", "http.code": "200", "job": "b"}])
    );
    for endpoint in ["labels", "label/job/values", "series"] {
        let reply: Value = server.ask(endpoint, "match[]=up&limit=1").json().unwrap();
        assert_eq!(reply["data"].as_array().unwrap().len(), 1);
        assert_eq!(reply["warnings"], json!(["results truncated due to limit"]));
        assert_eq!(server.ask(endpoint, "match[]={job=''}").status, 400);
    }
    assert_eq!(failure(&server.ask("series", "")).1, "no match[] parameter provided");
    let status = server.data("status/tsdb", &[("limit", "1")]);
    assert_eq!(status["seriesCountByMetricName"], json!([{"name": "up", "value": 2}]));
}

#[test]
fn metadata_and_exemplars_come_back() {
    let server = with_three_series(&[]);
    let exemplars =
        vec![Exemplar { labels: labels("{trace=t}"), time: Millis(DAY + 50), value: 0.5 }];
    let about = Metadata { kind: MetricKind::Gauge, help: "Load.".into(), unit: String::new() };
    let mut request = Encoder::new(Version::V1);
    request.series(
        &labels("load{job=c}"),
        &Points { exemplars, ..Points::default() },
        Some(&about),
    );
    request.metadata("up", &about);
    server.send(&mut request).success().unwrap();

    let load = json!({"load": [{"type": "gauge", "help": "Load.", "unit": ""}]});
    assert_eq!(server.data("metadata", &[("limit", "1")]), load);
    assert_eq!(server.data("metadata", &[("metric", "load")]), load);
    assert_eq!(
        server.ask("query_exemplars", "query=rate(load[5m])/up").text(),
        r#"{"status":"success","data":[{"seriesLabels":{"__name__":"load","job":"c"},"exemplars":[{"labels":{"trace":"t"},"value":"0.5","timestamp":86400.050}]}]}"#
    );
    // Grafana sends milliseconds where seconds are meant.
    let probe = [("query", "test"), ("start", "1700000000000"), ("end", "1700001800000")];
    assert_eq!(server.data("query_exemplars", &probe), json!([]));
}

#[test]
fn the_admin_api_is_off_unless_asked_for() {
    let server = with_three_series(&[]);
    for endpoint in ["delete_series", "clean_tombstones", "snapshot"] {
        let refusal = failure(&server.ask(&format!("admin/tsdb/{endpoint}"), "match[]=up"));
        assert_eq!(refusal, ((500, "unavailable".into()), "admin APIs disabled".into()));
    }
    assert_eq!(server.data("label/job/values", &[]), json!(["a", "b", "c"]));
}

#[test]
fn a_deletion_takes_just_its_range_and_a_bad_one_takes_nothing() {
    let server = with_three_series(&["--web.enable-admin-api"]);
    let left = || {
        server
            .data("query", &[("query", "count(count_over_time({job!=''}[2d]))"), ("time", "86400")])
    };
    assert_eq!(server.ask("admin/tsdb/delete_series", "match[]=up&match[]=(").status, 400);
    assert_eq!(left()["result"][0]["value"][1], "3");
    assert_eq!(server.ask("admin/tsdb/delete_series", "match[]=up&end=10").status, 204);
    assert_eq!(server.ask("admin/tsdb/clean_tombstones", "").status, 204);
    assert_eq!(left()["result"][0]["value"][1], "2");
}

#[test]
fn the_log_of_a_deletion_names_labels_and_no_values() {
    let server = with_three_series(&["--web.enable-admin-api", "--log.level=debug"]);
    let form = "match[]=up{email='ann@example.org'}";
    assert_eq!(server.ask("admin/tsdb/delete_series", form).status, 204);
    let log = server.log();
    assert!(log.contains("deleted samples") && log.contains("email"), "{log}");
    assert!(!log.contains("example.org"), "{log}");
}

#[test]
fn what_grafana_asks_at_the_start_is_answered() {
    let server = Running::start(&[]);
    let build = server.data("status/buildinfo", &[]);
    assert!(build["version"].is_string() && build.get("features").is_none());
    assert_eq!(server.data("rules", &[]), json!({"groups": []}));
    assert_eq!(server.data("format_query", &[("query", "sum(m)by(a)")]), "sum by (a) (m)");
    let (status, head, _) = server.raw("DELETE /api/v1/query", &[]);
    assert!(status == 405 && head.contains("allow: get, head, post"));
}
