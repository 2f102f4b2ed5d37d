//! What can go wrong in the store.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::bucket::BucketError;

/// Bytes on disk that are not what was written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at offset {offset}: {problem}", file.display())]
pub struct Damage {
    pub file: PathBuf,
    pub offset: u64,
    pub problem: &'static str,
}

impl Damage {
    pub(super) const CHECKSUM: &str = "the checksum does not match";
    pub(super) const MALFORMED: &str = "the contents make no sense";
    pub(super) const UNREADABLE: &str = "the disk cannot read it";
    pub(super) const MISSING: &str = "the file is missing";

    pub(super) fn new(file: &Path, offset: u64, problem: &'static str) -> Self {
        Self { file: file.to_owned(), offset, problem }
    }
}

/// A call that the operating system refused. One can be handed to all who waited for the call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct DiskError {
    pub action: &'static str,
    pub path: PathBuf,
    pub cause: Arc<io::Error>,
}

impl DiskError {
    pub fn new(action: &'static str, path: &Path, cause: io::Error) -> Self {
        Self { action, path: path.to_owned(), cause: Arc::new(cause) }
    }

    /// For `map_err`.
    pub fn of(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::new(action, path, cause)
    }

    pub(super) fn is_not_found(&self) -> bool {
        self.cause.kind() == io::ErrorKind::NotFound
    }
}

/// Why a folder cannot be opened, checked, backed up or restored.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} is in use by another promgrid process", .0.display())]
    Locked(PathBuf),
    #[error("{} is not a promgrid data folder: it holds {entry:?}; choose a new or empty one", folder.display())]
    Foreign { folder: PathBuf, entry: String },
    #[error("{} holds no promgrid data", .0.display())]
    NoData(PathBuf),
    #[error("{} is not empty; choose a new or empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} has format version {version}, which needs a newer promgrid", file.display())]
    NewerFormat { file: PathBuf, version: u32 },
    #[error("{0}; `promgrid check data --repair` sets damaged parts aside")]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Bucket(#[from] BucketError),
    #[error("{} keeps its blocks in a bucket; name that under `bucket` in --config.file", .0.display())]
    NeedsBucket(PathBuf),
}

impl From<ReadError> for OpenError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Damaged(damage) => damage.into(),
            ReadError::Disk(error) => error.into(),
            ReadError::Bucket(error) => error.into(),
        }
    }
}

/// Why samples or labels cannot be read. Reads that do not need the same bytes go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}; `promgrid check data --repair` sets damaged parts aside")]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Bucket(#[from] BucketError),
}

/// Why a change was not acknowledged. The sender should try the same again later.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CommitError {
    #[error("samples arrive faster than they can be written to disk")]
    Overloaded,
    #[error("the store is closed")]
    Closed,
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Bucket(#[from] BucketError),
}
