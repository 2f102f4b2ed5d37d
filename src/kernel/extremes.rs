//! The greatest or least value of overlapping windows, in vectors.
//!
//! Each pass doubles the length of the stretches whose extremes are known, and any window is two
//! stretches that overlap.

use multiversion::multiversion;

use super::{MISSING, Windows};

#[derive(Debug, Default)]
pub(super) struct Doubling {
    /// The extreme of the stretch from each sample on, at one length and at twice that.
    stretches: [Vec<f64>; 2],
}

impl Doubling {
    /// Does nothing, and says so, if windows hardly overlap or a value is NaN.
    pub fn run<const GREATEST: bool>(
        &mut self,
        values: &[f64],
        windows: &Windows,
        out: &mut [f64],
    ) -> bool {
        if windows.overlap() <= 2 || has_nan(values) {
            return false;
        }
        let lengths = windows.iter().fold(0, |all, window| all | top_bit(window.len()));
        out.fill(MISSING);
        let ([known, doubled], mut length) = (&mut self.stretches, 1);
        while length <= lengths {
            let stretches = if length == 1 { values } else { &known[..] };
            if lengths & length != 0 {
                for (out, window) in out.iter_mut().zip(windows.iter()) {
                    if (length..2 * length).contains(&window.len()) {
                        *out = pick::<GREATEST>(
                            stretches[window.start],
                            stretches[window.end - length],
                        );
                    }
                }
            }
            if 2 * length <= lengths {
                doubled.resize(doubled.len().max(values.len()), 0.0);
                let starts = values.len() + 1 - 2 * length;
                double::<GREATEST>(stretches, length, &mut doubled[..starts]);
                std::mem::swap(known, doubled);
            }
            length *= 2;
        }
        true
    }
}

#[inline(always)]
fn top_bit(length: usize) -> usize {
    length.checked_ilog2().map_or(0, |bit| 1 << bit)
}

/// Of equals, such as 0 and -0, the earlier.
#[inline(always)]
pub(super) fn pick<const GREATEST: bool>(earlier: f64, later: f64) -> f64 {
    let beats = if GREATEST { later > earlier } else { later < earlier };
    if beats { later } else { earlier }
}

#[multiversion(targets = "simd")]
fn double<const GREATEST: bool>(stretches: &[f64], length: usize, out: &mut [f64]) {
    for ((out, &earlier), &later) in out.iter_mut().zip(stretches).zip(&stretches[length..]) {
        *out = pick::<GREATEST>(earlier, later);
    }
}

#[multiversion(targets = "simd")]
fn has_nan(values: &[f64]) -> bool {
    let mut any = false;
    for value in values {
        any |= value.is_nan();
    }
    any
}
