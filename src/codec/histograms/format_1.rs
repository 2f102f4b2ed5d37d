//! Reads histograms as format 1 has them: in varints, each as its difference from the one before.

use super::{HINT, HINTS, INTEGER, WHOLE};
use crate::codec::{Input, Malformed};
use crate::model::histogram::Bucket;
use crate::model::{Histogram, HistogramSample, Millis, TimeRange};

/// The schema, the bounds and the bucket indices follow, and the counts start from zero.
const NEW_LAYOUT: u8 = 8;
const CUSTOM_BOUNDS: u8 = 32;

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
