//! Changes the set of blocks: in the manifest first, then for queries, then on disk.

use std::sync::Arc;
use std::time::Duration;

use super::summarise::QUIET;
use crate::bucket::ObjectId;
use crate::model::{Millis, TimeRange};
use crate::store::block::Block;
use crate::store::folder::{Burial, FileName, Manifest, Removal, Tenure, Tombstone};
use crate::store::state::State;
use crate::store::{Change, DiskError};

/// What the manifest holds besides the blocks, which the view has.
pub struct Catalog {
    first_wal: u64,
    next_block: u64,
    unreported: Vec<Removal>,
    hidden_before: Option<Millis>,
    vouchers: u64,
    pub tenure: Option<Tenure>,
    /// [`MetadataTable::added`](crate::store::metadata::MetadataTable) of the table on disk.
    pub saved_metadata: u64,
    /// What hides the samples of each class during a grace. Every block has those that concern it.
    pub(super) veils: Vec<Tombstone>,
    /// The times that were flushed to lately, each with when by the monotonic clock.
    pub(super) flushes: Vec<(TimeRange, Duration)>,
}

impl Catalog {
    pub fn new(manifest: &Manifest, saved_metadata: u64, now: Duration) -> Self {
        let Manifest { first_wal, next_block, unreported, hidden_before, vouchers, tenure, .. } =
            manifest.clone();
        let mut veils = Vec::<Tombstone>::new();
        let tombstones = manifest.blocks.iter().flat_map(|block| &block.tombstones);
        for veil in tombstones.filter(|own| own.burial == Burial::Hidden) {
            match veils.iter_mut().find(|known| known.has_series_of(veil)) {
                Some(known) => known.range = known.range.hull(veil.range),
                None => veils.push(veil.clone()),
            }
        }
        // Any time may have been written to just before the start.
        let flushes = vec![(TimeRange::ALL, now)];
        Self {
            first_wal,
            next_block,
            unreported,
            hidden_before,
            vouchers,
            tenure,
            saved_metadata,
            veils,
            flushes,
        }
    }

    pub fn take_block_number(&mut self) -> u64 {
        self.next_block += 1;
        self.next_block - 1
    }

    /// The block's copy that the bucket's catalog lists.
    pub fn object(&self, block: &Block) -> Option<ObjectId> {
        self.tenure.as_ref()?.objects.get(&block.entry.number).copied()
    }

    pub fn manifest(&self, blocks: &[Arc<Block>]) -> Manifest {
        Manifest {
            first_wal: self.first_wal,
            next_block: self.next_block,
            blocks: blocks.iter().map(|block| block.entry.clone()).collect(),
            unreported: self.unreported.clone(),
            tenure: self.tenure.clone(),
            hidden_before: self.hidden_before,
            vouchers: self.vouchers,
        }
    }
}

/// A change that happens wholly or not at all.
#[derive(Default)]
pub struct Edit {
    /// Each takes the place of the block with its number, if there is one.
    pub added: Vec<Arc<Block>>,
    pub removed: Vec<u64>,
    /// The number of the frozen head that `added` stands in for.
    pub flushed: Option<u64>,
    pub removals: Vec<Removal>,
    /// The time from which samples are visible, if that changes.
    pub floor: Option<Millis>,
    /// What hides the samples of each class, if that changes.
    pub veils: Option<Vec<Tombstone>>,
}

impl State {
    pub fn publish(&self, edit: Edit) -> Result<(), DiskError> {
        let mut catalog = self.catalog.lock();
        let mut blocks = self.view().blocks.clone();
        let is_added = |number| edit.added.iter().any(|block| block.entry.number == number);
        blocks.retain(|block| {
            !edit.removed.contains(&block.entry.number) && !is_added(block.entry.number)
        });
        blocks.extend(edit.added.iter().cloned());
        let veils = edit.veils.unwrap_or_else(|| catalog.veils.clone());
        blocks.iter_mut().for_each(|block| *block = block.veiled(&veils));
        blocks
            .sort_by_key(|block| (block.entry.contents.range.first, block.entry.contents.sequence));

        let mut manifest = catalog.manifest(&blocks);
        manifest.first_wal = edit.flushed.map_or(manifest.first_wal, |number| number + 1);
        manifest.unreported.extend(edit.removals);
        if let Some(floor) = edit.floor {
            manifest.hidden_before = Some(floor).filter(|&floor| floor > Millis::MIN);
        }
        let written = match edit.flushed {
            Some(_) => self.write_vouched(&mut manifest),
            None => manifest.write(&self.folder),
        };
        if let Err(error) = written {
            self.abandon(&edit.added);
            return Err(error);
        }
        let (floor, now) = (manifest.floor(), self.options.clock.monotonic());
        catalog.veils = veils;
        catalog.flushes.retain(|&(_, at)| now < at + QUIET);
        let flushed = edit.added.iter().filter(|_| edit.flushed.is_some());
        catalog.flushes.extend(flushed.map(|block| (block.entry.contents.reach, now)));
        (catalog.hidden_before, catalog.vouchers) = (manifest.hidden_before, manifest.vouchers);
        (catalog.first_wal, catalog.unreported) = (manifest.first_wal, manifest.unreported);
        self.update_view(|view| {
            (view.blocks, view.floor) = (blocks, floor);
            view.frozen.retain(|head| head.number >= manifest.first_wal);
        });
        self.report_removals(&mut catalog);
        drop(catalog);

        let spent =
            edit.removed.into_iter().map(FileName::Block).chain(edit.flushed.map(FileName::Wal));
        spent.for_each(|name| self.folder.disk.discard(&self.folder.file(name)));
        Ok(())
    }

    /// Removes blocks that were written in vain, unless a manifest that failed to sync names them.
    pub fn abandon(&self, blocks: &[Arc<Block>]) {
        let Ok(Some(on_disk)) = Manifest::read(&self.folder) else { return };
        for number in blocks.iter().map(|block| block.entry.number) {
            if !on_disk.has_block(number) {
                self.folder.disk.discard(&self.folder.file(FileName::Block(number)));
            }
        }
    }

    /// Writes a manifest that forgets changes, once the vouchers know of those for good.
    fn write_vouched(&self, manifest: &mut Manifest) -> Result<(), DiskError> {
        manifest.vouchers = self.vouchers.save()?;
        manifest.write(&self.folder)
    }

    /// The manifest keeps removals until the listener has heard of them and the vouchers are saved,
    /// so that a crash before then makes the next start report them.
    pub fn report_removals(&self, catalog: &mut Catalog) {
        if catalog.unreported.is_empty() {
            return;
        }
        let mut changes = Vec::new();
        for &Removal { ref metric, range } in &catalog.unreported {
            match metric {
                Some(metric) => changes.push(Change { metric, range, added: 0 }),
                None => self.listener.all_changed(range),
            }
        }
        self.listener.changed(&changes);
        let blocks = &self.view().blocks;
        let mut manifest = Manifest { unreported: Vec::new(), ..catalog.manifest(blocks) };
        match self.write_vouched(&mut manifest) {
            Ok(()) => (catalog.unreported, catalog.vouchers) = (Vec::new(), manifest.vouchers),
            Err(error) => tracing::warn!(%error, "these removals will be reported again"),
        }
    }
}
