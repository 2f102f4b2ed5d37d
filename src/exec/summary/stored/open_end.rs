//! The part of long windows that lies after the last closed pane, which completes what grids know.

use crate::exec::window::SeriesSet;
use crate::exec::{Evaluator, ExecError, Frame, Reader, Result, Row, Scope, Source, group};
use crate::grid::{OpenEnd, bound_open_piece};
use crate::ir::{Aggregate, Intent, Node, NodeId, Reduction, Window};
use crate::kernel::{Series, Slider, WindowFunction};
use crate::model::{Labels, Millis, Samples, Steps};

/// For each group, a low and a high bound at each open step.
pub(super) struct OpenPart {
    frame: Frame,
    steps: usize,
}

impl OpenPart {
    /// Of the aggregate at `node`.
    pub fn of(
        evaluator: &Evaluator<'_>,
        node: NodeId,
        open: &OpenEnd,
        scope: &Scope,
    ) -> Result<Self> {
        let (dag, steps) = (&evaluator.plan.dag, scope.steps.slice(open.steps.clone()));
        let misplaced = || ExecError::Misplaced(dag[node].name());
        let Node::Aggregate(across) = &dag[node] else { return Err(misplaced()) };
        let Node::Aggregate(Aggregate { input, reduction: Reduction::PerSeries(window), intent }) =
            &dag[across.input]
        else {
            return Err(misplaced());
        };
        let (mut inner, window) =
            (scope.exact().at(steps), Window { width: open.width, ..*window });
        inner.node = across.input;
        let series = evaluator.series(*input, &window, &inner)?;
        let part = match intent {
            Intent::Min => Part::Extreme(WindowFunction::Min, open.width),
            Intent::Max => Part::Extreme(WindowFunction::Max, open.width),
            _ => Part::Increase { closed: open.closed },
        };
        let pieces = Pieces { series: series.clone(), part, ends: window.ends(steps) };
        let (rows, steps) =
            (series.rows(steps.count, pieces), Steps { count: 2 * steps.count, ..steps });
        let (rows, scope) = (rows.drop_name_of_series(&inner.at(steps))?, scope.exact().at(steps));
        let frame = group::reduce_rows(evaluator, rows, across, &scope)?.materialise(&scope)?;
        Ok(Self { frame, steps: open.steps.len() })
    }

    pub fn bounds(&self) -> impl Iterator<Item = (Labels, Vec<[f64; 2]>)> {
        self.frame.rows.iter().enumerate().map(move |(index, row)| {
            let bounds = |step: usize| [0, 1].map(|at| row.float(2 * step + at));
            (self.frame.labels.labels(index), (0..self.steps).map(bounds).collect())
        })
    }
}

/// Rows of two floats for each step, which bound a series' part in its window.
struct Pieces {
    series: SeriesSet,
    part: Part,
    ends: Steps,
}

#[derive(Clone, Copy)]
enum Part {
    /// Over windows of this width.
    Extreme(WindowFunction<'static>, Millis),
    Increase {
        closed: Millis,
    },
}

impl Source for Pieces {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut reader, mut buffer) = (self.series.reader()?, Samples::default());
        let (mut slider, mut extremes) = (None, Vec::new());
        Ok(Box::new(move |index, row: &mut Row| {
            let (samples, bounds) = (reader.read(index)?, row.floats.as_chunks_mut().0);
            let floats = Series::from(samples).without_stale_markers(&mut buffer);
            match self.part {
                // Only the whole window tells what a histogram does to the result and its notes.
                Part::Extreme(..) if !samples.histograms.is_empty() => {
                    bounds.fill([f64::NEG_INFINITY, f64::INFINITY]);
                }
                Part::Increase { .. } if !samples.histograms.is_empty() => {
                    bounds.fill([0.0, f64::INFINITY]);
                }
                Part::Extreme(function, width) => {
                    extremes.resize(self.ends.count, 0.0);
                    let slider = slider.get_or_insert_with(|| Slider::new(self.ends, width));
                    slider.run_as_is(function, floats, &mut extremes);
                    bounds.iter_mut().zip(&extremes).for_each(|(bounds, &own)| *bounds = [own; 2]);
                }
                Part::Increase { closed } => bound_open_piece(floats, closed, self.ends, bounds),
            }
            row.histograms.clear();
            Ok(())
        }))
    }
}
