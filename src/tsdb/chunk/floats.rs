//! Decodes the two encodings of floats.

use super::TIME_WIDTHS;
use super::bits::{Bits, Starts, Trend, Xor};
use crate::ingest::FloatSample;
use crate::model::{Millis, STALE_MARKER, is_stale_marker};

pub fn xor(bits: &mut Bits<'_>, count: usize, out: &mut Vec<FloatSample>) {
    let sample = |time, value| FloatSample { time: Millis(time), start: Millis::ZERO, value };
    let (mut time, mut value) = (Trend::of(bits.varint()), Xor::of(bits.float()));
    out.push(sample(time.value, value.value()));
    if count > 1 {
        out.push(sample(time.advance(bits.uvarint() as i64), value.next(bits)));
    }
    out.extend(
        (2..count).map(|_| sample(time.advance(bits.signed(TIME_WIDTHS)), value.next(bits))),
    );
}

/// One prefix tells of both the time and the value, and a stale marker has a code of its own, which
/// leaves the value that the next is compared with as it was.
pub fn xor2(bits: &mut Bits<'_>, count: usize, mut starts: Starts, out: &mut Vec<FloatSample>) {
    let (mut time, first) = (Trend::of(bits.varint()), bits.float());
    let mut last = Xor::of(if is_stale_marker(first) { 0.0 } else { first });
    let any_value = |bits: &mut Bits<'_>, last: &mut Xor| match bits.ones(3) {
        0 => last.value(),
        3 => STALE_MARKER,
        ones => last.change(bits, ones == 2),
    };
    for index in 0..count {
        let (change_of_step, value) = match index {
            0 => (0, first),
            1 => (bits.uvarint() as i64, any_value(bits, &mut last)),
            _ => match bits.ones(5) {
                0 => (0, last.value()),
                1 => {
                    let has_new_window = bits.take(1) == 1;
                    (0, last.change(bits, has_new_window))
                }
                5 => (0, STALE_MARKER),
                ones => {
                    let width = [13, 20, 64][ones - 2];
                    let spare = u64::BITS - width;
                    ((bits.take(width) << spare) as i64 >> spare, any_value(bits, &mut last))
                }
            },
        };
        let time = time.advance(change_of_step);
        out.push(FloatSample { time: Millis(time), start: starts.next(bits, index, time), value });
    }
}
