//! Native histograms, each as its difference from the one before.

use super::{Input, Malformed, Output};
use crate::model::histogram::{Bucket, ResetHint};
use crate::model::{Histogram, HistogramSample, Millis, TimeRange};

const HINT: u8 = 3;
const HINTS: [ResetHint; 4] =
    [ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge];
const INTEGER: u8 = 4;
/// The schema, the bounds and the bucket indices follow, and the counts start from zero.
const NEW_LAYOUT: u8 = 8;
/// The counts are whole numbers, stored as differences.
const WHOLE: u8 = 16;
const CUSTOM_BOUNDS: u8 = 32;

fn counts(histogram: &Histogram) -> impl Iterator<Item = f64> {
    let buckets = histogram.positive.iter().chain(&histogram.negative);
    [histogram.count, histogram.zero_count].into_iter().chain(buckets.map(|bucket| bucket.count))
}

fn same_layout(a: &Histogram, b: &Histogram) -> bool {
    fn bounds(histogram: &Histogram) -> Option<&[u64]> {
        histogram.custom_bounds.as_deref().map(bytemuck::cast_slice)
    }
    let same = |a: &[Bucket], b: &[Bucket]| a.iter().map(|x| x.index).eq(b.iter().map(|x| x.index));
    (a.schema, a.zero_threshold.to_bits()) == (b.schema, b.zero_threshold.to_bits())
        && bounds(a) == bounds(b)
        && same(&a.positive, &b.positive)
        && same(&a.negative, &b.negative)
}

pub fn encode(histogram: &Histogram, previous: Option<&Histogram>, out: &mut Vec<u8>) {
    let previous = previous.filter(|previous| same_layout(previous, histogram));
    let whole = counts(histogram).all(|count| (count as i64 as f64).to_bits() == count.to_bits());
    let flag = |flag: u8, set: bool| if set { flag } else { 0 };
    out.push(
        histogram.reset_hint as u8
            | flag(INTEGER, histogram.integer)
            | flag(NEW_LAYOUT, previous.is_none())
            | flag(WHOLE, whole)
            | flag(CUSTOM_BOUNDS, histogram.custom_bounds.is_some()),
    );
    if previous.is_none() {
        encode_layout(histogram, out);
    }
    out.put_unsigned(histogram.sum.to_bits() ^ previous.map_or(0, |before| before.sum.to_bits()));
    let mut before = previous.into_iter().flat_map(counts);
    for count in counts(histogram) {
        if whole {
            out.put_signed((count as i64).wrapping_sub(before.next().unwrap_or(0.0) as i64));
        } else {
            out.put_float(count);
        }
    }
}

fn encode_layout(histogram: &Histogram, out: &mut Vec<u8>) {
    out.put_signed(histogram.schema.into());
    out.put_float(histogram.zero_threshold);
    if let Some(bounds) = &histogram.custom_bounds {
        out.put_unsigned(bounds.len() as u64);
        bounds.iter().for_each(|&bound| out.put_float(bound));
    }
    for buckets in [&histogram.positive, &histogram.negative] {
        out.put_unsigned(buckets.len() as u64);
        let mut index = 0;
        for bucket in buckets {
            out.put_signed(bucket.index.wrapping_sub(index).into());
            index = bucket.index;
        }
    }
}

/// Turns the previous histogram, or a default one, into the next.
pub fn decode(input: &mut Input<'_>, histogram: &mut Histogram) -> Result<(), Malformed> {
    let flags = input.byte()?;
    if flags & NEW_LAYOUT != 0 {
        *histogram = decode_layout(input, flags)?;
    }
    histogram.reset_hint = HINTS[usize::from(flags & HINT)];
    histogram.integer = flags & INTEGER != 0;
    histogram.sum = f64::from_bits(histogram.sum.to_bits() ^ input.unsigned()?);
    let buckets = histogram.positive.iter_mut().chain(&mut histogram.negative);
    let totals = [&mut histogram.count, &mut histogram.zero_count];
    for count in totals.into_iter().chain(buckets.map(|bucket| &mut bucket.count)) {
        *count = match flags & WHOLE {
            0 => input.float()?,
            _ => (*count as i64).wrapping_add(input.signed()?) as f64,
        };
    }
    Ok(())
}

fn decode_layout(input: &mut Input<'_>, flags: u8) -> Result<Histogram, Malformed> {
    let (schema, zero_threshold) = (input.signed()? as i32, input.float()?);
    let custom_bounds = match flags & CUSTOM_BOUNDS {
        0 => None,
        _ => Some((0..input.count()?).map(|_| input.float()).collect::<Result<_, _>>()?),
    };
    let mut buckets = || {
        let (mut buckets, mut index) =
            (vec![Bucket { index: 0, count: 0.0 }; input.count()?], 0i32);
        for bucket in &mut buckets {
            index = index.wrapping_add(input.signed()? as i32);
            bucket.index = index;
        }
        Ok(buckets)
    };
    let (positive, negative) = (buckets()?, buckets()?);
    Ok(Histogram {
        schema,
        zero_threshold,
        custom_bounds,
        positive,
        negative,
        ..Default::default()
    })
}

/// Bytes that are equal exactly when the histograms are, bit for bit.
pub fn encode_alone(histogram: &Histogram) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(64 + 4 * histogram.positive.len());
    encode(histogram, None, &mut bytes);
    bytes.into()
}

pub fn decode_alone(bytes: &[u8]) -> Result<Histogram, Malformed> {
    let mut histogram = Histogram::default();
    decode(&mut Input(bytes), &mut histogram)?;
    Ok(histogram)
}

pub fn encode_page(samples: &[HistogramSample], out: &mut Vec<u8>) {
    let (mut time, mut interval, mut start, mut previous) = (0, 0, 0, None);
    for sample in samples {
        let gap = sample.time.0.wrapping_sub(time);
        out.put_signed(gap.wrapping_sub(interval));
        out.put_signed(sample.start.0.wrapping_sub(start));
        encode(&sample.value, previous, out);
        (time, interval, start) = (sample.time.0, gap, sample.start.0);
        previous = Some(&sample.value);
    }
}

/// Appends the page's samples in `range`.
pub fn decode_page(
    mut input: Input<'_>,
    range: TimeRange,
    out: &mut Vec<HistogramSample>,
) -> Result<(), Malformed> {
    let (mut time, mut interval, mut start) = (0i64, 0i64, 0i64);
    let mut value = Histogram::default();
    while !input.is_empty() {
        interval = interval.wrapping_add(input.signed()?);
        time = time.wrapping_add(interval);
        start = start.wrapping_add(input.signed()?);
        if time > range.last.0 {
            break;
        }
        decode(&mut input, &mut value)?;
        if time >= range.first.0 {
            let (time, start) = (Millis(time), Millis(start));
            out.push(HistogramSample { time, start, value: value.clone() });
        }
    }
    Ok(())
}
