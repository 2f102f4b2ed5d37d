//! Selection by counting. Vectors count keys many times faster than a quickselect moves them.

use std::hint::select_unpredictable;

use multiversion::multiversion;

/// Among so few, a quickselect is as quick.
const FEW: usize = 48;
/// Of a key's short form, which is its place between the least key and the greatest.
const SHORT_BITS: u32 = 12;
/// Short forms are padded to a multiple of this, which leaves the vector loop no remainder.
const PADDED_TO: usize = 128;

/// The key that has `rank` others before it, and the next one, or else the same again. It leaves
/// garbage in `keys`.
#[multiversion(targets = "simd")]
pub(super) fn neighbours(keys: &mut [i64], rank: usize) -> (i64, i64) {
    if keys.len() <= FEW {
        return quickselect(keys, rank);
    }
    let (least, greatest) = extremes(keys, i64::MIN, i64::MAX);
    if rank + 1 == keys.len() || least == greatest {
        return (greatest, greatest);
    }
    let shift = (u64::BITS - greatest.abs_diff(least).leading_zeros()).saturating_sub(SHORT_BITS);
    let mut shorts = vec![i16::MAX; keys.len().next_multiple_of(PADDED_TO)];
    for (short, key) in shorts.iter_mut().zip(&*keys) {
        *short = (key.wrapping_sub(least) as u64 >> shift) as i16;
    }
    let first_with = |short: i16| least.saturating_add_unsigned((short as u64) << shift);

    // Looks for a short form that parts the two neighbours. If none does, they share one.
    let (mut shared, mut below) = (0, 0);
    for bit in (0..SHORT_BITS).rev() {
        let tried = shared | 1 << bit;
        let count = count_below(&shorts, tried);
        if count == rank + 1 {
            let (upper, lower) = extremes(keys, first_with(tried), first_with(tried) - 1);
            return (lower, upper);
        }
        (shared, below) = select_unpredictable(count <= rank, (tried, count), (shared, below));
    }
    let (first, span) = (first_with(shared), (1 << shift) - 1);
    let (least, greatest) = extremes(keys, first, first.saturating_add(span));
    if least == greatest {
        return (least, least);
    }
    let mut kept = 0;
    for index in 0..keys.len() {
        keys[kept] = keys[index];
        kept += usize::from(shorts[index] == shared);
    }
    quickselect(&mut keys[..kept], rank - below)
}

fn quickselect(keys: &mut [i64], rank: usize) -> (i64, i64) {
    let (_, &mut lower, above) = keys.select_nth_unstable(rank);
    (lower, above.iter().copied().min().unwrap_or(lower))
}

/// The least key from `first` on, and the greatest up to `last`.
#[inline(always)]
fn extremes(keys: &[i64], first: i64, last: i64) -> (i64, i64) {
    let (mut least, mut greatest) = (i64::MAX, i64::MIN);
    for &key in keys {
        least = least.min(if key >= first { key } else { i64::MAX });
        greatest = greatest.max(if key <= last { key } else { i64::MIN });
    }
    (least, greatest)
}

#[inline(always)]
fn count_below(shorts: &[i16], limit: i16) -> usize {
    let mut all = 0;
    for shorts in shorts.chunks(1 << 15) {
        let mut count = 0;
        for &short in shorts {
            count += u16::from(short < limit);
        }
        all += usize::from(count);
    }
    all
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_neighbours_are_those_of_the_sorted_keys() {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..2000 {
            let count: usize = if round % 500 == 0 { 140_000 } else { random.random_range(1..400) };
            let (spread, outliers) = (random.random_range(0..64), random.random_range(0..3));
            let mut keys = Vec::from_iter((0..count).map(|_| random.random::<i64>() >> spread));
            for extreme in [i64::MIN, i64::MAX].into_iter().take(outliers) {
                *keys.choose_mut(&mut random).unwrap() = extreme;
            }
            let mut sorted = keys.clone();
            sorted.sort_unstable();
            for rank in [0, random.random_range(0..count), count.saturating_sub(2), count - 1] {
                let expected = (sorted[rank], sorted[(rank + 1).min(count - 1)]);
                assert_eq!(neighbours(&mut keys.clone(), rank), expected, "round {round}");
            }
        }
    }
}
