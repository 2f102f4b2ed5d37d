//! Reading grids whose cells are groups of series.

use foldhash::HashMap;

use super::legs::{GroupRoute, Leg};
use super::{GridReadError, PARALLEL_COST, fit, map};
use crate::grid::Grids;
use crate::grid::cell::{UNKNOWN, buckets, increments, instant};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::{Cell, CellLabel, Sheet, SheetRef, Unusable};
use crate::kernel::MISSING;
use crate::model::{Budget, Cancel, Labels, Millis, OverBudget, Reservation, Steps};
use crate::sketch::Estimate;

/// Decoded cells take at most about so many times their bytes on disk.
const DECODED_PER_STORED: usize = 16;

/// What grids know of a question, step by step.
pub struct GroupReading {
    pub rows: Vec<GroupRow>,
    /// For each step that closed panes cover, the worst error of a value there, and the samples
    /// that the grid stands in for.
    pub steps: Vec<Option<(f64, f64)>>,
    held: Reservation,
}

pub struct GroupRow {
    pub labels: Labels,
    /// One for each step; missing where it has none, or none that is good enough.
    pub values: Vec<f64>,
    /// The covered steps at which the grid cannot keep the promise, in rising order.
    pub missed: Vec<usize>,
}

pub(super) struct Group {
    pub labels: Labels,
    pub samples: u64,
    pub estimates: Vec<Option<Estimate>>,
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
            _ => self.each_group(sheet, is_parallel, |cells| self.estimate(sheet, cells, ends)),
        }
    }

    /// The sheet's groups, with what `estimate` makes of each one's cells.
    pub(super) fn each_group<'a>(
        &self,
        sheet: &'a SheetRef,
        is_parallel: bool,
        estimate: impl Fn(&[&Cell]) -> Result<Vec<Option<Estimate>>, Unusable> + Sync,
    ) -> Result<Vec<Group>, Fault<'a>> {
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

    fn estimate(
        &self,
        sheet: &SheetRef,
        cells: &[&Cell],
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let (panes, width) = (sheet.panes(), self.window.width);
        match self.statistic {
            Statistic::AcrossSeries(fold) | Statistic::OverTime(fold) => {
                instant::read(sheet.shape().measure, fold, cells, panes, ends)
            }
            Statistic::SummedChange(change) | Statistic::SeriesChange(change) => {
                increments::read(cells, panes, ends, width, change.divisor(width))
            }
            Statistic::BucketQuantile { quantile, .. } => {
                buckets::read(cells, panes, ends, width, quantile)
            }
            _ => Ok(vec![Some(UNKNOWN); ends.count]),
        }
    }
}

impl Grids {
    /// Every value that the route gives within the `allowed` relative error.
    pub fn read_groups(
        &self,
        question: &Question<'_>,
        &GroupRoute { ref legs, ends, cost, .. }: &GroupRoute,
        allowed: f64,
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<GroupReading, GridReadError> {
        let sheets = || legs.iter().flat_map(|leg| &leg.sheets);
        SheetRef::fetch_all(sheets());
        let is_parallel = cost > PARALLEL_COST;
        let answers = map(&Vec::from_iter(legs), is_parallel, |&leg| {
            cancel.check()?;
            let per_group = leg.steps.len() * size_of::<Option<Estimate>>();
            let most = leg.sheets.iter().fold(0usize, |bytes, sheet| {
                let entry = sheet.entry();
                let estimates = per_group + question.bytes_per_pane() * sheet.panes().count;
                let decoded = entry.length as usize * DECODED_PER_STORED;
                bytes.saturating_add(entry.cells.saturating_mul(estimates).saturating_add(decoded))
            });
            let mut held = budget.reserve(most)?;
            let answer = question.answer(leg, ends, is_parallel);
            held.shrink_to(per_group * answer.as_ref().map_or(0, Vec::len));
            Ok::<_, GridReadError>((answer, held))
        });

        let mut reading = GroupReading {
            rows: Vec::new(),
            steps: vec![None; ends.count],
            held: budget.reserve(0)?,
        };
        let (mut rows, metric) = (HashMap::default(), self.metric_or_new(question.metric));
        // What raw evaluation would read for each step.
        let seen = if ends.count > 1 { ends.interval } else { question.window.width };
        for (leg, answer) in legs.iter().zip(answers) {
            match answer?.0 {
                Ok(groups) => reading.add(leg, groups, &mut rows, seen, allowed)?,
                Err((sheet, cause)) => self.discard(&metric, &sheet.segment, &cause),
            }
        }
        self.served(&metric, sheets().map(SheetRef::shape));
        Ok(reading)
    }
}

impl GroupReading {
    /// One that has no values yet.
    pub fn add_row(&mut self, labels: Labels) -> Result<&mut GroupRow, OverBudget> {
        self.held.grow(self.steps.len() * size_of::<f64>())?;
        let values = vec![MISSING; self.steps.len()];
        Ok(self.rows.push_mut(GroupRow { labels, values, missed: Vec::new() }))
    }

    fn add(
        &mut self,
        leg: &Leg,
        groups: Vec<Group>,
        rows: &mut HashMap<Labels, usize>,
        seen_per_step: Millis,
        allowed: f64,
    ) -> Result<(), OverBudget> {
        let built_for = leg.last().contents.directory.end - leg.sheets[0].start();
        let share = seen_per_step.0 as f64 / built_for.0 as f64;
        let samples = groups.iter().map(|group| group.samples as f64).sum::<f64>() * share.min(1.0);
        let mut errors = vec![0.0_f64; leg.steps.len()];
        for Group { labels, estimates, .. } in groups {
            if estimates.iter().all(Option::is_none) {
                continue;
            }
            let index = *rows.entry(labels.clone()).or_insert(self.rows.len());
            if index == self.rows.len() {
                self.add_row(labels)?;
            }
            let row = &mut self.rows[index];
            for ((step, estimate), worst) in leg.steps.clone().zip(estimates).zip(&mut errors) {
                match estimate.map(|estimate| fit(estimate, allowed)) {
                    Some(Some((value, error))) => {
                        (row.values[step], *worst) = (value, worst.max(error))
                    }
                    Some(None) => row.missed.push(step),
                    None => {}
                }
            }
        }
        leg.steps
            .clone()
            .zip(errors)
            .for_each(|(step, error)| self.steps[step] = Some((error, samples)));
        Ok(())
    }
}
