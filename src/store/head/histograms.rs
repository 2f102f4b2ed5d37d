//! The native histograms of one series, in pages of packed rows.
//!
//! The open page ends in a copy of its newest histogram, from which the next row is made. So an
//! append touches a few neighbouring cache lines, and builds no histogram.

use smallvec::SmallVec;

use crate::codec::histograms::rows;
use crate::codec::{Input, Malformed, Output};
use crate::model::{HistogramSample, Millis, TimeRange};
use crate::store::prefetch::prefetch_all;

/// A page is read from its start, and its first row takes as much as five others.
const PAGE_SAMPLES: u8 = 32;

#[derive(Debug, Default)]
pub struct Histograms {
    /// By rising time, each with that of its last sample.
    full: Vec<(Millis, Box<[u8]>)>,
    open: Vec<u8>,
    /// Where the rows of the open page end.
    rows_end: usize,
    /// Of the open page.
    count: u8,
    first: Millis,
    clock: Clock,
}

/// The times of a page's last row, from which those of the next are counted.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    time: i64,
    interval: i64,
    start: i64,
}

impl Clock {
    #[inline]
    fn put(&mut self, Millis(time): Millis, Millis(start): Millis, out: &mut Vec<u8>) {
        let interval = time.wrapping_sub(self.time);
        out.put_signed(interval.wrapping_sub(self.interval));
        out.put_signed(start.wrapping_sub(self.start));
        *self = Self { time, interval, start };
    }

    #[inline]
    fn advance(&mut self, input: &mut Input<'_>) -> Result<Millis, Malformed> {
        self.interval = self.interval.wrapping_add(input.signed()?);
        self.time = self.time.wrapping_add(self.interval);
        self.start = self.start.wrapping_add(input.signed()?);
        Ok(Millis(self.time))
    }
}

impl Histograms {
    pub fn len(&self) -> usize {
        self.full.len() * usize::from(PAGE_SAMPLES) + usize::from(self.count)
    }

    pub fn span(&self) -> TimeRange {
        let span = TimeRange::new(self.first, Millis(self.clock.time));
        if self.count == 0 { TimeRange::EMPTY } else { span }
    }

    /// Starts loading what the next [`push`](Self::push) reads.
    #[inline]
    pub fn prefetch_tail(&self) {
        prefetch_all(&self.open[self.rows_end..]);
    }

    /// Adds a histogram that is newer than all others, as `put_alone` writes it. Returns the bytes
    /// that this took.
    pub fn push(&mut self, time: Millis, start: Millis, alone: &[u8]) -> usize {
        let (held, mut closed) = (self.open.capacity(), 0);
        let mut before = SmallVec::<[u8; 512]>::from_slice(&self.open[self.rows_end..]);
        self.open.truncate(self.rows_end);
        if self.count == 0 {
            self.first = time;
        } else if self.count == PAGE_SAMPLES {
            self.full.push((Millis(self.clock.time), self.open[..].into()));
            closed = self.open.len() + size_of_val(&self.full[0]);
            (self.count, self.clock) = (0, Clock::default());
            self.open.clear();
            before.clear();
        }
        // Doubling would leave a quarter of the head unused.
        let room = 2 * alone.len() + 64;
        if self.open.capacity() - self.open.len() < room {
            self.open.reserve_exact(room + self.open.len() / 2);
        }
        self.clock.put(time, start, &mut self.open);
        rows::put(&before, alone, &mut self.open);
        (self.rows_end, self.count) = (self.open.len(), self.count + 1);
        self.open.extend_from_slice(alone);
        closed + self.open.capacity() - held
    }

    /// Appends the samples in `range`.
    pub fn read(&self, range: TimeRange, out: &mut Vec<HistogramSample>) {
        if !self.span().overlaps(range) {
            return;
        }
        let full = &self.full[self.full.partition_point(|(last, _)| *last < range.first)..];
        let pages = full.iter().map(|(_, page)| &**page).chain([&self.open[..self.rows_end]]);
        let read = read_pages(pages, range, out);
        debug_assert!(read.is_ok(), "this process has written the rows");
    }
}

fn read_pages<'a>(
    pages: impl Iterator<Item = &'a [u8]>,
    range: TimeRange,
    out: &mut Vec<HistogramSample>,
) -> Result<(), Malformed> {
    let mut reader = rows::Reader::default();
    for mut input in pages.map(Input) {
        let mut clock = Clock::default();
        while !input.is_empty() {
            let time = clock.advance(&mut input)?;
            if time > range.last {
                return Ok(());
            }
            reader.advance(&mut input)?;
            if time >= range.first {
                let (start, value) = (Millis(clock.start), reader.histogram()?);
                out.push(HistogramSample { time, start, value });
            }
        }
    }
    Ok(())
}
