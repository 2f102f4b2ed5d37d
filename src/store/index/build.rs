//! Writes an index.

use std::collections::BTreeMap;

use super::column::write_column;
use super::{DictionaryBuilder, Index, SeriesKey, TableEntry, Trailer};
use crate::codec::Output;
use crate::model::{Labels, TimeRange};

/// A table is held in memory while it is written, so a longer one is cut into several.
const MOST_ROWS: usize = 1 << 15;

/// What an index says of a series besides its labels.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub locator: u64,
    pub span: TimeRange,
    pub samples: u64,
    /// Of its record, and of the timestamps that it is the first to have.
    pub bytes: u64,
}

impl Entry {
    /// A series in the head, whose span keeps changing and is not the index's to know.
    pub fn slot(slot: u32) -> Self {
        Self { locator: slot.into(), span: TimeRange::ALL, samples: 0, bytes: 0 }
    }
}

#[derive(Default)]
pub(super) struct Builder {
    /// What follows the bytes that have been taken.
    bytes: Vec<u8>,
    taken: u64,
    tables: Vec<TableEntry>,
    names: DictionaryBuilder,
    values: Vec<DictionaryBuilder>,
    rows: u64,
    table: OpenTable,
}

/// The rows of the table that is being added.
#[derive(Default)]
struct OpenTable {
    keys: Vec<SeriesKey>,
    entries: Vec<Entry>,
    labels: Vec<(u32, Vec<u32>)>,
}

impl Builder {
    /// Adds a row. `code` gives its value of the label at each position of `names`.
    pub fn push(
        &mut self,
        key: SeriesKey,
        entry: Entry,
        names: &[&str],
        mut code: impl FnMut(usize, &mut DictionaryBuilder) -> u32,
    ) {
        if self.table.keys.is_empty() {
            for name in names {
                let label = self.names.intern(name);
                if label as usize == self.values.len() {
                    self.values.push(DictionaryBuilder::default());
                }
                self.table.labels.push((label, Vec::new()));
            }
        }
        self.table.keys.push(key);
        self.table.entries.push(entry);
        for (position, (label, codes)) in self.table.labels.iter_mut().enumerate() {
            codes.push(code(position, &mut self.values[*label as usize]));
        }
        if self.table.keys.len() == MOST_ROWS {
            self.end_table();
        }
    }

    fn offset(&self) -> u64 {
        self.taken + self.bytes.len() as u64
    }

    /// The bytes that have been completed since the last were taken, if there are enough.
    pub fn take(&mut self, enough: usize) -> Option<Vec<u8>> {
        (self.bytes.len() >= enough).then(|| {
            self.taken = self.offset();
            std::mem::take(&mut self.bytes)
        })
    }

    pub fn end_table(&mut self) {
        let OpenTable { keys, entries, labels } = std::mem::take(&mut self.table);
        let Some(first) = keys.first() else { return };
        self.tables.push(TableEntry { shape: first.shape(), offset: self.offset() });
        self.rows += keys.len() as u64;
        let out = &mut self.bytes;
        out.put_unsigned(keys.len() as u64);
        out.put_unsigned(entries.iter().map(|entry| entry.samples).sum());
        out.extend(keys.into_iter().flat_map(|key| key.0.to_le_bytes()));
        write_column(entries.iter().map(|entry| entry.locator as i64), out);
        write_column(entries.iter().map(|entry| entry.span.first.0), out);
        write_column(entries.iter().map(|entry| entry.span.last.0), out);
        out.put_unsigned(labels.len() as u64);
        for (label, codes) in labels {
            out.put_unsigned(label.into());
            write_column(codes.iter().map(|&code| code.into()), out);
        }
        write_column(entries.iter().map(|entry| entry.samples as i64), out);
        write_column(entries.iter().map(|entry| entry.bytes as i64), out);
    }

    /// The bytes that have not been taken.
    pub fn finish(self) -> Vec<u8> {
        let Self { mut bytes, taken, tables, names, values, rows, .. } = self;
        let trailer = Trailer { tables: tables.len() as u32, labels: values.len() as u32, rows };
        let mut offsets = Vec::new();
        for dictionary in std::iter::once(names).chain(values) {
            offsets.extend((taken + bytes.len() as u64).to_le_bytes());
            dictionary.write(&mut bytes);
        }
        bytes.extend_from_slice(bytemuck::cast_slice(&tables));
        bytes.extend(offsets);
        bytes.extend_from_slice(bytemuck::bytes_of(&trailer));
        bytes.shrink_to_fit();
        bytes
    }
}

/// What the rows of a table share, in the order in which tables are written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TableKey<'a> {
    hash: u32,
    metric: &'a str,
    names: Vec<&'a str>,
}

/// An index of distinct series.
pub fn build<'a>(series: impl Iterator<Item = (SeriesKey, &'a Labels, Entry)>) -> Vec<u8> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (key, labels, entry) in series {
        let names = labels.iter().map(|(name, _)| name).collect();
        let table_key = TableKey { hash: key.shape(), metric: labels.metric(), names };
        tables.entry(table_key).or_default().push((key, labels, entry));
    }
    let mut builder = Builder::default();
    for (table_key, mut rows) in tables {
        rows.sort_unstable_by_key(|(key, ..)| *key);
        for (key, labels, entry) in rows {
            let mut values = labels.iter().map(|(_, value)| value);
            builder.push(key, entry, &table_key.names, |_, dictionary| {
                dictionary.intern(values.next().unwrap_or_default())
            });
        }
        builder.end_table();
    }
    builder.finish()
}

/// An index of format 1 in the present format. Its keys came from a hash whose collisions can be
/// chosen, and it knows the samples only of whole tables.
pub fn upgrade(index: Index<'_>) -> Vec<u8> {
    let mut builder = Builder::default();
    for (table_key, numbers) in tables_by_shape(&[index]) {
        let tables = Vec::from_iter(numbers.iter().map(|&(_, number)| index.table(number)));
        let mut rows = Vec::new();
        for table in &tables {
            let key = |row| SeriesKey::of(&index.labels(table, row));
            rows.extend((0..table.rows()).map(|row| (key(row), table, row)));
        }
        rows.sort_unstable_by_key(|(key, ..)| *key);
        for (key, table, row) in rows {
            let samples = (table.samples + u64::from(row)) / u64::from(table.rows());
            let entry =
                Entry { locator: table.locator(row), span: table.span(row), samples, bytes: 0 };
            builder.push(key, entry, &table_key.names, |position, dictionary| {
                let (label, codes) = table.labels[position];
                dictionary.intern(index.values(label).get(codes.code(row)))
            });
        }
        builder.end_table();
    }
    builder.finish()
}

/// For each shape, the positions of the indexes that have it and the numbers of their tables.
pub(super) fn tables_by_shape<'a>(
    indexes: &[Index<'a>],
) -> BTreeMap<TableKey<'a>, Vec<(usize, u32)>> {
    let mut shapes = BTreeMap::<_, Vec<_>>::new();
    for (position, index) in indexes.iter().enumerate() {
        for number in index.all_tables() {
            let table = index.table(number);
            let names = table.labels.iter().map(|(label, _)| index.names.get(*label)).collect();
            let table_key =
                TableKey { hash: table.key(0).shape(), metric: index.metric(&table), names };
            shapes.entry(table_key).or_default().push((position, number));
        }
    }
    shapes
}
