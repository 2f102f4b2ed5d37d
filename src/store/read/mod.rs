//! Answers questions from a snapshot of the blocks and heads.

mod cardinality;
mod cursor;
mod estimate;
mod hits;
mod labels;
mod outline;
mod part;
mod run;
mod selection;
mod single;
mod usage;
mod watch;

use std::sync::Arc;

pub use cardinality::{Cardinality, CardinalityCache};
pub use cursor::{Cursor, Piece};
pub use estimate::{Estimate, share_within};
pub use hits::Precision;
pub use outline::{OutlineCursor, is_omitted};
pub use part::Part;
pub use selection::{Reader, Selection};
pub use usage::{Usage, UsageError};
pub use watch::ReadWatch;

use super::ReadError;
use super::block::{Block, Wanted};
use super::head::Head;
use crate::model::{Millis, TimeRange};

/// The blocks and heads of one moment. Whoever holds it can read them, whatever is flushed,
/// compacted or deleted meanwhile.
#[derive(Clone)]
pub struct View {
    /// By the time at which they start.
    pub blocks: Vec<Arc<Block>>,
    /// Heads that are being flushed, the oldest first.
    pub frozen: Vec<Arc<Head>>,
    /// The head that takes writes.
    pub active: Arc<Head>,
    /// Retention hides the samples before this time.
    pub floor: Millis,
}

impl View {
    /// With an empty head, whose WAL file has this number.
    pub fn new(blocks: Vec<Arc<Block>>, head_number: u64, floor: Millis) -> Self {
        Self { blocks, frozen: Vec::new(), active: Arc::new(Head::new(head_number)), floor }
    }

    /// The part of `range` that reads may see.
    pub fn visible(&self, range: TimeRange) -> TimeRange {
        TimeRange::new(range.first.max(self.floor), range.last)
    }

    pub fn heads(&self) -> impl Iterator<Item = &Arc<Head>> {
        self.frozen.iter().chain([&self.active])
    }

    /// The parts that have samples in `range`, in the order in which those most likely lie.
    pub fn parts(&self, range: TimeRange) -> Vec<Part> {
        let blocks = self.blocks.iter().filter(|block| block.entry.contents.range.overlaps(range));
        let heads = self.heads().filter(|head| head.range().overlaps(range));
        blocks.cloned().map(Part::Block).chain(heads.cloned().map(Part::Head)).collect()
    }

    /// [`parts`](Self::parts), with all their indexes at hand.
    pub fn indexed_parts(&self, range: TimeRange) -> Result<Vec<Part>, ReadError> {
        Self::with_indexes(self.parts(range))
    }

    /// Those of the [`indexed_parts`](Self::indexed_parts) that hold raw samples.
    pub fn raw_parts(&self, range: TimeRange) -> Result<Vec<Part>, ReadError> {
        let mut parts = self.parts(range);
        parts.retain(|part| part.panes().is_none());
        Self::with_indexes(parts)
    }

    fn with_indexes(parts: Vec<Part>) -> Result<Vec<Part>, ReadError> {
        let mut wanted = Wanted::default();
        for part in &parts {
            let Part::Block(block) = part else { continue };
            block.file().ok().and_then(|file| file.mirror()).inspect(|mirror| mirror.touch());
            wanted.add_index(block);
        }
        wanted.fetch()?;
        Ok(parts)
    }

    pub fn range(&self) -> TimeRange {
        let blocks = self.blocks.iter().map(|block| block.entry.contents.range);
        blocks.chain(self.heads().map(|head| head.range())).fold(TimeRange::EMPTY, TimeRange::hull)
    }

    pub fn block_bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.entry.bytes).sum()
    }

    pub fn head_bytes(&self) -> u64 {
        self.heads().map(|head| head.extent.lock().bytes as u64).sum()
    }
}
