//! Statistics of native and classic histograms, and sums of many native ones.

mod classic;
mod native;
mod sum;

pub use classic::*;
pub use native::*;
pub use sum::*;

/// The answer for a `q` that lies outside the data, whatever the data are.
fn quantile_out_of_range(q: f64) -> Option<f64> {
    (!(0.0..=1.0).contains(&q)).then_some(q * f64::INFINITY)
}
