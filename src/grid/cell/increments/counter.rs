//! A counter's values, as far as its increase depends on them.

use std::ops::RangeInclusive;

use super::REACH;

/// Tracks hold `f32`, in which sums of increments in this range neither overflow nor vanish.
const STORABLE: RangeInclusive<f64> = 1e-25..=1e25;

/// Refilled for series after series.
#[derive(Debug, Default)]
pub(in crate::grid) struct Counter {
    /// By how much it rose up to each sample; 0 for the first.
    pub increments: Vec<f64>,
    /// The samples from which Prometheus may not extrapolate back all the way, as that would take
    /// the counter below zero. The last comes first.
    pub near_zero: Vec<usize>,
    /// By how much more the increase of a window that holds one of these samples may be off.
    /// Infinite where nothing can be said.
    pub doubts: Vec<(RangeInclusive<usize>, f64)>,
    /// By how much it may be higher in a window that starts with one of these samples.
    pub gains: Vec<(RangeInclusive<usize>, f64)>,
    /// Above zero and at least its first value, if windows of several segments are to see it.
    pub arrival: f64,
}

impl Counter {
    /// A counter that is reset wherever it falls.
    pub fn read(&mut self, values: &[f64]) {
        self.read_with_resets(values, |index| values[index] < values[index - 1]);
    }

    /// [`read`](Self::read), for windows of any length.
    pub fn read_for_long_windows(&mut self, values: &[f64]) {
        self.read(values);
        self.arrival = values.first().map_or(0.0, |first| first.max(*STORABLE.start()));
    }

    pub fn read_with_resets(&mut self, values: &[f64], resets_at: impl Fn(usize) -> bool) {
        self.near_zero.clear();
        self.doubts.clear();
        self.increments.clear();
        self.increments.push(0.0);
        self.increments.extend(values.windows(2).map(|pair| pair[1] - pair[0]));
        for index in (1..values.len()).filter(|&index| resets_at(index)) {
            self.increments[index] = values[index];
            // Prometheus subtracts the old value and adds it again, which rounds.
            self.doubts.push((index..=index, values[index - 1].abs() * 4.0 * f64::EPSILON));
        }
        self.set_aside_the_unstorable(values);
        self.find_values_near_zero(values);
    }

    /// Gives up on every sample at which the value or the increment is negative, not finite or
    /// out of range.
    fn set_aside_the_unstorable(&mut self, values: &[f64]) {
        let is_plain = |x: f64| (x == 0.0) | (x >= *STORABLE.start()) & (x <= *STORABLE.end());
        let pairs = self.increments.iter().zip(values);
        if pairs.fold(true, |all, (&increment, &value)| all & is_plain(increment) & is_plain(value))
        {
            return;
        }
        for (index, (increment, &value)) in self.increments.iter_mut().zip(values).enumerate() {
            if !is_plain(*increment) || !is_plain(value) {
                *increment = 0.0;
                self.doubts.push((index..=index, f64::INFINITY));
            }
        }
    }

    fn find_values_near_zero(&mut self, values: &[f64]) {
        let mut greatest_later = 0.0;
        for (index, (&value, &increment)) in values.iter().zip(&self.increments).enumerate().rev() {
            if value < REACH * greatest_later {
                self.near_zero.push(index);
            }
            greatest_later = if increment > greatest_later { increment } else { greatest_later };
        }
    }

    /// What a cumulative bucket with these values counts beyond the next lower one.
    ///
    /// Both buckets are extrapolated by one factor unless one is near zero. If the lower one is,
    /// the share gains what that one loses: at most its own value, and at most the whole bucket's
    /// extrapolation.
    pub fn share_above(&self, values: &[f64], lower: &Self, lower_values: &[f64]) -> Self {
        let difference = |a: &[f64], b: &[f64]| Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b));
        let own_values = difference(values, lower_values);
        let mut share = Self {
            increments: difference(&self.increments, &lower.increments),
            near_zero: [&self.near_zero[..], &lower.near_zero].concat(),
            doubts: [&self.doubts[..], &lower.doubts].concat(),
            ..Self::default()
        };
        if !lower.near_zero.is_empty() {
            let most = REACH * greatest(&self.increments);
            // A window has one first sample, so of neighbours only the greatest gain counts.
            for run in lower.near_zero.chunk_by(|a, b| a.abs_diff(*b) == 1) {
                let gain = run.iter().map(|&index| own_values[index]).fold(0.0, f64::max);
                share.gains.push((run[run.len() - 1]..=run[0], gain.min(most)));
            }
        }
        share.set_aside_the_unstorable(&own_values);
        share
    }

    /// The greatest mean increment of any window that holds one of these samples.
    pub(super) fn peak(&self, samples: RangeInclusive<usize>) -> f64 {
        fn greatest_mean<'a>(outwards: impl Iterator<Item = &'a f64>) -> f64 {
            let (mut sum, mut greatest) = (0.0, 0.0);
            for (count, increment) in (1..).zip(outwards) {
                sum += increment;
                if sum > greatest * f64::from(count) {
                    greatest = sum / f64::from(count);
                }
            }
            greatest
        }
        let (first, last) = samples.into_inner();
        let before = greatest_mean(self.increments[1..=first].iter().rev());
        let after = greatest_mean(self.increments[last + 1..].iter());
        greatest(&self.increments[first + 1..=last]).max(before).max(after)
    }
}

fn greatest(increments: &[f64]) -> f64 {
    increments.iter().copied().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counter(values: &[f64]) -> Counter {
        let mut counter = Counter::default();
        counter.read(values);
        counter
    }

    #[test]
    fn a_reset_counts_the_new_value_and_leaves_the_counter_near_zero() {
        let counter = counter(&[100.0, 110.0, 3.0, 13.0, 23.0]);
        assert_eq!(counter.increments, [0.0, 10.0, 3.0, 10.0, 10.0]);
        assert_eq!(counter.near_zero, [2]);
    }

    #[test]
    fn the_peak_is_the_greatest_mean_that_reaches_the_sample() {
        let counter = counter(&[100.0, 101.0, 108.0, 109.0, 110.0]);
        assert_eq!(counter.peak(0..=0), 4.0);
        assert_eq!(counter.peak(4..=4), 3.0);
        assert_eq!(counter.peak(0..=4), 7.0);
    }

    #[test]
    fn nothing_is_claimed_around_a_nan() {
        let counter = counter(&[1.0, f64::NAN, 3.0, 4.0]);
        assert_eq!(counter.doubts, [(1..=1, f64::INFINITY), (2..=2, f64::INFINITY)]);
        assert_eq!(counter.increments, [0.0, 0.0, 0.0, 1.0]);
    }
}
