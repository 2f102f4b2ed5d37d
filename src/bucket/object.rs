//! Immutable strings of bytes in the bucket.
//!
//! A long one is stored as several parts. The store's own multipart uploads would leave, after a
//! crash, what no listing shows and nobody could delete.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Bucket, BucketError};

pub(super) const OBJECTS: &str = "objects";
pub const PART_BYTES: usize = 8 << 20;
/// A long object's parts travel this many at a time, which bounds the memory.
pub const PARALLEL_PARTS: usize = 4;
/// Fetching so many needless bytes is cheaper than another request.
const BRIDGED_GAP: u64 = 64 << 10;
/// Longer ranges are fetched in pieces, side by side. It divides [`PART_BYTES`].
const LONGEST_FETCH: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ObjectId {
    /// Of the lease under which it was written.
    pub(super) epoch: u32,
    pub(super) nonce: u64,
}

impl ObjectId {
    pub(super) fn path(self, part: u64) -> String {
        format!("{OBJECTS}/{self}.{part}")
    }

    /// The object and the part that a path stands for.
    pub(super) fn of_path(path: &str) -> Option<(Self, u64)> {
        let (id, part) = path.strip_prefix(OBJECTS)?.strip_prefix('/')?.split_once('.')?;
        Some((id.parse().ok()?, part.parse().ok()?))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:016x}", self.epoch, self.nonce)
    }
}

impl FromStr for ObjectId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (epoch, nonce) = text.split_once('-').unwrap_or_default();
        Ok(Self { epoch: epoch.parse()?, nonce: u64::from_str_radix(nonce, 16)? })
    }
}

impl From<ObjectId> for String {
    fn from(id: ObjectId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ObjectId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A handle that keeps an object from being deleted.
#[derive(Debug)]
pub struct Object {
    bucket: Arc<Bucket>,
    id: ObjectId,
}

impl Bucket {
    pub fn object(self: &Arc<Self>, id: ObjectId) -> Object {
        *self.handles.lock().entry(id).or_default() += 1;
        Object { bucket: self.clone(), id }
    }
}

impl Object {
    pub fn id(&self) -> ObjectId {
        self.id
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>, BucketError> {
        let (mut bytes, width) = (Vec::new(), PART_BYTES as u64);
        for piece in cut(range, width) {
            let (part, start) = (piece.start / width, piece.start % width);
            let within = start..start + (piece.end - piece.start);
            bytes.extend_from_slice(&self.bucket.fetch(&self.id.path(part), within)?);
        }
        Ok(bytes)
    }

    /// Says that what was read of it fails a check.
    pub fn damaged(&self) -> BucketError {
        BucketError::Damaged(self.bucket.name(&format!("{OBJECTS}/{}", self.id)))
    }
}

impl Clone for Object {
    fn clone(&self) -> Self {
        self.bucket.object(self.id)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let mut handles = self.bucket.handles.lock();
        if let Some(others @ 1..) = handles.remove(&self.id).map(|count| count - 1) {
            handles.insert(self.id, others);
        }
    }
}

/// The ranges to fetch for these: near ones joined, and long ones cut.
pub fn coalesce(mut ranges: Vec<Range<u64>>) -> impl Iterator<Item = Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, joined| {
        let is_near = next.start <= joined.end + BRIDGED_GAP;
        if is_near {
            joined.end = joined.end.max(next.end);
        }
        is_near
    });
    ranges.into_iter().flat_map(|range| cut(range, LONGEST_FETCH))
}

/// Cuts a range at the multiples of `width`.
pub(super) fn cut(range: Range<u64>, width: u64) -> impl Iterator<Item = Range<u64>> {
    let pieces = range.start / width..range.end.div_ceil(width);
    let piece =
        move |index: u64| range.start.max(index * width)..range.end.min((index + 1) * width);
    pieces.map(piece).filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_are_joined_and_long_ones_are_cut() {
        const MIB: u64 = 1 << 20;
        let wanted = vec![MIB - 9..2 * MIB + 1, 60_000..70_000, 0..10, 5..7, 200_000..200_001];
        let expected =
            [0..70_000, 200_000..200_001, MIB - 9..MIB, MIB..2 * MIB, 2 * MIB..2 * MIB + 1];
        assert_eq!(Vec::from_iter(coalesce(wanted)), expected);
    }
}
