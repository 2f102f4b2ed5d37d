//! The checks that a histogram passes before it is stored.

use super::bounds::FINEST_SCHEMA;
use super::{Bucket, CUSTOM_SCHEMA, Histogram};

const COARSEST_SCHEMA: i32 = -4;
/// Senders may use schemas up to this one, which are reduced to the finest that is stored.
const FINEST_RESERVED_SCHEMA: i32 = 52;
/// Sums of integers are exact below this.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum BadHistogram {
    #[error(
        "histogram has an invalid schema, which must be between {COARSEST_SCHEMA} and \
         {FINEST_RESERVED_SCHEMA} for exponential buckets, or {CUSTOM_SCHEMA} for custom buckets, \
         got schema {0}"
    )]
    Schema(i32),
    #[error("histogram's observation count is negative")]
    NegativeCount,
    #[error("histogram has a bucket whose observation count is negative")]
    NegativeBucket,
    #[error("histogram's buckets must be in strictly increasing order")]
    BucketOrder,
    #[error("histogram's zero threshold must be zero or positive, got {0}")]
    ZeroThreshold(f64),
    #[error("{in_buckets} observations found in buckets, but the histogram's count is {count}")]
    CountMismatch { in_buckets: f64, count: f64 },
    #[error("histogram with exponential schema must not have custom bounds")]
    UnexpectedBounds,
    #[error("histogram custom bounds must be in strictly increasing order, without NaN or +Inf")]
    BoundOrder,
    #[error("histogram custom bounds are too few")]
    TooFewBounds,
    #[error("histogram with custom buckets must have no zero bucket and no negative buckets")]
    UnexpectedBuckets,
}

impl Histogram {
    /// Checks what a sender wrote, and reduces a resolution that is too fine to store.
    pub fn admit(&mut self) -> Result<(), BadHistogram> {
        self.check_layout()?;
        self.check_counts()?;
        self.reduce_to(FINEST_SCHEMA);
        Ok(())
    }

    fn check_layout(&self) -> Result<(), BadHistogram> {
        let rises = |side: &[Bucket]| side.is_sorted_by(|a, b| a.index < b.index);
        require(rises(&self.positive) && rises(&self.negative), BadHistogram::BucketOrder)?;
        let bounds = self.bounds();
        if !self.is_custom() {
            let known = (COARSEST_SCHEMA..=FINEST_RESERVED_SCHEMA).contains(&self.schema);
            require(known, BadHistogram::Schema(self.schema))?;
            require(self.zero_threshold >= 0.0, BadHistogram::ZeroThreshold(self.zero_threshold))?;
            return require(bounds.is_empty(), BadHistogram::UnexpectedBounds);
        }
        let ordered = bounds.iter().chain([&f64::INFINITY]).is_sorted_by(|a, b| a < b);
        require(ordered, BadHistogram::BoundOrder)?;
        let has_bound = |b: &Bucket| usize::try_from(b.index).is_ok_and(|at| at <= bounds.len());
        require(self.positive.iter().all(has_bound), BadHistogram::TooFewBounds)?;
        let has_zero_bucket = self.zero_count != 0.0 || self.zero_threshold != 0.0;
        require(!has_zero_bucket && self.negative.is_empty(), BadHistogram::UnexpectedBuckets)
    }

    fn check_counts(&self) -> Result<(), BadHistogram> {
        if self.count < 0.0 {
            return Err(BadHistogram::NegativeCount);
        }
        let [above, below] = [&self.positive, &self.negative].map(|side| add_up(side));
        require(!(above.1 || below.1 || self.zero_count < 0.0), BadHistogram::NegativeBucket)?;
        let (in_buckets, count) = (above.0 + below.0 + self.zero_count, self.count);
        // An observed NaN is counted, falls in no bucket, and makes the sum NaN.
        let adds_up = in_buckets == count || self.sum.is_nan() && in_buckets < count;
        let is_checkable = self.integer && in_buckets.min(count) < EXACT_INTEGERS;
        require(adds_up || !is_checkable, BadHistogram::CountMismatch { in_buckets, count })
    }
}

/// The sum of the counts, and whether any is negative. Only exact sums are checked, so the order of
/// the additions is free, and four run side by side.
fn add_up(buckets: &[Bucket]) -> (f64, bool) {
    let (mut sums, mut is_negative) = ([0.0; 4], false);
    let mut add = |few: &[Bucket]| {
        for (sum, bucket) in sums.iter_mut().zip(few) {
            *sum += bucket.count;
            is_negative |= bucket.count < 0.0;
        }
    };
    let (fours, rest) = buckets.as_chunks::<4>();
    fours.iter().for_each(|four| add(four));
    add(rest);
    (sums.iter().sum(), is_negative)
}

fn require(condition: bool, fault: BadHistogram) -> Result<(), BadHistogram> {
    if condition { Ok(()) } else { Err(fault) }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn each_kind_of_fault_is_named() {
        let integer = |count| Histogram { count, integer: true, ..exponential(0, 0, &[2.0]) };
        for (mut histogram, fault) in [
            (exponential(-5, 0, &[]), BadHistogram::Schema(-5)),
            (exponential(0, 0, &[2.0, -1.0]), BadHistogram::NegativeBucket),
            (integer(3.0), BadHistogram::CountMismatch { in_buckets: 2.0, count: 3.0 }),
            (with_zero(integer(2.0), -1.0, 0.0), BadHistogram::ZeroThreshold(-1.0)),
            (custom(&[1.0, 1.0], &[]), BadHistogram::BoundOrder),
            (custom(&[f64::NAN], &[]), BadHistogram::BoundOrder),
            (custom(&[f64::INFINITY], &[]), BadHistogram::BoundOrder),
            (custom(&[1.0], &[1.0, 1.0, 1.0]), BadHistogram::TooFewBounds),
            (with_zero(custom(&[], &[]), 0.0, 1.0), BadHistogram::UnexpectedBuckets),
        ] {
            assert_eq!(histogram.admit(), Err(fault));
        }
        assert_eq!(Histogram { sum: f64::NAN, ..integer(3.0) }.admit(), Ok(()));
    }

    #[test]
    fn a_resolution_too_fine_is_reduced() {
        let mut histogram = exponential(52, 0, &[1.0, 2.0, 4.0]);
        histogram.admit().unwrap();
        assert_eq!(histogram, exponential(8, 0, &[1.0, 6.0]));
    }
}
