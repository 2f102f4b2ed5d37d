//! The one file that says which others count. Replacing it commits a flush, a compaction or a
//! deletion.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::format::{self, Magic, read_document, write_document};
use super::{FileName, Folder, Tombstone};
use crate::bucket::ObjectId;
use crate::codec::Packing;
use crate::model::{Millis, TimeRange};
use crate::store::{DiskError, OpenError};

const MAGIC: Magic = *b"PGRDMANI";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// WAL files with lower numbers have been flushed.
    pub first_wal: u64,
    /// Numbers below this one have been given to blocks.
    pub next_block: u64,
    /// By the time at which they start.
    pub blocks: Vec<BlockEntry>,
    /// Removals that the listener may not have heard of.
    pub unreported: Vec<Removal>,
    pub tenure: Option<Tenure>,
    /// Retention hides the samples before this time.
    #[serde(default)]
    pub hidden_before: Option<Millis>,
    /// The serial of the vouchers that know of all changes which have left the WAL.
    #[serde(default)]
    pub vouchers: u64,
}

/// What a folder that writes to a bucket knows of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tenure {
    /// The name by which the bucket's lease knows this folder.
    pub writer: u64,
    /// No catalog that this folder has written is of a later one.
    pub generation: u64,
    /// By block number, the copies that the bucket's catalog lists.
    pub objects: BTreeMap<u64, ObjectId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockEntry {
    pub number: u64,
    pub bytes: u64,
    #[serde(flatten)]
    pub contents: Contents,
    pub tombstones: Vec<Tombstone>,
}

/// What a block says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// The number of the oldest WAL file that it draws on. For one series and time, the lowest wins.
    pub sequence: u64,
    pub packing: Packing,
    /// Of the samples.
    pub range: TimeRange,
    /// Of the samples and the exemplars.
    pub reach: TimeRange,
    pub series: u64,
    /// In a block of panes, those that are kept.
    pub samples: u64,
    /// None in a block of raw samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub panes: Option<Panes>,
}

impl Contents {
    /// Of a block whose footer is lost.
    pub const UNKNOWN: Self = Self {
        sequence: 0,
        packing: Packing::Fast,
        range: TimeRange::ALL,
        reach: TimeRange::ALL,
        series: 0,
        samples: 0,
        panes: None,
    };
}

/// What a block of panes says of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Panes {
    /// The width of the widest, in whole seconds.
    pub resolution: Millis,
    /// Whether some came from another system's summaries, so that even their kept samples are guesses.
    pub is_imported: bool,
}

impl Panes {
    /// What holds for the panes of both.
    pub fn or(self, other: Self) -> Self {
        let resolution = self.resolution.max(other.resolution);
        Self { resolution, is_imported: self.is_imported || other.is_imported }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Removal {
    /// None for all metrics.
    pub metric: Option<String>,
    pub range: TimeRange,
}

impl Manifest {
    /// None if the folder has none.
    pub fn read(folder: &Folder) -> Result<Option<Self>, OpenError> {
        read_document(&folder.file(FileName::Manifest), MAGIC)
    }

    /// Whether the folder's manifest would let an older release in.
    pub fn is_outdated(folder: &Folder) -> bool {
        let bytes = std::fs::read(folder.file(FileName::Manifest));
        bytes.is_ok_and(|bytes| !bytes.starts_with(&format::header(MAGIC)))
    }

    pub fn write(&self, folder: &Folder) -> Result<(), DiskError> {
        write_document(&folder.disk, &folder.file(FileName::Manifest), MAGIC, self)
    }

    /// The time from which samples are visible.
    pub fn floor(&self) -> Millis {
        self.hidden_before.unwrap_or(Millis::MIN)
    }

    pub fn object(&self, number: u64) -> Option<ObjectId> {
        self.tenure.as_ref()?.objects.get(&number).copied()
    }

    pub fn has_block(&self, number: u64) -> bool {
        self.blocks.iter().any(|block| block.number == number)
    }
}
