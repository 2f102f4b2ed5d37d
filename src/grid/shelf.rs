//! Where segments' files lie, and what all metrics share in keeping them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use foldhash::HashSet;

use super::{GridSettings, build};
use crate::bucket::{Bucket, ObjectId};
use crate::model::Millis;
use crate::store::{Disk, DiskError, Vouchers};

pub(super) struct Shelf {
    root: PathBuf,
    pub vouchers: Arc<Vouchers>,
    pub bucket: Option<Arc<Bucket>>,
    /// How far before its start a segment has looked.
    pub reach: Millis,
    /// The bytes of all metrics' segments.
    pub bytes: AtomicU64,
}

/// What a segment's file is called. The store's voucher for `id` says how much of it is right.
#[derive(Clone, Copy)]
pub(super) struct FileName {
    pub start: Millis,
    pub id: u64,
    /// Its copy in a bucket.
    pub object: Option<ObjectId>,
}

impl FileName {
    /// One that no file has had.
    pub fn new(start: Millis, object: Option<ObjectId>) -> Self {
        Self { start, id: rand::random(), object }
    }

    pub fn of(path: &Path) -> Option<Self> {
        let mut fields = path.file_name()?.to_str()?.strip_suffix(".grid")?.splitn(3, '_');
        let start = Millis(fields.next()?.parse().ok()?);
        let id = u64::from_str_radix(fields.next()?, 16).ok()?;
        Some(Self { start, id, object: fields.next().map(str::parse).transpose().ok()? })
    }

    pub fn within(&self, folder: &Path) -> PathBuf {
        let object = self.object.map(|object| format!("_{object}")).unwrap_or_default();
        folder.join(format!("{}_{:016x}{object}.grid", self.start.0, self.id))
    }
}

impl Shelf {
    pub fn new(settings: &GridSettings, vouchers: Arc<Vouchers>) -> Self {
        let (root, bucket) = (settings.folder.clone(), settings.bucket.clone());
        Self { root, vouchers, bucket, reach: build::reach(settings.lookback), bytes: 0.into() }
    }

    pub fn disk(&self) -> &Disk {
        self.vouchers.disk()
    }

    /// A name may hold any text, and be longer than a file's. Nobody can choose one that gets
    /// another's folder.
    pub fn folder(&self, metric: &str) -> PathBuf {
        let digest = ring::digest::digest(&ring::digest::SHA256, metric.as_bytes());
        let half = digest.as_ref().first_chunk().map_or(0, |half| u128::from_be_bytes(*half));
        self.root.join(format!("{half:032x}"))
    }

    pub fn recorded_folder(&self) -> PathBuf {
        self.root.join("recorded")
    }

    /// Writes a file that is not synced: if it is torn, it fails its checksums and is rebuilt.
    /// Past the end of `pieces`, it is a hole up to `length`.
    pub fn write<'a>(
        &self,
        path: &Path,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        length: u64,
    ) -> Result<(), DiskError> {
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder).map_err(DiskError::of("create", folder))?;
        let mut draft = self.disk().draft(path)?;
        pieces.into_iter().try_for_each(|piece| draft.append(piece))?;
        draft.skip_to(length);
        draft.publish_unsynced()
    }

    /// Removes every folder but those of these metrics. No segment may be being written.
    pub fn sweep<'a>(&self, metrics: impl Iterator<Item = &'a str>) {
        let kept =
            HashSet::from_iter(metrics.map(|own| self.folder(own)).chain([self.recorded_folder()]));
        for folder in entries(&self.root).filter(|folder| !kept.contains(folder)) {
            self.remove_folder(&folder);
        }
    }

    pub fn remove_folder(&self, folder: &Path) {
        entries(folder).for_each(|file| self.disk().discard(&file));
        // One that stays is tried again at the next start.
        fs::remove_dir(folder).ok();
    }
}

/// Nothing, if the folder cannot be listed.
pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
