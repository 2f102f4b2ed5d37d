use rand::prelude::*;

use super::*;
use crate::codec::{Input, Packing};
use crate::model::histogram::{Bucket, CUSTOM_SCHEMA};
use crate::model::{Histogram, HistogramSample, Millis, TimeRange};

/// A counter that now and then rests, resets, gains a bucket, or turns into something odd.
fn series(random: &mut StdRng) -> Vec<HistogramSample> {
    const ODD: [f64; 8] = [0.0, -0.0, 0.1, -3.0, 1e19, 9.2e18, f64::NAN, f64::INFINITY];
    let (mut value, mut time, mut start) = (Histogram::default(), -1000, 0);
    let calm = *[12, 60, 2000].choose(random).unwrap();
    let next = |_| {
        let (odd, index) = (*ODD.choose(random).unwrap(), random.random_range(-70..70));
        let side = if random.random_bool(0.8) { &mut value.positive } else { &mut value.negative };
        match random.random_range(0..calm) {
            0 => (value, start) = (Histogram::default(), time),
            1 => side.iter_mut().take(1).for_each(|bucket| bucket.count = odd),
            2 => side.push(Bucket { index: random.random(), count: 1.0 }),
            3 => (value.count, value.zero_count, value.sum) = (odd, odd, odd),
            4 => (value.schema, value.custom_bounds) = (CUSTOM_SCHEMA, Some([odd, 7.0].into())),
            5 => (value.integer, value.reset_hint) = (random.random(), HINTS[index as usize % 4]),
            6 => value.zero_threshold = odd,
            _ if random.random_bool(0.3) => {}
            _ => {
                if let Err(at) = side.binary_search_by_key(&index, |bucket| bucket.index) {
                    side.insert(at, Bucket { index, count: 1.0 });
                }
                side.iter_mut().for_each(|own| own.count += f64::from(random.random_range(0..9)));
                (value.count, value.sum) = (value.count + 9.0, value.sum + random.random::<f64>());
            }
        }
        time += random.random_range(1..30_000);
        HistogramSample { time: Millis(time), start: Millis(start), value: value.clone() }
    };
    (0..300).map(next).collect()
}

/// Tells any two floats apart, NaNs too.
fn exactly(own: &Histogram) -> impl PartialEq + std::fmt::Debug + use<> {
    let bounds = own.custom_bounds.iter().flat_map(|bounds| bounds.iter().copied());
    let floats = own.figures().chain([own.zero_threshold]).chain(bounds);
    let indices = [&own.positive, &own.negative].map(|side| side.iter().map(|b| b.index).collect());
    let kind = (own.schema, own.integer, own.reset_hint, own.custom_bounds.is_some());
    (kind, indices as [Vec<i32>; 2], Vec::from_iter(floats.map(f64::to_bits)))
}

fn pages(mut samples: &[HistogramSample], packing: Packing) -> Vec<Vec<u8>> {
    let (mut encoder, mut pages) = (columns::Encoder::default(), Vec::new());
    while !samples.is_empty() {
        let mut page = Vec::new();
        samples = &samples[encoder.encode(samples, packing, &mut page)..];
        pages.push(page);
    }
    pages
}

#[test]
fn histograms_come_back_bit_for_bit_in_every_form() {
    for seed in 0..12 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (samples, mut all_rows, mut before) = (series(random), Vec::new(), Box::default());
        for HistogramSample { value, .. } in &samples {
            let alone = encode_alone(value);
            assert_eq!(exactly(&decode_alone(&alone).unwrap()), exactly(value));
            rows::put(&before, &alone, &mut all_rows);
            before = alone;
        }
        let (mut reader, mut input) = (rows::Reader::default(), Input(&all_rows));
        for HistogramSample { value, .. } in &samples {
            reader.advance(&mut input).unwrap();
            if random.random() {
                assert_eq!(exactly(&reader.histogram().unwrap()), exactly(value));
            }
        }
        let packing = if seed % 2 == 0 { Packing::Fast } else { Packing::Dense };
        let (pages, from) = (pages(&samples, packing), random.random_range(0..200));
        for wanted in [&samples[..], &samples[from..from + 99]] {
            let range = TimeRange::new(wanted[0].time, wanted[wanted.len() - 1].time);
            let mut back = Vec::new();
            pages.iter().for_each(|page| columns::decode(Input(page), range, &mut back).unwrap());
            let whole = |own: &HistogramSample| (own.time, own.start, exactly(&own.value));
            assert!(back.iter().map(whole).eq(wanted.iter().map(whole)), "seed {seed}");
        }
    }
}

#[test]
fn buckets_that_wander_take_no_column_for_each() {
    let sample = |index: i32| {
        let positive = vec![Bucket { index, count: 1.0 }];
        let value = Histogram { positive, ..Histogram::default() };
        HistogramSample { time: Millis(index.into()), start: Millis::ZERO, value }
    };
    assert_eq!(pages(&Vec::from_iter((0..100).map(sample)), Packing::Dense).len(), 25);
}

#[test]
fn no_bytes_make_a_decoder_panic() {
    let random = &mut StdRng::seed_from_u64(1);
    let (samples, mut refused) = (series(random), 0);
    let alone = samples.iter().step_by(10).map(|sample| encode_alone(&sample.value).into());
    let sound = Vec::from_iter(alone.chain(pages(&samples[..40], Packing::Fast)));
    for _ in 0..3000 {
        let mut bytes: Vec<u8> = sound.choose(random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            let at = random.random_range(0..bytes.len().min(60));
            bytes[at] = random.random();
        }
        bytes.truncate(random.random_range(0..4 * bytes.len()));
        refused += usize::from(decode_alone(&bytes).is_err());
        let _ = columns::decode(Input(&bytes), TimeRange::ALL, &mut Vec::new());
        let _ = format_1::decode_page(Input(&bytes), TimeRange::ALL, &mut Vec::new());
    }
    assert!((1..3000).contains(&refused), "{refused}");
}
