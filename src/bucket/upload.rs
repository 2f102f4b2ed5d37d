//! The writer's objects: making them, and deleting those that no longer count.
//!
//! A writer that has been replaced does no harm by deleting: it deletes only what its own last
//! record does not lead to, and nothing of a later epoch.

use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};

use super::object::{OBJECTS, PARALLEL_PARTS, PART_BYTES};
use super::{BucketError, Lease, Object, ObjectId, in_order};

/// A request that timed out may still have created its object, which only a listing finds.
const LISTING_INTERVAL: Duration = Duration::from_secs(24 * 3600);

/// The objects that may exist, each with its number of parts.
#[derive(Default)]
pub(super) struct Inventory {
    parts: HashMap<ObjectId, u64>,
    listed: Option<Instant>,
}

impl Inventory {
    fn note(&mut self, id: ObjectId, parts: u64) {
        let known = self.parts.entry(id).or_default();
        *known = parts.max(*known);
    }
}

impl Lease {
    pub(super) fn new_object(&self) -> Result<Object, BucketError> {
        Ok(self.bucket.object(ObjectId { epoch: self.epoch()?, nonce: rand::random() }))
    }

    pub(super) fn put_part(
        &self,
        object: &Object,
        part: u64,
        bytes: Bytes,
    ) -> Result<(), BucketError> {
        self.epoch()?;
        self.inventory.lock().note(object.id(), part + 1);
        self.bucket.put(&object.id().path(part), bytes)
    }

    /// Stores a new object, and reads it back to see that it is whole.
    pub fn upload(&self, bytes: &[u8]) -> Result<Object, BucketError> {
        let object = self.new_object()?;
        let upload = |&(bytes, part): &(&[u8], u64)| {
            self.put_part(&object, part, Bytes::copy_from_slice(bytes))?;
            let stored = self.bucket.get(&object.id().path(part))?;
            if stored == bytes { Ok(()) } else { Err(object.damaged()) }
        };
        in_order(bytes.chunks(PART_BYTES).zip(0..), PARALLEL_PARTS, upload, Ok)?;
        Ok(object)
    }

    /// Deletes the objects that nothing has a handle on, that the record does not name, and that
    /// are not `listed` in its catalog, which must be one that this run has committed.
    pub fn sweep(&self, listed: &HashSet<ObjectId>) -> Result<(), BucketError> {
        let epoch = self.epoch()?;
        self.take_stock()?;
        let mut spent = Vec::from_iter(self.inventory.lock().parts.keys().copied());
        spent.retain(|id| {
            id.epoch <= epoch
                && !listed.contains(id)
                && !self.bucket.handles.lock().contains_key(id)
        });
        // In this order, because an upload keeps its handle until it has been committed.
        let named = HashSet::from_iter(self.held()?.objects());
        spent.retain(|id| !named.contains(id));

        let mut inventory = self.inventory.lock();
        let spent = Vec::from_iter(spent.iter().filter_map(|id| inventory.parts.remove_entry(id)));
        drop(inventory);
        let paths = spent.iter().flat_map(|&(id, parts)| (0..parts).map(move |part| id.path(part)));
        self.bucket.delete(&Vec::from_iter(paths)).inspect_err(|_| {
            spent.iter().for_each(|&(id, parts)| self.inventory.lock().note(id, parts));
        })
    }

    fn take_stock(&self) -> Result<(), BucketError> {
        if self.inventory.lock().listed.is_none_or(|at| at.elapsed() > LISTING_INTERVAL) {
            let (paths, mut inventory) = (self.bucket.list(OBJECTS)?, self.inventory.lock());
            for (id, part) in paths.iter().filter_map(|(path, _)| ObjectId::of_path(path)) {
                inventory.note(id, part.saturating_add(1));
            }
            inventory.listed = Some(Instant::now());
        }
        Ok(())
    }
}
