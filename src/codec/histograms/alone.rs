//! One histogram, with its counts bit-packed at one width.

use super::{HINT, HINTS, INTEGER, WHOLE, flag, format_1, layout};
use crate::codec::bits::{pack, packed_length};
use crate::codec::{Input, Malformed, Output, storable_width, unpack};
use crate::model::Histogram;

/// Tells this form from that of format 1.
const PACKED: u8 = 64;

/// Lends room for so many numbers. Those of most histograms fit the stack.
#[inline]
pub(super) fn with_numbers<T>(count: usize, work: impl FnOnce(&mut [i64]) -> T) -> T {
    let (mut few, mut many) = ([0; 128], Vec::new());
    work(few.get_mut(..count).unwrap_or_else(|| {
        many.resize(count, 0);
        &mut many
    }))
}

/// What a histogram has besides its layout and its numbers.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub flags: u8,
    pub sum: u64,
    /// The count less all numbers, which is zero unless a NaN was observed.
    pub surplus: i64,
}

pub(super) struct Alone<'a> {
    pub totals: Totals,
    pub layout: &'a [u8],
    /// How many numbers there are: the zero bucket's count and then the others', as integers.
    pub count: usize,
    width: u32,
    fields: &'a [u8],
}

impl<'a> Alone<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Input(bytes);
        let (flags, layout) = (input.byte()?, input.sized()?);
        let (sum, surplus) = (u64::from_le_bytes(input.array()?), input.signed()?);
        let (count, width) = (input.number::<u32>()? as usize, u32::from(input.byte()?));
        // With a bit for each at least, no stated count can ask for much memory.
        if count == 0 || width == 0 || storable_width(width) != width {
            return Err(Malformed);
        }
        let fields = input.take(packed_length(count, width))?;
        Ok(Self { totals: Totals { flags, sum, surplus }, layout, count, width, fields })
    }

    #[inline]
    pub fn unpack(&self, out: &mut [i64]) {
        unpack(self.fields, self.width, out);
    }
}

#[inline]
fn total(numbers: &[i64]) -> i64 {
    numbers.iter().fold(0, |total, number| total.wrapping_add(*number))
}

/// The width that holds all of `fields`.
#[inline]
pub(super) fn width_of(fields: &[i64]) -> u32 {
    storable_width(i64::BITS - fields.iter().fold(0, |any, field| any | field).leading_zeros())
}

/// The count as an integer, and whether it is one from 0 up to 2^52. A cast takes several times as long.
#[inline]
fn small_whole(count: f64) -> (i64, bool) {
    const LIMIT: f64 = (1u64 << 52) as f64;
    let shifted = count + LIMIT;
    let number = shifted.to_bits().wrapping_sub(LIMIT.to_bits());
    (number as i64, number >> 52 | (shifted - LIMIT).to_bits() ^ count.to_bits() == 0)
}

/// Fills `numbers` with the count, that of the zero bucket, and the others'. Returns whether
/// `to_number` has succeeded for each.
#[inline]
fn convert(
    histogram: &Histogram,
    numbers: &mut [i64],
    to_number: impl Fn(f64) -> (i64, bool),
) -> bool {
    let mut is_whole = true;
    let mut set = |number: &mut i64, count: f64| {
        let converted = to_number(count);
        (*number, is_whole) = (converted.0, is_whole & converted.1);
    };
    set(&mut numbers[0], histogram.count);
    set(&mut numbers[1], histogram.zero_count);
    let (above, below) = numbers[2..].split_at_mut(histogram.positive.len());
    for (numbers, side) in [(above, &histogram.positive), (below, &histogram.negative)] {
        numbers.iter_mut().zip(side).for_each(|(number, bucket)| set(number, bucket.count));
    }
    is_whole
}

/// Appends bytes that are equal exactly when the histograms are, bit for bit.
pub fn put_alone(histogram: &Histogram, out: &mut Vec<u8>) {
    let count = 2 + histogram.positive.len() + histogram.negative.len();
    with_numbers(count, |numbers| put_with(histogram, numbers, out));
}

#[inline]
fn put_with(histogram: &Histogram, numbers: &mut [i64], out: &mut Vec<u8>) {
    let is_whole = convert(histogram, numbers, small_whole);
    if !is_whole {
        convert(histogram, numbers, |count| (count.to_bits() as i64, true));
    }
    let (count, numbers) = (numbers[0], &numbers[1..]);
    let kind = flag(INTEGER, histogram.integer) | flag(WHOLE, is_whole);
    out.push(PACKED | kind | histogram.reset_hint as u8);
    out.put_sized_with(|out| layout::encode(histogram, out));
    out.put_float(histogram.sum);
    out.put_signed(count.wrapping_sub(total(numbers)));
    out.put_unsigned(numbers.len() as u64);
    let width = width_of(numbers).max(1);
    out.push(width as u8);
    pack(numbers, width, out);
}

pub fn encode_alone(histogram: &Histogram) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(64 + 4 * histogram.positive.len());
    put_alone(histogram, &mut bytes);
    bytes.into()
}

/// Gives the counts to a histogram that has their layout.
pub(super) fn fill(
    histogram: &mut Histogram,
    Totals { flags, sum, surplus }: Totals,
    numbers: &[i64],
) -> Result<(), Malformed> {
    let (&zero, buckets) = numbers.split_first().ok_or(Malformed)?;
    if buckets.len() != histogram.positive.len() + histogram.negative.len() {
        return Err(Malformed);
    }
    let float = |number: i64| match flags & WHOLE {
        0 => f64::from_bits(number as u64),
        _ => number as f64,
    };
    let (above, below) = buckets.split_at(histogram.positive.len());
    for (side, numbers) in [(&mut histogram.positive, above), (&mut histogram.negative, below)] {
        side.iter_mut().zip(numbers).for_each(|(bucket, &number)| bucket.count = float(number));
    }
    histogram.count = float(surplus.wrapping_add(total(numbers)));
    (histogram.zero_count, histogram.sum) = (float(zero), f64::from_bits(sum));
    histogram.reset_hint = HINTS[usize::from(flags & HINT)];
    histogram.integer = flags & INTEGER != 0;
    Ok(())
}

fn is_of_format_1(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|flags| flags & PACKED == 0)
}

/// Reads those of format 1 too.
pub fn decode_alone(bytes: &[u8]) -> Result<Histogram, Malformed> {
    if is_of_format_1(bytes) {
        let mut histogram = Histogram::default();
        return format_1::decode(&mut Input(bytes), &mut histogram).map(|()| histogram);
    }
    let alone = Alone::parse(bytes)?;
    let mut histogram = layout::decode(Input(alone.layout), alone.count)?;
    with_numbers(alone.count, |numbers| {
        alone.unpack(numbers);
        fill(&mut histogram, alone.totals, numbers)
    })?;
    Ok(histogram)
}

/// Checks bytes from a file, and appends them as [`put_alone`] would have written them.
pub fn normalise(bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    let histogram = decode_alone(bytes)?;
    match is_of_format_1(bytes) {
        true => put_alone(&histogram, out),
        false => out.extend_from_slice(bytes),
    }
    Ok(())
}

/// How many buckets such bytes hold, the zero bucket included.
pub fn buckets_of(bytes: &[u8]) -> usize {
    Alone::parse(bytes).map_or(0, |alone| alone.count)
}
