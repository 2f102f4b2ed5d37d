//! Reads one block's samples, series by series.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use foldhash::HashMap;
use memmap2::Mmap;

use super::chunk::{self, BadChunk};
use super::fields::{Fields, from};
use super::index::{ChunkPlace, Index};
use super::{Damage, Listed, Place, downsampled};
use crate::codec::{Input, Malformed};
use crate::ingest::Points;
use crate::model::{Labels, Millis, Outline, TimeRange};

const TOMBSTONES_MAGIC: u32 = 0x0130_ba30;

pub struct Block {
    /// Where it is, for messages.
    name: String,
    index_file: Mmap,
    index: Index,
    /// By the numbers that are their names, which start at 1.
    chunk_files: BTreeMap<u64, Result<Mmap, Damage>>,
    /// By the number of the series.
    deleted: HashMap<u64, Vec<TimeRange>>,
}

/// One series of a block, not yet decoded.
pub struct Series<'a> {
    pub labels: Labels,
    block: &'a Block,
    number: u32,
    chunks: Vec<ChunkPlace>,
}

impl Block {
    /// From a bucket, this fetches the whole block into temporary files. A block whose tombstones
    /// cannot be read is not opened, as that would bring back what was deleted.
    pub fn open(place: &Place, listed: &Listed) -> Result<Self, Damage> {
        let path = |file: &str| format!("{}/{file}", listed.path);
        let damage = |file: &str, problem: String| Damage::new(place.show(&path(file)), problem);
        let deleted = match place.read(&path("tombstones")) {
            Ok(file) => tombstones(&file).map_err(|Malformed| "it is damaged".into()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(HashMap::default()),
            Err(error) => Err(error.to_string()),
        };
        let deleted = deleted.map_err(|problem| damage("tombstones", problem))?;
        let map = |file: &str| place.map(&path(file)).map_err(|own| damage(file, own.to_string()));
        let index_file = map("index")?;
        let index = Index::read(&index_file).map_err(|problem| damage("index", problem))?;
        let names = place.list(&path("chunks")).map_err(|own| damage("chunks", own.to_string()))?;
        let numbered = |name: &String| Some((name.parse().ok()?, map(&format!("chunks/{name}"))));
        let chunk_files = names.files.iter().filter_map(numbered).collect();
        Ok(Self { name: place.show(&listed.path), index_file, index, chunk_files, deleted })
    }

    pub fn series(&self) -> impl Iterator<Item = Result<Series<'_>, Damage>> {
        self.index.series.iter().map(|&number| {
            let mut chunks = Vec::new();
            let labels =
                self.index.series(&self.index_file, number, &mut chunks).map_err(|_| {
                    Damage::new(
                        format!("{}/index", self.name),
                        format!("series {number} is damaged"),
                    )
                })?;
            Ok(Series { labels, block: self, number, chunks })
        })
    }

    /// Gives `decode` the encoding and the data of a chunk.
    fn decode(
        &self,
        reference: u64,
        decode: impl FnOnce(u8, &[u8]) -> Result<(), BadChunk>,
    ) -> Result<(), Damage> {
        let (number, offset) = ((reference >> 32) + 1, u64::from(reference as u32));
        let damage = |problem| Damage::new(format!("{}/chunks/{number:06}", self.name), problem);
        let file = self.chunk_files.get(&number).ok_or_else(|| damage("it is missing".into()))?;
        let file = file.as_ref().map_err(Clone::clone)?;
        let decode = || -> Result<(), BadChunk> {
            let mut rest = from(file, offset)?;
            let length = rest.count()?;
            let mut chunk = rest.checked(1 + length)?;
            decode(chunk.byte()?, chunk.0)
        };
        decode().map_err(|cause| damage(format!("the chunk at byte {offset} {cause}")))
    }
}

impl Series<'_> {
    /// Fills `out` with its samples in `range`, but for those of chunks that go to `damaged`. Gives a time
    /// after `range` before which it has no other sample, if it may have any.
    pub fn read(
        &self,
        range: TimeRange,
        out: &mut Points,
        mut damaged: impl FnMut(Damage),
    ) -> Option<Millis> {
        out.clear();
        let deleted = self.block.deleted.get(&self.number.into()).map_or(&[][..], Vec::as_slice);
        let (mut next, mut needs_trimming) = (None, !deleted.is_empty());
        let mut is_due = |time: Millis| {
            if time > range.last {
                next = Some(next.map_or(time, |next: Millis| next.min(time)));
            }
            range.contains(time)
        };
        for chunk in &self.chunks {
            if chunk.range.overlaps(range) {
                let decode = |encoding, data: &[u8]| chunk::decode(encoding, data, out);
                self.block.decode(chunk.reference, decode).unwrap_or_else(&mut damaged);
                needs_trimming |= !range.covers(chunk.range);
            } else {
                is_due(chunk.range.first);
            }
        }
        if needs_trimming {
            let mut keeps = |time| is_due(time) && !deleted.iter().any(|own| own.contains(time));
            out.floats.retain(|sample| keeps(sample.time));
            out.histograms.retain(|sample| keeps(sample.time));
        }
        next
    }

    /// For a downsampled block: fills `out` with the panes that lie wholly in one of `ranges`.
    pub fn read_panes(
        &self,
        ranges: &[TimeRange],
        resolution: Millis,
        out: &mut Outline,
        mut damaged: impl FnMut(Damage),
    ) {
        out.clear();
        for chunk in
            self.chunks.iter().filter(|own| ranges.iter().any(|range| range.overlaps(own.range)))
        {
            let decode =
                |encoding, data: &[u8]| downsampled::decode(encoding, data, resolution, out);
            self.block.decode(chunk.reference, decode).unwrap_or_else(&mut damaged);
        }
        let deleted = self.block.deleted.get(&self.number.into()).map_or(&[][..], Vec::as_slice);
        out.retain(|times| {
            ranges.iter().any(|own| own.covers(times))
                && !deleted.iter().any(|own| own.overlaps(times))
        });
    }
}

fn tombstones(file: &[u8]) -> Result<HashMap<u64, Vec<TimeRange>>, Malformed> {
    let (mut file, mut deleted) = (Input(file), HashMap::<_, Vec<_>>::default());
    if (file.be32()?, file.byte()?) != (TOMBSTONES_MAGIC, 1) {
        return Err(Malformed);
    }
    let mut stones = file.checked(file.0.len().saturating_sub(4))?;
    while !stones.is_empty() {
        let (series, first, last) = (stones.unsigned()?, stones.signed()?, stones.signed()?);
        deleted.entry(series).or_default().push(TimeRange::new(Millis(first), Millis(last)));
    }
    Ok(deleted)
}
