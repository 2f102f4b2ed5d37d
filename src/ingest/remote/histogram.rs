//! Native histograms in remote write's form: spans of buckets, with deltas or counts.

use prost::Message;

use super::messages::{self, BucketSpan, Count, ZeroCount};
use crate::ingest::Malformed;
use crate::ingest::fault::Fault;
use crate::ingest::intake::Intake;
use crate::ingest::protobuf::{BadProtobuf, Fields};
use crate::model::histogram::{Bucket, CUSTOM_SCHEMA, ResetHint};
use crate::model::{Histogram, HistogramSample, Millis};

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    // One byte can be a bucket.
    intake.spend(message.len().saturating_mul(size_of::<Bucket>()))?;
    let mut sent = intake.sent_histogram.take().unwrap_or_default();
    read(message, &mut sent)?;
    let (time, start) = (Millis(sent.timestamp), Millis(sent.start_timestamp));
    intake.histogram(time, start, sent.sum, || Histogram::try_from(&*sent))?;
    intake.sent_histogram = Some(sent);
    Ok(())
}

/// As prost would, in a third of its time.
fn read(message: &[u8], sent: &mut messages::Histogram) -> Result<(), BadProtobuf> {
    sent.clear();
    for field in Fields::new(message) {
        match field? {
            (1, value) => sent.count = Some(Count::Int(value.varint()?)),
            (2, value) => sent.count = Some(Count::Float(value.double()?)),
            (3, value) => sent.sum = value.double()?,
            (4, value) => sent.schema = value.sint32()?,
            (5, value) => sent.zero_threshold = value.double()?,
            (6, value) => sent.zero_count = Some(ZeroCount::Int(value.varint()?)),
            (7, value) => sent.zero_count = Some(ZeroCount::Float(value.double()?)),
            (8, value) => sent.negative_spans.push(span(value.bytes()?)?),
            (9, value) => value.collect_sint64(&mut sent.negative_deltas)?,
            (10, value) => value.collect_fixed64(&mut sent.negative_counts)?,
            (11, value) => sent.positive_spans.push(span(value.bytes()?)?),
            (12, value) => value.collect_sint64(&mut sent.positive_deltas)?,
            (13, value) => value.collect_fixed64(&mut sent.positive_counts)?,
            (14, value) => sent.reset_hint = value.varint()? as i32,
            (15, value) => sent.timestamp = value.int64()?,
            (16, value) => value.collect_fixed64(&mut sent.custom_values)?,
            (17, value) => sent.start_timestamp = value.int64()?,
            _ => {}
        }
    }
    Ok(())
}

#[inline]
fn span(message: &[u8]) -> Result<BucketSpan, BadProtobuf> {
    let mut span = BucketSpan::default();
    for field in Fields::new(message) {
        match field? {
            (1, value) => span.offset = value.sint32()?,
            (2, value) => span.length = value.varint()? as u32,
            _ => {}
        }
    }
    Ok(span)
}

impl TryFrom<&messages::Histogram> for Histogram {
    type Error = Fault;

    fn try_from(sent: &messages::Histogram) -> Result<Self, Fault> {
        let (count, integer) = match sent.count.unwrap_or(Count::Int(0)) {
            Count::Int(count) => (count as f64, true),
            Count::Float(count) => (count, false),
        };
        let side = |spans, deltas: &[i64], counts: &[f64]| {
            if integer {
                let mut count = 0i128;
                expand(spans, deltas, |delta| {
                    count += i128::from(delta);
                    i64::try_from(count).map_or_else(|_| rounded(count), |count| count as f64)
                })
            } else {
                expand(spans, counts, |count| count)
            }
        };
        let custom = sent.schema == CUSTOM_SCHEMA || !sent.custom_values.is_empty();
        Ok(Histogram {
            schema: sent.schema,
            count,
            sum: sent.sum,
            zero_threshold: sent.zero_threshold,
            zero_count: match sent.zero_count.unwrap_or(ZeroCount::Int(0)) {
                ZeroCount::Int(count) => count as f64,
                ZeroCount::Float(count) => count,
            },
            positive: side(&sent.positive_spans, &sent.positive_deltas, &sent.positive_counts)?,
            negative: side(&sent.negative_spans, &sent.negative_deltas, &sent.negative_counts)?,
            custom_bounds: custom.then(|| sent.custom_values.as_slice().into()),
            reset_hint: match sent.reset_hint {
                1 => ResetHint::Reset,
                2 => ResetHint::NoReset,
                3 => ResetHint::Gauge,
                _ => ResetHint::Unknown,
            },
            integer,
        })
    }
}

/// This takes a library call, which the compiler must not make for every count.
#[cold]
#[inline(never)]
fn rounded(count: i128) -> f64 {
    count as f64
}

#[inline]
fn expand<T: Copy>(
    spans: &[BucketSpan],
    mut entries: &[T],
    mut count: impl FnMut(T) -> f64,
) -> Result<Vec<Bucket>, Fault> {
    let (mut buckets, mut next) = (Vec::with_capacity(entries.len()), 0);
    for (number, span) in spans.iter().enumerate() {
        if number > 0 && span.offset < 0 {
            return Err(Fault::BucketIndex);
        }
        let first = next + i64::from(span.offset);
        let own = entries.split_off(..span.length as usize).ok_or(Fault::SpanLengths)?;
        next = first + i64::from(span.length);
        if !own.is_empty() && next - 1 > i32::MAX.into() {
            return Err(Fault::BucketIndex);
        }
        let index = |at: usize| (first + at as i64) as i32;
        let bucket = |(at, &entry)| Bucket { index: index(at), count: count(entry) };
        buckets.extend(own.iter().enumerate().map(bucket));
    }
    if entries.is_empty() { Ok(buckets) } else { Err(Fault::SpanLengths) }
}

impl From<&HistogramSample> for messages::Histogram {
    fn from(HistogramSample { time, start, value }: &HistogramSample) -> Self {
        let mut sent = Self {
            sum: value.sum,
            schema: value.schema,
            zero_threshold: value.zero_threshold,
            positive_spans: spans(&value.positive),
            negative_spans: spans(&value.negative),
            reset_hint: value.reset_hint as i32,
            timestamp: time.0,
            start_timestamp: start.0,
            custom_values: value.custom_bounds.as_deref().unwrap_or_default().to_vec(),
            ..Self::default()
        };
        if value.integer {
            sent.count = Some(Count::Int(value.count as u64));
            sent.zero_count = Some(ZeroCount::Int(value.zero_count as u64));
            sent.positive_deltas = deltas(&value.positive);
            sent.negative_deltas = deltas(&value.negative);
        } else {
            sent.count = Some(Count::Float(value.count));
            sent.zero_count = Some(ZeroCount::Float(value.zero_count));
            sent.positive_counts = value.positive.iter().map(|bucket| bucket.count).collect();
            sent.negative_counts = value.negative.iter().map(|bucket| bucket.count).collect();
        }
        sent
    }
}

/// The runs of consecutive indices.
pub fn spans(buckets: &[Bucket]) -> Vec<BucketSpan> {
    let mut next = 0i32;
    let runs = buckets.chunk_by(|a, b| a.index.wrapping_add(1) == b.index);
    let span = |run: &[Bucket]| {
        let offset = run[0].index.wrapping_sub(next);
        next = run[0].index.wrapping_add(run.len() as i32);
        BucketSpan { offset, length: run.len() as u32 }
    };
    runs.map(span).collect()
}

fn deltas(buckets: &[Bucket]) -> Vec<i64> {
    let mut previous = 0;
    let counts = buckets.iter().map(|bucket| bucket.count as i64);
    counts.map(|count| count.wrapping_sub(std::mem::replace(&mut previous, count))).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_message_is_read_as_prost_reads_it_however_it_is_spoilt() {
        let spans =
            vec![BucketSpan { offset: -3, length: 2 }, BucketSpan { offset: 0, length: 300 }];
        let whole = messages::Histogram {
            count: Some(Count::Int(u64::MAX)),
            sum: -1.5,
            schema: -53,
            zero_threshold: 1e-9,
            zero_count: Some(ZeroCount::Float(2.5)),
            negative_spans: spans[..1].to_vec(),
            negative_deltas: vec![1, -64, i64::MIN],
            negative_counts: vec![0.5],
            positive_spans: spans,
            positive_deltas: vec![i64::MAX, 0, 8192, -8193, 1 << 20],
            positive_counts: vec![1.0, 2.0],
            reset_hint: 3,
            timestamp: -7,
            custom_values: vec![0.25],
            start_timestamp: 1 << 40,
        };
        let (random, mut ours, mut agreed) = (&mut StdRng::seed_from_u64(1), whole.clone(), 0);
        for spoilt in (0..3).cycle().take(6000) {
            let mut bytes = whole.encode_to_vec();
            (0..spoilt).for_each(|_| *bytes.choose_mut(random).unwrap() = random.random());
            match (read(&bytes, &mut ours), messages::Histogram::decode(&*bytes)) {
                (Ok(()), Ok(theirs)) => {
                    assert_eq!(ours.encode_to_vec(), theirs.encode_to_vec());
                    agreed += 1;
                }
                // Only prost skips groups, which proto3 does not have.
                (Err(BadProtobuf::UnknownWireType), _) | (Err(_), Err(_)) => {}
                (ours, theirs) => panic!("{ours:?}, but {theirs:?}: {bytes:?}"),
            }
        }
        assert!(agreed > 3000, "{agreed}");
    }
}
