//! Where buckets begin and end.

use super::{Bucket, Histogram};

/// The finest schema that is stored.
pub(super) const FINEST_SCHEMA: i32 = 8;

/// 2^(2^-n) for n from 1 to 8, rounded as Go rounds it. Bounds appear in replies, and building them
/// from these factors gives Prometheus's to the last digit.
const GROWTH: [f64; FINEST_SCHEMA as usize] = [
    std::f64::consts::SQRT_2.next_down(),
    1.189207115002721,
    1.0905077326652577,
    1.0442737824274138,
    1.0218971486541166,
    1.0108892860517005,
    1.0054299011128027,
    1.0027112750502025,
];

/// The finest schema's bounds from 1 up to 2.
static OCTAVE: [f64; 1 << FINEST_SCHEMA] = {
    let mut bounds = [1.0; 1 << FINEST_SCHEMA];
    let mut index = 1;
    while index < bounds.len() {
        let factor = GROWTH[GROWTH.len() - 1 - index.trailing_zeros() as usize];
        bounds[index] = bounds[index & (index - 1)] * factor;
        index += 1;
    }
    bounds
};

/// A bucket with its place on the number line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BoundedBucket {
    pub lower: f64,
    pub upper: f64,
    pub lower_inclusive: bool,
    pub upper_inclusive: bool,
    pub count: f64,
}

impl BoundedBucket {
    /// The number by which the query API says which ends are included.
    pub fn boundary_rule(&self) -> u8 {
        match (self.lower_inclusive, self.upper_inclusive) {
            (false, true) => 0,
            (true, false) => 1,
            (false, false) => 2,
            (true, true) => 3,
        }
    }

    pub fn touches_zero(&self) -> bool {
        self.lower <= 0.0 && self.upper >= 0.0
    }

    /// The share of the bucket below `value`, on a linear or else a logarithmic scale.
    pub fn share_below(&self, value: f64, linear: bool) -> f64 {
        let scale = |x: f64| if linear { x } else { x.abs().log2() };
        (scale(value) - scale(self.lower)) / (scale(self.upper) - scale(self.lower))
    }

    /// The inverse of [`share_below`](Self::share_below).
    pub fn value_at(&self, share: f64, linear: bool) -> f64 {
        let between = |from: f64, to: f64| from + (to - from) * share;
        if linear {
            return between(self.lower, self.upper);
        }
        between(self.lower.abs().log2(), self.upper.abs().log2()).exp2().copysign(self.lower)
    }
}

impl Histogram {
    /// All buckets by rising bounds, with the zero bucket if it holds anything. Its neighbours
    /// are cut where they overlap it.
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = BoundedBucket> + Clone {
        let threshold = self.zero_threshold;
        self.uncut_buckets(self.zero_count > 0.0).map(move |mut bucket| {
            if bucket.lower > 0.0 && bucket.lower < threshold {
                bucket.lower = threshold;
            } else if bucket.upper < 0.0 && bucket.upper > -threshold {
                bucket.upper = -threshold;
            }
            bucket
        })
    }

    pub(super) fn uncut_buckets(
        &self,
        with_zero: bool,
    ) -> impl DoubleEndedIterator<Item = BoundedBucket> + Clone {
        let negative = self.negative.iter().rev().map(|&bucket| self.place(bucket, true));
        let positive = self.positive.iter().map(|&bucket| self.place(bucket, false));
        negative.chain(with_zero.then(|| self.zero_bucket())).chain(positive)
    }

    pub(super) fn zero_bucket(&self) -> BoundedBucket {
        BoundedBucket {
            lower: -self.zero_threshold,
            upper: self.zero_threshold,
            lower_inclusive: true,
            upper_inclusive: true,
            count: self.zero_count,
        }
    }

    pub(super) fn place(&self, Bucket { index, count }: Bucket, negative: bool) -> BoundedBucket {
        let (inner, outer) = (self.bound(i64::from(index) - 1), self.bound(index.into()));
        let (lower, upper) = if negative { (-outer, -inner) } else { (inner, outer) };
        let (lower_inclusive, upper_inclusive) =
            if self.is_custom() { (index == 0, true) } else { (lower < 0.0, upper > 0.0) };
        BoundedBucket { lower, upper, lower_inclusive, upper_inclusive, count }
    }

    /// The upper bound of the positive bucket with this index.
    pub(super) fn bound(&self, index: i64) -> f64 {
        if !self.is_custom() {
            return exponential_bound(index, self.schema);
        }
        match usize::try_from(index) {
            Ok(index) => self.bounds().get(index).copied().unwrap_or(f64::INFINITY),
            Err(_) => f64::NEG_INFINITY,
        }
    }
}

fn exponential_bound(index: i64, schema: i32) -> f64 {
    let finest = index << (FINEST_SCHEMA - schema.clamp(-9, FINEST_SCHEMA));
    let (exponent, place) = (finest >> FINEST_SCHEMA, finest as usize % OCTAVE.len());
    if exponent == i64::from(f64::MAX_EXP) && place == 0 {
        // 2^1024 would be infinite, and infinite observations belong in the next bucket.
        return f64::MAX;
    }
    libm::ldexp(OCTAVE[place], exponent.clamp(-2000, 2000) as i32)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn bounds_have_the_digits_that_prometheus_prints() {
        assert_eq!(exponential_bound(-1, 1), 0.7071067811865475);
        assert_eq!(exponential_bound(-1, 8), 0.9972960560854698);
        assert_eq!(exponential_bound(77 - 256, 8), 0.6159056423670379);
        assert_eq!(exponential_bound(2, -2), 256.0);
    }

    #[test]
    fn the_last_finite_bucket_ends_at_the_largest_float() {
        assert_eq!(exponential_bound(64, -4), f64::MAX);
        assert_eq!(exponential_bound(1024 << 3, 3), f64::MAX);
        assert_eq!(exponential_bound((1024 << 3) + 1, 3), f64::INFINITY);
        assert_eq!(exponential_bound(i64::from(i32::MIN) - 1, -4), 0.0);
    }

    #[test]
    fn buckets_rise_and_give_way_to_the_zero_bucket() {
        let histogram = Histogram { negative: run(0, &[1.0, 2.0]), ..exponential(0, 0, &[3.0]) };
        let buckets: Vec<_> = with_zero(histogram, 0.75, 4.0)
            .buckets()
            .map(|bucket| (bucket.boundary_rule(), bucket.lower, bucket.upper, bucket.count))
            .collect();
        let expected = [
            (1, -2.0, -1.0, 2.0),
            (1, -1.0, -0.75, 1.0),
            (3, -0.75, 0.75, 4.0),
            (0, 0.75, 1.0, 3.0),
        ];
        assert_eq!(buckets, expected);
    }
}
