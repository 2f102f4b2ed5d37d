//! Writes one block from any blocks and heads. A flush, a compaction and a repair all do this.
//!
//! The calling thread cuts the series into parcels, has those read and encoded on all cores, and
//! writes them in order. What is left to it alone is copying bytes, and the index.

use std::thread;

use super::crew::Crew;
use crate::codec::Packing;
use crate::model::TimeRange;
use crate::store::block::{Block, BlockWriter, Packed, Packer};
use crate::store::folder::{FileName, Folder};
use crate::store::index::{Member, Merger, Row};
use crate::store::read::{Cursor, Part, Piece};
use crate::store::{CommitError, DiskError, ReadError, index};

/// In samples and bytes together. That is a few milliseconds of work, and little memory.
const PARCEL_SIZE: u64 = 1 << 20;
/// What a series costs whatever it holds, in the same measure.
const SERIES_SIZE: u64 = 128;

pub struct Rewrite<'a> {
    pub folder: &'a Folder,
    pub number: u64,
    pub parts: &'a [Part],
    /// Samples outside this are left out.
    pub range: TimeRange,
    pub packing: Packing,
}

/// Consecutive series, each with the number of its pieces.
#[derive(Default)]
struct Parcel {
    series: Vec<(Row, usize)>,
    pieces: Vec<Piece>,
    size: u64,
}

/// Each series of a parcel, unless it has nothing, and their bytes.
type PackedParcel = (Vec<(Row, Result<Option<Packed>, ReadError>)>, Vec<u8>);

impl Rewrite<'_> {
    /// None if nothing is left. `go_on` is called for each series, with the error if that could
    /// not be read; the series is then left out, unless `go_on` ends the work.
    pub fn run(
        &self,
        mut go_on: impl FnMut(Option<ReadError>) -> Result<(), CommitError>,
    ) -> Result<Option<Block>, CommitError> {
        let Self { folder, number, parts, packing, .. } = *self;
        let (mut indexes, mut owners) = (Vec::new(), Vec::new());
        for (part, position) in parts.iter().zip(0..) {
            indexes.extend(part.indexes()?);
            owners.resize(indexes.len(), position);
        }
        let sequence = parts.iter().map(Part::sequence).min().unwrap_or(0);
        let mut writer = BlockWriter::create(folder, number, sequence, packing)?;
        // The index follows the samples in the file, and waits on disk until those are written.
        let mut index = folder.disk.draft(&folder.file(FileName::Index(number)))?;
        let mut merger = Merger::new(&indexes);
        let mut write = |(series, bytes): PackedParcel, writer: &mut BlockWriter<'_>| {
            for (row, packed) in series {
                go_on(packed.as_ref().err().cloned())?;
                let Ok(Some(packed)) = packed else { continue };
                let entry = writer.add(packed, &bytes)?;
                merger.push(row, entry).map_or(Ok(()), |rows| index.append(&rows))?;
            }
            Ok::<_, CommitError>(())
        };
        let least_sizes = Vec::from_iter(parts.iter().map(least_size));
        thread::scope(|scope| {
            let (mut crew, mut parcel) = (Crew::new(scope, "store-pack"), Parcel::default());
            index::walk(&indexes, |row, members| {
                parcel.series.push((row, members.len()));
                for &Member { index, locator, size, .. } in members {
                    parcel.pieces.push(Piece { locator, part: owners[index] });
                    parcel.size += size.min(PARCEL_SIZE) + least_sizes[owners[index] as usize];
                }
                if parcel.size < PARCEL_SIZE {
                    return Ok(());
                }
                let (parcel, packer) = (std::mem::take(&mut parcel), writer.packer());
                let oldest = crew.start(move || self.pack(&parcel, packer));
                let oldest = oldest.map_err(DiskError::of("start a thread for", &folder.path))?;
                oldest.map_or(Ok(()), |packed| write(packed, &mut writer))
            })?;
            let last = self.pack(&parcel, writer.packer());
            crew.finish().chain([last]).try_for_each(|packed| write(packed, &mut writer))
        })?;
        index.append(&merger.finish())?;
        parts.iter().try_for_each(Part::verify_index)?;
        Ok(writer.finish(&index)?)
    }

    fn pack(&self, parcel: &Parcel, mut packer: Packer) -> PackedParcel {
        let (parts, range, mut cursor) = (self.parts, self.range, Cursor::default());
        let mut rest = &parcel.pieces[..];
        let mut pack = |count| {
            let pieces;
            (pieces, rest) = rest.split_at(count);
            let exemplars = Cursor::exemplars(parts, pieces, range)?;
            Ok(packer.add(cursor.read(parts, pieces, range)?, &exemplars))
        };
        let series = parcel.series.iter().map(|&(row, count)| (row, pack(count))).collect();
        (series, packer.finish())
    }
}

/// What each series of a part adds to a parcel, beyond what its index says. A head's says nothing.
fn least_size(part: &Part) -> u64 {
    let Part::Head(head) = part else { return SERIES_SIZE };
    let extent = head.extent.lock();
    SERIES_SIZE + (extent.samples + extent.bytes as u64) / head.series().max(1)
}

/// For [`Rewrite::run`]: leaves nothing out.
pub fn strictly(unreadable: Option<ReadError>) -> Result<(), CommitError> {
    unreadable.map_or(Ok(()), |error| Err(error.into()))
}
