//! What Thanos's distributed engine asks.

use std::sync::Arc;

use promgrid::api::grpc::messages::InfoResponse;
use promgrid::api::grpc::messages::query::*;
use promgrid::api::grpc::messages::store::ShardInfo;
use promgrid::api::{Server, Settings, WebOptions};
use promgrid::cli::client::Client;
use promgrid::engine::{Engine, EngineOptions};
use promgrid::ingest::messages::Count;
use promgrid::ingest::{Encoder, Points, Version};
use promgrid::model::{Histogram, HistogramSample, Labels, Millis, Steps};
use tonic::Code;
use tonic::codec::CompressionEncoding;

use super::{Grpc, INFO, QUERY, QUERY_RANGE, Shard, read_labels};
use crate::support::labels;

/// As Thanos sends it, at 10 s.
pub fn instant(query: &str) -> QueryRequest {
    let (query, replica_labels) = (query.into(), vec!["replica".into()]);
    QueryRequest { query, time: 10, replica_labels, enable_dedup: true, ..Default::default() }
}

fn range(query: &str) -> QueryRangeRequest {
    QueryRangeRequest { query: query.into(), start: 5, end: 12, interval: 5, ..Default::default() }
}

pub fn series_in(reply: &[QueryResponse]) -> Vec<(Labels, Vec<(i64, f64)>)> {
    let batched = reply.iter().flat_map(|message| &message.batch).flat_map(|own| &own.series);
    let all = reply.iter().flat_map(|message| &message.series).chain(batched);
    let points = |samples: &[promgrid::ingest::messages::Sample]| {
        samples.iter().map(|sample| (sample.timestamp, sample.value)).collect()
    };
    all.map(|series| (read_labels(&series.labels), points(&series.samples))).collect()
}

fn filled() -> Shard {
    let shard = Shard::new();
    shard.server.write(&[
        (r#"m{job="a", pod="1"}"#, &[(5000, 1.0), (10_000, 2.0)]),
        (r#"m{job="a", pod="2"}"#, &[(9000, 40.0)]),
    ]);
    shard
}

#[test]
fn results_have_the_external_labels_but_those_of_replicas() {
    let grpc = &filled();
    let ask = |request| series_in(&grpc.grpc.call(QUERY, request).unwrap());
    let sum = r#"sum by (job, replica, shard) (m{shard=~"0|1", replica="a"})"#;
    assert_eq!(ask(instant(sum)), [(labels(r#"{job="a", shard="0"}"#), vec![(10_000, 42.0)])]);
    let unmerged = QueryRequest { enable_dedup: false, ..instant(sum) };
    assert_eq!(ask(unmerged)[0].0, labels(r#"{job="a", replica="a", shard="0"}"#));
    assert_eq!(ask(instant(r#"m{shard!="0"}"#)), []);
    assert_eq!(ask(instant("time()")), [(Labels::default(), vec![(10_000, 10.0)])]);
    assert_eq!(ask(QueryRequest { lookback: 1, ..instant("sum(m)") })[0].1, [(10_000, 2.0)]);

    let reply = grpc.grpc.call::<QueryResponse>(QUERY_RANGE, range("sum(m)")).unwrap();
    assert_eq!(series_in(&reply), [(Labels::default(), vec![(5000, 1.0), (10_000, 42.0)])]);
    assert_eq!(reply.last().unwrap().stats, Some(QueryStats { samples_total: 3 }));
}

#[test]
fn what_the_api_cannot_answer_rightly_is_refused_with_its_cause() {
    let shard = filled();
    let pair = [r#"up{replica="x"}"#, r#"up{replica="y"}"#];
    shard.server.write(&pair.map(|name| (name, &[(1000, 1.0)][..])));
    let shard_info = Some(ShardInfo { total: 2, ..ShardInfo::default() });
    for (request, code, cause) in [
        (instant("sum("), Code::InvalidArgument, "parse error"),
        (instant("m[1m]"), Code::InvalidArgument, "range vector"),
        (instant("m + on (job) m"), Code::Aborted, "duplicate series"),
        (instant("sum(up)"), Code::Aborted, "ha.replica_label"),
        (QueryRequest { time: 9000, ..instant("sum(up @ 2)") }, Code::Aborted, "ha.replica_label"),
        (QueryRequest { shard_info, ..instant("m") }, Code::InvalidArgument, "shard_info"),
    ] {
        let status = shard.grpc.call::<()>(QUERY, request).unwrap_err();
        assert!(status.code() == code && status.message().contains(cause), "{status}");
    }
    for request in [
        QueryRangeRequest { interval: 0, ..range("m") },
        QueryRangeRequest { end: 0, ..range("m") },
        QueryRangeRequest { start: i64::MIN, end: i64::MAX, ..range("m") },
    ] {
        let status = shard.grpc.call::<()>(QUERY_RANGE, request).unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    }
}

#[test]
fn a_large_result_comes_whole_in_batches_and_in_any_compression() {
    let mut shard = Shard::new();
    let names = Vec::from_iter((0..1000).map(|id| format!(r#"m{{id="{id:01000}"}}"#)));
    shard.server.write(&Vec::from_iter(names.iter().map(|name| (&**name, &[(1000, 1.0)][..]))));
    for compression in [None, Some(CompressionEncoding::Gzip), Some(CompressionEncoding::Zstd)] {
        shard.grpc.compression = compression;
        let request = QueryRequest { batch_size: 64, ..instant("m") };
        let reply = shard.grpc.call::<QueryResponse>(QUERY, request).unwrap();
        let sizes = reply.iter().flat_map(|own| &own.batch).map(|batch| batch.series.len());
        assert_eq!(Vec::from_iter(sizes), [&[64; 15][..], &[40]].concat());
        let ids = series_in(&reply).into_iter().map(|own| own.0.get("id").parse::<u32>().unwrap());
        assert!(ids.eq(0..1000));
    }
}

#[test]
fn histograms_have_float_counts_and_warnings_come_first() {
    let shard = filled();
    let value = Histogram { count: 3.0, zero_count: 3.0, integer: true, ..Histogram::default() };
    let histograms = vec![HistogramSample { time: Millis(1000), start: Millis::ZERO, value }];
    let mut request = Encoder::new(Version::V2);
    request.series(&labels("h"), &Points { histograms, ..Points::default() }, None);
    shard.server.send(&mut request).success().unwrap();
    let reply = shard.grpc.call::<QueryResponse>(QUERY_RANGE, range("h")).unwrap();
    let sent = reply[0].series.iter().flat_map(|series| &series.histograms);
    let counts = Vec::from_iter(sent.map(|own| (own.timestamp, own.count)));
    assert_eq!(counts, [5000, 10_000].map(|time| (time, Some(Count::Float(3.0)))));

    let reply = shard.grpc.call::<QueryResponse>(QUERY, instant("quantile(2, m)")).unwrap();
    assert!(reply[0].warning.as_ref().unwrap().contains("quantile value should be between"));
}

#[test]
fn only_a_query_that_allows_downsampling_gets_the_configured_accuracy() {
    let folder = tempfile::TempDir::new().unwrap();
    let engine = Arc::new(Engine::open(EngineOptions::at(folder.path())).unwrap());
    let (start, end) = (Millis::days(20_000), Millis::days(20_000) + Millis::hours(3));
    let mut request = Encoder::new(Version::V1);
    for pod in 1..=10_000 {
        let times = Steps::between(start, end, Millis::minutes(4)).times();
        let series = labels(&format!(r#"m{{job="a", pod="{pod}"}}"#));
        request.floats(&series, times.map(|time| (time, f64::from(pod))));
    }
    let options = WebOptions::on_any_port();
    let options = WebOptions { grpc_address: Some(options.address), ..options };
    let server = Server::start(engine.clone(), options).unwrap();
    let client = Client::anonymous(&server.url()).unwrap();
    client.remote_write(&request.finish().body).unwrap().success().unwrap();
    engine.settle();

    let grpc = Grpc::new(&server.grpc_address().unwrap().to_string());
    let is_approximate = |max_resolution| {
        let (start, end, interval) = (start.0 / 1000, start.0 / 1000 + 7000, 300);
        let query = range("quantile by (job, shard) (0.9, m)");
        let request = QueryRangeRequest { start, end, interval, max_resolution, ..query };
        let reply = grpc.call::<QueryResponse>(QUERY_RANGE, request).unwrap();
        assert!((series_in(&reply)[0].1[5].1 / 9000.1 - 1.0).abs() <= 0.01);
        reply.iter().flat_map(|own| &own.warning).any(|line| line.starts_with("approximate"))
    };
    let external_labels = labels(r#"{shard="0"}"#);
    let downsampled_accuracy = Some("0.01".parse().unwrap());
    let settings = Settings { external_labels, downsampled_accuracy, ..Settings::default() };
    server.reload(settings).unwrap();
    assert!(is_approximate(60) && !is_approximate(0));
    server.reload(Settings::default()).unwrap();
    assert!(!is_approximate(60));
}

#[test]
fn a_new_shard_claims_all_times_so_that_thanos_asks_it_for_every_window() {
    let info = filled().grpc.call::<InfoResponse>(INFO, ()).unwrap().remove(0);
    let [own] = &info.store.unwrap().tsdb_infos[..] else { panic!() };
    assert_eq!((own.min_time, own.max_time), (i64::MIN, i64::MAX));
    assert_eq!(read_labels(&own.labels.labels), labels(r#"{replica="a", shard="0"}"#));
}
