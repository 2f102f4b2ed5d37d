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
    let rest = bytes.get(position / 8..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| padded(rest), |word| u64::from_le_bytes(*word))
        >> (position % 8)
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

/// Fills `out` from the start of `bytes`. It is faster when `bytes` goes on past the last field.
pub fn unpack(bytes: &[u8], width: u32, out: &mut [i64]) {
    let done = unpack_vectors(bytes, width, out);
    for (index, value) in out.iter_mut().enumerate().skip(done) {
        *value = (load_word(bytes, index * width as usize) & mask(width)) as i64;
    }
}

/// Unpacks as many values as vector instructions can, and returns how many.
fn unpack_vectors(bytes: &[u8], width: u32, out: &mut [i64]) -> usize {
    if width == 0 {
        out.fill(0);
        return out.len();
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has just been seen to have AVX2.
        return unsafe { unpack_avx2(bytes, width as usize, out) };
    }
    let _ = bytes;
    0
}

/// Eight values take `width` bytes. Each pair of them is loaded into one half of a vector, where
/// a shuffle gives each value its own 8 bytes and a shift aligns it.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn unpack_avx2(bytes: &[u8], width: usize, out: &mut [i64]) -> usize {
    use std::arch::x86_64::*;

    let pair_at = |pair: usize| 2 * pair * width / 8;
    let shuffle = |value: usize| {
        let skipped = (value * width / 8 - pair_at(value / 2)) as i64;
        0x0706_0504_0302_0100 + skipped * 0x0101_0101_0101_0101
    };
    let shift = |value: usize| (value * width % 8) as i64;
    let shuffles: [__m256i; 2] = bytemuck::cast(std::array::from_fn::<_, 8, _>(shuffle));
    let shifts: [__m256i; 2] = bytemuck::cast(std::array::from_fn::<_, 8, _>(shift));
    let keep = _mm256_set1_epi64x(mask(width as u32) as i64);

    let mut done = 0;
    for eight in out.as_chunks_mut::<8>().0 {
        let start = done / 8 * width;
        let Some(window) = bytes.get(start..start + pair_at(3) + 16) else { break };
        let halves = [0, 1].map(|half| {
            let pair = |pair| window[pair_at(2 * half + pair)..].as_ptr().cast();
            // SAFETY: the window ends 16 bytes after the start of its last pair.
            let loaded = unsafe { _mm256_loadu2_m128i(pair(1), pair(0)) };
            let spread = _mm256_shuffle_epi8(loaded, shuffles[half]);
            _mm256_and_si256(_mm256_srlv_epi64(spread, shifts[half]), keep)
        });
        *eight = bytemuck::cast(halves);
        done += 8;
    }
    done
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
