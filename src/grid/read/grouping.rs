//! Sorting a sheet's cells, or raw series, into the groups that a question asks for.

use crate::grid::build::{LabelColumns, Partition};
use crate::grid::question::Question;
use crate::grid::segment::SheetRef;
use crate::grid::sheet::{Cell, CellLabel, Sheet};
use crate::model::Labels;
use crate::store::Selection;

impl Question<'_> {
    fn groups_by(&self, name: &str) -> bool {
        self.grouping.as_ref().is_some_and(|grouping| grouping.contains(name))
    }

    /// The cells that the filters accept, by the labels of their groups.
    pub(super) fn group_cells<'a>(
        &self,
        found: &SheetRef,
        sheet: &'a Sheet,
    ) -> Vec<(Labels, Vec<&'a Cell>)> {
        let (names, own) = (&found.shape().labels, self.among(&found.contents.directory.universal));
        let is_absent = |name: &str| !names.iter().any(|own| own == name);
        if own.filters().any(|filter| is_absent(filter.name()) && !filter.matches_empty()) {
            return Vec::new();
        }
        let (mut cells, mut kept) = (Vec::from_iter(0..sheet.cells.len()), Vec::new());
        for (name, label) in names.iter().zip(&sheet.labels) {
            for filter in own.filters().filter(|filter| filter.name() == name) {
                let is_accepted =
                    Vec::from_iter(label.values.iter().map(|own| filter.matches(own)));
                cells.retain(|&cell| is_accepted[label.codes[cell] as usize]);
            }
            kept.extend(self.groups_by(name).then_some((name, label)));
        }
        let codes = |cell: usize| kept.iter().map(move |(_, label)| label.codes[cell]);
        cells.sort_by(|&a, &b| codes(a).cmp(codes(b)));
        let group = |cells: &[usize]| {
            let value = |label: &'a CellLabel| &*label.values[label.codes[cells[0]] as usize];
            let labels = kept.iter().map(|&(name, label)| (&**name, value(label))).collect();
            (labels, cells.iter().map(|&cell| &sheet.cells[cell]).collect())
        };
        cells.chunk_by(|&a, &b| codes(a).eq(codes(b))).map(group).collect()
    }

    /// Each group's labels, and which group each series is in. Nothing if the question's own
    /// function would drop one of those labels.
    pub(super) fn group_series(&self, selection: &Selection) -> Option<(Vec<Labels>, Partition)> {
        let own = LabelColumns::of_those(selection, |name| self.groups_by(name));
        let partition = own.partition(0..own.names.len());
        let labels = partition.firsts.iter().map(|&row| {
            let values = own.columns.iter().map(|column| column.value(row as usize));
            own.names.iter().map(String::as_str).zip(values).collect()
        });
        let labels = labels.collect();
        (!self.drops_any_of(&own.names)).then_some((labels, partition))
    }
}
