//! Telling whether a counter histogram started anew.

use super::{Bucket, Histogram, ResetHint};

impl Histogram {
    /// Whether a reset lies between `previous` and this one, by its hint or else by its data.
    pub fn is_reset_from(&self, previous: &Self) -> bool {
        match self.reset_hint {
            ResetHint::Reset => true,
            ResetHint::NoReset => false,
            ResetHint::Unknown | ResetHint::Gauge => self.has_fallen_from(previous),
        }
    }

    /// Whether a count fell, or the layout changed in a way that only a restart can explain.
    pub fn has_fallen_from(&self, previous: &Self) -> bool {
        if self.count < previous.count {
            return true;
        }
        if self.has_layout_of(previous) {
            return self.has_a_lower_bucket_than(previous);
        }
        let Ok(layout) = self.common_layout(previous) else { return true };
        if self.schema > previous.schema
            || self.zero_threshold < previous.zero_threshold
            || previous.clear_threshold(self.zero_threshold) > self.zero_threshold
        {
            return true;
        }
        let [now, before] = [self, previous].map(|histogram| {
            let mut histogram = histogram.clone();
            histogram.conform(&layout);
            histogram
        });
        now.has_a_lower_bucket_than(&before)
    }

    fn has_a_lower_bucket_than(&self, previous: &Self) -> bool {
        self.zero_count < previous.zero_count
            || side_fell(&self.positive, &previous.positive)
            || side_fell(&self.negative, &previous.negative)
    }
}

fn side_fell(now: &[Bucket], before: &[Bucket]) -> bool {
    let mut now = now.iter().peekable();
    before.iter().any(|before| {
        while now.next_if(|now| now.index < before.index).is_some() {}
        match now.next_if(|now| now.index == before.index) {
            Some(now) => now.count < before.count,
            None => before.count != 0.0,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;

    #[test]
    fn a_bucket_that_falls_or_vanishes_is_a_reset_though_the_count_grows() {
        let before = exponential(0, 0, &[2.0, 0.0, 2.0]);
        assert!(exponential(0, 0, &[1.0, 0.0, 9.0]).is_reset_from(&before));
        assert!(exponential(0, 1, &[9.0, 9.0]).is_reset_from(&before));
        assert!(!exponential(0, -1, &[1.0, 2.0, 0.0, 2.0]).is_reset_from(&before));
    }

    #[test]
    fn a_layout_may_get_coarser_but_not_finer() {
        let (fine, coarse) = (exponential(1, 1, &[1.0, 2.0]), exponential(0, 1, &[3.0]));
        assert!(!coarse.is_reset_from(&fine));
        assert!(fine.is_reset_from(&coarse));
        assert!(!with_zero(exponential(0, 0, &[]), 2.0, 3.0).is_reset_from(&coarse));
        assert!(with_zero(exponential(0, 1, &[3.0]), 1.5, 3.0).is_reset_from(&coarse));
    }

    #[test]
    fn custom_buckets_are_compared_at_their_shared_bounds() {
        let before = custom(&[1.0, 2.0], &[1.0, 2.0, 4.0]);
        assert!(!custom(&[2.0], &[3.0, 4.0]).is_reset_from(&before));
        assert!(custom(&[2.0], &[2.0, 9.0]).is_reset_from(&before));
        assert!(exponential(0, 0, &[99.0]).is_reset_from(&before));
    }
}
