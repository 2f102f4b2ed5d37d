//! What particular clients send and look for.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use promgrid::api::{Server, WebOptions};
use promgrid::engine::{Engine, EngineOptions};
use promgrid::model::Millis;

use super::running::{Home, Running, failure};
use crate::support::PATIENCE;

#[test]
fn an_unknown_path_is_a_404_whatever_its_method_and_body() {
    let server = Running::start(&[]);
    let headers = [("content-type", "application/x-protobuf")];
    let reply = server.client.post("/v1/traces", &headers, b"\x0a\x00").unwrap();
    assert_eq!(failure(&reply).0, (404, "not_found".into()));
    assert_eq!(server.raw("PATCH /nowhere", &[]).0, 404);
    assert_eq!(server.client.post("/v1/metrics", &headers, b"").unwrap().status, 200);
}

#[test]
fn doubled_slashes_count_once_in_the_path_and_stay_in_parameters() {
    let server = Running::start(&[]);
    let (status, _, body) = server.raw("GET //api/v1//query?query='a//b'&time=1", &[]);
    let body = String::from_utf8(body).unwrap();
    assert!(status == 200 && body.contains(r#"[1,"a//b"]"#), "{body}");
}

#[test]
fn own_metrics_come_in_the_format_that_is_accepted() {
    let server = Running::start(&[]);
    for (accept, is_openmetrics) in [
        ("*/*", false),
        ("application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3", true),
        ("application/openmetrics-text;q=0.2, text/plain", false),
    ] {
        let (_, head, body) = server.raw("GET /metrics", &[&format!("Accept: {accept}")]);
        let text = String::from_utf8(body).unwrap();
        assert_eq!(head.contains("content-type: application/openmetrics-text"), is_openmetrics);
        assert_eq!(text.ends_with("# EOF\n"), is_openmetrics);
        let suffix = if is_openmetrics { "" } else { "_total" };
        assert!(
            text.contains(&format!("# TYPE promgrid_slow_queries{suffix} counter\n")),
            "{text}"
        );
    }
}

#[test]
fn kiali_finds_a_scrape_interval_and_a_retention() {
    let server = Running::start(&[]);
    let config = || server.data("status/config", &[])["yaml"].as_str().unwrap().to_owned();
    assert!(config().starts_with("global:\n  scrape_interval: 1m\n"), "{}", config());
    let now = Millis::now().0;
    server.write(&[("up{job=a}", &[(now - 15_004, 1.0), (now, 1.0)])]);
    assert!(config().starts_with("global:\n  scrape_interval: 15s\n"), "{}", config());

    assert_eq!(server.data("status/runtimeinfo", &[])["storageRetention"], "100y");
    let limited = Running::start(&["--storage.tsdb.retention.time=30d"]);
    assert_eq!(limited.data("status/runtimeinfo", &[])["storageRetention"], "30d");
}

#[test]
fn a_connection_may_be_idle_for_longer_than_a_request_may_stall() {
    let home = Home::with(&[]);
    let engine = Arc::new(Engine::open(EngineOptions::at(home.path("data"))).unwrap());
    let stall_timeout = Duration::from_secs(1);
    let server = Server::start(engine, WebOptions { stall_timeout, ..WebOptions::on_any_port() });
    let server = server.unwrap();
    let connect = || {
        let socket = TcpStream::connect(server.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    };
    let ask = |mut socket: &TcpStream| {
        socket.write_all(b"GET /-/healthy HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"healthy.\n") {
            reply.push(0);
            socket.read_exact(reply.last_chunk_mut::<1>().unwrap()).unwrap();
        }
    };
    let idle = connect();
    ask(&idle);
    // Two in a row are closed for stalling, so it has been idle for twice as long.
    for _ in 0..2 {
        assert_eq!(connect().read(&mut [0]).unwrap(), 0);
    }
    ask(&idle);
    server.stop();
}

#[test]
fn idle_connections_leave_files_for_writes() {
    let home = Home::with(&[]);
    let mut command = Command::new("/bin/sh");
    command.current_dir(home.path("")).args(["-c", r#"ulimit -n 256 && exec "$0" "$@""#]);
    command.args([env!("CARGO_BIN_EXE_promgrid"), "--web.listen-address=127.0.0.1:0"]);
    let server = Running::launch(command);
    let _idle = Vec::from_iter((0..300).map(|_| server.connect("")));
    server.write(&[("m", &[(0, 1.0)])]);
    assert!(server.metric("promgrid_http_connections") <= 136.0);
    assert!(!server.log().contains("open files"), "{}", server.log());
}
