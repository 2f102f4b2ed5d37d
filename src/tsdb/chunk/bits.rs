//! Reads the fields that chunks are made of, the highest bit first.

use super::HISTOGRAM_WIDTHS;
use crate::codec::Malformed;
use crate::model::Millis;

/// How many of the bits that [`Bits::peek`] gives are always the input's.
const PEEKED: u32 = 57;

/// Past the end it reads zeros, so that decoders need [`check`](Self::check) only once.
pub struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
    is_broken: bool,
}

/// A float that is written as the bits in which it differs from the one before.
#[derive(Clone, Copy)]
pub struct Xor {
    bits: u64,
    /// Of the last window of changed bits.
    width: u32,
    trailing: u32,
}

/// A chunk's start timestamps. They are written only from the first sample at which they change.
pub struct Starts {
    has_first: bool,
    changes_from: usize,
    start: i64,
    /// From the start to the time of the sample before.
    age: i64,
    previous_time: i64,
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, is_broken: false }
    }

    pub fn check(&self) -> Result<(), Malformed> {
        if self.is_broken || self.position > 8 * self.bytes.len() { Err(Malformed) } else { Ok(()) }
    }

    /// A number of things of which each takes a bit at least, so it is safe to allocate for them.
    pub fn count(&mut self) -> Result<usize, Malformed> {
        let count = self.unsigned(HISTOGRAM_WIDTHS);
        self.room_for(count)
    }

    pub fn room_for(&self, count: u64) -> Result<usize, Malformed> {
        let left = (8 * self.bytes.len()).saturating_sub(self.position);
        usize::try_from(count).ok().filter(|count| *count <= left).ok_or(Malformed)
    }

    #[inline(always)]
    fn peek(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = rest
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
        u64::from_be_bytes(word) << (self.position % 8)
    }

    /// `width` is from 1 to 64.
    #[inline(always)]
    pub fn take(&mut self, mut width: u32) -> u64 {
        let mut high = 0;
        if width > PEEKED {
            width -= 32;
            high = self.peek() >> 32 << width;
            self.position += 32;
        }
        let low = self.peek() >> (u64::BITS - width);
        self.position += width as usize;
        high | low
    }

    /// Counts one bits up to a zero, which is skipped, or up to `most`.
    #[inline(always)]
    pub fn ones(&mut self, most: usize) -> usize {
        let ones = self.peek().leading_ones() as usize;
        self.position += most.min(ones + 1);
        most.min(ones)
    }

    pub fn unsigned(&mut self, widths: &[u32]) -> u64 {
        self.ones(widths.len()).checked_sub(1).map_or(0, |step| self.take(widths[step]))
    }

    /// A width holds one more positive number than negative ones.
    #[inline(always)]
    pub fn signed(&mut self, widths: &[u32]) -> i64 {
        let Some(step) = self.ones(widths.len()).checked_sub(1) else { return 0 };
        let (value, spare) = (self.take(widths[step]), u64::BITS - widths[step]);
        ((value.wrapping_sub(1) << spare) as i64 >> spare).wrapping_add(1)
    }

    /// Seven bits a byte, the lowest first, wherever the bytes begin.
    pub fn uvarint(&mut self) -> u64 {
        let mut value = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.take(8);
            value |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return value;
            }
        }
        self.is_broken = true;
        0
    }

    pub fn varint(&mut self) -> i64 {
        let zigzag = self.uvarint();
        (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
    }

    pub fn float(&mut self) -> f64 {
        f64::from_bits(self.take(64))
    }
}

impl Xor {
    pub fn of(value: f64) -> Self {
        Self { bits: value.to_bits(), width: u64::BITS, trailing: 0 }
    }

    #[inline(always)]
    pub fn value(&self) -> f64 {
        f64::from_bits(self.bits)
    }

    #[inline(always)]
    pub fn next(&mut self, bits: &mut Bits<'_>) -> f64 {
        match bits.ones(2) {
            0 => self.value(),
            ones => self.change(bits, ones == 2),
        }
    }

    #[inline(always)]
    pub fn change(&mut self, bits: &mut Bits<'_>, has_new_window: bool) -> f64 {
        if has_new_window {
            let window = bits.take(11) as u32;
            // A width of 64 is written as 0.
            let (leading, width) = (window >> 6, (window.wrapping_sub(1) & 63) + 1);
            bits.is_broken |= leading + width > u64::BITS;
            (self.width, self.trailing) = (width, u64::BITS.saturating_sub(leading + width));
        }
        self.bits ^= bits.take(self.width) << self.trailing;
        self.value()
    }
}

impl Starts {
    pub fn new(header: u8) -> Self {
        let (has_first, changes_from) = (header >= 0x80, usize::from(header & 0x7f));
        Self { has_first, changes_from, start: 0, age: 0, previous_time: 0 }
    }

    /// Reads what follows the sample with this index and time.
    #[inline]
    pub fn next(&mut self, bits: &mut Bits<'_>, index: usize, time: i64) -> Millis {
        if index == 0 && self.has_first {
            self.start = time.wrapping_sub(bits.varint());
        } else if (1..=index).contains(&self.changes_from) {
            self.age = self.age.wrapping_add(bits.signed(HISTOGRAM_WIDTHS));
            self.start = self.previous_time.wrapping_sub(self.age);
        }
        self.previous_time = time;
        Millis(self.start)
    }
}

/// An integer that is written as the change of its change.
#[derive(Clone, Copy)]
pub struct Trend {
    pub value: i64,
    pub step: i64,
}

impl Trend {
    pub fn of(value: i64) -> Self {
        Self { value, step: 0 }
    }

    #[inline(always)]
    pub fn advance(&mut self, change_of_step: i64) -> i64 {
        self.step = self.step.wrapping_add(change_of_step);
        self.value = self.value.wrapping_add(self.step);
        self.value
    }
}
