//! The series of a request, and what each adds to a profile.

use std::sync::Arc;

use super::Request;
use super::sketches::Profile;
use crate::exec::LabelTable;
use crate::model::{ABSENT, LabelColumn, TimeRange};
use crate::store::{ReadError, Selection, Store};

pub(super) struct Source {
    /// Of each series, once.
    pub labels: LabelTable,
    /// Each series' selection, and its row there.
    places: Vec<(u32, u32)>,
    selections: Vec<Arc<Selection>>,
    range: TimeRange,
    /// The label that is profiled, if one is.
    pub texts: Option<Texts>,
}

impl Source {
    pub fn open(request: &Request, store: &Store) -> Result<Self, ReadError> {
        let select = |matchers: &Vec<_>| store.select(matchers, request.range).map(Arc::new);
        let selections = request.selectors.iter().map(select).collect::<Result<Vec<_>, _>>()?;
        let (mut labels, mut places) = (LabelTable::default(), Vec::new());
        for (index, selection) in (0..).zip(&selections) {
            labels = labels.chain(&LabelTable::of_selection(selection.clone()));
            places.extend((0..selection.len() as u32).map(|row| (index, row)));
            if index > 0 {
                let firsts = labels.groups().firsts();
                places = firsts.iter().map(|&row| places[row as usize]).collect();
                labels = labels.select(&firsts);
            }
        }
        let texts = request.label.as_ref().map(|name| Texts::new(labels.column(name)));
        Ok(Self { labels, places, selections, range: request.range, texts })
    }

    /// One thread's means of adding a series to a profile.
    pub fn reader(&self) -> impl FnMut(usize, &mut Profile) -> Result<(), ReadError> {
        let mut readers =
            Vec::from_iter(self.selections.iter().map(|selection| selection.reader()));
        move |series, profile| {
            let (selection, row) = self.places[series];
            match &self.texts {
                Some(texts) => texts.add_to(profile, series),
                None => {
                    profile.add_samples(readers[selection as usize].read(row as usize, self.range)?)
                }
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
