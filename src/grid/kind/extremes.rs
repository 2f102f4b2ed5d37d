//! The least and the greatest of all the samples of a cell's series, in each pane.

use super::accumulators::open_extremes;
use super::{About, ClosedPanes, Extent, GroupKind, Joining, Keying, Kind, Nature, Prospect};
use super::{Work, cutting_error};
use crate::grid::Promise;
use crate::grid::build::{Builder, Built, Choice, Filling, Input, Scraped};
use crate::grid::cell::instant::Cells;
use crate::grid::cell::{Bounds, CellBuilder};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::Draft;
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::{Accumulator, Extreme, MISSING, Series, Slider, WindowFunction, is_missing};
use crate::model::{Millis, Samples, Steps, SummaryKind};
use crate::sketch::Estimate;

pub(super) struct PaneExtremes;

impl Kind for PaneExtremes {
    fn about(&self) -> About {
        let (name, serves) = ("pane-extremes", "min and max over time");
        About { name, serves, sketch: SummaryKind::Accumulator }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        matches!(statistic, Statistic::WindowExtreme { .. })
    }

    /// A value is exact unless its extreme may lie in a pane that the window cuts.
    fn promise(&self) -> Promise {
        Promise::Relative { typical: 0.0 }
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    fn prospect(&self, nature: Nature) -> Prospect {
        Prospect::of_floats(nature, nature == Nature::Gauge)
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell(2.0)
    }

    fn builder<'a>(&self, mut grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        grids.sort_by_key(|grid| grid.shape.pane);
        let fillings = input.open(grids);
        let levels = fillings.chunk_by(|a, b| a.panes == b.panes).map(|level| {
            let panes = level[0].panes;
            (Slider::new(panes.ends(), panes.width), [(); 2].map(|()| vec![0.0; panes.count]))
        });
        Box::new(Extremes { levels: levels.collect(), fillings, input })
    }
}

impl GroupKind for PaneExtremes {
    /// Of single panes.
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        Cells::of(cells, panes, ends)?.extremes(is_greatest(question))
    }

    fn cost(&self, work: Work) -> f64 {
        work.panes * 20.0 * work.cells
    }

    /// The chance that some window's extreme lies in a pane that it cuts.
    fn edge_error(
        &self,
        question: &Question<'_>,
        ends: Steps,
        panes: Panes,
        _: Millis,
    ) -> Option<f64> {
        cutting_error(ends, question.width(), panes, panes.width * ends.count as i64)
    }

    fn joining(&self, _: &Question<'_>) -> Option<&dyn Joining> {
        Some(self)
    }
}

impl Joining for PaneExtremes {
    /// A window's extreme lies between that of the panes within it and that of those it touches.
    fn stored_part(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        ClosedPanes { panes, end, .. }: ClosedPanes,
        ends: Steps,
    ) -> Result<Vec<Bounds>, Unusable> {
        let (closed, mut extremes) =
            (panes.ends().slice(0..panes.ended_by(end)), Samples::default());
        for (time, own) in closed.times().zip(self.estimate(question, cells, panes, closed)?) {
            extremes.times.extend(own.map(|_| time));
            extremes.values.extend(own.map(|own| own.value));
        }
        let (width, overhang) = (question.width(), panes.width - Millis(1));
        let function =
            if is_greatest(question) { WindowFunction::Max } else { WindowFunction::Min };
        let windows = [(ends, width - overhang), (ends.earlier(-overhang), width + overhang)];
        let [inner, outer] = windows.map(|(ends, width)| {
            let mut values = vec![0.0; ends.count];
            Slider::new(ends, width).run(function, Series::from(&extremes), &mut values);
            values
        });
        Ok(inner
            .into_iter()
            .zip(outer)
            .map(|(inner, outer)| between(question, inner, outer))
            .collect())
    }

    fn add_raw_part(
        &self,
        question: &Question<'_>,
        Series { times, values, .. }: Series<'_>,
        _: Millis,
        ends: Steps,
        totals: &mut [Bounds],
    ) {
        let (mut samples, mut so_far) = (times.iter().zip(values).peekable(), MISSING);
        for (total, end) in totals.iter_mut().zip(ends.times()) {
            while let Some((_, &value)) = samples.next_if(|(time, _)| **time <= end) {
                so_far = extreme(question, so_far, value);
            }
            self.join(question, total, between(question, so_far, so_far));
        }
    }

    fn lookback(&self) -> Millis {
        Millis::ZERO
    }

    fn join(&self, question: &Question<'_>, total: &mut Bounds, part: Bounds) {
        if !total.may_be_present {
            *total = part;
        } else if part.may_be_present {
            total.likely = extreme(question, total.likely, part.likely);
            total.low = extreme(question, total.low, part.low);
            total.high = extreme(question, total.high, part.high);
            total.is_present |= part.is_present;
        }
    }
}

fn is_greatest(question: &Question<'_>) -> bool {
    question.statistic == Statistic::WindowExtreme { is_greatest: true }
}

/// Of two values, either of which may be missing.
fn extreme(question: &Question<'_>, first: f64, second: f64) -> f64 {
    fn merged<A: Accumulator>(mut first: A, second: A) -> A {
        first.merge(&second);
        first
    }
    match is_greatest(question) {
        true => merged(Extreme::<true>(first), Extreme(second)).0,
        false => merged(Extreme::<false>(first), Extreme(second)).0,
    }
}

/// Of an extreme that surely counts, and one that may.
fn between(question: &Question<'_>, sure: f64, possible: f64) -> Bounds {
    let (low, high) = if is_greatest(question) { (sure, possible) } else { (possible, sure) };
    let (is_present, may_be_present) = (!is_missing(sure), !is_missing(possible));
    Bounds { likely: sure, low, high, is_present, may_be_present }
}

struct Extremes<'a> {
    input: Input<'a>,
    fillings: Vec<Filling<dyn CellBuilder<[f64]>>>,
    /// For each width of panes, the last series' least and greatest values.
    levels: Vec<(Slider, [Vec<f64>; 2])>,
}

impl Builder for Extremes<'_> {
    fn add(&mut self, series: &mut Scraped<'_>) -> bool {
        if series.has_histograms() {
            self.fillings.clear();
        }
        let levels = self.fillings.chunk_by_mut(|a, b| a.panes == b.panes);
        for (level, (slider, [least, greatest])) in levels.zip(&mut self.levels) {
            slider.run(WindowFunction::Min, series.samples.into(), least);
            slider.run(WindowFunction::Max, series.samples.into(), greatest);
            let are_alike =
                bytemuck::cast_slice::<_, u64>(least) == bytemuck::cast_slice::<_, u64>(greatest);
            for filling in level {
                let cell = filling.cell(series.row, || open_extremes(least.len()));
                cell.add(&least[..]);
                if !are_alike {
                    cell.add(&greatest[..]);
                }
                filling.done(series.row, series.count, |cell| cell.finish());
            }
        }
        !self.fillings.is_empty()
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        self.input.close(self.fillings, draft)
    }
}
