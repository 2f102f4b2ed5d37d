//! A grid's cells as they are stored, and what can be wrong with them.

use std::io;

use bytes::Bytes;
use prost::Message;

use crate::bucket::BucketError;
use crate::codec::Malformed;

/// One grid's part of a segment.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Sheet {
    #[prost(message, repeated, tag = "1")]
    pub cells: Vec<Cell>,
    /// For each of the shape's labels.
    #[prost(message, repeated, tag = "2")]
    pub labels: Vec<CellLabel>,
}

/// One label's value in each cell.
#[derive(Clone, PartialEq, Message)]
pub(super) struct CellLabel {
    #[prost(string, repeated, tag = "1")]
    pub values: Vec<String>,
    /// For each cell, its index among those.
    #[prost(uint32, repeated, tag = "2")]
    pub codes: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Cell {
    /// How many samples went into it.
    #[prost(uint64, tag = "1")]
    pub samples: u64,
    /// The measure's own message.
    #[prost(bytes = "bytes", tag = "2")]
    pub body: Bytes,
}

/// Why a segment cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Disk(#[from] crate::store::DiskError),
    #[error("{0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Directory(#[from] serde_json::Error),
    #[error(transparent)]
    Cell(#[from] prost::DecodeError),
    #[error(transparent)]
    Sketch(#[from] crate::sketch::BadSketch),
    #[error(transparent)]
    Bucket(#[from] BucketError),
}

impl From<Malformed> for Unusable {
    fn from(_: Malformed) -> Self {
        Self::Damaged("a cell cannot be decoded")
    }
}

impl Unusable {
    pub const OTHER_KIND: Self = Self::Damaged("a sheet is of a kind that cannot answer");

    pub fn will_pass(&self) -> bool {
        matches!(self, Self::Bucket(BucketError::Request { .. }))
    }
}

pub(super) fn require(holds: bool, fault: &'static str) -> Result<(), Unusable> {
    holds.then_some(()).ok_or(Unusable::Damaged(fault))
}
