//! Retention: hides what is no longer asked for, and deletes what no [grace](super::grace) protects.
//!
//! As a rule whole blocks go, once their newest sample is too old. What is hidden is hidden to the
//! sample, so the blocks that straddle the cutoff are trimmed when a grace ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::catalog::Edit;
use super::classes::{Pass, veils};
use super::compact::Work;
use super::grace::{Graces, Kept};
use super::plan::Merge;
use super::remove::Losses;
use crate::model::{Millis, TimeRange};
use crate::store::block::Block;
use crate::store::check::date;
use crate::store::folder::format::{Magic, read_document, write_document};
use crate::store::folder::{FileName, Folder, Removal, Tombstone};
use crate::store::read::View;
use crate::store::retention::{RetentionRule, Schedule, cutoff};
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
    /// The blocks that are known to have nothing of a class, each with the position of that.
    pub(super) cleared: BTreeSet<(u64, usize)>,
}

impl Retention {
    /// Without its file, every setting is new, which is the safe mistake.
    pub fn read(folder: &Folder, clock: &dyn HostClock) -> Self {
        let read = read_document::<Graces>(&folder.file(FileName::Retention), MAGIC);
        let read = read.inspect_err(|error| tracing::warn!(%error, "retention counts as new"));
        let (graces, now) = (read.ok().flatten().unwrap_or_default(), clock.monotonic());
        Self {
            saved: (graces.clone(), now),
            graces,
            counted: now,
            has_warned: false,
            cleared: BTreeSet::new(),
        }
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
    /// What ages count back from.
    pub fn present(&self) -> Millis {
        let (now, stored) = (self.options.clock.wall(), self.view().range());
        if stored.is_empty() { now } else { now.min(stored.last) }
    }

    pub fn set_retention(&self, rules: Vec<RetentionRule>) -> Result<(), CommitError> {
        if self.schedule.load().rules == rules {
            return Ok(());
        }
        let _turn = self.compactor.take_over();
        self.schedule.store(Arc::new(Schedule::new(rules, self.options.retention_time)));
        self.retention.lock().cleared.clear();
        self.compactor.wake();
        self.review_retention()?;
        self.flush_what_is_veiled()
    }

    /// Only blocks have tombstones, so a head must not keep samples that are to be hidden.
    pub fn flush_what_is_veiled(&self) -> Result<(), CommitError> {
        let until = self.catalog.lock().veils.iter().map(|veil| veil.range.last).max();
        let is_veiled = self.view().heads().any(|head| Some(head.range().first) <= until);
        if is_veiled { self.flush() } else { Ok(()) }
    }

    /// Brings the graces up to the clocks, and hides what they protect. The caller has the
    /// compactor's turn, as with all here that edits the catalog.
    pub fn review_retention(&self) -> Result<(), DiskError> {
        let (mut retention, view) = (self.retention.lock(), self.view());
        let is_new = self.advance_graces(&mut retention, false);
        let asked = retention.graces.asked.clone();
        let by_size = self
            .beyond_size(&view, asked.bytes)
            .last()
            .map(|block| block.entry.contents.reach.last);
        let wanted = asked.cutoff.max(by_size.map_or(Millis::MIN, |last| last + Millis(1)));
        let stored = view.range();
        let floor =
            if retention.graces.is_open() && stored.first < wanted { wanted } else { Millis::MIN };
        let schedule = self.schedule.load();
        let step = Millis(schedule.shortest().0 / FLOOR_STEPS)
            .clamp(*FLOOR_STEP.start(), *FLOOR_STEP.end());
        let present = asked.present.filter(|_| retention.graces.is_open());
        let veils = present.map_or(Vec::new(), |present| veils(&schedule, present, stored.first));
        let hidden_until =
            veils.iter().map(|veil| veil.range.last).fold(floor - Millis(1), Millis::max);
        self.veil(veils, if is_new { Millis::ZERO } else { step })?;
        if floor < view.floor || floor > view.floor && (is_new || floor >= view.floor + step) {
            let range = TimeRange::new(floor.min(view.floor), floor.max(view.floor) - Millis(1));
            let removals = vec![Removal { metric: None, range }];
            self.publish(Edit { floor: Some(floor), removals, ..Edit::default() })?;
        }
        retention.has_warned &= !is_new;
        if let Some((cause, left)) = retention.graces.newest()
            && (hidden_until > Millis::MIN || !asked.rules.is_empty())
            && !std::mem::replace(&mut retention.has_warned, true)
        {
            let hours = left.as_seconds() / 3600.0;
            match hidden_until {
                Millis::MIN => tracing::warn!(
                    "retention deletes and summarises nothing more for {hours:.1} hours of running, \
                     or until clean_tombstones, because {cause}"
                ),
                _ => tracing::warn!(
                    "retention hides the samples from {} to {} that it no longer keeps, because \
                     {cause}. Unless that is undone, they are deleted after {hours:.1} more hours of \
                     running, or by clean_tombstones",
                    date(stored.first),
                    date(stored.last.min(hidden_until)),
                ),
            }
        }
        Ok(())
    }

    /// Says whether a grace has begun.
    fn advance_graces(&self, retention: &mut Retention, is_stopping: bool) -> bool {
        let (schedule, present) = (self.schedule.load(), self.present());
        let asked = Kept {
            time: self.options.retention_time.unwrap_or(Kept::ALL.time),
            bytes: self.options.retention_bytes.unwrap_or(Kept::ALL.bytes),
            rules: schedule.rules.clone(),
            cutoff: cutoff(present, schedule.longest()),
            present: (schedule.shortest() < Millis::MAX).then_some(present),
        };
        let ran = self.options.clock.monotonic().saturating_sub(retention.counted).as_millis();
        retention.counted += Duration::from_millis(ran as u64);
        let has_samples = !self.view().range().is_empty();
        let is_new = retention.graces.advance(
            Millis(ran as i64),
            self.options.clock.wall(),
            asked,
            has_samples,
        );
        let (saved, since) = &retention.saved;
        let is_reset = !saved.asked.has_settings_of(&retention.graces.asked)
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

    /// Takes what is due. Returns the next work that this leaves, on blocks that are not `damaged`.
    pub(super) fn expire(&self, damaged: &BTreeSet<u64>) -> Result<Option<Work>, CommitError> {
        let veils = self.catalog.lock().veils.clone();
        self.review_retention()?;
        if veils != self.catalog.lock().veils {
            self.flush_what_is_veiled()?;
        }
        let graces = self.retention.lock().graces.clone();
        let mut kept = graces.protected();
        if kept.bytes > graces.asked.bytes && self.folder.disk.is_nearly_full(&self.folder.path) {
            kept.bytes = graces.asked.bytes;
        }
        let is_quiet = |range| self.is_quiet(range);
        let work = self.expire_to(&kept, graces.has_any_ended(), damaged, is_quiet)?;
        if work.is_none() && graces.has_any_ended() {
            self.close_ended_graces()?;
        }
        Ok(work)
    }

    /// Raw samples become panes only at the times that `may_go`.
    fn expire_to(
        &self,
        kept: &Kept,
        is_to_the_sample: bool,
        damaged: &BTreeSet<u64>,
        may_go: impl Fn(TimeRange) -> bool,
    ) -> Result<Option<Work>, CommitError> {
        self.delete_blocks(kept)?;
        let (schedule, view) = (&*self.schedule.load_full(), self.view());
        let numbers = BTreeSet::from_iter(view.blocks.iter().map(|block| block.entry.number));
        self.retention.lock().cleared.retain(|(number, _)| numbers.contains(number));
        let present = kept.present.filter(|_| !schedule.rules.is_empty());
        let pass = present.map(|present| Pass { schedule, present, is_to_the_sample, damaged });
        pass.map_or(Ok(()), |pass| self.expire_classes(pass))?;
        let is_due = |trim: &Merge| is_to_the_sample && !damaged.contains(&trim.blocks[0]);
        if let Some(merge) =
            self.next_purge(damaged)?.or_else(|| self.straddlers(kept.cutoff).find(is_due))
        {
            return Ok(Some(Work::Merge(merge)));
        }
        let summary = pass.map(|pass| self.next_summary(pass, may_go)).transpose()?;
        Ok(summary.flatten().map(Work::Summarise))
    }

    /// Applies all that retention asks for, to the sample.
    pub(super) fn expire_without_grace(&self) -> Result<(), CommitError> {
        /// A span that is written to during so many attempts stays raw for now.
        const ATTEMPTS: usize = 3;
        if self.schedule.load().shortest() == Millis::MAX && self.options.retention_bytes.is_none()
        {
            return Ok(());
        }
        self.flush()?;
        self.review_retention()?;
        let (asked, mut busy) =
            (self.retention.lock().graces.asked.clone(), Vec::<TimeRange>::new());
        loop {
            let may_go = |range| busy.iter().filter(|own| own.overlaps(range)).count() < ATTEMPTS;
            match self.expire_to(&asked, true, &BTreeSet::new(), may_go)? {
                Some(Work::Merge(merge)) => self.merge(&merge, || false)?,
                Some(Work::Summarise(summary)) => {
                    if !self.summarise(&summary, || false)? {
                        busy.push(summary.range);
                        self.flush()?;
                    }
                }
                None => break,
            }
        }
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

    fn delete_blocks(&self, kept: &Kept) -> Result<(), DiskError> {
        let view = self.view();
        let too_old =
            view.blocks.iter().filter(|block| block.entry.contents.reach.last < kept.cutoff);
        let (mut losses, mut removed) = (Losses::default(), BTreeSet::new());
        for block in too_old.chain(self.beyond_size(&view, kept.bytes)) {
            // Without its index nobody can be told what goes, so it waits for a repair.
            if losses.note(block, &Tombstone::deletion(&[], TimeRange::ALL)).is_ok() {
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
