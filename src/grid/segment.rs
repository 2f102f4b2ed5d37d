//! One metric's grids for one chunk of time, in one file. `docs/accuracy.md` has the format.
//!
//! Nothing here is synced when it is written: a torn file fails its checksums and is rebuilt.
//! Only taking a claim back, by renaming or removing a file, has to survive a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::question::BUCKET_LABEL;
use super::shape::{CHUNK, Panes, Shape, Wish};
use crate::model::Millis;

/// Ends in the format's version. A file with another is rebuilt, like a damaged one.
const MAGIC: [u8; 8] = *b"PGRIDS\x00\x01";
/// The magic, then the directory's length and checksum.
const HEADER_BYTES: usize = 16;
/// What a file takes on disk is a multiple of this.
const FILE_BLOCK: u64 = 4096;

/// Why a segment cannot be used.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Directory(#[from] serde_json::Error),
    #[error(transparent)]
    Cell(#[from] prost::DecodeError),
    #[error(transparent)]
    Sketch(#[from] crate::sketch::BadSketch),
}

pub(super) fn require(holds: bool, fault: &'static str) -> Result<(), Unusable> {
    holds.then_some(()).ok_or(Unusable::Damaged(fault))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Directory {
    pub metric: String,
    /// The cells were built for `(start, end]`.
    pub start: Millis,
    pub end: Millis,
    pub lookback: Millis,
    /// Every label that a series has, but for the metric's name.
    pub names: Vec<String>,
    /// What was asked for when it was built, granted or not.
    pub wishes: Vec<Wish>,
    pub sheets: Vec<SheetEntry>,
}

impl Directory {
    /// Whether building the segment again for this wish would change nothing.
    pub fn has_weighed(&self, wish: &Wish) -> bool {
        let is_met =
            |sheet: &SheetEntry| sheet.shape.is_fine() && wish.is_met_by(&sheet.shape, &self.names);
        self.wishes.contains(wish) || self.sheets.iter().any(is_met)
    }

    pub fn has_classic_buckets(&self) -> bool {
        self.names.iter().any(|name| name == BUCKET_LABEL)
    }

    pub fn sheet_bytes(&self) -> u64 {
        self.sheets.iter().map(|sheet| u64::from(sheet.length)).sum()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct SheetEntry {
    pub shape: Shape,
    pub cells: usize,
    /// Samples that it stands in for, per byte, weighted by how likely it is to be asked for.
    pub worth: f64,
    /// Whether it would have been built without a wish.
    pub is_default: bool,
    /// From the directory's end.
    pub offset: u64,
    pub length: u32,
    pub checksum: u32,
}

/// One grid's part of a segment.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Sheet {
    #[prost(message, repeated, tag = "1")]
    pub cells: Vec<Cell>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Cell {
    /// Of the shape's labels.
    #[prost(string, repeated, tag = "1")]
    pub values: Vec<String>,
    /// How many samples went into it.
    #[prost(uint64, tag = "2")]
    pub samples: u64,
    /// The measure's own message.
    #[prost(bytes = "bytes", tag = "3")]
    pub body: Bytes,
}

/// A segment that is not on disk yet.
pub(super) struct Draft {
    pub directory: Directory,
    sheets: Vec<Vec<u8>>,
}

impl Draft {
    pub fn new(directory: Directory) -> Self {
        Self { directory: Directory { sheets: Vec::new(), ..directory }, sheets: Vec::new() }
    }

    /// Fills in where the sheet lies. One of 4 GiB is left out.
    pub fn push(&mut self, entry: SheetEntry, sheet: Vec<u8>) {
        let Ok(length) = u32::try_from(sheet.len()) else { return };
        let offset = self.directory.sheet_bytes();
        let checksum = crc32fast::hash(&sheet);
        self.directory.sheets.push(SheetEntry { offset, length, checksum, ..entry });
        self.sheets.push(sheet);
    }

    /// Writes it under a name that claims nothing. A draft with no sheet needs no file.
    pub fn write(&self, folder: &Path) -> io::Result<Option<tempfile::NamedTempFile>> {
        if self.sheets.is_empty() {
            return Ok(None);
        }
        let directory = serde_json::to_vec(&self.directory)?;
        let header = [directory.len() as u32, crc32fast::hash(&directory)].map(u32::to_le_bytes);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[&MAGIC[..], header.as_flattened(), &directory].concat())?;
        self.sheets.iter().try_for_each(|sheet| file.write_all(sheet))?;
        Ok(Some(file))
    }
}

/// A file whose name claims that its cells are right for `(start, end]`.
#[derive(Debug)]
pub(super) struct Segment {
    pub path: PathBuf,
    pub start: Millis,
    pub end: Millis,
    length: u64,
    /// Kept only once a query needs it, so that memory does not follow the history.
    contents: OnceLock<Arc<Contents>>,
}

#[derive(Debug)]
pub(super) struct Contents {
    pub directory: Directory,
    sheets_offset: u64,
}

impl Segment {
    /// The segment that a file's name speaks of, if it is one.
    pub fn at(path: PathBuf) -> Option<Self> {
        let (start, end) = path.file_name()?.to_str()?.strip_suffix(".grid")?.split_once('_')?;
        let (start, end) = (Millis(start.parse().ok()?), Millis(end.parse().ok()?));
        let is_in_a_chunk = start.floor(CHUNK) == start && start < end && end <= start + CHUNK;
        let length = path.metadata().ok()?.len();
        is_in_a_chunk.then(|| Self { path, start, end, length, contents: OnceLock::new() })
    }

    /// Moves a file in its folder to the name that makes this claim.
    pub fn claim(file: &Path, start: Millis, end: Millis) -> io::Result<Self> {
        let path = file.with_file_name(format!("{}_{}.grid", start.0, end.0));
        let length = file.metadata()?.len();
        fs::rename(file, &path)?;
        Ok(Self { path, start, end, length, contents: OnceLock::new() })
    }

    pub fn bytes(&self) -> u64 {
        self.length.next_multiple_of(FILE_BLOCK)
    }

    pub fn cached_contents(&self) -> Result<Arc<Contents>, Unusable> {
        let contents = self.contents()?;
        Ok(self.contents.get_or_init(|| contents).clone())
    }

    pub fn contents(&self) -> Result<Arc<Contents>, Unusable> {
        if let Some(contents) = self.contents.get() {
            return Ok(contents.clone());
        }
        let header = self.read(0, HEADER_BYTES as u32)?;
        require(header.starts_with(&MAGIC), "it is not of this version")?;
        let [length, checksum] = bytemuck::pod_read_unaligned::<[u32; 2]>(&header[MAGIC.len()..]);
        let (length, checksum) = (u32::from_le(length), u32::from_le(checksum));
        let text = self.read(HEADER_BYTES as u64, length)?;
        require(crc32fast::hash(&text) == checksum, "its directory fails its checksum")?;
        let directory: Directory = serde_json::from_slice(&text)?;
        let is_in_chunk = (self.end..=self.start + CHUNK).contains(&directory.end);
        require(directory.start == self.start && is_in_chunk, "its name does not fit it")?;
        let is_known = |shape: &Shape| shape.measure.levels().contains(&shape.pane);
        require(directory.sheets.iter().all(|sheet| is_known(&sheet.shape)), "unknown panes")?;
        Ok(Arc::new(Contents { directory, sheets_offset: HEADER_BYTES as u64 + u64::from(length) }))
    }

    pub fn sheet_bytes(
        &self,
        contents: &Contents,
        entry: &SheetEntry,
    ) -> Result<Vec<u8>, Unusable> {
        let bytes = self.read(contents.sheets_offset.saturating_add(entry.offset), entry.length)?;
        require(crc32fast::hash(&bytes) == entry.checksum, "a sheet fails its checksum")?;
        Ok(bytes)
    }

    fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>, Unusable> {
        require(offset.saturating_add(length.into()) <= self.length, "it ends too early")?;
        let mut bytes = vec![0; length as usize];
        File::open(&self.path)?.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }
}

/// A sheet that has been found and not read yet.
#[derive(Clone, Debug)]
pub(super) struct SheetRef {
    pub segment: Arc<Segment>,
    pub contents: Arc<Contents>,
    pub index: usize,
}

impl SheetRef {
    pub fn entry(&self) -> &SheetEntry {
        &self.contents.directory.sheets[self.index]
    }

    pub fn shape(&self) -> &Shape {
        &self.entry().shape
    }

    pub fn panes(&self) -> Panes {
        self.shape().panes(self.contents.directory.start, self.contents.directory.end)
    }

    /// The end of the last pane that is still right.
    pub fn end(&self) -> Millis {
        self.segment.end.floor(self.shape().pane)
    }

    pub fn read(&self) -> Result<Sheet, Unusable> {
        let bytes = self.segment.sheet_bytes(&self.contents, self.entry())?;
        let sheet = Sheet::decode(Bytes::from(bytes))?;
        let fits = |cell: &Cell| cell.values.len() == self.shape().labels.len();
        require(sheet.cells.iter().all(fits), "a cell has other labels than its sheet")?;
        Ok(sheet)
    }
}
