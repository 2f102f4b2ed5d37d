//! A sketch for each group and step: built on each thread from its own rows, and then merged.

use super::cell::Cell;
use super::{Input, Job};
use crate::exec::{Fold, Meter, Result, Row};
use crate::kernel::is_missing;

/// The sketches' memory is counted anew after this many rows.
const ROWS_PER_WEIGHING: usize = 8;

impl Job<'_> {
    /// What `finish` makes of each group's sketches, of which an empty step has none. The job
    /// gives up on a value that `admits` refuses.
    pub(super) fn fold_steps<C: Cell, T: Send>(
        &self,
        input: &Input,
        empty: &C,
        admits: impl Fn(f64) -> bool + Sync,
        finish: impl Fn(&mut [Option<C>], &mut Row, &mut Meter) -> Result<T> + Sync,
    ) -> Result<(Vec<T>, Meter)> {
        let fold = PerStep { job: self, items: &input.items.of_row, empty, admits, finish };
        // A sketch takes a value far more slowly than an accumulator does.
        let rows = input.rows.clone().map(20 * self.scope.steps.count, |_, _| Ok(()));
        rows.fold(&input.groups, &fold, self.scope)
    }
}

struct PerStep<'a, C, Admits, Finish> {
    job: &'a Job<'a>,
    items: &'a [u32],
    empty: &'a C,
    admits: Admits,
    finish: Finish,
}

struct Sketches<C> {
    by_step: Vec<Option<C>>,
    rows: usize,
    charged: usize,
}

impl<C: Cell> Sketches<C> {
    fn weigh(&mut self, meter: &mut Meter) -> Result<()> {
        meter.refund(self.charged);
        self.charged = self.by_step.iter().flatten().map(C::heap_bytes).sum();
        meter.charge(self.charged)
    }
}

impl<C, T, Admits, Finish> Fold for PerStep<'_, C, Admits, Finish>
where
    C: Cell,
    T: Send,
    Admits: Fn(f64) -> bool + Sync,
    Finish: Fn(&mut [Option<C>], &mut Row, &mut Meter) -> Result<T> + Sync,
{
    type State = Sketches<C>;
    type Output = T;

    fn bytes(&self, members: usize) -> usize {
        self.job.scope.steps.count * (size_of::<Option<C>>() + members.min(256) * size_of::<f64>())
    }

    fn open(&self, _: usize) -> Sketches<C> {
        Sketches { by_step: vec![None; self.job.scope.steps.count], rows: 0, charged: 0 }
    }

    fn add(
        &self,
        state: &mut Sketches<C>,
        index: usize,
        row: &mut Row,
        meter: &mut Meter,
    ) -> Result<()> {
        let is_usable = |&value: &f64| is_missing(value) || (self.admits)(value);
        if !row.histograms.is_empty() || !row.floats.iter().all(is_usable) {
            self.job.give_up();
        }
        if self.job.has_given_up() {
            return Ok(());
        }
        let item = self.items[index].into();
        for (step, (sketch, &value)) in state.by_step.iter_mut().zip(&row.floats).enumerate() {
            if !is_missing(value) {
                let seed = (index as u64) << 32 | step as u64;
                sketch.get_or_insert_with(|| self.empty.seeded(seed)).put(item, value);
            }
        }
        state.rows += 1;
        if state.rows.is_multiple_of(ROWS_PER_WEIGHING) { state.weigh(meter) } else { Ok(()) }
    }

    fn merge(&self, state: &mut Sketches<C>, later: Sketches<C>, meter: &mut Meter) -> Result<()> {
        let mut pace = self.job.scope.pace();
        for (own, later) in state.by_step.iter_mut().zip(later.by_step) {
            pace.tick(later.as_ref().map_or(0, C::heap_bytes))?;
            match (own, later) {
                (Some(own), Some(later)) => {
                    own.merge(&later).unwrap_or_else(|_| self.job.give_up())
                }
                (own, later) => *own = own.take().or(later),
            }
        }
        state.weigh(meter)
    }

    fn finish(&self, mut state: Sketches<C>, row: &mut Row, meter: &mut Meter) -> Result<T> {
        meter.refund(state.charged);
        (self.finish)(&mut state.by_step, row, meter)
    }
}
