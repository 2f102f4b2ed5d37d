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
    fn padded(bytes: &[u8]) -> u64 {
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let start = position / 8;
    if let Some(word) = bytes.get(start..start + 8).and_then(<[u8]>::first_chunk) {
        return u64::from_le_bytes(*word) >> (position % 8);
    }
    let last = bytes.last_chunk().map_or_else(|| padded(bytes), |last| u64::from_le_bytes(*last));
    last.unbounded_shr((position - bytes.len().saturating_sub(8) * 8).min(64) as u32)
}

pub fn packed_length(count: usize, width: u32) -> usize {
    (count * width as usize).div_ceil(8)
}

/// Appends `values`, each of which must fit `width`.
pub fn pack(values: &[i64], width: u32, out: &mut Vec<u8>) {
    match width {
        0 => {}
        1..=7 => pack_in_groups::<8>(values, width, out),
        8..=14 => pack_in_groups::<4>(values, width, out),
        15..=28 => pack_in_groups::<2>(values, width, out),
        _ => pack_in_groups::<1>(values, width, out),
    }
}

/// `N` fields together must have a storable width. Each store waits for the last, so few are quick.
#[inline]
fn pack_in_groups<const N: usize>(values: &[i64], width: u32, out: &mut Vec<u8>) {
    let (mut at, end) = (out.len(), out.len() + packed_length(values.len(), width));
    out.resize(end + 8, 0);
    let (bytes, mut word, mut filled) = (&mut out[..], 0u64, 0);
    let mut put = |group: &[i64]| {
        let joined =
            group.iter().rev().fold(0u64, |all, &own| all.wrapping_shl(width) | own as u64);
        word |= joined << filled;
        bytes[at..at + 8].copy_from_slice(&word.to_le_bytes());
        filled += width * group.len() as u32;
        at += filled as usize / 8;
        word = word.unbounded_shr(filled & !7);
        filled %= 8;
    };
    let (groups, rest) = values.as_chunks::<N>();
    groups.iter().for_each(|group| put(group));
    put(rest);
    out.truncate(end);
}

/// Fills `out` from the start of `bytes`. Bits past their end are zero.
#[inline]
pub fn unpack(bytes: &[u8], width: u32, out: &mut [i64]) {
    match Vectors::widest() {
        _ if width == 0 => out.fill(0),
        vectors => vectors.unpack(bytes, width, out),
    }
}

/// Replaces each field by the sum of `value`, and of the fields up to it with `step` added to each.
#[inline]
pub fn add_up(fields: &mut [i64], value: i64, step: i64) {
    Vectors::widest().add_up(fields, value, step);
}

/// Instructions that the processor has been seen to have.
#[derive(Clone, Copy, Debug)]
enum Vectors {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    None,
}

impl Vectors {
    #[inline]
    fn all() -> impl Iterator<Item = Self> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            super::avx512::is_available().then_some(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            is_x86_feature_detected!("avx2").then_some(Self::Avx2),
            Some(Self::None),
        ];
        all.into_iter().flatten()
    }

    #[inline]
    fn widest() -> Self {
        Self::all().next().unwrap_or(Self::None)
    }

    #[inline]
    fn unpack(self, bytes: &[u8], width: u32, out: &mut [i64]) {
        let done = match self {
            // SAFETY: `all` has seen the instructions.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => return unsafe { super::avx512::unpack(bytes, width, out) },
            // SAFETY: likewise.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { super::avx2::unpack(bytes, width, out) },
            Self::None => 0,
        };
        for (index, value) in out.iter_mut().enumerate().skip(done) {
            *value = (load_word(bytes, index * width as usize) & mask(width)) as i64;
        }
    }

    #[inline]
    fn add_up(self, fields: &mut [i64], value: i64, step: i64) {
        let (mut value, rest) = match self {
            // SAFETY: `all` has seen the instructions.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => return unsafe { super::avx512::add_up(fields, value, step) },
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => {
                let (fours, rest) = fields.as_chunks_mut();
                // SAFETY: likewise.
                (unsafe { super::avx2::add_up(fours, value, step) }, rest)
            }
            Self::None => (value, fields),
        };
        for field in rest {
            value = value.wrapping_add(field.wrapping_add(step));
            *field = value;
        }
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
        for vectors in Vectors::all() {
            let mut fields = [1, 2, 3, 4, 5, 6, 7, 8, i64::MAX, 0];
            vectors.add_up(&mut fields, 100, -1);
            let sums = [100, 101, 103, 106, 110, 115, 121, 128, i64::MIN + 126, i64::MIN + 125];
            assert_eq!(fields, sums, "{vectors:?}");
        }
    }

    #[test]
    fn every_width_and_count_comes_back() {
        for width in (0..=WIDEST_UNALIGNED).chain([64]) {
            for count in [0, 1, 7, 8, 9, 150] {
                let scrambled =
                    |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1 ^ !index;
                let values =
                    Vec::from_iter((0..count).map(|i| (scrambled(i) & mask(width)) as i64));
                let mut bytes = Vec::new();
                pack(&values, width, &mut bytes);
                let then_zeros = [&values[..], &[0; 20]].concat();
                for (vectors, length) in Vectors::all().flat_map(|own| [(own, 0), (own, 20)]) {
                    let mut back = vec![-1; values.len() + length];
                    vectors.unpack(&bytes, width, &mut back);
                    assert_eq!(back, then_zeros[..back.len()], "width {width}, {vectors:?}");
                }
            }
        }
    }
}
