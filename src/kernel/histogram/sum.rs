//! The sum and the mean of many native histograms.

use crate::model::histogram::{Combined, Histogram, MixedSchemas, ResetHint};

/// Once a figure is this large, the sum is kept scaled down, so that a mean cannot overflow.
const HUGE: f64 = 1e280;
/// A power of two, so that scaling rounds nothing.
const HEADROOM: f64 = (1u128 << 64) as f64;

/// A running sum that carries the rounding error of each figure beside it.
#[derive(Clone, Debug, Default)]
pub struct HistogramSum {
    sum: Histogram,
    /// Has the layout of `sum`.
    error: Histogram,
    count: usize,
    is_scaled: bool,
    saw_reset: bool,
    saw_no_reset: bool,
    bounds_reconciled: bool,
    roundings: Vec<f64>,
}

impl HistogramSum {
    pub fn add(&mut self, histogram: &Histogram) -> Result<(), MixedSchemas> {
        self.accumulate(histogram, false)?;
        self.count += 1;
        self.saw_reset |= histogram.reset_hint == ResetHint::Reset;
        self.saw_no_reset |= histogram.reset_hint == ResetHint::NoReset;
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), MixedSchemas> {
        if other.is_empty() {
            return Ok(());
        }
        self.accumulate(&other.sum, other.is_scaled)?;
        self.count += other.count;
        let error = Histogram { reset_hint: other.sum.reset_hint, ..other.error.clone() };
        self.accumulate(&error, other.is_scaled)?;
        self.saw_reset |= other.saw_reset;
        self.saw_no_reset |= other.saw_no_reset;
        self.bounds_reconciled |= other.bounds_reconciled;
        Ok(())
    }

    /// The number of histograms that were added.
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.sum.heap_bytes() + self.error.heap_bytes() + size_of_val(&*self.roundings)
    }

    pub fn notes(&self) -> Combined {
        let hints_collide = self.saw_reset && self.saw_no_reset;
        Combined { hints_collide, bounds_reconciled: self.bounds_reconciled }
    }

    pub fn total(&self) -> Option<Histogram> {
        self.divided_by(1.0)
    }

    pub fn mean(&self) -> Option<Histogram> {
        self.divided_by(self.count as f64)
    }

    fn divided_by(&self, divisor: f64) -> Option<Histogram> {
        let mut result = (!self.is_empty()).then(|| self.sum.clone())?;
        result.add(&self.error).ok()?;
        result.reset_hint = self.sum.reset_hint;
        result.divide(if self.is_scaled { divisor / HEADROOM } else { divisor });
        result.compact();
        Some(result)
    }

    fn accumulate(&mut self, term: &Histogram, is_scaled: bool) -> Result<(), MixedSchemas> {
        if self.is_empty() {
            self.sum = term.clone();
            self.sum.figures_mut().for_each(|figure| *figure = 0.0);
            self.error = self.sum.clone();
        }
        if !self.is_scaled && (is_scaled || term.figures().any(|figure| figure.abs() > HUGE)) {
            self.sum.divide(HEADROOM);
            self.error.divide(HEADROOM);
            self.is_scaled = true;
        }
        let needs_scaling = self.is_scaled && !is_scaled;
        if !needs_scaling && self.sum.has_layout_of(term) {
            return self.add_aligned(term);
        }
        let (layout, mut term) = (self.sum.common_layout(term)?, term.clone());
        self.bounds_reconciled |= term.is_custom() && !self.sum.has_layout_of(&term);
        if needs_scaling {
            term.divide(HEADROOM);
        }
        for histogram in [&mut self.sum, &mut self.error, &mut term] {
            histogram.conform(&layout);
        }
        self.add_aligned(&term)
    }

    fn add_aligned(&mut self, term: &Histogram) -> Result<(), MixedSchemas> {
        self.roundings.clear();
        self.sum.combine(term, |sum, term| {
            let (large, small) = if sum.abs() >= term.abs() { (*sum, term) } else { (term, *sum) };
            *sum += term;
            self.roundings.push(if sum.is_finite() { large - *sum + small } else { 0.0 });
        })?;
        let mut roundings = self.roundings.iter();
        self.error.combine(term, |error, _| *error += roundings.next().unwrap_or(&0.0))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::histogram::testing::*;

    fn sum_of(histograms: impl IntoIterator<Item = Histogram>) -> HistogramSum {
        let mut sum = HistogramSum::default();
        histograms.into_iter().for_each(|histogram| sum.add(&histogram).unwrap());
        sum
    }

    #[test]
    fn small_terms_outlast_large_ones_that_cancel_even_across_a_merge() {
        let single = |count| exponential(0, 0, &[count]);
        let mut sum = sum_of([1e100, 1.0].map(single));
        sum.merge(&sum_of([2.0, -1e100].map(single))).unwrap();
        assert_eq!((sum.len(), sum.total()), (4, Some(single(3.0))));
    }

    #[test]
    fn a_mean_survives_a_sum_that_overflows() {
        let sum = sum_of([1.0, f64::MAX, f64::MAX, 1.0].map(|count| exponential(0, 0, &[count])));
        assert_eq!(sum.mean(), Some(exponential(0, 0, &[f64::MAX / 2.0])));
        assert_eq!(sum.total().unwrap().count, f64::INFINITY);
    }

    #[test]
    fn layouts_are_reconciled_and_that_is_noted() {
        let sum = sum_of([custom(&[1.0, 2.0], &[1.0, 2.0, 4.0]), custom(&[2.0], &[8.0, 16.0])]);
        assert_eq!(sum.total(), Some(custom(&[2.0], &[11.0, 20.0])));
        assert!(sum.notes().bounds_reconciled);
        assert_eq!(HistogramSum::default().total(), None);
    }
}
