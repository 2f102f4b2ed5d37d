//! Remote read, and all else that a Thanos sidecar asks of a Prometheus.

use promgrid::cli::client::Response;
use promgrid::ingest::messages::read::*;
use promgrid::ingest::messages::v1::Label;
use promgrid::model::Matcher;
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
        (labelled("outer"), vec![(2000, three), (3000, zero)]),
        (labelled("b"), vec![(9000, two)]),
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
    assert_eq!(frames, [(labelled("outer"), 2000, 3000), (labelled("b"), 9000, 9000)]);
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
