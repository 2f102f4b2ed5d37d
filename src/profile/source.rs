//! The series of a request, and what each adds to a profile.

use std::sync::Arc;

use super::Request;
use super::sketches::Profile;
use crate::exec::LabelTable;
use crate::model::{ABSENT, LabelColumn, TimeRange};
use crate::store::{ReadError, Selection};

pub(super) struct Source {
    pub labels: LabelTable,
    selection: Arc<Selection>,
    range: TimeRange,
    /// The label that is profiled, if one is.
    pub texts: Option<Texts>,
}

impl Source {
    pub fn new(request: &Request, selection: Selection) -> Self {
        let selection = Arc::new(selection);
        let labels = LabelTable::of_selection(selection.clone());
        let texts = request.label.as_ref().map(|name| Texts::new(labels.column(name)));
        Self { labels, selection, range: request.range, texts }
    }

    /// One thread's means of adding a series to a profile.
    pub fn reader(&self) -> impl FnMut(usize, &mut Profile) -> Result<(), ReadError> {
        let mut reader = self.selection.reader();
        move |series, profile| {
            match &self.texts {
                Some(texts) => texts.add_to(profile, series),
                None => profile.add_samples(reader.read(series, self.range)?),
            }
            Ok(())
        }
    }
}

/// A label's values, each known by its rank, so that a profile compares whole texts as integers.
pub(super) struct Texts {
    column: LabelColumn,
    codes_by_rank: Vec<u32>,
    ranks_by_code: Vec<u32>,
}

impl Texts {
    fn new(column: Option<&LabelColumn>) -> Self {
        let column = column.cloned().unwrap_or_default();
        let mut codes_by_rank = Vec::from_iter(0..column.dictionary.size() as u32);
        codes_by_rank.sort_unstable_by_key(|&code| column.dictionary.get(code));
        let mut ranks_by_code = vec![0; codes_by_rank.len()];
        (0..).zip(&codes_by_rank).for_each(|(rank, &code)| ranks_by_code[code as usize] = rank);
        Self { column, codes_by_rank, ranks_by_code }
    }

    fn add_to(&self, profile: &mut Profile, series: usize) {
        if let Some(&code) = self.column.codes.get(series).filter(|&&code| code != ABSENT) {
            profile.add_text(self.ranks_by_code[code as usize], self.column.value(series));
        }
    }

    pub fn at_rank(&self, rank: u32) -> &str {
        self.column.dictionary.get(self.codes_by_rank[rank as usize])
    }
}
