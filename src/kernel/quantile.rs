//! Quantiles as Prometheus defines them: NaN sorts first, and neighbours are interpolated.

use std::hint::select_unpredictable;

use multiversion::multiversion;

use super::select::neighbours;

/// Where a quantile lies among sorted values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuantileRank {
    pub lower: usize,
    /// The next index, if there is one.
    pub upper: usize,
    /// The share of the value at `upper`.
    pub weight: f64,
}

impl QuantileRank {
    /// Fails with the quantile's value where that does not depend on the values.
    #[inline]
    pub fn new(quantile: f64, count: usize) -> Result<Self, f64> {
        if count == 0 || quantile.is_nan() {
            return Err(f64::NAN);
        }
        if !(0.0..=1.0).contains(&quantile) {
            return Err(f64::INFINITY.copysign(quantile));
        }
        let rank = quantile * (count - 1) as f64;
        let lower = rank as usize;
        Ok(Self { lower, upper: (lower + 1).min(count - 1), weight: rank - lower as f64 })
    }

    #[inline]
    pub fn interpolate(self, lower: f64, upper: f64) -> f64 {
        lower * (1.0 - self.weight) + upper * self.weight
    }
}

/// An integer that sorts as the float does, with every NaN first. Integers sort faster.
#[inline(always)]
pub fn sort_key(value: f64) -> i64 {
    if value.is_nan() { i64::MIN } else { flip_negative(value.to_bits() as i64) }
}

#[inline(always)]
pub fn from_sort_key(key: i64) -> f64 {
    f64::from_bits(flip_negative(key) as u64)
}

#[inline(always)]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The quantile of `count` values, of which `nth` gives the one with each rank.
#[inline]
pub fn quantile_by_rank(quantile: f64, count: usize, nth: impl Fn(usize) -> f64) -> f64 {
    match QuantileRank::new(quantile, count) {
        Ok(rank) => rank.interpolate(nth(rank.lower), nth(rank.upper)),
        Err(value) => value,
    }
}

pub fn quantile_of_sorted(quantile: f64, sorted: &[f64]) -> f64 {
    quantile_by_rank(quantile, sorted.len(), |rank| sorted[rank])
}

/// The quantile of values in any order, in linear time. It leaves garbage in `values`.
#[multiversion(targets = "simd")]
pub fn quantile(quantile: f64, values: &mut [f64]) -> f64 {
    let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
    for key in &mut *keys {
        *key = sort_key(f64::from_bits(*key as u64));
    }
    match QuantileRank::new(quantile, keys.len()) {
        Ok(rank) => {
            let (lower, upper) = neighbours(keys, rank.lower);
            rank.interpolate(from_sort_key(lower), from_sort_key(upper))
        }
        Err(value) => value,
    }
}

/// The median absolute deviation of `count` values, of which `nth` gives the one with each rank.
#[inline]
pub fn median_deviation_by_rank(count: usize, nth: impl Fn(usize) -> f64) -> f64 {
    let median = quantile_by_rank(0.5, count, &nth);
    if !median.is_finite() || nth(0).is_nan() {
        return f64::NAN;
    }
    // The values nearest to the median are neighbours, so a binary search finds their run.
    quantile_by_rank(0.5, count, |rank| {
        let (mut start, mut limit) = (0, count - rank - 1);
        while start < limit {
            let middle = (start + limit) / 2;
            let is_too_low = median - nth(middle) > nth(middle + rank + 1) - median;
            (start, limit) = select_unpredictable(is_too_low, (middle + 1, limit), (start, middle));
        }
        (median - nth(start)).abs().max((nth(start + rank) - median).abs())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_interpolated_and_nan_sorts_first() {
        assert_eq!(quantile(0.5, &mut [4.0, -1.0, -3.0, 2.0]), 0.5);
        assert_eq!(quantile(1.0, &mut [4.0, f64::NAN, 2.0]), 4.0);
        assert!(quantile(0.25, &mut [4.0, -f64::NAN, 2.0]).is_nan());
        assert_eq!(quantile(-0.1, &mut [1.0]), f64::NEG_INFINITY);
        assert_eq!(quantile(1.1, &mut [1.0]), f64::INFINITY);
    }
}
