//! Which buckets a histogram lists, and where their bounds lie.

use crate::codec::{Input, Malformed, Output};
use crate::model::Histogram;
use crate::model::histogram::Bucket;

pub fn encode(histogram: &Histogram, out: &mut Vec<u8>) {
    out.put_signed(histogram.schema.into());
    out.put_float(histogram.zero_threshold);
    let bounds = histogram.custom_bounds.as_deref();
    out.put_unsigned(bounds.map_or(0, |bounds| bounds.len() as u64 + 1));
    bounds.into_iter().flatten().for_each(|&bound| out.put_float(bound));
    for buckets in [&histogram.positive, &histogram.negative] {
        let mut next = 0i32;
        for span in buckets.chunk_by(|a, b| a.index.wrapping_add(1) == b.index) {
            out.put_unsigned(span.len() as u64);
            out.put_signed(span[0].index.wrapping_sub(next).into());
            next = span[0].index.wrapping_add(span.len() as i32);
        }
        out.put_unsigned(0);
    }
}

/// A histogram that has counted nothing. Three bytes can stand for any number of buckets, so the
/// caller says how many there can be.
pub fn decode(mut input: Input<'_>, mut most_buckets: usize) -> Result<Histogram, Malformed> {
    let (schema, zero_threshold) = (input.signed()? as i32, input.float()?);
    let bounds = input.count()?.checked_sub(1);
    let custom_bounds =
        bounds.map(|count| (0..count).map(|_| input.float()).collect()).transpose()?;
    let mut side = || {
        let (mut buckets, mut next) = (Vec::new(), 0i32);
        while let length @ 1.. = input.number::<usize>()? {
            most_buckets = most_buckets.checked_sub(length).ok_or(Malformed)?;
            let first = next.wrapping_add(input.signed()? as i32);
            let index = |offset: usize| first.wrapping_add(offset as i32);
            buckets.extend((0..length).map(|offset| Bucket { index: index(offset), count: 0.0 }));
            next = index(length);
        }
        Ok(buckets)
    };
    let (positive, negative) = (side()?, side()?);
    let empty = Histogram::default();
    Ok(Histogram { schema, zero_threshold, custom_bounds, positive, negative, ..empty })
}
