//! A track's summed increments by pane, in a byte or so each where they are decimals.

use bytes::Bytes;
use multiversion::multiversion;
use prost::Message;

use crate::codec::{Input, Malformed, Packing, integers};

/// Stands where a pane has no increment, not even one of 0. It changes no sum, and a sum is -0
/// only if all its terms are, so the sign of a window's sum tells whether any series has a value.
pub(super) const NO_INCREMENT: f64 = -0.0;

/// A sum may be stored as a decimal that is this near, as it would be as an `f32`.
const NEARNESS: f64 = 1e-7;
const MOST_PLACES: u32 = 6;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Column {
    /// How many panes before its end each increment starts.
    #[prost(uint32, tag = "1")]
    pub span: u32,
    /// The decimal places of its units. With none, they are the bits of `f32`s.
    #[prost(uint32, optional, tag = "2")]
    places: Option<u32>,
    /// By the pane in which they end: one more than their units, or 0 for no increment.
    #[prost(bytes = "bytes", tag = "3")]
    frame: Bytes,
}

impl Column {
    /// Of one or more sums, none of them below zero.
    pub fn new(span: u32, sums: &[f64]) -> Self {
        let units = |sum: f64, power: f64| (sum * power + 0.5) as i32;
        let power = |places: u32| f64::from(10_u32.pow(places));
        let suits = |&places: &u32| {
            let power = power(places);
            sums.iter().all(|&sum| {
                let units = units(sum, power);
                units < i32::MAX && (f64::from(units) - sum * power).abs() <= NEARNESS * sum * power
            })
        };
        let places = (0..=MOST_PLACES).find(suits);
        let power = places.map(power);
        let stored = sums.iter().map(|&sum| match power {
            _ if sum.is_sign_negative() => 0,
            Some(power) => i64::from(units(sum, power)) + 1,
            None => i64::from((sum as f32).to_bits()) + 1,
        });
        let mut frame = Vec::new();
        integers::Encoder::default().encode(&Vec::from_iter(stored), Packing::Fast, &mut frame);
        Self { span, places, frame: frame.into() }
    }

    /// Adds the first of its `panes` sums to `sums`.
    pub fn add_to(
        &self,
        sums: &mut [f64],
        panes: usize,
        buffer: &mut Vec<i64>,
    ) -> Result<(), Malformed> {
        buffer.resize(sums.len(), 0);
        integers::decode(&mut Input(&self.frame), panes, buffer)?;
        add(sums, buffer, self.places.map(|places| 0.1_f64.powi(places as i32)));
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add(sums: &mut [f64], stored: &[i64], unit: Option<f64>) {
    for (sum, &stored) in sums.iter_mut().zip(stored) {
        let units = (stored as i32).wrapping_sub(1);
        let own = unit.map_or(f32::from_bits(units as u32).into(), |unit| f64::from(units) * unit);
        *sum += if stored == 0 { NO_INCREMENT } else { own };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_come_back_nearly_and_zero_is_told_from_none() {
        for sums in [[0.0, NO_INCREMENT, 0.1 + 0.2, 7.25], [0.0, NO_INCREMENT, 1e-20, 3e15]] {
            let mut read = [NO_INCREMENT; 4];
            Column::new(0, &sums).add_to(&mut read, 4, &mut Vec::new()).unwrap();
            for (read, sum) in read.into_iter().zip(sums) {
                assert_eq!(read.is_sign_negative(), sum.is_sign_negative());
                assert!((read - sum).abs() <= sum * NEARNESS, "{read} for {sum}");
            }
        }
    }
}
