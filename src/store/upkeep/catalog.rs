//! Changes the set of blocks: in the manifest first, then for queries, then on disk.

use std::sync::Arc;

use crate::bucket::ObjectId;
use crate::store::block::Block;
use crate::store::folder::{FileName, Manifest, Removal, Tenure};
use crate::store::state::State;
use crate::store::{Change, DiskError};

/// What the manifest holds besides the blocks, which the view has.
pub struct Catalog {
    first_wal: u64,
    next_block: u64,
    unreported: Vec<Removal>,
    pub tenure: Option<Tenure>,
    /// [`MetadataTable::added`](crate::store::metadata::MetadataTable) of the table on disk.
    pub saved_metadata: u64,
}

impl Catalog {
    pub fn new(manifest: &Manifest, saved_metadata: u64) -> Self {
        let Manifest { first_wal, next_block, unreported, tenure, .. } = manifest.clone();
        Self { first_wal, next_block, unreported, tenure, saved_metadata }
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
        blocks
            .sort_by_key(|block| (block.entry.contents.range.first, block.entry.contents.sequence));

        let mut manifest = catalog.manifest(&blocks);
        manifest.first_wal = edit.flushed.map_or(manifest.first_wal, |number| number + 1);
        manifest.unreported.extend(edit.removals);
        if let Err(error) = manifest.write(&self.folder) {
            self.abandon(&edit.added);
            return Err(error);
        }
        (catalog.first_wal, catalog.unreported) = (manifest.first_wal, manifest.unreported);
        self.update_view(|view| {
            view.blocks = blocks;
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

    /// The manifest keeps removals until the listener has heard of them, so that a crash between
    /// the two makes the next start report them.
    pub fn report_removals(&self, catalog: &mut Catalog) {
        let removals = std::mem::take(&mut catalog.unreported);
        if removals.is_empty() {
            return;
        }
        let changes = removals.iter().map(|Removal { metric, range }| Change {
            metric,
            range: *range,
            added: 0,
        });
        self.listener.changed(&Vec::from_iter(changes));
        if let Err(error) = catalog.manifest(&self.view().blocks).write(&self.folder) {
            tracing::warn!(%error, "the next start may report these removals again");
        }
    }
}
