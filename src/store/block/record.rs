//! Reads one series of a block.

use std::cell::RefCell;
use std::ops::Range;

use zstd::bulk::Decompressor;

use super::chain::{self, LONGEST_CHAIN};
use super::{Block, BlockFile};
use crate::codec::histograms::{columns, format_1};
use crate::codec::{Input, Malformed, exemplars, floats, integers};
use crate::model::{Exemplar, Millis, Samples, TimeRange};
use crate::store::ReadError;

/// The part of a timestamp column that was read last. The next series often has the same.
#[derive(Default)]
pub struct Clock {
    /// The block, the column's offset and the range that was asked for.
    held: Option<(u64, u64, TimeRange)>,
    /// Whole pages, from the one that the range starts in.
    times: Vec<Millis>,
    /// The index in the column of the first of `times`.
    skipped: usize,
    /// Which of `times` are in the range.
    wanted: Range<usize>,
    /// The length of the column.
    count: usize,
    chain: ChainSoFar,
}

/// How far a chain has been read. Its next series is often the next that is wanted.
#[derive(Default)]
struct ChainSoFar {
    /// The offsets of its first series, and of the first that has not been read.
    span: Range<u64>,
    /// The wanted values of the last that has.
    values: Vec<f64>,
    differences: Vec<f64>,
}

impl Clock {
    /// How many of its times were in the range.
    pub fn wanted(&self) -> usize {
        self.wanted.len()
    }

    fn load(
        &mut self,
        mut input: Input<'_>,
        page: usize,
        range: TimeRange,
    ) -> Result<(), Malformed> {
        self.times.clear();
        self.chain.span = 0..0;
        (self.count, self.skipped) = (input.number()?, 0);
        let mut last = 0i64;
        for start in (0..self.count).step_by(page) {
            last = last.wrapping_add(input.signed()?);
            let (mut frame, count) = (Input(input.sized()?), page.min(self.count - start));
            if last < range.first.0 && self.times.is_empty() {
                self.skipped += count;
                continue;
            }
            let known = self.times.len();
            self.times.resize(known + count, Millis::ZERO);
            integers::decode(
                &mut frame,
                count,
                bytemuck::cast_slice_mut(&mut self.times[known..]),
            )?;
            if last >= range.last.0 {
                break;
            }
        }
        let start = self.times.partition_point(|&time| time < range.first);
        self.wanted =
            start..start + self.times[start..].partition_point(|&time| time <= range.last);
        Ok(())
    }

    /// Calls `decode` with each page of a column that has wanted values, its length, and which
    /// those are.
    #[inline]
    fn pages<'a>(
        &self,
        mut input: Input<'a>,
        page: usize,
        mut decode: impl FnMut(Input<'a>, usize, Range<usize>) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let (first, end) = (self.skipped + self.wanted.start, self.skipped + self.wanted.end);
        for start in (0..end).step_by(page) {
            let (length, count) = (input.number()?, page.min(self.count - start));
            // What follows the page comes along, which lets the unpacker read past its end.
            let bytes = input;
            input.take(length)?;
            if start + count > first {
                decode(bytes, count, first.saturating_sub(start)..count.min(end - start))?;
            }
        }
        Ok(())
    }
}

/// The sections of a series' record. Those that it lacks are empty.
pub struct Record<'a> {
    block: &'a Block,
    file: &'a BlockFile,
    offset: u64,
    end: u64,
    /// The offset of the first series of its chain, unless it stands by itself.
    pub chain: Option<u64>,
    floats: Input<'a>,
    starts: Input<'a>,
    histograms: Input<'a>,
    exemplars: Input<'a>,
    /// What a block of panes has in their place.
    totals: Input<'a>,
}

/// Starts the floats of a series that belongs to a chain. No column has this offset.
pub const LINKED: u8 = 0;

/// What is read for a length. The index follows the last record, so there are always this many.
pub const LENGTH_BYTES: u64 = 10;

/// Where the bytes lie that follow their length at `offset`.
#[inline]
pub fn sized_range(file: &BlockFile, offset: u64) -> Result<Range<u64>, ReadError> {
    let mut prefix = Input(file.read(offset..offset.saturating_add(LENGTH_BYTES))?);
    let length = prefix.unsigned().map_err(|_| file.malformed(offset))?;
    let start = offset + LENGTH_BYTES - prefix.0.len() as u64;
    Ok(start..start.saturating_add(length))
}

#[inline]
pub fn sized_at(file: &BlockFile, offset: u64) -> Result<Input<'_>, ReadError> {
    file.read(sized_range(file, offset)?).map(Input)
}

impl<'a> Record<'a> {
    #[inline]
    pub fn at(block: &'a Block, offset: u64) -> Result<Self, ReadError> {
        let file = block.file()?;
        let range = sized_range(file, offset)?;
        let (end, mut input) = (range.end, Input(file.read(range)?));
        let mut section = || match input.is_empty() {
            true => Ok(input),
            false => input.sized().map(Input).map_err(|_| file.malformed(offset)),
        };
        let (mut floats, starts, histograms, exemplars) =
            (section()?, section()?, section()?, section()?);
        let mut chain = None;
        if let [LINKED, rest @ ..] = floats.0 {
            floats = Input(rest);
            let first = floats.unsigned().ok().and_then(|back| offset.checked_sub(back));
            chain = Some(first.ok_or_else(|| file.malformed(offset))?);
        }
        let (exemplars, totals) = match block.entry.contents.panes {
            None => (exemplars, Input::default()),
            Some(_) => (Input::default(), exemplars),
        };
        Ok(Self { block, file, offset, end, chain, floats, starts, histograms, exemplars, totals })
    }

    /// In a block of panes, the timing of its omissions, which follows its timestamps, and their totals.
    pub fn omissions(&self) -> Result<(Input<'a>, Input<'a>), ReadError> {
        let column = self.column().ok_or_else(|| self.file.malformed(self.offset))?;
        let mut input = sized_at(self.file, column)?;
        let passed = input.number::<usize>().and_then(|count| {
            let mut pages = (0..count).step_by(self.page_samples());
            pages.try_for_each(|_| input.signed().and_then(|_| input.sized().map(drop)))
        });
        passed.map(|()| (input, self.totals)).map_err(|_| self.file.malformed(column))
    }

    /// Whether panes have omitted any value that differs from those beside it.
    pub fn omits_changes(&self) -> bool {
        !self.totals.is_empty()
    }

    /// Its column's offset and its pages, if it has floats alone and stands by itself.
    pub fn plain_floats(&self) -> Option<Input<'a>> {
        let is_plain = self.chain.is_none() && self.histograms.is_empty();
        Some(self.floats).filter(|floats| is_plain && !floats.is_empty())
    }

    /// The offset of its floats' timestamps.
    pub fn column(&self) -> Option<u64> {
        { self.floats }.unsigned().ok()
    }

    /// Appends the samples in `range`.
    #[inline]
    pub fn read(
        &self,
        range: TimeRange,
        clock: &mut Clock,
        out: &mut Samples,
    ) -> Result<(), ReadError> {
        let malformed = |_| self.file.malformed(self.offset);
        if !self.floats.is_empty() {
            let mut pages = self.floats;
            let column = pages.unsigned().map_err(malformed)?;
            let needed = Some((self.block.entry.number, column, range));
            if clock.held != needed {
                clock.held = None;
                let loaded = clock.load(sized_at(self.file, column)?, self.page_samples(), range);
                loaded.map_err(|_| self.file.malformed(column))?;
                clock.held = needed;
            }
            if !clock.wanted.is_empty() {
                self.read_floats(pages, clock, &mut out.values)?;
                self.read_times(clock, out).map_err(malformed)?;
            }
        }
        self.read_histograms(range, out).map_err(malformed)
    }

    /// As [`Block::read_values`].
    #[inline]
    pub fn read_values(
        &self,
        range: TimeRange,
        clock: &mut Clock,
        out: &mut Vec<f64>,
    ) -> Result<bool, ReadError> {
        let mut pages = self.floats;
        let needed = pages.unsigned().ok().map(|column| (self.block.entry.number, column, range));
        let is_alike = needed.is_some()
            && needed == clock.held
            && self.starts.is_empty()
            && self.histograms.is_empty();
        if is_alike && !clock.wanted.is_empty() {
            self.read_floats(pages, clock, out)?;
        }
        Ok(is_alike)
    }

    #[inline]
    fn read_floats(
        &self,
        pages: Input<'_>,
        clock: &mut Clock,
        out: &mut Vec<f64>,
    ) -> Result<(), ReadError> {
        match self.chain {
            None => {
                self.read_pages(pages, clock, out).map_err(|_| self.file.malformed(self.offset))
            }
            Some(first) => self.read_chain(first, clock, out),
        }
    }

    fn page_samples(&self) -> usize {
        self.block.entry.contents.packing.page_samples()
    }

    #[inline]
    fn read_pages(
        &self,
        pages: Input<'_>,
        clock: &Clock,
        out: &mut Vec<f64>,
    ) -> Result<(), Malformed> {
        clock.pages(pages, self.page_samples(), |page, count, wanted| {
            floats::decode(page, count, wanted, out)
        })
    }

    fn read_chain(
        &self,
        first: u64,
        clock: &mut Clock,
        out: &mut Vec<f64>,
    ) -> Result<(), ReadError> {
        let ChainSoFar { mut span, mut values, mut differences } = std::mem::take(&mut clock.chain);
        if span.start != first || span.end > self.offset {
            span = first..first;
        }
        for _ in 0..LONGEST_CHAIN {
            let record = Self::at(self.block, span.end)?;
            let (mut pages, is_first) = (record.floats, span.is_empty());
            let decoded = if is_first { &mut values } else { &mut differences };
            decoded.clear();
            let read = pages.unsigned().and_then(|_| self.read_pages(pages, clock, decoded));
            read.map_err(|_| self.file.malformed(record.offset))?;
            if !is_first {
                chain::add(&mut values, &differences);
            }
            span.end = record.end;
            if record.offset == self.offset {
                out.extend_from_slice(&values);
                clock.chain = ChainSoFar { span, values, differences };
                return Ok(());
            }
        }
        Err(self.file.malformed(self.offset))
    }

    #[inline]
    fn read_times(&self, clock: &Clock, out: &mut Samples) -> Result<(), Malformed> {
        let known = out.times.len();
        out.times.extend_from_slice(&clock.times[clock.wanted.clone()]);
        if self.starts.is_empty() {
            return Ok(());
        }
        let starts = &mut out.starts;
        starts.resize(known, Millis::ZERO);
        clock.pages(self.starts, self.page_samples(), |mut page, count, wanted| {
            let known = starts.len();
            starts.resize(known + wanted.end, Millis::ZERO);
            integers::decode(&mut page, count, bytemuck::cast_slice_mut(&mut starts[known..]))?;
            starts.drain(known..known + wanted.start);
            Ok(())
        })
    }

    fn read_histograms(&self, range: TimeRange, out: &mut Samples) -> Result<(), Malformed> {
        let mut input = self.histograms;
        while !input.is_empty() {
            let (last, form, bytes) = (input.signed()?, input.number()?, input.sized()?);
            if last < range.first.0 {
                continue;
            }
            let out = &mut out.histograms;
            match form {
                HISTOGRAM_COLUMNS => columns::decode(Input(bytes), range, out)?,
                0 => format_1::decode_page(Input(bytes), range, out)?,
                length => format_1::decode_page(Input(&inflate(bytes, length)?), range, out)?,
            }
            if last >= range.last.0 {
                break;
            }
        }
        Ok(())
    }

    pub fn read_exemplars(
        &self,
        range: TimeRange,
        out: &mut Vec<Exemplar>,
    ) -> Result<(), ReadError> {
        let mut input = self.exemplars;
        while !input.is_empty() {
            let decoded =
                exemplars::decode(&mut input).map_err(|_| self.file.malformed(self.offset))?;
            out.extend(range.contains(decoded.time).then_some(decoded));
        }
        Ok(())
    }
}

/// Starts a page of histograms. In format 1 its unpacked length stands there, which is never one.
pub const HISTOGRAM_COLUMNS: usize = 1;
/// Format 1 compressed no longer pages of histograms, so no stated length can ask for more.
const LONGEST_COMPRESSED: usize = 1 << 20;

fn inflate(bytes: &[u8], length: usize) -> Result<Vec<u8>, Malformed> {
    thread_local! {
        /// Making one asks the processor what it can do, which takes longer than most pages.
        static ZSTD: RefCell<Decompressor<'static>> = RefCell::default();
    }
    let page = ZSTD.with_borrow_mut(|zstd| zstd.decompress(bytes, length.min(LONGEST_COMPRESSED)));
    page.map_err(|_| Malformed)
}
