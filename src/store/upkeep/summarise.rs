//! Turns raw samples into panes.
//!
//! The block of panes is written, synced and read back. One change of the manifest then adds it, and
//! puts tombstones on the samples that it stands for.

use std::sync::Arc;
use std::time::Duration;

use super::catalog::Edit;
use super::remove::Losses;
use super::rewrite::{Rewrite, strictly};
use crate::codec::Packing;
use crate::kernel::outline::Thinning;
use crate::model::TimeRange;
use crate::store::block::Block;
use crate::store::folder::{Burial, FileName};
use crate::store::head::HOUR;
use crate::store::read::Part;
use crate::store::retention::Class;
use crate::store::state::State;
use crate::store::{CommitError, Damage, ReadError};

/// Samples stay raw until none of their time has been flushed for so long. A sender that catches up
/// or retries is done by then, and a backfill leaves no more than this on disk.
pub const QUIET: Duration = Duration::from_secs(5 * 60);

/// The raw samples of one class in one span.
pub(super) struct Summary {
    pub class: Class,
    pub thinning: Thinning,
    pub range: TimeRange,
}

impl State {
    /// Whether no more samples of these times are expected.
    pub(super) fn is_quiet(&self, range: TimeRange) -> bool {
        let now = self.options.clock.monotonic();
        let is_recent =
            |&(own, at): &(TimeRange, Duration)| own.overlaps(range) && now < at + QUIET;
        let was_flushed = self.catalog.lock().flushes.iter().any(is_recent);
        !self.is_in_a_head(range)
            && (!was_flushed || self.folder.disk.is_nearly_full(&self.folder.path))
    }

    fn is_in_a_head(&self, range: TimeRange) -> bool {
        let hours = range.first.floor(HOUR)..=range.last;
        self.view().heads().any(|head| {
            head.range().overlaps(range)
                && head.extent.lock().hours.range(hours.clone()).next().is_some()
        })
    }

    /// The blocks that have anything of these times.
    pub(super) fn blocks_within(&self, range: TimeRange) -> Vec<Arc<Block>> {
        let mut blocks = self.view().blocks.clone();
        blocks.retain(|block| block.entry.contents.reach.overlaps(range));
        blocks
    }

    /// Returns false if samples of that time were written meanwhile, which then all stay raw. The
    /// caller has the compactor's turn. Fails with [`CommitError::Closed`] if it gives up.
    pub(super) fn summarise(
        &self,
        Summary { class, thinning, range }: &Summary,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, CommitError> {
        let (tombstone, blocks) =
            (class.tombstone(*range, Burial::Expired), self.blocks_within(*range));
        let (mut edit, mut losses, mut parts) = (Edit::default(), Losses::default(), Vec::new());
        for block in &blocks {
            if !block.has_any_of(&tombstone)? {
                continue;
            }
            block.hollow_file().map(|file| file.read_all()).transpose()?;
            if block.entry.contents.panes.is_some() {
                // Late samples may fall among its panes, so it is written anew with them.
                edit.removed.push(block.entry.number);
                parts.push(Part::Block(block.veiled(&[])));
            } else {
                losses.note(block, &tombstone)?;
                edit.added.push(Arc::new(block.with_tombstones([tombstone.clone()])));
                let due = block.veiled(&[]).with_tombstones(class.all_else(*range));
                parts.push(Part::Block(Arc::new(due)));
            }
        }
        edit.removals = losses.into_removals();

        let (folder, number) = (&self.folder, self.catalog.lock().take_block_number());
        let rewrite = Rewrite {
            folder,
            number,
            parts: &parts,
            range: TimeRange::ALL,
            packing: Packing::Dense,
        };
        let go_on =
            |unreadable| if give_up() { Err(CommitError::Closed) } else { strictly(unreadable) };
        let (panes, samples) = rewrite.run_thinning(Some(*thinning), go_on)?;
        let panes = Vec::from_iter(panes.map(Arc::new));
        if let Err(error) = self.verify_panes(&panes, samples) {
            self.abandon(&panes);
            return Err(error.into());
        }

        // A sample that came meanwhile was acknowledged as new, and must not vanish in a pane.
        let _writes_wait = self.settled_writer();
        let is_known =
            |own: &Arc<Block>| blocks.iter().any(|old| old.entry.number == own.entry.number);
        if self.is_in_a_head(*range) || !self.blocks_within(*range).iter().all(is_known) {
            self.abandon(&panes);
            return Ok(false);
        }
        edit.added.extend(panes);
        self.publish(edit)?;
        self.metrics.summarised_spans.inc();
        let [first, last] = [range.first, range.last].map(crate::store::check::date);
        tracing::debug!(first, last, "raw samples have become panes");
        Ok(true)
    }

    /// Fails unless every byte reads back, and the panes stand for so many samples.
    pub(super) fn verify_panes(&self, panes: &[Arc<Block>], samples: u64) -> Result<(), ReadError> {
        for block in panes {
            let (mut found, mut fault) = (0, None);
            block.file()?.read_all()?;
            crate::store::check::visit_series(block, |_, read| match read {
                Ok(count) => found += count,
                Err(error) => fault = Some(error),
            })?;
            fault.map_or(Ok(()), Err)?;
            if found != samples {
                let file = self.folder.file(FileName::Block(block.entry.number));
                return Err(Damage::new(&file, 0, "it does not read back as it was written").into());
            }
        }
        Ok(())
    }
}
