//! One metric's grids for one chunk of time, in one file. `docs/summaries.md` has the format.
//!
//! Once a bucket has the file, whatever fails its checksum is fetched.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::chunk::{Chunks, FIRST_START};
use super::shape::{Panes, Shape, Wish};
use super::sheet::{CellLabel, Sheet, Unusable, require};
use super::shelf::{FileName, Shelf};
use crate::bucket::{Mirror, in_parallel};
use crate::model::{BUCKET_LABEL, Millis, TimeRange};
use crate::store::{DiskError, Voucher};

/// Ends in the format's version. A file with another is rebuilt, like a damaged one.
const MAGIC: [u8; 8] = *b"PGRIDS\x00\x03";
/// The magic, then the directory's length and checksum.
const HEADER_BYTES: usize = 16;
/// What a file takes on disk is a multiple of this.
const FILE_BLOCK: u64 = 4096;
/// Fetched with the header, in the hope that it holds the directory.
const FIRST_FETCH: u64 = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Directory {
    pub metric: String,
    /// Where its segment starts. From there to `start` there were no samples.
    pub claimed: Millis,
    /// The cells were built for `(start, end]`.
    pub start: Millis,
    pub end: Millis,
    pub lookback: Millis,
    /// Every label that a series has, but for the metric's name.
    pub names: Vec<String>,
    /// Those of them that all series have.
    pub universal: Vec<String>,
    /// What was asked for when it was built, granted or not.
    pub wishes: Vec<Wish>,
    pub sheets: Vec<SheetEntry>,
}

impl Directory {
    /// Whether building the segment again for this wish would change nothing.
    pub fn has_weighed(&self, wish: &Wish) -> bool {
        let is_met = |SheetEntry { shape, .. }: &SheetEntry| {
            shape.is_fine() == wish.is_fine && wish.is_met_by(shape, &self.names)
        };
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
    #[serde(default)]
    pub samples: u64,
    /// Samples that it stands in for, per byte, weighted by how likely it is to be asked for.
    pub worth: f64,
    /// Whether it would have been built without a wish.
    pub is_default: bool,
    /// From the directory's end.
    pub offset: u64,
    pub length: u32,
    pub checksum: u32,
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
        let checksum = crc_fast::crc32_iso_hdlc(&sheet);
        self.directory.sheets.push(SheetEntry { offset, length, checksum, ..entry });
        self.sheets.push(sheet);
    }

    /// Writes it to a new file, which nobody vouches for yet. A draft with no sheet needs none.
    pub fn write(&self, folder: &Arc<Path>, shelf: &Shelf) -> Result<Option<Segment>, DiskError> {
        if self.sheets.is_empty() {
            return Ok(None);
        }
        let file = FileName::new(self.directory.claimed, None);
        let path = file.within(folder);
        let directory = serde_json::to_vec(&self.directory)
            .map_err(|cause| DiskError::new("encode", &path, cause.into()))?;
        let header =
            [directory.len() as u32, crc_fast::crc32_iso_hdlc(&directory)].map(u32::to_le_bytes);
        let opening = [&MAGIC[..], header.as_flattened(), &directory].concat();
        let pieces = [&opening].into_iter().chain(&self.sheets).map(Vec::as_slice);
        shelf.write(&path, pieces, opening.len() as u64 + self.directory.sheet_bytes())?;
        Segment::open(folder, file, self.directory.end, shelf).map(Some)
    }
}

/// A file whose cells are right for `(start, end]`. There is one for each metric and day, so it is
/// kept small.
#[derive(Clone, Debug)]
pub(super) struct Segment {
    folder: Arc<Path>,
    pub id: u64,
    pub start: Millis,
    pub end: Millis,
    pub length: u64,
    pub mirror: Option<Arc<Mirror>>,
    /// Kept only once a query needs it, so that memory does not follow the history.
    contents: OnceLock<Arc<Contents>>,
}

#[derive(Debug)]
pub(super) struct Contents {
    pub directory: Directory,
    sheets_offset: u64,
    /// For each sheet, whether it is known not to need fetching.
    is_at_hand: Box<[AtomicBool]>,
}

impl Segment {
    pub fn open(
        folder: &Arc<Path>,
        file: FileName,
        end: Millis,
        shelf: &Shelf,
    ) -> Result<Self, DiskError> {
        let (FileName { start, id, object }, path) = (file, file.within(folder));
        let metadata = path.metadata().map_err(DiskError::of("open", &path))?;
        let object = shelf.bucket.as_ref().zip(object).map(|(bucket, id)| bucket.object(id));
        let mirror = object.map(|object| Arc::new(Mirror::new(object, &metadata, end)));
        let (folder, length) = (folder.clone(), metadata.len());
        Ok(Self { folder, id, start, end, length, mirror, contents: OnceLock::new() })
    }

    /// The same file, right only up to `end`.
    pub fn until(&self, end: Millis) -> Self {
        Self { end, ..self.clone() }
    }

    pub fn voucher(&self, shelf: &Shelf) -> Voucher {
        let seen = TimeRange::new(self.start - shelf.reach, self.end);
        Voucher { id: self.id, seen, bytes: self.length }
    }

    pub fn file_name(&self) -> FileName {
        let object = self.mirror.as_ref().map(|mirror| mirror.object.id());
        FileName { start: self.start, id: self.id, object }
    }

    pub fn path(&self) -> PathBuf {
        self.file_name().within(&self.folder)
    }

    fn is_hollow(&self) -> bool {
        self.mirror.as_ref().is_some_and(|mirror| !mirror.is_whole())
    }

    /// Fetches the directories that are in the bucket, side by side. Reading them finds any fault.
    pub fn fetch_directories(segments: &[Arc<Self>]) {
        let lacking = segments.iter().filter(|own| own.is_hollow() && own.contents.get().is_none());
        in_parallel(&Vec::from_iter(lacking), |segment| segment.cached_contents().map(drop)).ok();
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
        let is_header = |bytes: &[u8]| bytes.starts_with(&MAGIC);
        let header = self.read(0, HEADER_BYTES as u32, is_header, "it is not of this version")?;
        let [length, checksum] = bytemuck::pod_read_unaligned::<[u32; 2]>(&header[MAGIC.len()..]);
        let (length, checksum) = (u32::from_le(length), u32::from_le(checksum));
        let is_sound = |text: &[u8]| crc_fast::crc32_iso_hdlc(text) == checksum;
        let text =
            self.read(HEADER_BYTES as u64, length, is_sound, "its directory fails its checksum")?;
        let directory: Directory = serde_json::from_slice(&text)?;
        let is_in_chunk = self.end <= directory.end
            && self.start <= directory.start
            && Chunks::can_hold(self.start, directory.end)
            && directory.start.floor(FIRST_START) == directory.start;
        require(directory.claimed == self.start && is_in_chunk, "its name does not fit it")?;
        let is_known = |shape: &Shape| shape.measure.levels().contains(&shape.pane);
        require(directory.sheets.iter().all(|sheet| is_known(&sheet.shape)), "unknown panes")?;
        let is_at_hand = directory.sheets.iter().map(|_| AtomicBool::new(false)).collect();
        let sheets_offset = HEADER_BYTES as u64 + u64::from(length);
        Ok(Arc::new(Contents { directory, sheets_offset, is_at_hand }))
    }

    pub fn sheet_bytes(
        &self,
        contents: &Contents,
        entry: &SheetEntry,
    ) -> Result<Vec<u8>, Unusable> {
        let is_sound = |bytes: &[u8]| crc_fast::crc32_iso_hdlc(bytes) == entry.checksum;
        let offset = contents.sheets_offset.saturating_add(entry.offset);
        self.read(offset, entry.length, is_sound, "a sheet fails its checksum")
    }

    fn read(
        &self,
        offset: u64,
        length: u32,
        is_sound: impl Fn(&[u8]) -> bool,
        fault: &'static str,
    ) -> Result<Vec<u8>, Unusable> {
        let end = offset.saturating_add(length.into());
        require(end <= self.length, "it ends too early")?;
        let mut bytes = vec![0; length as usize];
        File::open(self.path())?.read_exact_at(&mut bytes, offset)?;
        if is_sound(&bytes) {
            return Ok(bytes);
        }
        let mirror = self.mirror.as_ref().ok_or(Unusable::Damaged(fault))?;
        let mut bytes = mirror.object.read(offset..end.max(FIRST_FETCH.min(self.length)))?;
        require(is_sound(&bytes[..length as usize]), fault)?;
        // Without room it is fetched again next time.
        mirror.keep(&File::options().write(true).open(self.path())?, offset, &bytes).ok();
        bytes.truncate(length as usize);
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

    /// Of the first pane that steps may end in.
    pub fn start(&self) -> Millis {
        self.contents.directory.start
    }

    /// The end of the last pane that is still right.
    pub fn end(&self) -> Millis {
        self.segment.end.floor(self.shape().pane)
    }

    /// Fetches the sheets that are in the bucket, side by side. Reading them finds any fault.
    pub fn fetch_all<'a>(sheets: impl Iterator<Item = &'a Self>) {
        let is_lacking = |own: &&Self| {
            own.segment.is_hollow() && !own.contents.is_at_hand[own.index].load(Relaxed)
        };
        in_parallel(&Vec::from_iter(sheets.filter(is_lacking)), |sheet| sheet.bytes().map(drop))
            .ok();
    }

    fn bytes(&self) -> Result<Vec<u8>, Unusable> {
        let bytes = self.segment.sheet_bytes(&self.contents, self.entry())?;
        self.contents.is_at_hand[self.index].store(true, Relaxed);
        self.segment.mirror.iter().for_each(|mirror| mirror.touch());
        Ok(bytes)
    }

    pub fn read(&self) -> Result<Sheet, Unusable> {
        let (sheet, shape) = (Sheet::decode(Bytes::from(self.bytes()?))?, self.shape());
        let fits = |CellLabel { values, codes }: &CellLabel| {
            codes.len() == sheet.cells.len()
                && codes.iter().all(|&code| (code as usize) < values.len())
        };
        let has_labels = sheet.labels.len() == shape.labels.len() && sheet.labels.iter().all(fits);
        require(has_labels, "a cell has other labels than its sheet")?;
        Ok(sheet)
    }
}
