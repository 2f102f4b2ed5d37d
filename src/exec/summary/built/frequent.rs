//! Each window's most frequent values, from Misra-Gries.

use super::{Estimated, Job};
use crate::exec::group::Scatter;
use crate::exec::{Frame, Result, Rows};
use crate::ir::{ITEM_LABEL, Reduction};
use crate::model::float_text;
use crate::sketch::MisraGries;

impl Job<'_> {
    pub(super) fn frequent_values(&self, capacity: u32) -> Result<Option<Estimated>> {
        let (Some(k), Reduction::PerSeries(window)) = (self.limit(), &self.aggregate.reduction)
        else {
            return Ok(None);
        };
        let series = self.evaluator.series(self.aggregate.input, window, self.scope)?;
        let empty = MisraGries::new(capacity);
        let (found, working) =
            self.sketch_windows((&series, window), &empty, true, |index, sketcher, meter| {
                let (mut items, mut worst) = (Scatter::default(), 0.0_f64);
                sketcher.each_window(index, |step, sketch| {
                    let (top, error) = most_frequent(sketch, k);
                    worst = worst.max(error);
                    top.into_iter().try_for_each(|(value, count)| {
                        items
                            .floats_mut(value.to_bits(), step..step + 1, meter)
                            .map(|slot| slot[0] = count)
                    })
                })?;
                if worst > self.estimator.error {
                    self.give_up();
                }
                let describe = |bits| (index as u32, float_text(f64::from_bits(bits)));
                Ok((Vec::from_iter(items.into_derived(describe)), worst))
            })?;
        if self.has_given_up() {
            return Ok(None);
        }
        let error = found.iter().map(|(_, error)| *error).fold(0.0, f64::max);
        let derived = found.into_iter().flat_map(|(rows, _)| rows).collect();
        let frame =
            Frame::of_derived(&series.labels, Some(ITEM_LABEL), (derived, working), self.scope)?;
        let rows = Rows::from(frame).distinct(self.scope)?.drop_name_of_series(self.scope)?;
        Ok(Some(Estimated { rows, error }))
    }
}

/// The values with their counts, and the undercount as a share of the last. That bounds each
/// count's error, and how far a value that was passed over can be ahead.
fn most_frequent(sketch: &MisraGries, k: usize) -> (Vec<(f64, f64)>, f64) {
    let counts =
        sketch.ranking().into_iter().map(|(&bits, count)| (f64::from_bits(bits), count.low));
    let mut top = Vec::from_iter(counts);
    top.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.total_cmp(&b.0)));
    top.truncate(k);
    let last = top.get(k - 1).map_or(0.0, |&(_, count)| count);
    (top, if sketch.floor() == 0.0 { 0.0 } else { sketch.floor() / last })
}
