//! Reading grids whose cells are groups of series.

use std::ops::Range;

use foldhash::HashMap;

use super::{GridReadError, Offer, PARALLEL_COST, Promise, fit, map, opening_cost, promise};
use crate::grid::Grids;
use crate::grid::cell::{UNKNOWN, buckets, increments, instant};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::{Cell, CellLabel, Sheet, SheetRef, Unusable};
use crate::grid::shape::{FINEST_PANE, Family, Measure, Panes, Shape, is_aligned};
use crate::kernel::MISSING;
use crate::model::{
    Budget, Cancel, Labels, Millis, OverBudget, Reservation, Steps, SummaryKind, TimeRange,
};
use crate::sketch::Estimate;
use crate::store::Store;

/// What jitter and churn usually make of a summed increase in a window of whole panes.
const TYPICAL_INCREASE_ERROR: f64 = 0.002;
/// A window that cuts through panes is not offered if that alone costs more than this.
const WORST_EDGE_ERROR: f64 = 0.02;
/// Over less time, raw samples are about as quick as digests.
const WORTH_DIGESTS: Millis = Millis::hours(4);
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

/// A run of steps, and the sheet that answers it.
struct Leg {
    sheet: SheetRef,
    steps: Range<usize>,
    edge_error: f64,
}

struct Group {
    labels: Labels,
    samples: u64,
    estimates: Vec<Option<Estimate>>,
}

impl Question<'_> {
    /// Whether a grid of this measure and pane width could answer at these ends of windows.
    pub(in crate::grid) fn fits_panes(
        &self,
        ends: Steps,
        (measure, pane): (Measure, Millis),
        lookback: Millis,
    ) -> bool {
        let panes = Shape { labels: Vec::new(), measure, pane }.panes(Millis::ZERO, Millis::ZERO);
        match measure.family() {
            Family::Series => {
                let reach = ends.reach(self.window.width);
                reach.last - reach.first >= WORTH_DIGESTS && self.suits_digests(ends, pane)
            }
            // These are pinned, never learned.
            Family::Items => false,
            _ => self.edge_error(ends, panes, lookback).is_some(),
        }
    }

    /// What it costs that windows cut through such panes, if they can be answered.
    fn edge_error(&self, ends: Steps, panes: Panes, lookback: Millis) -> Option<f64> {
        let (width, pane) = (self.window.width, panes.width);
        if let Statistic::AcrossSeries(_) = self.statistic {
            (width == lookback && is_aligned(ends, pane)).then_some(0.0)
        } else if panes.tile(ends, width) {
            Some(0.0)
        } else {
            Some((pane + FINEST_PANE).0 as f64 / width.0 as f64)
                .filter(|&error| error <= WORST_EDGE_ERROR)
        }
    }

    fn answer(&self, leg: &Leg, ends: Steps, is_parallel: bool) -> Result<Vec<Group>, Unusable> {
        let sheet = leg.sheet.read()?;
        let groups =
            map(&self.groups(&leg.sheet.shape().labels, &sheet), is_parallel, |(labels, cells)| {
                let samples = cells.iter().fold(0, |sum, cell| cell.samples.saturating_add(sum));
                Ok(Group {
                    labels: labels.clone(),
                    samples,
                    estimates: self.estimate(leg, cells, ends)?,
                })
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
        leg: &Leg,
        cells: &[&Cell],
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let (panes, ends, width) =
            (leg.sheet.panes(), ends.slice(leg.steps.clone()), self.window.width);
        match self.statistic {
            Statistic::AcrossSeries(fold) | Statistic::OverTime(fold) => {
                instant::read(leg.sheet.shape().measure, fold, cells, panes, ends)
            }
            Statistic::SummedChange(change) | Statistic::SeriesChange(change) => {
                increments::read(cells, panes, ends, width, change.divisor(width))
            }
            Statistic::BucketQuantile { quantile, .. } => {
                buckets::read(cells, panes, ends, width, quantile)
            }
            Statistic::SeriesLatest | Statistic::DistinctItems | Statistic::HeavyItems { .. } => {
                Ok(vec![Some(UNKNOWN); ends.count])
            }
        }
    }

    /// Nanoseconds to answer a leg.
    fn cost(&self, leg: &Leg) -> f64 {
        let (entry, steps) = (leg.sheet.entry(), leg.steps.len() as f64);
        let (bytes, cells) = (f64::from(entry.length), entry.cells as f64);
        let bytes_per_pane = bytes / leg.sheet.panes().count.max(1) as f64;
        let chained = (self.window.width.0 / entry.shape.pane.0) as f64;
        // Cells are merged into groups first, which the index is not asked about.
        let groups = cells.sqrt();
        let per_step = match entry.shape.measure {
            Measure::Sums | Measure::Extremes | Measure::Moments => 2.0 * cells + 10.0 * groups,
            Measure::Increments | Measure::BucketShares => {
                bytes_per_pane / cells.max(1.0) * groups * (20.0 + chained / 4.0)
            }
            _ => bytes_per_pane + 100.0 * cells,
        };
        opening_cost(&leg.sheet) + 300.0 * cells + 0.8 * bytes + per_step * steps
    }
}

impl Grids {
    /// For each segment, the sheet that answers the most steps best and with the fewest bytes.
    fn legs(&self, question: &Question<'_>, measure: Measure, ends: Steps) -> Vec<Leg> {
        let segments = self.sheets(question, measure, TimeRange::new(ends.start, ends.last()));
        let legs = segments.into_iter().flat_map(|(_, segments)| segments).filter_map(|sheets| {
            let legs = sheets.into_iter().filter_map(|sheet| {
                let edge_error = question.edge_error(ends, sheet.panes(), self.options.lookback)?;
                let steps = ends.within(TimeRange::new(sheet.start() + Millis(1), sheet.end()));
                (!steps.is_empty()).then_some(Leg { sheet, steps, edge_error })
            });
            legs.min_by_key(|leg| {
                (leg.edge_error > 0.0, usize::MAX - leg.steps.len(), leg.sheet.entry().length)
            })
        });
        legs.collect()
    }

    pub(super) fn group_offer(
        &self,
        store: &Store,
        question: &Question<'_>,
        measure: Measure,
        steps: Steps,
    ) -> Option<Offer> {
        let ends = question.window.ends(steps);
        let legs = self.legs(question, measure, ends);
        let shape = legs.last()?.sheet.shape();
        // Steps that see no data cost nothing to answer from raw samples.
        let stored = store.time_range();
        let with_data =
            ends.within(TimeRange::new(stored.first, stored.last + question.window.width)).len();
        let covered = legs.iter().map(|leg| leg.steps.len()).sum::<usize>();
        let is_chained = measure.family() != Family::Instant;
        let typical = legs.iter().map(|leg| leg.edge_error).fold(TYPICAL_INCREASE_ERROR, f64::max);
        Some(Offer {
            grid: format!("{}{shape}", question.metric),
            kind: measure.kind(),
            promise: if is_chained { Promise::Relative { typical } } else { promise(measure) },
            covered: (covered as f64 / with_data as f64).min(1.0),
            cost: legs.iter().map(|leg| question.cost(leg)).sum(),
            panes: Vec::from_iter(is_chained.then_some(shape.pane)),
            is_by_series: false,
        })
    }

    /// Every value that a grid of this kind gives within the `allowed` relative error.
    pub fn read_groups(
        &self,
        question: &Question<'_>,
        kind: SummaryKind,
        steps: Steps,
        allowed: f64,
        (budget, cancel): (&Budget, &Cancel),
    ) -> Result<GroupReading, GridReadError> {
        let ends = question.window.ends(steps);
        let measure = question.measure(|own| own == kind);
        let legs = measure.map_or_else(Vec::new, |measure| self.legs(question, measure, ends));
        SheetRef::fetch_all(legs.iter().map(|leg| &leg.sheet));
        let is_parallel = legs.iter().map(|leg| question.cost(leg)).sum::<f64>() > PARALLEL_COST;
        let answers = map(&legs, is_parallel, |leg| {
            cancel.check()?;
            let entry = leg.sheet.entry();
            let estimates =
                entry.cells.saturating_mul(leg.steps.len() * size_of::<Option<Estimate>>());
            let mut held = budget
                .reserve(estimates.saturating_add(entry.length as usize * DECODED_PER_STORED))?;
            let answer = question.answer(leg, ends, is_parallel);
            held.shrink_to(estimates / entry.cells.max(1) * answer.as_ref().map_or(0, Vec::len));
            Ok::<_, GridReadError>((answer, held))
        });

        let mut reading = GroupReading {
            rows: Vec::new(),
            steps: vec![None; steps.count],
            held: budget.reserve(0)?,
        };
        let (mut rows, metric) = (HashMap::default(), self.metric_or_new(question.metric));
        // What raw evaluation would read for each step.
        let seen = if ends.count > 1 { ends.interval } else { question.window.width };
        for (leg, answer) in legs.iter().zip(answers) {
            match answer?.0 {
                Ok(groups) => reading.add(leg, groups, &mut rows, seen, allowed)?,
                Err(cause) => self.discard(&metric, &leg.sheet.segment, &cause),
            }
        }
        self.served(&metric, legs.iter().map(|leg| leg.sheet.shape()));
        Ok(reading)
    }
}

impl GroupReading {
    fn add(
        &mut self,
        leg: &Leg,
        groups: Vec<Group>,
        rows: &mut HashMap<Labels, usize>,
        seen_per_step: Millis,
        allowed: f64,
    ) -> Result<(), OverBudget> {
        let directory = &leg.sheet.contents.directory;
        let share = seen_per_step.0 as f64 / (directory.end - directory.start).0 as f64;
        let samples = groups.iter().map(|group| group.samples as f64).sum::<f64>() * share.min(1.0);
        let mut errors = vec![0.0_f64; leg.steps.len()];
        for Group { labels, estimates, .. } in groups {
            if estimates.iter().all(Option::is_none) {
                continue;
            }
            let index = *rows.entry(labels.clone()).or_insert(self.rows.len());
            if index == self.rows.len() {
                self.held.grow(self.steps.len() * size_of::<f64>())?;
                self.rows.push(GroupRow {
                    labels,
                    values: vec![MISSING; self.steps.len()],
                    missed: Vec::new(),
                });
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
