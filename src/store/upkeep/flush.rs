//! Moves frozen heads into blocks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::catalog::Edit;
use super::plan::WIDENING;
use super::rewrite::{Rewrite, strictly};
use crate::codec::Packing;
use crate::model::{Millis, TimeRange};
use crate::store::CommitError;
use crate::store::head::Head;
use crate::store::read::Part;
use crate::store::state::State;

/// Samples that are scattered over the ages go into wider blocks, not into ever more.
const MOST_BLOCKS: usize = 64;

impl State {
    /// The flusher's work.
    pub(super) fn flush_if_due(&self) -> Result<(), CommitError> {
        self.flush_frozen()?;
        if self.writer.lock().wants_flush(self) {
            drop(self.freeze()?);
        }
        self.flush_frozen()
    }

    /// Moves all that has been acknowledged into blocks.
    pub fn flush(&self) -> Result<(), CommitError> {
        let _turn = self.flusher.take_over();
        self.flush_frozen()?;
        drop(self.freeze()?);
        self.flush_frozen()
    }

    /// The caller has the flusher's turn.
    pub(super) fn flush_frozen(&self) -> Result<(), CommitError> {
        while let Some(head) = self.view().frozen.first().cloned() {
            let started = Instant::now();
            let mut edit = Edit { flushed: Some(head.number), ..Edit::default() };
            if let Err(error) =
                self.save_metadata().and_then(|()| self.write_blocks(head, &mut edit))
            {
                self.abandon(&edit.added);
                return Err(error);
            }
            self.publish(edit)?;
            self.metrics.flush_seconds.observe(started.elapsed().as_secs_f64());
            self.compactor.wake();
        }
        Ok(())
    }

    fn save_metadata(&self) -> Result<(), CommitError> {
        let saved = self.catalog.lock().saved_metadata;
        let changed = Some(self.metadata.read())
            .filter(|table| table.added != saved)
            .map(|table| table.clone());
        if let Some(table) = changed {
            table.write(&self.folder)?;
            self.catalog.lock().saved_metadata = table.added;
        }
        Ok(())
    }

    fn write_blocks(&self, head: Arc<Head>, edit: &mut Edit) -> Result<(), CommitError> {
        let width = self.policy().window;
        let windows = windows(&head.extent.lock().hours, width);
        let parts = &[Part::Head(head)];
        for range in windows {
            let number = self.catalog.lock().take_block_number();
            let rewrite =
                Rewrite { folder: &self.folder, number, parts, range, packing: Packing::Fast };
            edit.added.extend(rewrite.run(strictly)?.map(Arc::new));
        }
        Ok(())
    }
}

/// Disjoint ranges that cover the hours.
fn windows(hours: &BTreeSet<Millis>, mut width: Millis) -> Vec<TimeRange> {
    loop {
        let mut starts = Vec::from_iter(hours.iter().map(|hour| hour.floor(width)));
        starts.dedup();
        if starts.len() <= MOST_BLOCKS {
            let ends = starts.iter().skip(1).map(|&next| next - Millis(1)).chain([Millis::MAX]);
            return starts
                .iter()
                .zip(ends)
                .map(|(&first, last)| TimeRange::new(first, last))
                .collect();
        }
        width = width * WIDENING;
    }
}
