//! Sums of windows as differences of running sums, for the series where that loses nothing.

use multiversion::multiversion;

use super::{Accumulator, Sum, Windows};

#[derive(Debug, Default)]
pub(super) struct RunningSums {
    /// The two parts of the [`Sum`] of the samples before each index.
    rounded: Vec<f64>,
    errors: Vec<f64>,
    /// Those at each window's start and end, but for one that the output holds.
    at_edges: [Vec<f64>; 3],
}

impl RunningSums {
    /// Refuses if windows do not overlap, or if a value is not finite, or so much larger than
    /// another that it would spoil the windows after it.
    pub fn load(&mut self, values: &[f64], windows: &Windows) -> bool {
        if windows.overlap() < 2 {
            return false;
        }
        let (least, greatest) = magnitudes(values);
        let worst_error = greatest * (values.len() as f64).powi(3) * f64::EPSILON.powi(2);
        let is_safe = worst_error <= least * 1e-14 && greatest < 1e290;
        if is_safe {
            self.rounded.resize(values.len() + 1, 0.0);
            self.errors.resize(values.len() + 1, 0.0);
            let mut sum = Sum::EMPTY;
            for ((rounded, error), &value) in
                self.rounded[1..].iter_mut().zip(&mut self.errors[1..]).zip(values)
            {
                sum.push(value);
                (*rounded, *error) = (sum.rounded, sum.error);
            }
        }
        is_safe
    }

    pub fn totals(&mut self, as_means: bool, windows: &Windows, out: &mut [f64]) {
        self.at_edges.iter_mut().for_each(|column| column.resize(out.len(), 0.0));
        let [end_errors, starts, start_errors] = &mut self.at_edges;
        windows.gather_last(&self.rounded, 0, out);
        windows.gather_last(&self.errors, 0, end_errors);
        windows.gather_first(&self.rounded, starts);
        windows.gather_first(&self.errors, start_errors);
        subtract(out, &self.at_edges, windows.bounds(), as_means);
        windows.finish(out, 1, |value, _| value);
    }
}

#[multiversion(targets = "simd")]
fn subtract(ends: &mut [f64], at_edges: &[Vec<f64>; 3], bounds: (&[u32], &[u32]), as_means: bool) {
    let count = ends.len();
    let [end_errors, starts, start_errors] = at_edges.each_ref().map(|column| &column[..count]);
    let (firsts, stops) = (&bounds.0[..count], &bounds.1[..count]);
    for i in 0..count {
        let mut sum = Sum { rounded: ends[i], error: end_errors[i] - start_errors[i] };
        sum.push(-starts[i]);
        // Rounding again leaves the error small beside the sum, as dividing needs it to be.
        let error = std::mem::take(&mut sum.error);
        sum.push(error);
        ends[i] =
            if as_means { sum.divided_by(f64::from(stops[i] - firsts[i])) } else { sum.value() };
    }
}

/// The least magnitude but zero, and the greatest, which is NaN if any value is.
#[multiversion(targets = "simd")]
fn magnitudes(values: &[f64]) -> (f64, f64) {
    // Magnitudes sort as their bits do, and zero less one wraps round to the far end.
    let (mut least, mut greatest) = (f64::MAX.to_bits(), 0);
    for value in values {
        least = least.min(value.abs().to_bits().wrapping_sub(1));
        greatest = greatest.max(value.abs().to_bits());
    }
    (f64::from_bits(least), f64::from_bits(greatest))
}
