//! Samples to bytes and back, for the store and the grids. Imports `model`.
//!
//! Every decoder takes any bytes without panicking.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bits;
mod bytes;
pub mod decimal;
pub mod exemplars;
pub mod floats;
pub mod histograms;
pub mod integers;
pub mod omissions;

pub use bits::{add_up, load_word, mask, storable_width, unpack};
pub use bytes::{Input, Malformed, Output};

/// The trade between speed and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Packing {
    /// Bit-packing alone, for the recent data that most queries read.
    Fast,
    /// Entropy coding wherever it pays.
    Dense,
}

impl Packing {
    /// Short pages make the last few minutes cheap to read; entropy coding needs long ones to
    /// spread the cost of its tables.
    pub const fn page_samples(self) -> usize {
        match self {
            Self::Fast => 256,
            Self::Dense => 2048,
        }
    }
}
