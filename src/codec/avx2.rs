//! The two loops of decoding that the compiler does not put in vectors by itself.

use std::arch::x86_64::*;

use super::bits::mask;

/// Each pair of eight values is loaded into one half of a vector, where a shuffle gives each value
/// its own 8 bytes and a shift aligns it.
#[derive(Clone, Copy)]
struct Spread {
    shuffles: [i64; 8],
    shifts: [i64; 8],
}

const fn pair_at(pair: usize, width: usize) -> usize {
    2 * pair * width / 8
}

/// By width.
static SPREADS: [Spread; 65] = {
    let (mut spreads, mut index) = ([Spread { shuffles: [0; 8], shifts: [0; 8] }; 65], 0);
    while index < 65 * 8 {
        let (width, value) = (index / 8, index % 8);
        let skipped = (value * width / 8 - pair_at(value / 2, width)) as i64;
        spreads[width].shuffles[value] = 0x0706_0504_0302_0100 + skipped * 0x0101_0101_0101_0101;
        spreads[width].shifts[value] = (value * width % 8) as i64;
        index += 1;
    }
    spreads
};

/// Says how many values it has unpacked, which is all but the last few.
#[target_feature(enable = "avx2")]
pub fn unpack(bytes: &[u8], width: u32, out: &mut [i64]) -> usize {
    let (keep, width) = (_mm256_set1_epi64x(mask(width) as i64), width.min(64) as usize);
    let [shuffles, shifts]: [[__m256i; 2]; 2] =
        bytemuck::cast([SPREADS[width].shuffles, SPREADS[width].shifts]);
    let mut done = 0;
    for values in out.as_chunks_mut::<8>().0 {
        let start = done / 8 * width;
        let Some(window) = bytes.get(start..start + pair_at(3, width) + 16) else { break };
        let four = |half: usize| {
            let pair = |pair| window[pair_at(2 * half + pair, width)..].as_ptr().cast();
            // SAFETY: the window ends 16 bytes after its last pair starts.
            let loaded = unsafe { _mm256_loadu2_m128i(pair(1), pair(0)) };
            _mm256_and_si256(
                _mm256_srlv_epi64(_mm256_shuffle_epi8(loaded, shuffles[half]), shifts[half]),
                keep,
            )
        };
        (*values, done) = (bytemuck::cast([four(0), four(1)]), done + 8);
    }
    done
}

/// Returns the last sum.
#[target_feature(enable = "avx2")]
pub fn add_up(fours: &mut [[i64; 4]], value: i64, step: i64) -> i64 {
    let (mut before, step) = (_mm256_set1_epi64x(value), _mm256_set1_epi64x(step));
    for four in fours {
        let own = _mm256_add_epi64(bytemuck::cast(*four), step);
        let pairs = _mm256_add_epi64(own, _mm256_slli_si256::<8>(own));
        let first_pair = _mm256_permute4x64_epi64::<0b01_01_01_01>(pairs);
        let sums =
            _mm256_add_epi64(pairs, _mm256_blend_epi32::<0x0f>(first_pair, _mm256_setzero_si256()));
        *four = bytemuck::cast(_mm256_add_epi64(sums, before));
        before = _mm256_add_epi64(before, _mm256_permute4x64_epi64::<0b11_11_11_11>(sums));
    }
    _mm256_extract_epi64::<0>(before)
}
