//! Windows over the digests of stored series, in place of their samples.

use super::SeriesSet;
use crate::exec::{Evaluator, Pace, Result, Row, Scope};
use crate::grid::{Question, SeriesReader, SeriesReading, Source};
use crate::model::{Reservation, Summaries};
use crate::plan::{Estimator, Summary};

/// What an item takes while its series is put together and slid over.
const BYTES_PER_ITEM: usize = 128;

pub(super) struct Digests {
    pub reading: SeriesReading,
    /// The relative error past which a series is computed from its samples.
    allowed: f64,
}

impl Digests {
    /// For the scope's node: if the plan says so, or if they are exact and pay, where a summary
    /// further up has left steps to be evaluated exactly.
    pub fn of(
        evaluator: &Evaluator<'_>,
        series: &SeriesSet,
        scope: &Scope,
    ) -> Result<Option<Self>> {
        let (plan, environment) = (evaluator.plan, evaluator.environment);
        let (offer, allowed, must_pay) = match plan.estimator(scope.node) {
            _ if scope.is_exact => {
                (plan.fallback(scope.node), 0.0, plan.summaries() != Summaries::Prefer)
            }
            Some(Estimator { summary: Summary::Grid(offer), error, .. }) => {
                (Some(offer), *error, false)
            }
            _ => return Ok(None),
        };
        let Some(Source::Panes(found)) = offer.map(|offer| &offer.source) else { return Ok(None) };
        let question = Question::of(&plan.dag, scope.node).ok();
        let Some((question, selection)) = question.zip(series.selection()) else { return Ok(None) };
        let (data, steps) = ((environment.store, selection), scope.steps);
        let reading = environment.grids.read_series(
            data,
            (&question, found),
            steps,
            must_pay,
            scope.budget(),
        );
        Ok(reading?.map(|reading| Self { reading, allowed }))
    }

    pub fn reader<'a>(&'a self, scope: &'a Scope) -> Result<DigestReader<'a>> {
        let (reader, held) = (self.reading.reader(), scope.reserve(0, 0)?);
        Ok(DigestReader { digests: self, reader, scope, pace: scope.pace(), held })
    }
}

pub(super) struct DigestReader<'a> {
    digests: &'a Digests,
    reader: SeriesReader<'a>,
    scope: &'a Scope,
    pace: Pace<'a>,
    held: Reservation,
}

impl DigestReader<'_> {
    /// Says whether it could set the row.
    pub fn read(&mut self, index: usize, row: &mut Row) -> Result<bool> {
        self.pace.tick(self.digests.reading.cost)?;
        row.histograms.clear();
        let items = self.reader.read(index, self.digests.allowed, &mut row.floats)?;
        self.held.grow_to(items.unwrap_or(0) * BYTES_PER_ITEM)?;
        Ok(items.is_some())
    }
}

impl Drop for DigestReader<'_> {
    fn drop(&mut self) {
        self.scope.count_digested(self.digests.reading.kind, self.reader.tally);
    }
}
