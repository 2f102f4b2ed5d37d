//! The store's part in keeping its blocks in a bucket, and in being recovered from one.

mod wal;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bucket::{Cached, Lease, ObjectId, in_parallel};
use crate::model::{Millis, TimeRange};
use crate::store::backup::{SideFiles, forget_other_layers};
use crate::store::block::{Block, write_hollow};
use crate::store::folder::{FileName, Manifest, Tenure};
use crate::store::head::HOUR;
use crate::store::metadata::MetadataTable;
use crate::store::state::State;
use crate::store::{DiskError, OpenError, Store};

/// The blocks of one moment, on their way to the bucket.
pub struct Shipment {
    manifest: Manifest,
    blocks: Vec<Arc<Block>>,
    /// The starts of the hours of which the store had more samples than these.
    unflushed: BTreeSet<Millis>,
}

/// The blocks that a bucket holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ShippedBlocks {
    manifest: Manifest,
    objects: BTreeMap<u64, ObjectId>,
}

/// What senders have said about metrics, as it travels with the blocks.
#[derive(Serialize, Deserialize)]
pub struct ShippedMetadata(MetadataTable);

impl Shipment {
    /// Whether its blocks hold all that the store held of these times.
    pub fn is_complete_for(&self, range: TimeRange) -> bool {
        self.unflushed.range(range.first.floor(HOUR)..=range.last).next().is_none()
    }

    /// Uploads the blocks that the bucket lacks, for as long as it should `go_on`.
    pub fn upload(
        &self,
        lease: &Lease,
        go_on: impl Fn() -> bool,
    ) -> Result<Option<ShippedBlocks>, OpenError> {
        let mut objects = BTreeMap::new();
        for block in &self.blocks {
            let (file, number) = (block.file()?, block.entry.number);
            if file.mirror().is_none() && go_on() {
                let object = lease.upload(file.read_all()?)?;
                file.verify()?;
                // A block that has been compacted away is still part of this moment.
                objects.insert(number, object.id());
                match file.attach(object) {
                    Err(error) if !error.is_not_found() => return Err(error.into()),
                    _ => {}
                }
            }
            objects.extend(file.mirror().map(|mirror| (number, mirror.object.id())));
        }
        let is_done = objects.len() == self.blocks.len();
        Ok(is_done.then(|| ShippedBlocks { manifest: self.manifest.clone(), objects }))
    }
}

impl ShippedBlocks {
    /// They stand in for the WAL files before this one.
    pub fn first_wal(&self) -> u64 {
        self.manifest.first_wal
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.objects.values().copied()
    }
}

impl Store {
    /// The name by which a bucket knows this folder, and the last generation of its catalog.
    pub fn tenure(&self) -> Option<(u64, u64)> {
        self.state.catalog.lock().tenure.as_ref().map(|tenure| (tenure.writer, tenure.generation))
    }

    /// Records for good that this folder writes to a bucket, at this generation.
    pub fn set_tenure(&self, writer: u64, generation: u64) -> Result<(), DiskError> {
        self.state.amend_tenure(|tenure| (tenure.writer, tenure.generation) = (writer, generation))
    }

    /// Records for good that the bucket's catalog lists these, so that their bytes may be dropped.
    pub fn note_shipped(&self, shipped: &ShippedBlocks) -> Result<(), DiskError> {
        self.state.amend_tenure(|tenure| tenure.objects.clone_from(&shipped.objects))
    }

    /// The blocks of this moment, and what `alongside` finds of the same moment.
    pub fn shipment<T>(&self, alongside: impl FnOnce() -> T) -> (Shipment, T) {
        let catalog = self.state.catalog.lock();
        let (found, view) = (alongside(), self.state.view());
        let manifest = Manifest { tenure: None, ..catalog.manifest(&view.blocks) };
        drop(catalog);
        // A write that `alongside` has seen a part of must have noted its hours.
        drop(self.state.settled_writer());
        let unflushed = view.heads().flat_map(|head| head.extent.lock().hours.clone()).collect();
        (Shipment { manifest, blocks: view.blocks.clone(), unflushed }, found)
    }

    pub fn shipped_metadata(&self) -> ShippedMetadata {
        ShippedMetadata(self.state.metadata.read().clone())
    }

    /// Makes the folder that of a bucket's blocks and WAL, in place of all that it held. Open it
    /// again, and [`mend`] it.
    ///
    /// [`mend`]: Self::mend
    pub fn adopt(
        self,
        lease: &Lease,
        ShippedBlocks { manifest, objects }: ShippedBlocks,
        ShippedMetadata(metadata): ShippedMetadata,
    ) -> Result<(), OpenError> {
        self.upkeep.stop();
        let (folder, bucket, held) = (&self.state.folder, lease.bucket(), lease.held()?);
        // Until the last step, a start finds an empty store that takes every WAL file for flushed.
        let last_wal = held.log.files().into_keys().fold(self.wal_end().0, u64::max);
        let empty = Manifest { first_wal: last_wal.saturating_add(1), ..Manifest::default() };
        empty.write(folder)?;
        folder.sweep(&empty)?;
        forget_other_layers(folder)?;

        wal::download(bucket, &held.log, manifest.first_wal, folder)?;
        if let Some((id, length)) = held.side_files {
            let object = bucket.object(id);
            SideFiles::unpack(&object.read(0..length)?).ok_or(object.damaged())?.write(folder)?;
        }
        metadata.write(folder)?;
        let mut tenure = Tenure::default();
        (tenure.writer, tenure.generation) = (lease.writer(), lease.generation());
        tenure.objects = objects;
        Ok(Manifest { tenure: Some(tenure), ..manifest }.write(folder)?)
    }

    /// Leaves the folder as it is from now on, unless it is written to.
    pub fn stop_upkeep(&self) {
        self.upkeep.stop();
    }

    /// Whether its bucket has been given all of its samples.
    pub fn is_shipped(&self) -> bool {
        self.unshipped_bytes() == 0 && self.unflushed_range().is_empty()
    }

    /// Gives each uploaded block whose file is missing or cannot be opened a hollow one.
    pub fn mend(&self) -> Result<(), OpenError> {
        let (state, view) = (&*self.state, self.state.view());
        let Some(bucket) = &state.folder.bucket else { return Ok(()) };
        let broken = view.blocks.iter().filter(|block| block.file().is_err());
        let broken = broken.filter_map(|block| Some((block, state.catalog.lock().object(block)?)));
        in_parallel(&Vec::from_iter(broken), |&(block, id)| {
            state.hollow_out(block, |range| Ok(bucket.object(id).read(range)?))
        })
    }

    /// The blocks that the bucket has too.
    pub fn cached(&self) -> Vec<Cached<'_>> {
        let cached = |block: &Arc<Block>| {
            self.state.catalog.lock().object(block)?;
            let (file, block) = (block.file().ok()?, block.clone());
            let evict = move || {
                let read = |range| {
                    let bytes = block.file()?.read_again(range).to_vec();
                    Ok(block.file()?.verify().map(|()| bytes)?)
                };
                self.state.hollow_out(&block, read).map_err(std::io::Error::other)
            };
            let last_use = file.mirror()?.last_use();
            Some(Cached { last_use, bytes: file.cached_bytes(), evict: Box::new(evict) })
        };
        self.state.view().blocks.iter().filter_map(cached).collect()
    }

    /// The bytes of the blocks that the bucket's catalog lacks.
    pub fn unshipped_bytes(&self) -> u64 {
        let (catalog, view) = (self.state.catalog.lock(), self.state.view());
        let unshipped = view.blocks.iter().filter(|block| catalog.object(block).is_none());
        unshipped.map(|block| block.entry.bytes).sum()
    }

    /// The newest times, for which nothing has to be fetched.
    pub fn times_at_hand(&self) -> TimeRange {
        let view = self.state.view();
        let hollow = view.blocks.iter().filter(|block| block.hollow_file().is_some());
        let last = hollow.map(|block| block.entry.contents.range.last).max();
        TimeRange::new(last.map_or(Millis::MIN, |last| last + Millis(1)), Millis::MAX)
    }
}

impl State {
    fn amend_tenure(&self, amend: impl FnOnce(&mut Tenure)) -> Result<(), DiskError> {
        let mut catalog = self.catalog.lock();
        let mut manifest = catalog.manifest(&self.view().blocks);
        amend(manifest.tenure.get_or_insert_default());
        manifest.write(&self.folder)?;
        catalog.tenure = manifest.tenure;
        Ok(())
    }

    /// Replaces an uploaded block's file with a hollow one. Running queries keep the old.
    fn hollow_out(
        &self,
        block: &Block,
        read: impl Fn(std::ops::Range<u64>) -> Result<Vec<u8>, OpenError>,
    ) -> Result<(), OpenError> {
        let (number, folder) = (block.entry.number, &self.folder);
        let path = folder.file(FileName::Block(number));
        let draft = write_hollow(&folder.disk, &path, block.entry.bytes, read)?;
        let (catalog, view) = (self.catalog.lock(), self.view());
        let Some(at) = view.blocks.iter().position(|block| block.entry.number == number) else {
            return Ok(());
        };
        let Some(object) = catalog.object(block) else { return Ok(()) };
        draft.publish()?;
        let hollow = Arc::new(Block::open(folder, view.blocks[at].entry.clone(), Some(object))?);
        self.update_view(|view| view.blocks[at] = hollow);
        Ok(())
    }
}
