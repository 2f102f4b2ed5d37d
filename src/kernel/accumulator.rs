//! Mergeable statistics of floats. None of them ever subtracts a value that it took in, so a NaN,
//! an infinity or a huge value spoils only the results that it belongs to.

use super::{MISSING, is_missing, lanes};
use crate::model::Millis;

/// A statistic that takes its items in any order and any split.
pub trait Accumulator<Item = f64>: Copy + Send + Sync {
    const EMPTY: Self;

    fn is_empty(&self) -> bool;
    fn push(&mut self, item: Item);
    fn merge(&mut self, other: &Self);

    fn of(items: impl IntoIterator<Item = Item>) -> Self {
        let mut all = Self::EMPTY;
        items.into_iter().for_each(|item| all.push(item));
        all
    }

    #[inline(always)]
    fn of_one(item: Item) -> Self {
        let mut all = Self::EMPTY;
        all.push(item);
        all
    }

    /// A quicker way than [`of`](Self::of) for dozens of items, if there is one for these.
    #[inline(always)]
    fn of_many(_: &[Item]) -> Option<Self> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Count(pub f64);

impl Accumulator for Count {
    const EMPTY: Self = Self(0.0);

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.0 == 0.0
    }

    #[inline(always)]
    fn push(&mut self, _: f64) {
        self.0 += 1.0;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }
}

/// A sum that carries its rounding error along.
#[derive(Clone, Copy, Debug)]
pub struct Sum {
    pub(super) rounded: f64,
    /// -0 only while the sum is empty, which saves a flag: no addition errs by -0.
    pub(super) error: f64,
}

impl Sum {
    /// The mean, for a finite sum.
    #[inline(always)]
    pub(super) fn divided_by(&self, count: f64) -> f64 {
        self.rounded / count + self.error / count
    }

    #[inline(always)]
    pub fn value(&self) -> f64 {
        if self.error.is_finite() { self.rounded + self.error } else { self.rounded }
    }
}

impl Accumulator for Sum {
    const EMPTY: Self = Self { rounded: 0.0, error: -0.0 };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.error.to_bits() == Self::EMPTY.error.to_bits()
    }

    /// Knuth's two-sum, which needs no branch.
    #[inline(always)]
    fn push(&mut self, value: f64) {
        let rounded = self.rounded + value;
        let taken = rounded - self.rounded;
        self.error += (self.rounded - (rounded - taken)) + (value - taken);
        self.rounded = rounded;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        let mut merged = *self;
        merged.push(other.rounded);
        merged.error += other.error;
        *self = if other.is_empty() { *self } else { merged };
    }

    fn of_many(values: &[f64]) -> Option<Self> {
        Some(lanes::sum(values)).filter(|sum| sum.error.is_finite())
    }
}

/// A mean that stays finite where the sum overflows.
#[derive(Clone, Copy, Debug)]
pub struct Mean {
    sum: Sum,
    shrunk_sum: f64,
    count: f64,
}

impl Mean {
    /// More than any count of values, and a power of two, so that scaling by it is exact.
    const SHRINK: f64 = (1u64 << 48) as f64;

    #[inline(always)]
    pub fn value(&self) -> f64 {
        if self.sum.error.is_finite() {
            self.sum.divided_by(self.count)
        } else {
            self.shrunk_sum / self.count * Self::SHRINK
        }
    }
}

impl Accumulator for Mean {
    const EMPTY: Self = Self { sum: Sum::EMPTY, shrunk_sum: 0.0, count: 0.0 };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    #[inline(always)]
    fn push(&mut self, value: f64) {
        self.sum.push(value);
        self.shrunk_sum += value / Self::SHRINK;
        self.count += 1.0;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.sum.merge(&other.sum);
        self.shrunk_sum += other.shrunk_sum;
        self.count += other.count;
    }

    fn of_many(values: &[f64]) -> Option<Self> {
        let (sum, count) = (Sum::of_many(values)?, values.len() as f64);
        Some(Self { sum, shrunk_sum: sum.value() / Self::SHRINK, count })
    }
}

/// The greatest or least value. It is NaN only if all are.
#[derive(Clone, Copy, Debug)]
pub struct Extreme<const GREATEST: bool>(pub f64);

pub type Max = Extreme<true>;
pub type Min = Extreme<false>;

impl<const GREATEST: bool> Accumulator for Extreme<GREATEST> {
    const EMPTY: Self = Self(MISSING);

    #[inline(always)]
    fn is_empty(&self) -> bool {
        is_missing(self.0)
    }

    #[inline(always)]
    fn push(&mut self, value: f64) {
        let beats = if GREATEST { value > self.0 } else { value < self.0 };
        self.0 = if beats | self.0.is_nan() { value } else { self.0 };
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if !other.is_empty() {
            self.push(other.0);
        }
    }

    fn of_many(values: &[f64]) -> Option<Self> {
        match lanes::extreme::<GREATEST>(values) {
            // The first zero decides the sign.
            0.0 => values.iter().copied().find(|&value| value == 0.0).map(Self),
            best => best.is_finite().then_some(Self(best)),
        }
    }
}

/// The last time at which a series was at its [`Extreme`].
#[derive(Clone, Copy, Debug)]
pub struct TimeOfExtreme<const GREATEST: bool> {
    pub time: Millis,
    value: f64,
}

impl<const GREATEST: bool> Accumulator<(Millis, f64)> for TimeOfExtreme<GREATEST> {
    const EMPTY: Self = Self { time: Millis::MIN, value: MISSING };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        is_missing(self.value)
    }

    #[inline(always)]
    fn push(&mut self, (time, value): (Millis, f64)) {
        let beats = if GREATEST { value > self.value } else { value < self.value };
        let ties = (value == self.value) | self.value.is_nan();
        if beats | (self.value.is_nan() & !value.is_nan()) | (ties & (time > self.time)) {
            *self = Self { time, value };
        }
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        self.push((other.time, other.value));
    }
}

/// Count, mean and variance, as sums of distances from the first value. Unlike Welford's method
/// this needs no division for each value, and unlike plain sums it loses nothing to a large mean.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    count: f64,
    origin: f64,
    distances: f64,
    squares: f64,
}

impl Moments {
    /// The moments of `count` values with this mean and population variance.
    pub fn new(count: f64, mean: f64, variance: f64) -> Self {
        Self { count, origin: mean, distances: 0.0, squares: variance * count }
    }

    #[inline(always)]
    pub fn count(&self) -> f64 {
        self.count
    }

    #[inline(always)]
    pub fn mean(&self) -> f64 {
        self.origin + self.distances / self.count
    }

    /// Of the population. NaN if any value is not finite.
    #[inline(always)]
    pub fn variance(&self) -> f64 {
        let overflowed = self.squares == f64::INFINITY && self.distances.is_finite();
        let spread = self.squares - self.distances * (self.distances / self.count);
        match spread {
            _ if overflowed => f64::INFINITY,
            ..0.0 => 0.0,
            _ => spread / self.count,
        }
    }
}

impl Accumulator for Moments {
    const EMPTY: Self = Self { count: 0.0, origin: 0.0, distances: 0.0, squares: 0.0 };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    #[inline(always)]
    fn push(&mut self, value: f64) {
        self.origin = if self.is_empty() { value } else { self.origin };
        let distance = value - self.origin;
        self.count += 1.0;
        self.distances += distance;
        self.squares += distance * distance;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if self.is_empty() {
            *self = *other;
        } else if !other.is_empty() {
            let shift = other.origin - self.origin;
            let distances = other.distances + other.count * shift;
            let squares = other.squares + shift * (other.distances + distances);
            // Squares that overflowed must not cancel into NaN.
            self.squares += if squares >= 0.0 { squares } else { other.squares.max(shift * shift) };
            self.distances += distances;
            self.count += other.count;
        }
    }
}

/// The least-squares line through samples, as sums of distances from the first of them.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    count: f64,
    origin: (Millis, f64),
    /// Sums over x, in milliseconds, and y.
    x: f64,
    y: f64,
    xx: f64,
    xy: f64,
}

impl Line {
    /// Per second. NaN if any value is not finite.
    #[inline(always)]
    pub fn slope(&self) -> f64 {
        let covariance = self.xy - self.x * self.y / self.count;
        let slope = covariance * 1000.0 / (self.xx - self.x * self.x / self.count);
        if self.y.is_finite() { slope } else { f64::NAN }
    }

    /// The line's value `seconds` after `time`.
    #[inline(always)]
    pub fn predict(&self, time: Millis, seconds: f64) -> f64 {
        let slope = self.slope();
        let past_centre = ((time - self.origin.0).0 as f64 - self.x / self.count) / 1000.0;
        slope * seconds + (self.origin.1 + (self.y / self.count + slope * past_centre))
    }
}

impl Accumulator<(Millis, f64)> for Line {
    const EMPTY: Self =
        Self { count: 0.0, origin: (Millis::ZERO, 0.0), x: 0.0, y: 0.0, xx: 0.0, xy: 0.0 };

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    #[inline(always)]
    fn push(&mut self, sample: (Millis, f64)) {
        self.origin = if self.is_empty() { sample } else { self.origin };
        let (x, y) = ((sample.0 - self.origin.0).0 as f64, sample.1 - self.origin.1);
        self.count += 1.0;
        self.x += x;
        self.y += y;
        self.xx += x * x;
        self.xy += x * y;
    }

    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        if self.is_empty() {
            *self = *other;
        } else if !other.is_empty() {
            let dx = (other.origin.0 - self.origin.0).0 as f64;
            let dy = other.origin.1 - self.origin.1;
            let (x, y) = (other.x + other.count * dx, other.y + other.count * dy);
            self.xx += other.xx + dx * (other.x + x);
            self.xy += other.xy + dx * y + dy * other.x;
            self.x += x;
            self.y += y;
            self.count += other.count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The statistic of `values`, once for each way to split them in two.
    fn splits<A: Accumulator>(values: &[f64]) -> impl Iterator<Item = A> {
        (0..=values.len()).map(|at| {
            let mut all = A::of(values[..at].iter().copied());
            all.merge(&A::of(values[at..].iter().copied()));
            all
        })
    }

    #[test]
    fn a_sum_keeps_what_huge_values_would_swallow() {
        assert!(splits::<Sum>(&[1.0, 1e100, 2.0, -1e100]).all(|sum| sum.value() == 3.0));
        assert!(splits::<Sum>(&[1.0, f64::INFINITY]).all(|sum| sum.value() == f64::INFINITY));
    }

    #[test]
    fn a_sum_of_zeros_is_not_empty() {
        assert!(splits::<Sum>(&[]).all(|sum| sum.is_empty()));
        for zeros in [&[0.0][..], &[-0.0], &[-0.0, -0.0], &[1.0, -1.0]] {
            assert!(splits::<Sum>(zeros).all(|sum| !sum.is_empty()), "{zeros:?}");
        }
    }

    #[test]
    fn a_mean_survives_an_overflowing_sum_and_keeps_denormals() {
        assert!(splits::<Mean>(&[1e308; 4]).all(|mean| mean.value() == 1e308));
        assert!(splits::<Mean>(&[5e-324; 2]).all(|mean| mean.value() == 5e-324));
        let sunk = [1e308, 1e308, f64::NEG_INFINITY];
        assert!(splits::<Mean>(&sunk).all(|mean| mean.value() == f64::NEG_INFINITY));
    }

    #[test]
    fn an_extreme_is_nan_only_if_all_values_are() {
        assert!(splits::<Max>(&[f64::NAN, -2.0, -1.0, f64::NAN]).all(|max| max.0 == -1.0));
        assert!(splits::<Min>(&[f64::NAN]).all(|min| min.0.is_nan() && !min.is_empty()));
    }

    #[test]
    fn variance_loses_nothing_to_a_large_mean() {
        let values = [1.0, 3.0, 5.0, 7.0].map(|value| value + 1e15);
        assert!(splits::<Moments>(&values).all(|moments| moments.variance() == 5.0));
        assert!(splits::<Moments>(&[0.1; 7]).all(|moments| moments.variance() == 0.0));
        assert!(splits::<Moments>(&[1.0, f64::INFINITY]).all(|all| all.variance().is_nan()));
        let vast = [0.0, 1e200, -1e200, 1e200];
        assert!(splits::<Moments>(&vast).all(|all| all.variance() == f64::INFINITY));
    }
}
