//! One gzip stream from portions that are compressed side by side.
//!
//! Each portion is deflated alone and ends on a byte boundary, so the portions can be joined. Joining
//! whole gzip members would be simpler, but browsers and curl stop after the first.

use std::io::{self, Write};

use flate2::Compression;
use flate2::Crc;
use flate2::write::{DeflateEncoder, GzEncoder};

/// Deflate, with no name and no time (RFC 1952).
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last (RFC 1951).
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Higher levels take longer than sending what they save.
const LEVEL: Compression = Compression::fast();

pub fn whole(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::with_capacity(text.len() / 2), LEVEL);
    encoder.write_all(text)?;
    encoder.finish()
}

/// What the end of a stream says about its text.
#[derive(Default)]
pub struct Checksum {
    crc: Crc,
    length: u32,
}

impl Checksum {
    pub fn append(&mut self, next: &Self) {
        self.crc.combine(&next.crc);
        self.length = self.length.wrapping_add(next.length);
    }

    /// Ends the stream.
    pub fn finish(self, out: &mut Vec<u8>) {
        out.extend(LAST_BLOCK);
        out.extend(self.crc.sum().to_le_bytes());
        out.extend(self.length.to_le_bytes());
    }
}

pub fn portion(text: &[u8], is_first: bool) -> io::Result<(Vec<u8>, Checksum)> {
    let mut out = Vec::with_capacity(text.len() / 2);
    if is_first {
        out.extend(HEADER);
    }
    let mut encoder = DeflateEncoder::new(out, LEVEL);
    encoder.write_all(text)?;
    let mut crc = Crc::new();
    crc.update(text);
    Ok((encoder.flush_finish()?, Checksum { crc, length: text.len() as u32 }))
}
