//! Takes samples away: by selector, by age and by size.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::catalog::Edit;
use crate::model::{Matcher, Millis, TimeRange};
use crate::store::block::Block;
use crate::store::folder::{Removal, Tombstone};
use crate::store::index::Filter;
use crate::store::state::State;
use crate::store::{CommitError, ReadError};

/// The times at which each metric loses samples.
#[derive(Default)]
struct Losses(BTreeMap<String, TimeRange>);

impl Losses {
    /// Returns whether the block has any such series.
    fn note(
        &mut self,
        block: &Block,
        matchers: &[Matcher],
        range: TimeRange,
    ) -> Result<bool, ReadError> {
        let index = block.index()?;
        let (mut filter, mut any) = (Filter::new(&index, matchers), false);
        for table in filter.take_tables().into_iter().map(|number| index.table(number)) {
            let rows = filter.rows(&table);
            any |= !rows.is_empty();
            let lost = rows.iter().map(|&row| table.span(row).intersection(range));
            if let Some(lost) = lost.filter(|lost| !lost.is_empty()).reduce(TimeRange::hull) {
                let known = self.0.entry(index.metric(&table).to_owned()).or_insert(lost);
                *known = known.hull(lost);
            }
        }
        Ok(any)
    }

    fn into_removals(self) -> Vec<Removal> {
        self.0.into_iter().map(|(metric, range)| Removal { metric, range }).collect()
    }
}

impl State {
    /// The head is flushed first, with writes held back, so that only blocks need tombstones and
    /// no replay can bring a deleted sample back.
    pub fn delete(&self, matchers: &[Matcher], range: TimeRange) -> Result<(), CommitError> {
        // Writes must not wait for the bucket.
        self.view().indexed_parts(range)?;
        let _turns = (self.compactor.take_over(), self.flusher.take_over());
        self.flush_frozen()?;
        let writer = self.freeze()?;
        if writer.closed {
            return Err(CommitError::Closed);
        }
        self.flush_frozen()?;

        let (mut losses, mut added) = (Losses::default(), Vec::new());
        for block in
            self.view().blocks.iter().filter(|block| block.entry.contents.reach.overlaps(range))
        {
            if losses.note(block, matchers, range)? {
                added.push(Arc::new(
                    block.with_tombstone(Tombstone { matchers: matchers.to_vec(), range }),
                ));
            }
        }
        if !added.is_empty() {
            self.publish(Edit { added, removals: losses.into_removals(), ..Edit::default() })?;
        }
        Ok(())
    }

    /// Deletes the blocks that retention no longer covers. The caller has the compactor's turn.
    pub(super) fn expire(&self) -> Result<(), CommitError> {
        let view = self.view();
        let oldest_kept =
            self.options.retention_time.map_or(Millis::MIN, |time| Millis::now() - time);
        let held = view.block_bytes() + self.wal_bytes.load(Relaxed);
        let mut excess = held.saturating_sub(self.options.retention_bytes.unwrap_or(u64::MAX));
        let mut by_age = Vec::from_iter(&view.blocks);
        by_age.sort_by_key(|block| block.entry.contents.reach.last);

        let (mut losses, mut removed) = (Losses::default(), Vec::new());
        for block in by_age {
            if excess == 0 && block.entry.contents.reach.last >= oldest_kept {
                break;
            }
            // Without its index nobody can be told what goes, so it waits for a repair.
            if losses.note(block, &[], TimeRange::ALL).is_ok() {
                removed.push(block.entry.number);
            }
            excess = excess.saturating_sub(block.entry.bytes);
        }
        if !removed.is_empty() {
            let count = removed.len();
            self.publish(Edit { removed, removals: losses.into_removals(), ..Edit::default() })?;
            self.metrics.expired_blocks.inc_by(count as u64);
            tracing::info!(blocks = count, "retention has deleted the oldest blocks");
        }
        Ok(())
    }
}
