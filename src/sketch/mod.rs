//! Mergeable summaries that know nothing of time series. Imports `model`.

mod bytes;
pub mod ddsketch;
mod estimate;

pub use bytes::BadSketch;
pub use ddsketch::DdSketch;
pub use estimate::Estimate;
