//! Retention by selector. It all works through tombstones on the series of one class.
//!
//! During a grace they hide what is past its age. Otherwise they take it, and the block is then
//! rewritten without it. As a rule a block is dealt with once all of it is past a class's age.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Edit;
use super::plan::Merge;
use super::remove::Losses;
use super::summarise::Summary;
use crate::model::{Millis, TimeRange};
use crate::store::block::Block;
use crate::store::folder::{Burial, Removal, Tombstone};
use crate::store::retention::{Class, Schedule, before, cutoff};
use crate::store::state::State;
use crate::store::{CommitError, DiskError, ReadError};

/// A block that is wider than usual waits no longer than this share of the age, or two hours.
const OVERDUE_PART: i64 = 4;
const LEAST_OVERDUE: Millis = Millis::hours(2);

/// How retention by selector is to be applied.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    pub schedule: &'a Schedule,
    /// What ages count back from.
    pub present: Millis,
    /// Whether blocks that are only partly past an age are due too.
    pub is_to_the_sample: bool,
    pub damaged: &'a BTreeSet<u64>,
}

/// What hides each class's samples, where the store's floor does not.
pub(super) fn veils(schedule: &Schedule, present: Millis, oldest: Millis) -> Vec<Tombstone> {
    let classes = schedule.classes.iter().filter(|class| class.kept < schedule.longest());
    let veil = |class: &Class| class.tombstone(before(present - class.kept), Burial::Hidden);
    classes.map(veil).filter(|veil| veil.range.last >= oldest).collect()
}

impl State {
    /// Puts these in the place of what hides samples now, unless they are only a `step` further.
    pub(super) fn veil(&self, veils: Vec<Tombstone>, step: Millis) -> Result<(), DiskError> {
        let old = self.catalog.lock().veils.clone();
        let is_alike =
            old.len() == veils.len() && old.iter().zip(&veils).all(|(a, b)| a.has_series_of(b));
        let ends = |veils: &[Tombstone]| Vec::from_iter(veils.iter().map(|own| own.range.last));
        let moves = Vec::from_iter(ends(&old).into_iter().zip(ends(&veils)));
        if is_alike && moves.iter().all(|&(from, to)| from <= to && to <= from + step) {
            return Ok(());
        }
        let ranges = match is_alike {
            true => moves.iter().map(|&(a, b)| TimeRange::new(a.min(b), a.max(b))).collect(),
            false => Vec::from_iter(old.iter().chain(&veils).map(|own| own.range)),
        };
        let removals = ranges.into_iter().map(|range| Removal { metric: None, range }).collect();
        self.publish(Edit { veils: Some(veils), removals, ..Edit::default() })
    }

    /// Takes the samples and panes that are past their class's age.
    pub(super) fn expire_classes(&self, pass: Pass<'_>) -> Result<(), CommitError> {
        for (position, class) in pass.schedule.classes.iter().enumerate() {
            let (mut losses, mut added) = (Losses::default(), Vec::new());
            let tombstone =
                class.tombstone(before(cutoff(pass.present, class.kept)), Burial::Expired);
            for block in &self.view().blocks {
                if self.is_due(block, (position, class.kept), tombstone.range, pass)? {
                    losses.note(block, &tombstone)?;
                    added.push(Arc::new(block.with_tombstones([tombstone.clone()])));
                }
            }
            if !added.is_empty() {
                self.publish(Edit { added, removals: losses.into_removals(), ..Edit::default() })?;
            }
        }
        Ok(())
    }

    /// The oldest raw samples that are to become panes, among the times that `may_go`.
    pub(super) fn next_summary(
        &self,
        pass: Pass<'_>,
        may_go: impl Fn(TimeRange) -> bool,
    ) -> Result<Option<Summary>, ReadError> {
        let view = self.view();
        let is_damaged = |block: &&Arc<Block>| {
            pass.damaged.contains(&block.entry.number) || block.file().is_err()
        };
        let damaged = Vec::from_iter(view.blocks.iter().filter(is_damaged));
        for block in view.blocks.iter().filter(|block| block.entry.contents.panes.is_none()) {
            for (position, class) in pass.schedule.classes.iter().enumerate() {
                let Some(thinning) = class.thinning else { continue };
                let past = TimeRange::new(
                    Millis::MIN,
                    (pass.present - class.raw).floor(thinning.resolution),
                );
                let range = block.entry.contents.reach.intersection(past);
                // Panes without a damaged block's samples would hide those once it is mended.
                if self.is_due(block, (position, class.raw), past, pass)?
                    && !damaged.iter().any(|own| own.entry.contents.reach.overlaps(range))
                    && may_go(range)
                {
                    return Ok(Some(Summary { class: class.clone(), thinning, range }));
                }
            }
        }
        Ok(None)
    }

    /// Whether it is time to take what the block has of a class in `past`, which is past `age`.
    fn is_due(
        &self,
        block: &Arc<Block>,
        (class, age): (usize, Millis),
        past: TimeRange,
        pass: Pass<'_>,
    ) -> Result<bool, ReadError> {
        let (number, reach) = (block.entry.number, block.entry.contents.reach);
        let is_overdue = past.last - reach.first > Millis(age.0 / OVERDUE_PART).max(LEAST_OVERDUE);
        if !(past.covers(reach) || past.overlaps(reach) && (pass.is_to_the_sample || is_overdue))
            || pass.damaged.contains(&number)
            || self.retention.lock().cleared.contains(&(number, class))
        {
            return Ok(false);
        }
        let has_any = match block
            .has_any_of(&pass.schedule.classes[class].tombstone(past, Burial::Expired))
        {
            Err(ReadError::Damaged(_)) => return Ok(false),
            other => other?,
        };
        if !has_any && past.covers(reach) {
            self.retention.lock().cleared.insert((number, class));
        }
        Ok(has_any)
    }

    /// Removes the blocks of which retention has left nothing. Returns what frees the space that
    /// it has taken in another.
    pub(super) fn next_purge(&self, damaged: &BTreeSet<u64>) -> Result<Option<Merge>, CommitError> {
        let is_due = |block: &&Arc<Block>| {
            block.entry.tombstones.iter().any(|own| own.burial == Burial::Expired)
                && !damaged.contains(&block.entry.number)
                && block.file().is_ok()
        };
        let (mut removed, mut next) = (Vec::new(), None);
        for block in self.view().blocks.iter().filter(is_due) {
            match block.has_any_of(&Tombstone::deletion(&[], TimeRange::ALL)) {
                Ok(false) => removed.push(block.entry.number),
                Ok(true) | Err(ReadError::Damaged(_)) => {
                    next = next.or(Some(Merge::of(&block.entry)))
                }
                Err(error) => return Err(error.into()),
            }
        }
        if !removed.is_empty() {
            self.metrics.expired_blocks.inc_by(removed.len() as u64);
            self.publish(Edit { removed, ..Edit::default() })?;
        }
        Ok(next)
    }
}
