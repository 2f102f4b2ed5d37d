//! What Thanos's ordinary mode asks.

use promgrid::api::grpc::messages::store::*;
use promgrid::model::Labels;

use super::{Grpc, SERIES, Shard, matchers, read_labels};
use crate::support::labels;

fn filled() -> Shard {
    let shard = Shard::new();
    shard.server.write(&[
        (r#"m{job="a"}"#, &[(1000, 1.0), (2000, 2.0)]),
        // Only `shard` puts this one before the one above.
        (r#"m{job="a", pod="1"}"#, &[(2000, 1.0)]),
        // Only `replica` puts these in this order.
        (r#"m{job="b", replica="x", zone="2"}"#, &[(2000, 1.0)]),
        (r#"m{job="b", replica="y", shard="9", zone="1"}"#, &[(2000, 1.0)]),
        (r#"m{job="0"}"#, &[(500, 1.0), (9000, 1.0)]),
    ]);
    shard
}

pub fn request(selector: &str) -> SeriesRequest {
    let (matchers, without_replica_labels) = (matchers(selector), vec!["replica".into()]);
    SeriesRequest { start: 1000, end: 3000, matchers, without_replica_labels, ..Default::default() }
}

fn series(grpc: &Grpc, request: SeriesRequest) -> Vec<Series> {
    let reply = grpc.call::<SeriesResponse>(SERIES, request).unwrap().into_iter();
    reply.flat_map(|own| own.batch.map_or(Vec::from_iter(own.series), |own| own.series)).collect()
}

pub fn names(grpc: &Grpc, request: SeriesRequest) -> Vec<Labels> {
    series(grpc, request).iter().map(|series| read_labels(&series.labels)).collect()
}

#[test]
fn series_are_in_the_order_of_the_labels_that_they_are_sent_with() {
    let shard = filled();
    let expected = [
        r#"m{job="a", pod="1", shard="0"}"#,
        r#"m{job="a", shard="0"}"#,
        r#"m{job="b", shard="0", zone="1"}"#,
        r#"m{job="b", shard="0", zone="2"}"#,
    ]
    .map(labels);
    for batch_size in [0, 3] {
        let all = SeriesRequest { batch_size, ..request(r#"m{shard=~"0|1", replica!="b"}"#) };
        assert_eq!(names(&shard.grpc, all.clone()), expected);
        assert_eq!(names(&shard.grpc, SeriesRequest { limit: 2, ..all }), expected[..2]);
    }
    assert_eq!(names(&shard.grpc, request(r#"m{shard="9"}"#)), []);

    let chunks = |request| series(&shard.grpc, request).remove(0).chunks;
    let one = request(r#"m{job="a", pod=""}"#);
    let [chunk] = &chunks(one.clone())[..] else { panic!() };
    assert_eq!((chunk.first, chunk.last, chunk.raw.encoding), (1000, 2000, 0));
    assert_eq!(chunks(SeriesRequest { skip_chunks: true, ..one }), []);
}

#[test]
fn a_group_lies_in_the_shard_that_its_hash_names() {
    let shard = filled();
    for (by, listed, hashed) in [
        (true, &["job", "shard"][..], &b"job\xffb\xffshard\xff0\xff"[..]),
        (false, &["pod", "shard", "zone"], b"__name__\xffm\xffjob\xffb\xff"),
    ] {
        let home = (xxhash_rust::xxh64::xxh64(hashed, 0) % 7) as i64;
        for index in 0..7 {
            let labels = listed.iter().map(|&name| name.into()).collect();
            let shard_info = Some(ShardInfo { index, total: 7, by, labels });
            let found =
                series(&shard.grpc, SeriesRequest { shard_info, ..request(r#"m{job="b"}"#) });
            assert_eq!(found.len(), if index == home { 2 } else { 0 });
        }
    }
}

#[test]
fn external_labels_are_listed_where_there_are_series() {
    let shard = filled();
    let without_replica_labels = vec!["replica".to_owned()];
    let names = |selector, limit| {
        let (matchers, without_replica_labels) =
            (matchers(selector), without_replica_labels.clone());
        let request =
            LabelNamesRequest { start: 0, end: 3000, matchers, without_replica_labels, limit };
        let reply = shard.grpc.call::<LabelsResponse>("/thanos.Store/LabelNames", request);
        reply.unwrap().remove(0).texts
    };
    assert_eq!(names(r#"{job="b"}"#, 0), ["__name__", "job", "shard", "zone"]);
    assert_eq!(names(r#"{shard="0"}"#, 3), ["__name__", "job", "pod"]);
    assert!(names(r#"{job="none"}"#, 0).is_empty() && names(r#"{shard="1"}"#, 0).is_empty());

    for (label, selector, limit, expected) in [
        ("job", r#"{shard!="1"}"#, 0, &["0", "a", "b"][..]),
        ("job", "m", 2, &["0", "a"]),
        ("job", r#"{shard="1"}"#, 0, &[]),
        ("shard", "m", 0, &["0"]),
        ("shard", "none", 0, &[]),
        ("replica", "m", 0, &[]),
    ] {
        let request = LabelValuesRequest {
            label: label.into(),
            start: 0,
            end: 3000,
            matchers: matchers(selector),
            without_replica_labels: without_replica_labels.clone(),
            limit,
        };
        let reply = shard.grpc.call::<LabelsResponse>("/thanos.Store/LabelValues", request);
        assert_eq!(reply.unwrap()[0].texts, expected, "{label} of {selector}");
    }
}
