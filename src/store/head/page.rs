//! A page of floats that is bit-packed while it grows.
//!
//! Each sample after the first is two fields of fixed widths: how far its distance in time is off
//! the first such distance, and its step in value. A sample that does not fit has the page packed
//! anew, wider. A constant series that is scraped on time takes no bits at all. Reading starts at
//! the newest sample and goes back, so the last few minutes cost only their own samples.

use crate::model::{Millis, Samples, TimeRange};
use crate::store::codec::decimal::Scale;
use crate::store::codec::{load_word, mask, storable_width};
use crate::store::samples::note_starts;

const CAPACITY: usize = u8::MAX as usize;
/// Fields are read and written as 8-byte words.
const SLACK: usize = 8;

#[derive(Debug, Default)]
pub struct Page {
    first: Millis,
    last: Millis,
    /// The newest value, scaled.
    value: i64,
    /// The start timestamp of every sample.
    start: Millis,
    bits: Box<[u8]>,
    interval: u32,
    count: u8,
    jitter: Field,
    step: Field,
    scale: Scale,
}

/// A signed number of this many bits, stored with a bias.
#[derive(Clone, Copy, Debug, Default)]
struct Field(u8);

impl Field {
    /// Holds `values` with a bit to spare, which saves most repacking.
    fn around(values: impl Iterator<Item = i64>) -> Self {
        let any = values.fold(0, |any, value| any | (value << 1 ^ value >> 63));
        let bits = u64::BITS - any.leading_zeros();
        Self(storable_width(bits + u32::from(bits > 0)) as u8)
    }

    #[inline]
    fn mask(self) -> u64 {
        mask(self.0.into())
    }

    #[inline]
    fn bias(self) -> u64 {
        self.mask().div_ceil(2)
    }

    #[inline]
    fn encode(self, value: i64) -> Option<u64> {
        Some((value as u64).wrapping_add(self.bias())).filter(|&biased| biased <= self.mask())
    }

    #[inline]
    fn load(self, bits: &[u8], position: usize) -> i64 {
        (load_word(bits, position) & self.mask()).wrapping_sub(self.bias()) as i64
    }
}

impl Page {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn span(&self) -> TimeRange {
        if self.is_empty() { TimeRange::EMPTY } else { TimeRange::new(self.first, self.last) }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bits.len()
    }

    /// Where the next sample will be written, and the newest are read.
    #[inline]
    pub fn tail(&self) -> *const u8 {
        self.bits.as_ptr().wrapping_add(self.position(self.count.max(1).into()) / 8)
    }

    /// The bit at which the fields of the sample at `index` start.
    #[inline]
    fn position(&self, index: usize) -> usize {
        (index - 1) * usize::from(self.jitter.0 + self.step.0)
    }

    /// Adds a sample that is newer than all others, unless it needs a page of its own.
    #[inline]
    pub fn push(&mut self, time: Millis, start: Millis, value: f64) -> bool {
        if self.is_empty() {
            self.begin(time, start, value);
            return true;
        }
        let Ok(gap) = u32::try_from((time - self.last).0) else { return false };
        if usize::from(self.count) == CAPACITY || start != self.start {
            return false;
        }
        if self.scale.exact(value).and_then(|integer| self.append(gap, integer)).is_none() {
            self.repack(time, value);
        }
        true
    }

    fn begin(&mut self, time: Millis, start: Millis, value: f64) {
        let scale = scale_for(&[value], Scale::default());
        let value = scale.round(value).unwrap_or_default();
        *self = Self { first: time, last: time, value, start, count: 1, scale, ..Self::default() };
    }

    /// Does nothing if the fields are too narrow.
    #[inline]
    fn append(&mut self, gap: u32, value: i64) -> Option<()> {
        let jitter = self.jitter.encode(i64::from(gap) - i64::from(self.interval))?;
        let step = self.step.encode(value.wrapping_sub(self.value))?;
        if jitter | step != 0 {
            let position = self.position(self.count.into());
            let step_position = position + usize::from(self.jitter.0);
            if step_position / 8 + SLACK > self.bits.len() {
                self.grow(step_position / 8 + SLACK);
            }
            self.store(position, jitter);
            self.store(step_position, step);
        }
        (self.last, self.value) = (self.last + Millis(gap.into()), value);
        self.count += 1;
        Some(())
    }

    #[inline]
    fn store(&mut self, position: usize, field: u64) {
        let bytes = &mut self.bits[position / 8..][..SLACK];
        let word = u64::from(bytes[0]) | field << (position % 8);
        bytes.copy_from_slice(&word.to_le_bytes());
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        let full = self.position(CAPACITY) / 8 + SLACK;
        let mut bits = vec![0; (needed + needed / 2).next_multiple_of(32).min(full)];
        bits[..self.bits.len()].copy_from_slice(&self.bits);
        self.bits = bits.into();
    }

    #[cold]
    fn repack(&mut self, time: Millis, value: f64) {
        let count = usize::from(self.count);
        let (mut times, mut values) = ([time; CAPACITY], [value; CAPACITY]);
        self.fill(self.newest(), &mut times[..count], &mut values[..count]);
        let scale = scale_for(&values[..=count], self.scale);
        let integers: &mut [i64] = bytemuck::cast_slice_mut(&mut values[..=count]);
        for bits in integers.iter_mut() {
            *bits = scale.round(f64::from_bits(*bits as u64)).unwrap_or_default();
        }
        let gaps = times[..=count].windows(2).map(|pair| (pair[1] - pair[0]).0);
        let interval = (times[1] - times[0]).0;
        let mut jitter = Field::around(gaps.clone().map(|gap| gap - interval));
        let step = Field::around(integers.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])));
        if u32::from(step.0) == u64::BITS {
            // A whole word must start on a byte.
            jitter.0 = jitter.0.next_multiple_of(8);
        }
        (self.last, self.value, self.count) = (self.first, integers[0], 1);
        (self.jitter, self.step, self.scale) = (jitter, step, scale);
        (self.interval, self.bits) = (interval as u32, Box::default());
        for (gap, &integer) in gaps.zip(&integers[1..]) {
            let appended = self.append(gap as u32, integer);
            debug_assert!(appended.is_some(), "the fields were sized for these samples");
        }
    }

    fn newest(&self) -> Place {
        Place { index: usize::from(self.count) - 1, time: self.last.0, value: self.value }
    }

    #[inline]
    fn before(&self, place: Place) -> Place {
        let position = self.position(place.index);
        let gap = i64::from(self.interval) + self.jitter.load(&self.bits, position);
        let step = self.step.load(&self.bits, position + usize::from(self.jitter.0));
        Place {
            index: place.index - 1,
            time: place.time - gap,
            value: place.value.wrapping_sub(step),
        }
    }

    /// The newest sample at or before `time`, which must not be before the first.
    #[inline]
    fn seek(&self, mut place: Place, time: Millis) -> Place {
        while place.time > time.0 {
            place = self.before(place);
        }
        place
    }

    /// Fills the slices, which are equally long, with the samples that end at `place`.
    fn fill(&self, mut place: Place, times: &mut [Millis], values: &mut [f64]) {
        let integers: &mut [i64] = bytemuck::cast_slice_mut(values);
        for (time, integer) in times.iter_mut().zip(integers.iter_mut()).rev() {
            (*time, *integer) = (Millis(place.time), place.value);
            if place.index > 0 {
                place = self.before(place);
            }
        }
        self.scale.restore(integers);
    }

    pub fn get(&self, time: Millis) -> Option<f64> {
        let place = self.span().contains(time).then(|| self.seek(self.newest(), time))?;
        (place.time == time.0).then(|| self.scale.float(place.value))
    }

    /// Appends the samples in `range`.
    pub fn read(&self, range: TimeRange, out: &mut Samples) {
        if !self.span().overlaps(range) {
            return;
        }
        let end = self.seek(self.newest(), range.last);
        let count = match range.first <= self.first {
            true => end.index + 1,
            false => end.index - self.seek(end, range.first - Millis(1)).index,
        };
        let known = out.times.len();
        out.times.resize(known + count, Millis::ZERO);
        out.values.resize(known + count, 0.0);
        self.fill(end, &mut out.times[known..], &mut out.values[known..]);
        note_starts(out, known, self.start);
    }
}

/// A sample in a page.
#[derive(Clone, Copy)]
struct Place {
    index: usize,
    time: i64,
    value: i64,
}

/// The first scale from `least` on at which all `values` are exact.
fn scale_for(values: &[f64], least: Scale) -> Scale {
    let suits = |scale: &Scale| values.iter().rev().all(|&value| scale.exact(value).is_some());
    least.decimals_from().find(suits).unwrap_or(Scale::BITS)
}
