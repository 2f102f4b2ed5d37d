//! Quantiles, distinct counts, entropy and L2, per series or across series. All the statistics
//! that share a build are read from each sketch while it is at hand.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cell::{Precision, Readable, Statistic};
use super::{Estimated, Job, is_count};
use crate::exec::{Frame, LabelTable, Meter, Packed, Result, Rows};
use crate::ir::{Dag, Intent, Node, NodeId, Reduction, Window};
use crate::kernel::MISSING;
use crate::plan::Estimator;

/// One statistic that is wanted of every sketch.
struct Asked<'a> {
    node: NodeId,
    statistic: Statistic,
    estimator: &'a Estimator,
    /// The bits of the worst error so far, which order as it does.
    worst: AtomicU64,
}

/// For each series or group, a row of each statistic.
type Table = (LabelTable, (Vec<Vec<Packed>>, Meter));

impl Job<'_> {
    pub(super) fn statistics<C: Readable>(&self, empty: &C) -> Result<Option<Estimated>> {
        let plan = self.evaluator.plan;
        let sharing = plan.estimators().filter(|(_, other)| other.build == self.estimator.build);
        let asked = Vec::from_iter(sharing.filter_map(|(node, estimator)| {
            let statistic = statistic_of(&plan.dag, node)?;
            Some(Asked { node, statistic, estimator, worst: AtomicU64::new(0) })
        }));
        let Some(own) = asked.iter().find(|asked| asked.node == self.node) else { return Ok(None) };
        let (labels, (mut table, _working)) = match &self.aggregate.reduction {
            Reduction::PerSeries(window) => {
                self.of_windows(window, empty, own.statistic, &asked)?
            }
            _ => self.of_groups(empty, own.statistic, &asked)?,
        };
        if self.has_given_up() {
            return Ok(None);
        }
        for (column, asked) in asked.iter().enumerate() {
            let rows = table.iter_mut().map(|rows| std::mem::take(&mut rows[column])).collect();
            let mut rows =
                Rows::from(Frame::new(labels.clone(), rows, self.scope.meter()?, self.scope)?);
            if matches!(self.aggregate.reduction, Reduction::PerSeries(_)) {
                rows = rows.drop_name_of_series(self.scope)?;
            }
            let estimated = Estimated { rows, error: f64::from_bits(asked.worst.load(Relaxed)) };
            self.evaluator
                .summaries
                .0
                .lock()
                .waiting
                .insert((asked.node, self.scope.steps), estimated);
        }
        Ok(self.take_waiting())
    }

    fn of_windows<C: Readable>(
        &self,
        window: &Window,
        empty: &C,
        statistic: Statistic,
        asked: &[Asked<'_>],
    ) -> Result<Table> {
        let series = self.evaluator.series(self.aggregate.input, window, self.scope)?;
        let counts_values = !matches!(statistic, Statistic::Quantile(_));
        let rows = self.sketch_windows(
            (&series, window),
            empty,
            counts_values,
            |index, sketcher, meter| {
                let mut rows = vec![Packed::default(); asked.len()];
                sketcher.each_window(index, |step, sketch| {
                    rows.iter_mut().zip(asked).try_for_each(|(row, asked)| {
                        row.floats_mut(step..step + 1, meter)
                            .map(|slot| slot[0] = self.read(sketch, asked))
                    })
                })?;
                Ok(rows)
            },
        )?;
        Ok((series.labels, rows))
    }

    fn of_groups<C: Readable>(
        &self,
        empty: &C,
        statistic: Statistic,
        asked: &[Asked<'_>],
    ) -> Result<Table> {
        let input = self.input()?;
        let admits =
            |value| !matches!(statistic, Statistic::Entropy | Statistic::L2) || is_count(value);
        let rows = self.fold_steps(&input, empty, admits, |sketches, row, meter| {
            let row_of = |asked| {
                self.scope.check()?;
                for (value, sketch) in row.floats.iter_mut().zip(&mut *sketches) {
                    *value = sketch.as_mut().map_or(MISSING, |sketch| self.read(sketch, asked));
                }
                Packed::of_floats(&row.floats, meter)
            };
            asked.iter().map(row_of).collect()
        })?;
        Ok((input.labels, rows))
    }

    fn read(&self, sketch: &mut impl Readable, asked: &Asked<'_>) -> f64 {
        let (value, precision) = sketch.read(asked.statistic);
        let error = match precision {
            Precision::Guaranteed => asked.estimator.guarantee.error,
            Precision::Shown(error) if error <= asked.estimator.error => error,
            Precision::Shown(error) => {
                self.give_up();
                error
            }
        };
        if error.to_bits() > asked.worst.load(Relaxed) {
            asked.worst.fetch_max(error.to_bits(), Relaxed);
        }
        value
    }
}

/// `None` for a quantile that is out of range, of which the exact operator warns.
fn statistic_of(dag: &Dag, node: NodeId) -> Option<Statistic> {
    let Node::Aggregate(aggregate) = &dag[node] else { return None };
    match aggregate.intent {
        Intent::Quantile(share) => {
            dag.constant(share).filter(|share| (0.0..=1.0).contains(share)).map(Statistic::Quantile)
        }
        Intent::Distinct | Intent::Count => Some(Statistic::Distinct),
        Intent::Entropy => Some(Statistic::Entropy),
        Intent::L2 => Some(Statistic::L2),
        _ => None,
    }
}
