//! What cells hold: for each measure, how series go in and how estimates come out.

pub(super) mod buckets;
pub(super) mod increments;
pub(super) mod instant;
pub(super) mod items;
pub(super) mod quantiles;
pub(super) mod series;

use crate::sketch::Estimate;

/// One cell while its series are added.
pub(super) trait CellBuilder<Input: ?Sized> {
    fn add(&mut self, input: &Input);
    /// The cell's body.
    fn finish(self: Box<Self>) -> Vec<u8>;
}

/// Where a cell cannot even tell whether there is a value.
pub(super) const UNKNOWN: Estimate =
    Estimate { value: 0.0, low: f64::NEG_INFINITY, high: f64::INFINITY };
