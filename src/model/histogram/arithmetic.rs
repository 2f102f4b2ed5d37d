//! Sums, differences and multiples of histograms.

use std::ops::BitOrAssign;

use super::{Bucket, Histogram, MixedSchemas, ResetHint};

/// What a user may want to know about a sum or a difference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Combined {
    /// One histogram follows a counter reset and another is known not to.
    pub hints_collide: bool,
    /// Custom bounds differed, and only the shared ones are left.
    pub bounds_reconciled: bool,
}

impl BitOrAssign for Combined {
    fn bitor_assign(&mut self, other: Self) {
        self.hints_collide |= other.hints_collide;
        self.bounds_reconciled |= other.bounds_reconciled;
    }
}

impl ResetHint {
    /// The hint of a sum.
    pub fn joined(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Gauge, _) | (_, Self::Gauge) => Self::Gauge,
            _ => Self::Unknown,
        }
    }
}

impl Histogram {
    pub fn add(&mut self, other: &Self) -> Result<Combined, MixedSchemas> {
        self.combine(other, |own, theirs| *own += theirs)
    }

    pub fn sub(&mut self, other: &Self) -> Result<Combined, MixedSchemas> {
        self.combine(other, |own, theirs| *own -= theirs)
    }

    pub fn scale(&mut self, factor: f64) {
        self.update(factor, |figure| figure * factor);
    }

    pub fn divide(&mut self, divisor: f64) {
        if divisor == 0.0 {
            self.sides_mut().into_iter().for_each(Vec::clear);
        }
        self.update(divisor, |figure| figure / divisor);
    }

    /// Moves to the common layout, and calls `apply` for each of `other`'s
    /// [`figures`](Self::figures) there, in order, with its own counterpart.
    pub fn combine(
        &mut self,
        other: &Self,
        mut apply: impl FnMut(&mut f64, f64),
    ) -> Result<Combined, MixedSchemas> {
        use ResetHint::{NoReset, Reset};
        let hints = (self.reset_hint, other.reset_hint);
        let combined = Combined {
            hints_collide: matches!(hints, (Reset, NoReset) | (NoReset, Reset)),
            bounds_reconciled: !self.has_bounds(other.bounds()),
        };
        let other = self.align(other)?;
        apply(&mut self.count, other.count);
        apply(&mut self.sum, other.sum);
        apply(&mut self.zero_count, other.zero_count);
        combine_side(&mut self.positive, &other.positive, &mut apply);
        combine_side(&mut self.negative, &other.negative, &mut apply);
        self.reset_hint = hints.0.joined(hints.1);
        self.integer = false;
        Ok(combined)
    }

    fn update(&mut self, operand: f64, new: impl Fn(f64) -> f64) {
        self.figures_mut().for_each(|figure| *figure = new(*figure));
        self.integer = false;
        if self.is_custom() {
            // There is no zero bucket for a NaN or an infinity to fill.
            self.zero_count = 0.0;
        }
        if operand < 0.0 {
            self.reset_hint = ResetHint::Gauge;
        }
    }
}

fn combine_side(own: &mut Vec<Bucket>, other: &[Bucket], apply: &mut impl FnMut(&mut f64, f64)) {
    let (known, mut at) = (own.len(), 0);
    for &Bucket { index, count } in other {
        while at < known && own[at].index < index {
            at += 1;
        }
        if at < known && own[at].index == index {
            apply(&mut own[at].count, count);
        } else {
            let mut new = Bucket { index, count: 0.0 };
            apply(&mut new.count, count);
            own.push(new);
        }
    }
    if own.len() > known {
        // Two sorted runs, which the stable sort merges in linear time.
        own.sort_by_key(|bucket| bucket.index);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_sum_has_the_buckets_of_both_at_the_lower_resolution() {
        // (1, √2], (√2, 2] and (2, 2√2], added to (½, 1] and (1, 2].
        let mut sum = exponential(1, 1, &[1.0, 2.0, 4.0]);
        sum.add(&exponential(0, 0, &[8.0, 16.0])).unwrap();
        assert_eq!(sum, exponential(0, 0, &[8.0, 19.0, 4.0]));
    }

    #[test]
    fn the_zero_bucket_grows_until_it_splits_no_populated_bucket() {
        let narrow = exponential(0, 0, &[1.0, 2.0, 4.0]);
        let wide = with_zero(exponential(0, 2, &[8.0]), 1.5, 16.0);
        for (mut sum, other) in [(narrow.clone(), &wide), (wide.clone(), &narrow)] {
            sum.add(other).unwrap();
            assert_eq!(sum, with_zero(exponential(0, 2, &[12.0]), 2.0, 19.0));
        }
    }

    #[test]
    fn differing_custom_bounds_leave_the_shared_ones() {
        let mut difference = custom(&[1.0, 2.0, 5.0], &[10.0, 20.0, 30.0, 40.0]);
        let notes = difference.sub(&custom(&[2.0, 3.0], &[1.0, 2.0, 4.0])).unwrap();
        assert!(notes.bounds_reconciled);
        assert_eq!(difference, custom(&[2.0], &[29.0, 64.0]));
    }

    #[test]
    fn mixed_schemas_are_refused_and_change_nothing() {
        let mut sum = exponential(0, 0, &[1.0]);
        assert_eq!(sum.add(&custom(&[], &[1.0])), Err(MixedSchemas));
        assert_eq!(sum, exponential(0, 0, &[1.0]));
    }

    #[test]
    fn division_by_zero_leaves_no_bucket() {
        let mut quotient = exponential(0, 0, &[1.0]);
        quotient.divide(0.0);
        assert_eq!((quotient.count, quotient.positive.len()), (f64::INFINITY, 0));
    }
}
