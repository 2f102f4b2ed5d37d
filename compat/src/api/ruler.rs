//! vmalert reads from promgrid, writes a recording rule back, and alerts on what it recorded.

use anyhow::{Context, Result, ensure};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use serde_json::Value;

use super::PATIENCE;
use crate::peers::{Launch, Program, free_port, wait_for};

const RULES: &str = r#"
groups:
  - name: queues
    interval: 1s
    rules:
      - record: job:queue_length:sum
        expr: sum by (job) (queue_length)
      - alert: QueueTooLong
        expr: job:queue_length:sum > 10
        annotations: {length: "{{ $value }}"}
"#;

const ROUTING: &str = "route: {receiver: nobody}\nreceivers: [{name: nobody}]\n";

pub fn check() -> Result<String> {
    let promgrid = Launch::new(Program::Promgrid).start()?;
    let mut request = Encoder::new(Version::V1);
    for (job, instance, length) in [("mail", "a", 8.0), ("mail", "b", 4.0), ("print", "a", 9.0)] {
        let labels = [("__name__", "queue_length"), ("job", job), ("instance", instance)];
        request.floats(&labels.into(), [(Millis::now() - Millis::minutes(1), length)]);
    }
    promgrid.client().remote_write(&request.finish().body)?.success()?;

    let port = free_port()?;
    let urls = ["datasource", "remoteWrite", "remoteRead"];
    let vmalert = Launch::new(Program::Vmalert)
        .config(RULES)
        .args(urls.map(|flag| format!("-{flag}.url={}", promgrid.url())))
        .arg(format!("-notifier.url=http://127.0.0.1:{port}"))
        .args(["-remoteWrite.flushInterval=200ms", "-rule.evalDelay=0s"])
        .start()?;

    wait_for("the alert's state to be written back", PATIENCE, || {
        let firing = [("match[]", "ALERTS{job='mail', alertstate='firing'}")];
        Ok(promgrid.client().data::<Vec<Value>>("/api/v1/series", &firing)?.pop())
    })
    .with_context(|| vmalert.log())?;

    let alertmanager = Launch::new(Program::Alertmanager).port(port).config(ROUTING).start();
    let alertmanager = alertmanager.context("the rules work, but there is nowhere to send to")?;
    let alerts = wait_for("the alert to arrive", PATIENCE, || {
        let alerts: Vec<Value> = alertmanager.client().get("/api/v2/alerts", &[])?.json()?;
        Ok(Some(alerts).filter(|alerts| !alerts.is_empty()))
    })
    .with_context(|| vmalert.log())?;
    let is_right =
        |alert: &Value| alert["labels"]["job"] == "mail" && alert["annotations"]["length"] == "12";
    ensure!(alerts.len() == 1 && is_right(&alerts[0]), "other alerts than expected: {alerts:?}");
    Ok("vmalert recorded a sum, and its alert on that reached Alertmanager".into())
}
