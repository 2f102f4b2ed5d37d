//! Computes recording rules back over history, at the times and with the markers of a live group.

use std::sync::Arc;

use super::database::{Conflicts, Database};
use super::evaluate::{Evaluator, Round};
use super::group::Rule;
use super::ruler::Ruler;
use super::status::GroupStatus;
use crate::model::{Cancel, TimeRange};

#[derive(Debug, thiserror::Error)]
pub enum BackfillError {
    #[error("no recording rule named {0:?} is loaded; add it to a rule file and reload")]
    UnknownRule(String),
    #[error("the rule {rule:?} of the group {group:?} has failed: {cause}")]
    Failed { group: String, rule: String, cause: String },
    #[error("the backfill was interrupted; running it again is safe")]
    Interrupted,
}

impl Ruler {
    /// Gives the recording rules with these names their samples within `range`, and counts those.
    /// A sample that exists already stays.
    pub fn backfill(
        &self,
        names: &[&str],
        range: TimeRange,
        cancel: &Cancel,
    ) -> Result<u64, BackfillError> {
        let database = self.database().ok_or(BackfillError::Interrupted)?.until(cancel);
        let statuses = self.groups();
        let rules = statuses.iter().flat_map(|status| {
            let rules = status.group.rules.iter().filter(|rule| rule.alerting.is_none());
            rules.filter(|rule| names.contains(&&*rule.name)).map(|rule| (&**status, rule))
        });
        let mut rules = Vec::from_iter(rules);
        if let Some(name) = names.iter().find(|&name| !rules.iter().any(|it| it.1.name == *name)) {
            return Err(BackfillError::UnknownRule(name.to_string()));
        }
        let mut samples = 0;
        while !rules.is_empty() {
            // One that reads another comes after it. In a cycle, the files' order decides.
            let is_ready = |&(_, own): &(_, &Rule)| {
                !rules.iter().any(|&(_, other)| !std::ptr::eq(own, other) && own.reads(other))
            };
            let (status, rule) = rules.remove(rules.iter().position(is_ready).unwrap_or(0));
            samples += fill(status, rule, &database, range)?;
        }
        Ok(samples)
    }
}

fn fill(
    GroupStatus { group, last_slot, .. }: &GroupStatus,
    rule: &Rule,
    database: &Database,
    range: TimeRange,
) -> Result<u64, BackfillError> {
    let includes = |other: &Rule| std::ptr::eq(rule, other);
    // Later slots are left to the group, as their samples may still be on their way.
    let last = (range.last + group.query_offset).min(*last_slot);
    let slots = group.slots(range.first + group.query_offset, last);
    let mut evaluator = Evaluator::new(group.clone(), database, Arc::default());
    evaluator.recall(slots.start - group.interval, includes);
    let (at_once, mut samples) = (evaluator.slots_at_once(includes), 0);
    for first in (0..slots.count).step_by(at_once) {
        let slots = slots.slice(first..slots.count.min(first + at_once));
        let round = Round { slots, includes: &includes, conflicts: Conflicts::Ignore };
        samples += evaluator.evaluate(round).samples;
        if database.is_cancelled() {
            return Err(BackfillError::Interrupted);
        }
        if let Some(cause) = evaluator.states.iter().find_map(|it| it.last.as_ref()?.error.clone())
        {
            return Err(BackfillError::Failed {
                group: group.name.clone(),
                rule: rule.name.clone(),
                cause,
            });
        }
    }
    Ok(samples)
}
