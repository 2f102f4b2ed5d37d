//! Native histograms in remote write's form: spans of buckets, with deltas or counts.

use prost::Message;

use super::messages::{self, BucketSpan, Count, ZeroCount};
use crate::ingest::Malformed;
use crate::ingest::fault::Fault;
use crate::ingest::intake::Intake;
use crate::model::histogram::{Bucket, CUSTOM_SCHEMA, ResetHint};
use crate::model::{Histogram, HistogramSample, Millis};

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    // One byte can be a bucket.
    intake.spend(message.len().saturating_mul(size_of::<Bucket>()))?;
    let sent = messages::Histogram::decode(message)?;
    let (time, start) = (Millis(sent.timestamp), Millis(sent.start_timestamp));
    intake.histogram(time, start, sent.sum, || Histogram::try_from(&sent))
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
                let running = deltas.iter().scan(0i128, |count, &delta| {
                    *count += i128::from(delta);
                    Some(*count as f64)
                });
                expand(spans, running)
            } else {
                expand(spans, counts.iter().copied())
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

fn expand(
    spans: &[BucketSpan],
    mut counts: impl Iterator<Item = f64>,
) -> Result<Vec<Bucket>, Fault> {
    let (mut buckets, mut next) = (Vec::with_capacity(counts.size_hint().1.unwrap_or(0)), 0);
    for (number, span) in spans.iter().enumerate() {
        if number > 0 && span.offset < 0 {
            return Err(Fault::BucketIndex);
        }
        next += i64::from(span.offset);
        for _ in 0..span.length {
            let index = i32::try_from(next).map_err(|_| Fault::BucketIndex)?;
            buckets.push(Bucket { index, count: counts.next().ok_or(Fault::SpanLengths)? });
            next += 1;
        }
    }
    if counts.next().is_some() { Err(Fault::SpanLengths) } else { Ok(buckets) }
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
