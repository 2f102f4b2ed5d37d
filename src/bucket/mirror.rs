//! A local file as the cache of its object.
//!
//! The file keeps its length, with holes where bytes have been dropped. Its readers verify
//! checksums, so they find a hole as they would damage, and fetch the bytes.

use std::fs::{File, Metadata};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use super::{BucketError, Object};
use crate::model::Millis;

/// Running queries may hold more than the cache's size, but must leave this much for writes.
const RESERVED_DISK: u64 = 512 << 20;

#[derive(Debug)]
pub struct Mirror {
    pub object: Object,
    length: u64,
    resident: AtomicU64,
    last_use: AtomicI64,
}

/// A mirror that can be emptied.
pub struct Cached<'a> {
    pub last_use: Millis,
    pub bytes: u64,
    pub evict: Box<dyn FnOnce() -> std::io::Result<()> + 'a>,
}

fn resident(file: &Metadata) -> u64 {
    (file.blocks() * 512).min(file.len())
}

/// Whether a file seems to have no hole. Only speed may depend on it.
pub fn is_whole(file: &Metadata) -> bool {
    resident(file) == file.len()
}

impl Mirror {
    /// Until it is used, it is taken to be as old as its `newest` sample.
    pub fn new(object: Object, file: &Metadata, newest: Millis) -> Self {
        Self {
            object,
            length: file.len(),
            resident: resident(file).into(),
            last_use: newest.0.into(),
        }
    }

    /// The bytes that it takes on disk.
    pub fn resident(&self) -> u64 {
        self.resident.load(Relaxed)
    }

    pub fn is_whole(&self) -> bool {
        self.resident() == self.length
    }

    pub fn last_use(&self) -> Millis {
        Millis(self.last_use.load(Relaxed))
    }

    pub fn touch(&self) {
        self.last_use.store(Millis::now().0, Relaxed);
    }

    /// Puts bytes that were fetched in their place.
    pub fn keep(&self, file: &File, offset: u64, bytes: &[u8]) -> Result<(), BucketError> {
        let keep = || {
            let disk = rustix::fs::fstatvfs(file)?;
            if disk.f_bavail.saturating_mul(disk.f_frsize) < RESERVED_DISK {
                return Err(std::io::Error::other("the disk is nearly full"));
            }
            file.write_all_at(bytes, offset)?;
            self.resident.fetch_max(resident(&file.metadata()?), Relaxed);
            Ok(())
        };
        keep().map_err(|cause| BucketError::Cache(cause.to_string()))
    }
}
