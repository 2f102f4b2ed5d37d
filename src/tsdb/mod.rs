//! Prometheus's own files, which Thanos and Mimir share, as its `tsdb/docs/format` describes them.
//! Imports `ingest`, for its form of a series' points, and below.
//!
//! | Part | Its job |
//! |---|---|
//! | `place` | a folder or a bucket, which is only read |
//! | `catalog`, `meta` | which blocks are there, and which of them count |
//! | `block`, `index` | a block's series, less what is deleted |
//! | `wal` | the samples that are in no block yet |
//! | `chunk` | every encoding of samples |
//! | `downsampled` | Thanos's aggregates, as panes |
//! | `write` | makes a block |

mod block;
mod catalog;
pub mod chunk;
mod downsampled;
mod fields;
mod index;
mod meta;
mod place;
mod wal;
mod write;

use std::fmt::Display;

pub use block::Block;
pub use catalog::{Catalog, Downsampled, Listed};
pub use place::Place;
pub use wal::{Logged, Wal};
pub use write::BlockWriter;

/// A file, or a part of one, that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct Damage {
    pub file: String,
    pub problem: String,
}

impl Damage {
    fn new(file: impl Display, problem: impl Display) -> Self {
        Self { file: file.to_string(), problem: problem.to_string() }
    }
}
