//! What the series with each value of a label take, from the indexes alone.
//!
//! A block's index has the bytes and samples of each series. What no single series owns, such as
//! that index or a metric's summaries, is shared evenly among the series that it serves.

use std::cmp::Reverse;

use super::hits::{Hits, Precision, TableHits};
use super::labels::or_all;
use super::{Part, View};
use crate::model::{Cancel, Interrupted, Matcher, TimeRange};
use crate::store::folder::FileName;
use crate::store::index::{Column, Dictionary, Index, Sizes, Table, join};
use crate::store::{ReadError, Store};

/// Series between two looks at whether to stop.
const SERIES_PER_CHECK: u64 = 1 << 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// Empty for the series that lack the label.
    pub value: String,
    pub series: u64,
    pub active_series: u64,
    pub samples: u64,
    /// In blocks, the WAL and summaries.
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

#[derive(Clone, Copy, Default)]
struct Total {
    series: u64,
    active_series: u64,
    samples: u64,
    bytes: f64,
}

/// The totals for each value of a label.
struct Groups<'a> {
    label: &'a str,
    numbers: foldhash::HashMap<&'a str, u32>,
    totals: Vec<Total>,
    /// For each index that was met: its values, and each one's group or [`Groups::UNMET`].
    indexes: Vec<(Dictionary<'a>, Vec<u32>)>,
    /// Their positions, by part and segment.
    positions: foldhash::HashMap<(usize, usize), usize>,
}

/// Where the rows of one table find their groups.
#[derive(Clone, Copy)]
struct Grouping<'t> {
    index: usize,
    codes: Option<Column<'t>>,
}

impl<'a> Groups<'a> {
    const UNMET: u32 = u32::MAX;
    /// The group of the series that lack the label.
    const ABSENT: u32 = 0;

    fn new(label: &'a str) -> Self {
        let (numbers, totals) =
            ([("", Self::ABSENT)].into_iter().collect(), vec![Total::default()]);
        Self { label, numbers, totals, indexes: Vec::new(), positions: Default::default() }
    }

    fn grouping<'t>(
        &mut self,
        place: (usize, usize),
        index: &Index<'a>,
        table: &Table<'t>,
    ) -> Grouping<'t> {
        let label = index.names.code(self.label);
        let index = *self.positions.entry(place).or_insert_with(|| {
            let values = label.map(|label| index.values(label)).unwrap_or_default();
            self.indexes.push((values, vec![Self::UNMET; values.size() as usize]));
            self.indexes.len() - 1
        });
        Grouping { index, codes: label.and_then(|label| table.codes(label)) }
    }

    #[inline]
    fn of(&mut self, Grouping { index, codes }: Grouping<'_>, row: u32) -> &mut Total {
        let (values, groups) = &mut self.indexes[index];
        let code = codes.map(|codes| codes.code(row));
        let group = match code.and_then(|code| Some((code, groups.get_mut(code as usize)?))) {
            Some((code, group)) if *group == Self::UNMET => {
                *group = *self.numbers.entry(values.get(code)).or_insert_with(|| {
                    self.totals.push(Total::default());
                    self.totals.len() as u32 - 1
                });
                *group
            }
            Some((_, group)) => *group,
            None => Self::ABSENT,
        };
        &mut self.totals[group as usize]
    }

    fn finish(self) -> Vec<Usage> {
        let rows = self.numbers.into_iter().filter_map(|(value, group)| {
            let Total { series, active_series, samples, bytes } = self.totals[group as usize];
            let (value, bytes) = (value.to_owned(), bytes.round() as u64);
            (series > 0).then_some(Usage { value, series, active_series, samples, bytes })
        });
        let mut rows = Vec::from_iter(rows);
        rows.sort_unstable_by(|a, b| {
            (Reverse(a.bytes), &a.value).cmp(&(Reverse(b.bytes), &b.value))
        });
        rows
    }
}

/// The bytes of a part that its index gives to no series.
#[derive(Clone, Copy, Default)]
struct Shares {
    per_series: f64,
    per_sample: f64,
}

/// How the rows of one table are counted.
struct Account<'t> {
    grouping: Grouping<'t>,
    sizes: Sizes<'t>,
    shares: Shares,
}

fn share(bytes: u64, among: u64) -> f64 {
    bytes as f64 / among.max(1) as f64
}

impl Store {
    /// For each value of the label `by`, what the union of the selectors takes, or all series if
    /// there is none. The most bytes come first.
    pub fn usage(
        &self,
        by: &str,
        selectors: &[Vec<Matcher>],
        cancel: &Cancel,
    ) -> Result<Vec<Usage>, UsageError> {
        let (view, selectors) = (self.readable(), or_all(selectors));
        let range = view.visible(TimeRange::ALL);
        let parts = view.indexed_parts(range)?;
        let indexes = parts.iter().map(Part::indexes).collect::<Result<Vec<_>, _>>()?;
        // The active head lists series of which it has no samples, so it has a pass of its own.
        let is_active =
            |part: &Part| matches!(part, Part::Head(head) if head.number == view.active.number);
        let closed = parts.iter().zip(&indexes).filter(|(part, _)| !is_active(part));
        let listed =
            Vec::from_iter(closed.flat_map(|(_, own)| own).copied().chain(view.active.indexes()));
        let rows = listed.iter().map(|index| index.rows).sum();
        let small_files = share(self.state.folder.small_file_bytes(), rows);
        let summaries = self.summary_shares(&listed);
        let common = |metric: &str| small_files + summaries.get(metric).unwrap_or(&0.0);
        let shares = Vec::from_iter(parts.iter().map(|part| self.shares(part, &view)));

        let (mut groups, hits) =
            (Groups::new(by), Hits::find(&parts, selectors, range, Precision::Exact)?);
        let accounts =
            Vec::from_iter(hits.tables().iter().map(|TableHits { place, table, .. }| {
                let (part, segment) = (place.part as usize, place.segment as usize);
                let (index, mut shares) = (&indexes[part][segment], shares[part]);
                if !is_active(&parts[part]) {
                    shares.per_series += common(index.metric(table));
                }
                Account {
                    grouping: groups.grouping((part, segment), index, table),
                    sizes: table.sizes(),
                    shares,
                }
            }));
        let mut joined = 0u64;
        join(hits.lists(), |_, hits| {
            let total = groups.of(accounts[hits[0].table as usize].grouping, hits[0].row);
            total.series += 1;
            for hit in hits {
                let Account { sizes, shares, .. } = &accounts[hit.table as usize];
                let samples = match &parts[hit.piece.part as usize] {
                    Part::Block(_) => sizes.samples(hit.row),
                    Part::Head(head) => head.run(hit.piece.locator as u32).lock().samples(),
                };
                total.samples += samples;
                total.bytes += sizes.bytes(hit.row) as f64
                    + shares.per_series
                    + shares.per_sample * samples as f64;
            }
            joined += 1;
            if joined.is_multiple_of(SERIES_PER_CHECK) { cancel.check() } else { Ok(()) }
        })?;

        let logged_index = view.active.index_bytes().min(self.wal_file_bytes(view.active.number));
        let in_wal = share(logged_index, view.active.series());
        view.visit_active(selectors, range, |segment, index, table, rows| {
            let grouping = groups.grouping((parts.len(), segment), &index, table);
            let bytes = in_wal + common(index.metric(table));
            for &row in rows {
                let total = groups.of(grouping, row);
                total.active_series += 1;
                total.bytes += bytes;
            }
        });
        Ok(groups.finish())
    }

    fn wal_file_bytes(&self, number: u64) -> u64 {
        self.state.folder.file(FileName::Wal(number)).metadata().map_or(0, |file| file.len())
    }

    fn shares(&self, part: &Part, view: &View) -> Shares {
        match part {
            Part::Block(block) => {
                let per_series = share(block.shared_bytes(), block.entry.contents.series);
                Shares { per_series, per_sample: 0.0 }
            }
            Part::Head(head) => {
                let listed = if head.number == view.active.number { head.index_bytes() } else { 0 };
                let logged = self.wal_file_bytes(head.number).saturating_sub(listed);
                Shares { per_series: 0.0, per_sample: share(logged, head.extent.lock().samples) }
            }
        }
    }

    /// For each metric that has summaries, their bytes for each of its rows in these indexes.
    fn summary_shares(&self, indexes: &[Index<'_>]) -> foldhash::HashMap<String, f64> {
        let bytes = self.state.vouchers.bytes_by_metric();
        let mut rows = foldhash::HashMap::<&str, u64>::default();
        for index in indexes.iter().take_while(|_| !bytes.is_empty()) {
            for table in index.all_tables().map(|number| index.table(number)) {
                *rows.entry(index.metric(&table)).or_default() += u64::from(table.rows());
            }
        }
        let shared = |(metric, bytes): (String, u64)| {
            let rows = *rows.get(&*metric)?;
            Some((metric, share(bytes, rows)))
        };
        bytes.into_iter().filter_map(shared).collect()
    }
}
