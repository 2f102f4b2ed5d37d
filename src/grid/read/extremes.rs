//! The extremes of whole groups in windows that span any number of sheets.

use std::collections::BTreeMap;

use super::groups::{Fault, Group};
use super::map;
use crate::grid::cell::{UNKNOWN, instant};
use crate::grid::question::{Fold, Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::shape::Measure;
use crate::kernel::{Series, Slider, WindowFunction, is_missing};
use crate::model::{Millis, Samples, Steps};
use crate::sketch::Estimate;

impl Question<'_> {
    /// What answering takes for each pane of each cell.
    pub(super) fn bytes_per_pane(&self) -> usize {
        let is_chained = matches!(self.statistic, Statistic::WindowExtreme { .. });
        if is_chained { size_of::<(Option<Estimate>, Millis, f64)>() } else { 0 }
    }

    /// Of what the consecutive sheets hold of each window.
    pub(super) fn window_extremes<'a>(
        &self,
        is_greatest: bool,
        sheets: &'a [SheetRef],
        ends: Steps,
        is_parallel: bool,
    ) -> Result<Vec<Group>, Fault<'a>> {
        let fold = if is_greatest { Fold::Max } else { Fold::Min };
        let closed = |sheet: &SheetRef| {
            sheet.panes().ends().slice(0..sheet.panes().ended_by(sheet.end().max(sheet.start())))
        };
        let read = map(&Vec::from_iter(sheets), is_parallel, |&sheet| {
            self.each_group(sheet, false, |cells| {
                instant::read(Measure::PaneExtremes, fold, cells, sheet.panes(), closed(sheet))
            })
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
        let cut = sheets.iter().map(SheetRef::panes).filter(|panes| !panes.tile(ends, width));
        let overhang = cut.map(|panes| panes.width - Millis(1)).max().unwrap_or(Millis::ZERO);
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
