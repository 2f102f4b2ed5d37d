//! Reads a series as one constant run, if it is one.

use super::{Part, Piece};
use crate::model::{ConstantRun, Millis, Samples, TimeRange};
use crate::store::ReadError;
use crate::store::block::{Clock, RunFinder};
use crate::store::samples::clear;

#[derive(Default)]
pub struct RunCursor {
    finder: RunFinder,
    recent: Samples,
}

impl RunCursor {
    /// A run that has all of the series' samples in `range`, and perhaps some beside it.
    pub fn read(
        &mut self,
        (parts, pieces): (&[Part], &[Piece]),
        range: TimeRange,
        tolerated: Millis,
    ) -> Result<Option<ConstantRun>, ReadError> {
        let mut run = None::<ConstantRun>;
        for &Piece { locator, part } in pieces {
            let own = match &parts[part as usize] {
                Part::Block(block) => self.finder.find((block, locator), range, tolerated)?,
                // A head must be decoded, which pays only where it saves decoding blocks.
                Part::Head(_) if run.is_none() => None,
                head => {
                    clear(&mut self.recent);
                    head.read(locator, range, &mut Clock::default(), &mut self.recent)?;
                    let Samples { times, values, histograms, .. } = &self.recent;
                    match (histograms.is_empty(), times.is_empty()) {
                        (true, true) => continue,
                        (true, false) => ConstantRun::of(times, values),
                        (false, _) => None,
                    }
                }
            };
            run = own.and_then(|own| run.map_or(Some(own), |run| run.then(own)));
            if run.is_none() {
                break;
            }
        }
        Ok(run)
    }
}
