//! Samples that are gone for every read, but still in their block.

use serde::{Deserialize, Serialize};

use crate::model::{Matcher, TimeRange};
use crate::store::index::{Filter, Index, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    pub matchers: Vec<Matcher>,
    /// It spares the series that one of these selectors accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Vec<Matcher>>,
    pub range: TimeRange,
    #[serde(default)]
    pub burial: Burial,
}

/// Why the samples are gone, which decides when their space is freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Burial {
    /// When the block is next merged.
    #[default]
    Deleted,
    /// At once: retention has taken them.
    Expired,
    /// Never: retention hides them for its day of grace, and they may come back.
    Hidden,
}

impl Tombstone {
    pub fn deletion(matchers: &[Matcher], range: TimeRange) -> Self {
        Self { matchers: matchers.to_vec(), except: Vec::new(), range, burial: Burial::Deleted }
    }

    pub fn has_series_of(&self, other: &Self) -> bool {
        (&self.matchers, &self.except) == (&other.matchers, &other.except)
    }

    /// Visits the rows of its series, whatever their times.
    pub(in crate::store) fn visit_rows<'a>(
        &'a self,
        index: &Index<'a>,
        mut visit: impl FnMut(&Table<'a>, u32),
    ) {
        let mut filter = Filter::new(index, &self.matchers);
        let mut spared = Vec::from_iter(self.except.iter().map(|selector| {
            let mut filter = Filter::new(index, selector);
            (filter.take_tables(), filter)
        }));
        for number in filter.take_tables() {
            let table = index.table(number);
            let mut rows = filter.rows(&table).to_vec();
            for (tables, filter) in &mut spared {
                if !rows.is_empty() && tables.binary_search(&number).is_ok() {
                    let spared = filter.rows(&table);
                    rows.retain(|row| spared.binary_search(row).is_err());
                }
            }
            rows.into_iter().for_each(|row| visit(&table, row));
        }
    }
}
