//! Replies count against the memory for queries, and slow readers cannot keep it.

use std::io::Read;

use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::{Exemplar, Millis};

use super::running::Running;
use crate::support::{eventually, labels};

fn held(server: &Running) -> f64 {
    server.metric("promgrid_query_memory_bytes")
}

#[test]
fn every_route_counts_long_labels_and_exemplars() {
    let now = Millis::now();
    let routes = [
        "/api/v1/query?query=m",
        "/api/v1/query?query=count(sum%20by(long)(m))",
        "/api/v1/series?match[]=m",
        "/api/v1/label/long/values",
        "/api/v1/profile?match[]=m&by=long",
        "/api/v1/profile?match[]=m&label=long",
        "/api/v1/query_exemplars?query=traced",
        "/federate?match[]=m",
    ];
    // The labels take 6 MB, and so do the exemplars.
    for (limit, expected) in [("4MB", 422), ("64MB", 200)] {
        let server = Running::start(&[&format!("--query.max-memory={limit}")]);
        let mut request = Encoder::new(Version::V1);
        for series in 0..300 {
            request.floats(&labels(&format!("m{{long={series:020000}}}")), [(now, 1.0)]);
            let exemplar = |index| Exemplar {
                labels: labels(&format!("{{trace={index:0120}}}")),
                time: now - Millis(index),
                value: 1.0,
            };
            let points =
                Points { exemplars: (0..120).map(exemplar).collect(), ..Points::default() };
            request.series(&labels(&format!("traced{{i={series}}}")), &points, None);
        }
        server.send(&mut request).success().unwrap();
        for route in routes {
            assert_eq!(server.raw(&format!("GET {route}"), &[]).0, expected, "{route} in {limit}");
        }
        eventually("the memory to come back", || held(&server) == 0.0);
    }
}

#[test]
fn slow_readers_are_cut_off_once_a_query_needs_their_memory() {
    let server = Running::start(&["--query.max-memory=20MB"]);
    let mut request = Encoder::new(Version::V1);
    (0..2000).for_each(|i| request.floats(&labels(&format!("m{{i={i}}}")), [(Millis(0), 0.1)]));
    server.send(&mut request).success().unwrap();

    // A million values take 8 MB, and 20 MB as JSON, which is more than a socket holds.
    let range = "start=0&end=249.5&step=0.5&summaries=off";
    let head =
        format!("GET /api/v1/query_range?query=m&{range} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut reader = server.connect(&head);
    reader.read_exact(&mut [0; 100]).unwrap();
    server.ask("query_range", &format!("query=count(m)&{range}")).success().unwrap();
    assert!(held(&server) > 8e6, "a reader may be slow while nobody lacks memory");

    let hungry = "query=quantile(0.5,m)&start=0&end=249.75&step=0.25&summaries=off";
    server.ask("query_range", hungry).success().unwrap();
    assert_eq!(server.metric("promgrid_slow_readers_cut_off_total"), 1.0);
    let mut rest = Vec::new();
    let is_whole = reader.read_to_end(&mut rest).is_ok() && rest.ends_with(b"\r\n0\r\n\r\n");
    assert!(!is_whole, "a reply that was cut off must not pass for whole");
}
