//! A metric's series, sorted into cells by some of their labels.

use foldhash::HashMap;

use crate::grid::sheet::CellLabel;
use crate::model::{ABSENT, LabelColumn, METRIC_NAME};
use crate::store::Selection;

/// Every label of the selected series but the metric's name.
pub(in crate::grid) struct LabelColumns {
    /// Sorted.
    pub names: Vec<String>,
    pub columns: Vec<LabelColumn>,
    pub rows: usize,
}

/// Which cell each row is in.
#[derive(Clone)]
pub(in crate::grid) struct Partition {
    /// The indices of all the labels on which each cell's rows agree, in rising order.
    pub labels: Vec<usize>,
    pub cell_of: Vec<u32>,
    /// The first row of each cell.
    pub firsts: Vec<u32>,
}

impl LabelColumns {
    pub fn of(selection: &Selection) -> Self {
        Self::of_those(selection, |_| true)
    }

    pub fn of_those(selection: &Selection, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut names = selection.label_names();
        names.retain(|name| name != METRIC_NAME && is_wanted(name));
        let columns = names.iter().map(|name| selection.column(name)).collect();
        Self { names, columns, rows: selection.len() }
    }

    pub fn index(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// The labels that all rows have.
    pub fn universal(&self) -> Vec<String> {
        let labels = self.names.iter().zip(&self.columns);
        labels
            .filter(|(_, own)| !own.codes.contains(&ABSENT))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// By these labels, and by all that they determine.
    pub fn partition(&self, labels: impl IntoIterator<Item = usize>) -> Partition {
        let firsts = Vec::from_iter((self.rows > 0).then_some(0));
        let whole = Partition { labels: Vec::new(), cell_of: vec![0; self.rows], firsts };
        labels.into_iter().fold(self.closed(whole), |cells, label| self.split(&cells, label))
    }

    pub fn split(&self, partition: &Partition, label: usize) -> Partition {
        if partition.labels.contains(&label) {
            return partition.clone();
        }
        let (mut known, mut firsts) = (HashMap::default(), Vec::new());
        let keys = partition.cell_of.iter().zip(&self.columns[label].codes);
        let cell_of = (0..).zip(keys).map(|(row, (&cell, &code))| {
            *known.entry((cell, code)).or_insert_with(|| {
                firsts.push(row);
                firsts.len() as u32 - 1
            })
        });
        let cell_of = cell_of.collect();
        self.closed(Partition { labels: Vec::new(), cell_of, firsts })
    }

    fn closed(&self, partition: Partition) -> Partition {
        let is_determined = |&label: &usize| {
            let codes = &self.columns[label].codes;
            let first_code = |cell: u32| codes[partition.firsts[cell as usize] as usize];
            partition.cell_of.iter().zip(codes).all(|(&cell, &code)| code == first_code(cell))
        };
        Partition { labels: (0..self.names.len()).filter(is_determined).collect(), ..partition }
    }

    pub fn names_in(&self, partition: &Partition) -> Vec<String> {
        partition.labels.iter().map(|&label| self.names[label].clone()).collect()
    }

    pub fn values_in(&self, partition: &Partition) -> Vec<CellLabel> {
        let of_label = |&label: &usize| {
            let values =
                partition.firsts.iter().map(|&row| self.columns[label].value(row as usize));
            let LabelColumn { dictionary, codes } = values.collect();
            CellLabel { values: dictionary.values().map(Into::into).collect(), codes }
        };
        partition.labels.iter().map(of_label).collect()
    }
}

impl Partition {
    pub fn cells(&self) -> usize {
        self.firsts.len()
    }

    /// Whether it has all of the other's labels.
    pub fn refines(&self, other: &Self) -> bool {
        other.labels.iter().all(|label| self.labels.contains(label))
    }

    /// All rows, cell after cell, and within a cell in their own order.
    pub fn rows(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter(0..self.cell_of.len());
        rows.sort_by_key(|&row| self.cell_of[row]);
        rows
    }
}
