//! Backups and snapshots. Imports `bucket` and the rest of the store.
//!
//! An [`Archive`] holds any number of backups, which share the pieces that they have in common. A
//! snapshot is a data folder. `docs/backup.md` has the promises and the format.

mod archive;
mod copy;
mod pinned;
mod restore;
mod save;
mod side_files;

pub use archive::{Archive, Listed};
pub(super) use copy::snapshot;
pub(super) use pinned::Pinned;
pub use restore::restore;
pub use save::{Saved, backup};
pub(super) use side_files::{SideFiles, forget_other_layers};

use super::{DiskError, OpenError, ReadError};
use crate::bucket::BucketError;

/// What a restore has written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("{0} holds something other than backups; choose a new or empty place")]
    Foreign(String),
    #[error("{0} holds no backup")]
    Empty(String),
    #[error(
        "{archive} holds no backup {number}; `promgrid restore --list` shows those that it has"
    )]
    Unknown { archive: String, number: u64 },
    #[error("{0} is damaged")]
    Damaged(String),
    #[error("{0} has a format that needs a newer promgrid")]
    NewerFormat(String),
    #[error("pieces of this backup were deleted from {0} meanwhile; run one backup at a time")]
    Undermined(String),
    #[error(transparent)]
    Folder(#[from] OpenError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Bucket(#[from] BucketError),
}

/// Whether it names an entry of a folder, and nothing outside it.
fn is_plain_name(name: &str) -> bool {
    std::path::Path::new(name).file_name().is_some_and(|own| own == name)
}
