//! Classic histograms: one cumulative count for each upper bound.

use std::borrow::Cow;

use multiversion::multiversion;

use super::quantile_out_of_range;

/// Counts this close, relative to their sum, differ only by the rounding of earlier arithmetic.
const ROUNDING_NOISE: f64 = 1e-12;

/// Where cumulative counts fell, and were raised to their predecessor's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repair {
    pub min_bound: f64,
    pub max_bound: f64,
    pub max_drop: f64,
}

/// Reads an `le` label.
pub fn parse_bound(text: &str) -> Option<f64> {
    let overflows =
        |bound: &f64| bound.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    text.parse().ok().filter(|bound| !overflows(bound))
}

/// `bounds` rise, and the counts of equal ones are summed. `counts` is overwritten.
pub fn classic_quantile(q: f64, bounds: &[f64], counts: &mut [f64]) -> (f64, Option<Repair>) {
    if let Some(answer) = quantile_out_of_range(q) {
        return (answer, None);
    }
    if bounds.last() != Some(&f64::INFINITY) {
        return (f64::NAN, None);
    }
    if let (Cow::Owned(bounds), counts) = coalesce(bounds, counts) {
        return classic_quantile(q, &bounds, &mut counts.into_owned());
    }
    let repair = make_monotonic(bounds, counts);
    (interpolate(q, counts.len(), |at| (bounds[at], counts[at])), repair)
}

/// Buckets with a row of counts each. At nearly every step all are there and none needs repair,
/// which is found out for all steps at once.
pub struct BucketRows<'a> {
    buckets: &'a [(f64, &'a [f64])],
    /// For each step, or empty if it holds for none.
    is_orderly: Vec<bool>,
}

impl<'a> BucketRows<'a> {
    /// Each is a bound and its counts, and the bounds do not fall.
    pub fn new(buckets: &'a [(f64, &'a [f64])]) -> Self {
        let mut is_orderly = Vec::new();
        if let [_, .., (f64::INFINITY, totals)] = buckets
            && buckets.is_sorted_by(|a, b| a.0 < b.0)
        {
            is_orderly.resize(totals.len(), true);
            for [(_, lower), (_, upper)] in buckets.array_windows() {
                keep_rising(lower, upper, &mut is_orderly);
            }
        }
        Self { buckets, is_orderly }
    }

    /// What [`classic_quantile`] gives at a step, unless it takes that to tell.
    #[inline]
    pub fn quantile(&self, q: f64, step: usize) -> Option<f64> {
        let bucket = |at: usize| (self.buckets[at].0, self.buckets[at].1[step]);
        let is_plain = *self.is_orderly.get(step)? && quantile_out_of_range(q).is_none();
        is_plain.then(|| interpolate(q, self.buckets.len(), bucket))
    }
}

#[multiversion(targets = "simd")]
fn keep_rising(lower: &[f64], upper: &[f64], is_orderly: &mut [bool]) {
    for ((is_orderly, &lower), &upper) in is_orderly.iter_mut().zip(lower).zip(upper) {
        *is_orderly &= (upper == lower) | (upper > lower) & !is_noise(lower, upper);
    }
}

#[inline(always)]
fn is_noise(a: f64, b: f64) -> bool {
    (a - b).abs() < ROUNDING_NOISE * (a.abs() + b.abs()).min(f64::MAX)
}

/// The share of the observations between `lower` and `upper`.
pub fn classic_fraction(lower: f64, upper: f64, bounds: &[f64], counts: &[f64]) -> f64 {
    let (bounds, counts) = coalesce(bounds, counts);
    let (Some(&f64::INFINITY), Some(&total)) = (bounds.last(), counts.last()) else {
        return f64::NAN;
    };
    if total == 0.0 || lower.is_nan() || upper.is_nan() {
        return f64::NAN;
    }
    if lower >= upper {
        return 0.0;
    }
    let rank = |value: f64| {
        let (mut start, mut below) = (if bounds[0] > 0.0 { 0.0 } else { f64::NEG_INFINITY }, 0.0);
        for (&end, &count) in bounds.iter().zip(&*counts) {
            if value <= start {
                break;
            } else if value < end && start.is_infinite() {
                return count;
            } else if value < end {
                return below + (count - below) * (value - start) / (end - start);
            }
            (start, below) = (end, count);
        }
        below
    };
    let capped = |rank: f64| if rank > total { total } else { rank };
    (capped(rank(upper)) - capped(rank(lower))) / total
}

/// Joins buckets whose bounds are written differently but are equal, such as `1` and `1.0`.
fn coalesce<'a>(bounds: &'a [f64], counts: &'a [f64]) -> (Cow<'a, [f64]>, Cow<'a, [f64]>) {
    if bounds.windows(2).all(|pair| pair[0] != pair[1]) {
        return (bounds.into(), counts.into());
    }
    let mut counts = counts.iter();
    let (bounds, counts): (Vec<f64>, Vec<f64>) = (bounds.chunk_by(|a, b| a == b))
        .map(|equal| (equal[0], counts.by_ref().take(equal.len()).sum::<f64>()))
        .unzip();
    (bounds.into(), counts.into())
}

fn make_monotonic(bounds: &[f64], counts: &mut [f64]) -> Option<Repair> {
    let mut repair = None;
    for index in 1..counts.len() {
        let (previous, count, bound) = (counts[index - 1], counts[index], bounds[index]);
        if is_noise(previous, count) {
            counts[index] = previous;
        } else if count < previous {
            counts[index] = previous;
            let first = Repair { min_bound: bound, max_bound: bound, max_drop: 0.0 };
            let repair = repair.get_or_insert(first);
            repair.max_bound = bound;
            repair.max_drop = repair.max_drop.max(previous - count);
        }
    }
    repair
}

/// Among one or more buckets, for each of which `bucket` gives the bound and the count.
#[inline(always)]
fn interpolate(q: f64, buckets: usize, bucket: impl Fn(usize) -> (f64, f64)) -> f64 {
    let (finite, (_, total)) = (buckets - 1, bucket(buckets - 1));
    if finite == 0 || total == 0.0 {
        return f64::NAN;
    }
    let rank = q * total;
    // A NaN count leaves the counts unordered, and then the answer depends on the order of the
    // probes. These are the probes of Prometheus, which `partition_point` does not promise.
    let (mut at, mut end) = (0, finite);
    while at < end {
        let middle = at.midpoint(end);
        if bucket(middle).1 >= rank { end = middle } else { at = middle + 1 }
    }
    let (bound, count) = bucket(at);
    let (start, below) = match at {
        _ if at == finite => return bucket(at - 1).0,
        0 if bound <= 0.0 => return bound,
        0 => (0.0, 0.0),
        _ => bucket(at - 1),
    };
    start + (bound - start) * ((rank - below) / (count - below))
}

#[cfg(test)]
mod tests {
    use super::*;

    const INF: f64 = f64::INFINITY;

    #[test]
    fn a_quantile_is_interpolated_and_stops_at_the_last_finite_bound() {
        let quantile = |q| classic_quantile(q, &[1.0, 3.0, INF], &mut [2.0, 6.0, 8.0]).0;
        assert_eq!([0.125, 0.5, 0.9, -1.0, 2.0].map(quantile), [0.5, 2.0, 3.0, -INF, INF]);
        assert!(quantile(f64::NAN).is_nan());
        assert!(classic_quantile(0.5, &[1.0, 3.0], &mut [2.0, 6.0]).0.is_nan());
    }

    #[test]
    fn equal_bounds_are_one_bucket() {
        let bounds = [1.0, 1.0, 3.0, INF, INF];
        assert_eq!(classic_quantile(0.5, &bounds, &mut [1.0, 1.0, 6.0, 4.0, 4.0]), (2.0, None));
    }

    #[test]
    fn a_real_fall_is_reported_and_rounding_noise_is_not() {
        let repair = |mut counts: [f64; 3]| classic_quantile(0.5, &[1.0, 2.0, INF], &mut counts).1;
        let fall = Repair { min_bound: 2.0, max_bound: INF, max_drop: 3.0 };
        assert_eq!(repair([5.0, 2.0, 4.0]), Some(fall));
        assert_eq!(repair([5.0, 5.0 - 1e-14, 6.0]), None);
    }

    #[test]
    fn rows_answer_only_the_steps_that_need_no_repair() {
        let lower = [2.0, 2.0, 5.0, 5.0, crate::kernel::MISSING, 0.0];
        let (upper, total) =
            ([6.0, 2.0, 2.0, 5.0 + 1e-14, 6.0, 0.0], [8.0, 2.0, 8.0, 8.0, 8.0, 0.0]);
        let buckets = [(1.0, &lower[..]), (3.0, &upper[..]), (INF, &total[..])];
        let rows = BucketRows::new(&buckets);
        let medians = [0, 1, 2, 3, 4].map(|step| rows.quantile(0.5, step));
        assert_eq!(medians, [Some(2.0), Some(0.5), None, None, None]);
        assert!(rows.quantile(0.5, 5).is_some_and(f64::is_nan));
        assert_eq!(BucketRows::new(&buckets[..2]).quantile(0.5, 0), None);
    }

    #[test]
    fn a_fraction_is_the_inverse_of_a_quantile() {
        let fraction = |upper| classic_fraction(-INF, upper, &[1.0, 3.0, INF], &[2.0, 6.0, 8.0]);
        assert_eq!([-1.0, 0.5, 2.0, 99.0, INF].map(fraction), [0.0, 0.125, 0.5, 0.75, 1.0]);
    }

    #[test]
    fn a_bound_that_overflows_is_malformed() {
        assert_eq!(
            ["+Inf", "1e3", "1e999", "x"].map(parse_bound),
            [Some(INF), Some(1e3), None, None]
        );
    }
}
