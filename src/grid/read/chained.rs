//! The extremes and the summed increases of groups, in windows that span any number of sheets and
//! may go on past the last.

use std::collections::BTreeMap;

use super::groups::{Fault, Group};
use super::map;
use crate::grid::cell::UNKNOWN;
use crate::grid::cell::increments::{Bounds, Piece};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::SheetRef;

use crate::kernel::{Accumulator, Change, Extreme, Series, Slider, WindowFunction, is_missing};
use crate::model::{Labels, Millis, OverBudget, Reservation, Samples, Steps};
use crate::sketch::Estimate;

impl Question<'_> {
    /// What is held of each of a sheet's cells until the whole chain is read.
    pub(super) fn bytes_per_cell(&self, sheet: &SheetRef, ends: Steps) -> usize {
        match self.statistic {
            Statistic::WindowExtreme { .. } => {
                sheet.panes().count * size_of::<(Option<Estimate>, Millis, f64)>()
            }
            _ if self.is_chained() => 2 * self.seeing(sheet, ends).len() * size_of::<Bounds>(),
            _ => 0,
        }
    }

    /// Joins the last `open_steps` of each group's estimates with what lies after the closed panes.
    pub(super) fn complete(
        &self,
        groups: &mut Vec<Group>,
        steps: usize,
        open_steps: usize,
        open: impl Iterator<Item = (Labels, Vec<[f64; 2]>)>,
        held: &mut Reservation,
    ) -> Result<(), OverBudget> {
        let known = groups.len();
        for (labels, bounds) in open {
            let found = groups[..known].binary_search_by(|group| group.labels.cmp(&labels));
            if found.is_err() {
                held.grow(steps * size_of::<Option<Estimate>>())?;
                groups.push(Group { labels, samples: 0, estimates: vec![None; steps] });
            }
            let index = found.unwrap_or(groups.len() - 1);
            let estimates = groups[index].estimates[steps - open_steps..].iter_mut();
            for (estimate, open) in estimates.zip(bounds).filter(|(_, open)| !is_missing(open[0])) {
                *estimate = Some(self.joined(*estimate, open));
            }
        }
        Ok(())
    }

    fn joined(&self, closed: Option<Estimate>, [low, high]: [f64; 2]) -> Estimate {
        fn extreme<const GREATEST: bool>(closed: Estimate, open: f64) -> Estimate {
            let with = |own| Extreme::<GREATEST>::of([own, open]).0;
            Estimate { value: with(closed.value), low: with(closed.low), high: with(closed.high) }
        }
        match (self.statistic, closed) {
            (_, Some(closed)) if closed == UNKNOWN => UNKNOWN,
            (Statistic::WindowExtreme { .. }, _) if low.is_infinite() || high.is_infinite() => {
                UNKNOWN
            }
            (Statistic::SummedChange(change), Some(closed)) => {
                let [low, high] = [low, high].map(|own| own / change.divisor(self.window.width));
                Estimate {
                    value: closed.value + low,
                    low: closed.low + low,
                    high: closed.high + high,
                }
            }
            (Statistic::WindowExtreme { is_greatest: true }, Some(closed)) => {
                extreme::<true>(closed, low)
            }
            (Statistic::WindowExtreme { .. }, Some(closed)) => extreme::<false>(closed, low),
            (Statistic::WindowExtreme { .. }, None) => Estimate::exact(low),
            _ => UNKNOWN,
        }
    }

    /// Of what the consecutive sheets hold of each window, by the groups' labels.
    pub(super) fn chained_sums<'a>(
        &self,
        change: Change,
        sheets: &'a [SheetRef],
        ends: Steps,
        is_parallel: bool,
    ) -> Result<Vec<Group>, Fault<'a>> {
        let width = self.window.width;
        let seen =
            sheets.iter().enumerate().filter(|(_, sheet)| !self.seeing(sheet, ends).is_empty());
        let read = map(&Vec::from_iter(seen), is_parallel, |&(index, sheet)| {
            let (piece, steps) = (
                Piece { panes: sheet.panes(), end: sheet.end(), is_first: index == 0 },
                self.seeing(sheet, ends),
            );
            let ends = ends.slice(steps.clone());
            Ok((steps, self.each_group(sheet, false, |cells| piece.bounds(cells, ends, width))?))
        });
        let mut groups = BTreeMap::new();
        for read in read {
            let (steps, pieces) = read?;
            for Group { labels, samples, estimates } in pieces {
                let (count, totals) = groups
                    .entry(labels)
                    .or_insert_with(|| (0u64, vec![Bounds::default(); ends.count]));
                *count = count.saturating_add(samples);
                totals[steps.clone()]
                    .iter_mut()
                    .zip(estimates)
                    .for_each(|(total, own)| total.add(own));
            }
        }
        let group = |(labels, (samples, totals)): (_, (_, Vec<Bounds>))| {
            let estimates =
                totals.iter().map(|total| total.estimate(change.divisor(width))).collect();
            Group { labels, samples, estimates }
        };
        Ok(groups.into_iter().map(group).collect())
    }

    /// Likewise.
    pub(super) fn window_extremes<'a>(
        &self,
        is_greatest: bool,
        sheets: &'a [SheetRef],
        ends: Steps,
        is_parallel: bool,
    ) -> Result<Vec<Group>, Fault<'a>> {
        let closed = |sheet: &SheetRef| {
            sheet.panes().ends().slice(0..sheet.panes().ended_by(sheet.end().max(sheet.start())))
        };
        let read = map(&Vec::from_iter(sheets), is_parallel, |&sheet| {
            self.each_group(sheet, false, |cells| self.estimate(sheet, cells, closed(sheet)))
        });
        // Each group as a series that has its extreme of each pane at that pane's end.
        let mut groups = BTreeMap::<_, (u64, Samples)>::new();
        for (sheet, read) in sheets.iter().zip(read) {
            for Group { labels, samples, estimates } in read? {
                let (count, series) = groups.entry(labels).or_default();
                *count = count.saturating_add(samples);
                for (time, estimate) in closed(sheet).times().zip(estimates) {
                    series.times.extend(estimate.map(|_| time));
                    series.values.extend(estimate.map(|own| own.value));
                }
            }
        }
        let mut slide = self.slider(is_greatest, sheets, ends);
        let group = |(labels, (samples, series))| Group {
            labels,
            samples,
            estimates: slide(Series::from(&series)),
        };
        Ok(groups.into_iter().map(group).collect())
    }

    /// A window's extreme lies between that of the panes within it and that of those it touches.
    fn slider(
        &self,
        is_greatest: bool,
        sheets: &[SheetRef],
        ends: Steps,
    ) -> impl FnMut(Series<'_>) -> Vec<Option<Estimate>> {
        let width = self.window.width;
        let cut = sheets.iter().filter(|sheet| self.cuts(sheet, ends));
        let overhang =
            cut.map(|sheet| sheet.shape().pane - Millis(1)).max().unwrap_or(Millis::ZERO);
        let mut sliders = [
            (Slider::new(ends, width - overhang), vec![0.0; ends.count]),
            (Slider::new(ends.earlier(-overhang), width + overhang), vec![0.0; ends.count]),
        ];
        let function = if is_greatest { WindowFunction::Max } else { WindowFunction::Min };
        move |series| {
            sliders.iter_mut().for_each(|(slider, out)| slider.run(function, series, out));
            let estimate = |(&inner, &outer): (&f64, &f64)| match inner {
                _ if is_missing(outer) => None,
                _ if inner.to_bits() == outer.to_bits() => Some(Estimate::exact(inner)),
                _ if inner.is_nan() => Some(UNKNOWN),
                _ => Some(Estimate { value: inner, low: inner.min(outer), high: inner.max(outer) }),
            };
            sliders[0].1.iter().zip(&sliders[1].1).map(estimate).collect()
        }
    }
}
