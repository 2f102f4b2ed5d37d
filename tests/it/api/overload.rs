//! Heavy queries, stalled clients, and starting and stopping.

use std::io::{ErrorKind, Read};
use std::net::TcpStream;
use std::sync::Arc;

use promgrid::api::{Server, Settings, WebOptions};
use promgrid::cli::client::Client;
use promgrid::engine::{Engine, EngineOptions};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use rustix::process::Signal;

use super::running::{Home, Running, failure};
use crate::support::eventually;
use crate::support::labels;

/// Each of its windows must be walked whole, which makes a billion steps of arithmetic.
const HEAVY: &str =
    "query=sum(double_exponential_smoothing(m[1d],0.5,0.5))&start=0&end=11000&step=1";

fn with_heavy_data(flags: &[&str]) -> Running {
    let server =
        Running::start(&[&["--enable-feature=promql-experimental-functions"], flags].concat());
    let mut request = Encoder::new(Version::V1);
    for series in 0..2000 {
        let samples = (0..50).map(|index| (Millis(index), (index * series) as f64));
        request.floats(&labels(&format!("m{{i={series}}}")), samples);
    }
    server.send(&mut request).success().unwrap();
    server
}

fn start_heavy_query(server: &Running) -> TcpStream {
    server.connect(&format!("GET /api/v1/query_range?{HEAVY} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
}

fn heavy_queries(server: &Running) -> [f64; 2] {
    ["running", "waiting"]
        .map(|state| server.metric(&format!("promgrid_queries_{state}{{lane=\"heavy\"}}")))
}

fn is_closed(mut socket: &TcpStream) -> bool {
    socket
        .read_to_end(&mut Vec::new())
        .map_or_else(|e| e.kind() == ErrorKind::ConnectionReset, |_| true)
}

#[test]
fn heavy_queries_hold_up_nothing_else_and_stop_when_their_clients_leave() {
    let server = with_heavy_data(&["--query.max-concurrency=4"]);
    let clients = [(); 6].map(|()| start_heavy_query(&server));
    eventually("a queue of heavy queries", || heavy_queries(&server) == [2.0, 4.0]);

    server.write(&[("fresh", &[(0, 7.0)])]);
    assert_eq!(
        server.data("query", &[("query", "fresh"), ("time", "0")])["result"][0]["value"][1],
        "7"
    );
    assert_eq!(
        server.data("query", &[("query", "count(m)"), ("time", "1")])["result"][0]["value"][1],
        "2000"
    );
    assert_eq!(server.data("label/__name__/values", &[])[0], "fresh");
    let (kind, message) = failure(&server.ask("query_range?timeout=50ms", HEAVY));
    assert_eq!((kind, &*message), ((503, "timeout".into()), "query timed out in query queue"));
    assert_eq!(heavy_queries(&server), [2.0, 4.0]);

    drop(clients);
    eventually("them to stop", || heavy_queries(&server) == [0.0, 0.0]);
    eventually("their memory", || server.metric("promgrid_query_memory_bytes") == 0.0);
    assert!(
        !server.client.get("/metrics", &[]).unwrap().text().contains(r#"query_range",code="200""#)
    );
}

#[test]
fn a_query_that_takes_too_long_is_a_503_and_is_logged_with_its_plan() {
    let server = with_heavy_data(&["--query.timeout=200ms", "--query.log-slower-than=100ms"]);
    assert_eq!(failure(&server.ask("query_range?timeout=1h", HEAVY)).0, (503, "timeout".into()));
    let log = server.log();
    assert!(log.contains("slow query") && log.contains("(m[1d]") && log.contains("plan="), "{log}");
}

#[test]
fn stalled_clients_are_disconnected_and_give_their_room_back() {
    let server = Running::start(&["--web.read-timeout=1s"]);
    let half_a_body =
        "POST /api/v1/write HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999\r\n\r\nabc";
    let stalled = ["", "GET /-/ready HTTP/1.1\r\nHo", half_a_body].map(|sent| server.connect(sent));
    assert!(stalled.iter().all(is_closed));
    eventually("the room", || server.metric("promgrid_http_write_bytes_in_flight") == 0.0);
}

#[test]
fn at_the_connection_limit_the_longest_stalled_makes_room() {
    let server = Running::start(&["--web.max-connections=8", "--web.read-timeout=1h"]);
    let stalled = [(); 20].map(|()| server.connect("GET /"));
    server.write(&[("m", &[(0, 1.0)])]);
    assert!(stalled[..12].iter().all(is_closed));
    eventually("the limit", || server.metric("promgrid_http_connections") == 8.0);
}

#[test]
fn a_body_past_the_limit_is_refused_with_400_before_it_is_sent() {
    let server = Running::start(&["--write.max-request-size=1MB"]);
    assert_eq!(server.raw("POST /api/v1/write", &["Content-Length: 2000000"]).0, 400);
    assert_eq!(server.client.remote_write(&vec![0; 20 << 20]).unwrap().status, 400);
    assert_eq!(server.client.remote_write(b"not snappy").unwrap().status, 400);
    let unknown = [("content-encoding", "brotli")];
    assert_eq!(server.client.post("/api/v1/write", &unknown, b"").unwrap().status, 415);
}

#[test]
fn a_server_is_ready_only_between_starting_and_draining() {
    let home = Home::with(&[]);
    let server = Server::bind(WebOptions::on_any_port(), Settings::default()).unwrap();
    let client = Client::anonymous(&server.url()).unwrap();
    let paths = ["/-/healthy", "/metrics", "/-/ready", "/api/v1/labels"];
    let statuses = || paths.map(|path| client.get(path, &[]).unwrap().status);
    assert_eq!(statuses(), [200, 200, 503, 503]);
    let refused = client.remote_write(b"").unwrap();
    assert!(refused.status == 503 && refused.headers.contains_key("retry-after"));

    server.serve(Arc::new(Engine::open(EngineOptions::at(home.path("data"))).unwrap()));
    assert_eq!(statuses(), [200; 4]);
    server.drain();
    assert_eq!(statuses(), [200, 200, 503, 503]);
    server.stop();
}

#[test]
fn sigterm_ends_a_running_query_and_stops_cleanly() {
    let mut server = with_heavy_data(&[]);
    let mut client = start_heavy_query(&server);
    eventually("the query to run", || heavy_queries(&server) == [1.0, 0.0]);
    server.signal(Signal::TERM);
    eventually("draining", || server.client.get("/-/ready", &[]).unwrap().status == 503);
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("stopping"), "{reply}");
    assert!(server.wait().success(), "{}", server.log());
}

#[test]
fn queries_that_fit_the_memory_only_alone_all_succeed() {
    let server = with_heavy_data(&["--query.max-memory=24MB"]);
    // It needs all of a million values at once, which fit only once or twice.
    let form = "query=quantile(0.5,m)&start=0&end=249.5&step=0.5&summaries=off";
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| server.ask("query_range", form).success().unwrap());
        }
    });
}
