//! Mergeable summaries that know nothing of time series. Imports `kernel` and `model`.
//!
//! A [`SketchSpec`] sizes a sketch for an error, and tells what error a size guarantees.

mod bytes;
mod count_min;
mod count_sketch;
pub mod ddsketch;
mod estimate;
mod heavy;
mod hll;
mod hydra;
mod kll;
mod sparse;
mod spec;
mod tdigest;
#[cfg(test)]
mod tests;
mod univmon;

pub use bytes::BadSketch;
pub use count_min::CountMin;
pub use count_sketch::CountSketch;
pub use ddsketch::DdSketch;
pub use estimate::Estimate;
pub use heavy::{Item, MisraGries, SpaceSaving};
pub use hll::Hll;
pub use hydra::Hydra;
pub use kll::Kll;
pub use spec::{HllSize, KllSize, SketchSpec, Table};
pub use tdigest::TDigest;
pub use univmon::UnivMon;

/// A summary whose parts, however the input was split, merge into one with the bound of the whole.
pub trait Sketch: Clone + Send + Sync {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch>;

    /// Empties it, and keeps its size.
    fn clear(&mut self);

    fn heap_bytes(&self) -> usize;
}

/// A sketch whose bytes hold its parameters, and end by themselves.
pub trait Stored: Sketch {
    fn write(&mut self, out: &mut Vec<u8>);

    /// Reads the sketch that `bytes` start with, and moves past it.
    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch>;
}

/// The item that a float is counted as, under which -0 and 0 are one value.
pub fn float_item(value: f64) -> u64 {
    (value + 0.0).to_bits()
}
