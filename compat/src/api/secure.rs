//! A real Prometheus writes over TLS, with a password and with a token, and federates back.

use std::fs;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::{Client, Credentials};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::PATIENCE;
use crate::peers::{Launch, Program, free_port, wait_for};

pub fn check() -> Result<String> {
    let folder = TempDir::new()?;
    let file = |name: &str| folder.path().join(name);
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let web = json!({
        "tls_server_config": {"cert_file": "server.crt", "key_file": "server.key"},
        "basic_auth_users": {"ann": bcrypt::hash("her password", 10)?},
    });
    let tokens = json!({"tokens": [
        {"file": file("write.token"), "roles": ["write"]},
        {"file": file("read.token"), "roles": ["read"]},
    ]});
    for (name, text) in [
        ("server.crt", &*certified.cert.pem()),
        ("server.key", &certified.signing_key.serialize_pem()),
        ("write.token", "for-writing"),
        ("read.token", "for-reading"),
        ("web.yml", &web.to_string()),
    ] {
        fs::write(file(name), text)?;
    }
    let promgrid = Launch::new(Program::Promgrid)
        .config(tokens.to_string())
        .arg(format!("--web.config.file={}", file("web.yml").display()))
        .ready_when_listening()
        .start()?;

    let port = free_port()?;
    let config = prometheus_config(port, &promgrid.address().to_string(), &folder);
    let prometheus =
        Launch::new(Program::Prometheus).port(port).config(config.to_string()).start()?;

    let credentials = Credentials {
        ca_file: Some(file("server.crt")),
        token_file: Some(file("read.token")),
        ..Credentials::default()
    };
    let reader = Client::new(&format!("https://{}", promgrid.address()), &credentials)?;
    let senders = |client: &Client| client.data::<Vec<String>>("/api/v1/label/via/values", &[]);
    wait_for("both writers' samples to be federated back", PATIENCE, || {
        Ok((senders(prometheus.client())?.len() >= 2).then_some(()))
    })
    .with_context(|| prometheus.log())?;
    wait_for("promgrid's own metrics to be scraped", PATIENCE, || {
        let series: Vec<Value> =
            prometheus.client().data("/api/v1/series", &[("match[]", "promgrid_ready")])?;
        Ok(series.into_iter().next())
    })?;
    wait_for("both other writers to be refused", PATIENCE, || {
        let page = reader.get("/metrics", &[])?.success()?;
        let has = |code| page.text().contains(&format!(r#"/api/v1/write",code="{code}""#));
        Ok((has(401) && has(403)).then_some(()))
    })?;
    let stored = senders(&reader)?;
    ensure!(stored == ["password", "token"], "stored the samples of {stored:?}");
    Ok("Prometheus wrote over TLS by password and by token, and was refused otherwise".into())
}

/// It sends its own `up` once for each kind of credentials, which the label `via` names.
fn prometheus_config(own_port: u16, promgrid: &str, folder: &TempDir) -> Value {
    let file = |name: &str| folder.path().join(name);
    let tls = json!({"ca_file": file("server.crt")});
    let token = |name: &str| json!({"credentials_file": file(name)});
    let user = |password: &str| json!({"username": "ann", "password": password});
    let writer = |via: &str, key: &str, credentials: Value| {
        json!({
            "url": format!("https://{promgrid}/api/v1/write"),
            "tls_config": tls,
            key: credentials,
            "enable_http2": via == "token",
            "queue_config": {"batch_send_deadline": "200ms"},
            "write_relabel_configs": [
                {"source_labels": ["__name__", "job"], "regex": "up;self", "action": "keep"},
                {"source_labels": ["via"], "regex": "", "action": "keep"},
                {"target_label": "via", "replacement": via},
            ],
        })
    };
    let scraper = |path: &str| {
        json!({
            "job_name": path,
            "scheme": "https",
            "metrics_path": path,
            "params": {"match[]": ["up"]},
            "honor_labels": true,
            "tls_config": tls,
            "authorization": token("read.token"),
            "static_configs": [{"targets": [promgrid]}],
        })
    };
    json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [
            {"job_name": "self", "static_configs": [{"targets": [format!("127.0.0.1:{own_port}")]}]},
            scraper("/federate"),
            scraper("/metrics"),
        ],
        "remote_write": [
            writer("password", "basic_auth", user("her password")),
            writer("token", "authorization", token("write.token")),
            writer("wrong password", "basic_auth", user("a guess")),
            writer("wrong role", "authorization", token("read.token")),
        ],
    })
}
