//! A block's bytes, each checked the first time that it is read. Once a bucket has the block, those
//! that fail are fetched.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::Wanted;
use super::mapping::Mapping;
use crate::bucket::{Mirror, Object};
use crate::codec::Packing;
use crate::model::{Millis, TimeRange};
use crate::store::folder::format::{self, HEADER_BYTES, Magic};
use crate::store::folder::{Contents, Disk, Draft, Panes};
use crate::store::{Damage, DiskError, OpenError, ReadError};

const MAGIC: Magic = *b"PGRDBLOK";

/// The bytes under one checksum: a page of memory, so that checking touches no other.
const CHUNK: usize = 4096;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Footer {
    index_start: u64,
    /// Where the index ends and the checksums start.
    body_end: u64,
    sequence: u64,
    series: u64,
    samples: u64,
    range: [Millis; 2],
    reach: [Millis; 2],
    /// The flags below, and from bit 8 on the seconds of its panes, if it has such.
    kind: u32,
    checksum: u32,
}

const DENSE: u32 = 1;
const IMPORTED: u32 = 2;
const RESOLUTION_SHIFT: u32 = 8;

impl Footer {
    fn expected_checksum(&self) -> u32 {
        crc_fast::crc32_iso_hdlc(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()])
    }
}

pub struct BlockFile {
    path: PathBuf,
    bytes: Mapping,
    version: u32,
    footer: Footer,
    /// A bit for each chunk.
    checked: Box<[AtomicU64]>,
    /// With the mapped file, open for writing.
    mirror: OnceLock<(Mirror, File)>,
}

impl BlockFile {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let file = match File::open(path).map_err(DiskError::of("open", path)) {
            Err(error) if error.is_not_found() => Err(Damage::new(path, 0, Damage::MISSING))?,
            opened => opened?,
        };
        // SAFETY: a block has its length before it has its name. It is written again only by
        // `fetch`, which leaves every byte that has passed its checksum as it is.
        let bytes = unsafe { Mapping::new(&file) }.map_err(DiskError::of("map", path))?;
        let version = format::check_header(path, &bytes, MAGIC)?;
        let footer_start = bytes.len().saturating_sub(size_of::<Footer>()) as u64;
        let chunks = |footer: &Footer| footer.body_end.div_ceil(CHUNK as u64);
        let footer = bytemuck::try_pod_read_unaligned::<Footer>(&bytes[footer_start as usize..])
            .ok()
            .filter(|footer| footer.checksum == footer.expected_checksum())
            .filter(|footer| footer_start.checked_sub(chunks(footer) * 4) == Some(footer.body_end))
            .ok_or_else(|| Damage::new(path, footer_start, "its footer is not valid"))?;
        let checked = (0..chunks(&footer).div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { path: path.to_owned(), bytes, version, footer, checked, mirror: OnceLock::new() })
    }

    /// Notes that a bucket has the block as `object`.
    pub fn attach(&self, object: Object) -> Result<(), DiskError> {
        let failed = DiskError::of("open", &self.path);
        let file = File::options().write(true).open(&self.path).map_err(&failed)?;
        let mirror = Mirror::new(object, &file.metadata().map_err(failed)?, self.footer.reach[1]);
        self.mirror.get_or_init(|| (mirror, file));
        Ok(())
    }

    pub fn mirror(&self) -> Option<&Mirror> {
        self.mirror.get().map(|(mirror, _)| mirror)
    }

    /// What a hollow file in its place would save.
    pub fn cached_bytes(&self) -> u64 {
        let kept = skeleton(self.size()).map(|part| part.end - part.start + 2 * CHUNK as u64);
        self.mirror().map_or(0, Mirror::resident).saturating_sub(kept.iter().sum())
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn contents(&self) -> Contents {
        let Footer { sequence, series, samples, range, reach, kind, .. } = self.footer;
        let packing = if kind & DENSE == 0 { Packing::Fast } else { Packing::Dense };
        let resolution = Millis::seconds((kind >> RESOLUTION_SHIFT).into());
        let panes = Panes { resolution, is_imported: kind & IMPORTED != 0 };
        let panes = (resolution > Millis::ZERO).then_some(panes);
        let [range, reach] = [range, reach].map(|[first, last]| TimeRange::new(first, last));
        Contents { sequence, packing, range, reach, series, samples, panes }
    }

    pub fn index_range(&self) -> Range<u64> {
        self.footer.index_start..self.footer.body_end
    }

    /// Whether it is of format 1.
    pub fn is_outdated(&self) -> bool {
        self.version < format::VERSION
    }

    /// Fails if the disk has failed a read. Bytes count only once this has passed after their use.
    #[inline]
    pub fn verify(&self) -> Result<(), ReadError> {
        self.bytes.failure().map_or(Ok(()), |offset| Err(self.unreadable(offset)))
    }

    /// [`verify`](Self::verify), for the index alone.
    pub fn verify_index(&self) -> Result<(), ReadError> {
        let page = rustix::param::page_size() as u64;
        let reaches_index = |offset: &u64| (offset / page + 1) * page > self.footer.index_start;
        self.bytes.failure().filter(reaches_index).map_or(Ok(()), |at| Err(self.unreadable(at)))
    }

    #[cold]
    fn unreadable(&self, offset: u64) -> ReadError {
        Damage::new(&self.path, offset, Damage::UNREADABLE).into()
    }

    pub fn malformed(&self, offset: u64) -> ReadError {
        Damage::new(&self.path, offset, Damage::MALFORMED).into()
    }

    #[inline]
    pub fn read(&self, range: Range<u64>) -> Result<&[u8], ReadError> {
        if range.start > range.end || range.end > self.footer.body_end {
            return Err(self.malformed(range.start));
        }
        if let Some(offset) = self.first_unsound(range.clone()) {
            self.recover(offset..range.end)?;
        }
        Ok(self.read_again(range))
    }

    /// For a range that [`read`](Self::read) has passed before.
    #[inline]
    pub fn read_again(&self, range: Range<u64>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    /// The whole file, once all of it is checked.
    pub fn read_all(&self) -> Result<&[u8], ReadError> {
        self.read(0..self.footer.body_end).and_then(|_| self.verify()).map(|()| &self.bytes[..])
    }

    /// Whether reading the range would fetch nothing.
    #[inline]
    pub fn has(&self, range: Range<u64>) -> bool {
        range.end > self.footer.body_end || self.first_unsound(range).is_none()
    }

    pub fn chunks_around(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.next_multiple_of(CHUNK as u64).min(self.footer.body_end);
        range.start - range.start % CHUNK as u64..end
    }

    /// Whether these are the block's bytes from `offset` on, where a chunk starts.
    pub fn accepts(&self, offset: u64, bytes: &[u8]) -> bool {
        let mut chunks = bytes.chunks(CHUNK).zip(offset / CHUNK as u64..);
        chunks.all(|(bytes, chunk)| self.is_sound(chunk, bytes))
    }

    /// Fills whole chunks from the bucket.
    pub fn fetch(&self, range: Range<u64>) -> Result<(), ReadError> {
        let Some((mirror, file)) = self.mirror.get() else {
            return Err(Damage::new(&self.path, range.start, Damage::CHECKSUM).into());
        };
        let bytes = mirror.object.read(range.clone())?;
        if !self.accepts(range.start, &bytes) {
            return Err(mirror.object.damaged().into());
        }
        mirror.keep(file, range.start, &bytes)?;
        let unsound = self.first_unsound(range);
        unsound.map_or(Ok(()), |at| Err(Damage::new(&self.path, at, Damage::CHECKSUM).into()))
    }

    #[cold]
    fn recover(&self, range: Range<u64>) -> Result<(), ReadError> {
        self.verify()?;
        if self.mirror().is_none() {
            return self.fetch(range);
        }
        let mut wanted = Wanted::default();
        wanted.add(self, vec![range]);
        wanted.fetch()
    }

    /// The start of the first chunk of the range that fails its checksum.
    #[inline]
    fn first_unsound(&self, range: Range<u64>) -> Option<u64> {
        let is_checked =
            |chunk: u64| self.checked[chunk as usize / 64].load(Relaxed) >> (chunk % 64) & 1 == 1;
        let mut chunks = range.start / CHUNK as u64..range.end.div_ceil(CHUNK as u64);
        chunks
            .find(|&chunk| !is_checked(chunk) && !self.check(chunk))
            .map(|chunk| chunk * CHUNK as u64)
    }

    #[cold]
    fn check(&self, chunk: u64) -> bool {
        let start = chunk * CHUNK as u64;
        let is_sound = self.is_sound(chunk, self.read_again(self.chunks_around(start..start + 1)));
        self.checked[chunk as usize / 64].fetch_or(u64::from(is_sound) << (chunk % 64), Relaxed);
        is_sound
    }

    fn is_sound(&self, chunk: u64, bytes: &[u8]) -> bool {
        let stored = self.footer.body_end + chunk * 4;
        crc_fast::crc32_iso_hdlc(bytes).to_le_bytes() == self.read_again(stored..stored + 4)
    }
}

/// What a hollow file keeps of a block of this size: the header, and the checksums and the footer.
fn skeleton(size: u64) -> [Range<u64>; 2] {
    let tail = size.div_ceil(CHUNK as u64) * 4 + size_of::<Footer>() as u64;
    let header = size.min(HEADER_BYTES as u64);
    [0..header, size.saturating_sub(tail).max(header)..size]
}

/// Drafts a block's file with a hole in place of its samples and its index.
pub fn write_hollow(
    disk: &Disk,
    path: &Path,
    size: u64,
    read: impl Fn(Range<u64>) -> Result<Vec<u8>, OpenError>,
) -> Result<Draft, OpenError> {
    let mut draft = disk.draft(path)?;
    for range in skeleton(size) {
        draft.skip_to(range.start);
        draft.append(&read(range)?)?;
    }
    Ok(draft)
}

/// A block's bytes on their way to disk.
pub struct FileWriter {
    draft: Draft,
    /// To be appended to. It starts on a chunk.
    pub buffer: Vec<u8>,
    checksums: Vec<u32>,
    written: u64,
}

const BUFFER_BYTES: usize = 256 * CHUNK;

impl FileWriter {
    pub fn create(disk: &Disk, path: &Path) -> Result<Self, DiskError> {
        let buffer = format::header(MAGIC).to_vec();
        Ok(Self { draft: disk.draft(path)?, buffer, checksums: Vec::new(), written: 0 })
    }

    /// Where the next byte of the buffer will lie.
    pub fn offset(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    fn write(&mut self, length: usize) -> Result<(), DiskError> {
        self.checksums.extend(self.buffer[..length].chunks(CHUNK).map(crc_fast::crc32_iso_hdlc));
        self.draft.append(&self.buffer[..length])?;
        self.buffer.drain(..length);
        self.written += length as u64;
        Ok(())
    }

    /// Writes the buffer out, if it is full.
    pub fn spill(&mut self) -> Result<(), DiskError> {
        match self.buffer.len() {
            ..BUFFER_BYTES => Ok(()),
            length => self.write(length - length % CHUNK),
        }
    }

    /// Makes the file durable, and returns its size.
    pub fn finish(mut self, index: &Draft, contents: &Contents) -> Result<u64, DiskError> {
        let index_start = self.offset();
        while index.read(self.offset() - index_start, BUFFER_BYTES, &mut self.buffer)? > 0 {
            self.spill()?;
        }
        self.write(self.buffer.len())?;
        let &Contents { sequence, packing, range, reach, series, samples, panes } = contents;
        let [range, reach] = [range, reach].map(|range| [range.first, range.last]);
        let of_panes = panes.map_or(0, |Panes { resolution, is_imported }| {
            ((resolution.as_seconds() as u32) << RESOLUTION_SHIFT)
                | (IMPORTED * u32::from(is_imported))
        });
        let (body_end, kind) =
            (self.written, of_panes | (DENSE * u32::from(packing == Packing::Dense)));
        let mut footer = Footer {
            index_start,
            body_end,
            sequence,
            series,
            samples,
            range,
            reach,
            kind,
            checksum: 0,
        };
        footer.checksum = footer.expected_checksum();
        let tail = [bytemuck::cast_slice(&self.checksums), bytemuck::bytes_of(&footer)].concat();
        self.draft.append(&tail)?;
        self.draft.publish()?;
        Ok(body_end + tail.len() as u64)
    }
}
