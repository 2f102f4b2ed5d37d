//! The rows that a selector accepts in each part, before they are joined.

use super::part::{Candidate, GO_ON};
use super::{Part, Piece, View};
use crate::model::{Matcher, TimeRange};
use crate::store::ReadError;
use crate::store::index::{Index, SeriesKey, Table};

/// If so many of a head's rows, spread evenly, are nearly all present, all are taken to be.
/// Looking at each would cost more than reading the few that turn out to be empty.
const PROBES: usize = 32;
/// How many rows ahead the head's runs are fetched.
const LOOKAHEAD: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Precision {
    Exact,
    /// Some of the rows may have no samples in the range.
    Rough,
    /// A head's series whose newest sample, wherever that lies, is in the range.
    Active,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TableRef {
    pub part: u32,
    pub segment: u32,
    pub number: u32,
}

/// A series in one part.
#[derive(Clone, Copy)]
pub(super) struct Hit {
    pub piece: Piece,
    /// A position among the tables, and a row of that table.
    pub table: u32,
    pub row: u32,
}

/// Of the tables that have any, part by part.
pub(super) struct Hits<'a>(Vec<TableHits<'a>>);

pub(super) struct TableHits<'a> {
    pub place: TableRef,
    pub table: Table<'a>,
    pub rows: Vec<u32>,
}

impl<'a> Hits<'a> {
    /// Of the union of the selectors.
    pub fn find(
        parts: &'a [Part],
        selectors: &'a [impl AsRef<[Matcher]>],
        range: TimeRange,
        precision: Precision,
    ) -> Result<Self, ReadError> {
        let mut all = Vec::new();
        for (part, position) in parts.iter().zip(0..) {
            for matchers in selectors {
                let _ = part.scan(matchers.as_ref(), |candidate| {
                    let Candidate { segment, number, table, filter, .. } = candidate;
                    if table.range().overlaps(range) {
                        let rows = present(part, &table, filter.rows(&table), range, precision)?;
                        let place = TableRef { part: position, segment: segment as u32, number };
                        if !rows.is_empty() {
                            all.push(TableHits { place, table, rows });
                        }
                    }
                    GO_ON
                })?;
            }
        }
        if selectors.len() > 1 {
            unite(&mut all);
        }
        Ok(Self(all))
    }

    pub fn len(&self) -> usize {
        count(&self.0)
    }

    pub fn most_in_a_part(&self) -> usize {
        self.0.chunk_by(|a, b| a.place.part == b.place.part).map(count).max().unwrap_or(0)
    }

    /// Each sorted by key.
    pub fn lists(&self) -> impl Iterator<Item = impl Iterator<Item = (SeriesKey, Hit)>> {
        let is_before = |a: &TableHits<'_>, b: &TableHits<'_>| {
            a.place.part == b.place.part
                && a.table.key(a.rows[a.rows.len() - 1]) < b.table.key(b.rows[0])
        };
        let mut next = 0;
        self.0.chunk_by(is_before).map(move |tables| {
            let positions = next..;
            next += tables.len() as u32;
            tables.iter().zip(positions).flat_map(|(TableHits { place, table, rows }, position)| {
                rows.iter().map(move |&row| {
                    let piece = Piece { locator: table.locator(row), part: place.part };
                    (table.key(row), Hit { piece, table: position, row })
                })
            })
        })
    }

    pub fn tables(&self) -> &[TableHits<'a>] {
        &self.0
    }

    pub fn into_tables(self) -> Vec<TableRef> {
        self.0.iter().map(|own| own.place).collect()
    }
}

impl View {
    /// Visits the tables of the active series that the selectors accept and whose newest sample is
    /// in `range`, each with the position of its index, that index, and their rows.
    pub(super) fn visit_active<'a>(
        &'a self,
        selectors: &[impl AsRef<[Matcher]>],
        range: TimeRange,
        mut visit: impl FnMut(usize, Index<'a>, &Table<'_>, &[u32]),
    ) {
        let (parts, indexes) =
            ([Part::Head(self.active.clone())], Vec::from_iter(self.active.indexes()));
        // Only a block can fail to be read.
        let Ok(hits) = Hits::find(&parts, selectors, range, Precision::Active) else { return };
        for TableHits { place, table, rows } in hits.tables() {
            visit(place.segment as usize, indexes[place.segment as usize], table, rows);
        }
    }

    /// The slots of the active series that the matchers accept, whose newest sample is in `range`.
    pub fn slots_ending_within(&self, matchers: &[Matcher], range: TimeRange) -> Vec<u32> {
        let mut slots = Vec::new();
        self.visit_active(&[matchers], range, |_, _, table, rows| {
            slots.extend(rows.iter().map(|&row| table.locator(row) as u32));
        });
        slots
    }
}

/// Makes one of the hits that several selectors have in a table.
fn unite(all: &mut Vec<TableHits<'_>>) {
    all.sort_by_key(|own| own.place);
    all.dedup_by(|later, kept| {
        let is_same = later.place == kept.place;
        if is_same {
            kept.rows.append(&mut later.rows);
            kept.rows.sort();
            kept.rows.dedup();
        }
        is_same
    });
}

fn count(tables: &[TableHits<'_>]) -> usize {
    tables.iter().map(|own| own.rows.len()).sum()
}

/// Those of `rows` that have samples in `range`.
fn present(
    part: &Part,
    table: &Table<'_>,
    rows: &[u32],
    range: TimeRange,
    precision: Precision,
) -> Result<Vec<u32>, ReadError> {
    if let (Precision::Active, Part::Head(head)) = (precision, part) {
        let newest = |row: u32| head.run(table.locator(row) as u32).lock().horizon;
        let is_active = |row: &u32| range == TimeRange::ALL || range.contains(newest(*row));
        return Ok(rows.iter().copied().filter(is_active).collect());
    }
    let is_present = |&row: &u32| part.is_present(table, row, range);
    let seem_present = || {
        // A few restarts must not count as churn.
        let probes = rows.iter().step_by(rows.len() / PROBES);
        matches!(part, Part::Head(_))
            && probes.filter(|row| !matches!(is_present(row), Ok(true))).count() <= PROBES / 12
    };
    let may_guess = precision == Precision::Rough && rows.len() >= 8 * PROBES;
    if part.all_present(table, range) || may_guess && seem_present() {
        return Ok(rows.to_vec());
    }
    let mut present = Vec::with_capacity(rows.len());
    for (at, row) in rows.iter().enumerate() {
        if let (Part::Head(head), Some(&later)) = (part, rows.get(at + LOOKAHEAD)) {
            head.prefetch_run(table.locator(later) as u32);
        }
        present.extend(is_present(row)?.then_some(row));
    }
    Ok(present)
}
