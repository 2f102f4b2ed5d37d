//! Takes panes that another system has made.

use std::sync::Arc;

use super::catalog::Edit;
use crate::codec::Packing;
use crate::model::{Labels, Millis, Outline, TimeRange};
use crate::store::block::BlockWriter;
use crate::store::folder::{FileName, Panes};
use crate::store::index::{self, Entry, SeriesKey};
use crate::store::read::Part;
use crate::store::{CommitError, Store};

/// One block of them. It holds its series' labels, and keeps compaction waiting, until it is committed.
pub struct PaneImport<'a> {
    store: &'a Store,
    _turn: parking_lot::MutexGuard<'a, ()>,
    /// What the store had before.
    parts: Vec<Part>,
    resolution: Millis,
    number: u64,
    writer: BlockWriter<'a>,
    series: foldhash::HashMap<SeriesKey, (Labels, Entry)>,
    samples: u64,
}

impl Store {
    /// Starts an import of panes in `range`. `resolution` is in whole seconds, and at most a day.
    pub fn import_panes(
        &self,
        range: TimeRange,
        resolution: Millis,
    ) -> Result<PaneImport<'_>, CommitError> {
        let state = &*self.state;
        state.check_writer()?;
        let _turn = state.compactor.take_over();
        let (view, number) = (state.view(), state.catalog.lock().take_block_number());
        let panes = Some(Panes { resolution, is_imported: true });
        // Like any block, it must not seem to hold the samples of a WAL file that is still needed.
        let sequence = view.blocks.iter().map(|block| block.entry.contents.sequence).min();
        let writer = BlockWriter::create(
            &state.folder,
            number,
            sequence.unwrap_or(0),
            Packing::Dense,
            panes,
        )?;
        let (parts, series) = (view.indexed_parts(range)?, Default::default());
        Ok(PaneImport { store: self, _turn, parts, resolution, number, writer, series, samples: 0 })
    }
}

impl PaneImport<'_> {
    /// Leaves out the times that the store has of this series already, so the first source wins, and
    /// an import can be run again.
    pub fn add(&mut self, labels: Labels, outline: &mut Outline) -> Result<(), CommitError> {
        let key = SeriesKey::of(&labels);
        if self.series.contains_key(&key) {
            return Ok(());
        }
        for part in &self.parts {
            if let Some((table, row)) = part.indexes()?.iter().find_map(|index| index.find(key)) {
                let known = part.span(&table, row);
                outline.retain(|times| !times.overlaps(known));
            }
        }
        let mut packer = self.writer.packer();
        if let Some(packed) = packer.add_outline(outline, self.resolution) {
            self.series.insert(key, (labels, self.writer.add(packed, &packer.finish())?));
            self.samples += outline.count() as u64;
        }
        Ok(())
    }

    /// Gives how many samples the new panes stand for.
    pub fn commit(self) -> Result<u64, CommitError> {
        let state = &self.store.state;
        let mut draft =
            state.folder.disk.draft(&state.folder.file(FileName::Index(self.number)))?;
        let series = self.series.iter().map(|(key, (labels, entry))| (*key, labels, *entry));
        draft.append(&index::build(series))?;
        let added = Vec::from_iter(self.writer.finish(&draft)?.map(Arc::new));
        state.verify_panes(&added, self.samples).inspect_err(|_| state.abandon(&added))?;
        state.publish(Edit { added, ..Edit::default() })?;
        Ok(self.samples)
    }
}
