//! Decodes native histograms. A chunk has one layout of buckets, and a column for each figure.

use super::HISTOGRAM_WIDTHS;
use super::bits::{Bits, Starts, Trend, Xor};
use crate::codec::Malformed;
use crate::ingest::Points;
use crate::ingest::messages::{BucketSpan, Count, Histogram, ZeroCount};
use crate::model::histogram::{CUSTOM_SCHEMA, ResetHint};
use crate::model::is_stale_marker;
use crate::tsdb::fields::push_histogram;

/// A counter's hint is left unknown. A chunk holds no reset, but another block may have a sample
/// that lies between two of its own.
pub fn decode(
    bits: &mut Bits<'_>,
    count: usize,
    integer: bool,
    is_gauge: bool,
    mut starts: Starts,
    out: &mut Points,
) -> Result<(), Malformed> {
    let mut sample = layout(bits)?;
    sample.reset_hint = if is_gauge { ResetHint::Gauge } else { ResetHint::Unknown } as i32;
    let length = |spans: &[BucketSpan]| spans.iter().map(|span| u64::from(span.length)).sum();
    let positive = bits.room_for(length(&sample.positive_spans))?;
    let buckets = positive + bits.room_for(length(&sample.negative_spans))?;

    let mut time = Trend::of(bits.signed(HISTOGRAM_WIDTHS));
    let mut totals =
        Columns::first(bits, 2, integer, |bits| bits.unsigned(HISTOGRAM_WIDTHS) as i64);
    let mut sum = Xor::of(bits.float());
    let mut buckets = Columns::first(bits, buckets, integer, |bits| bits.signed(HISTOGRAM_WIDTHS));
    for index in 0..count {
        if index > 0 {
            time.advance(bits.signed(HISTOGRAM_WIDTHS));
            totals.next(bits);
            if !is_stale_marker(sum.next(bits)) {
                buckets.next(bits);
            }
        }
        (sample.timestamp, sample.sum) = (time.value, sum.value());
        sample.start_timestamp = starts.next(bits, index, time.value).0;
        bits.check()?;
        if !is_stale_marker(sample.sum) {
            totals.fill_totals(&mut sample);
            buckets.fill_buckets(&mut sample, positive);
        }
        push_histogram(&sample, out)?;
    }
    Ok(())
}

fn layout(bits: &mut Bits<'_>) -> Result<Histogram, Malformed> {
    let zero_threshold = match bits.take(8) as i32 {
        0 => 0.0,
        255 => bits.float(),
        exponent => libm::ldexp(1.0, exponent - 244),
    };
    let schema = narrow(bits.signed(HISTOGRAM_WIDTHS))?;
    let (positive_spans, negative_spans) = (spans(bits)?, spans(bits)?);
    let bounds = if schema == CUSTOM_SCHEMA { bits.count()? } else { 0 };
    let bound = |_| match bits.unsigned(HISTOGRAM_WIDTHS) {
        0 => bits.float(),
        thousandths => (thousandths - 1) as f64 / 1000.0,
    };
    Ok(Histogram {
        zero_threshold,
        schema,
        positive_spans,
        negative_spans,
        custom_values: (0..bounds).map(bound).collect(),
        ..Histogram::default()
    })
}

fn spans(bits: &mut Bits<'_>) -> Result<Vec<BucketSpan>, Malformed> {
    let count = bits.count()?;
    let span = |_| {
        let length = narrow(bits.unsigned(HISTOGRAM_WIDTHS))?;
        Ok(BucketSpan { length, offset: narrow(bits.signed(HISTOGRAM_WIDTHS))? })
    };
    (0..count).map(span).collect()
}

fn narrow<T>(number: impl TryInto<T>) -> Result<T, Malformed> {
    number.try_into().map_err(|_| Malformed)
}

/// An integer histogram's buckets each hold their difference from the bucket before.
enum Columns {
    Integers(Vec<Trend>),
    Floats(Vec<Xor>),
}

impl Columns {
    fn first(
        bits: &mut Bits<'_>,
        count: usize,
        integer: bool,
        read_integer: fn(&mut Bits<'_>) -> i64,
    ) -> Self {
        match integer {
            true => Self::Integers((0..count).map(|_| Trend::of(read_integer(bits))).collect()),
            false => Self::Floats((0..count).map(|_| Xor::of(bits.float())).collect()),
        }
    }

    fn next(&mut self, bits: &mut Bits<'_>) {
        match self {
            Self::Integers(columns) => {
                columns.iter_mut().for_each(|own| _ = own.advance(bits.signed(HISTOGRAM_WIDTHS)));
            }
            Self::Floats(columns) => columns.iter_mut().for_each(|own| _ = own.next(bits)),
        }
    }

    fn fill_totals(&self, sample: &mut Histogram) {
        let (count, zero_count) = match self {
            Self::Integers(own) => {
                (Count::Int(own[0].value as u64), ZeroCount::Int(own[1].value as u64))
            }
            Self::Floats(own) => (Count::Float(own[0].value()), ZeroCount::Float(own[1].value())),
        };
        (sample.count, sample.zero_count) = (Some(count), Some(zero_count));
    }

    fn fill_buckets(&self, sample: &mut Histogram, positive: usize) {
        match self {
            Self::Integers(columns) => {
                sample.positive_deltas = columns.iter().map(|own| own.value).collect();
                sample.negative_deltas = sample.positive_deltas.split_off(positive);
            }
            Self::Floats(columns) => {
                sample.positive_counts = columns.iter().map(Xor::value).collect();
                sample.negative_counts = sample.positive_counts.split_off(positive);
            }
        }
    }
}
