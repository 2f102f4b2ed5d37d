//! Short ways to write histograms in tests.

use super::{Bucket, CUSTOM_SCHEMA, Histogram};

pub fn run(first: i32, counts: &[f64]) -> Vec<Bucket> {
    (first..).zip(counts).map(|(index, &count)| Bucket { index, count }).collect()
}

/// Positive buckets from the index `first` on.
pub fn exponential(schema: i32, first: i32, counts: &[f64]) -> Histogram {
    let count = counts.iter().sum();
    Histogram { schema, count, positive: run(first, counts), ..Histogram::default() }
}

pub fn custom(bounds: &[f64], counts: &[f64]) -> Histogram {
    Histogram { custom_bounds: Some(bounds.into()), ..exponential(CUSTOM_SCHEMA, 0, counts) }
}

pub fn with_zero(histogram: Histogram, zero_threshold: f64, zero_count: f64) -> Histogram {
    Histogram { zero_threshold, zero_count, count: histogram.count + zero_count, ..histogram }
}
