//! The series that a selector accepts, joined across parts by their keys.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::hits::{Hits, Precision, TableRef};
use super::run::RunCursor;
use super::{Cursor, OutlineCursor, Part, Piece, View};
use crate::model::{ABSENT, Dictionary, LabelColumn, Labels, Matcher, Millis, Samples, TimeRange};
use crate::model::{ConstantRun, Outline};
use crate::store::block::Wanted;
use crate::store::index::{self, Index, Table, join};
use crate::store::{Panes, ReadError};

/// Series numbered by row, in the order in which they are cheapest to read. That order depends on
/// their labels alone.
#[derive(Default)]
pub struct Selection {
    parts: Vec<Part>,
    floor: Millis,
    tables: Vec<TableRef>,
    rows: Vec<Row>,
    pieces: Vec<Piece>,
    fingerprints: OnceLock<Vec<u64>>,
    /// The positions of the parts that have holes, each with whether its series have been fetched.
    hollow: Vec<(u32, AtomicBool)>,
    fetching: Mutex<()>,
}

#[derive(Clone, Copy)]
struct Row {
    /// Where its labels are: a position in `tables`, and a row of that table.
    table: u32,
    row: u32,
    /// Where its pieces end, and those of the next row start.
    pieces_end: usize,
}

impl View {
    pub fn select(
        &self,
        selectors: &[impl AsRef<[Matcher]>],
        range: TimeRange,
        precision: Precision,
    ) -> Result<Selection, ReadError> {
        let range = self.visible(range);
        self.select_in(self.raw_parts(range)?, selectors, range, precision)
    }

    pub fn select_with_panes(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Selection, ReadError> {
        let range = self.visible(range);
        self.select_in(self.indexed_parts(range)?, selectors, range, Precision::Rough)
    }

    fn select_in(
        &self,
        parts: Vec<Part>,
        selectors: &[impl AsRef<[Matcher]>],
        range: TimeRange,
        precision: Precision,
    ) -> Result<Selection, ReadError> {
        let hits = Hits::find(&parts, selectors, range, precision)?;
        let mut rows = Vec::with_capacity(hits.most_in_a_part());
        let mut pieces = Vec::with_capacity(hits.len());
        let Ok(()) = join::<_, Infallible>(hits.lists(), |_, hits| {
            hits.iter().for_each(|hit| pieces.push(hit.piece));
            rows.push(Row { table: hits[0].table, row: hits[0].row, pieces_end: pieces.len() });
            Ok(())
        });
        let (tables, (fingerprints, fetching)) = (hits.into_tables(), Default::default());
        let hollow = parts.iter().zip(0..).filter(|(part, _)| part.hollow_block().is_some());
        let hollow = hollow.map(|(_, position)| (position, AtomicBool::new(false))).collect();
        Ok(Selection {
            parts,
            floor: self.floor,
            tables,
            rows,
            pieces,
            fingerprints,
            hollow,
            fetching,
        })
    }
}

impl Selection {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    fn index(&self, table: TableRef) -> Index<'_> {
        match &self.parts[table.part as usize] {
            // It was read when the table was selected.
            Part::Block(block) => block.index().unwrap_or_default(),
            Part::Head(head) => Index::of_valid(&head.segments[table.segment as usize]),
        }
    }

    /// The runs of tables that lie in one index, each with that index.
    fn tables_by_index(&self) -> impl Iterator<Item = (Index<'_>, &[TableRef])> {
        let runs = self.tables.chunk_by(|a, b| (a.part, a.segment) == (b.part, b.segment));
        runs.map(|tables| (self.index(tables[0]), tables))
    }

    fn parsed_tables(&self) -> impl Iterator<Item = (Index<'_>, Table<'_>)> {
        self.tables_by_index().flat_map(|(index, tables)| {
            tables.iter().map(move |own| (index, index.table(own.number)))
        })
    }

    /// The sorted names of the labels that any row has.
    pub fn label_names(&self) -> Vec<String> {
        let mut names = BTreeSet::new();
        for (index, table) in self.parsed_tables() {
            names.extend(table.labels.iter().map(|(label, _)| index.names.get(*label)));
        }
        names.into_iter().map(str::to_owned).collect()
    }

    /// At least the length of the text that [`column`](Self::column) copies.
    pub fn text_bytes(&self, name: &str) -> usize {
        /// Up to this much, a closer bound is not worth a look at each row.
        const SLIGHT: usize = 1 << 20;
        let values =
            |index: &Index<'_>| index.names.code(name).map(|own| index.values(own).text_bytes());
        let whole: usize = self.tables_by_index().filter_map(|(index, _)| values(&index)).sum();
        if whole <= SLIGHT {
            return whole;
        }
        let columns = Vec::from_iter(self.parsed_tables().map(|(index, table)| {
            let label = index.names.code(name)?;
            Some((index.values(label), table.codes(label)?))
        }));
        let lengths = self.rows.iter().filter_map(|own| {
            let (values, codes) = columns[own.table as usize].as_ref()?;
            values.bytes(codes.code(own.row)).map(<[u8]>::len)
        });
        whole.min(lengths.sum())
    }

    pub fn column(&self, name: &str) -> LabelColumn {
        let (mut sources, mut columns) = (Vec::new(), Vec::new());
        for (index, tables) in self.tables_by_index() {
            let label = index.names.code(name);
            let codes =
                |table: &TableRef| Some((sources.len(), index.table(table.number).codes(label?)?));
            columns.extend(tables.iter().map(codes));
            sources.push(Translation::new(label.map(|label| index.values(label)), self.len()));
        }
        let (mut dictionary, mut known) = (Dictionary::default(), foldhash::HashMap::default());
        known.insert("", ABSENT);
        let mut codes = Vec::with_capacity(self.len());
        for rows in self.rows.chunk_by(|a, b| a.table == b.table) {
            let Some((source, own)) = &columns[rows[0].table as usize] else {
                codes.resize(codes.len() + rows.len(), ABSENT);
                continue;
            };
            let source = &mut sources[*source];
            let mut code = |row: &Row| {
                let add = |value| *known.entry(value).or_insert_with(|| dictionary.push(value));
                source.translate(own.code(row.row), add)
            };
            match own.is_constant() {
                true => codes.resize(codes.len() + rows.len(), code(&rows[0])),
                false => codes.extend(rows.iter().map(code)),
            }
        }
        LabelColumn { dictionary: Arc::new(dictionary), codes }
    }

    pub fn labels(&self, row: usize) -> Labels {
        let Row { table, row, .. } = self.rows[row];
        let table = self.tables[table as usize];
        let index = self.index(table);
        index.labels(&index.table(table.number), row)
    }

    /// A hash of the row's labels, which is the same in every run.
    #[inline]
    pub fn fingerprint(&self, row: usize) -> u64 {
        let all = || {
            let tables = Vec::from_iter(self.parsed_tables().map(|(_, table)| table));
            self.rows
                .iter()
                .map(|own| tables[own.table as usize].key(own.row).fingerprint())
                .collect()
        };
        self.fingerprints.get_or_init(all)[row]
    }

    #[inline]
    fn pieces(&self, row: usize) -> &[Piece] {
        let start = row.checked_sub(1).map_or(0, |before| self.rows[before].pieces_end);
        &self.pieces[start..self.rows[row].pieces_end]
    }

    /// What holds for all of the row's panes, if it has any.
    #[inline]
    pub fn panes(&self, row: usize) -> Option<Panes> {
        let parts = self.pieces(row).iter().map(|piece| &self.parts[piece.part as usize]);
        parts.filter_map(Part::panes).reduce(Panes::or)
    }

    /// Brings all the rows' samples in the parts that overlap `range` from the bucket, which takes
    /// a few rounds of requests where row after row would take thousands.
    fn fetch(&self, range: TimeRange) -> Result<(), ReadError> {
        let lacking = || {
            self.hollow.iter().filter(|(part, is_fetched)| {
                !is_fetched.load(Relaxed) && self.parts[*part as usize].range().overlaps(range)
            })
        };
        if lacking().next().is_none() {
            return Ok(());
        }
        let _alone = self.fetching.lock();
        let mut locators = vec![Vec::new(); self.parts.len()];
        self.pieces.iter().for_each(|piece| locators[piece.part as usize].push(piece.locator));
        loop {
            let mut wanted = Wanted::default();
            for &(part, _) in lacking() {
                if let Part::Block(block) = &self.parts[part as usize] {
                    wanted.add_series(block, locators[part as usize].iter().copied())?;
                }
            }
            if wanted.is_empty() {
                lacking().for_each(|(_, is_fetched)| is_fetched.store(true, Relaxed));
                return Ok(());
            }
            wanted.fetch()?;
        }
    }

    /// One thread's means of reading rows.
    pub fn reader(&self) -> Reader<'_> {
        Reader { selection: self, cursor: Cursor::default(), outlines: None, runs: None }
    }
}

/// The codes that an index's values of one label have in a [`LabelColumn`].
struct Translation<'a> {
    values: index::Dictionary<'a>,
    /// [`ABSENT`] until it is known.
    known: Vec<u32>,
}

impl<'a> Translation<'a> {
    fn new(values: Option<index::Dictionary<'a>>, rows: usize) -> Self {
        let values = values.unwrap_or_default();
        // For a few rows, looking up their text is cheaper than clearing a large table.
        let size = Some(values.size() as usize).filter(|size| size / 256 < rows);
        Self { values, known: vec![ABSENT; size.unwrap_or(0)] }
    }

    #[inline]
    fn translate(&mut self, code: u32, add: impl FnOnce(&'a str) -> u32) -> u32 {
        match self.known.get_mut(code as usize) {
            Some(known) if *known != ABSENT => *known,
            Some(known) => {
                *known = add(self.values.get(code));
                *known
            }
            None => add(self.values.get(code)),
        }
    }
}

pub struct Reader<'a> {
    selection: &'a Selection,
    cursor: Cursor,
    outlines: Option<Box<OutlineCursor>>,
    runs: Option<Box<RunCursor>>,
}

/// How many rows ahead the head's samples are fetched. They lie all over the heap.
const LOOKAHEAD: usize = 4;

impl Reader<'_> {
    /// Exactly the row's samples in `range`, which lies within the selection's.
    pub fn read(&mut self, row: usize, range: TimeRange) -> Result<&Samples, ReadError> {
        self.read_mut(row, range).map(|samples| &*samples)
    }

    /// The row's raw samples in `range`, and all of each pane that reaches into it.
    pub fn read_outline(
        &mut self,
        row: usize,
        range: TimeRange,
    ) -> Result<&mut Outline, ReadError> {
        let selection = self.selection;
        let widened =
            |by: Millis| TimeRange::new((range.first - by).max(selection.floor), range.last + by);
        let resolution = selection.panes(row).map_or(Millis::ZERO, |panes| panes.resolution);
        let ranges = (widened(Millis::ZERO), widened(resolution));
        selection.fetch(ranges.1)?;
        let cursor = self.outlines.get_or_insert_default();
        Ok(cursor.read(&selection.parts, selection.pieces(row), ranges)?.0)
    }

    /// The row in `range` as one run with no gap over `tolerated`, if that is plain to see.
    pub fn read_run(
        &mut self,
        row: usize,
        range: TimeRange,
        tolerated: Millis,
    ) -> Result<Option<ConstantRun>, ReadError> {
        let selection = self.selection;
        if range.first < selection.floor {
            return Ok(None);
        }
        selection.fetch(range)?;
        self.runs.get_or_insert_default().read(
            (&selection.parts, selection.pieces(row)),
            range,
            tolerated,
        )
    }

    /// What the last read gave.
    pub fn last_read(&mut self) -> &mut Samples {
        &mut self.cursor.samples
    }

    /// The caller may change the histograms, which are decoded anew for every read.
    pub fn read_mut(&mut self, row: usize, range: TimeRange) -> Result<&mut Samples, ReadError> {
        let selection = self.selection;
        let range = TimeRange::new(range.first.max(selection.floor), range.last);
        if !selection.hollow.is_empty() {
            selection.fetch(range)?;
        }
        let head_slot = |row: usize| {
            let piece = selection.pieces[selection.rows.get(row)?.pieces_end - 1];
            let Part::Head(head) = &selection.parts[piece.part as usize] else { return None };
            Some((head, piece.locator as u32))
        };
        if let Some((head, slot)) = head_slot(row + 2 * LOOKAHEAD) {
            head.prefetch_run(slot);
        }
        if let Some((head, slot)) = head_slot(row + LOOKAHEAD) {
            head.prefetch_samples(slot, range.first);
        }
        self.cursor.read(&selection.parts, selection.pieces(row), range)
    }
}
