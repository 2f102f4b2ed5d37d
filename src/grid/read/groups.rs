//! Reading grids whose cells are groups of series.

use super::legs::{GroupRoute, Leg};
use super::{GridReadError, PARALLEL_COST, map};
use crate::grid::Grids;
use crate::grid::kind::Keying;
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::sheet::{Cell, CellLabel, Sheet, Unusable};
use crate::model::{Budget, Cancel, Labels, Reservation, Steps};
use crate::sketch::Estimate;

/// Decoded cells take at most about so many times their bytes on disk.
const DECODED_PER_STORED: usize = 16;

/// What a route's legs hold, before it is completed and held to an error.
pub struct GroupEstimates {
    /// For each leg, unless it could not be read.
    pub(super) legs: Vec<Option<(Vec<Group>, Reservation)>>,
}

pub(super) struct Group<T = Option<Estimate>> {
    pub labels: Labels,
    pub samples: u64,
    pub estimates: Vec<T>,
}

/// A sheet that could not be read, and why.
pub(super) type Fault<'a> = (&'a SheetRef, Unusable);

impl Question<'_> {
    fn answer<'a>(
        &self,
        leg: &'a Leg,
        ends: Steps,
        is_parallel: bool,
    ) -> Result<Vec<Group>, Fault<'a>> {
        let (sheet, ends) = (leg.last(), ends.slice(leg.steps.clone()));
        match self.statistic {
            Statistic::WindowExtreme { is_greatest } => {
                self.window_extremes(is_greatest, &leg.sheets, ends, is_parallel)
            }
            Statistic::SummedChange(change) if self.is_chained() => {
                self.chained_sums(change, &leg.sheets, ends, is_parallel)
            }
            _ => self.each_group(sheet, is_parallel, |cells| self.estimate(sheet, cells, ends)),
        }
    }

    /// The sheet's groups, with what `estimate` makes of each one's cells.
    pub(super) fn each_group<'a, T: Send>(
        &self,
        sheet: &'a SheetRef,
        is_parallel: bool,
        estimate: impl Fn(&[&Cell]) -> Result<Vec<T>, Unusable> + Sync,
    ) -> Result<Vec<Group<T>>, Fault<'a>> {
        let read = sheet.read().map_err(|cause| (sheet, cause))?;
        let groups =
            self.among(&sheet.contents.directory.universal).groups(&sheet.shape().labels, &read);
        let groups = map(&groups, is_parallel, |(labels, cells)| {
            let samples = cells.iter().fold(0, |sum, cell| cell.samples.saturating_add(sum));
            let estimates = estimate(cells).map_err(|cause| (sheet, cause))?;
            Ok(Group { labels: labels.clone(), samples, estimates })
        });
        groups.into_iter().collect()
    }

    /// The cells that the filters accept, by the labels of their groups.
    fn groups<'a>(&self, names: &[String], sheet: &'a Sheet) -> Vec<(Labels, Vec<&'a Cell>)> {
        if self
            .filters()
            .any(|filter| !names.iter().any(|name| name == filter.name()) && !filter.matches(""))
        {
            return Vec::new();
        }
        let mut cells = Vec::from_iter(0..sheet.cells.len());
        let mut kept = Vec::new();
        for (name, label) in names.iter().zip(&sheet.labels) {
            for filter in self.filters().filter(|filter| filter.name() == name) {
                let is_accepted =
                    Vec::from_iter(label.values.iter().map(|own| filter.matches(own)));
                cells.retain(|&cell| is_accepted[label.codes[cell] as usize]);
            }
            if self.grouping.as_ref().is_some_and(|grouping| grouping.contains(name)) {
                kept.push((name, label));
            }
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

    pub(super) fn estimate(
        &self,
        sheet: &SheetRef,
        cells: &[&Cell],
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let Keying::Groups(kind) = sheet.shape().measure.keying() else {
            return Err(Unusable::OTHER_KIND);
        };
        kind.estimate(self, cells, sheet.panes(), ends)
    }
}

impl Grids {
    pub fn read_groups(
        &self,
        question: &Question<'_>,
        &GroupRoute { ref legs, ends, cost, .. }: &GroupRoute,
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<GroupEstimates, GridReadError> {
        SheetRef::fetch_all(legs.iter().flat_map(|leg| &leg.sheets));
        let is_parallel = cost > PARALLEL_COST;
        let answers = map(&Vec::from_iter(legs), is_parallel, |&leg| {
            cancel.check()?;
            let per_group = leg.steps.len() * size_of::<Option<Estimate>>();
            let most = leg.sheets.iter().fold(0usize, |bytes, sheet| {
                let entry = sheet.entry();
                let estimates = question.bytes_per_cell(sheet, ends.slice(leg.steps.clone()));
                let decoded = entry.length as usize * DECODED_PER_STORED;
                bytes.saturating_add(entry.cells.saturating_mul(estimates).saturating_add(decoded))
            });
            let cells = leg.sheets.iter().map(|sheet| sheet.entry().cells).max().unwrap_or(0);
            let mut held = budget.reserve(most.saturating_add(cells.saturating_mul(per_group)))?;
            let answer = question.answer(leg, ends, is_parallel);
            held.shrink_to(per_group * answer.as_ref().map_or(0, Vec::len));
            Ok::<_, GridReadError>((answer, held))
        });

        let metric = self.metric(question.metric);

        let legs = answers.into_iter().map(|answer| {
            let (groups, held) = answer?;
            if let (Err((sheet, cause)), Some(metric)) = (&groups, &metric) {
                self.discard(metric, &sheet.segment, cause);
            }
            Ok(groups.ok().map(|groups| (groups, held)))
        });
        Ok(GroupEstimates { legs: legs.collect::<Result<_, GridReadError>>()? })
    }
}
