//! Merges and recodes blocks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::catalog::Edit;
use super::plan::{Merge, Policy};
use super::rewrite::{Rewrite, strictly};
use super::summarise::Summary;
use crate::model::{Millis, TimeRange};
use crate::store::block::{Block, BlockFile};
use crate::store::folder::{FileName, Removal};
use crate::store::read::Part;
use crate::store::state::State;
use crate::store::{CommitError, ReadError};

pub(super) enum Work {
    Merge(Merge),
    Summarise(Summary),
}

impl State {
    /// The compactor's work. `damaged` has the blocks that it has found it must leave alone.
    pub(super) fn compact_while_due(&self, damaged: &mut BTreeSet<u64>) -> Result<(), CommitError> {
        loop {
            self.remap_failed_blocks();
            let give_up = || self.compactor.is_interrupted();
            let done =
                match self.expire(damaged)?.or_else(|| self.next_merge(damaged).map(Work::Merge)) {
                    Some(Work::Merge(merge)) => self.merge(&merge, give_up),
                    Some(Work::Summarise(summary)) => self.summarise(&summary, give_up).map(drop),
                    None => return Ok(()),
                };
            match done {
                Ok(()) => {}
                Err(CommitError::Closed) => {
                    self.compactor.wake();
                    return Ok(());
                }
                Err(CommitError::Read(ReadError::Damaged(damage))) => {
                    let is_it =
                        |number: &u64| self.folder.file(FileName::Block(*number)) == damage.file;
                    let number = self.view().blocks.iter().map(|own| own.entry.number).find(is_it);
                    damaged.insert(number.ok_or_else(|| ReadError::from(damage.clone()))?);
                    tracing::error!(%damage, "compaction leaves this block alone");
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub(super) fn policy(&self) -> Policy {
        Policy::new(&self.options, &self.schedule.load(), self.present())
    }

    fn next_merge(&self, damaged: &BTreeSet<u64>) -> Option<Merge> {
        let view = self.view();
        let sound =
            view.blocks.iter().filter(|block| block.file().is_ok()).map(|block| &block.entry);
        let sound = sound.filter(|entry| !damaged.contains(&entry.number));
        let (raw, panes): (Vec<_>, Vec<_>) =
            sound.partition(|entry| entry.contents.panes.is_none());
        let written = view.heads().flat_map(|head| head.extent.lock().hours.clone()).collect();
        let policy = self.policy();
        let of_panes = || policy.next_of_panes(&panes, false);
        policy.next(&raw, Millis::now(), &written).or_else(of_panes).or_else(|| {
            // Until it is rewritten, a block of format 1 needs memory for its index.
            let is_due = |block: &&Arc<Block>| {
                block.file().is_ok_and(BlockFile::is_outdated)
                    && block.hollow_file().is_none()
                    && !damaged.contains(&block.entry.number)
            };
            view.blocks.iter().rev().find(is_due).map(|block| Merge::of(&block.entry))
        })
    }

    /// The caller has the compactor's turn. Fails with [`CommitError::Closed`] if it gives up.
    pub(super) fn merge(
        &self,
        merge: &Merge,
        give_up: impl Fn() -> bool,
    ) -> Result<(), CommitError> {
        let started = Instant::now();
        let mut inputs = self.view().blocks.clone();
        inputs.retain(|block| merge.blocks.contains(&block.entry.number));
        for file in inputs.iter().filter_map(|block| block.hollow_file()) {
            file.read_all()?;
        }
        let parts = &Vec::from_iter(inputs.iter().map(|block| Part::Block(block.veiled(&[]))));
        let (folder, number) = (&self.folder, self.catalog.lock().take_block_number());
        let rewrite = Rewrite { folder, number, parts, range: merge.range, packing: merge.packing };
        let merged =
            rewrite.run(
                |unreadable| {
                    if give_up() { Err(CommitError::Closed) } else { strictly(unreadable) }
                },
            )?;
        let added = merged.into_iter().map(Arc::new).collect();
        let mut edit = Edit { added, removed: merge.blocks.clone(), ..Edit::default() };
        if merge.range.first > Millis::MIN {
            let range = TimeRange::new(Millis::MIN, merge.range.first - Millis(1));
            edit.removals.push(Removal { metric: None, range });
        }
        self.publish(edit)?;
        self.metrics.compaction_seconds.observe(started.elapsed().as_secs_f64());
        Ok(())
    }

    pub fn clean_tombstones(&self) -> Result<(), CommitError> {
        let _turn = self.compactor.take_over();
        self.expire_without_grace()?;
        let mut entries =
            Vec::from_iter(self.view().blocks.iter().map(|block| block.entry.clone()));
        entries.retain(|entry| !entry.tombstones.is_empty());
        entries.into_iter().try_for_each(|entry| self.merge(&Merge::of(&entry), || false))?;
        loop {
            let view = self.view();
            let blocks = view.blocks.iter().filter(|block| block.file().is_ok());
            let panes = blocks.map(|block| &block.entry).filter(|own| own.contents.panes.is_some());
            let next = self.policy().next_of_panes(&Vec::from_iter(panes), true);
            let Some(merge) = next else { return Ok(()) };
            self.merge(&merge, || false)?;
        }
    }
}
