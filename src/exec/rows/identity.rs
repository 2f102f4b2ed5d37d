//! Keeping rows' labels distinct when an operator changes them.

use super::{Reader, Row, Rows, Source};
use crate::exec::labels::Members;
use crate::exec::{ExecError, Groups, Result, Scope};
use crate::model::METADATA;

/// What becomes of two rows that are merged and have values at the same step.
#[derive(Clone, Copy, PartialEq)]
enum Clash {
    Fails,
    LaterWins,
}

impl Rows {
    /// Removes the metric's name, type and unit, now or, if that is delayed, in the reply.
    pub fn drop_name(self, scope: &Scope) -> Result<Self> {
        self.drop_metadata(&METADATA, scope)
    }

    pub(in crate::exec) fn drop_metadata(self, names: &[&str], scope: &Scope) -> Result<Self> {
        let labels = self.labels.clone();
        if scope.features().delayed_name_removal {
            return Ok(self.labelled(labels.dooming(|_| true)));
        }
        let stay_distinct = labels.agrees_on(names);
        let rows = self.labelled(labels.without(names));
        if stay_distinct { Ok(rows) } else { rows.distinct(scope) }
    }

    /// [`drop_name`](Self::drop_name) after a window function, whose rows may not share labels
    /// even if their values are at different steps.
    pub fn drop_name_of_series(self, scope: &Scope) -> Result<Self> {
        if !scope.features().delayed_name_removal && !self.labels.agrees_on(&METADATA) {
            let groups = self.labels.clone().without(&METADATA).groups();
            if !groups.has_repeats() {
                let labels = self.labels.clone().without(&METADATA);
                return Ok(self.labelled(labels));
            }
            let (suspects, groups) = self.repeated_rows(&groups);
            let mut seen = vec![false; groups.count];
            for (row, &group) in suspects.materialise(scope)?.rows.iter().zip(&groups.of_row) {
                if !row.is_empty() && std::mem::replace(&mut seen[group as usize], true) {
                    return Err(ExecError::SameLabels);
                }
            }
        }
        self.drop_name(scope)
    }

    pub(in crate::exec) fn with_final_labels(self, scope: &Scope) -> Result<Self> {
        if !self.labels.has_doomed() {
            return Ok(self);
        }
        let labels = self.labels.purged();
        self.labelled(labels).distinct(scope)
    }

    /// Merges rows with equal labels, and fails if two of them have a value at the same step.
    pub fn distinct(self, scope: &Scope) -> Result<Self> {
        let groups = self.labels.groups();
        if !groups.has_repeats() {
            return Ok(self);
        }
        // At once, so that the failure does not depend on which rows are read later.
        self.merged(&groups, Clash::Fails, scope).materialised(scope)
    }

    /// Merges rows with equal labels. Where two have a value at a step, the later one's counts.
    pub fn overlaid(self, scope: &Scope) -> Self {
        let groups = self.labels.groups();
        if groups.has_repeats() { self.merged(&groups, Clash::LaterWins, scope) } else { self }
    }

    /// The rows that share their group with another, and their groups.
    pub(in crate::exec) fn repeated_rows(&self, groups: &Groups) -> (Self, Groups) {
        let sizes = groups.sizes();
        self.in_groups(groups, |group| sizes[group] > 1)
    }

    /// The rows of the groups for which `keep` holds, and their groups.
    pub fn in_groups(&self, groups: &Groups, keep: impl Fn(usize) -> bool) -> (Self, Groups) {
        let kept =
            (0..).zip(groups.of_row.iter().copied()).filter(|&(_, group)| keep(group as usize));
        let (rows, of_row) = kept.unzip();
        (self.select(rows), Groups { of_row, count: groups.count })
    }

    fn merged(self, groups: &Groups, clash: Clash, scope: &Scope) -> Self {
        let cost = (self.cost + scope.steps.count) * self.len().div_ceil(groups.count);
        let source =
            Merged { input: self.clone(), members: groups.members(), clash, scope: scope.clone() };
        Self::new(self.labels.select(&groups.firsts()), cost, source).after(&self)
    }
}

struct Merged {
    input: Rows,
    members: Members,
    clash: Clash,
    scope: Scope,
}

impl Source for Merged {
    fn reader(&self) -> Result<Reader<'_>> {
        let (mut read, mut other) = (self.input.reader()?, Row::new(&self.scope)?);
        let mut pace = self.scope.pace();
        Ok(Box::new(move |group, row: &mut Row| {
            let members = self.members.of(group);
            read(members[0] as usize, row)?;
            for &member in &members[1..] {
                pace.tick(self.input.cost)?;
                read(member as usize, &mut other)?;
                if !row.overlay(&mut other) && self.clash == Clash::Fails {
                    return Err(ExecError::SameLabels);
                }
            }
            Ok(())
        }))
    }
}
