//! The part of long windows that lies after the last closed pane, which completes what grids know.

use crate::exec::window::{self, SeriesSet};
use crate::exec::{Evaluator, ExecError, Frame, Reader, Result, Row, Scope, Source, group};
use crate::grid::{OpenEnd, bound_open_piece};
use crate::ir::{Aggregate, Intent, Node, NodeId, Reduction, Window};
use crate::kernel::Series;
use crate::model::{Labels, Millis, Samples, Steps};

/// For each group, one exact value at each open step, or a low and a high bound.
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
        let (rows, steps) = match intent {
            Intent::Min | Intent::Max => {
                (window::read(series, &window, intent.clone(), &inner), steps)
            }
            _ => {
                let (closed, ends) = (open.closed, window.ends(steps));
                let pieces = Pieces { series: series.clone(), closed, ends };
                (series.rows(steps.count, pieces), Steps { count: 2 * steps.count, ..steps })
            }
        };
        let (rows, scope) = (rows.drop_name_of_series(&inner.at(steps))?, scope.exact().at(steps));
        let frame = group::reduce_rows(evaluator, rows, across, &scope)?.materialise(&scope)?;
        Ok(Self { frame, steps: open.steps.len() })
    }

    pub fn bounds(&self) -> impl Iterator<Item = (Labels, Vec<[f64; 2]>)> {
        let per_step = self.frame.steps.count / self.steps;
        self.frame.rows.iter().enumerate().map(move |(index, row)| {
            let bounds = |step: usize| [0, per_step - 1].map(|at| row.float(step * per_step + at));
            (self.frame.labels.labels(index), (0..self.steps).map(bounds).collect())
        })
    }
}

/// Rows of two floats for each step, which bound a counter's part in its increase.
struct Pieces {
    series: SeriesSet,
    closed: Millis,
    ends: Steps,
}

impl Source for Pieces {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut reader, mut buffer) = (self.series.reader()?, Samples::default());
        Ok(Box::new(move |index, row: &mut Row| {
            let (samples, bounds) = (reader.read(index)?, row.floats.as_chunks_mut().0);
            let floats = Series::from(samples).without_stale_markers(&mut buffer);
            bound_open_piece(floats, self.closed, self.ends, bounds);
            if !samples.histograms.is_empty() {
                bounds.fill([0.0, f64::INFINITY]);
            }
            row.histograms.clear();
            Ok(())
        }))
    }
}
