//! `compat grpc`: Python's gRPC client, with its own copy of Thanos's messages, calls every method
//! over TLS with a client certificate, as Thanos would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use promgrid::api::grpc::methods;
use promgrid::cli::client::{Client, Credentials};
use promgrid::ingest::{Encoder, FloatSample, Points, Version};
use promgrid::model::{Exemplar, Histogram, HistogramSample, Labels, Metadata, MetricKind, Millis};
use serde_json::json;
use tempfile::TempDir;

use crate::peers::{Launch, Program, free_port, wait_for};

const RULES: &str = "
groups:
  - name: work
    interval: 1s
    limit: 9
    rules:
      - {record: 'work:sum', expr: sum(work_total), labels: {team: a}}
      - {alert: Idle, expr: vector(2), keep_firing_for: 1m, annotations: {level: '{{ $value }}'}}
      - {alert: Slow, expr: vector(3), for: 1h}
";

#[derive(clap::Args)]
pub struct Args {
    /// A Python that has grpcio and protobuf
    #[arg(long, default_value = "python3")]
    python: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let folder = TempDir::new()?;
    let file = |name: &str| folder.path().join(name);
    for name in ["server", "client"] {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(file(&format!("{name}.crt")), certified.cert.pem())?;
        fs::write(file(&format!("{name}.key")), certified.signing_key.serialize_pem())?;
    }
    let web = json!({
        "tls_server_config": {
            "cert_file": "server.crt",
            "key_file": "server.key",
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_ca_file": "client.crt",
        },
        // gRPC must not depend on it.
        "http_server_config": {"http2": false},
    });
    fs::write(file("web.yml"), web.to_string())?;
    fs::write(file("rules.yml"), RULES)?;
    let labels = json!({"shard": "0", "replica": "a"});
    let config = json!({"external_labels": labels, "rule_files": [file("rules.yml")]});
    let address = format!("127.0.0.1:{}", free_port()?);
    let server = Launch::new(Program::Promgrid)
        .config(config.to_string())
        .arg(format!("--web.config.file={}", file("web.yml").display()))
        .arg(format!("--grpc.listen-address={address}"))
        .ready_when_listening()
        .start()?;

    let credentials = Credentials {
        ca_file: Some(file("server.crt")),
        cert_file: Some(file("client.crt")),
        key_file: Some(file("client.key")),
        ..Credentials::default()
    };
    let client = Client::new(&format!("https://{}", server.address()), &credentials)?;
    wait_for("promgrid to be ready", std::time::Duration::from_secs(60), || {
        Ok((client.get("/-/ready", &[])?.status == 200).then_some(()))
    })?;
    let headers = [("content-type", Version::V2.content_type())];
    client.post("/api/v1/write", &headers, &samples())?.success()?;

    let mut python = Command::new(&args.python);
    python.args(["-c", include_str!("client.py"), &address]).current_dir(folder.path());
    let output = python.output().with_context(|| format!("running {}", args.python.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let called = String::from_utf8(output.stdout)?;
    for method in methods() {
        ensure!(called.lines().any(|path| path == method.path), "{} is not checked", method.path);
    }
    println!("Python's gRPC client gets the right replies from all {} methods", methods().count());
    Ok(())
}

/// What `client.py` expects: three counters that gain 1, 2 and 3 a second, scraped every 10 s for
/// half an hour, and one histogram.
fn samples() -> Vec<u8> {
    let (mut request, start) = (Encoder::new(Version::V2), Millis::ZERO);
    let metadata = Metadata { kind: MetricKind::Counter, help: "Work.".into(), unit: "s".into() };
    for (job, pod, rate) in [("api", "1", 1), ("api", "2", 2), ("db", "3", 3)] {
        let sample = |second| FloatSample {
            time: Millis::seconds(second),
            start,
            value: (rate * second) as f64,
        };
        let exemplar =
            Exemplar { labels: [("trace", pod)].into(), time: Millis(15_000), value: 0.5 };
        let floats = (10..=1800).step_by(10).map(sample).collect();
        let points = Points { floats, exemplars: vec![exemplar], ..Points::default() };
        let labels = Labels::from([("__name__", "work_total"), ("job", job), ("pod", pod)]);
        request.series(&labels, &points, Some(&metadata));
    }
    let value = Histogram { count: 3.0, zero_count: 3.0, integer: true, ..Histogram::default() };
    let histograms = vec![HistogramSample { time: Millis::seconds(590), start, value }];
    let points = Points { histograms, ..Points::default() };
    request.series(&[("__name__", "latency")].into(), &points, None);
    request.finish().body
}
