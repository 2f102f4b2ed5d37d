//! Sums of windows as differences of running sums, for the series where that loses nothing.

use multiversion::multiversion;

use super::{Accumulator, MISSING, Sum, Windows};

/// A coarse part, which is a multiple of one large unit and so adds up exactly, and the rest.
type Parts = [f64; 2];

#[derive(Debug, Default)]
pub(super) struct RunningSums {
    /// Of the samples before each index.
    sums: Vec<Parts>,
    at_edges: Vec<Parts>,
}

impl RunningSums {
    /// Refuses if windows do not overlap, or if a value is not finite, or so much larger than
    /// another that it would spoil the windows after it.
    pub fn load(&mut self, values: &[f64], windows: &Windows) -> bool {
        if windows.overlap() < 2 {
            return false;
        }
        let ((least, greatest), count) = (magnitudes(values), values.len() as f64);
        let worst_error = greatest * count.powi(3) * f64::EPSILON.powi(2);
        let is_safe = worst_error <= least * 1e-14 && greatest < 1e290;
        if is_safe {
            self.sums.resize(values.len() + 1, [0.0; 2]);
            add_up(values, 2.0 * greatest * count, &mut self.sums[1..]);
        }
        is_safe
    }

    pub fn totals(&mut self, as_means: bool, windows: &Windows, out: &mut [f64]) {
        let at_edges = windows.gather_edges(&self.sums, &mut self.at_edges);
        subtract(at_edges, windows.bounds(), as_means, out);
    }
}

/// No sum is more than half of `beyond`, so adding that rounds a value to a unit that all sums hold.
#[multiversion(targets = "simd")]
fn add_up(values: &[f64], beyond: f64, sums: &mut [Parts]) {
    for (parts, value) in sums.iter_mut().zip(values) {
        let coarse = (value + beyond) - beyond;
        *parts = [coarse, value - coarse];
    }
    let add = |a: Parts, b: Parts| [a[0] + b[0], a[1] + b[1]];
    // Two at a time, of which neither waits for the other.
    let ((pairs, rest), mut sum) = (sums.as_chunks_mut(), [0.0; 2]);
    for pair in pairs {
        let [first, second] = *pair;
        *pair = [add(sum, first), add(sum, add(first, second))];
        sum = pair[1];
    }
    rest.iter_mut().for_each(|last| *last = add(sum, *last));
}

#[multiversion(targets = "simd")]
fn subtract(at_edges: [&[Parts]; 2], bounds: (&[u32], &[u32]), as_means: bool, out: &mut [f64]) {
    let [before, after] = at_edges.map(|sums| &sums[..out.len()]);
    let (firsts, ends) = (&bounds.0[..out.len()], &bounds.1[..out.len()]);
    for i in 0..out.len() {
        let mut sum = Sum { rounded: after[i][0] - before[i][0], error: 0.0 };
        sum.push(after[i][1] - before[i][1]);
        let count = ends[i] - firsts[i];
        let total = if as_means { sum.divided_by(count.into()) } else { sum.rounded };
        out[i] = if count > 0 { total } else { MISSING };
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
