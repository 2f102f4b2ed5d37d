//! The quantile sketches that cells hold, and their sizes.

use crate::sketch::ddsketch::Mapping;
use crate::sketch::{BadSketch, DdSketch, Estimate, Kll, KllSize, Sketch, Stored, TDigest};

/// Meets the accuracy that is asked for most, with the fewest bins.
pub(in crate::grid) const MAPPING: Mapping = Mapping::with_error(0.01);

/// What the default confidence leaves.
pub(in crate::grid) const KLL_FAILURE: f64 = 0.01;

pub(in crate::grid) fn kll_size() -> KllSize {
    KllSize::within(0.01, KLL_FAILURE)
}

/// From raw samples, a quantile takes so many times as long as a sum.
pub(in crate::grid) const RANKING_EFFORT: f64 = 4.0;

/// About what a DDSketch of so many values takes.
pub(in crate::grid) fn binned_bytes(values: f64) -> f64 {
    if values <= 8.0 { 8.0 * values } else { (10.0 + 3.0 * values.sqrt()).min(150.0) }
}

pub(in crate::grid) trait QuantileSketch: Sketch {
    fn empty() -> Self;
    fn take_in(&mut self, values: &[f64]);
    fn store(&mut self, out: &mut Vec<u8>);
    fn merge_stored(&mut self, bytes: &[u8]) -> Result<(), BadSketch>;
    /// With an interval only where the sketch bounds the value, not its rank.
    fn estimate(&mut self, quantile: f64) -> Option<Estimate>;
}

impl QuantileSketch for DdSketch {
    fn empty() -> Self {
        Self::new(MAPPING)
    }

    fn take_in(&mut self, values: &[f64]) {
        self.add_all(values);
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        self.write(out);
    }

    fn merge_stored(&mut self, mut bytes: &[u8]) -> Result<(), BadSketch> {
        self.merge_bytes(&mut bytes)
    }

    fn estimate(&mut self, quantile: f64) -> Option<Estimate> {
        (!self.is_empty()).then(|| self.quantile(quantile))
    }
}

macro_rules! by_rank {
    ($sketch:ty, $empty:expr) => {
        impl QuantileSketch for $sketch {
            fn empty() -> Self {
                $empty
            }

            fn take_in(&mut self, values: &[f64]) {
                values.iter().for_each(|&value| self.add(value));
            }

            fn store(&mut self, out: &mut Vec<u8>) {
                self.write(out);
            }

            fn merge_stored(&mut self, mut bytes: &[u8]) -> Result<(), BadSketch> {
                self.merge(&Self::read(&mut bytes)?)
            }

            fn estimate(&mut self, quantile: f64) -> Option<Estimate> {
                (self.count() > 0).then(|| Estimate::exact(self.quantile(quantile)))
            }
        }
    };
}

// The bound on merged sketches needs their coins to be independent.
by_rank!(Kll, Kll::new(kll_size(), rand::random()).expect("the size is valid"));
by_rank!(TDigest, TDigest::default());
