//! Writes one block from any blocks and heads. A flush, a compaction and a repair all do this.

use crate::codec::Packing;
use crate::model::TimeRange;
use crate::store::block::{Block, BlockWriter};
use crate::store::folder::{FileName, Folder};
use crate::store::index::Member;
use crate::store::read::{Cursor, Part, Piece};
use crate::store::{CommitError, ReadError, index};

pub struct Rewrite<'a> {
    pub folder: &'a Folder,
    pub number: u64,
    pub parts: &'a [Part],
    /// Samples outside this are left out.
    pub range: TimeRange,
    pub packing: Packing,
}

impl Rewrite<'_> {
    /// None if nothing is left. `go_on` is called for each series, with the error if that could
    /// not be read; the series is then left out, unless `go_on` ends the work.
    pub fn run(
        &self,
        mut go_on: impl FnMut(Option<ReadError>) -> Result<(), CommitError>,
    ) -> Result<Option<Block>, CommitError> {
        let Self { folder, number, parts, range, packing } = *self;
        let (mut indexes, mut owners) = (Vec::new(), Vec::new());
        for (part, position) in parts.iter().zip(0..) {
            indexes.extend(part.indexes()?);
            owners.resize(indexes.len(), position);
        }
        let sequence = parts.iter().map(Part::sequence).min().unwrap_or(0);
        let mut writer = BlockWriter::create(folder, number, sequence, packing)?;
        let (mut cursor, mut pieces) = (Cursor::default(), Vec::new());
        // The index follows the samples in the file, and waits on disk until those are written.
        let mut index = folder.disk.draft(&folder.file(FileName::Index(number)))?;
        let place = |members: &[Member]| {
            pieces.clear();
            pieces.extend(
                members.iter().map(|m| Piece { locator: m.locator, part: owners[m.index] }),
            );
            let exemplars = Cursor::exemplars(parts, &pieces, range);
            match exemplars
                .and_then(|exemplars| Ok((cursor.read(parts, &pieces, range)?, exemplars)))
            {
                Ok((samples, exemplars)) => {
                    go_on(None).and_then(|()| Ok(writer.add(samples, &exemplars)?))
                }
                Err(error) => go_on(Some(error)).map(|()| None),
            }
        };
        index::merge_into(&indexes, place, |bytes| Ok(index.append(bytes)?))?;
        parts.iter().try_for_each(Part::verify_index)?;
        Ok(writer.finish(&index)?)
    }
}

/// For [`Rewrite::run`]: leaves nothing out.
pub fn strictly(unreadable: Option<ReadError>) -> Result<(), CommitError> {
    unreadable.map_or(Ok(()), |error| Err(error.into()))
}
