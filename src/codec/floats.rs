//! A page of floats: a frame of scaled integers, and if those do not give every float back bit
//! for bit, a frame of corrections to the bits.
//!
//! Corrections are zero but for stale markers, and small for sums that gathered rounding errors.

use multiversion::multiversion;

use super::decimal::Scale;
use super::{Input, Malformed, Packing, integers};

const CORRECTED: u8 = 0x80;

/// Corrections up to this are rounding errors, not further digits.
const ROUNDING_ERROR: u64 = 1 << 8;
/// With more digits than these, a float is near a decimal, or equal to one, by chance.
const LARGEST_NEAR: u64 = 1 << 38;
const LARGEST_EXACT: u64 = 1 << 47;
const PROBES: usize = 8;

/// Buffers that are reused from page to page.
#[derive(Default)]
pub struct Encoder {
    pub frames: integers::Encoder,
    integers: Vec<i64>,
    corrections: Vec<i64>,
}

impl Encoder {
    /// Appends a page of one or more values. Their count is not stored.
    pub fn encode(&mut self, values: &[f64], packing: Packing, out: &mut Vec<u8>) {
        let Some(scale) = self.split_best(values) else {
            out.push(Scale::BITS.to_byte());
            return self.frames.encode(bytemuck::cast_slice(values), packing, out);
        };
        let corrected = self.corrections.iter().fold(0, |any, correction| any | correction) != 0;
        out.push(scale.to_byte() | if corrected { CORRECTED } else { 0 });
        self.frames.encode(&self.integers, packing, out);
        if corrected {
            self.frames.encode(&self.corrections, packing, out);
        }
    }

    /// Splits the values at the decimal scale that suits them, if there is one.
    fn split_best(&mut self, values: &[f64]) -> Option<Scale> {
        self.integers.resize(values.len(), 0);
        self.corrections.resize(values.len(), 0);
        let probes = values.iter().step_by(values.len().div_ceil(PROBES));
        let mut scale = refine(Scale::default(), probes.copied())?;
        loop {
            let misfits = split(values, scale, &mut self.integers, &mut self.corrections);
            if misfits == 0 {
                return Some(scale);
            }
            let missed = values.iter().zip(&self.corrections).filter(|(_, c)| is_misfit(**c));
            match refine(scale, missed.map(|(value, _)| *value).take(PROBES)) {
                Some(finer) if finer > scale && misfits > values.len() / 32 => scale = finer,
                _ if misfits > values.len() / 2 => return None,
                _ => {
                    self.bridge_gaps(values, scale);
                    return Some(scale);
                }
            }
        }
    }

    /// Gives values that have no integer the one before, which costs nothing to store.
    fn bridge_gaps(&mut self, values: &[f64], scale: Scale) {
        for (index, &value) in values.iter().enumerate().skip(1) {
            if scale.round(value).is_none() {
                self.integers[index] = self.integers[index - 1];
                self.corrections[index] = correction(value, scale, self.integers[index]);
            }
        }
    }
}

#[inline(always)]
fn correction(value: f64, scale: Scale, integer: i64) -> i64 {
    value.to_bits().wrapping_sub(scale.float(integer).to_bits()) as i64
}

#[inline(always)]
fn is_misfit(correction: i64) -> bool {
    correction.unsigned_abs() > ROUNDING_ERROR
}

fn suits(scale: Scale, value: f64) -> bool {
    scale.round(value).is_some_and(|integer| match correction(value, scale, integer) {
        0 => integer.unsigned_abs() < LARGEST_EXACT || scale == Scale::default(),
        off => !is_misfit(off) && integer.unsigned_abs() < LARGEST_NEAR,
    })
}

/// The coarsest scale from `scale` on that suits the decimals among `probes`, if most are such.
fn refine(mut scale: Scale, probes: impl Iterator<Item = f64>) -> Option<Scale> {
    let mut lead = 0;
    for probe in probes {
        let suited = scale.decimals_from().find(|&finer| suits(finer, probe));
        lead += if suited.is_some() { 1 } else { -1 };
        scale = suited.unwrap_or(scale);
    }
    (lead >= 0).then_some(scale)
}

/// Returns how many values are far from what their integer gives.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl", "x86_64+avx2"))]
fn split(values: &[f64], scale: Scale, integers: &mut [i64], corrections: &mut [i64]) -> usize {
    let mut misfits = 0;
    for ((&value, integer), off) in values.iter().zip(integers).zip(corrections) {
        *integer = scale.round(value).unwrap_or(0);
        *off = correction(value, scale, *integer);
        misfits += usize::from(is_misfit(*off));
    }
    misfits
}

/// What a page's header tells of its values.
pub enum Sameness {
    Same,
    /// As where a stale marker ends them.
    SameButForCorrections,
    Differing,
}

#[inline]
pub fn sameness(mut page: Input<'_>) -> Result<Sameness, Malformed> {
    let is_corrected = page.byte()? & CORRECTED != 0;
    Ok(match (integers::is_constant(page)?, is_corrected) {
        (true, false) => Sameness::Same,
        (true, true) => Sameness::SameButForCorrections,
        (false, _) => Sameness::Differing,
    })
}

/// Appends the values at `wanted` of a page of `count` to `out`.
pub fn decode(
    mut input: Input<'_>,
    count: usize,
    wanted: std::ops::Range<usize>,
    out: &mut Vec<f64>,
) -> Result<(), Malformed> {
    let header = input.byte()?;
    let scale = Scale::from_byte(header & !CORRECTED).ok_or(Malformed)?;
    let (start, corrected) = (out.len(), header & CORRECTED != 0);
    out.resize(start + wanted.end * (1 + usize::from(corrected)), 0.0);
    let (bits, corrections) = bytemuck::cast_slice_mut(&mut out[start..]).split_at_mut(wanted.end);
    integers::decode(&mut input, count, bits)?;
    scale.restore(&mut bits[wanted.clone()]);
    if corrected {
        integers::decode(&mut input, count, corrections)?;
        bits.iter_mut().zip(corrections).for_each(|(bits, off)| *bits = bits.wrapping_add(*off));
    }
    if wanted.start > 0 {
        bits.copy_within(wanted.clone(), 0);
    }
    out.truncate(start + wanted.len());
    Ok(())
}
