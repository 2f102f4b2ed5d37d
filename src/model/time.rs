//! Instants, spans and evaluation steps, all in milliseconds.

use std::ops::{Add, Mul, Neg, Range, Sub};

use serde::{Deserialize, Serialize};

/// A time since the Unix epoch, or a length of time. Arithmetic saturates, because both come
/// straight from requests.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    bytemuck::Pod,
    bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Millis(pub i64);

impl Millis {
    pub const ZERO: Self = Self(0);
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    pub const fn seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1000))
    }

    pub const fn minutes(minutes: i64) -> Self {
        Self(minutes.saturating_mul(60_000))
    }

    pub const fn hours(hours: i64) -> Self {
        Self(hours.saturating_mul(3_600_000))
    }

    pub const fn days(days: i64) -> Self {
        Self(days.saturating_mul(86_400_000))
    }

    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond()) + super::clock::lead()
    }

    #[inline]
    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// The last multiple of `width` at or before this time.
    #[inline]
    pub fn floor(self, width: Self) -> Self {
        self - Self(self.0.rem_euclid(width.0))
    }

    /// The first multiple of `width` at or after this time.
    #[inline]
    pub fn ceil(self, width: Self) -> Self {
        -(-self).floor(width)
    }
}

impl Add for Millis {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Millis {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Millis {
    type Output = Self;
    #[inline]
    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Neg for Millis {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

/// The times from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TimeRange {
    pub first: Millis,
    pub last: Millis,
}

impl TimeRange {
    pub const ALL: Self = Self::new(Millis::MIN, Millis::MAX);
    /// Holds no time, and changes no [`hull`](Self::hull).
    pub const EMPTY: Self = Self::new(Millis::MAX, Millis::MIN);

    #[inline]
    pub const fn new(first: Millis, last: Millis) -> Self {
        Self { first, last }
    }

    #[inline]
    pub const fn at(time: Millis) -> Self {
        Self::new(time, time)
    }

    /// PromQL's left-open window, `(end - width, end]`.
    #[inline]
    pub fn window(end: Millis, width: Millis) -> Self {
        Self::new(end - width + Millis(1), end)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    #[inline]
    pub fn contains(self, time: Millis) -> bool {
        self.first <= time && time <= self.last
    }

    #[inline]
    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersection(other).is_empty()
    }

    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }

    /// The shortest range that covers both.
    #[inline]
    pub fn hull(self, other: Self) -> Self {
        Self::new(self.first.min(other.first), self.last.max(other.last))
    }
}

/// Evenly spaced evaluation times. An instant query has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Steps {
    pub start: Millis,
    /// Always positive.
    pub interval: Millis,
    pub count: usize,
}

impl Steps {
    pub const fn instant(time: Millis) -> Self {
        Self { start: time, interval: Millis(1), count: 1 }
    }

    /// Every `interval` from `start` up to and including `end`.
    pub fn between(start: Millis, end: Millis, interval: Millis) -> Self {
        let count = if end < start { 0 } else { ((end - start).0 / interval.0) as usize + 1 };
        Self { start, interval, count }
    }

    #[inline]
    pub fn time(self, index: usize) -> Millis {
        self.start + self.interval * index as i64
    }

    pub fn last(self) -> Millis {
        self.time(self.count.saturating_sub(1))
    }

    pub fn times(self) -> impl ExactSizeIterator<Item = Millis> + Clone {
        (0..self.count).map(move |index| self.time(index))
    }

    pub fn slice(self, indices: Range<usize>) -> Self {
        Self { start: self.time(indices.start), count: indices.len(), ..self }
    }

    /// The same steps, `offset` earlier.
    pub fn earlier(self, offset: Millis) -> Self {
        Self { start: self.start - offset, ..self }
    }

    /// The indices of the steps that lie in `range`.
    pub fn within(self, range: TimeRange) -> Range<usize> {
        let until =
            |time: Millis| Self::between(self.start, time, self.interval).count.min(self.count);
        let start = until(range.first - Millis(1));
        start..until(range.last).max(start)
    }

    /// The times that windows of `width` ending at these steps can see.
    pub fn reach(self, width: Millis) -> TimeRange {
        TimeRange::new(TimeRange::window(self.start, width).first, self.last())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_goes_the_same_way_before_the_epoch() {
        assert_eq!(Millis(-1).floor(Millis(10)), Millis(-10));
        assert_eq!(Millis(-1).ceil(Millis(10)), Millis(0));
        assert_eq!(Millis(20).ceil(Millis(10)), Millis(20));
    }

    #[test]
    fn steps_within_a_range_include_both_its_ends() {
        let steps = Steps::between(Millis(100), Millis(155), Millis(10));
        assert_eq!(steps.count, 6);
        assert_eq!(steps.within(TimeRange::new(Millis(110), Millis(130))), 1..4);
        assert_eq!(steps.within(TimeRange::ALL), 0..6);
        assert!(steps.within(TimeRange::new(Millis(111), Millis(119))).is_empty());
        assert!(steps.within(TimeRange::EMPTY).is_empty());
    }
}
