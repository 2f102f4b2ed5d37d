//! The best guess at omitted samples. They are numbered from 1, and spread evenly in time.

use crate::model::{Millis, Omission, Totals};

#[derive(Clone, Copy)]
pub(super) struct Guess<'a> {
    pub omission: &'a Omission,
    /// The values on its two sides.
    pub before: f64,
    pub after: f64,
}

impl Omission {
    /// How long after `from` the last is taken to lie.
    #[inline]
    fn reach(&self) -> i64 {
        let omitted = self.omitted() as i64;
        let even = (self.to - self.from).0 * omitted / (omitted + 1);
        even.min((self.until - self.from).0).max(omitted)
    }

    #[inline]
    pub(super) fn time_of(&self, number: usize) -> Millis {
        self.from + Millis(number as i64 * self.reach() / self.omitted() as i64)
    }

    /// How many are taken to lie at or before this time.
    #[inline]
    pub(super) fn passed(&self, time: Millis) -> usize {
        match (time.min(self.to) - self.from).0 {
            ..=0 => 0,
            since => (((since + 1) * self.omitted() as i64 - 1) / self.reach()) as usize,
        }
        .min(self.omitted())
    }

    /// The share of the way from one side to the other that so many steps make.
    #[inline]
    pub(super) fn share(&self, steps: usize) -> f64 {
        steps as f64 / self.totals.count as f64
    }
}

impl Guess<'_> {
    /// On the line between the two sides.
    pub fn on_line(&self, number: f64) -> f64 {
        if self.omission.is_flat() {
            return self.before;
        }
        self.before + (self.after - self.before) * (number / self.omission.totals.count as f64)
    }

    /// Whole where both sides are, as states and counts are.
    pub fn value(&self, number: usize) -> f64 {
        let value = self.on_line(number as f64);
        if self.before.fract() == 0.0 && self.after.fract() == 0.0 { value.round() } else { value }
    }

    pub fn mean(&self) -> f64 {
        let Totals { sum, min, max, .. } = self.omission.totals;
        if self.omission.is_flat() {
            return self.before;
        }
        ((sum - self.after) / self.omission.omitted() as f64).max(min).min(max)
    }

    /// On the line that has the slope of the two sides, and the mean of the omitted.
    pub fn level(&self, number: f64) -> f64 {
        let Totals { count, min, max, .. } = self.omission.totals;
        if self.omission.is_flat() {
            return self.before;
        }
        (self.on_line(number) + self.mean() - self.on_line(count as f64 / 2.0)).max(min).min(max)
    }

    /// By how much it rose from one side to the other, if it is a counter.
    pub fn increase(&self) -> f64 {
        self.after - self.before + self.omission.totals.lost
    }
}
