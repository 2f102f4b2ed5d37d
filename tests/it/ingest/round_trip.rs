//! Random requests, with `prost` as the oracle for our walker and our encoder.

use promgrid::ingest::messages::{Sample, v1, v2};
use promgrid::ingest::{FloatSample, Points};
use promgrid::model::histogram::{Bucket, CUSTOM_SCHEMA, ResetHint};
use promgrid::model::{Exemplar, Histogram, HistogramSample, Metadata, MetricKind};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::*;

/// Of lengths on both sides of every size at which a decoder changes its method.
fn text(random: &mut StdRng) -> String {
    let length =
        *[1, 2, 14, 15, 16, 29, 30, 31, 60, 64, 120, 127, 128, 300].choose(random).unwrap();
    (0..length).map(|_| *['a', 'b', '\n', '"', '\u{12}', 'é'].choose(random).unwrap()).collect()
}

fn random_labels(random: &mut StdRng) -> Labels {
    let texts = Vec::from_iter((0..1 + 2 * random.random_range(0..6)).map(|_| text(random)));
    let pairs = texts[1..].chunks(2).map(|pair| (&*pair[0], &*pair[1]));
    pairs.chain([(METRIC_NAME, &*texts[0])]).collect()
}

fn histogram(random: &mut StdRng) -> Histogram {
    let (custom, integer) = (random.random_bool(0.3), random.random());
    let mut side = |indices: std::ops::Range<i32>| {
        let counts = indices.map(|index| Bucket { index, count: random.random_range(0..3).into() });
        Vec::from_iter(counts.filter(|bucket| bucket.count > 0.0))
    };
    let (positive, negative) =
        if custom { (side(0..4), vec![]) } else { (side(-9..9), side(70..80)) };
    let zero_count = if custom { 0.0 } else { 2.0 };
    Histogram {
        schema: if custom { CUSTOM_SCHEMA } else { random.random_range(-4..=8) },
        count: positive.iter().chain(&negative).fold(zero_count, |sum, bucket| sum + bucket.count),
        sum: random.random(),
        zero_threshold: zero_count / 1024.0,
        zero_count,
        positive,
        negative,
        custom_bounds: custom.then(|| [-1.0, 0.5, 8.0].into()),
        reset_hint: ResetHint::Gauge,
        integer,
    }
}

/// Points of every kind, all at `time` or just after.
pub fn points(random: &mut StdRng, time: Millis) -> Points {
    let (start, value) = (Millis(random.random_range(1..99)), f64::from_bits(random.random()));
    let exemplar = Exemplar { labels: [("trace_id", "é1")].into(), time, value: random.random() };
    Points {
        floats: vec![FloatSample { time, start, value }],
        histograms: vec![HistogramSample {
            time: time + Millis(1),
            start,
            value: histogram(random),
        }],
        exemplars: vec![exemplar],
    }
}

fn float_bits(samples: &Samples) -> Vec<(i64, u64)> {
    samples
        .times
        .iter()
        .zip(&samples.values)
        .map(|(time, value)| (time.0, value.to_bits()))
        .collect()
}

#[test]
fn what_prost_writes_is_stored_bit_for_bit() {
    let (db, mut random) = (Fixture::new(), StdRng::seed_from_u64(1));
    let pool = Vec::from_iter((0..60).map(|_| random_labels(&mut random)));
    let mut expected = BTreeMap::<Labels, Vec<(i64, u64)>>::new();
    let mut timestamp = -200;
    for round in 0..40 {
        let (mut first, mut second) = (v1::Request::default(), v2::Request::default());
        for labels in pool.sample(&mut random, 20).collect::<Vec<_>>() {
            let mut pairs = Vec::from_iter(labels.iter());
            if random.random_bool(0.2) {
                pairs.shuffle(&mut random);
            }
            timestamp += 1;
            let bits = if random.random_bool(0.2) { 0 } else { random.random() };
            expected.entry(labels.clone()).or_default().push((timestamp, bits));
            let samples =
                vec![Sample { value: f64::from_bits(bits), timestamp, start_timestamp: 0 }];
            let from = second.symbols.len() as u32;
            second
                .symbols
                .extend(pairs.iter().flat_map(|&(name, value)| [name.into(), value.into()]));
            let labels_refs = (from..second.symbols.len() as u32).collect();
            second.timeseries.push(v2::TimeSeries {
                labels_refs,
                samples: samples.clone(),
                ..Default::default()
            });
            let labels = pairs.into_iter().map(v1::Label::from).collect();
            first.timeseries.push(v1::TimeSeries { labels, samples, ..Default::default() });
        }
        let version = VERSIONS[round / 5 % 2];
        let message =
            if version == Version::V1 { first.encode_to_vec() } else { second.encode_to_vec() };
        send(&db, &Encoded::new(version, &message)).unwrap();
    }
    let found = stored(&db).into_iter().map(|(labels, samples)| (labels, float_bits(&samples)));
    assert_eq!(BTreeMap::from_iter(found), expected);
}

#[test]
fn all_that_the_encoder_writes_comes_back_also_through_prost() {
    let mut random = StdRng::seed_from_u64(2);
    for version in VERSIONS {
        let (db, mut encoder) = (Fixture::new(), Encoder::new(version));
        let mut sent =
            BTreeMap::from_iter((0..50).map(|index| {
                (random_labels(&mut random), points(&mut random, Millis(1000 + index)))
            }));
        let metadata =
            Metadata { kind: MetricKind::Gauge, help: "Help".into(), unit: "bytes".into() };
        sent.iter().for_each(|(labels, points)| encoder.series(labels, points, Some(&metadata)));
        let message = snap::raw::Decoder::new().decompress_vec(&encoder.finish().body).unwrap();
        let rewritten = match version {
            Version::V1 => v1::Request::decode(&*message).unwrap().encode_to_vec(),
            Version::V2 => v2::Request::decode(&*message).unwrap().encode_to_vec(),
        };
        let written = send(&db, &Encoded::new(version, &rewritten)).unwrap();
        assert_eq!(
            [written.samples, written.histograms, written.exemplars],
            [sent.len() as u64; 3]
        );

        let (store, found) = (db.engine.store(), stored(&db));
        let exemplars =
            BTreeMap::from_iter(store.exemplars(&[everything()], TimeRange::ALL).unwrap());
        for (labels, points) in &mut sent {
            let FloatSample { time, start, value } = points.floats[0];
            assert_eq!(float_bits(&found[labels]), [(time.0, value.to_bits())]);
            match version {
                Version::V1 => points.histograms[0].start = Millis::ZERO,
                Version::V2 => assert_eq!(found[labels].starts, [start]),
            }
            assert_eq!(found[labels].histograms, points.histograms);
            assert_eq!(exemplars[labels], points.exemplars);
            assert_eq!(store.metadata(None)[labels.metric()], std::slice::from_ref(&metadata));
        }
    }
}
