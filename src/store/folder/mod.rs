//! The data folder: its files' names, its lock and its manifest.

mod disk;
pub mod format;
mod manifest;
mod tombstone;

use std::fmt;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use disk::{Disk, DiskProxy, DiskStep, Draft, OpenFile, volume, write_atomically};
pub use manifest::{BlockEntry, Contents, Manifest, Panes, Removal, Tenure};
pub use tombstone::{Burial, Tombstone};

use super::{Damage, DiskError, OpenError};
use crate::bucket::Bucket;

/// An entry of a data folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileName {
    Lock,
    Manifest,
    Metadata,
    Wal(u64),
    Block(u64),
    /// That of a block which is being written. It is never completed.
    Index(u64),
    /// Summaries, which another layer derives from the samples.
    Grids,
    /// Which summaries still agree with the samples.
    Vouchers,
    /// What retention has been, and its days of grace.
    Retention,
    /// Format 1 kept elections of HA replicas here.
    Elections,
    /// What the ingester must remember of senders.
    Ingest,
    /// The state of alerts.
    Rules,
    /// When each metric was last queried.
    Queried,
    Snapshots,
    /// Where a repair puts damaged files.
    Damaged,
    /// One of the above that was never completed.
    Unfinished(Box<FileName>),
    Other(String),
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str("lock"),
            Self::Manifest => f.write_str("manifest"),
            Self::Metadata => f.write_str("metadata"),
            Self::Wal(number) => write!(f, "{number:08}.wal"),
            Self::Block(number) => write!(f, "{number:08}.block"),
            Self::Index(number) => write!(f, "{number:08}.index"),
            Self::Grids => f.write_str("grids"),
            Self::Elections => f.write_str("elections.json"),
            Self::Ingest => f.write_str("ingest"),
            Self::Rules => f.write_str("rules"),
            Self::Queried => f.write_str("queried.json"),
            Self::Vouchers => f.write_str("vouchers"),
            Self::Retention => f.write_str("retention"),
            Self::Snapshots => f.write_str("snapshots"),
            Self::Damaged => f.write_str("damaged"),
            Self::Unfinished(name) => write!(f, "{name}{}", disk::UNFINISHED),
            Self::Other(name) => f.write_str(name),
        }
    }
}

impl FileName {
    fn parse(text: &str) -> Self {
        use FileName::*;
        let number = text.split('.').next().and_then(|digits| digits.parse().ok()).unwrap_or(0);
        let fixed = [
            Lock, Manifest, Metadata, Grids, Vouchers, Retention, Elections, Ingest, Rules,
            Queried, Snapshots, Damaged,
        ];
        (fixed.into_iter().chain([Wal(number), Block(number), Index(number)]))
            .flat_map(|name| [Unfinished(Box::new(name.clone())), name])
            .find(|name| name.to_string() == text)
            .unwrap_or_else(|| Other(text.to_owned()))
    }
}

#[derive(Clone, Debug)]
pub struct Folder {
    pub path: PathBuf,
    pub disk: Disk,
    /// Has what the files of uploaded blocks lack.
    pub bucket: Option<Arc<Bucket>>,
}

pub struct Lock(File);

impl Drop for Lock {
    /// Closing would not do while a child process that is being started has the file too.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self { path: path.to_owned(), disk: Disk::default(), bucket: None }
    }

    pub fn file(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Sorted; empty if there is no such folder.
    pub fn list(&self) -> Result<Vec<FileName>, DiskError> {
        let name = |entry: fs::DirEntry| FileName::parse(&entry.file_name().to_string_lossy());
        let listed: Result<Vec<_>, _> =
            fs::read_dir(&self.path).and_then(|entries| entries.map(|e| e.map(name)).collect());
        let mut names = match listed.map_err(DiskError::of("list", &self.path)) {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        // The root of a volume is as good as empty.
        names.retain(|name| !matches!(name, FileName::Other(name) if name == "lost+found"));
        names.sort();
        Ok(names)
    }

    /// The size of all that belongs to no series: the catalog and what other layers remember.
    pub fn small_file_bytes(&self) -> u64 {
        use FileName::*;
        let names = [Manifest, Metadata, Vouchers, Retention, Ingest, Rules, Queried];
        names.into_iter().map(|name| bytes_under(&self.file(name))).sum()
    }

    /// The numbers of the WAL files from `first` on, rising.
    pub fn wal_files(&self, first: u64) -> Result<Vec<u64>, DiskError> {
        let number = |name| if let FileName::Wal(number) = name { Some(number) } else { None };
        Ok(self.list()?.into_iter().filter_map(number).filter(|&number| number >= first).collect())
    }

    /// The manifest, or none if the folder is free to become a new store. Changes nothing.
    pub fn inspect(&self) -> Result<Option<Manifest>, OpenError> {
        let names = self.list()?;
        let holds_data = |name: &_| matches!(name, FileName::Wal(_) | FileName::Block(_));
        let foreign = names.iter().find(|name| matches!(name, FileName::Other(_)));
        match (Manifest::read(self), foreign) {
            (Ok(None), _) if names.iter().any(holds_data) => {
                Err(Damage::new(&self.file(FileName::Manifest), 0, Damage::MISSING).into())
            }
            (Ok(None) | Err(OpenError::Damaged(_)), Some(entry))
                if !names.iter().any(holds_data) =>
            {
                Err(OpenError::Foreign { folder: self.path.clone(), entry: entry.to_string() })
            }
            (manifest, _) => manifest,
        }
    }

    /// Keeps other processes out until the lock is dropped.
    pub fn lock(&self) -> Result<Lock, OpenError> {
        let path = self.file(FileName::Lock);
        let opened = File::options().create(true).append(true).open(&path);
        let file = opened.map_err(DiskError::of("open", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file)),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked(self.path.clone())),
            Err(TryLockError::Error(cause)) => Err(DiskError::new("lock", &path, cause).into()),
        }
    }

    /// Removes what a crash has left behind.
    pub fn sweep(&self, manifest: &Manifest) -> Result<(), DiskError> {
        // The manifest that was read may itself not be durable yet.
        self.disk.sync_folder(&self.path)?;
        for name in self.list()? {
            let spent = match name {
                FileName::Wal(number) => number < manifest.first_wal,
                FileName::Block(number) => !manifest.has_block(number),
                FileName::Unfinished(_) | FileName::Elections => true,
                _ => false,
            };
            if spent {
                self.disk.discard(&self.file(name));
            }
        }
        Ok(())
    }
}

/// The size of a file, or of all that a folder holds.
fn bytes_under(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(file) if file.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.map(|entry| bytes_under(&entry.path())).sum()
        }
        file => file.map_or(0, |file| file.len()),
    }
}
