//! Prometheus, with both versions of remote write, and vmagent, while promgrid crashes.

use std::net::{Ipv4Addr, SocketAddr};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::cli::client::Point;
use promgrid::model::Millis;
use serde_json::{Value, json};

use super::{ask, ensure_same, ensure_same_exemplars, eventually, prometheus, target};
use crate::peers::{Launch, Program, Server, free_port};

const EVERYTHING: &str = r#"{job=~".+"}[10m]"#;
const OUTAGE: Duration = Duration::from_secs(4);

pub fn check() -> Result<()> {
    let promgrid = || Launch::new(Program::Promgrid).start();
    let mut ours = [promgrid()?, promgrid()?, promgrid()?];
    let (target, started) = (target::start()?, Millis::now());
    let sender = start_prometheus(target, &ours[0], &ours[1])?;
    let witness = prometheus().start()?;
    let agent = Launch::new(Program::Vmagent)
        .config(json!({"scrape_configs": [target::job("target", target, 0)]}).to_string())
        .args([&ours[2], &witness].map(|it| format!("-remoteWrite.url={}", write_url(it))))
        .arg("-remoteWrite.forceVMProto=true,false")
        .arg("-remoteWrite.queues=1")
        .start()?;

    for server in &ours {
        eventually("the first samples", || {
            ask(server, "up", Millis::now())?.floats().next().context("none")
        })?;
    }
    ours.iter_mut().for_each(Server::kill);
    sleep(OUTAGE);
    ours.iter_mut().try_for_each(|server| server.restart().map(drop))?;
    let until = Millis::now() + Millis::seconds(2);
    sleep(Duration::from_secs(4));

    let senders = [
        ("Prometheus, 1.0", &sender, "remote_write_1"),
        ("Prometheus, 2.0", &sender, "remote_write_2"),
        ("vmagent, zstd", &witness, "remote_write_1"),
    ];
    for ((name, reference, protocol), ours) in senders.into_iter().zip(&ours) {
        let same =
            || ensure_same(&ask(reference, EVERYTHING, until)?, &ask(ours, EVERYTHING, until)?);
        let points = eventually(name, same)?;
        let counter = format!("promgrid_ingest_samples_total{{protocol=\"{protocol}\"}}");
        ensure!(ours.own_metric(&counter)? > 0.0, "{name} sent another protocol");
        println!("{name}: all {points} samples are here after an outage of {OUTAGE:?}");
    }
    drop(agent);
    for ours in &ours[..2] {
        let series = ask(ours, "prometheus_http_request_duration_seconds", until)?.series;
        let native = series.first().map(|series| &series.points[0].1);
        ensure!(matches!(native, Some(Point::Histogram(_))), "no native histogram was sent");
        ensure_same_exemplars([&sender, ours], "ticks_total", [started, until])?;
        eventually("metadata", || same_metadata(&sender, ours))?;
    }
    println!("Prometheus, 1.0 and 2.0: native histograms, exemplars and metadata are the same");
    Ok(())
}

pub fn write_url(server: &Server) -> String {
    format!("{}/api/v1/write", server.url())
}

/// It scrapes itself for native histograms, and the target for exemplars.
fn start_prometheus(target: SocketAddr, first: &Server, second: &Server) -> Result<Server> {
    let own = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()?));
    let messages = [(first, "prometheus.WriteRequest"), (second, "io.prometheus.write.v2.Request")];
    let remote_write = messages.map(|(server, message)| {
        json!({
            "url": write_url(server),
            "protobuf_message": message,
            "send_exemplars": true,
            "send_native_histograms": true,
            "queue_config": {"batch_send_deadline": "200ms", "max_backoff": "500ms"},
            "metadata_config": {"send_interval": "2s"},
        })
    });
    let jobs = [target::job("target", target, 0), target::job("prometheus", own, 0)];
    let config = json!({"scrape_configs": jobs, "remote_write": remote_write});
    prometheus().port(own.port()).config(config.to_string()).start()
}

fn same_metadata(reference: &Server, ours: &Server) -> Result<()> {
    for family in ["scraper", "go_gc_duration_seconds", "prometheus_http_request_duration_seconds"]
    {
        let ask =
            |it: &Server| it.client().data::<Value>("/api/v1/metadata", &[("metric", family)]);
        let (reference, ours) = (ask(reference)?, ask(ours)?);
        ensure!(reference[family].is_array() && reference == ours, "{ours} is not {reference}");
    }
    Ok(())
}
