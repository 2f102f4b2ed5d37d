//! Writes an index, from label sets or from other indexes.

use std::collections::BTreeMap;

use super::column::write_column;
use super::{Dictionary, DictionaryBuilder, Index, SeriesKey, Table, TableEntry, Trailer, join};
use crate::codec::Output;
use crate::model::{Labels, TimeRange};

/// What an index says of a series besides its labels.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub locator: u64,
    pub span: TimeRange,
    pub samples: u64,
}

impl Entry {
    /// A series in the head, whose span keeps changing and is not the index's to know.
    pub fn slot(slot: u32) -> Self {
        Self { locator: slot.into(), span: TimeRange::ALL, samples: 0 }
    }
}

#[derive(Default)]
struct Builder {
    bytes: Vec<u8>,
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
    locators: Vec<u64>,
    spans: Vec<TimeRange>,
    samples: u64,
    labels: Vec<(u32, Vec<u32>)>,
}

impl Builder {
    /// Adds a row. `code` gives its value of the label at each position of `names`.
    fn push(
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
                self.table.labels.push((label, Vec::with_capacity(self.table.keys.capacity())));
            }
        }
        self.table.keys.push(key);
        self.table.locators.push(entry.locator);
        self.table.spans.push(entry.span);
        self.table.samples += entry.samples;
        for (position, (label, codes)) in self.table.labels.iter_mut().enumerate() {
            codes.push(code(position, &mut self.values[*label as usize]));
        }
    }

    /// Growing would leave freed copies behind, when memory is at its peak.
    fn expect_rows(&mut self, rows: usize) {
        self.table.keys.reserve_exact(rows);
        self.table.locators.reserve_exact(rows);
        self.table.spans.reserve_exact(rows);
    }

    fn end_table(&mut self) {
        let OpenTable { keys, locators, spans, samples, labels } = std::mem::take(&mut self.table);
        let (Some(first), out) = (keys.first(), &mut self.bytes) else { return };
        self.tables.push(TableEntry { shape: first.shape(), offset: out.len() as u64 });
        self.rows += keys.len() as u64;
        out.put_unsigned(keys.len() as u64);
        out.put_unsigned(samples);
        out.extend(keys.into_iter().flat_map(|key| key.0.to_le_bytes()));
        write_column(locators.iter().map(|&locator| locator as i64), out);
        write_column(spans.iter().map(|span| span.first.0), out);
        write_column(spans.iter().map(|span| span.last.0), out);
        out.put_unsigned(labels.len() as u64);
        for (label, codes) in labels {
            out.put_unsigned(label.into());
            write_column(codes.iter().map(|&code| code.into()), out);
        }
    }

    fn finish(self) -> Vec<u8> {
        let Self { mut bytes, tables, names, values, rows, .. } = self;
        let trailer = Trailer { tables: tables.len() as u32, labels: values.len() as u32, rows };
        let mut offsets = Vec::new();
        for dictionary in std::iter::once(names).chain(values) {
            offsets.extend((bytes.len() as u64).to_le_bytes());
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
struct Shape<'a> {
    hash: u32,
    metric: &'a str,
    names: Vec<&'a str>,
}

/// An index of distinct series.
pub fn build<'a>(series: impl Iterator<Item = (SeriesKey, &'a Labels, Entry)>) -> Vec<u8> {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (key, labels, entry) in series {
        let names = labels.iter().map(|(name, _)| name).collect();
        let shape = Shape { hash: key.shape(), metric: labels.metric(), names };
        tables.entry(shape).or_default().push((key, labels, entry));
    }
    let mut builder = Builder::default();
    for (shape, mut rows) in tables {
        rows.sort_unstable_by_key(|(key, ..)| *key);
        builder.expect_rows(rows.len());
        for (key, labels, entry) in rows {
            let mut values = labels.iter().map(|(_, value)| value);
            builder.push(key, entry, &shape.names, |_, dictionary| {
                dictionary.intern(values.next().unwrap_or_default())
            });
        }
        builder.end_table();
    }
    builder.finish()
}

/// A series' row in one of the indexes that are merged.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The position of that index.
    pub index: usize,
    pub locator: u64,
    table: usize,
    row: u32,
}

/// Translates the codes of one label of one index, looking at each string once.
struct Recoder<'a> {
    from: Dictionary<'a>,
    /// Each new code plus one, or zero until it is known.
    known: Vec<u32>,
}

impl Recoder<'_> {
    #[inline]
    fn recode(&mut self, code: u32, to: &mut DictionaryBuilder) -> u32 {
        if self.known.is_empty() {
            self.known = vec![0; self.from.size() as usize];
        }
        let Some(known) = self.known.get_mut(code as usize) else { return to.intern("") };
        if *known == 0 {
            *known = to.intern(self.from.get(code)) + 1;
        }
        *known - 1
    }
}

/// An index of the union of `indexes`. `place` is called for each series in the new order, and
/// gives its entry, or none to leave it out.
pub fn merge<E>(
    indexes: &[Index<'_>],
    mut place: impl FnMut(SeriesKey, &[Member]) -> Result<Option<Entry>, E>,
) -> Result<Vec<u8>, E> {
    let mut recoders = Vec::from_iter(indexes.iter().map(|index| {
        let recoder = |label| Recoder { from: index.values(label), known: Vec::new() };
        Vec::from_iter((0..index.names.size()).map(recoder))
    }));
    // Growing would hold two copies for a moment, when memory is at its peak.
    let largest = indexes.iter().map(|index| index.bytes.len()).max().unwrap_or(0);
    let mut builder = Builder { bytes: Vec::with_capacity(2 * largest), ..Builder::default() };
    for (shape, numbers) in tables_by_shape(indexes) {
        let tables: Vec<(usize, Table<'_>)> =
            numbers.iter().map(|&(index, number)| (index, indexes[index].table(number))).collect();
        builder.expect_rows(tables.iter().map(|(_, table)| table.rows() as usize).sum());
        let lists = tables.iter().enumerate().map(|(position, (index, table))| {
            (0..table.rows()).map(move |row| {
                let locator = table.locator(row);
                (table.key(row), Member { index: *index, locator, table: position, row })
            })
        });
        join(lists, |key, members| {
            if let Some(entry) = place(key, members)? {
                let Member { index, table, row, .. } = members[0];
                builder.push(key, entry, &shape.names, |position, dictionary| {
                    let (label, codes) = &tables[table].1.labels[position];
                    recoders[index][*label as usize].recode(codes.code(row), dictionary)
                });
            }
            Ok(())
        })?;
        builder.end_table();
    }
    Ok(builder.finish())
}

/// For each shape, the positions of the indexes that have it and the numbers of their tables.
fn tables_by_shape<'a>(indexes: &[Index<'a>]) -> BTreeMap<Shape<'a>, Vec<(usize, u32)>> {
    let mut shapes = BTreeMap::<_, Vec<_>>::new();
    for (position, index) in indexes.iter().enumerate() {
        for number in index.all_tables() {
            let table = index.table(number);
            let names = table.labels.iter().map(|(label, _)| index.names.get(*label)).collect();
            let shape = Shape { hash: table.key(0).shape(), metric: index.metric(&table), names };
            shapes.entry(shape).or_default().push((position, number));
        }
    }
    shapes
}
