//! Bringing two histograms to the same buckets.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Bucket, Histogram};

/// What decides a histogram's bucket bounds.
#[derive(Clone, Debug)]
pub struct Layout {
    schema: i32,
    zero_threshold: f64,
    custom_bounds: Option<Arc<[f64]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot apply this operation on histograms with a mix of exponential and custom bucket schemas"
)]
pub struct MixedSchemas;

impl Histogram {
    pub fn has_layout_of(&self, other: &Self) -> bool {
        self.schema == other.schema
            && self.zero_threshold == other.zero_threshold
            && self.has_bounds(other.bounds())
    }

    /// The finest layout to which both can be brought without splitting a bucket.
    pub fn common_layout(&self, other: &Self) -> Result<Layout, MixedSchemas> {
        if self.is_custom() != other.is_custom() {
            return Err(MixedSchemas);
        }
        let mut zero_threshold = self.zero_threshold.max(other.zero_threshold);
        loop {
            let wider = other.clear_threshold(self.clear_threshold(zero_threshold));
            if wider > zero_threshold { zero_threshold = wider } else { break }
        }
        let custom_bounds = self.is_custom().then(|| {
            let theirs = other.bounds();
            let is_shared =
                |bound: &f64| theirs.get(theirs.partition_point(|x| x < bound)) == Some(bound);
            self.bounds().iter().copied().filter(is_shared).collect()
        });
        Ok(Layout { schema: self.schema.min(other.schema), zero_threshold, custom_bounds })
    }

    /// Merges buckets so as to have a layout that [`common_layout`](Self::common_layout) gave.
    pub fn conform(&mut self, layout: &Layout) {
        if let Some(bounds) = &layout.custom_bounds {
            let own = self.custom_bounds.replace(bounds.clone()).unwrap_or_default();
            renumber(&mut self.positive, |index| {
                let upper = own.get(index as usize).copied().unwrap_or(f64::INFINITY);
                bounds.partition_point(|&bound| bound < upper) as i32
            });
        } else {
            self.widen_zero_bucket(layout.zero_threshold);
            self.reduce_to(layout.schema);
        }
    }

    /// Lowers the resolution to `schema`, unless it is that low already.
    pub fn reduce_to(&mut self, schema: i32) {
        if self.is_custom() || schema >= self.schema {
            return;
        }
        let shift = self.schema.abs_diff(schema).min(i32::BITS);
        for side in self.sides_mut() {
            renumber(side, |index| (((i64::from(index) - 1) >> shift) + 1) as i32);
        }
        self.schema = schema;
    }

    /// Conforms itself to the common layout, and returns `other` in it.
    pub(super) fn align<'a>(&mut self, other: &'a Self) -> Result<Cow<'a, Self>, MixedSchemas> {
        if self.has_layout_of(other) {
            return Ok(Cow::Borrowed(other));
        }
        let (layout, mut other) = (self.common_layout(other)?, other.clone());
        self.conform(&layout);
        other.conform(&layout);
        Ok(Cow::Owned(other))
    }

    pub(super) fn has_bounds(&self, bounds: &[f64]) -> bool {
        std::ptr::eq(self.bounds(), bounds) || self.bounds() == bounds
    }

    /// The first zero threshold from `wanted` on that cuts through no populated bucket.
    pub(super) fn clear_threshold(&self, wanted: f64) -> f64 {
        if wanted == self.zero_threshold {
            return wanted;
        }
        (self.positive.iter().chain(&self.negative))
            .map(|&bucket| self.place(bucket, false))
            .find(|bucket| bucket.count != 0.0 && bucket.lower < wanted && wanted < bucket.upper)
            .map_or(wanted, |bucket| bucket.upper)
    }

    pub(super) fn widen_zero_bucket(&mut self, threshold: f64) {
        if threshold <= self.zero_threshold {
            return;
        }
        let swallowed = [&self.positive, &self.negative]
            .map(|side| side.partition_point(|&b| self.place(b, false).lower < threshold));
        let gained: f64 = (self.sides_mut().into_iter().zip(swallowed))
            .flat_map(|(side, count)| side.drain(..count))
            .map(|bucket| bucket.count)
            .sum();
        self.zero_count += gained;
        self.zero_threshold = threshold;
        self.compact();
    }
}

/// Gives buckets new indices, in the same order, and joins those that then share one.
fn renumber(buckets: &mut Vec<Bucket>, new_index: impl Fn(i32) -> i32) {
    for bucket in buckets.iter_mut() {
        bucket.index = new_index(bucket.index);
    }
    buckets.dedup_by(|next, kept| {
        let joins = next.index == kept.index;
        if joins {
            kept.count += next.count;
        }
        joins
    });
}
