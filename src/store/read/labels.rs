//! Label names, label values, label sets and exemplars over the union of several selectors.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use foldhash::HashSetExt;

use super::part::{Candidate, GO_ON, Scanned};
use super::{Cursor, Part, Piece};
use crate::model::{Exemplar, Labels, Matcher, TimeRange};
use crate::store::index::{Dictionary, Filter, Index, TableLabel};
use crate::store::{ReadError, Store};

/// No selector stands for all series.
pub(super) fn or_all(selectors: &[Vec<Matcher>]) -> &[Vec<Matcher>] {
    const ALL: &[Vec<Matcher>] = &[Vec::new()];
    if selectors.is_empty() { ALL } else { selectors }
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Visits the tables of all parts for each selector in turn.
fn scan_all<'a>(
    parts: &'a [Part],
    selectors: &'a [Vec<Matcher>],
    mut visit: impl FnMut(usize, Candidate<'a, '_>) -> Scanned,
) -> Result<(), ReadError> {
    for (position, part) in parts.iter().enumerate() {
        for matchers in or_all(selectors) {
            if part.scan(matchers, |candidate| visit(position, candidate))?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// What a text takes beyond its bytes, as a `String` in a list and while it is sorted.
const TEXT_OVERHEAD: usize = 48;

/// Copies texts, once `charge` has agreed to their memory.
fn owned<E>(
    texts: Vec<&str>,
    charge: impl FnOnce(usize) -> Result<(), E>,
) -> Result<Vec<String>, E> {
    charge(texts.iter().map(|text| text.len() + TEXT_OVERHEAD).sum())?;
    Ok(texts.into_iter().map(str::to_owned).collect())
}

/// Each call is over the union of the selectors, or over all series if there is none. Those that
/// end in `within` ask `charge` for the memory of their result before they take it.
impl Store {
    /// Sorted.
    pub fn label_names(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<String>, ReadError> {
        self.label_names_within(selectors, range, |_| Ok(()))
    }

    /// The first `limit` in sorted order.
    pub fn label_values(
        &self,
        name: &str,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
    ) -> Result<Vec<String>, ReadError> {
        self.label_values_within(name, selectors, range, limit, |_| Ok(()))
    }

    /// Visits all series, or any `limit` of them, as rows of tables of labels.
    pub fn series(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
        mut visit: impl FnMut(&[TableLabel<'_>], &[u32]),
    ) -> Result<(), ReadError> {
        self.try_series(selectors, range, limit, |labels, rows| {
            visit(labels, rows);
            Ok(())
        })
    }

    /// By labels and then by time.
    pub fn exemplars(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Vec<(Labels, Vec<Exemplar>)>, ReadError> {
        self.exemplars_within(selectors, range, |_| Ok(()))
    }

    pub fn label_names_within<E: From<ReadError>>(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        charge: impl FnOnce(usize) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let view = self.readable();
        let range = view.visible(range);
        let (parts, mut names) = (view.indexed_parts(range)?, BTreeSet::new());
        // The labels of the index at hand that are among the names.
        let (mut at_hand, mut noted) = (None, Vec::new());
        scan_all(
            &parts,
            selectors,
            |position, Candidate { segment, index, table, filter, .. }| {
                if at_hand.replace((position, segment)) != Some((position, segment)) {
                    let known = |label| names.contains(index.names.get(label));
                    noted = (0..index.names.size()).map(known).collect();
                }
                if table.labels.iter().all(|(label, _)| noted[*label as usize]) {
                    return GO_ON;
                }
                let found = filter.visit_rows(&table, |row| {
                    parts[position].is_present(&table, row, range).map(stop_if)
                })?;
                for &(label, _) in table.labels.iter().filter(|_| found.is_break()) {
                    noted[label as usize] = true;
                    names.insert(index.names.get(label));
                }
                GO_ON
            },
        )?;
        owned(Vec::from_iter(names), charge)
    }

    pub fn label_values_within<E: From<ReadError>>(
        &self,
        name: &str,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
        charge: impl FnOnce(usize) -> Result<(), E>,
    ) -> Result<Vec<String>, E> {
        let view = self.readable();
        let range = view.visible(range);
        let (parts, limit) = (view.indexed_parts(range)?, limit.unwrap_or(usize::MAX));
        // Without churn, one part after another has the same dictionary.
        let mut found = Vec::<(Dictionary<'_>, Vec<bool>)>::new();
        for part in &parts {
            for index in part.indexes()? {
                let Some(label) = index.names.code(name) else { continue };
                let dictionary = index.values(label);
                let same = found.pop_if(|(known, _)| *known == dictionary);
                let mut used =
                    same.map_or_else(|| vec![false; dictionary.size() as usize], |own| own.1);
                mark_used(part, &index, label, or_all(selectors), range, &mut used)?;
                found.push((dictionary, used));
            }
        }
        let mut values = Vec::new();
        for (dictionary, used) in found {
            let is_first = values.is_empty();
            let codes =
                dictionary.sorted_codes().filter(|&code| used.get(code as usize) == Some(&true));
            values.extend(codes.take(limit).map(|code| dictionary.get(code)));
            if !is_first {
                // Two sorted runs, which a stable sort merges in one pass.
                values.sort();
                values.dedup();
                values.truncate(limit);
            }
        }
        owned(values, charge)
    }

    /// [`series`](Self::series), until `visit` fails.
    pub fn try_series<E: From<ReadError>>(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        limit: Option<usize>,
        mut visit: impl FnMut(&[TableLabel<'_>], &[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        /// Room for a usual limit, so that the set does not grow.
        const EXPECTED: usize = 2048;
        let view = self.readable();
        let range = view.visible(range);
        let (parts, limit) = (view.indexed_parts(range)?, limit.unwrap_or(usize::MAX));
        let mut outcome = Ok(());
        let mut seen = foldhash::HashSet::with_capacity(limit.min(EXPECTED));
        scan_all(&parts, selectors, |position, Candidate { index, table, filter, .. }| {
            let (part, mut new_rows) = (&parts[position], Vec::new());
            let all_present = part.all_present(&table, range);
            let flow = filter.visit_rows(&table, |row| {
                let has_room = seen.len() < limit;
                if has_room
                    && (all_present || part.is_present(&table, row, range)?)
                    && seen.insert(table.key(row))
                {
                    new_rows.push(row);
                }
                Ok::<_, ReadError>(stop_if(!has_room))
            });
            if !new_rows.is_empty() {
                outcome = visit(&Vec::from_iter(index.columns(&table)), &new_rows);
            }
            Ok(stop_if(flow?.is_break() || outcome.is_err()))
        })?;
        outcome
    }

    pub fn exemplars_within<E: From<ReadError>>(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
        mut charge: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<Vec<(Labels, Vec<Exemplar>)>, E> {
        let view = self.readable();
        let range = view.visible(range);
        let blocks = view.blocks.iter().filter(|block| block.entry.contents.reach.overlaps(range));
        let heads = view.heads().cloned().map(Part::Head);
        let parts = Vec::from_iter(blocks.cloned().map(Part::Block).chain(heads));
        let mut holders = BTreeMap::<_, Vec<_>>::new();
        let (mut probe, mut outcome) = (Vec::new(), Ok(()));
        scan_all(&parts, selectors, |position, Candidate { index, table, filter, .. }| {
            for &row in filter.rows(&table) {
                let piece = Piece { locator: table.locator(row), part: position as u32 };
                parts[position].read_exemplars(piece.locator, range, &mut probe)?;
                if probe.is_empty() {
                    continue;
                }
                let series = index.labels(&table, row);
                let bytes = |labels: &Labels| labels.as_bytes().len() + size_of::<Exemplar>();
                let exemplars: usize = probe.drain(..).map(|one| bytes(&one.labels)).sum();
                outcome = charge(bytes(&series) + exemplars);
                if outcome.is_err() {
                    return Ok(ControlFlow::Break(()));
                }
                holders.entry(series).or_default().push(piece);
            }
            GO_ON
        })?;
        outcome?;
        let read = |(labels, pieces): (_, Vec<_>)| {
            Ok((labels, Cursor::exemplars(&parts, &pieces, range)?))
        };
        holders.into_iter().map(read).collect()
    }
}

/// Marks each code of a label that an accepted series has which is present in `range`.
fn mark_used(
    part: &Part,
    index: &Index<'_>,
    label: u32,
    selectors: &[Vec<Matcher>],
    range: TimeRange,
    used: &mut [bool],
) -> Result<(), ReadError> {
    let mut unused = used.iter().filter(|used| !**used).count();
    for matchers in selectors {
        let mut filter = Filter::new(index, matchers);
        for table in filter.take_tables().into_iter().map(|number| index.table(number)) {
            let Some(codes) = table.codes(label).filter(|_| table.range().overlaps(range)) else {
                continue;
            };
            let all_present = part.all_present(&table, range);
            let _ = filter.visit_rows(&table, |row| {
                let Some(used) = used.get_mut(codes.code(row) as usize) else { return GO_ON };
                if !*used && (all_present || part.is_present(&table, row, range)?) {
                    (*used, unused) = (true, unused - 1);
                }
                Ok(stop_if(unused == 0 || *used && codes.is_constant()))
            })?;
            if unused == 0 {
                return Ok(());
            }
        }
    }
    Ok(())
}
