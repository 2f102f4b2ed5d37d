//! Top-k in two stages: Space-Saving finds the items that may be in it, and the exact operators
//! then score just those. The answer is exact, and no sum is kept for the many light items.

use super::{Estimated, Job, is_count};
use crate::exec::Result;
use crate::exec::group::reduce_rows;
use crate::sketch::SpaceSaving;

impl Job<'_> {
    pub(super) fn top(&self, capacity: u32) -> Result<Option<Estimated>> {
        let Some(k) = self.limit() else { return Ok(None) };
        let input = self.input()?;
        let empty = SpaceSaving::new(capacity);
        // For each group, its contenders at any step; `None` where all items may be.
        let (contenders, _held) =
            self.fold_steps(&input, &empty, is_count, |sketches, _, meter| {
                let mut items = foldhash::HashSet::default();
                for sketch in sketches.iter().flatten() {
                    self.scope.check()?;
                    let Some(contenders) = sketch.contenders(k) else { return Ok(None) };
                    items.extend(contenders.into_iter().map(|(&item, _)| item));
                }
                meter.charge(items.capacity() * size_of::<u64>()).map(|()| Some(items))
            })?;
        if self.has_given_up() {
            return Ok(None);
        }
        let contends = |&row: &u32| {
            let [group, item] =
                [&input.groups, &input.items].map(|groups| groups.of_row[row as usize]);
            contenders[group as usize].as_ref().is_none_or(|items| items.contains(&item.into()))
        };
        let mut rows = input.rows.select((0..input.rows.len() as u32).filter(contends).collect());
        for aggregate in self.inner().into_iter().chain([self.aggregate]) {
            rows = reduce_rows(self.evaluator, rows, aggregate, self.scope)?;
        }
        Ok(Some(Estimated { rows, error: 0.0 }))
    }
}
