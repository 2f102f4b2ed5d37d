//! Grouped counts from one sketch that all groups share. Such a sketch gives an absent group a
//! plausible count, so which groups are present is taken from the input.

use super::{Estimated, Job};
use crate::exec::{Result, Rows};
use crate::kernel::{MISSING, is_missing};
use crate::sketch::{CountMin, CountSketch, Hydra, Sketch, UnivMon};

/// Roughly, in nanoseconds.
const COST_PER_SERIES: usize = 200;
/// The sketch's memory is counted anew after this many series.
const SERIES_PER_WEIGHING: usize = 4096;

pub(super) trait Counter: Sketch {
    fn count_in(&mut self, group: u64, series: u64);
    fn size_of(&self, group: u64) -> f64;
}

/// The item of these sketches is the group.
macro_rules! count_groups_as_items {
    ($($sketch:ty),*) => {$(
        impl Counter for $sketch {
            fn count_in(&mut self, group: u64, _: u64) {
                self.add(group, 1.0);
            }

            fn size_of(&self, group: u64) -> f64 {
                self.count(group)
            }
        }
    )*};
}
count_groups_as_items!(CountMin, CountSketch, UnivMon);

impl Counter for Hydra {
    fn count_in(&mut self, group: u64, series: u64) {
        self.add(group, series, 1.0);
    }

    fn size_of(&self, group: u64) -> f64 {
        self.count(group)
    }
}

impl Job<'_> {
    pub(super) fn counts(&self, empty: &impl Counter) -> Result<Option<Estimated>> {
        let (input, scope) = (self.input()?, self.scope);
        let frame = input.rows.materialise(scope)?;
        if frame.has_histograms() {
            return Ok(None);
        }
        let (groups, cost) = (&input.groups, frame.rows.len() * COST_PER_SERIES);
        let present_at = |step| {
            let series = frame.rows.iter().enumerate();
            Vec::from_iter(
                series.filter(|(_, row)| !is_missing(row.float(step))).map(|(index, _)| index),
            )
        };
        let by_step = scope.collect(scope.steps.count, cost, |steps, by_step, meter| {
            let (mut sketch, mut sketched, mut held) =
                (empty.clone(), Vec::new(), scope.reserve(0, 0)?);
            for step in steps {
                scope.check()?;
                // Mostly the same series are present as at the step before.
                let present = present_at(step);
                if present != sketched {
                    sketch.clear();
                    for run in present.chunks(SERIES_PER_WEIGHING) {
                        run.iter().for_each(|&row| {
                            sketch.count_in(groups.of_row[row].into(), row as u64)
                        });
                        held.grow_to(sketch.heap_bytes())?;
                        scope.check()?;
                    }
                    sketched = present;
                }
                meter.charge(groups.count * size_of::<f64>())?;
                let mut counts = vec![MISSING; groups.count];
                for group in sketched.iter().map(|&row| groups.of_row[row] as usize) {
                    if is_missing(counts[group]) {
                        counts[group] = sketch.size_of(group as u64).max(1.0);
                    }
                }
                by_step.push(counts);
            }
            Ok(())
        })?;
        let rows = Rows::from_fn(input.labels, 4 * scope.steps.count, move |group, row| {
            let (by_step, _held) = &by_step;
            row.floats.iter_mut().zip(by_step).for_each(|(value, counts)| *value = counts[group]);
            Ok(())
        });
        Ok(Some(Estimated { rows, error: self.estimator.guarantee.error }))
    }
}
