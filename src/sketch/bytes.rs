//! The pieces that stored sketches are made of.

use integer_encoding::VarInt;

/// Why bytes are no sketch, or why two sketches do not merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSketch {
    #[error("the sketch's bytes end too early")]
    Truncated,
    #[error("the sketch has an impossible {0}")]
    Impossible(&'static str),
    #[error("sketches with different parameters cannot be merged")]
    Mismatched,
}

/// Refuses a sketch unless `what` is `possible`.
pub(super) fn require(possible: bool, what: &'static str) -> Result<(), BadSketch> {
    if possible { Ok(()) } else { Err(BadSketch::Impossible(what)) }
}

pub(super) fn require_same<T: PartialEq>(own: T, other: T) -> Result<(), BadSketch> {
    if own == other { Ok(()) } else { Err(BadSketch::Mismatched) }
}

#[inline]
pub(super) fn put(out: &mut Vec<u8>, number: impl VarInt) {
    let mut buffer = [0; 10];
    let length = number.encode_var(&mut buffer);
    out.extend_from_slice(&buffer[..length]);
}

#[inline]
pub(super) fn take<N: VarInt>(bytes: &mut &[u8]) -> Result<N, BadSketch> {
    let (number, length) = N::decode_var(bytes).ok_or(BadSketch::Truncated)?;
    *bytes = &bytes[length..];
    Ok(number)
}

#[inline]
pub(super) fn take_bytes<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8], BadSketch> {
    bytes.split_off(..length).ok_or(BadSketch::Truncated)
}

pub(super) fn put_float(out: &mut Vec<u8>, value: f64) {
    out.extend_from_slice(&value.to_le_bytes());
}

pub(super) fn take_float(bytes: &mut &[u8]) -> Result<f64, BadSketch> {
    take_array(bytes).map(f64::from_le_bytes)
}

pub(super) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], BadSketch> {
    let (array, rest) = bytes.split_first_chunk().ok_or(BadSketch::Truncated)?;
    *bytes = rest;
    Ok(*array)
}

/// The length of a list that can hold at most `most`.
pub(super) fn take_count(bytes: &mut &[u8], most: usize) -> Result<usize, BadSketch> {
    let count = take(bytes)?;
    require(count <= most, "length").map(|()| count)
}

/// A part in the format of Apache DataSketches, whose reader checks it.
pub(super) fn take_frame<'a, T, E>(
    bytes: &mut &'a [u8],
    read: impl FnOnce(&'a [u8]) -> Result<(T, &'a [u8]), E>,
) -> Result<T, BadSketch> {
    let (part, rest) = read(bytes).map_err(|_| BadSketch::Impossible("DataSketches image"))?;
    *bytes = rest;
    Ok(part)
}
