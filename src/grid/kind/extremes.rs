//! The least and the greatest of all the samples of a cell's series, in each pane.

use super::accumulators::open_extremes;
use super::{About, Extent, GroupKind, Keying, Kind, Nature, Prospect, Work};
use crate::grid::Promise;
use crate::grid::build::{Builder, Built, Choice, Filling, Input, Scraped};
use crate::grid::cell::CellBuilder;
use crate::grid::cell::instant::Cells;
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::Draft;
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::{Slider, WindowFunction};
use crate::model::{Steps, SummaryKind};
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
    /// Of single panes. The reader slides its windows over those of all its sheets.
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let is_greatest = question.statistic == Statistic::WindowExtreme { is_greatest: true };
        Cells::of(cells, panes, ends)?.extremes(is_greatest)
    }

    fn cost(&self, work: Work) -> f64 {
        work.panes * 20.0 * work.cells
    }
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
