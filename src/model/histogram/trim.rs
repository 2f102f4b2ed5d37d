//! Dropping the observations on one side of a value: the operators `</` and `>/`.

use super::{BoundedBucket, Histogram};

#[derive(Clone, Copy)]
struct Cut {
    at: f64,
    keeps_lower: bool,
}

/// What is left of a bucket.
struct Kept {
    count: f64,
    /// The value that its observations are taken to have, to estimate the new sum.
    typical: f64,
}

const NOTHING: Kept = Kept { count: 0.0, typical: 0.0 };

impl Histogram {
    pub fn trim_above(&mut self, limit: f64) {
        self.trim(Cut { at: limit, keeps_lower: true });
    }

    pub fn trim_below(&mut self, limit: f64) {
        self.trim(Cut { at: limit, keeps_lower: false });
    }

    fn trim(&mut self, cut: Cut) {
        let mut trimmed = Self { count: 0.0, sum: 0.0, integer: false, ..self.clone() };
        let mut changed = false;
        let mut keep = |count: &mut f64, kept: Kept| {
            changed |= *count != kept.count;
            *count = kept.count;
            trimmed.count += kept.count;
            trimmed.sum += kept.count * kept.typical;
        };
        for (side, negative) in [(&mut trimmed.positive, false), (&mut trimmed.negative, true)] {
            for bucket in side.iter_mut().filter(|bucket| bucket.count != 0.0) {
                let kept = cut.apply(self.place(*bucket, negative), self.is_custom());
                keep(&mut bucket.count, kept);
            }
        }
        if self.zero_count > 0.0 {
            keep(&mut trimmed.zero_count, cut.apply(self.populated_zero_bucket(), true));
        }
        if changed {
            trimmed.compact();
            *self = trimmed;
        }
    }

    /// If all other observations have one sign, those near zero are taken to have it too.
    fn populated_zero_bucket(&self) -> BoundedBucket {
        let bucket = self.zero_bucket();
        match [&self.negative, &self.positive].map(|side| side.iter().any(|b| b.count != 0.0)) {
            [true, false] => BoundedBucket { upper: 0.0, ..bucket },
            [false, true] => BoundedBucket { lower: 0.0, ..bucket },
            _ => bucket,
        }
    }
}

impl Cut {
    fn apply(self, bucket: BoundedBucket, linear: bool) -> Kept {
        let BoundedBucket { lower, upper, count, .. } = bucket;
        let (keeps_all, keeps_some) = match self.keeps_lower {
            true => (upper <= self.at, lower < self.at),
            false => (lower >= self.at, upper > self.at),
        };
        if keeps_all {
            Kept { count, typical: middle(lower, upper, linear) }
        } else if !keeps_some {
            NOTHING
        } else if lower == f64::NEG_INFINITY && upper > 0.0 && upper.is_finite() {
            // As for quantiles, a first bucket that ends above zero is taken to start there.
            if self.at < 0.0 {
                return NOTHING;
            }
            self.apply(BoundedBucket { lower: 0.0, ..bucket }, true)
        } else if lower.is_infinite() || upper.is_infinite() {
            // An endless bucket cannot be split. It stays whole if its open end does.
            let stays = if self.keeps_lower { upper <= 0.0 } else { lower.is_finite() };
            if stays { Kept { count, typical: self.at } } else { NOTHING }
        } else {
            let below = count * bucket.share_below(self.at, linear);
            match self.keeps_lower {
                true => Kept { count: below, typical: middle(lower, self.at, linear) },
                false => Kept { count: count - below, typical: middle(self.at, upper, linear) },
            }
        }
    }
}

fn middle(lower: f64, upper: f64, linear: bool) -> f64 {
    match (lower.is_finite(), upper.is_finite()) {
        (false, false) => 0.0,
        (false, true) => upper.min(upper / 2.0),
        (true, false) => lower,
        (true, true) if linear => (lower + upper) / 2.0,
        (true, true) => (lower * upper).abs().sqrt().copysign(lower),
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_custom_bucket_is_split_in_proportion() {
        let mut lower = custom(&[10.0, 20.0], &[4.0, 8.0, 1.0]);
        let mut upper = lower.clone();
        lower.trim_above(15.0);
        let sum = 4.0 * 5.0 + 4.0 * 12.5;
        assert_eq!(lower, Histogram { sum, ..custom(&[10.0, 20.0], &[4.0, 4.0]) });
        upper.trim_below(15.0);
        assert_eq!((upper.count, upper.sum), (5.0, 4.0 * 17.5 + 20.0));
    }

    #[test]
    fn an_exponential_bucket_is_split_on_a_logarithmic_scale() {
        let mut histogram = exponential(-1, 1, &[10.0]);
        histogram.trim_above(2.0);
        assert_eq!((histogram.count, histogram.sum), (5.0, 5.0 * 2f64.sqrt()));
    }

    #[test]
    fn a_cut_that_removes_nothing_keeps_the_true_sum() {
        let mut histogram = Histogram { sum: 1.25, ..exponential(0, 1, &[1.0]) };
        histogram.trim_above(2.0);
        assert_eq!(histogram.sum, 1.25);
    }
}
