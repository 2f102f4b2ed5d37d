//! The fields that every format is made of.

use integer_encoding::VarInt;

/// Bytes that no encoder writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

/// The bytes that are left to decode.
#[derive(Clone, Copy, Debug, Default)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Malformed> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn float(&mut self) -> Result<f64, Malformed> {
        self.array().map(f64::from_le_bytes)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, Malformed> {
        let (value, length) = u64::decode_var(self.0).ok_or(Malformed)?;
        self.take(length)?;
        Ok(value)
    }

    #[inline(always)]
    pub fn unsigned(&mut self) -> Result<u64, Malformed> {
        // Most are lengths and steps of one byte or two.
        let (value, rest) = match *self.0 {
            [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => return self.varint(),
        };
        self.0 = rest;
        Ok(value)
    }

    #[inline]
    pub fn signed(&mut self) -> Result<i64, Malformed> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An unsigned number that must fit `T`.
    #[inline]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        T::try_from(self.unsigned()?).map_err(|_| Malformed)
    }

    /// How many items follow. Each takes a byte at least, so it is safe to allocate for them.
    #[inline]
    pub fn count(&mut self) -> Result<usize, Malformed> {
        let count = self.number()?;
        if count <= self.0.len() { Ok(count) } else { Err(Malformed) }
    }

    /// Bytes that follow their length.
    #[inline]
    pub fn sized(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.number()?;
        self.take(length)
    }

    pub fn text(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.sized()?).map_err(|_| Malformed)
    }
}

/// Writes what [`Input`] reads.
pub trait Output {
    fn put_unsigned(&mut self, value: u64);
    fn put_signed(&mut self, value: i64);
    fn put_float(&mut self, value: f64);
    fn put_sized(&mut self, bytes: &[u8]);
    /// Puts the length before whatever `write` appends.
    fn put_sized_with(&mut self, write: impl FnOnce(&mut Self));
}

const LONGEST_VARINT: usize = 10;

#[inline]
fn put_varint(out: &mut Vec<u8>, value: u64) {
    let mut bytes = [0; LONGEST_VARINT];
    let end = out.len() + value.encode_var(&mut bytes);
    // A copy of constant length needs no call.
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

impl Output for Vec<u8> {
    #[inline]
    fn put_unsigned(&mut self, value: u64) {
        if value < 0x80 { self.push(value as u8) } else { put_varint(self, value) }
    }

    #[inline]
    fn put_signed(&mut self, value: i64) {
        self.put_unsigned((value << 1 ^ value >> 63) as u64);
    }

    #[inline]
    fn put_float(&mut self, value: f64) {
        self.extend_from_slice(&value.to_le_bytes());
    }

    fn put_sized(&mut self, bytes: &[u8]) {
        self.put_unsigned(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }

    fn put_sized_with(&mut self, write: impl FnOnce(&mut Self)) {
        let start = self.len();
        write(self);
        let end = self.len();
        let mut length = [0; LONGEST_VARINT];
        let shift = (end - start).encode_var(&mut length);
        self.resize(end + shift, 0);
        self.copy_within(start..end, start + shift);
        self[start..start + shift].copy_from_slice(&length[..shift]);
    }
}
