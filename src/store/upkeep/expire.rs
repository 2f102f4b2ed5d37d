//! Retention: hides what is no longer asked for, and deletes what no [grace](super::grace) protects.
//!
//! As a rule whole blocks go, once their newest sample is too old. What is hidden is hidden to the
//! sample, so the blocks that straddle the cutoff are trimmed when a grace ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::Edit;
use super::grace::{Graces, Kept};
use super::plan::Merge;
use super::remove::Losses;
use crate::model::{Millis, TimeRange};
use crate::store::block::Block;
use crate::store::check::date;
use crate::store::folder::format::{Magic, read_document, write_document};
use crate::store::folder::{FileName, Folder, Removal};
use crate::store::read::View;
use crate::store::state::State;
use crate::store::{CommitError, DiskError, HostClock};

pub const MAGIC: Magic = *b"PGRDRETN";

/// How much running time a crash may take from a grace. It must be well within a tolerated jump.
const SAVED_EVERY: Duration = Duration::from_secs(5 * 60);
/// Each step of what is hidden has the oldest summaries rebuilt, so it takes few.
const FLOOR_STEPS: i64 = 8;
const FLOOR_STEP: std::ops::RangeInclusive<Millis> = Millis::minutes(5)..=Millis::hours(1);

pub struct Retention {
    graces: Graces,
    /// By the monotonic clock, how far the graces have been advanced.
    counted: Duration,
    /// What the file holds, and since when.
    saved: (Graces, Duration),
    has_warned: bool,
}

impl Retention {
    /// Without its file, every setting is new, which is the safe mistake.
    pub fn read(folder: &Folder, clock: &dyn HostClock) -> Self {
        let read = read_document::<Graces>(&folder.file(FileName::Retention), MAGIC);
        let read = read.inspect_err(|error| tracing::warn!(%error, "retention counts as new"));
        let (graces, now) = (read.ok().flatten().unwrap_or_default(), clock.monotonic());
        Self { saved: (graces.clone(), now), graces, counted: now, has_warned: false }
    }

    /// The running time until the last of what is hidden is deleted.
    pub fn grace_left(&self) -> Millis {
        self.graces.newest().map_or(Millis::ZERO, |(_, left)| left)
    }

    /// A failure only prolongs a grace, and must not keep a full disk from being freed.
    fn save(&mut self, folder: &Folder) {
        if self.graces == self.saved.0 {
            return;
        }
        match write_document(&folder.disk, &folder.file(FileName::Retention), MAGIC, &self.graces) {
            Ok(()) => self.saved = (self.graces.clone(), self.counted),
            Err(error) => tracing::warn!(%error, "cannot note how far retention has come"),
        }
    }
}

impl State {
    /// The oldest time that retention asks to keep.
    pub fn retention_cutoff(&self) -> Millis {
        self.options.retention_time.map_or(Millis::MIN, |time| {
            let (now, stored) = (self.options.clock.wall(), self.view().range());
            (if stored.is_empty() { now } else { now.min(stored.last) }) - time
        })
    }

    /// Brings the graces up to the clocks, and hides what they protect. The caller has the
    /// compactor's turn, as with all here that edits the catalog.
    pub fn review_retention(&self) -> Result<(), DiskError> {
        let (mut retention, view) = (self.retention.lock(), self.view());
        let is_new = self.advance_graces(&mut retention, false);
        let asked = retention.graces.asked;
        let by_size = self
            .beyond_size(&view, asked.bytes)
            .last()
            .map(|block| block.entry.contents.reach.last);
        let wanted = asked.cutoff.max(by_size.map_or(Millis::MIN, |last| last + Millis(1)));
        let stored = view.range();
        let floor =
            if retention.graces.is_open() && stored.first < wanted { wanted } else { Millis::MIN };
        let step = Millis(asked.time.0 / FLOOR_STEPS).clamp(*FLOOR_STEP.start(), *FLOOR_STEP.end());
        if floor < view.floor || floor > view.floor && (is_new || floor >= view.floor + step) {
            let range = TimeRange::new(floor.min(view.floor), floor.max(view.floor) - Millis(1));
            let removals = vec![Removal { metric: None, range }];
            self.publish(Edit { floor: Some(floor), removals, ..Edit::default() })?;
        }
        retention.has_warned &= !is_new;
        if let Some((cause, left)) = retention.graces.newest()
            && floor > Millis::MIN
            && !std::mem::replace(&mut retention.has_warned, true)
        {
            tracing::warn!(
                "retention hides the samples from {} to {}, because {cause}. Unless that is undone, \
                 they are deleted after {:.1} more hours of running, or by clean_tombstones",
                date(stored.first),
                date(stored.last.min(floor - Millis(1))),
                left.as_seconds() / 3600.0,
            );
        }
        Ok(())
    }

    /// Says whether a grace has begun.
    fn advance_graces(&self, retention: &mut Retention, is_stopping: bool) -> bool {
        let asked = Kept {
            time: self.options.retention_time.unwrap_or(Kept::ALL.time),
            bytes: self.options.retention_bytes.unwrap_or(Kept::ALL.bytes),
            cutoff: self.retention_cutoff(),
        };
        let ran = self.options.clock.monotonic().saturating_sub(retention.counted).as_millis();
        retention.counted += Duration::from_millis(ran as u64);
        let has_samples = !self.view().range().is_empty();
        let is_new = retention.graces.advance(Millis(ran as i64), asked, has_samples);
        let (saved, since) = &retention.saved;
        let is_reset = (saved.asked.time, saved.asked.bytes) != (asked.time, asked.bytes)
            || saved.is_open() != retention.graces.is_open();
        // An empty folder may yet get a bucket's samples, for which the settings are new.
        if has_samples
            && (is_new || is_reset || is_stopping || retention.counted >= *since + SAVED_EVERY)
        {
            retention.save(&self.folder);
        }
        is_new
    }

    /// For a clean stop.
    pub fn save_retention(&self) {
        self.advance_graces(&mut self.retention.lock(), true);
    }

    /// The oldest blocks, without which the rest fits in so many bytes.
    fn beyond_size<'a>(&self, view: &'a View, bytes: u64) -> Vec<&'a Arc<Block>> {
        let mut excess = (view.block_bytes() + self.wal_bytes.load(Relaxed)).saturating_sub(bytes);
        let mut by_age = Vec::from_iter(view.blocks.iter().take_while(|_| excess > 0));
        by_age.sort_by_key(|block| block.entry.contents.reach.last);
        by_age.retain(|block| {
            let rest = excess.saturating_sub(block.entry.bytes);
            std::mem::replace(&mut excess, rest) > 0
        });
        by_age
    }

    /// Deletes the blocks that are due. Returns the next that must be trimmed, but for `damaged`.
    pub(super) fn expire(&self, damaged: &BTreeSet<u64>) -> Result<Option<Merge>, CommitError> {
        self.review_retention()?;
        let graces = self.retention.lock().graces.clone();
        let mut kept = graces.protected();
        if kept.bytes > graces.asked.bytes && self.folder.disk.is_nearly_full(&self.folder.path) {
            kept.bytes = graces.asked.bytes;
        }
        self.delete_blocks(kept)?;
        if graces.has_any_ended() {
            if let Some(trim) =
                self.straddlers(kept.cutoff).find(|own| !damaged.contains(&own.blocks[0]))
            {
                return Ok(Some(trim));
            }
            self.close_ended_graces()?;
        }
        Ok(None)
    }

    /// Deletes all that retention does not ask for, to the sample.
    pub(super) fn expire_without_grace(&self) -> Result<(), CommitError> {
        if self.options.retention_time.is_none() && self.options.retention_bytes.is_none() {
            return Ok(());
        }
        self.flush()?;
        self.review_retention()?;
        let asked = self.retention.lock().graces.asked;
        self.delete_blocks(asked)?;
        self.straddlers(asked.cutoff).try_for_each(|trim| self.merge(&trim, || false))?;
        self.retention.lock().graces.end_all();
        Ok(self.close_ended_graces()?)
    }

    fn close_ended_graces(&self) -> Result<(), DiskError> {
        self.retention.lock().graces.forget_ended();
        self.review_retention()
    }

    /// What trims each block that has samples from before `cutoff`.
    fn straddlers(&self, cutoff: Millis) -> impl Iterator<Item = Merge> + use<> {
        let mut blocks = self.view().blocks.clone();
        blocks.retain(|block| block.entry.contents.reach.first < cutoff && block.file().is_ok());
        let range = TimeRange::new(cutoff, Millis::MAX);
        blocks.into_iter().map(move |block| Merge { range, ..Merge::of(&block.entry) })
    }

    fn delete_blocks(&self, kept: Kept) -> Result<(), DiskError> {
        let view = self.view();
        let too_old =
            view.blocks.iter().filter(|block| block.entry.contents.reach.last < kept.cutoff);
        let (mut losses, mut removed) = (Losses::default(), BTreeSet::new());
        for block in too_old.chain(self.beyond_size(&view, kept.bytes)) {
            // Without its index nobody can be told what goes, so it waits for a repair.
            if losses.note(block, &[], TimeRange::ALL).is_ok() {
                removed.insert(block.entry.number);
            }
        }
        if !removed.is_empty() {
            let (count, removed) = (removed.len(), Vec::from_iter(removed));
            self.publish(Edit { removed, removals: losses.into_removals(), ..Edit::default() })?;
            self.metrics.expired_blocks.inc_by(count as u64);
            tracing::info!(blocks = count, "retention has deleted the oldest blocks");
        }
        Ok(())
    }
}
