//! Object storage. Imports `model`, and knows nothing of what the objects hold.
//!
//! A prefix holds immutable [`Object`]s and one [`Lease`], which names the writer and its catalog.
//! A local file that has been uploaded becomes a [`Mirror`], any part of which may be dropped and
//! fetched again. Every call blocks. `docs/scaling.md` has the promises.

mod client;
mod lease;
mod mirror;
mod object;
mod options;

pub use client::{Bucket, in_parallel};
pub use lease::Lease;
pub use mirror::{Cached, Mirror, is_whole};
pub use object::{Object, ObjectId, coalesce};
pub use options::BucketOptions;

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
    #[error("another promgrid is writing to {0}; give each server a prefix of its own")]
    InUse(String),
    #[error(
        "{0} holds another data folder's samples; choose an empty prefix, or recover them into an \
         empty folder"
    )]
    Occupied(String),
    #[error("this data folder is no longer the writer of {0}, and will not change it")]
    Replaced(String),
    #[error("the lease on {0} is not held")]
    NoLease(String),
    #[error("cannot keep what was fetched from the bucket: {0}")]
    Cache(String),
    #[error("some of this folder's samples lie in a bucket, which only its server can reach")]
    NotConfigured,
}
