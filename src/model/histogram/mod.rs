//! Native histograms: their layout, validation and arithmetic.

mod admit;
mod arithmetic;
mod bounds;
mod display;
mod layout;
mod reset;
#[cfg(test)]
pub(crate) mod testing;
mod trim;

use std::sync::Arc;

pub use admit::BadHistogram;
pub use arithmetic::Combined;
pub use bounds::BoundedBucket;
pub use display::General;
pub use layout::{Layout, MixedSchemas};

use super::is_stale_marker;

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

impl Histogram {
    pub fn is_custom(&self) -> bool {
        self.schema == CUSTOM_SCHEMA
    }

    pub fn is_stale(&self) -> bool {
        is_stale_marker(self.sum)
    }

    /// What a clone allocates. Custom bounds are shared.
    pub fn heap_bytes(&self) -> usize {
        (self.positive.len() + self.negative.len()) * size_of::<Bucket>()
    }

    /// Drops the empty buckets.
    pub fn compact(&mut self) {
        for side in self.sides_mut() {
            side.retain(|bucket| bucket.count != 0.0);
        }
    }

    /// Equality of the data, bit for bit, so NaN equals NaN. The hint does not count.
    pub fn same_as(&self, other: &Self) -> bool {
        self.has_buckets_of(other)
            && self.figures().map(f64::to_bits).eq(other.figures().map(f64::to_bits))
    }

    /// Whether both list the same buckets, whatever those count.
    pub fn has_buckets_of(&self, other: &Self) -> bool {
        let same_indices = |own: &[Bucket], other: &[Bucket]| {
            own.iter().map(|bucket| bucket.index).eq(other.iter().map(|bucket| bucket.index))
        };
        self.has_layout_of(other)
            && same_indices(&self.positive, &other.positive)
            && same_indices(&self.negative, &other.negative)
    }

    /// The count, the sum and every bucket's count.
    pub fn figures(&self) -> impl Iterator<Item = f64> {
        let buckets = self.positive.iter().chain(&self.negative).map(|bucket| bucket.count);
        [self.count, self.sum, self.zero_count].into_iter().chain(buckets)
    }

    pub fn figures_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        let buckets = self.positive.iter_mut().chain(&mut self.negative);
        [&mut self.count, &mut self.sum, &mut self.zero_count]
            .into_iter()
            .chain(buckets.map(|bucket| &mut bucket.count))
    }

    fn bounds(&self) -> &[f64] {
        self.custom_bounds.as_deref().unwrap_or_default()
    }

    fn sides_mut(&mut self) -> [&mut Vec<Bucket>; 2] {
        [&mut self.positive, &mut self.negative]
    }
}
