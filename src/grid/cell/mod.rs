//! What cells hold: for each measure, how series go in and how estimates come out.

pub(super) mod buckets;
pub(super) mod increments;
pub(super) mod instant;
pub(super) mod items;
pub(super) mod quantiles;
pub(super) mod series;

use super::shape::Panes;
use crate::model::Millis;
use crate::sketch::Estimate;

/// One cell while its series are added.
pub(super) trait CellBuilder<Input: ?Sized> {
    fn add(&mut self, input: &Input);
    /// The cell's body.
    fn finish(self: Box<Self>) -> Vec<u8>;
}

/// What is known of a value in one window, or in the part of it that one span holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bounds {
    pub likely: f64,
    pub low: f64,
    pub high: f64,
    /// Whether there surely is a value.
    pub is_present: bool,
    pub may_be_present: bool,
}

impl Bounds {
    pub fn add(&mut self, other: Self) {
        (self.likely, self.low, self.high) =
            (self.likely + other.likely, self.low + other.low, self.high + other.high);
        self.is_present |= other.is_present;
        self.may_be_present |= other.may_be_present;
    }

    pub fn over(self, divisor: f64) -> Self {
        let [likely, low, high] = [self.likely, self.low, self.high].map(|own| own / divisor);
        Self { likely, low, high, ..self }
    }

    pub fn estimate(self) -> Option<Estimate> {
        let Self { likely: value, low, high, is_present, may_be_present } = self;
        may_be_present.then_some(if is_present { Estimate { value, low, high } } else { UNKNOWN })
    }
}

impl From<Option<Estimate>> for Bounds {
    fn from(estimate: Option<Estimate>) -> Self {
        estimate.map_or_else(Self::default, |Estimate { value: likely, low, high }| Self {
            likely,
            low,
            high,
            is_present: true,
            may_be_present: true,
        })
    }
}

/// A sheet's panes, as far as they are still right.
#[derive(Clone, Copy)]
pub(super) struct ClosedPanes {
    pub panes: Panes,
    pub end: Millis,
    /// Whether no window holds a sample that is older than they are.
    pub is_first: bool,
}

/// Where a cell cannot even tell whether there is a value.
pub(super) const UNKNOWN: Estimate =
    Estimate { value: 0.0, low: f64::NEG_INFINITY, high: f64::INFINITY };
