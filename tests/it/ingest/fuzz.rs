//! Seeded mutations of valid requests. `PROMGRID_FUZZ_ROUNDS` makes a run longer.

use promgrid::ingest::Payload;
use promgrid::ingest::messages::v1;
use promgrid::model::Metadata;
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::plan::memory::peak_bytes;

/// The requests are a few KiB, and the store's own buffers are below this.
const LARGE: usize = 8 << 20;

pub fn mutations(original: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let rounds = std::env::var("PROMGRID_FUZZ_ROUNDS").map_or(400, |text| text.parse().unwrap());
    let mut random = StdRng::seed_from_u64(original.len() as u64);
    let extremes: [&[u8]; 6] =
        [&[0], &[0xff; 11], &[0xff, 0xff, 0xff, 0xff, 0x07], b"\\\"", b"1e999", b"[{"];
    (0..rounds).map(move |_| {
        let mut bytes = original.to_vec();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..bytes.len());
            let span = at..bytes.len().min(at + random.random_range(1..12));
            let extreme = extremes.choose(&mut random).unwrap().iter().copied();
            match random.random_range(0..6) {
                0 => bytes[at] = random.random(),
                1 | 2 => bytes[at] ^= 1 << random.random_range(0..8),
                3 => bytes[at..].iter_mut().zip(extreme).for_each(|(old, new)| *old = new),
                4 => _ = bytes.splice(span, extreme),
                _ => bytes.copy_within(span, 0),
            }
        }
        bytes
    })
}

fn message(version: Version) -> Vec<u8> {
    let (mut encoder, mut random) = (Encoder::new(version), StdRng::seed_from_u64(3));
    for series in
        [r#"m{a="1"}"#, r#"m{cluster="c", __replica__="a"}"#, r#"n{cluster="c", __replica__="b"}"#]
    {
        let metadata = Metadata { help: "Help".into(), ..Metadata::default() };
        encoder.series(
            &labels(series),
            &round_trip::points(&mut random, Millis(5)),
            Some(&metadata),
        );
    }
    snap::raw::Decoder::new().decompress_vec(&encoder.finish().body).unwrap()
}

/// Each status must come up, or the mutations have missed the decoder.
fn check(original: &[u8], expected: &[u16], mut write: impl FnMut(&[u8]) -> u16) {
    let mut statuses = std::collections::BTreeSet::new();
    for bytes in mutations(original) {
        let (status, peak) = peak_bytes(|| write(&bytes));
        assert!(peak < LARGE, "{peak} bytes were allocated for {bytes:?}");
        statuses.insert(status);
    }
    assert!(statuses.iter().eq(expected), "{statuses:?}");
}

fn status(result: Result<Written, WriteError>) -> u16 {
    result.map_or_else(|error| error.status(), |_| 204)
}

#[test]
fn remote_write_survives_mutated_messages() {
    for version in VERSIONS {
        let db = Fixture::new();
        check(&message(version), &[204, 400], |bytes| {
            status(send(&db, &Encoded::new(version, bytes)))
        });
    }
}

#[test]
fn every_point_that_prost_finds_in_a_mutated_message_is_written_or_refused() {
    let db = Fixture::new();
    let mut compared = 0;
    for bytes in mutations(&message(Version::V1)) {
        let Ok(request) = v1::Request::decode(&*bytes) else { continue };
        let (written, refused) = match send(&db, &Encoded::new(Version::V1, &bytes)) {
            Ok(written) => (written, 0),
            Err(WriteError::Rejected { written, count, .. }) => (written, count),
            // prost skips the fields of 2.0, and the groups of proto2.
            Err(_) => continue,
        };
        let series = request.timeseries.iter();
        let points = series.map(|it| it.samples.len() + it.histograms.len() + it.exemplars.len());
        let accounted = written.samples + written.histograms + written.exemplars + refused;
        assert_eq!(accounted, points.sum::<usize>() as u64, "{bytes:?}");
        compared += 1;
    }
    assert!(compared > 50, "{compared}");
}

#[test]
fn remote_write_survives_mutated_compression() {
    let (db, message) = (Fixture::new(), message(Version::V1));
    let snappy = Encoded::new(Version::V1, &message).body;
    for (encoding, body) in
        [("snappy", snappy), ("zstd", zstd::bulk::compress(&message, 1).unwrap())]
    {
        check(&body, &[204, 400], |body| {
            let payload = Payload { content_type: None, content_encoding: Some(encoding), body };
            status(db.engine.ingester().remote_write(payload))
        });
    }
}

#[test]
fn otlp_survives_mutated_messages() {
    let db = Fixture::new();
    let json = serde_json::from_str::<serde_json::Value>(otlp::EVERY_TYPE).unwrap().to_string();
    for (content_type, body) in
        [(otlp::PROTOBUF, otlp::as_protobuf(&json)), (otlp::JSON, json.into())]
    {
        check(&body, &[200, 400], |body| otlp::export(&db, content_type, body).status);
    }
}
