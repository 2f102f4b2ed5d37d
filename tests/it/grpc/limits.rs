//! Lanes, timeouts, cancellation and memory, as over HTTP.

use promgrid::api::grpc::messages::query::{QueryRangeRequest, QueryRequest, QueryResponse};
use promgrid::api::grpc::messages::store::{SeriesRequest, ShardInfo};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::Millis;
use tonic::{Code, Status};

use super::query::{instant, series_in};
use super::{QUERY, QUERY_RANGE, SERIES, Shard, store};
use crate::support::{eventually, labels};

fn with_heavy_data(flags: &[&str]) -> Shard {
    let flags = [&["--enable-feature=promql-experimental-functions"], flags].concat();
    let (shard, mut request) = (Shard::with("", &[], &flags), Encoder::new(Version::V1));
    for series in 0..2000 {
        let samples = (0..50).map(|index| (Millis(1000 + index), (index * series) as f64));
        request.floats(&labels(&format!("m{{i={series:01000}}}")), samples);
    }
    shard.server.send(&mut request).success().unwrap();
    shard
}

/// Each of its windows must be walked whole, which makes a billion steps of arithmetic.
fn heavy() -> QueryRangeRequest {
    let query = "sum(double_exponential_smoothing(m[1d], 0.5, 0.5))".into();
    QueryRangeRequest { query, end: 11_000, interval: 1, ..Default::default() }
}

#[test]
fn heavy_queries_queue_and_stop_when_their_clients_leave() {
    let shard = with_heavy_data(&["--query.max-concurrency=2"]);
    let heavy_queries = || {
        ["running", "waiting"].map(|state| {
            shard.server.metric(&format!("promgrid_queries_{state}{{lane=\"heavy\"}}"))
        })
    };
    let clients = tokio::runtime::Runtime::new().unwrap();
    for grpc in [(); 3].map(|()| shard.grpc.clone()) {
        clients.spawn(async move { grpc.start::<()>(QUERY_RANGE, heavy()).await });
    }
    eventually("a queue of heavy queries", || heavy_queries() == [1.0, 2.0]);
    let quick = shard.grpc.call::<QueryResponse>(QUERY, instant("count(m)")).unwrap();
    assert_eq!(series_in(&quick)[0].1, [(10_000, 2000.0)]);
    let impatient = shard.grpc.call::<()>(QUERY_RANGE, QueryRangeRequest { timeout: 1, ..heavy() });
    assert_eq!(impatient.unwrap_err().code(), Code::DeadlineExceeded);

    drop(clients);
    eventually("them to stop", || heavy_queries() == [0.0, 0.0]);
    eventually("their memory", || shard.server.metric("promgrid_query_memory_bytes") == 0.0);
    let page = shard.server.client.get("/metrics", &[]).unwrap();
    assert!(!page.text().contains(r#"QueryRange",code="200""#));
}

#[test]
fn requests_and_replies_keep_to_their_limits() {
    let shard = with_heavy_data(&["--query.max-memory=1MiB"]);
    let status = shard.grpc.call::<()>(SERIES, store::request("m")).unwrap_err();
    assert!(status.message().contains("--query.max-memory"), "{status}");
    let status = shard.grpc.call::<()>(QUERY, instant(&" ".repeat(5 << 20))).unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
    let replica_labels = (0..10_000).map(|number| format!("r{number}")).collect();
    let status = shard.grpc.call::<()>(QUERY, QueryRequest { replica_labels, ..instant("m") });
    assert_eq!(status.unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn no_extreme_number_is_an_internal_error() {
    let shard = Shard::new();
    shard.server.write(&[("m", &[(1000, 1.0)])]);
    let extremes = [i64::MIN, -1, 0, 1, i64::MAX];
    for (a, b) in extremes.iter().flat_map(|&a| extremes.map(|b| (a, b))) {
        let query = instant("m or rate(m[1m] offset 1m)");
        let shard_info = Some(ShardInfo { index: a, total: b, ..ShardInfo::default() });
        let range =
            QueryRangeRequest { start: a, end: b, interval: i64::MAX, ..Default::default() };
        let series = SeriesRequest { start: a, end: b, limit: b, ..store::request("m") };
        for outcome in [
            shard.grpc.call::<()>(QUERY, QueryRequest { time: a, lookback: b, ..query }),
            shard.grpc.call(QUERY_RANGE, QueryRangeRequest { query: "m".into(), ..range }),
            shard.grpc.call(SERIES, SeriesRequest { batch_size: a, ..series }),
            shard.grpc.call(SERIES, SeriesRequest { shard_info, ..store::request("m") }),
        ] {
            let code = outcome.as_ref().map_or_else(Status::code, |_| Code::Ok);
            assert!(matches!(code, Code::Ok | Code::InvalidArgument), "{a}, {b}: {outcome:?}");
        }
    }
}
