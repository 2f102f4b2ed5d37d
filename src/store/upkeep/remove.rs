//! Takes samples away: by selector.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::catalog::Edit;
use crate::model::{Matcher, TimeRange};
use crate::store::block::Block;
use crate::store::folder::{Removal, Tombstone};
use crate::store::state::State;
use crate::store::{CommitError, ReadError};

/// The times at which each metric loses samples.
#[derive(Default)]
pub(super) struct Losses(BTreeMap<String, TimeRange>);

impl Losses {
    /// Returns whether the block has any such series.
    pub fn note(&mut self, block: &Block, tombstone: &Tombstone) -> Result<bool, ReadError> {
        let (index, mut any, mut lost) = (block.index()?, false, Vec::<(&str, TimeRange)>::new());
        let mut first_key = None;
        tombstone.visit_rows(&index, |table, row| {
            any = true;
            if first_key.replace(table.key(0)) != Some(table.key(0)) {
                lost.push((index.metric(table), TimeRange::EMPTY));
            }
            let own = table.span(row).intersection(tombstone.range);
            if let Some((_, all)) = lost.last_mut().filter(|_| !own.is_empty()) {
                *all = all.hull(own);
            }
        });
        for (metric, lost) in lost.into_iter().filter(|(_, lost)| !lost.is_empty()) {
            let known = self.0.entry(metric.to_owned()).or_insert(lost);
            *known = known.hull(lost);
        }
        Ok(any)
    }

    pub fn into_removals(self) -> Vec<Removal> {
        self.0.into_iter().map(|(metric, range)| Removal { metric: Some(metric), range }).collect()
    }
}

impl State {
    /// The head is flushed first, with writes held back, so that only blocks need tombstones and
    /// no replay can bring a deleted sample back. A series that loses its newest sample is no longer
    /// active, which frees its place and keeps its labels out of the next WAL file.
    pub fn delete(&self, matchers: &[Matcher], range: TimeRange) -> Result<(), CommitError> {
        // Writes must not wait for the bucket.
        self.view().indexed_parts(range)?;
        let _turns = (self.compactor.take_over(), self.flusher.take_over());
        self.flush_frozen()?;
        let mut writer = self.freeze()?;
        if writer.closed {
            return Err(CommitError::Closed);
        }
        self.flush_frozen()?;

        let tombstone = Tombstone::deletion(matchers, range);
        let (mut losses, mut added) = (Losses::default(), Vec::new());
        for block in
            self.view().blocks.iter().filter(|block| block.entry.contents.reach.overlaps(range))
        {
            if losses.note(block, &tombstone)? {
                added.push(Arc::new(block.with_tombstones([tombstone.clone()])));
            }
        }
        if !added.is_empty() {
            self.publish(Edit { added, removals: losses.into_removals(), ..Edit::default() })?;
        }
        let ended = self.view().slots_ending_within(matchers, range);
        if !ended.is_empty() {
            writer.forget(self, &ended);
        }
        Ok(())
    }
}
