//! Every change to the file system that durability rests on.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::store::DiskError;

/// A change to the file system.
#[derive(Clone, Copy, Debug)]
pub enum DiskStep<'a> {
    Create(&'a Path),
    Write(&'a Path),
    Truncate(&'a Path),
    Sync(&'a Path),
    Rename { from: &'a Path, to: &'a Path },
    Remove(&'a Path),
    SyncFolder(&'a Path),
}

/// Stands between the store and the file system, so that a test can refuse any step, or work out
/// what a power cut at that step would leave.
pub trait DiskProxy: Send + Sync + std::fmt::Debug {
    /// Calls `perform`, or returns an error in its place.
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()>;

    fn is_nearly_full(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default)]
pub struct Disk(pub Option<Arc<dyn DiskProxy>>);

/// The ending of a file that is not complete yet.
pub const UNFINISHED: &str = ".tmp";

impl Disk {
    fn run(
        &self,
        step: DiskStep<'_>,
        mut perform: impl FnMut() -> io::Result<()>,
    ) -> Result<(), DiskError> {
        let result = match &self.0 {
            Some(proxy) => proxy.step(step, &mut perform),
            None => perform(),
        };
        let (action, path) = match step {
            DiskStep::Create(path) => ("create", path),
            DiskStep::Write(path) => ("write", path),
            DiskStep::Truncate(path) => ("truncate", path),
            DiskStep::Sync(path) | DiskStep::SyncFolder(path) => ("sync", path),
            DiskStep::Rename { from, .. } => ("rename", from),
            DiskStep::Remove(path) => ("remove", path),
        };
        result.map_err(|cause| DiskError::new(action, path, cause))
    }

    /// Opens a file that exists.
    pub fn open(&self, path: &Path) -> Result<OpenFile, DiskError> {
        let opened = File::options().read(true).write(true).open(path);
        let file = opened.map_err(DiskError::of("open", path))?;
        Ok(OpenFile { disk: self.clone(), path: path.to_owned(), file })
    }

    /// Starts a file that takes the name `path` only once it is complete.
    pub fn draft(&self, path: &Path) -> Result<Draft, DiskError> {
        let mut unfinished = path.to_owned();
        unfinished.as_mut_os_string().push(UNFINISHED);
        self.run(DiskStep::Create(&unfinished), || File::create(&unfinished).map(drop))?;
        Ok(Draft { file: self.open(&unfinished)?, length: 0, destination: Some(path.to_owned()) })
    }

    /// After a crash, the file holds either what it held or `bytes`.
    pub fn replace(&self, path: &Path, bytes: &[u8]) -> Result<(), DiskError> {
        let mut draft = self.draft(path)?;
        draft.append(bytes)?;
        draft.publish()
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<(), DiskError> {
        self.run(DiskStep::Rename { from, to }, || fs::rename(from, to))
    }

    /// Whether the volume that holds `path` has less than a twentieth free, and less than it takes
    /// to flush and to merge at once.
    pub fn is_nearly_full(&self, path: &Path) -> bool {
        const AMPLE: u64 = 8 << 30;
        match &self.0 {
            Some(proxy) => proxy.is_nearly_full(),
            None => volume(path).is_some_and(|(free, size)| free < AMPLE.min(size / 20)),
        }
    }

    pub fn remove(&self, path: &Path) -> Result<(), DiskError> {
        self.run(DiskStep::Remove(path), || fs::remove_file(path))
    }

    /// Removes a file that nothing refers to. If that fails, the next start tries again.
    pub fn discard(&self, path: &Path) {
        match self.remove(path) {
            Err(error) if !error.is_not_found() => tracing::warn!(%error, "a spent file stays"),
            _ => {}
        }
    }

    pub fn sync_folder(&self, folder: &Path) -> Result<(), DiskError> {
        self.run(DiskStep::SyncFolder(folder), || File::open(folder)?.sync_all())
    }

    /// Creates a folder and its parents for good.
    pub fn create_folder(&self, folder: &Path) -> Result<(), DiskError> {
        if folder.is_dir() {
            return Ok(());
        }
        self.create_folder(parent(folder))?;
        fs::create_dir_all(folder).map_err(DiskError::of("create", folder))?;
        self.sync_folder(parent(folder))
    }
}

/// The free bytes and the size of the volume that holds `path`.
pub fn volume(path: &Path) -> Option<(u64, u64)> {
    let volume = rustix::fs::statvfs(path).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
    Some((bytes(volume.f_bavail), bytes(volume.f_blocks)))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces a file. After a crash it holds either what it held or `bytes`.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), DiskError> {
    Disk::default().replace(path, bytes)
}

pub struct OpenFile {
    disk: Disk,
    path: PathBuf,
    file: File,
}

impl OpenFile {
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), DiskError> {
        self.disk.run(DiskStep::Write(&self.path), || self.file.write_all_at(bytes, offset))
    }

    pub fn truncate(&self, length: u64) -> Result<(), DiskError> {
        self.disk.run(DiskStep::Truncate(&self.path), || self.file.set_len(length))
    }

    pub fn sync(&self) -> Result<(), DiskError> {
        self.disk.run(DiskStep::Sync(&self.path), || self.file.sync_data())
    }
}

/// A file that is being written. It is removed if it is dropped unpublished.
pub struct Draft {
    file: OpenFile,
    length: u64,
    destination: Option<PathBuf>,
}

impl Draft {
    pub fn append(&mut self, bytes: &[u8]) -> Result<(), DiskError> {
        self.file.write_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Appends up to `most` of its bytes from `offset` on to `out`, and says how many.
    pub fn read(&self, offset: u64, most: usize, out: &mut Vec<u8>) -> Result<u64, DiskError> {
        let (known, length) = (out.len(), (self.length - offset).min(most as u64));
        out.resize(known + length as usize, 0);
        let read = self.file.file.read_exact_at(&mut out[known..], offset);
        read.map(|()| length).map_err(DiskError::of("read", &self.file.path))
    }

    /// Leaves a hole up to `offset`.
    pub fn skip_to(&mut self, offset: u64) {
        self.length = offset;
    }

    /// Gives the file its name, for good. After an error it may have that name or not.
    pub fn publish(mut self) -> Result<(), DiskError> {
        self.file.sync()?;
        self.take_name()?;
        self.file.disk.sync_folder(parent(&self.file.path))
    }

    /// Gives the file its name and length. A power cut may tear it or take it away.
    pub fn publish_unsynced(mut self) -> Result<(), DiskError> {
        self.file.truncate(self.length)?;
        self.take_name()
    }

    fn take_name(&mut self) -> Result<(), DiskError> {
        if let Some(to) = &self.destination {
            self.file.disk.rename(&self.file.path, to)?;
        }
        self.destination = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.destination.is_some() {
            self.file.disk.discard(&self.file.path);
        }
    }
}
