//! A run of one series' samples, in each of the encodings of `chunks.md`.

mod bits;
mod encode;
mod floats;
mod histograms;

pub use encode::{Counts, Encoded, encode};

use self::bits::{Bits, Starts};
use crate::codec::{Input, Malformed};
use crate::ingest::Points;

const XOR: u8 = 1;
const HISTOGRAM: u8 = 2;
const FLOAT_HISTOGRAM: u8 = 3;
/// These three have start timestamps too.
const XOR2: u8 = 4;
const HISTOGRAM_ST: u8 = 5;
const FLOAT_HISTOGRAM_ST: u8 = 6;

/// A variable-length integer is up to as many one bits as there are widths here, a zero if it was
/// fewer, and then the value in the width that the ones have counted to.
const TIME_WIDTHS: &[u32] = &[14, 17, 20, 64];
const HISTOGRAM_WIDTHS: &[u32] = &[3, 6, 9, 12, 18, 25, 56, 64];

/// Of a histogram chunk's two bits that tell of counter resets.
const GAUGE: u8 = 0b1100_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadChunk {
    #[error("has the unknown encoding {0}")]
    Encoding(u8),
    #[error("is damaged")]
    Damaged,
}

impl From<Malformed> for BadChunk {
    fn from(_: Malformed) -> Self {
        Self::Damaged
    }
}

/// Appends a chunk's samples, or none of them.
pub fn decode(encoding: u8, data: &[u8], out: &mut Points) -> Result<(), BadChunk> {
    let (floats, histograms) = (out.floats.len(), out.histograms.len());
    append(encoding, Input(data), out).inspect_err(|_| {
        out.floats.truncate(floats);
        out.histograms.truncate(histograms);
    })
}

fn append(encoding: u8, mut data: Input<'_>, out: &mut Points) -> Result<(), BadChunk> {
    let [high, low] = data.array()?;
    let (flags, starts, high) = match encoding {
        XOR => (0, 0, high),
        XOR2 => (0, data.byte()?, high),
        HISTOGRAM | FLOAT_HISTOGRAM => (data.byte()?, 0, high),
        HISTOGRAM_ST | FLOAT_HISTOGRAM_ST => (high, data.byte()?, high & !GAUGE),
        other => return Err(BadChunk::Encoding(other)),
    };
    let count = usize::from(u16::from_be_bytes([high, low]));
    let (mut bits, starts) = (Bits::new(data.0), Starts::new(starts));
    match encoding {
        _ if count == 0 => {}
        XOR => floats::xor(&mut bits, count, &mut out.floats),
        XOR2 => floats::xor2(&mut bits, count, starts, &mut out.floats),
        _ => {
            let integer = matches!(encoding, HISTOGRAM | HISTOGRAM_ST);
            histograms::decode(&mut bits, count, integer, flags & GAUGE == GAUGE, starts, out)?;
        }
    }
    Ok(bits.check()?)
}
