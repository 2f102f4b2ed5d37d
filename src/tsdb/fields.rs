//! The fields of Prometheus's files that ours do not have: big-endian numbers and CRC-32C.

use crate::codec::{Input, Malformed};
use crate::ingest::{FloatSample, Points, messages};
use crate::model::{Histogram, HistogramSample, Millis, STALE_MARKER, is_stale_marker};

pub trait Fields<'a> {
    fn be32(&mut self) -> Result<u32, Malformed>;

    fn be64(&mut self) -> Result<u64, Malformed>;

    fn be_float(&mut self) -> Result<f64, Malformed> {
        self.be64().map(f64::from_bits)
    }

    /// So many bytes, if the checksum that follows is theirs.
    fn checked(&mut self, length: usize) -> Result<Input<'a>, Malformed>;

    /// A length of four bytes, that many bytes, and their checksum.
    fn section(&mut self) -> Result<Input<'a>, Malformed> {
        let length = self.be32()?;
        self.checked(length as usize)
    }
}

impl<'a> Fields<'a> for Input<'a> {
    fn be32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    fn be64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    fn checked(&mut self, length: usize) -> Result<Input<'a>, Malformed> {
        let bytes = self.take(length)?;
        if self.array()? == checksum(bytes) { Ok(Input(bytes)) } else { Err(Malformed) }
    }
}

pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_be_bytes()
}

/// The rest of `bytes` from `offset` on.
pub fn from(bytes: &[u8], offset: u64) -> Result<Input<'_>, Malformed> {
    usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).map(Input).ok_or(Malformed)
}

/// Chunks and the WAL lay a histogram's buckets out as remote write does. A stale one, which has
/// none, becomes a stale float.
pub fn push_histogram(sent: &messages::Histogram, out: &mut Points) -> Result<(), Malformed> {
    let (time, start) = (Millis(sent.timestamp), Millis(sent.start_timestamp));
    if is_stale_marker(sent.sum) {
        out.floats.push(FloatSample { time, start, value: STALE_MARKER });
    } else {
        let value = Histogram::try_from(sent).map_err(|_| Malformed)?;
        out.histograms.push(HistogramSample { time, start, value });
    }
    Ok(())
}
