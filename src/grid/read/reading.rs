//! From the estimates of groups to the values that keep a promise.

use foldhash::HashMap;

use super::fit;
use super::groups::{Group, GroupEstimates};
use super::legs::{GroupRoute, Leg};
use crate::grid::question::Question;
use crate::kernel::MISSING;
use crate::model::{Budget, Labels, Millis, OverBudget, Reservation};

/// What grids know of a question, step by step.
pub struct GroupReading {
    pub rows: Vec<GroupRow>,
    /// For each step that closed panes cover, the worst error of a value there, and the samples
    /// that the grid stands in for.
    pub steps: Vec<Option<(f64, f64)>>,
    held: Reservation,
}

pub struct GroupRow {
    pub labels: Labels,
    /// One for each step; missing where it has none, or none that is good enough.
    pub values: Vec<f64>,
    /// The covered steps at which the grid cannot keep the promise, in rising order.
    pub missed: Vec<usize>,
}

impl GroupEstimates {
    /// Every value within the `allowed` relative error. For each group that has samples after the
    /// last closed pane, `open` gives a low and a high bound of their part in each open step.
    pub fn within(
        self,
        allowed: f64,
        (question, route): (&Question<'_>, &GroupRoute),
        open: impl Iterator<Item = (Labels, Vec<[f64; 2]>)>,
        budget: &Budget,
    ) -> Result<GroupReading, OverBudget> {
        let (mut legs, ends) = (self.legs, route.ends);
        if let (Some(end), Some(leg), Some(Some((groups, held)))) =
            (&route.open_end, route.legs.last(), legs.last_mut())
        {
            question.complete(groups, leg.steps.len(), end.steps.len(), open, held)?;
        }
        let (rows, steps, held) = (Vec::new(), vec![None; ends.count], budget.reserve(0)?);
        let (mut reading, mut rows) = (GroupReading { rows, steps, held }, HashMap::default());
        // What raw evaluation would read for each step.
        let seen = if ends.count > 1 { ends.interval } else { question.window.width };
        for (leg, read) in route.legs.iter().zip(legs) {
            read.map(|(groups, _held)| reading.add(leg, groups, &mut rows, seen, allowed))
                .transpose()?;
        }
        Ok(reading)
    }
}

impl GroupReading {
    fn add(
        &mut self,
        leg: &Leg,
        groups: Vec<Group>,
        rows: &mut HashMap<Labels, usize>,
        seen_per_step: Millis,
        allowed: f64,
    ) -> Result<(), OverBudget> {
        let built_for = leg.last().contents.directory.end - leg.sheets[0].start();
        let share = seen_per_step.0 as f64 / built_for.0 as f64;
        let samples = groups.iter().map(|group| group.samples as f64).sum::<f64>() * share.min(1.0);
        let mut errors = vec![0.0_f64; leg.steps.len()];
        for Group { labels, estimates, .. } in groups {
            if estimates.iter().all(Option::is_none) {
                continue;
            }
            let index = *rows.entry(labels.clone()).or_insert(self.rows.len());
            if index == self.rows.len() {
                self.held.grow(self.steps.len() * size_of::<f64>())?;
                let values = vec![MISSING; self.steps.len()];
                self.rows.push(GroupRow { labels, values, missed: Vec::new() });
            }
            let row = &mut self.rows[index];
            for ((step, estimate), worst) in leg.steps.clone().zip(estimates).zip(&mut errors) {
                match estimate.map(|estimate| fit(estimate, allowed)) {
                    Some(Some((value, error))) => {
                        (row.values[step], *worst) = (value, worst.max(error))
                    }
                    Some(None) => row.missed.push(step),
                    None => {}
                }
            }
        }
        leg.steps
            .clone()
            .zip(errors)
            .for_each(|(step, error)| self.steps[step] = Some((error, samples)));
        Ok(())
    }
}
