//! What a batch adds, in memory and as an entry of a WAL frame.

use std::borrow::Cow;
use std::hint::select_unpredictable;
use std::ops::Range;

use crate::codec::{Input, Malformed, Output, exemplars, histograms, load_word};
use crate::model::{Exemplar, Metadata, MetricKind, Millis};

#[derive(Clone, Copy, Debug)]
pub struct Record<V> {
    pub slot: u32,
    pub time: Millis,
    pub start: Millis,
    pub value: V,
}

#[derive(Debug, Default)]
pub struct Records {
    pub floats: Vec<Record<f64>>,
    /// Their values are ranges of `packed`.
    pub histograms: Vec<Record<Range<usize>>>,
    /// As [`histograms::put_alone`] writes them.
    pub packed: Vec<u8>,
    pub exemplars: Vec<(u32, Exemplar)>,
    pub metadata: Vec<(String, Metadata)>,
}

/// An entry of a frame.
pub enum Logged<'a> {
    /// An index of series, with their slots.
    Series(&'a [u8]),
    /// The same in format 1.
    OldSeries(&'a [u8]),
    /// Dealt into stripes, so that all of a series are in one.
    Records(Vec<Records>),
}

const OLD_SERIES: u8 = 1;
const RECORDS: u8 = 2;
const SERIES: u8 = 3;

/// The entry for an index, in pieces.
pub fn encode_series(segment: &[u8]) -> [Cow<'_, [u8]>; 2] {
    let mut prefix = vec![SERIES];
    prefix.put_unsigned(segment.len() as u64);
    [prefix.into(), segment.into()]
}

impl<'a> Logged<'a> {
    pub fn decode(input: &mut Input<'a>, stripes: usize) -> Result<Self, Malformed> {
        match input.byte()? {
            SERIES => input.sized().map(Self::Series),
            OLD_SERIES => input.sized().map(Self::OldSeries),
            RECORDS => Records::decode(input, stripes).map(Self::Records),
            _ => Err(Malformed),
        }
    }
}

/// Which fields of a record follow. A request has either many series with one time, or many evenly
/// spaced times of one series, so most records need few.
const NEW_SLOT: u8 = 1;
const NEW_INTERVAL: u8 = 2;
const NEW_START: u8 = 4;
/// In place of the slot, its change follows in one byte.
const NEAR_SLOT: u8 = 8;
/// The high flags say how many of a float's low bytes are zero and left out. For most, most are.
const ZERO_BYTES_SHIFT: u8 = 4;

/// What the record before had.
#[derive(Default)]
struct Previous {
    slot: u32,
    time: i64,
    interval: i64,
    start: i64,
}

impl Previous {
    #[inline]
    fn encode<V>(&mut self, record: &Record<V>, zero_bytes: u8, out: &mut Vec<u8>) {
        let &Record { slot, time: Millis(time), start: Millis(start), .. } = record;
        let interval = time.wrapping_sub(self.time);
        let change = slot.wrapping_sub(self.slot);
        let is_far = i8::try_from(change as i32).is_err();
        let is_near = !is_far & (change != 0);
        let flags = u8::from(is_far) * NEW_SLOT
            + u8::from(is_near) * NEAR_SLOT
            + u8::from(interval != self.interval) * NEW_INTERVAL
            + u8::from(start != self.start) * NEW_START
            + (zero_bytes << ZERO_BYTES_SHIFT);
        let field = select_unpredictable(is_far, slot, change);
        let length = 1 + 4 * usize::from(is_far) + usize::from(is_near);
        put_low_bytes(u64::from(field) << u8::BITS | u64::from(flags), length, out);
        if flags & NEW_INTERVAL != 0 {
            out.put_signed(interval.wrapping_sub(self.interval));
        }
        if flags & NEW_START != 0 {
            out.put_signed(start.wrapping_sub(self.start));
        }
        *self = Self { slot, time, interval, start };
    }

    #[inline]
    fn decode<'a, V>(
        &mut self,
        input: &mut Input<'a>,
        value: impl FnOnce(&mut Input<'a>, u8) -> Result<V, Malformed>,
    ) -> Result<Record<V>, Malformed> {
        let flags = input.byte()?;
        if flags & NEW_SLOT != 0 {
            self.slot = u32::from_le_bytes(input.array()?);
        } else if flags & NEAR_SLOT != 0 {
            self.slot = self.slot.wrapping_add_signed((input.byte()? as i8).into());
        }
        if flags & NEW_INTERVAL != 0 {
            self.interval = self.interval.wrapping_add(input.signed()?);
        }
        if flags & NEW_START != 0 {
            self.start = self.start.wrapping_add(input.signed()?);
        }
        self.time = self.time.wrapping_add(self.interval);
        let (time, start) = (Millis(self.time), Millis(self.start));
        Ok(Record { slot: self.slot, time, start, value: value(input, flags >> ZERO_BYTES_SHIFT)? })
    }
}

/// With no branch on the length.
#[inline]
fn put_low_bytes(word: u64, length: usize, out: &mut Vec<u8>) {
    let end = out.len() + length;
    out.extend_from_slice(&word.to_le_bytes());
    out.truncate(end);
}

#[inline]
fn take_float(input: &mut Input<'_>, zero_bytes: u8) -> Result<f64, Malformed> {
    let bits = load_word(input.0, 0).unbounded_shl(u8::BITS * u32::from(zero_bytes));
    input.take(size_of::<f64>().checked_sub(zero_bytes.into()).ok_or(Malformed)?)?;
    Ok(f64::from_bits(bits))
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.floats.len() + self.histograms.len() + self.exemplars.len() + self.metadata.len() == 0
    }

    /// The slot of each sample and exemplar.
    pub fn slots(&self) -> impl Iterator<Item = u32> {
        let floats = self.floats.iter().map(|record| record.slot);
        let histograms = self.histograms.iter().map(|record| record.slot);
        floats.chain(histograms).chain(self.exemplars.iter().map(|(slot, _)| *slot))
    }

    /// Lets `keep` change the slot of each sample and exemplar, or drop it.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut u32, Millis) -> bool) {
        self.floats.retain_mut(|record| keep(&mut record.slot, record.time));
        self.histograms.retain_mut(|record| keep(&mut record.slot, record.time));
        self.exemplars.retain_mut(|(slot, exemplar)| keep(slot, exemplar.time));
    }

    /// Appends its entry, unless it is empty.
    pub fn encode(&self, out: &mut Vec<u8>) {
        if self.is_empty() {
            return;
        }
        let mut previous = Previous::default();
        out.reserve(16 * (self.floats.len() + self.histograms.len()) + self.packed.len());
        out.push(RECORDS);
        out.put_unsigned(self.floats.len() as u64);
        for record in &self.floats {
            let bits = record.value.to_bits();
            let zero_bytes = bits.trailing_zeros() / u8::BITS;
            previous.encode(record, zero_bytes as u8, out);
            let length = size_of::<f64>() - zero_bytes as usize;
            put_low_bytes(bits.unbounded_shr(u8::BITS * zero_bytes), length, out);
        }
        out.put_unsigned(self.histograms.len() as u64);
        for record in &self.histograms {
            previous.encode(record, 0, out);
            out.put_sized(&self.packed[record.value.clone()]);
        }
        out.put_unsigned(self.exemplars.len() as u64);
        for (slot, exemplar) in &self.exemplars {
            out.put_unsigned((*slot).into());
            exemplars::encode(exemplar, out);
        }
        out.put_unsigned(self.metadata.len() as u64);
        for (family, Metadata { kind, help, unit }) in &self.metadata {
            out.push(*kind as u8);
            [family, help, unit].iter().for_each(|text| out.put_sized(text.as_bytes()));
        }
    }

    fn decode(input: &mut Input<'_>, stripes: usize) -> Result<Vec<Self>, Malformed> {
        let (floats, mut previous) = (input.count()?, Previous::default());
        let room = floats / stripes;
        let empty = |_| Self { floats: Vec::with_capacity(room + room / 4), ..Self::default() };
        let mut all = Vec::from_iter((0..stripes).map(empty));
        for _ in 0..floats {
            let record = previous.decode(input, take_float)?;
            all[stripe_of(record.slot, stripes)].floats.push(record);
        }
        for _ in 0..input.count()? {
            let Record { slot, time, start, value } =
                previous.decode(input, |input, _| input.sized())?;
            let Self { histograms, packed, .. } = &mut all[stripe_of(slot, stripes)];
            let known = packed.len();
            histograms::normalise(value, packed)?;
            histograms.push(Record { slot, time, start, value: known..packed.len() });
        }
        for _ in 0..input.count()? {
            let slot = input.number()?;
            all[stripe_of(slot, stripes)].exemplars.push((slot, exemplars::decode(input)?));
        }
        for _ in 0..input.count()? {
            let kind = MetricKind::from_number(input.byte()?.into()).ok_or(Malformed)?;
            let mut text = || input.text().map(str::to_owned);
            all[0].metadata.push((text()?, Metadata { kind, help: text()?, unit: text()? }));
        }
        Ok(all)
    }
}

/// Neighbouring slots share cache lines and come together, so they share a stripe.
#[inline]
fn stripe_of(slot: u32, stripes: usize) -> usize {
    const NEIGHBOURS: u32 = 64;
    let scattered = (slot / NEIGHBOURS).wrapping_mul(0x9e37_79b9);
    ((u64::from(scattered) * stripes as u64) >> u32::BITS) as usize
}
