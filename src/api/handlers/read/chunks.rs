//! Samples in the chunk encodings of Prometheus's `tsdb/docs/format/chunks.md`.
//!
//! Floats become XOR chunks. All histograms become float histogram chunks, which is what they are
//! held as here, and what PromQL makes of them there.

use std::io;

use bitstream_io::{BigEndian, BitWrite, BitWriter};
use integer_encoding::VarInt;

use crate::ingest::messages::read::Chunk;
use crate::ingest::spans;
use crate::model::histogram::ResetHint;
use crate::model::{Histogram, HistogramSample, Millis, Samples};

const XOR: i32 = 1;
const FLOAT_HISTOGRAM: i32 = 3;
/// As in Prometheus's own. A reader decodes a chunk from its start.
const CHUNK_SAMPLES: usize = 120;

/// A variable-length integer is up to as many one bits as there are widths here, a zero if it was
/// fewer, and then the value in the width that the ones have counted to.
const TIME_WIDTHS: &[u32] = &[14, 17, 20, 64];
const HISTOGRAM_WIDTHS: &[u32] = &[3, 6, 9, 12, 18, 25, 56, 64];

/// The chunks of one series, by rising time.
pub fn encode(samples: &Samples) -> io::Result<Vec<Chunk>> {
    let (mut times, mut values) = (&samples.times[..], &samples.values[..]);
    let (mut histograms, mut chunks) = (&samples.histograms[..], Vec::new());
    while !times.is_empty() || !histograms.is_empty() {
        let is_earlier = |time: &&Millis| histograms.first().is_none_or(|next| **time <= next.time);
        let floats = times.iter().take(CHUNK_SAMPLES).take_while(is_earlier).count();
        if floats > 0 {
            chunks.push(xor_chunk(&times[..floats], &values[..floats])?);
            (times, values) = (&times[floats..], &values[floats..]);
            continue;
        }
        let goes_on = |pair: &&[HistogramSample]| {
            times.first().is_none_or(|&float| pair[1].time < float)
                && can_follow(&pair[0].value, &pair[1].value)
        };
        let count = 1 + histograms.windows(2).take(CHUNK_SAMPLES - 1).take_while(goes_on).count();
        chunks.push(histogram_chunk(&histograms[..count])?);
        histograms = &histograms[count..];
    }
    Ok(chunks)
}

/// A chunk has one layout, and its reader takes it to hold no reset.
fn can_follow(before: &Histogram, next: &Histogram) -> bool {
    let is_gauge = |histogram: &Histogram| histogram.reset_hint == ResetHint::Gauge;
    !before.is_stale()
        && !next.is_stale()
        && next.has_buckets_of(before)
        && is_gauge(next) == is_gauge(before)
        && (is_gauge(next) || next.reset_hint != ResetHint::Reset && !next.has_fallen_from(before))
}

fn xor_chunk(times: &[Millis], values: &[f64]) -> io::Result<Chunk> {
    let mut bits = Bits::counting(times.len())?;
    bits.0.write_bytes(&times[0].0.encode_var_vec())?;
    let (mut previous, mut gap) = (bits.first(values[0])?, None::<i64>);
    for (pair, &value) in times.windows(2).zip(&values[1..]) {
        let own = pair[1].0.wrapping_sub(pair[0].0);
        match gap.replace(own) {
            None => bits.0.write_bytes(&(own as u64).encode_var_vec())?,
            Some(gap) => bits.signed(own.wrapping_sub(gap), TIME_WIDTHS)?,
        }
        bits.next(&mut previous, value)?;
    }
    bits.finish(XOR, times[0], times[times.len() - 1])
}

fn histogram_chunk(samples: &[HistogramSample]) -> io::Result<Chunk> {
    /// In the order in which a chunk has them.
    fn figures(histogram: &Histogram) -> impl Iterator<Item = f64> {
        let buckets = histogram.positive.iter().chain(&histogram.negative).map(|own| own.count);
        [histogram.count, histogram.zero_count, histogram.sum].into_iter().chain(buckets)
    }
    let (mut bits, first) = (Bits::counting(samples.len())?, &samples[0]);
    bits.layout(&first.value)?;
    bits.signed(first.time.0, HISTOGRAM_WIDTHS)?;
    let mut previous =
        figures(&first.value).map(|own| bits.first(own)).collect::<Result<Vec<_>, _>>()?;
    let mut gap = 0;
    for pair in samples.windows(2) {
        let own = pair[1].time.0.wrapping_sub(pair[0].time.0);
        bits.signed(own.wrapping_sub(std::mem::replace(&mut gap, own)), HISTOGRAM_WIDTHS)?;
        previous
            .iter_mut()
            .zip(figures(&pair[1].value))
            .try_for_each(|(own, next)| bits.next(own, next))?;
    }
    bits.finish(FLOAT_HISTOGRAM, first.time, samples[samples.len() - 1].time)
}

struct Bits(BitWriter<Vec<u8>, BigEndian>);

/// The last float of a column, and the zeros before and after the last window of changed bits.
struct Previous {
    bits: u64,
    window: Option<(u32, u32)>,
}

impl Bits {
    fn counting(samples: usize) -> io::Result<Self> {
        let mut bits = Self(BitWriter::new(Vec::new()));
        bits.low(16, samples as u64).map(|()| bits)
    }

    fn finish(mut self, encoding: i32, first: Millis, last: Millis) -> io::Result<Chunk> {
        self.0.byte_align()?;
        Ok(Chunk { first: first.0, last: last.0, encoding, data: self.0.into_writer() })
    }

    fn low(&mut self, width: u32, value: u64) -> io::Result<()> {
        self.0.write_var(width, value & (u64::MAX >> (u64::BITS - width)))
    }

    fn integer(
        &mut self,
        value: u64,
        widths: &[u32],
        fits: impl Fn(u32) -> bool,
    ) -> io::Result<()> {
        if value == 0 {
            return self.0.write_bit(false);
        }
        let step = widths.iter().position(|&width| width == u64::BITS || fits(width)).unwrap_or(0);
        self.low(step as u32 + 1, u64::MAX)?;
        if step + 1 < widths.len() {
            self.0.write_bit(false)?;
        }
        self.low(widths[step], value)
    }

    /// A width holds one more positive number than negative ones.
    fn signed(&mut self, value: i64, widths: &[u32]) -> io::Result<()> {
        let fits = |width: u32| (1 - (1 << (width - 1))..=1 << (width - 1)).contains(&value);
        self.integer(value as u64, widths, fits)
    }

    fn count(&mut self, count: usize) -> io::Result<()> {
        self.integer(count as u64, HISTOGRAM_WIDTHS, |width| count as u64 >> width == 0)
    }

    fn first(&mut self, value: f64) -> io::Result<Previous> {
        self.low(64, value.to_bits()).map(|()| Previous { bits: value.to_bits(), window: None })
    }

    fn next(&mut self, previous: &mut Previous, value: f64) -> io::Result<()> {
        let changed = std::mem::replace(&mut previous.bits, value.to_bits()) ^ value.to_bits();
        self.0.write_bit(changed != 0)?;
        if changed == 0 {
            return Ok(());
        }
        let own = (changed.leading_zeros().min(31), changed.trailing_zeros());
        let reused = previous.window.filter(|(before, after)| *before <= own.0 && *after <= own.1);
        let (before, after) = *previous.window.insert(reused.unwrap_or(own));
        let width = u64::BITS - before - after;
        self.0.write_bit(reused.is_none())?;
        if reused.is_none() {
            self.low(5, before.into())?;
            // A width of 64 is written as 0.
            self.low(6, width.into())?;
        }
        self.low(width, changed >> after)
    }

    fn layout(&mut self, histogram: &Histogram) -> io::Result<()> {
        let hint = match histogram.reset_hint {
            ResetHint::Unknown | ResetHint::NoReset => 0b0000_0000,
            ResetHint::Reset => 0b1000_0000,
            ResetHint::Gauge => 0b1100_0000,
        };
        self.low(8, hint)?;
        // The threshold and the bounds have short forms too, which no reader needs.
        self.low(8, 0xff)?;
        self.first(histogram.zero_threshold)?;
        self.signed(histogram.schema.into(), HISTOGRAM_WIDTHS)?;
        for spans in [&histogram.positive, &histogram.negative].map(|side| spans(side)) {
            self.count(spans.len())?;
            for span in spans {
                self.count(span.length as usize)?;
                self.signed(span.offset.into(), HISTOGRAM_WIDTHS)?;
            }
        }
        if histogram.is_custom() {
            let bounds = histogram.custom_bounds.as_deref().unwrap_or_default();
            self.count(bounds.len())?;
            for &bound in bounds {
                self.0.write_bit(false)?;
                self.first(bound)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `compat shards` has a real Prometheus decode both encodings.
    #[test]
    fn floats_are_laid_out_as_the_format_says() {
        let (times, values) = ([1, 3, 5, 6].map(Millis).to_vec(), vec![2.0, 2.0, 3.0, 2.0]);
        let [chunk] = &encode(&Samples { times, values, ..Samples::default() }).unwrap()[..] else {
            panic!()
        };
        let expected = [
            "00000000 00000100",
            "00000010",
            &format!("{:064b}", 2.0_f64.to_bits()),
            "00000010 0",
            // The same gap; bit 51 changes, after 12 zeros.
            "0 1 1 01100 000001 1",
            // A gap shorter by one; the same bit changes back.
            "10 11111111111111 1 0 1",
            "00000",
        ];
        let written: String = chunk.data.iter().map(|byte| format!("{byte:08b}")).collect();
        assert_eq!(written, expected.concat().replace(' ', ""));
        assert_eq!((chunk.first, chunk.last, chunk.encoding), (1, 6, XOR));
    }
}
