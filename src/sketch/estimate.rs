//! A value with its error bar.

use crate::kernel::{quantile_of_sorted, sort_key};

/// A value, and the interval that holds the exact one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    pub fn exact(value: f64) -> Self {
        Self { value, low: value, high: value }
    }

    /// The point of the interval whose worst relative error is least.
    pub fn between(low: f64, high: f64) -> Self {
        let value = if low == high {
            low
        } else if low > 0.0 || high < 0.0 {
            // The harmonic mean, in a form that cannot overflow.
            (low * (2.0 / (1.0 + low / high))).max(low).min(high)
        } else {
            low.midpoint(high)
        };
        Self { value, low, high }
    }

    /// The most that `value` can be off, as a share of the exact value. Infinite if that may be
    /// zero, or may or may not be finite.
    pub fn relative_error(&self) -> f64 {
        let Self { value, low, high } = *self;
        if low == high || low.is_nan() && high.is_nan() {
            0.0
        } else if (low > 0.0 || high < 0.0) && low.is_finite() && high.is_finite() {
            ((value - low) / low).abs().max(((high - value) / high).abs())
        } else {
            f64::INFINITY
        }
    }
}

/// Of the values that a sketch holds while they are few, and must go on holding.
pub(super) fn exact_quantile(quantile: f64, values: &mut [f64]) -> f64 {
    values.sort_unstable_by_key(|&value| sort_key(value));
    quantile_of_sorted(quantile, values)
}
