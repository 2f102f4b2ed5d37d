//! Remote read, and all else that a Thanos sidecar asks of a Prometheus.

use promgrid::cli::client::Response;
use promgrid::ingest::messages::read::*;
use promgrid::ingest::messages::v1::Label;
use promgrid::model::Matcher;
use promgrid::promql::parse_selector;
use prost::Message;

use super::running::{Home, Running, failure};

fn shard(home: &Home) -> Running {
    home.put("promgrid.yml", "external_labels: {shard: 'a: \"1\"', job: outer}");
    let server = home.serve(&["--config.file=promgrid.yml"]);
    server.write(&[
        (r#"m{job="b"}"#, &[(1000, 1.0), (9000, 2.0)]),
        ("m", &[(2000, 3.0), (3000, -0.0)]),
    ]);
    server.write(&[(r#"m{job="around"}"#, &[(1500, 0.0), (9500, 0.0)])]);
    server
}

fn read(server: &Running, response_types: &[i32]) -> Response {
    let matchers = [Matcher::equal("__name__", "m"), Matcher::equal("shard", "a: \"1\"")];
    let query =
        Query { start: 2000, end: 9000, matchers: matchers.iter().map(Into::into).collect() };
    post(
        server,
        &ReadRequest { queries: vec![query], response_types: response_types.into() }
            .encode_to_vec(),
    )
}

fn post(server: &Running, message: &[u8]) -> Response {
    let body = snap::raw::Encoder::new().compress_vec(message).unwrap();
    // What Thanos calls it.
    server
        .client
        .post("/api/v1/read", &[("content-type", "application/x-stream-protobuf")], &body)
        .unwrap()
}

fn labelled(job: &str) -> Vec<Label> {
    [("__name__", "m"), ("job", job), ("shard", "a: \"1\"")].map(Label::from).into()
}

#[test]
fn samples_come_within_the_range_and_with_the_external_labels() {
    let home = Home::with(&[]);
    let body = read(&shard(&home), &[]).success().unwrap().body;
    let message = snap::raw::Decoder::new().decompress_vec(&body).unwrap();
    let series = ReadResponse::decode(&*message).unwrap().results.remove(0).timeseries.into_iter();
    let series = series.map(|own| {
        (
            own.labels,
            Vec::from_iter(own.samples.iter().map(|own| (own.timestamp, own.value.to_bits()))),
        )
    });
    let [two, three, zero] = [2.0, 3.0, -0.0_f64].map(f64::to_bits);
    let expected = [
        (labelled("b"), vec![(9000, two)]),
        (labelled("outer"), vec![(2000, three), (3000, zero)]),
    ];
    assert_eq!(Vec::from_iter(series), expected);
}

#[test]
fn a_stream_has_one_checksummed_frame_for_each_series() {
    let home = Home::with(&[]);
    let body = read(&shard(&home), &[7, STREAMED_CHUNKS, SAMPLES]).success().unwrap().body;
    let (mut rest, mut frames) = (&body[..], Vec::new());
    while !rest.is_empty() {
        let length = prost::decode_length_delimiter(&mut rest).unwrap();
        let (checksum, frame) = rest.split_off(..4 + length).unwrap().split_at(4);
        assert_eq!(checksum, crc_fast::crc32_iscsi(frame).to_be_bytes());
        let series = ChunkedResponse::decode(frame).unwrap().series.remove(0);
        frames.push((series.labels, series.chunks[0].first, series.chunks[0].last));
    }
    assert_eq!(frames, [(labelled("b"), 9000, 9000), (labelled("outer"), 2000, 3000)]);
}

/// The label `name` of each series that the selector finds, in the order of the reply.
fn found(server: &Running, path: &str, selector: &str, name: &str) -> Vec<String> {
    let matchers = parse_selector(selector).unwrap().iter().map(Into::into).collect();
    let queries = vec![Query { start: 0, end: 10_000, matchers }];
    let request = ReadRequest { queries, response_types: Vec::new() }.encode_to_vec();
    let body = snap::raw::Encoder::new().compress_vec(&request).unwrap();
    let body = server.client.post(path, &[], &body).unwrap().success().unwrap().body;
    let message = snap::raw::Decoder::new().decompress_vec(&body).unwrap();
    let series = ReadResponse::decode(&*message).unwrap().results.remove(0).timeseries;
    let labels = series.into_iter().flat_map(|series| series.labels);
    let named = labels.filter(|label| label.name == name.as_bytes());
    named.map(|label| String::from_utf8(label.value).unwrap()).collect()
}

#[test]
fn every_kind_of_matcher_sees_the_external_labels() {
    let home = Home::with(&[("promgrid.yml", "external_labels: {shard: '0'}")]);
    let server = home.serve(&["--config.file=promgrid.yml"]);
    server.write(&[("m", &[(1000, 1.0)]), (r#"m{shard="7"}"#, &[(1000, 1.0)])]);
    for (matcher, expected) in [
        (r#"="0""#, &["0"][..]),
        (r#"=~"0|1""#, &["0"]),
        (r#"=~"0|7""#, &["0", "7"]),
        (r#"!="0""#, &["7"]),
        (r#"!="""#, &["0", "7"]),
        (r#"!~"7|""#, &["0"]),
        (r#"="""#, &[]),
    ] {
        let selector = format!("m{{shard{matcher}}}");
        assert_eq!(found(&server, "/api/v1/read", &selector, "shard"), expected, "{selector}");
    }
}

#[test]
fn only_series_within_the_restriction_are_read() {
    let home = Home::with(&[]);
    let server = shard(&home);
    let jobs = |query| found(&server, &format!("/api/v1/read{query}"), "m", "job");
    assert_eq!(jobs(""), ["around", "b", "outer"]);
    assert_eq!(jobs("?extra_label=job=b"), ["b"]);
    assert_eq!(jobs("?extra_filters[]=%7Bjob=%22around%22%7D"), ["around"]);
}

#[test]
fn labels_count_against_the_memory_for_queries_at_their_real_size() {
    let server = Running::start(&["--query.max-memory=4MiB"]);
    let names = Vec::from_iter((0..200).map(|id| format!(r#"m{{id="{id:050000}"}}"#)));
    server.write(&Vec::from_iter(names.iter().map(|name| (&**name, &[(1000, 1.0)][..]))));
    let matchers = vec![(&Matcher::equal("__name__", "m")).into()];
    let queries = vec![Query { start: 0, end: 2000, matchers }];
    let request = ReadRequest { queries, response_types: vec![STREAMED_CHUNKS] };
    let ((status, _), message) = failure(&post(&server, &request.encode_to_vec()));
    assert!(status == 422 && message.contains("--query.max-memory"), "{status}: {message}");
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let server = Running::start(&[]);
    let with = |op, value: &str| {
        let matchers = vec![LabelMatcher { op, name: "a".into(), value: value.into() }];
        ReadRequest {
            queries: vec![Query { start: 0, end: 1, matchers }],
            response_types: Vec::new(),
        }
    };
    for (response, cause) in [
        (read(&server, &[7]), "neither samples nor"),
        (post(&server, &with(9, "b").encode_to_vec()), "type of matcher"),
        (post(&server, &with(2, "(").encode_to_vec()), "regexp"),
        (post(&server, &[0x0a, 0x00].repeat(100)), "64 queries"),
        (post(&server, &[0xff]), "decode"),
        (post(&server, &vec![0; 10 << 20]), "larger than the limit"),
        (server.client.post("/api/v1/read", &[], &[5, 0xff]).unwrap(), "decompress"),
    ] {
        let ((status, _), message) = failure(&response);
        assert!(status == 400 && message.contains(cause), "{status}: {message}");
    }
}

#[test]
fn a_sidecar_finds_the_external_labels_and_the_oldest_time() {
    const OLDEST: &str = "prometheus_tsdb_lowest_timestamp_seconds";
    assert_eq!(Running::start(&[]).metric(OLDEST) * 1000.0, i64::MAX as f64);
    let home = Home::with(&[]);
    let server = shard(&home);
    assert_eq!(server.metric(OLDEST), 1.0);
    let config = server.data("status/config", &[]);
    let config: serde_json::Value =
        serde_saphyr::from_str(config["yaml"].as_str().unwrap()).unwrap();
    assert_eq!(
        config["global"]["external_labels"],
        serde_json::json!({"shard": "a: \"1\"", "job": "outer"})
    );
}
