//! What Alertmanagers are sent.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::http::{HeaderMap, StatusCode, Uri};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{home, rule_once, serve, set};
use crate::support::eventually;

/// Stands in for an Alertmanager, on loopback.
pub struct Receiver {
    pub address: String,
    pub is_down: Arc<AtomicBool>,
    /// Each alert, with its request's `path` and `authorization` as further keys.
    alerts: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (is_down, alerts) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<Value>>>::default());
        let (own_is_down, own_alerts) = (is_down.clone(), alerts.clone());
        let take = async move |uri: Uri, headers: HeaderMap, batch: axum::Json<Vec<Value>>| {
            if own_is_down.load(Relaxed) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            for mut alert in batch.0 {
                alert["path"] = uri.path().into();
                alert["authorization"] =
                    headers.get("authorization").and_then(|it| it.to_str().ok()).into();
                own_alerts.lock().push(alert);
            }
            StatusCode::OK
        };
        let router = axum::Router::new().fallback(move |uri, headers, batch| {
            let take = take.clone();
            async move { take(uri, headers, batch).await }
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { address, is_down, alerts, _runtime: runtime }
    }

    pub fn config(&self) -> String {
        format!(
            "alerting: {{alertmanagers: [{{static_configs: [{{targets: ['{}']}}]}}]}}",
            self.address
        )
    }

    /// Waits for the next alert for which this holds, and forgets those before it.
    pub fn next(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("an alert", || self.alerts.lock().iter().any(&holds));
        let mut alerts = self.alerts.lock();
        let place = alerts.iter().position(holds).unwrap();
        alerts.drain(..=place).next_back().unwrap()
    }
}

pub fn time(text: &Value) -> i64 {
    text.as_str().unwrap().parse::<Timestamp>().unwrap().as_millisecond()
}

pub fn is_resolved(alert: &Value) -> bool {
    time(&alert["endsAt"]) <= Timestamp::now().as_millisecond()
}

const RULES: &str = "groups: [{name: g, rules: [
    {alert: Secret, expr: 1},
    {alert: High, expr: m > 1, for: 300ms, annotations: {value: '{{ $value }}'}}]}]";

#[test]
fn each_alertmanager_gets_its_alerts_though_another_hangs() {
    let (first, second) = (Receiver::start(), Receiver::start());
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "external_labels: {{region: eu, job: overridden, replica: a}}
alerting:
  alert_relabel_configs:
    - {{action: labeldrop, regex: replica}}
    - {{action: drop, source_labels: [alertname], regex: Secret}}
  alertmanagers:
    - static_configs: [{{targets: ['{}', '{}', '127.0.0.1:1']}}]
      relabel_configs: [{{action: drop, source_labels: [__address__], regex: '.*:1'}}]
      timeout: 1h
      basic_auth: {{username: Aladdin, password: open sesame}}
    - static_configs: [{{targets: ['{}']}}]
      path_prefix: /am/
      authorization: {{credentials_file: token}}
      alert_relabel_configs: [{{target_label: via, replacement: second}}]",
        hanging.local_addr().unwrap(),
        first.address,
        second.address
    );
    let home = home(&config, RULES);
    home.put("token", "one\n");
    let server =
        home.serve(&["--config.file=config.yml", "--web.external-url=http://127.0.0.1:9/"]);
    set(&server, r#"m{job="a"}"#, 2.0);

    let alert = first.next(|_| true);
    assert_eq!(alert["labels"], json!({"alertname": "High", "job": "a", "region": "eu"}));
    assert_eq!(alert["annotations"], json!({"value": "2"}));
    assert_eq!(alert["generatorURL"], "http://127.0.0.1:9/graph?g0.expr=m+%3E+1&g0.tab=1");
    assert_eq!(
        [&alert["path"], &alert["authorization"]],
        ["/api/v2/alerts", "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="]
    );
    let shown = rule_once(&server, "High", |rule| rule["state"] == "firing");
    assert!(time(&alert["startsAt"]) - time(&shown["alerts"][0]["activeAt"]) >= 300);
    assert!(time(&alert["endsAt"]) - time(&alert["startsAt"]) >= 4 * 60_000);
    let other = second.next(|_| true);
    assert_eq!(
        [&other["path"], &other["authorization"], &other["labels"]["via"]],
        ["/am/api/v2/alerts", "Bearer one", "second"]
    );

    home.put("token", "two\n");
    set(&server, r#"m{job="a"}"#, 0.0);
    assert_eq!(first.next(is_resolved)["startsAt"], alert["startsAt"]);
    assert_eq!(second.next(is_resolved)["authorization"], "Bearer two");
    let listed = server.data("alertmanagers", &[]);
    assert_eq!(listed["activeAlertmanagers"].as_array().unwrap().len(), 3);
    assert_eq!(
        listed["droppedAlertmanagers"],
        json!([{"url": "http://127.0.0.1:1/api/v2/alerts"}])
    );
}

#[test]
fn an_alert_is_sent_again_with_a_later_end() {
    let receiver = Receiver::start();
    let home = home(&receiver.config(), RULES);
    let _server = home.serve(&["--config.file=config.yml", "--rules.alert.resend-delay=500ms"]);
    let (first, second) = (receiver.next(|_| true), receiver.next(|_| true));
    assert_eq!(first["startsAt"], second["startsAt"]);
    assert!(time(&second["endsAt"]) - time(&first["endsAt"]) >= 500);
}

#[test]
fn what_an_alertmanager_missed_is_tried_again_before_the_next_resend() {
    let receiver = Receiver::start();
    receiver.is_down.store(true, Relaxed);
    let home = home(&receiver.config(), RULES);
    let server = home.serve(&["--config.file=config.yml", "--rules.alert.resend-delay=1h"]);
    let errors = format!(
        "promgrid_notifications_errors_total{{alertmanager=\"http://{}/api/v2/alerts\"}}",
        receiver.address
    );
    eventually("a failure", || server.metric(&errors) > 0.0);
    receiver.is_down.store(false, Relaxed);
    assert_eq!(receiver.next(|_| true)["labels"]["alertname"], "Secret");
}

#[test]
fn a_bad_alerting_section_is_refused_with_its_cause() {
    for (section, cause) in [
        ("static_configs: [{targets: ['http://a:9093']}]", "not of the form host:port"),
        ("static_configs: [{targets: ['me:secret@a:9093']}]", "basic_auth"),
        ("static_configs: [{targets: [a]}], authorization: {credentials_file: none}", "none"),
        ("api_version: v1", "must be v2"),
        ("kubernetes_sd_configs: []", "kubernetes_sd_configs"),
    ] {
        let home = home(&format!("alerting: {{alertmanagers: [{{{section}}}]}}"), "");
        let complaint = home.run(&["check", "config", "config.yml"]).unwrap_err();
        assert!(complaint.contains(cause) && !complaint.contains("secret@"), "{complaint}");
    }
    drop(serve(&home("alerting:\n  alertmanagers:\n", "")));
}
