//! Sketches of the values of labels that have too many to give each a cell.

use super::{About, Extent, Keying, Kind, Nature, Prospect};
use crate::grid::Promise;
use crate::grid::build::{BuildError, Builder, Built, Choice, Input, Scraped};
use crate::grid::cell::items::{self, HLL_FAILURE, HLL_SIZE, Weighing};
use crate::grid::chunk::SHORT_CHUNK;
use crate::grid::question::Statistic;
use crate::grid::segment::Draft;
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Sheet};
use crate::model::{Millis, SummaryKind};

pub(super) struct Items(Weighing);

pub(super) static DISTINCT: Items = Items(Weighing::Presence);
pub(super) static HEAVY: Items = Items(Weighing::Increase);

impl Kind for Items {
    fn about(&self) -> About {
        let (name, serves, sketch) = match self.0 {
            Weighing::Presence => ("distinct-items", "counts of distinct values", SummaryKind::Hll),
            Weighing::Increase => ("heavy-items", "topk", SummaryKind::SpaceSaving),
        };
        About { name, serves, sketch }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        match self.0 {
            Weighing::Presence => statistic == Statistic::DistinctItems,
            Weighing::Increase => matches!(statistic, Statistic::HeavyItems { .. }),
        }
    }

    fn promise(&self) -> Promise {
        match self.0 {
            Weighing::Presence => {
                Promise::Likely { error: HLL_SIZE.error(HLL_FAILURE), failure: HLL_FAILURE }
            }
            // The sketch only finds the contenders, which are scored from raw samples.
            Weighing::Increase => Promise::Exact,
        }
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Items(self.0)
    }

    fn prospect(&self, _: Nature) -> Prospect {
        Prospect::OnRequest
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell((30.0 * extent.live_series / extent.cells).min(30_000.0))
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        Box::new(Sketcher { weighing: self.0, grids, input })
    }

    fn levels(&self) -> [Millis; 2] {
        [Millis::minutes(15), SHORT_CHUNK]
    }
}

struct Sketcher<'a> {
    weighing: Weighing,
    grids: Vec<Choice>,
    input: Input<'a>,
}

impl Builder for Sketcher<'_> {
    /// Each open pane holds all of its items, so it reads the series itself, a few panes at a time.
    fn add(&mut self, _: &mut Scraped<'_>) -> bool {
        false
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        let Input { selection, columns, order, cancel } = self.input;
        for grid in self.grids {
            let all = grid.shape.panes(order.start, order.end);
            let mut bodies = vec![(0, Vec::new()); grid.partition.cells()];
            let at_once = (SHORT_CHUNK.0 / all.width.0) as usize;
            for first in (0..all.count).step_by(at_once) {
                let cells = items::summarise::<BuildError>(
                    (selection, &grid.partition.cell_of),
                    (&grid.shape.items, self.weighing),
                    Panes::even(all.boundary(first), all.width, at_once.min(all.count - first)),
                    cancel,
                )?;
                for ((samples, body), panes) in bodies.iter_mut().zip(cells) {
                    for (index, pane) in (first..).zip(panes) {
                        *samples += pane.samples;
                        pane.write(index, body);
                    }
                }
            }
            let cells =
                bodies.into_iter().map(|(samples, body)| Cell { samples, body: body.into() });
            let labels = columns.values_in(&grid.partition);
            grid.store(Sheet { cells: cells.collect(), labels }, order, draft);
        }
        Ok(())
    }
}
