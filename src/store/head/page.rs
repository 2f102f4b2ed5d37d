//! A page of floats that is bit-packed while it grows.
//!
//! Each sample after the first is two fields of fixed widths: how far its distance in time is off
//! the first such distance, and its step in value. A sample that does not fit has the page packed
//! anew, wider, or starts the next page if that is cheaper. A constant series that is scraped on time takes no bits at all. Reading starts at
//! the newest sample and goes back, so the last few minutes cost only their own samples.

use multiversion::multiversion;

use crate::codec::decimal::Scale;
use crate::codec::{add_up, load_word, mask, storable_width, unpack};
use crate::model::{Millis, Samples, TimeRange, is_stale_marker};
use crate::store::samples::note_starts;

const CAPACITY: usize = u8::MAX as usize;
/// Fields are read and written as 8-byte words.
const SLACK: usize = 8;
/// What another page costs a series. A stale marker or a reset would often add far more to the last.
const PAGE_BYTES: usize = 160;
/// Fewer samples are quicker to read one by one than in vectors.
const WORTH_VECTORS: usize = 48;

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
        let word = if self.0 == 0 { 0 } else { load_word(bits, position) };
        (word & self.mask()).wrapping_sub(self.bias()) as i64
    }
}

impl Page {
    pub fn len(&self) -> usize {
        self.count.into()
    }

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

    /// The bytes that a read from `time` on touches.
    #[inline]
    pub fn bits_from(&self, time: Millis) -> &[u8] {
        if self.is_empty() || self.last < time {
            return &[];
        }
        let [start, end] =
            [self.start_for(time) + 1, self.count.into()].map(|at| self.position(at));
        self.bits.get(start / 8..(end / 8 + SLACK).min(self.bits.len())).unwrap_or_default()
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
        let appended = self.scale.exact(value).and_then(|integer| self.append(gap, integer));
        appended.is_some() || self.repack(time, value)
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

    /// Does nothing, and says so, if the sample is better off in a page of its own.
    #[cold]
    fn repack(&mut self, time: Millis, value: f64) -> bool {
        let count = usize::from(self.count);
        // Beside a marker, every later value would take a whole word.
        if count == 1 && is_stale_marker(self.scale.float(self.value)) {
            return false;
        }
        let (mut times, mut values) = ([time; CAPACITY], [value; CAPACITY]);
        self.fill(0, &mut times[..count], bytemuck::cast_slice_mut(&mut values[..count]));
        self.scale.restore(bytemuck::cast_slice_mut(&mut values[..count]));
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
        let wider = (jitter.0 + step.0).saturating_sub(self.jitter.0 + self.step.0);
        if count * usize::from(wider) / 8 > PAGE_BYTES {
            return false;
        }
        (self.last, self.value, self.count) = (self.first, integers[0], 1);
        (self.jitter, self.step, self.scale) = (jitter, step, scale);
        (self.interval, self.bits) = (interval as u32, Box::default());
        for (gap, &integer) in gaps.zip(&integers[1..]) {
            let appended = self.append(gap as u32, integer);
            debug_assert!(appended.is_some(), "the fields were sized for these samples");
        }
        true
    }

    /// The index of a sample before which none is at or after `time`.
    #[inline]
    fn start_for(&self, time: Millis) -> usize {
        let shortest_gap = i64::from(self.interval).saturating_sub_unsigned(self.jitter.bias());
        if time <= self.first || shortest_gap <= 0 {
            return 0;
        }
        let later = ((self.last - time).0 / shortest_gap) as usize;
        (usize::from(self.count) - 1).saturating_sub(later)
    }

    /// Fills the slices with the times and the scaled values from a [start](Self::start_for) on.
    #[inline]
    fn fill(&self, from: usize, times: &mut [Millis], values: &mut [i64]) {
        let (jitter, step, interval) = (self.jitter, self.step, i64::from(self.interval));
        let (width, fields) = (usize::from(jitter.0 + step.0), values.len() - 1);
        let (mut time, mut value) = (self.last.0, self.value);
        if jitter.0 > 0 {
            (times[fields], values[fields]) = (self.last, value);
            let mut position = (from + fields) * width;
            for (own_time, own) in times[..fields].iter_mut().zip(&mut values[..fields]).rev() {
                position -= width;
                time -= interval + jitter.load(&self.bits, position);
                value = value.wrapping_sub(step.load(&self.bits, position + usize::from(jitter.0)));
                (*own_time, *own) = (Millis(time), value);
            }
            return;
        }
        line(times, time - interval * fields as i64, interval);
        // Every eighth field starts on a byte.
        let odd = if fields < WORTH_VECTORS { fields } else { from.next_multiple_of(8) - from };
        let (earlier, later) = values.split_at_mut(odd);
        if let [first, steps @ ..] = later {
            *first = value;
            if !steps.is_empty() {
                let bias = (step.bias() as i64).wrapping_neg();
                unpack(
                    self.bits.get((from + odd) * width / 8..).unwrap_or_default(),
                    width as u32,
                    steps,
                );
                value = value
                    .wrapping_sub(total(steps))
                    .wrapping_sub(bias.wrapping_mul(steps.len() as i64));
                add_up(steps, value, bias);
                *first = value;
            }
        }
        match width {
            0 => earlier.fill(value),
            _ => walk_back(&self.bits, step, (from + odd) * width, value, earlier),
        }
    }

    pub fn get(&self, time: Millis) -> Option<f64> {
        let from = self.span().contains(time).then(|| self.start_for(time))?;
        let (mut times, mut values) = ([time; CAPACITY], [0; CAPACITY]);
        let count = usize::from(self.count) - from;
        self.fill(from, &mut times[..count], &mut values[..count]);
        Some(self.scale.float(values[times[..count].binary_search(&time).ok()?]))
    }

    /// Appends the samples in `range`.
    pub fn read(&self, range: TimeRange, out: &mut Samples) {
        if !self.span().overlaps(range) {
            return;
        }
        let (from, known) = (self.start_for(range.first), out.times.len());
        out.times.resize(known + usize::from(self.count) - from, Millis::ZERO);
        out.values.resize(out.times.len(), 0.0);
        let (times, values) =
            (&mut out.times[known..], bytemuck::cast_slice_mut(&mut out.values[known..]));
        self.fill(from, times, values);
        let start = times.iter().take_while(|&&time| time < range.first).count();
        let end = match range.last < self.last {
            true => times.partition_point(|&time| time <= range.last),
            false => times.len(),
        };
        self.scale.restore(&mut values[start..end]);
        if start > 0 {
            times.copy_within(start..end, 0);
            values.copy_within(start..end, 0);
        }
        out.times.truncate(known + end - start);
        out.values.truncate(known + end - start);
        note_starts(out, known, self.start);
    }
}

/// Fills `values` with those before `value`, from the steps that end at the bit `position`.
#[multiversion(targets("x86_64+bmi2"))]
fn walk_back(bits: &[u8], step: Field, mut position: usize, mut value: i64, values: &mut [i64]) {
    let (mask, bias) = (step.mask(), step.bias());
    for own in values.iter_mut().rev() {
        position -= usize::from(step.0);
        value = value.wrapping_sub((load_word(bits, position) & mask).wrapping_sub(bias) as i64);
        *own = value;
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn total(steps: &[i64]) -> i64 {
    steps.iter().fold(0, |sum, step| sum.wrapping_add(*step))
}

#[multiversion(targets("x86_64+avx2"))]
fn line(times: &mut [Millis], mut time: i64, interval: i64) {
    for own in times {
        *own = Millis(time);
        time = time.wrapping_add(interval);
    }
}

/// The first scale from `least` on at which all `values` are exact.
fn scale_for(values: &[f64], least: Scale) -> Scale {
    let suits = |scale: &Scale| values.iter().rev().all(|&value| scale.exact(value).is_some());
    least.decimals_from().find(suits).unwrap_or(Scale::BITS)
}
