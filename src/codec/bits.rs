//! Integers of one width, back to back, lowest bit first.
//!
//! Unlike the interleaved layouts of the bit-packing crates, this takes any count and 64-bit
//! values, so short pages carry no padding.

/// The widest field that one unaligned 8-byte load holds at any bit offset.
const WIDEST_UNALIGNED: u32 = 56;

/// The width in which fields of `bits` bits are stored.
#[inline]
pub fn storable_width(bits: u32) -> u32 {
    if bits > WIDEST_UNALIGNED { u64::BITS } else { bits }
}

#[inline]
pub fn mask(width: u32) -> u64 {
    u64::MAX.unbounded_shr(u64::BITS - width)
}

/// The bits from `position` on. Those past the end are zero.
#[inline]
pub fn load_word(bytes: &[u8], position: usize) -> u64 {
    #[cold]
    fn padded(rest: &[u8]) -> u64 {
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let start = position / 8;
    let word = match bytes.get(start..start + 8).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => padded(bytes.get(start..).unwrap_or_default()),
    };
    word >> (position % 8)
}

pub fn packed_length(count: usize, width: u32) -> usize {
    (count * width as usize).div_ceil(8)
}

/// Appends `values`, each of which must fit `width`.
pub fn pack(values: &[i64], width: u32, out: &mut Vec<u8>) {
    if width == 0 {
        return;
    }
    let (mut at, end) = (out.len(), out.len() + packed_length(values.len(), width));
    out.resize(end + 8, 0);
    let (mut word, mut filled) = (0u64, 0);
    for &value in values {
        word |= (value as u64) << filled;
        out[at..at + 8].copy_from_slice(&word.to_le_bytes());
        filled += width;
        at += filled as usize / 8;
        word = word.unbounded_shr(filled & !7);
        filled %= 8;
    }
    out.truncate(end);
}

/// Fills `out` from the start of `bytes`. Bits past their end are zero.
#[inline]
pub fn unpack(bytes: &[u8], width: u32, out: &mut [i64]) {
    if width == 0 {
        return out.fill(0);
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been seen to have AVX2.
        return unsafe { super::avx2::unpack(bytes, width, out) };
    }
    for (index, value) in out.iter_mut().enumerate() {
        *value = (load_word(bytes, index * width as usize) & mask(width)) as i64;
    }
}

/// Replaces each field by the sum of `value`, and of the fields up to it with `step` added to each.
#[inline]
pub fn add_up(mut fields: &mut [i64], mut value: i64, step: i64) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        let (fours, rest) = fields.as_chunks_mut();
        // SAFETY: the processor has just been seen to have AVX2.
        (value, fields) = (unsafe { super::avx2::add_up(fours, value, step) }, rest);
    }
    for field in fields {
        value = value.wrapping_add(field.wrapping_add(step));
        *field = value;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_lie_lowest_bit_first() {
        let mut bytes = Vec::new();
        pack(&[0b101, 0b011, 0b110], 3, &mut bytes);
        assert_eq!(bytes, [0b1001_1101, 0b1]);
    }

    #[test]
    fn steps_add_up_and_wrap() {
        let mut fields = [1, 2, 3, 4, 5, 6, 7, 8, i64::MAX, 0];
        add_up(&mut fields, 100, -1);
        assert_eq!(
            fields,
            [100, 101, 103, 106, 110, 115, 121, 128, i64::MIN + 126, i64::MIN + 125]
        );
    }

    #[test]
    fn every_width_and_count_comes_back() {
        for width in (0..=WIDEST_UNALIGNED).chain([64]) {
            for count in [0, 1, 7, 8, 9, 150] {
                let scrambled =
                    |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1 ^ !index;
                let values =
                    Vec::from_iter((0..count).map(|i| (scrambled(i) & mask(width)) as i64));
                let (mut bytes, mut back) = (Vec::new(), vec![-1; values.len()]);
                pack(&values, width, &mut bytes);
                unpack(&bytes, width, &mut back);
                assert_eq!(back, values, "width {width}");
            }
        }
    }
}
