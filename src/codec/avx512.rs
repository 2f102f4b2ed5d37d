//! The loops of [`avx2`](super::avx2) in vectors of eight, whose masks leave no remainder.

use std::arch::x86_64::*;

use super::bits::mask;

#[inline]
pub fn is_available() -> bool {
    is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("bmi2")
}

#[target_feature(enable = "avx512vbmi,avx512dq,bmi2")]
pub fn unpack(mut bytes: &[u8], width: u32, mut out: &mut [i64]) {
    let lanes = _mm512_set_epi64(7, 6, 5, 4, 3, 2, 1, 0);
    let positions = _mm512_mul_epu32(lanes, _mm512_set1_epi64(width.into()));
    // Each lane takes the 8 bytes in which its value starts, and a shift aligns it.
    let firsts = _mm512_mullo_epi64(
        _mm512_srli_epi64::<3>(positions),
        _mm512_set1_epi64(0x0101_0101_0101_0101),
    );
    let picks = _mm512_add_epi64(firsts, _mm512_set1_epi64(0x0706_0504_0302_0100));
    let shifts = _mm512_and_si512(positions, _mm512_set1_epi64(7));
    let keep = _mm512_set1_epi64(mask(width) as i64);
    let spread = |loaded| {
        _mm512_and_si512(_mm512_srlv_epi64(_mm512_permutexvar_epi8(picks, loaded), shifts), keep)
    };
    while let Some(&loaded) = bytes.first_chunk::<64>().filter(|_| out.len() >= 8) {
        let (eight, rest) = out.split_at_mut(8);
        eight.copy_from_slice(&bytemuck::cast::<_, [i64; 8]>(spread(bytemuck::cast(loaded))));
        (bytes, out) = (&bytes[width.min(64) as usize..], rest);
    }
    for eight in out.chunks_mut(8) {
        // SAFETY: the mask leaves out all bytes past the slice's end.
        let loaded = unsafe {
            _mm512_maskz_loadu_epi8(mask(bytes.len().min(64) as u32), bytes.as_ptr().cast())
        };
        store(eight, spread(loaded));
        bytes = &bytes[bytes.len().min(width as usize)..];
    }
}

#[target_feature(enable = "avx512vbmi,avx512dq,bmi2")]
pub fn add_up(fields: &mut [i64], value: i64, step: i64) {
    let (mut before, step) = (_mm512_set1_epi64(value), _mm512_set1_epi64(step));
    let mut next = |fields: __m512i| {
        let (own, zero) = (_mm512_add_epi64(fields, step), _mm512_setzero_si512());
        let twos = _mm512_add_epi64(own, _mm512_alignr_epi64::<7>(own, zero));
        let fours = _mm512_add_epi64(twos, _mm512_alignr_epi64::<6>(twos, zero));
        let eights = _mm512_add_epi64(fours, _mm512_alignr_epi64::<4>(fours, zero));
        let sums = _mm512_add_epi64(eights, before);
        before = _mm512_add_epi64(before, _mm512_permutexvar_epi64(_mm512_set1_epi64(7), eights));
        sums
    };
    let (eights, rest) = fields.as_chunks_mut::<8>();
    for eight in eights {
        *eight = bytemuck::cast(next(bytemuck::cast(*eight)));
    }
    // SAFETY: the mask leaves out all lanes past the slice's end.
    let last = unsafe { _mm512_maskz_loadu_epi64(mask(rest.len() as u32) as u8, rest.as_ptr()) };
    store(rest, next(last));
}

/// Fills a slice of up to eight.
#[inline]
#[target_feature(enable = "avx512f")]
fn store(out: &mut [i64], values: __m512i) {
    // SAFETY: the mask leaves out all lanes past the slice's end.
    unsafe {
        _mm512_mask_storeu_epi64(out.as_mut_ptr(), mask(out.len().min(8) as u32) as u8, values)
    }
}
