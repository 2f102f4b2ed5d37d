//! A block's bytes, each checked the first time that it is read.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};
use memmap2::Mmap;

use crate::model::{Millis, TimeRange};
use crate::store::codec::Packing;
use crate::store::folder::format::{self, HEADER_BYTES, Magic};
use crate::store::folder::{Contents, Disk, Draft};
use crate::store::{Damage, DiskError, OpenError, ReadError};

const MAGIC: Magic = *b"PGRDBLOK";

/// The bytes under one checksum: a page of memory, so that checking touches no other.
const CHUNK: usize = 4096;

/// Where a block's bytes come from. Nothing else knows that they are in a file.
pub trait ByteRanges: Send + Sync {
    fn size(&self) -> u64;
    /// `range` lies within the size.
    fn read(&self, range: Range<u64>) -> Result<&[u8], ReadError>;
}

impl ByteRanges for Mmap {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> Result<&[u8], ReadError> {
        Ok(&self[range.start as usize..range.end as usize])
    }
}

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
    dense: u32,
    checksum: u32,
}

impl Footer {
    fn expected_checksum(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[..size_of::<Self>() - size_of::<u32>()])
    }
}

pub struct BlockFile {
    path: PathBuf,
    source: Box<dyn ByteRanges>,
    footer: Footer,
    /// A bit for each chunk.
    checked: Box<[AtomicU64]>,
}

impl BlockFile {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let file = match File::open(path).map_err(DiskError::of("open", path)) {
            Err(error) if error.is_not_found() => Err(Damage::new(path, 0, Damage::MISSING))?,
            opened => opened?,
        };
        // SAFETY: a block is complete before it has its name, and is never written again.
        let map = unsafe { Mmap::map(&file) }.map_err(DiskError::of("map", path))?;
        Self::new(path, Box::new(map))
    }

    pub fn new(path: &Path, source: Box<dyn ByteRanges>) -> Result<Self, OpenError> {
        let size = source.size();
        format::check_header(path, source.read(0..size.min(HEADER_BYTES as u64))?, MAGIC)?;
        let footer_start = size.saturating_sub(size_of::<Footer>() as u64);
        let chunks = |footer: &Footer| footer.body_end.div_ceil(CHUNK as u64);
        let footer = bytemuck::try_pod_read_unaligned::<Footer>(source.read(footer_start..size)?)
            .ok()
            .filter(|footer| footer.checksum == footer.expected_checksum())
            .filter(|footer| footer_start.checked_sub(chunks(footer) * 4) == Some(footer.body_end))
            .ok_or_else(|| Damage::new(path, footer_start, "its footer is not valid"))?;
        let checked = (0..chunks(&footer).div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        Ok(Self { path: path.to_owned(), source, footer, checked })
    }

    pub fn size(&self) -> u64 {
        self.source.size()
    }

    pub fn contents(&self) -> Contents {
        let Footer { sequence, series, samples, range, reach, dense, .. } = self.footer;
        let packing = if dense == 0 { Packing::Fast } else { Packing::Dense };
        let [range, reach] = [range, reach].map(|[first, last]| TimeRange::new(first, last));
        Contents { sequence, packing, range, reach, series, samples }
    }

    pub fn index_range(&self) -> Range<u64> {
        self.footer.index_start..self.footer.body_end
    }

    pub fn malformed(&self, offset: u64) -> ReadError {
        Damage::new(&self.path, offset, Damage::MALFORMED).into()
    }

    #[inline]
    pub fn read(&self, range: Range<u64>) -> Result<&[u8], ReadError> {
        if range.start > range.end || range.end > self.footer.body_end {
            return Err(self.malformed(range.start));
        }
        for chunk in range.start / CHUNK as u64..range.end.div_ceil(CHUNK as u64) {
            if self.checked[chunk as usize / 64].load(Relaxed) >> (chunk % 64) & 1 == 0 {
                self.check(chunk)?;
            }
        }
        self.source.read(range)
    }

    /// For a range that [`read`](Self::read) has passed before.
    pub fn read_again(&self, range: Range<u64>) -> Result<&[u8], ReadError> {
        self.source.read(range)
    }

    /// The whole file, once all of it is checked.
    pub fn read_all(&self) -> Result<&[u8], ReadError> {
        self.read(0..self.footer.body_end)?;
        self.source.read(0..self.size())
    }

    #[cold]
    fn check(&self, chunk: u64) -> Result<(), ReadError> {
        let (start, body_end) = (chunk * CHUNK as u64, self.footer.body_end);
        let bytes = self.source.read(start..body_end.min(start + CHUNK as u64))?;
        let stored = self.source.read(body_end + chunk * 4..body_end + chunk * 4 + 4)?;
        if crc32fast::hash(bytes).to_le_bytes() != stored {
            return Err(Damage::new(&self.path, start, Damage::CHECKSUM).into());
        }
        self.checked[chunk as usize / 64].fetch_or(1 << (chunk % 64), Relaxed);
        Ok(())
    }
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
        self.checksums.extend(self.buffer[..length].chunks(CHUNK).map(crc32fast::hash));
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
    pub fn finish(mut self, index: &[u8], contents: &Contents) -> Result<u64, DiskError> {
        let index_start = self.offset();
        for piece in index.chunks(BUFFER_BYTES) {
            self.buffer.extend_from_slice(piece);
            self.spill()?;
        }
        self.write(self.buffer.len())?;
        let &Contents { sequence, packing, range, reach, series, samples } = contents;
        let [range, reach] = [range, reach].map(|range| [range.first, range.last]);
        let (body_end, dense) = (self.written, u32::from(packing == Packing::Dense));
        let mut footer = Footer {
            index_start,
            body_end,
            sequence,
            series,
            samples,
            range,
            reach,
            dense,
            checksum: 0,
        };
        footer.checksum = footer.expected_checksum();
        let tail = [bytemuck::cast_slice(&self.checksums), bytemuck::bytes_of(&footer)].concat();
        self.draft.append(&tail)?;
        self.draft.publish()?;
        Ok(body_end + tail.len() as u64)
    }
}
