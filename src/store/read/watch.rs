//! What becomes of reads when the disk fails under a mapped block.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::View;
use crate::store::block::{Block, read_failures};
use crate::store::state::State;
use crate::store::{ReadError, Store};

/// Reads of samples fail by themselves. Labels are read where nothing can fail, so whoever hands
/// them on checks one of these afterwards.
pub struct ReadWatch<'a> {
    state: &'a State,
    view: Arc<View>,
    failures: u64,
}

impl ReadWatch<'_> {
    /// Fails if the disk has failed to read an index since the watch began.
    pub fn check(&self) -> Result<(), ReadError> {
        if read_failures() == self.failures {
            return Ok(());
        }
        let now = self.state.view();
        let mut files =
            self.view.blocks.iter().chain(&now.blocks).filter_map(|own| own.file().ok());
        files.try_for_each(|file| file.verify_index())
    }
}

impl Store {
    pub fn watch_reads(&self) -> ReadWatch<'_> {
        ReadWatch { failures: read_failures(), view: self.readable(), state: &self.state }
    }
}

impl State {
    /// Maps the blocks afresh in which a read has failed, so that later reads ask the disk again.
    pub fn remap_failed_blocks(&self) {
        let failures = read_failures();
        if failures == self.remapped_failures.load(Relaxed) {
            return;
        }
        let catalog = self.catalog.lock();
        for (at, block) in self.view().blocks.iter().enumerate() {
            let Ok(Err(error)) = block.file().map(|file| file.verify()) else { continue };
            tracing::error!(%error, "the queries that needed these bytes have failed");
            if let Ok(fresh) = Block::open(&self.folder, block.entry.clone(), catalog.object(block))
            {
                self.update_view(|view| view.blocks[at] = Arc::new(fresh));
            }
        }
        self.remapped_failures.store(failures, Relaxed);
    }
}
