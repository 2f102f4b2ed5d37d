//! Makes one index of several.

use std::convert::Infallible;

use super::build::{Builder, tables_by_shape};
use super::{Dictionary, DictionaryBuilder, Entry, Index, SeriesKey, Table, join};

/// A series' row in one of the indexes that are merged.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// The position of that index.
    pub index: usize,
    pub locator: u64,
    /// Its samples and its bytes together, in a block.
    pub size: u64,
    table: u32,
    row: u32,
}

/// A series of the union, and where its labels are.
#[derive(Clone, Copy)]
pub struct Row {
    key: SeriesKey,
    /// The same for the series that can share a table.
    shape: usize,
    first: Member,
}

/// Visits each series of the union of `indexes`, in the order of the merged index.
pub fn walk<E>(
    indexes: &[Index<'_>],
    mut visit: impl FnMut(Row, &[Member]) -> Result<(), E>,
) -> Result<(), E> {
    for (shape, numbers) in tables_by_shape(indexes).into_values().enumerate() {
        let tables =
            numbers.iter().map(|&(index, number)| (index, number, indexes[index].table(number)));
        let tables = Vec::from_iter(tables);
        // The tables of one index follow one another in key order.
        let lists = tables.chunk_by(|a, b| a.0 == b.0).map(|tables| {
            tables.iter().flat_map(|&(index, number, ref table)| {
                let sizes = table.sizes();
                (0..table.rows()).map(move |row| {
                    let size = sizes.samples(row).saturating_add(sizes.bytes(row));
                    let locator = table.locator(row);
                    (table.key(row), Member { index, locator, size, table: number, row })
                })
            })
        });
        join(lists, |key, members| visit(Row { key, shape, first: members[0] }, members))?;
    }
    Ok(())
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

/// One of the indexes that are merged.
struct Source<'a> {
    index: Index<'a>,
    recoders: Vec<Recoder<'a>>,
    /// The table of its last row, with its number.
    table: Option<(u32, Table<'a>)>,
}

/// Writes an index of rows that [`walk`] has given. Only its dictionaries are held whole.
pub struct Merger<'a> {
    sources: Vec<Source<'a>>,
    builder: Builder,
    /// Of the open table, with its label names.
    shape: Option<usize>,
    names: Vec<&'a str>,
}

impl<'a> Merger<'a> {
    pub fn new(indexes: &[Index<'a>]) -> Self {
        let source = |&index: &Index<'a>| {
            let recoder = |label| Recoder { from: index.values(label), known: Vec::new() };
            Source { index, recoders: (0..index.names.size()).map(recoder).collect(), table: None }
        };
        let sources = indexes.iter().map(source).collect();
        Self { sources, builder: Builder::default(), shape: None, names: Vec::new() }
    }

    /// Takes rows in their order, of which any may be left out. Now and then it gives the next
    /// bytes of the index.
    pub fn push(&mut self, Row { key, shape, first }: Row, entry: Entry) -> Option<Vec<u8>> {
        const WORTH_WRITING: usize = 256 << 10;
        let Source { index, recoders, table } = &mut self.sources[first.index];
        table.take_if(|(number, _)| *number != first.table);
        let (_, table) = table.get_or_insert_with(|| (first.table, index.table(first.table)));
        if self.shape.replace(shape) != Some(shape) {
            self.builder.end_table();
            self.names = table.labels.iter().map(|(label, _)| index.names.get(*label)).collect();
        }
        self.builder.push(key, entry, &self.names, |position, dictionary| {
            // A table that the disk has failed to read again has no labels, nor any rows.
            match table.labels.get(position).filter(|_| first.row < table.rows()) {
                Some((label, codes)) => {
                    recoders[*label as usize].recode(codes.code(first.row), dictionary)
                }
                None => dictionary.intern(""),
            }
        });
        self.builder.take(WORTH_WRITING)
    }

    /// The last bytes of the index.
    pub fn finish(mut self) -> Vec<u8> {
        self.builder.end_table();
        self.builder.finish()
    }
}

/// An index of the union of `indexes`. `place` is called for each series in the new order, and
/// gives its entry, or none to leave it out.
pub fn merge(indexes: &[Index<'_>], mut place: impl FnMut(&[Member]) -> Option<Entry>) -> Vec<u8> {
    // Growing would hold two copies for a moment, when memory is at its peak.
    let largest = indexes.iter().map(|index| index.bytes.len()).max().unwrap_or(0);
    let (mut merger, mut merged) = (Merger::new(indexes), Vec::with_capacity(2 * largest));
    let Ok(()) = walk::<Infallible>(indexes, |row, members| {
        if let Some(bytes) = place(members).and_then(|entry| merger.push(row, entry)) {
            merged.extend_from_slice(&bytes);
        }
        Ok(())
    });
    merged.extend_from_slice(&merger.finish());
    merged.shrink_to_fit();
    merged
}
