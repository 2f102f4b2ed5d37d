//! Encodes samples in the forms that every Prometheus 3 reads, which have no start timestamps.

use std::io;

use bitstream_io::{BigEndian, BitWrite, BitWriter};
use integer_encoding::VarInt;

use super::bits::Trend;
use super::{FLOAT_HISTOGRAM, GAUGE, HISTOGRAM, HISTOGRAM_WIDTHS, TIME_WIDTHS, XOR};
use crate::ingest::{messages, spans};
use crate::model::histogram::ResetHint;
use crate::model::{Histogram, HistogramSample, Millis, Samples};

/// As in Prometheus's own. A reader decodes a chunk from its start.
const CHUNK_SAMPLES: usize = 120;

pub struct Encoded {
    pub first: Millis,
    pub last: Millis,
    /// Prometheus's number for it.
    pub encoding: u8,
    pub data: Vec<u8>,
}

/// How histograms that were sent with integer counts are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Counts {
    AsSent,
    /// As PromQL takes them anyway.
    AsFloats,
}

/// The chunks of one series, by rising time.
pub fn encode(samples: &Samples, counts: Counts) -> io::Result<Vec<Encoded>> {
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
        chunks.push(histogram_chunk(&histograms[..count], counts)?);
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
        && next.integer == before.integer
        && is_gauge(next) == is_gauge(before)
        && (is_gauge(next) || next.reset_hint != ResetHint::Reset && !next.has_fallen_from(before))
}

fn xor_chunk(times: &[Millis], values: &[f64]) -> io::Result<Encoded> {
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

fn histogram_chunk(samples: &[HistogramSample], counts: Counts) -> io::Result<Encoded> {
    let (mut bits, first) = (Bits::counting(samples.len())?, &samples[0]);
    bits.layout(&first.value)?;
    bits.signed(first.time.0, HISTOGRAM_WIDTHS)?;
    let encoding = match first.value.integer && counts == Counts::AsSent {
        true => integer_columns(&mut bits, samples).map(|()| HISTOGRAM)?,
        false => float_columns(&mut bits, samples).map(|()| FLOAT_HISTOGRAM)?,
    };
    bits.finish(encoding, first.time, samples[samples.len() - 1].time)
}

fn float_columns(bits: &mut Bits, samples: &[HistogramSample]) -> io::Result<()> {
    /// In the order in which a chunk has them.
    fn figures(histogram: &Histogram) -> impl Iterator<Item = f64> {
        let buckets = histogram.positive.iter().chain(&histogram.negative).map(|own| own.count);
        [histogram.count, histogram.zero_count, histogram.sum].into_iter().chain(buckets)
    }
    let mut previous: Vec<_> =
        figures(&samples[0].value).map(|own| bits.first(own)).collect::<Result<_, _>>()?;
    let mut time = Trend { value: samples[0].time.0, step: 0 };
    for sample in &samples[1..] {
        bits.trend(&mut time, sample.time.0)?;
        let mut columns = previous.iter_mut().zip(figures(&sample.value));
        columns.try_for_each(|(own, next)| bits.next(own, next))?;
    }
    Ok(())
}

fn integer_columns(bits: &mut Bits, samples: &[HistogramSample]) -> io::Result<()> {
    /// The time, the count and the zero count, which precede the sum, and the buckets' deltas.
    fn figures(sample: &HistogramSample) -> Vec<i64> {
        let (sent, own) = (messages::Histogram::from(sample), &sample.value);
        let totals = vec![sample.time.0, own.count as u64 as i64, own.zero_count as u64 as i64];
        [totals, sent.positive_deltas, sent.negative_deltas].concat()
    }
    let first = figures(&samples[0]);
    first[1..3].iter().try_for_each(|&total| bits.count(total as usize))?;
    let mut sum = bits.first(samples[0].value.sum)?;
    first[3..].iter().try_for_each(|&delta| bits.signed(delta, HISTOGRAM_WIDTHS))?;
    let mut previous = Vec::from_iter(first.into_iter().map(|value| Trend { value, step: 0 }));
    for sample in &samples[1..] {
        let mut columns = previous.iter_mut().zip(figures(sample));
        columns.by_ref().take(3).try_for_each(|(own, next)| bits.trend(own, next))?;
        bits.next(&mut sum, sample.value.sum)?;
        columns.try_for_each(|(own, next)| bits.trend(own, next))?;
    }
    Ok(())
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

    fn finish(mut self, encoding: u8, first: Millis, last: Millis) -> io::Result<Encoded> {
        self.0.byte_align()?;
        Ok(Encoded { first, last, encoding, data: self.0.into_writer() })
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

    fn trend(&mut self, column: &mut Trend, value: i64) -> io::Result<()> {
        let change_of_step = value.wrapping_sub(column.value).wrapping_sub(column.step);
        column.advance(change_of_step);
        self.signed(change_of_step, HISTOGRAM_WIDTHS)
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
            ResetHint::Gauge => GAUGE.into(),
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
        let [chunk] =
            &encode(&Samples { times, values, ..Samples::default() }, Counts::AsSent).unwrap()[..]
        else {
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
        assert_eq!((chunk.first, chunk.last, chunk.encoding), (Millis(1), Millis(6), XOR));
    }
}
