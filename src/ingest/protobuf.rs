//! Protobuf's wire format, read in place and written straight into a buffer.

use bytemuck::{Pod, cast};

use crate::codec::{load_word, mask};

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const BYTES: u64 = 2;
const FIXED32: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadProtobuf {
    #[error("a field runs past the end of its message")]
    Truncated,
    #[error("a number is longer than 64 bits")]
    LongVarint,
    #[error("a field number is out of range")]
    FieldNumber,
    #[error("a field has a wire type that proto3 does not have")]
    UnknownWireType,
    #[error("a field has the wrong wire type")]
    WrongWireType,
    #[error("values are nested too deeply")]
    TooDeep,
}

/// One field's value. Its accessors fail if the schema expects another wire type.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    Bytes(&'a [u8]),
    Fixed32,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn varint(self) -> Result<u64, BadProtobuf> {
        if let Self::Varint(value) = self { Ok(value) } else { Err(BadProtobuf::WrongWireType) }
    }

    #[inline(always)]
    pub fn fixed64(self) -> Result<u64, BadProtobuf> {
        if let Self::Fixed64(value) = self { Ok(value) } else { Err(BadProtobuf::WrongWireType) }
    }

    #[inline(always)]
    pub fn bytes(self) -> Result<&'a [u8], BadProtobuf> {
        if let Self::Bytes(value) = self { Ok(value) } else { Err(BadProtobuf::WrongWireType) }
    }

    #[inline(always)]
    pub fn int64(self) -> Result<i64, BadProtobuf> {
        Ok(self.varint()? as i64)
    }

    pub fn sint32(self) -> Result<i32, BadProtobuf> {
        let zigzag = self.varint()? as u32;
        Ok((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    #[inline(always)]
    pub fn double(self) -> Result<f64, BadProtobuf> {
        self.fixed64().map(f64::from_bits)
    }

    /// One entry of a repeated varint field, or all that are packed into it.
    #[inline(always)]
    pub fn varints(self) -> impl Iterator<Item = Result<u64, BadProtobuf>> {
        let (mut single, mut packed) = match self {
            Self::Bytes(packed) => (None, packed),
            single => (Some(single.varint()), &[][..]),
        };
        std::iter::from_fn(move || match packed {
            [] => single.take(),
            _ => Some(take_varint(&mut packed).inspect_err(|_| packed = &[])),
        })
    }

    /// Appends one entry of a repeated `sint64` field, or all that are packed into it.
    #[inline]
    pub fn collect_sint64(self, out: &mut Vec<i64>) -> Result<(), BadProtobuf> {
        let signed = |zigzag: u64| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
        let Self::Bytes(mut packed) = self else {
            return self.varint().map(|single| out.push(signed(single)));
        };
        while !packed.is_empty() {
            // Their lengths are anybody's guess, so all ends are found first, with no branch.
            let (mut ends, mut start) = (varint_ends(packed), 0);
            while ends != 0 {
                let end = ends.trailing_zeros() as usize + 1;
                out.push(signed(varint_of(&packed[start..], end - start)?));
                (ends, start) = (ends & (ends - 1), end);
            }
            packed = &packed[start..];
            if start == 0 {
                out.push(signed(take_varint(&mut packed)?));
            }
        }
        Ok(())
    }

    /// Appends one entry of a repeated 64-bit field, or all that are packed into it.
    pub fn collect_fixed64<T: Pod>(self, out: &mut Vec<T>) -> Result<(), BadProtobuf> {
        match self {
            Self::Bytes(packed) => match packed.as_chunks() {
                (entries, []) => {
                    out.extend(entries.iter().map(|&own| cast::<_, T>(u64::from_le_bytes(own))));
                }
                _ => return Err(BadProtobuf::Truncated),
            },
            single => out.push(cast(single.fixed64()?)),
        }
        Ok(())
    }
}

/// The fields of a message, each with its number. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn new(message: &'a [u8]) -> Self {
        Self { rest: message }
    }

    /// The bytes that are still to be read.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// The entries of one repeated field of messages or strings.
    pub fn repeated(self, number: u32) -> impl Iterator<Item = Result<&'a [u8], BadProtobuf>> {
        self.filter_map(move |field| match field {
            Ok((own, value)) => (own == number).then(|| value.bytes()),
            Err(error) => Some(Err(error)),
        })
    }

    /// The message or string in a field that is not repeated; empty if there is none.
    pub fn last_of(self, number: u32) -> Result<&'a [u8], BadProtobuf> {
        self.repeated(number).try_fold(&[][..], |_, entry| entry)
    }

    /// Skips the run of short messages in field `number` that comes next, which is quicker than
    /// reading them one by one. `number` must be below 16.
    #[inline(always)]
    pub fn skip_run(&mut self, number: u8) {
        while let [tag, length @ ..0x80, rest @ ..] = self.rest
            && *tag == number << 3 | BYTES as u8
            && let Some(rest) = rest.get(usize::from(*length)..)
        {
            self.rest = rest;
        }
    }

    #[inline(always)]
    fn field(&mut self) -> Result<(u32, Value<'a>), BadProtobuf> {
        let tag = take_varint(&mut self.rest)?;
        if !(8..=u64::from(u32::MAX)).contains(&tag) {
            return Err(BadProtobuf::FieldNumber);
        }
        let value = match tag & 7 {
            VARINT => Value::Varint(take_varint(&mut self.rest)?),
            FIXED64 => Value::Fixed64(u64::from_le_bytes(self.array()?)),
            BYTES => {
                let length = usize::try_from(take_varint(&mut self.rest)?).unwrap_or(usize::MAX);
                Value::Bytes(self.rest.split_off(..length).ok_or(BadProtobuf::Truncated)?)
            }
            FIXED32 => self.array::<4>().map(|_| Value::Fixed32)?,
            _ => return Err(BadProtobuf::UnknownWireType),
        };
        Ok(((tag >> 3) as u32, value))
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], BadProtobuf> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(BadProtobuf::Truncated)?;
        self.rest = rest;
        Ok(*array)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Value<'a>), BadProtobuf>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(self.field().inspect_err(|_| self.rest = &[]))
    }
}

#[inline(always)]
fn take_varint(bytes: &mut &[u8]) -> Result<u64, BadProtobuf> {
    if let [first @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(*first));
    }
    if let [first, second @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok(u64::from(first & 0x7f) | u64::from(*second) << 7);
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(BadProtobuf::LongVarint);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(BadProtobuf::Truncated)
}

/// A bit for each of the first 64 bytes, which is set if a varint ends with it.
#[inline(always)]
fn varint_ends(bytes: &[u8]) -> u64 {
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    /// Moves those into the top byte.
    const GATHER: u64 = 0x0002_0408_1020_4081;
    let length = bytes.len().min(64);
    let ends = (0..length).step_by(8).fold(0, |ends, at| {
        ends | (!load_word(bytes, 8 * at) & HIGH_BITS).wrapping_mul(GATHER) >> 56 << at
    });
    ends & mask(length as u32)
}

/// The varint that `bytes` start with, which has this length.
#[inline(always)]
fn varint_of(mut bytes: &[u8], length: usize) -> Result<u64, BadProtobuf> {
    match bytes.first_chunk() {
        Some(&word) if length <= 4 => {
            let own = u64::from(u32::from_le_bytes(word)) & mask(8 * length as u32);
            Ok(own & 0x7f | own >> 1 & 0x7f << 7 | own >> 2 & 0x7f << 14 | own >> 3 & 0x7f << 21)
        }
        _ => take_varint(&mut bytes),
    }
}

/// Appends fields to a message.
pub trait PutFields {
    /// A number with no tag, as in a packed field.
    fn put_packed(&mut self, value: u64);
    fn put_varint(&mut self, number: u32, value: u64);
    fn put_fixed64(&mut self, number: u32, value: u64);
    fn put_bytes(&mut self, number: u32, value: &[u8]);
    /// A field of whatever `fill` appends.
    fn put_nested<T>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> T) -> T;
}

impl PutFields for Vec<u8> {
    #[inline]
    fn put_packed(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn put_varint(&mut self, number: u32, value: u64) {
        self.put_packed(u64::from(number) << 3 | VARINT);
        self.put_packed(value);
    }

    #[inline]
    fn put_fixed64(&mut self, number: u32, value: u64) {
        self.put_packed(u64::from(number) << 3 | FIXED64);
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, number: u32, value: &[u8]) {
        self.put_packed(u64::from(number) << 3 | BYTES);
        self.put_packed(value.len() as u64);
        self.extend_from_slice(value);
    }

    #[inline]
    fn put_nested<T>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> T) -> T {
        self.put_bytes(number, &[]);
        let start = self.len();
        let filled = fill(self);
        let (end, length) = (self.len(), self.len() - start);
        self[start - 1] = length as u8;
        if length >= 0x80 {
            // The rest of the length is written last, and turned into its place.
            self[start - 1] |= 0x80;
            self.put_packed(length as u64 >> 7);
            let extra = self.len() - end;
            self[start..].rotate_right(extra);
        }
        filled
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn varints_of_every_length_are_prosts() {
        for value in (0..64).flat_map(|bit| [1 << bit, u64::MAX >> bit]) {
            let mut written = Vec::new();
            written.put_varint(1, value);
            assert_eq!(written, value.encode_to_vec());
            assert_eq!(take_varint(&mut &written[1..]), Ok(value));
        }
    }

    #[test]
    fn packed_signed_numbers_of_every_length_are_prosts() {
        let values =
            Vec::from_iter((0..500).map(|at| (i64::MIN + at) >> (at * at % 64) ^ -(at % 2)));
        for count in [1, 2, 17, 500] {
            let (mut written, mut read) = (Vec::new(), Vec::new());
            prost::encoding::sint64::encode_packed(1, &values[..count], &mut written);
            let packed = Fields::new(&written).last_of(1).unwrap();
            Value::Bytes(packed).collect_sint64(&mut read).unwrap();
            assert_eq!(read, values[..count]);
            let cut = Value::Bytes(&[packed, &[0x80]].concat()).collect_sint64(&mut read);
            assert_eq!(cut, Err(BadProtobuf::Truncated));
        }
    }

    #[test]
    fn nested_fields_of_any_length_are_prosts() {
        for length in [1, 127, 128, 129, 16_383, 16_384, 3_000_000] {
            let content = Vec::from_iter((0..length).map(|index| index as u8));
            let mut written = Vec::new();
            written.put_nested(1, |out| out.extend(&content));
            assert!(written == content.encode_to_vec(), "{length}");
        }
    }
}
