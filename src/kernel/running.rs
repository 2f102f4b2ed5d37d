//! Sums of windows as differences of running sums, for the series where that loses nothing.

use std::ops::Range;

use multiversion::multiversion;

use super::{Accumulator, Sum, Windows};

/// The sum of the samples before each index.
#[derive(Debug, Default)]
pub(super) struct RunningSums(Vec<Sum>);

impl RunningSums {
    /// Refuses if windows do not overlap, or if a value is not finite, or so much larger than
    /// another that it would spoil the windows after it.
    pub fn load(&mut self, values: &[f64], windows: &Windows) -> bool {
        if windows.overlap() < 2 {
            return false;
        }
        let (least, greatest) = magnitudes(values);
        let worst_error = greatest * (values.len() as f64).powi(3) * f64::EPSILON.powi(2);
        let is_safe = worst_error <= least * 1e-14 && greatest < 1e290;
        if is_safe {
            let mut sum = Sum::EMPTY;
            self.0.resize(values.len() + 1, sum);
            for (slot, &value) in self.0[1..].iter_mut().zip(values) {
                sum.push(value);
                *slot = sum;
            }
        }
        is_safe
    }

    #[inline(always)]
    pub fn within(&self, samples: Range<usize>) -> Sum {
        self.0[samples.end].since(self.0[samples.start])
    }
}

/// The least magnitude but zero, and the greatest, which is NaN if any value is.
#[multiversion(targets = "simd")]
fn magnitudes(values: &[f64]) -> (f64, f64) {
    // Magnitudes sort as their bits do, and zero less one wraps round to the far end.
    let bits = values.iter().map(|value| value.abs().to_bits());
    let (least, greatest) = bits.fold((f64::MAX.to_bits(), 0), |(least, greatest), bits| {
        (least.min(bits.wrapping_sub(1)), greatest.max(bits))
    });
    (f64::from_bits(least), f64::from_bits(greatest))
}
