//! The commonest statistics of a whole slice, several values at a time.

use multiversion::multiversion;

use super::extremes::pick;
use super::{Accumulator, Sum};

/// Two of the widest vectors, so that no addition waits for the one before.
pub(super) const LANES: usize = 16;

#[multiversion(targets = "simd")]
pub(super) fn sum(values: &[f64]) -> Sum {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let (mut rounded, mut errors) = ([0.0; LANES], [0.0; LANES]);
    for block in blocks {
        for lane in 0..LANES {
            let mut sum = Sum { rounded: rounded[lane], error: errors[lane] };
            sum.push(block[lane]);
            (rounded[lane], errors[lane]) = (sum.rounded, sum.error);
        }
    }
    let mut all = Sum { rounded: 0.0, error: errors.iter().sum() };
    for &value in rounded.iter().chain(rest) {
        all.push(value);
    }
    all
}

/// Passes over NaN, and is infinite if there is nothing else.
#[multiversion(targets = "simd")]
pub(super) fn extreme<const GREATEST: bool>(values: &[f64]) -> f64 {
    let worst = if GREATEST { f64::NEG_INFINITY } else { f64::INFINITY };
    let ((blocks, rest), mut lanes) = (values.as_chunks::<LANES>(), [worst; LANES]);
    for block in blocks {
        for lane in 0..LANES {
            lanes[lane] = pick::<GREATEST>(lanes[lane], block[lane]);
        }
    }
    let mut best = worst;
    for &value in lanes.iter().chain(rest) {
        best = pick::<GREATEST>(best, value);
    }
    best
}

/// Whether all are finite and under `limit` in magnitude.
#[multiversion(targets = "simd")]
pub fn all_below(values: &[f64], limit: f64) -> bool {
    let mut all = true;
    for value in values {
        all &= value.abs() < limit;
    }
    all
}
