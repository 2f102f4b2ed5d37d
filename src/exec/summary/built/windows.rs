//! A sketch for each window of each series.

use std::ops::Range;

use super::Job;
use super::cell::Cell;
use crate::exec::{Meter, Pace, Result, SeriesReader, SeriesSet};
use crate::ir::Window;
use crate::kernel::{Slider, Windows};
use crate::model::{Reservation, Samples};
use crate::sketch::float_item;

/// Roughly, in nanoseconds.
const COST_PER_VALUE: usize = 40;
/// The sketch's memory is counted anew after this many values.
const VALUES_PER_WEIGHING: usize = 4096;

/// One thread's means of sketching series after series.
pub(super) struct Sketcher<'a, C> {
    job: &'a Job<'a>,
    series: &'a SeriesSet,
    reader: SeriesReader<'a>,
    windows: Windows,
    stale_free: Samples,
    sketch: C,
    /// Whether each value is an item to count, rather than a value to rank.
    counts_values: bool,
    pace: Pace<'a>,
    held: Reservation,
}

impl Job<'_> {
    /// What `produce` pushes for each series, on every core.
    pub(super) fn sketch_windows<C: Cell, T: Send>(
        &self,
        (series, window): (&SeriesSet, &Window),
        empty: &C,
        counts_values: bool,
        produce: impl Fn(usize, &mut Sketcher<'_, C>, &mut Meter) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Meter)> {
        let (scope, ends) = (self.scope, window.ends(self.scope.steps));
        let produce_run = |run: Range<usize>, out: &mut Vec<T>, meter: &mut Meter| {
            let _held = scope.reserve(ends.count, Slider::BYTES_PER_STEP)?;
            let mut sketcher = Sketcher {
                job: self,
                series,
                reader: series.reader()?,
                windows: Windows::new(ends, window.width),
                stale_free: Samples::default(),
                sketch: empty.seeded(run.start as u64),
                counts_values,
                pace: scope.pace(),
                held: scope.reserve(0, 0)?,
            };
            for index in run.take_while(|_| !self.has_given_up()) {
                out.push(produce(index, &mut sketcher, meter)?);
            }
            Ok(())
        };
        scope.collect(
            series.labels.len(),
            (series.cost() + ends.count) * COST_PER_VALUE,
            produce_run,
        )
    }
}

impl<C: Cell> Sketcher<'_, C> {
    /// Calls `visit` with each step whose window holds samples of this series, and their sketch.
    pub fn each_window(
        &mut self,
        index: usize,
        mut visit: impl FnMut(usize, &mut C) -> Result<()>,
    ) -> Result<()> {
        let samples = self.reader.read(index)?;
        let floats = self.series.floats(samples).without_stale_markers(&mut self.stale_free);
        let is_uncountable =
            self.counts_values && !floats.values.iter().all(|value| value.is_finite());
        if is_uncountable || !samples.histograms.is_empty() {
            self.job.give_up();
            return Ok(());
        }
        self.windows.place(floats.times, floats.times_version);
        let filled =
            self.windows.live().zip(self.windows.iter()).filter(|(_, window)| !window.is_empty());
        for (step, window) in filled {
            self.sketch.clear();
            for values in floats.values[window].chunks(VALUES_PER_WEIGHING) {
                for &value in values {
                    self.sketch
                        .put(float_item(value), if self.counts_values { 1.0 } else { value });
                }
                self.held.grow_to(self.sketch.heap_bytes())?;
                self.pace.tick(values.len() * COST_PER_VALUE)?;
            }
            visit(step, &mut self.sketch)?;
        }
        Ok(())
    }
}
