//! Mergeable summaries that know nothing of time series. Imports `model`.

mod bytes;
pub mod ddsketch;
mod estimate;
mod shape;

pub use bytes::BadSketch;
pub use ddsketch::DdSketch;
pub use estimate::Estimate;
pub use shape::{HllSize, KllSize, Shape, Table};
