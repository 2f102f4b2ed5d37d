//! Which series there are, and where their samples lie.
//!
//! An index is one immutable string of bytes, the same in a block, in the head and in the WAL.
//! Series with the same metric and label names make a table, or several in turn, with a row for
//! each in key order and a column of dictionary codes for each label.

mod build;
mod column;
mod dictionary;
mod filter;
mod key;
mod merge;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

pub use build::{Entry, build, upgrade};
pub use column::Column;
pub use dictionary::{Dictionary, DictionaryBuilder};
pub use filter::Filter;
pub use key::{SeriesKey, join};
pub use merge::{Member, Merger, Row, merge, walk};

use crate::codec::{Input, Malformed};
use crate::model::{Labels, METRIC_NAME, Millis, TimeRange};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct TableEntry {
    shape: u32,
    offset: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Trailer {
    tables: u32,
    labels: u32,
    rows: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Index<'a> {
    bytes: &'a [u8],
    /// By rising shape.
    tables: &'a [TableEntry],
    /// Where each label's dictionary starts.
    dictionaries: &'a [[u8; 8]],
    /// A label is known by the code of its name.
    pub names: Dictionary<'a>,
    pub rows: u64,
}

impl<'a> Index<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut rest = bytes;
        let mut last = |length: usize| {
            let start = rest.len().checked_sub(length).ok_or(Malformed)?;
            rest.split_off(start..).ok_or(Malformed)
        };
        let trailer: Trailer = bytemuck::pod_read_unaligned(last(size_of::<Trailer>())?);
        let offsets = last((trailer.labels as usize + 1) * 8)?.as_chunks().0;
        let tables = bytemuck::cast_slice(last(trailer.tables as usize * size_of::<TableEntry>())?);
        let (names, dictionaries) = offsets.split_first().ok_or(Malformed)?;
        let names = Dictionary::read(input_at(bytes, u64::from_le_bytes(*names))?)?;
        Ok(Self { bytes, tables, dictionaries, names, rows: trailer.rows })
    }

    /// Checks the structure of bytes from a file, so that no other method needs to fail.
    pub fn validate(bytes: &'a [u8]) -> Result<(), Malformed> {
        let index = Self::parse(bytes)?;
        let mut rows = 0;
        for number in index.all_tables() {
            let table = index.read_table(number)?;
            rows += u64::from(table.rows());
            let mut previous = None;
            for &(label, codes) in &table.labels {
                let (name, size) = (Some(index.names.get(label)), index.read_values(label)?.size());
                if name <= previous || codes.least() < 0 || codes.most() >= size.into() {
                    return Err(Malformed);
                }
                previous = name;
            }
        }
        let complete =
            rows == index.rows && index.names.size() as usize == index.dictionaries.len();
        if complete { Ok(()) } else { Err(Malformed) }
    }

    /// For bytes that were built here or have passed [`validate`](Self::validate).
    pub fn of_valid(bytes: &'a [u8]) -> Self {
        Self::parse(bytes).unwrap_or_default()
    }

    fn read_values(&self, label: u32) -> Result<Dictionary<'a>, Malformed> {
        let offset = self.dictionaries.get(label as usize).ok_or(Malformed)?;
        Dictionary::read(input_at(self.bytes, u64::from_le_bytes(*offset))?)
    }

    pub fn values(&self, label: u32) -> Dictionary<'a> {
        self.read_values(label).unwrap_or_default()
    }

    pub fn all_tables(&self) -> std::ops::Range<u32> {
        0..self.tables.len() as u32
    }

    fn tables_with(&self, shapes: std::ops::Range<u32>) -> std::ops::Range<u32> {
        let first = |shape| self.tables.partition_point(|table| table.shape < shape) as u32;
        first(shapes.start)..first(shapes.end)
    }

    fn read_table(&self, number: u32) -> Result<Table<'a>, Malformed> {
        let entry = self.tables.get(number as usize).ok_or(Malformed)?;
        let input = &mut input_at(self.bytes, entry.offset)?;
        let (rows, samples): (u32, _) = (input.number()?, input.unsigned()?);
        let mut table = Table {
            samples,
            keys: input.take(rows as usize * size_of::<SeriesKey>())?.as_chunks().0,
            locators: Column::read(input, rows)?,
            firsts: Column::read(input, rows)?,
            lasts: Column::read(input, rows)?,
            labels: SmallVec::new(),
            sizes: &[],
        };
        for _ in 0..input.count()? {
            table.labels.push((input.number()?, Column::read(input, rows)?));
        }
        table.sizes = input.0;
        if rows > 0 { Ok(table) } else { Err(Malformed) }
    }

    pub fn table(&self, number: u32) -> Table<'a> {
        self.read_table(number).unwrap_or_default()
    }

    /// The table and the row of a series.
    pub fn find(&self, key: SeriesKey) -> Option<(Table<'a>, u32)> {
        self.tables_with(key.shape()..key.shape() + 1).find_map(|number| {
            let table = self.table(number);
            let row = table.keys.binary_search_by_key(&key.0, |key| u128::from_le_bytes(*key));
            Some((table, row.ok()? as u32))
        })
    }

    pub fn metric(&self, table: &Table<'_>) -> &'a str {
        let value = |label| Some(self.values(label).get(table.codes(label)?.least() as u32));
        self.names.code(METRIC_NAME).and_then(value).unwrap_or_default()
    }

    pub fn labels(&self, table: &Table<'a>, row: u32) -> Labels {
        Labels::from_sorted(self.columns(table).map(|it| (it.name, it.value(it.code(row)))))
    }

    /// In the order of their names.
    pub fn columns(&self, table: &Table<'a>) -> impl Iterator<Item = TableLabel<'a>> {
        table.labels.iter().map(|&(label, codes)| TableLabel {
            name: self.names.get(label),
            values: self.values(label),
            codes,
        })
    }
}

/// One label of a table.
#[derive(Clone, Copy)]
pub struct TableLabel<'a> {
    pub name: &'a str,
    values: Dictionary<'a>,
    codes: Column<'a>,
}

impl<'a> TableLabel<'a> {
    /// Rows have the same code exactly when they have the same value.
    #[inline]
    pub fn code(&self, row: u32) -> u32 {
        self.codes.code(row)
    }

    #[inline]
    pub fn value(&self, code: u32) -> &'a str {
        self.values.get(code)
    }
}

fn input_at(bytes: &[u8], offset: u64) -> Result<Input<'_>, Malformed> {
    bytes.get(offset as usize..).map(Input).ok_or(Malformed)
}

/// The series of one metric that have the same label names.
#[derive(Clone, Default)]
pub struct Table<'a> {
    pub samples: u64,
    keys: &'a [[u8; 16]],
    locators: Column<'a>,
    firsts: Column<'a>,
    lasts: Column<'a>,
    /// In the order of the labels' names.
    pub labels: SmallVec<[(u32, Column<'a>); 12]>,
    /// Where its [`Sizes`] start, which queries do not need.
    sizes: &'a [u8],
}

/// What each row of a block's table takes. In a head, these are zero.
#[derive(Clone, Copy, Default)]
pub struct Sizes<'a> {
    samples: Column<'a>,
    bytes: Column<'a>,
}

impl Sizes<'_> {
    #[inline]
    pub fn samples(&self, row: u32) -> u64 {
        self.samples.get(row) as u64
    }

    #[inline]
    pub fn bytes(&self, row: u32) -> u64 {
        self.bytes.get(row) as u64
    }
}

impl<'a> Table<'a> {
    pub fn rows(&self) -> u32 {
        self.keys.len() as u32
    }

    #[inline]
    pub fn key(&self, row: u32) -> SeriesKey {
        // A table that the disk has failed to read has no rows.
        SeriesKey(self.keys.get(row as usize).map_or(0, |key| u128::from_le_bytes(*key)))
    }

    /// An offset in a block, or a slot in the head.
    #[inline]
    pub fn locator(&self, row: u32) -> u64 {
        self.locators.get(row) as u64
    }

    /// From the row's first sample to its last.
    #[inline]
    pub fn span(&self, row: u32) -> TimeRange {
        TimeRange::new(Millis(self.firsts.get(row)), Millis(self.lasts.get(row)))
    }

    /// The hull of the rows' spans.
    pub fn range(&self) -> TimeRange {
        TimeRange::new(Millis(self.firsts.least()), Millis(self.lasts.most()))
    }

    /// Whether it is plain without looking at the rows that each one's span overlaps `range`.
    pub fn all_overlap(&self, range: TimeRange) -> bool {
        let (latest_first, earliest_last) = (self.firsts.most(), self.lasts.least());
        // A row of exemplars alone has an empty span.
        latest_first < Millis::MAX.0
            && latest_first <= range.last.0
            && earliest_last >= range.first.0
    }

    pub fn sizes(&self) -> Sizes<'a> {
        let mut input = Input(self.sizes);
        let mut column = || Column::read(&mut input, self.rows()).unwrap_or_default();
        Sizes { samples: column(), bytes: column() }
    }

    pub fn codes(&self, label: u32) -> Option<Column<'a>> {
        self.labels.iter().find(|(own, _)| *own == label).map(|(_, codes)| *codes)
    }
}
