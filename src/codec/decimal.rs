//! Floats as scaled integers. Most samples began as decimal text, and have few digits.

use multiversion::multiversion;
use multiversion::target::target_cfg_f;

/// These are exact, so a division by one gives the float that parsing the decimal would.
const POWERS: [f64; 19] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18,
];

/// 1.5 × 2^52. Adding it rounds to an integer and leaves that in the low bits, which converts
/// both ways with instructions that every vector unit has.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
const LARGEST: f64 = (1u64 << 51) as f64;

/// How floats stand as integers: as a number of decimal places, or as their own bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scale(u8);

impl Scale {
    pub const BITS: Self = Self(POWERS.len() as u8);

    pub fn from_byte(byte: u8) -> Option<Self> {
        (byte <= Self::BITS.0).then_some(Self(byte))
    }

    pub fn to_byte(self) -> u8 {
        self.0
    }

    /// This scale and the finer decimal ones.
    pub fn decimals_from(self) -> impl Iterator<Item = Self> {
        (self.0..Self::BITS.0).map(Self)
    }

    /// The nearest integer, unless it is out of range.
    #[inline]
    pub fn round(self, value: f64) -> Option<i64> {
        let Some(power) = POWERS.get(usize::from(self.0)) else {
            return Some(value.to_bits() as i64);
        };
        let scaled = value * power;
        let integer = (scaled + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
        (scaled.abs() < LARGEST).then_some(integer as i64)
    }

    /// The integer from which `value` comes back bit for bit.
    #[inline]
    pub fn exact(self, value: f64) -> Option<i64> {
        self.round(value).filter(|&integer| self.float(integer).to_bits() == value.to_bits())
    }

    #[inline]
    pub fn float(self, integer: i64) -> f64 {
        match POWERS.get(usize::from(self.0)) {
            Some(power) => whole(integer) / power,
            None => f64::from_bits(integer as u64),
        }
    }

    /// Replaces each integer with the bits of its float.
    #[inline]
    pub fn restore(self, integers: &mut [i64]) {
        if let Some(&power) = POWERS.get(usize::from(self.0)) {
            divide(integers, power);
        }
    }
}

#[inline(always)]
fn whole(integer: i64) -> f64 {
    f64::from_bits(ROUNDER.to_bits().wrapping_add(integer as u64)) - ROUNDER
}

/// Where it can, it multiplies and corrects that by the exact remainder, which is a few times
/// quicker. That errs by 2^-104 before it rounds, and no such quotient is within 2^-96 of a tie.
#[multiversion(targets("x86_64+avx512f+fma", "x86_64+avx2+fma"))]
fn divide(integers: &mut [i64], power: f64) {
    let inverse = 1.0 / power;
    if power == 1.0 {
        for integer in integers {
            *integer = whole(*integer).to_bits() as i64;
        }
    } else if target_cfg_f!(any(target_feature = "fma", target_arch = "aarch64")) {
        for integer in integers {
            let (dividend, rough) = (whole(*integer), whole(*integer) * inverse);
            *integer = rough.mul_add(-power, dividend).mul_add(inverse, rough).to_bits() as i64;
        }
    } else {
        for integer in integers {
            *integer = (whole(*integer) / power).to_bits() as i64;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn many_are_restored_as_their_decimal_text_parses() {
        let mut random = StdRng::seed_from_u64(1);
        for scale in Scale::default().decimals_from() {
            let any = |_| random.random::<i64>() >> random.random_range(13..64);
            let integers = Vec::from_iter((0..20_000).map(any));
            let mut restored = integers.clone();
            scale.restore(&mut restored);
            for (integer, bits) in integers.into_iter().zip(restored) {
                let parsed: f64 = format!("{integer}e-{}", scale.0).parse().unwrap();
                assert_eq!(bits as u64, parsed.to_bits(), "{integer} at {scale:?}");
            }
        }
    }
}
