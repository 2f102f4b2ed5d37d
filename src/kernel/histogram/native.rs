//! Quantiles, fractions and the spread of a native histogram.

use super::quantile_out_of_range;
use crate::model::histogram::{BoundedBucket, Histogram};

/// How observations of NaN, which lie in no bucket, bore on a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NanNote {
    QuantileIsNan,
    QuantileSkewed,
    FractionExcludes,
}

pub fn quantile(q: f64, histogram: &Histogram) -> (f64, Option<NanNote>) {
    if let Some(answer) = quantile_out_of_range(q) {
        return (answer, None);
    }
    if histogram.count == 0.0 {
        return (f64::NAN, None);
    }
    // Counting from the nearer end is more precise, but NaNs rank above every bucket.
    let upwards = q < 0.5 || histogram.sum.is_nan();
    let rank = if upwards { q } else { 1.0 - q } * histogram.count;
    let (bucket, reached) = match upwards {
        true => count_up_to(rank, histogram.buckets()),
        false => count_up_to(rank, histogram.buckets().rev()),
    };
    let bucket = match (histogram.is_custom(), bucket.lower, bucket.upper) {
        (true, f64::NEG_INFINITY, ..=0.0) => return (bucket.upper, None),
        (true, f64::NEG_INFINITY, _) => BoundedBucket { lower: 0.0, ..bucket },
        (true, _, f64::INFINITY) => return (bucket.lower, None),
        (true, ..) => bucket,
        (false, ..) => one_sided(bucket, histogram),
    };
    let reached = if reached > histogram.count { histogram.count } else { reached };
    if reached < rank {
        return match histogram.sum.is_nan() {
            true => (f64::NAN, Some(NanNote::QuantileIsNan)),
            false => (bucket.upper, None),
        };
    }
    let below = if upwards { rank - (reached - bucket.count) } else { reached - rank };
    let value = bucket.value_at(below / bucket.count, is_linear(&bucket, histogram));
    (value, (counted(histogram) < histogram.count).then_some(NanNote::QuantileSkewed))
}

/// The share of the observations between `lower` and `upper`.
pub fn fraction(lower: f64, upper: f64, histogram: &Histogram) -> (f64, Option<NanNote>) {
    if histogram.count == 0.0 || lower.is_nan() || upper.is_nan() {
        return (f64::NAN, None);
    }
    if lower >= upper {
        return (0.0, None);
    }
    let counted = counted(histogram);
    let rank = |value| match rank_of(value, histogram) {
        Some(rank) if rank <= counted || rank.is_nan() => rank,
        _ => counted,
    };
    let note = (counted < histogram.count).then_some(NanNote::FractionExcludes);
    ((rank(upper) - rank(lower)) / histogram.count, note)
}

/// Takes every observation to lie in the middle of its bucket.
pub fn variance(histogram: &Histogram) -> f64 {
    let mean = histogram.sum / histogram.count;
    let squares = histogram.buckets().filter(|bucket| bucket.count != 0.0).map(|bucket| {
        let middle = match bucket {
            _ if histogram.is_custom() => (bucket.lower + bucket.upper) / 2.0,
            _ if bucket.touches_zero() => 0.0,
            _ => (bucket.lower * bucket.upper).sqrt().copysign(bucket.upper),
        };
        bucket.count * (middle - mean) * (middle - mean)
    });
    squares.fold(0.0, |sum, square| sum + square) / histogram.count
}

/// The bucket in which the running count reaches `rank`, or else the last, and that count.
fn count_up_to(rank: f64, buckets: impl Iterator<Item = BoundedBucket>) -> (BoundedBucket, f64) {
    let (mut last, mut reached) = (BoundedBucket::default(), 0.0);
    for bucket in buckets {
        last = bucket;
        reached += bucket.count;
        if bucket.count != 0.0 && reached >= rank {
            break;
        }
    }
    (last, reached)
}

/// The number of observations below `value`, unless that lies above every bucket.
fn rank_of(value: f64, histogram: &Histogram) -> Option<f64> {
    let mut below = 0.0;
    for bucket in histogram.buckets().map(|bucket| one_sided(bucket, histogram)) {
        if value <= bucket.lower {
            return Some(below);
        } else if value < bucket.upper && bucket.lower.is_infinite() {
            return Some(bucket.count);
        } else if value < bucket.upper {
            let share = bucket.share_below(value, is_linear(&bucket, histogram));
            return Some(below + bucket.count * share);
        }
        below += bucket.count;
    }
    None
}

/// The number of observations that are not NaN.
fn counted(histogram: &Histogram) -> f64 {
    match histogram.sum.is_nan() {
        true => histogram.buckets().map(|bucket| bucket.count).sum(),
        false => histogram.count,
    }
}

/// Where all other buckets have one sign, the one around zero is taken to have it too.
fn one_sided(bucket: BoundedBucket, histogram: &Histogram) -> BoundedBucket {
    match (bucket.touches_zero(), &*histogram.negative, &*histogram.positive) {
        (true, [], [_, ..]) => BoundedBucket { lower: 0.0, ..bucket },
        (true, [_, ..], []) => BoundedBucket { upper: 0.0, ..bucket },
        _ => bucket,
    }
}

fn is_linear(bucket: &BoundedBucket, histogram: &Histogram) -> bool {
    histogram.is_custom() || bucket.touches_zero()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::histogram::testing::*;

    #[test]
    fn quantile_and_fraction_are_inverses_on_both_sides_of_zero() {
        let both =
            Histogram { negative: run(1, &[4.0]), count: 10.0, ..exponential(-1, 1, &[6.0]) };
        let histogram = with_zero(both, 0.5, 6.0);
        for (share, value) in [(0.125, -2.0), (0.4375, 0.0), (0.8125, 2.0), (1.0, 4.0)] {
            assert_eq!(quantile(share, &histogram), (value, None));
            assert_eq!(fraction(f64::NEG_INFINITY, value, &histogram), (share, None));
        }
    }

    #[test]
    fn observations_of_nan_rank_highest_and_are_pointed_out() {
        let histogram = Histogram { count: 8.0, sum: f64::NAN, ..exponential(-1, 1, &[4.0]) };
        assert_eq!(quantile(0.25, &histogram), (2.0, Some(NanNote::QuantileSkewed)));
        assert_eq!(quantile(0.75, &histogram).1, Some(NanNote::QuantileIsNan));
        assert_eq!(fraction(0.0, 9.0, &histogram), (0.5, Some(NanNote::FractionExcludes)));
    }

    #[test]
    fn variance_uses_geometric_middles() {
        // One observation each at 2 and 8.
        assert_eq!(variance(&Histogram { sum: 10.0, ..exponential(-1, 1, &[1.0, 1.0]) }), 9.0);
    }
}
