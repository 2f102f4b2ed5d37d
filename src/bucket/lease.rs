//! The one writer of a prefix, and all that only it may do.
//!
//! One small record names the writer and its catalog, and changes only by conditional writes. So a
//! writer that has been replaced cannot commit, however long it has slept. Nor can its deletions
//! harm: it deletes only what its own last catalog lacks, and nothing of a later epoch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use object_store::{PutMode, UpdateVersion};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::object::{OBJECTS, PART_BYTES};
use super::{Bucket, BucketError, Object, ObjectId, in_parallel};

const LEASE: &str = "lease";
const FORMAT: u32 = 1;
/// A request that timed out may still have created its object, which only a listing finds.
const LISTING_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// A long object's parts are uploaded this many at a time, which bounds the memory.
const PARALLEL_PARTS: usize = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    format: u32,
    /// The data folder.
    writer: u64,
    /// Its run.
    process: u64,
    /// Rises with each run that holds the lease.
    epoch: u32,
    /// Rises with each renewal, so that a rival needs no clock but its own.
    beat: u64,
    /// For how long a beat holds. Zero after a clean stop.
    millis: u64,
    /// Rises with each catalog, which shows an old copy of a data folder for what it is.
    generation: u64,
    /// With its length.
    catalog: Option<(ObjectId, u64)>,
}

pub struct Lease {
    bucket: Arc<Bucket>,
    writer: u64,
    process: u64,
    /// The highest generation that this folder may have committed. Held across each update.
    generation: Mutex<u64>,
    /// The epoch, once the lease has been held, and when it ends.
    term: Mutex<Option<(u32, Instant)>>,
    inventory: Mutex<Inventory>,
}

/// The objects that may exist, each with its number of parts.
#[derive(Default)]
struct Inventory {
    parts: HashMap<ObjectId, u64>,
    listed: Option<Instant>,
}

impl Lease {
    /// For a folder that is known as `writer`. It is not held until it is renewed.
    pub fn new(bucket: Arc<Bucket>, writer: u64, generation: u64) -> Self {
        let (term, inventory) = Default::default();
        Self {
            bucket,
            writer,
            process: rand::random(),
            generation: generation.into(),
            term,
            inventory,
        }
    }

    /// Makes a new folder the writer, once any other's lease has ended, and gives the catalog if
    /// there is one. That is refused unless the folder `is_empty`.
    pub fn take_over(
        bucket: Arc<Bucket>,
        is_empty: bool,
    ) -> Result<(Self, Option<Vec<u8>>), BucketError> {
        let lease = Self::new(bucket, rand::random(), 0);
        let (found, seen) = (lease.read()?, Instant::now());
        let record = found.as_ref().map(|(record, _)| record.clone()).unwrap_or_default();
        if record.catalog.is_some() && !is_empty {
            return Err(BucketError::Occupied(lease.url()));
        }
        let term = Duration::from_millis(record.millis);
        if !term.is_zero() {
            tracing::info!(?term, "waiting to see that the bucket's last writer has gone");
        }
        while seen.elapsed() < term {
            std::thread::sleep(term / 10);
            if lease.read()?.is_none_or(|(now, _)| now != record) {
                return Err(BucketError::InUse(lease.url()));
            }
        }
        *lease.generation.lock() = record.generation;
        let (catalog, version) = (record.catalog, found.map(|(_, version)| version));
        lease.write(record, version, lease.bucket.options.lease)?;
        let catalog = catalog.map(|(id, length)| lease.bucket.object(id).read(0..length));
        Ok((lease, catalog.transpose()?))
    }

    pub fn writer(&self) -> u64 {
        self.writer
    }

    pub fn generation(&self) -> u64 {
        *self.generation.lock()
    }

    pub fn is_held(&self) -> bool {
        self.epoch().is_ok()
    }

    pub fn renew(&self) -> Result<(), BucketError> {
        self.update(self.bucket.options.lease, None)
    }

    /// Lets another take over at once.
    pub fn release(&self) -> Result<(), BucketError> {
        self.update(Duration::ZERO, None)
    }

    /// Replaces the catalog. The folder must have recorded `generation` for good before. After an
    /// error, either catalog may be the bucket's.
    pub fn commit(&self, generation: u64, catalog: &[u8]) -> Result<Object, BucketError> {
        let object = self.upload(catalog)?;
        let length = catalog.len() as u64;
        self.update(self.bucket.options.lease, Some((generation, (object.id(), length))))?;
        Ok(object)
    }

    /// Stores a new object, and reads it back to see that it is whole.
    pub fn upload(&self, bytes: &[u8]) -> Result<Object, BucketError> {
        let object = self.bucket.object(ObjectId { epoch: self.epoch()?, nonce: rand::random() });
        let parts = Vec::from_iter(bytes.chunks(PART_BYTES).zip(0..));
        self.inventory.lock().parts.insert(object.id(), parts.len() as u64);
        for some in parts.chunks(PARALLEL_PARTS) {
            in_parallel(some, |&(bytes, part)| {
                self.epoch()?;
                let path = object.id().path(part);
                self.bucket.put(&path, Bytes::copy_from_slice(bytes), PutMode::Overwrite)?;
                if self.bucket.get(&path)?.0 == bytes { Ok(()) } else { Err(object.damaged()) }
            })?;
        }
        Ok(object)
    }

    /// Deletes the objects that nothing has a handle on and that are not `listed` in the catalog,
    /// which must be one that this run has committed.
    pub fn sweep(&self, listed: &HashSet<ObjectId>) -> Result<(), BucketError> {
        let (epoch, mut inventory) = (self.epoch()?, self.inventory.lock());
        if inventory.listed.is_none_or(|at| at.elapsed() > LISTING_INTERVAL) {
            for (id, part) in self.bucket.list(OBJECTS)?.iter().filter_map(|p| ObjectId::of_path(p))
            {
                let parts = inventory.parts.entry(id).or_default();
                *parts = (*parts).max(part.saturating_add(1));
            }
            inventory.listed = Some(Instant::now());
        }
        let is_spent = |id: &ObjectId| {
            id.epoch <= epoch
                && !listed.contains(id)
                && !self.bucket.handles.lock().contains_key(id)
        };
        let spent = inventory.parts.iter().filter(|(id, _)| is_spent(id));
        let spent = Vec::from_iter(spent.map(|(id, parts)| (*id, *parts)));
        in_parallel(&spent, |&(id, parts)| {
            (0..parts)
                .try_for_each(|part| self.epoch().and_then(|_| self.bucket.delete(&id.path(part))))
        })?;
        spent.iter().for_each(|(id, _)| _ = inventory.parts.remove(id));
        Ok(())
    }

    fn url(&self) -> String {
        self.bucket.options.url.clone()
    }

    /// Fails unless the lease is held.
    fn epoch(&self) -> Result<u32, BucketError> {
        let term = self.term.lock().filter(|(_, end)| Instant::now() < *end);
        term.map(|(epoch, _)| epoch).ok_or_else(|| BucketError::NoLease(self.url()))
    }

    fn read(&self) -> Result<Option<(Record, UpdateVersion)>, BucketError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let (bytes, version) = match self.bucket.get(LEASE) {
            Err(BucketError::Missing(_)) => return Ok(None),
            found => found?,
        };
        let damaged = |_| BucketError::Damaged(self.bucket.name(LEASE));
        if serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format > FORMAT {
            return Err(BucketError::NewerFormat(self.bucket.name(LEASE)));
        }
        Ok(Some((serde_json::from_slice(&bytes).map_err(damaged)?, version)))
    }

    /// Reads before it writes, because an earlier write that seemed to fail may not have.
    fn update(
        &self,
        term: Duration,
        commit: Option<(u64, (ObjectId, u64))>,
    ) -> Result<(), BucketError> {
        let mut generation = self.generation.lock();
        let has_held = self.term.lock().is_some();
        let own = self.read()?.filter(|(record, _)| {
            record.writer == self.writer
                && record.generation <= *generation
                && (record.process == self.process || !has_held)
        });
        let Some((mut record, version)) = own else {
            self.term.lock().iter_mut().for_each(|(_, end)| *end = Instant::now());
            return Err(BucketError::Replaced(self.url()));
        };
        if let Some((next, catalog)) = commit {
            (*generation, record.generation, record.catalog) = (next, next, Some(catalog));
        }
        self.write(record, Some(version), term)
    }

    fn write(
        &self,
        before: Record,
        version: Option<UpdateVersion>,
        term: Duration,
    ) -> Result<(), BucketError> {
        let record = Record {
            format: FORMAT,
            writer: self.writer,
            process: self.process,
            epoch: before.epoch + u32::from(before.process != self.process),
            beat: before.beat + 1,
            millis: term.as_millis() as u64,
            ..before
        };
        let (sent, json) = (Instant::now(), serde_json::json!(record).to_string());
        self.bucket.put(LEASE, json.into(), version.map_or(PutMode::Create, PutMode::Update))?;
        *self.term.lock() = Some((record.epoch, sent + term));
        Ok(())
    }
}
