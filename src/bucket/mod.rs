//! Object storage. Imports `model`, and knows nothing of what the objects hold.
//!
//! A prefix holds immutable [`Object`]s and one [`Lease`], whose record names the writer, its
//! catalog and its [`Log`] of files that are still growing. A local file that has been uploaded
//! becomes a [`Mirror`], any part of which may be dropped and fetched again. Every call blocks.
//! `docs/bucket.md` has the promises.

mod client;
mod lease;
mod log;
mod mirror;
mod object;
mod options;
pub mod packed;
mod parallel;
mod record;
mod upload;

pub use client::Bucket;
pub use lease::Lease;
pub use log::{GrowingFile, Growth, Log, LogWriter};
pub use mirror::{Cached, Mirror, is_whole};
pub use object::{Object, ObjectId, PARALLEL_PARTS, PART_BYTES, coalesce};
pub use options::{BucketOptions, Timing};
pub use parallel::{in_order, in_parallel};
pub use record::{Amendment, Held};

const NO_BUCKET: &str = "the bucket does not exist";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BucketError {
    #[error("cannot use the bucket: {0}")]
    Address(String),
    #[error("cannot {action} {path}: {cause}")]
    Request { action: &'static str, path: String, cause: String },
    #[error("{0} is missing")]
    Missing(String),
    #[error("{0} is not what was written")]
    Damaged(String),
    #[error("{0} has a format that needs a newer promgrid")]
    NewerFormat(String),
    #[error(
        "another promgrid is writing to {0}; give each server a prefix of its own, or set \
         `standby` to wait for this one"
    )]
    InUse(String),
    #[error(
        "{0} holds another data folder's samples; choose an empty prefix, or recover them into an \
         empty folder"
    )]
    Occupied(String),
    #[error("another data folder has taken over as the writer of {0}, so this one takes no writes")]
    Replaced(String),
    #[error(
        "{0} has no lease, though this folder has written one; check the bucket and the prefix"
    )]
    Vacant(String),
    #[error("the lease on {0} is not held")]
    NoLease(String),
    #[error("cannot read what is to be uploaded: {0}")]
    Unreadable(String),
    #[error("cannot keep what was fetched from the bucket: {0}")]
    Cache(String),
    #[error("some of this folder's samples lie in a bucket, so --config.file must name that")]
    NotConfigured,
}

impl BucketError {
    /// Some servers make a bucket when it is first written to, so only a write can tell for sure.
    pub fn is_no_bucket(&self) -> bool {
        matches!(self, Self::Request { cause, .. } if cause == NO_BUCKET)
    }
}
