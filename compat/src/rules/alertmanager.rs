//! One alert's life as a real Alertmanager sees it, over TLS and with a password. promgrid is
//! killed in each state. What is required is from the alert generator specification of
//! prometheus/compliance.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::api::parse_time;
use promgrid::cli::client::{Client, Credentials};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use serde_json::{Value, json};

use crate::peers::{Launch, Program, Server, wait_for};

const PATIENCE: Duration = Duration::from_secs(60);
const INTERVAL: Millis = Millis(500);
const HOLD: Millis = Millis::seconds(4);
const RESEND_DELAY: Millis = Millis::seconds(2);

const RULES: &str = "
groups:
  - name: queues
    interval: 500ms
    query_offset: 0s
    rules:
      - alert: QueueTooLong
        expr: queue_length > 10
        for: 4s
        keep_firing_for: 4s
        labels: {severity: page}
        annotations: {summary: '{{ $labels.job }} has {{ $value }}'}
";

pub fn check() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let put = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).map(|()| folder.path().join(name))
    };
    let tls = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let (cert, key) =
        (put("cert.pem", &tls.cert.pem())?, put("key.pem", &tls.signing_key.serialize_pem())?);
    let web = json!({
        "tls_server_config": {"cert_file": cert, "key_file": key},
        "basic_auth_users": {"ruler": bcrypt::hash("secret", 4)?},
    });
    let alertmanager = Launch::new(Program::Alertmanager)
        .config("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
        .arg(format!("--web.config.file={}", put("web.yml", &web.to_string())?.display()))
        .ready_when_listening()
        .start()?;
    let password = put("password", "secret")?;
    let config = json!({
        "rule_files": [put("rules.yml", RULES)?],
        "external_labels": {"region": "eu"},
        "alerting": {"alertmanagers": [{
            "scheme": "https",
            "static_configs": [{"targets": [alertmanager.address().to_string()]}],
            "tls_config": {"ca_file": cert},
            "basic_auth": {"username": "ruler", "password_file": password},
        }]},
    });
    let credentials = Credentials {
        username: Some("ruler".into()),
        password_file: Some(password),
        ca_file: Some(cert),
        ..Credentials::default()
    };
    let receiver = Client::new(&format!("https://{}", alertmanager.address()), &credentials)?;
    let launch = Launch::new(Program::Promgrid).config(config.to_string());
    let mut promgrid =
        launch.arg(format!("--rules.alert.resend-delay={}ms", RESEND_DELAY.0)).start()?;
    follow(&mut promgrid, &receiver).with_context(|| promgrid.log())?;
    println!("Alertmanager followed an alert from pending to resolved, through four kills");
    Ok(())
}

fn follow(promgrid: &mut Server, receiver: &Client) -> Result<()> {
    let received = || receiver.get("/api/v2/alerts", &[])?.json::<Vec<Value>>();
    let received_once = |what, holds: &dyn Fn(&Value) -> bool| {
        wait_for(what, PATIENCE, || Ok(received()?.into_iter().find(holds)))
    };
    set(promgrid, 12.0)?;
    let pending = shown_once(promgrid, "pending", |alert| alert["state"] == "pending")?;
    ensure!(received()?.is_empty(), "a pending alert was sent");
    promgrid.restart()?;

    let sent = received_once("the alert", &|_| true)?;
    let labels =
        json!({"alertname": "QueueTooLong", "job": "mail", "region": "eu", "severity": "page"});
    ensure!(
        sent["labels"] == labels && sent["annotations"] == json!({"summary": "mail has 12"}),
        "{sent}"
    );
    let link = format!("{}/graph?g0.expr=queue_length+%3E+10&g0.tab=1", promgrid.url());
    ensure!(sent["generatorURL"] == link, "{sent}");
    let fired_at = time(&sent["startsAt"])?;
    ensure!(fired_at == time(&pending["activeAt"])? + HOLD, "it waited anew: {pending}, {sent}");
    ensure!(time(&sent["endsAt"])? == fired_at + RESEND_DELAY * 4, "{sent}");
    let again = received_once("a resend", &|alert| alert["endsAt"] != sent["endsAt"])?;
    ensure!(time(&again["endsAt"])? == fired_at + RESEND_DELAY * 5, "{again}");

    promgrid.restart()?;
    let after =
        received_once("a resend after a kill", &|alert| alert["endsAt"] != again["endsAt"])?;
    ensure!(after["startsAt"] == sent["startsAt"], "it started anew: {after}");

    set(promgrid, 0.0)?;
    let kept = shown_once(promgrid, "kept firing", |alert| alert["keepFiringSince"].is_string())?;
    ensure!(kept["activeAt"] == pending["activeAt"], "{kept}");
    promgrid.restart()?;
    shown_once(promgrid, "resolved", Value::is_null)?;
    let last = "max_over_time(timestamp(ALERTS{alertstate='firing'})[1m:100ms])";
    let last: Value = promgrid.client().data("/api/v1/query", &[("query", last)])?;
    let resolved_at = time(&last["result"][0]["value"][1])? + INTERVAL;
    ensure!(
        resolved_at == time(&kept["keepFiringSince"])? + HOLD,
        "it was kept anew: {kept}, {last}"
    );

    // It is sent again, and after a restart too. Alertmanager lists no resolved alerts.
    let resolutions = || {
        let metrics = receiver.get("/metrics", &[])?.success()?;
        let prefix = r#"alertmanager_alerts_received_total{status="resolved",version="v2"} "#;
        let count = metrics.text().lines().find_map(|line| line.strip_prefix(prefix)?.parse().ok());
        anyhow::Ok(count.unwrap_or(0))
    };
    wait_for("its end, twice", PATIENCE, || Ok((resolutions()? >= 2).then_some(())))?;
    ensure!(received()?.is_empty(), "it is still firing");
    promgrid.kill();
    let before = resolutions()?;
    promgrid.restart()?;
    wait_for("its end after a kill", PATIENCE, || Ok((resolutions()? > before).then_some(())))
}

/// The queue has this length from now on. Its samples reach a minute ahead, so none is awaited.
fn set(promgrid: &Server, length: f64) -> Result<()> {
    let (mut request, now) = (Encoder::new(Version::V1), Millis::now());
    let labels = [("__name__", "queue_length"), ("job", "mail")].into();
    request.floats(&labels, [(now, length), (now + Millis::minutes(1), length)]);
    promgrid.client().remote_write(&request.finish().body)?.success().map(drop)
}

fn shown_once(promgrid: &Server, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    wait_for(&format!("the alert to be {what}"), PATIENCE, || {
        let data: Value = promgrid.client().data("/api/v1/alerts", &[])?;
        Ok(Some(data["alerts"][0].clone()).filter(&holds))
    })
}

fn time(text: &Value) -> Result<Millis> {
    parse_time(text.as_str().context("no time")?).map_err(anyhow::Error::msg)
}
