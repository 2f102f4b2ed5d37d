//! Native histograms.

use std::sync::Arc;

/// The schema of a histogram whose bucket bounds are listed in `custom_bounds`.
pub const CUSTOM_SCHEMA: i32 = -53;

/// A native histogram. Integer histograms are held as floats too, exact up to 2^53.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// -4 to 8 for exponential buckets, or [`CUSTOM_SCHEMA`].
    pub schema: i32,
    pub count: f64,
    pub sum: f64,
    pub zero_threshold: f64,
    pub zero_count: f64,
    /// By rising index. Counts are not cumulative.
    pub positive: Vec<Bucket>,
    pub negative: Vec<Bucket>,
    /// The upper bound of each custom bucket but the last, which is +Inf.
    pub custom_bounds: Option<Arc<[f64]>>,
    pub reset_hint: ResetHint,
    /// Whether the sender wrote it with integer counts.
    pub integer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub index: i32,
    pub count: f64,
}

/// Numbered as in remote write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResetHint {
    #[default]
    Unknown,
    Reset,
    NoReset,
    Gauge,
}
