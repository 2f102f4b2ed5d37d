//! Writes one block from any blocks and heads. A flush, a compaction and a repair all do this.
//!
//! The calling thread cuts the series into parcels, has those read and encoded on all cores, and
//! writes them in order. What is left to it alone is copying bytes, and the index.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;

use super::crew::Crew;
use crate::codec::Packing;
use crate::kernel::outline::{Thinning, thin};
use crate::model::{Outline, TimeRange};
use crate::store::block::{Block, BlockWriter, Packed, Packer};
use crate::store::folder::{FileName, Folder, Panes};
use crate::store::index::{Member, Merger, Row};
use crate::store::read::{Cursor, OutlineCursor, Part, Piece};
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

/// How a block of panes is made.
struct Outlining {
    panes: Panes,
    thinning: Option<Thinning>,
    /// How many those that have been read stand for.
    samples: AtomicU64,
}

/// Each series of a parcel, unless it has nothing, and their bytes.
type PackedParcel = (Vec<(Row, Result<Option<Packed>, ReadError>)>, Vec<u8>);

impl Rewrite<'_> {
    /// None if nothing is left. `go_on` is called for each series, with the error if that could
    /// not be read; the series is then left out, unless `go_on` ends the work.
    pub fn run(
        &self,
        go_on: impl FnMut(Option<ReadError>) -> Result<(), CommitError>,
    ) -> Result<Option<Block>, CommitError> {
        self.run_thinning(None, go_on).map(|(block, _)| block)
    }

    /// [`run`](Self::run), which makes panes of raw samples if there is a `thinning`. Without, the
    /// parts are all raw or all panes. Also gives how many samples went into panes.
    pub fn run_thinning(
        &self,
        thinning: Option<Thinning>,
        mut go_on: impl FnMut(Option<ReadError>) -> Result<(), CommitError>,
    ) -> Result<(Option<Block>, u64), CommitError> {
        let Self { folder, number, parts, packing, .. } = *self;
        let (mut indexes, mut owners) = (Vec::new(), Vec::new());
        for (part, position) in parts.iter().zip(0..) {
            indexes.extend(part.indexes()?);
            owners.resize(indexes.len(), position);
        }
        let sequence = parts.iter().map(Part::sequence).min().unwrap_or(0);
        let new = thinning.map(|own| Panes { resolution: own.resolution, is_imported: false });
        let panes = parts.iter().filter_map(Part::panes).chain(new).reduce(Panes::or);
        let outlining =
            panes.map(|panes| Outlining { panes, thinning, samples: AtomicU64::new(0) });
        let outlining = outlining.as_ref();
        let mut writer = BlockWriter::create(folder, number, sequence, packing, panes)?;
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
                let oldest = crew.start(move || self.pack(&parcel, packer, outlining));
                let oldest = oldest.map_err(DiskError::of("start a thread for", &folder.path))?;
                oldest.map_or(Ok(()), |packed| write(packed, &mut writer))
            })?;
            let last = self.pack(&parcel, writer.packer(), outlining);
            crew.finish().chain([last]).try_for_each(|packed| write(packed, &mut writer))
        })?;
        index.append(&merger.finish())?;
        parts.iter().try_for_each(Part::verify_index)?;
        Ok((writer.finish(&index)?, outlining.map_or(0, |own| own.samples.load(Relaxed))))
    }

    fn pack(
        &self,
        parcel: &Parcel,
        mut packer: Packer,
        outlining: Option<&Outlining>,
    ) -> PackedParcel {
        let (parts, range, mut cursor) = (self.parts, self.range, Cursor::default());
        let (mut outlines, mut thinned) = (OutlineCursor::default(), Outline::default());
        let mut rest = &parcel.pieces[..];
        let mut pack = |count| {
            let pieces;
            (pieces, rest) = rest.split_at(count);
            if let Some(Outlining { panes, thinning, samples }) = outlining {
                let (mut outline, is_raw) = outlines
                    .read(parts, pieces, (range, range))
                    .map(|(own, is_raw)| (&*own, is_raw))?;
                samples.fetch_add(outline.count() as u64, Relaxed);
                if let Some(thinning) = thinning.filter(|_| is_raw) {
                    thin(outline, thinning, &mut thinned);
                    outline = &thinned;
                }
                return Ok(packer.add_outline(outline, panes.resolution));
            }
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
