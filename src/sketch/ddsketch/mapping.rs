//! From a float to its bin and back, in integer arithmetic on its bits.

use serde::{Deserialize, Serialize};

use crate::sketch::bytes::{BadSketch, require};

/// A bin's number. Keys are ordered as Prometheus ranks values: NaN first, then by size. NaN, zero
/// and each infinity have a bin to themselves.
pub type Key = i32;

/// The leading bits of the mantissa that decide the bin. Their square fits 32-bit vector lanes.
const FRACTION_BITS: u32 = 14;
const FRACTION_SHIFT: u32 = 52 - FRACTION_BITS;
const INFINITE_EXPONENT: u32 = 0x7ff;
/// Finer bins than this would near the resolution of the fraction.
const MAX_THIRDS: u32 = 1024;

/// Splits each power of two into bins of nearly equal ratio. It takes `f (4 - f) / 3` for
/// `log2(1 + f)`, which costs 8% more bins than the logarithm and a few multiplications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Mapping {
    /// A third of the bins in each power of two.
    thirds: u32,
}

impl Mapping {
    /// The finest that there is.
    pub const FINEST: Self = Self { thirds: MAX_THIRDS };

    /// The coarsest mapping with at most this relative error, or else [`Self::FINEST`].
    pub const fn with_error(error: f64) -> Self {
        let thirds = (0.125 / (error - Self::TRUNCATION).max(1e-9)) as u32 + 1;
        Self { thirds: if thirds < MAX_THIRDS { thirds } else { MAX_THIRDS } }
    }

    /// What cutting the fraction short, twice, can add to the error.
    const TRUNCATION: f64 = 1.0 / (1 << FRACTION_BITS) as f64;

    /// The relative error of any value but a denormal, whose bins are wider.
    pub const fn error(self) -> f64 {
        0.125 / self.thirds as f64 + Self::TRUNCATION
    }

    #[inline]
    pub fn key(self, value: f64) -> Key {
        let top = (value.abs().to_bits() >> FRACTION_SHIFT) as u32;
        let (exponent, fraction) = (top >> FRACTION_BITS, top & ((1 << FRACTION_BITS) - 1));
        let bin = exponent * self.per_octave() + self.within_octave(fraction);
        let size = bin as Key + Key::from(value != 0.0);
        let key = if value < 0.0 { -size } else { size };
        if value.is_nan() { self.nan() } else { key }
    }

    /// Fills `keys` with the key of each value.
    pub fn keys(self, values: &[f64], keys: &mut [Key]) {
        map_slice(self, values, keys);
    }

    /// The least and the greatest value with this key.
    pub fn bounds(self, key: Key) -> (f64, f64) {
        if key == self.nan() {
            return (f64::NAN, f64::NAN);
        }
        let Some(bin) = key.unsigned_abs().checked_sub(1) else { return (0.0, 0.0) };
        let near = f64::from_bits(self.first_bits(bin).max(1));
        let far =
            if near.is_finite() { f64::from_bits(self.first_bits(bin + 1) - 1) } else { near };
        if key > 0 { (near, far) } else { (-far, -near) }
    }

    /// The lowest key.
    #[inline]
    pub(super) fn nan(self) -> Key {
        -self.infinity() - 1
    }

    /// The highest key.
    #[inline]
    pub(super) fn infinity(self) -> Key {
        (INFINITE_EXPONENT * self.per_octave()) as Key + 1
    }

    #[inline]
    fn per_octave(self) -> u32 {
        3 * self.thirds
    }

    #[inline]
    fn within_octave(self, fraction: u32) -> u32 {
        let curve = (fraction * ((4 << FRACTION_BITS) - fraction)) >> FRACTION_BITS;
        (curve * self.thirds) >> FRACTION_BITS
    }

    /// The bits of the least positive float in `bin`.
    fn first_bits(self, bin: u32) -> u64 {
        let (exponent, within) = (bin / self.per_octave(), bin % self.per_octave());
        // The curve's inverse, which is never too high and at most a few steps too low.
        let root = 2.0 - (4.0 - f64::from(within) / f64::from(self.thirds)).sqrt();
        let mut fraction = (root * f64::from(1 << FRACTION_BITS)) as u32;
        while self.within_octave(fraction) < within {
            fraction += 1;
        }
        u64::from((exponent << FRACTION_BITS) + fraction) << FRACTION_SHIFT
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn map_slice(mapping: Mapping, values: &[f64], keys: &mut [Key]) {
    for (key, &value) in keys.iter_mut().zip(values) {
        *key = mapping.key(value);
    }
}

impl From<Mapping> for u32 {
    fn from(mapping: Mapping) -> u32 {
        mapping.thirds
    }
}

impl TryFrom<u32> for Mapping {
    type Error = BadSketch;

    fn try_from(thirds: u32) -> Result<Self, BadSketch> {
        require((1..=MAX_THIRDS).contains(&thirds), "number of bins").map(|()| Self { thirds })
    }
}
