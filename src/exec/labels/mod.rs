//! The labels of many rows, as integer columns that are fetched only when they are needed.

mod groups;
mod order;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

pub use groups::{Groups, Members};

use super::{Meter, Result, Scope};
use crate::ir::{Dag, NodeId, Reduction};
use crate::model::{ABSENT, LabelColumn, Labels, METADATA, METRIC_NAME};
use crate::store::Selection;

/// Clones share their columns.
#[derive(Clone, Default)]
pub struct LabelTable {
    len: usize,
    /// A cell that is not set yet is filled from `stored`.
    columns: Arc<BTreeMap<Arc<str>, Arc<OnceLock<LabelColumn>>>>,
    stored: Option<Stored>,
    /// Under delayed name removal, which rows lose their metadata in the reply. `None` for none.
    doomed: Option<Arc<[bool]>>,
    /// The memory of text that the query made up.
    held: Vec<Arc<Meter>>,
}

#[derive(Clone)]
struct Stored {
    selection: Arc<Selection>,
    /// The selection's row for each of ours, unless they are the same.
    rows: Option<Arc<[u32]>>,
}

impl LabelTable {
    /// So many rows without labels.
    pub fn blank(len: usize) -> Self {
        Self { len, ..Self::default() }
    }

    pub fn of_selection(selection: Arc<Selection>) -> Self {
        let names = selection.label_names().into_iter();
        let columns = Arc::new(names.map(|name| (name.into(), Arc::default())).collect());
        let len = selection.len();
        Self { len, columns, stored: Some(Stored { selection, rows: None }), ..Self::default() }
    }

    pub fn of_labels(rows: &[Labels]) -> Self {
        let mut values: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (row, labels) in rows.iter().enumerate() {
            for (name, value) in labels.iter() {
                values.entry(name).or_insert_with(|| vec![""; rows.len()])[row] = value;
            }
        }
        let add = |table: Self, (name, values)| table.with(name, LabelColumn::from_iter(values));
        values.into_iter().fold(Self::blank(rows.len()), add)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Sorted. Some may be absent from every row.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(|name| &**name)
    }

    pub fn column(&self, name: &str) -> Option<&LabelColumn> {
        let fetch = || match &self.stored {
            Some(Stored { selection, rows: None }) => selection.column(name),
            Some(Stored { selection, rows: Some(rows) }) => gather(&selection.column(name), rows),
            None => std::iter::repeat_n("", self.len).collect(),
        };
        Some(self.columns.get(name)?.get_or_init(fetch))
    }

    /// By name.
    pub fn columns(&self) -> impl DoubleEndedIterator<Item = (&str, &LabelColumn)> {
        self.columns.keys().filter_map(|name| Some((&**name, self.column(name)?)))
    }

    /// `""` where the label is absent.
    pub fn value(&self, row: usize, name: &str) -> &str {
        self.column(name).map_or("", |column| column.value(row))
    }

    pub fn metric(&self, row: usize) -> &str {
        self.value(row, METRIC_NAME)
    }

    pub fn labels(&self, row: usize) -> Labels {
        Labels::from_sorted(self.columns().map(|(name, column)| (name, column.value(row))))
    }

    /// About what its codes take once all are fetched, for each row.
    pub fn bytes_per_row(&self) -> usize {
        (self.columns.len() + 1) * size_of::<u32>()
    }

    /// Holds the memory for the text that the query may fetch of these series of the node `scan`.
    /// Fetching cannot fail, so this comes first.
    pub fn holding_text(self, dag: &Dag, scan: NodeId, scope: &Scope) -> Result<Self> {
        /// The labels of fewer series are not worth the time that it takes to measure them.
        const FEWEST_MEASURED: usize = 256;
        let Some(stored) = self.stored.as_ref().filter(|_| self.len >= FEWEST_MEASURED) else {
            return Ok(self);
        };
        let (needed, mut meter) = (dag.labels_needed_of(scan), scope.meter()?);
        for name in self.names().filter(|name| needed.as_ref().is_none_or(|own| own.contains(name)))
        {
            meter.charge(stored.selection.text_bytes(name))?;
        }
        Ok(self.holding(meter))
    }

    /// Adds or replaces a label.
    pub fn with(mut self, name: &str, column: LabelColumn) -> Self {
        debug_assert_eq!(column.codes.len(), self.len);
        Arc::make_mut(&mut self.columns).insert(name.into(), Arc::new(column.into()));
        self
    }

    /// Keeps the memory reserved for as long as any table that is made from this one.
    pub fn holding(mut self, meter: Meter) -> Self {
        self.held.push(Arc::new(meter));
        self
    }

    /// No rows, but still the memory that it holds.
    pub(super) fn emptied(self) -> Self {
        Self { held: self.held, ..Self::default() }
    }

    pub fn only(mut self, names: &[impl AsRef<str>]) -> Self {
        let kept = names.iter().filter_map(|name| self.columns.get_key_value(name.as_ref()));
        self.columns = Arc::new(kept.map(|(name, cell)| (name.clone(), cell.clone())).collect());
        self
    }

    pub fn without(mut self, names: &[impl AsRef<str>]) -> Self {
        for name in names {
            if self.columns.contains_key(name.as_ref()) {
                Arc::make_mut(&mut self.columns).remove(name.as_ref());
            }
        }
        self
    }

    /// The labels by which this reduction tells its groups apart.
    pub fn reduced(&self, reduction: &Reduction) -> Self {
        match reduction {
            Reduction::By(names) => self.clone().only(names),
            Reduction::Without(names) => self.clone().without(names).without(&[METRIC_NAME]),
            Reduction::PerSeries(_) => self.clone(),
        }
    }

    /// These rows, in this order.
    pub fn select(&self, rows: &[u32]) -> Self {
        if rows.len() == self.len && rows.iter().copied().eq(0..self.len as u32) {
            return self.clone();
        }
        let columns = self.columns.iter().map(|(name, cell)| {
            let gathered = cell.get().map(|column| gather(column, rows).into());
            (name.clone(), Arc::new(gathered.unwrap_or_default()))
        });
        let stored = self.stored.as_ref().map(|stored| Stored {
            selection: stored.selection.clone(),
            rows: Some(stored.rows.as_ref().map_or_else(|| rows.into(), |own| pick(own, rows))),
        });
        let doomed = self.doomed.as_ref().map(|doomed| pick(doomed, rows));
        Self {
            len: rows.len(),
            columns: Arc::new(columns.collect()),
            stored,
            doomed,
            held: self.held.clone(),
        }
    }

    /// The rows of this table, then those of the other.
    pub fn chain(&self, other: &Self) -> Self {
        if self.is_empty() || other.is_empty() {
            return if other.is_empty() { self.clone() } else { other.clone() };
        }
        let mut both = Self::blank(self.len + other.len);
        for name in self.names().chain(other.names()) {
            if !both.columns.contains_key(name) {
                both = both.with(name, chain([self, other].map(|t| (t.column(name), t.len))));
            }
        }
        if self.has_doomed() || other.has_doomed() {
            let flags =
                [self, other].into_iter().flat_map(|t| (0..t.len).map(|row| t.is_doomed(row)));
            both.doomed = Some(flags.collect());
        }
        let is_new = |meter: &&Arc<Meter>| !self.held.iter().any(|own| Arc::ptr_eq(own, meter));
        both.held = self.held.iter().chain(other.held.iter().filter(is_new)).cloned().collect();
        both
    }

    /// Whether all rows agree on these labels, so that without them they still differ.
    pub fn agrees_on(&self, names: &[&str]) -> bool {
        let is_constant =
            |column: &LabelColumn| column.codes.windows(2).all(|two| two[0] == two[1]);
        self.len < 2 || names.iter().filter_map(|name| self.column(name)).all(is_constant)
    }

    pub(super) fn has_doomed(&self) -> bool {
        self.doomed.is_some()
    }

    pub(super) fn is_doomed(&self, row: usize) -> bool {
        self.doomed.as_ref().is_some_and(|doomed| doomed[row])
    }

    pub(super) fn dooming(self, is_doomed: impl Fn(usize) -> bool) -> Self {
        let doomed: Arc<[bool]> = (0..self.len).map(is_doomed).collect();
        Self { doomed: doomed.contains(&true).then_some(doomed), ..self }
    }

    /// Removes the metadata of the doomed rows.
    pub(super) fn purged(&self) -> Self {
        let mut table = Self { doomed: None, ..self.clone() };
        for name in METADATA {
            if let Some(mut column) = self.column(name).cloned() {
                let doomed =
                    column.codes.iter_mut().enumerate().filter(|(row, _)| self.is_doomed(*row));
                doomed.for_each(|(_, code)| *code = ABSENT);
                table = table.with(name, column);
            }
        }
        table
    }
}

fn pick<T: Copy, C: FromIterator<T>>(items: &[T], rows: &[u32]) -> C {
    rows.iter().map(|&row| items[row as usize]).collect()
}

fn gather(column: &LabelColumn, rows: &[u32]) -> LabelColumn {
    /// Later work goes by the dictionary's size, so one that is mostly unused is not kept.
    const SPARSE: usize = 8;
    if rows.len() * SPARSE < column.dictionary.size() {
        return rows.iter().map(|&row| column.value(row as usize)).collect();
    }
    LabelColumn { dictionary: column.dictionary.clone(), codes: pick(&column.codes, rows) }
}

/// One column from two, each with its length. Text is compared once for each distinct value.
fn chain(parts: [(Option<&LabelColumn>, usize); 2]) -> LabelColumn {
    let columns = parts.iter().filter_map(|part| part.0);
    let recoded = LabelColumn::from_iter(columns.flat_map(|column| column.dictionary.values()));
    let (mut codes, mut new_codes) =
        (Vec::with_capacity(parts[0].1 + parts[1].1), &recoded.codes[..]);
    for (column, len) in parts {
        match column {
            None => codes.resize(codes.len() + len, ABSENT),
            Some(column) => {
                codes.extend(column.codes.iter().map(|&code| new_codes[code as usize]));
                new_codes = &new_codes[column.dictionary.size()..];
            }
        }
    }
    LabelColumn { dictionary: recoded.dictionary, codes }
}
