//! A value with its error bar, and the rule by which ranks become a quantile.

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

/// Where Prometheus finds a quantile: between the values of two neighbouring ranks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Neighbours {
    pub ranks: [u64; 2],
    weight: f64,
}

impl Neighbours {
    /// Or else the quantile itself, where it does not depend on the values.
    pub fn of(quantile: f64, count: u64) -> Result<Self, f64> {
        if count == 0 || quantile.is_nan() {
            Err(f64::NAN)
        } else if !(0.0..=1.0).contains(&quantile) {
            Err(f64::INFINITY.copysign(quantile))
        } else {
            let rank = quantile * (count - 1) as f64;
            let ranks = [rank as u64, rank as u64 + 1].map(|rank| rank.min(count - 1));
            Ok(Self { ranks, weight: rank.fract() })
        }
    }

    /// Rounding is monotonic, so bounds on the two values give bounds on the result.
    pub fn blend(&self, [lower, upper]: [f64; 2]) -> f64 {
        lower * (1.0 - self.weight) + upper * self.weight
    }
}
