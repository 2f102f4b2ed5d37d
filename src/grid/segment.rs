//! One metric's grids for one chunk of time, in one file. `docs/accuracy.md` has the format.
//!
//! Nothing here is synced when it is written: a torn file fails its checksums and is rebuilt.
//! Only taking a claim back, by renaming or removing a file, has to survive a power cut.
//! Once a bucket has the file, whatever fails its checksum is fetched.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::chunk::{Chunks, FIRST_START};
use super::shape::{Family, Panes, Shape, Wish};
use super::sheet::{CellLabel, Sheet, Unusable, require};
use crate::bucket::{Bucket, Mirror, Object, ObjectId, in_parallel};
use crate::model::{BUCKET_LABEL, Millis};

/// Ends in the format's version. A file with another is rebuilt, like a damaged one.
const MAGIC: [u8; 8] = *b"PGRIDS\x00\x02";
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
        let checksum = crc32fast::hash(&sheet);
        self.directory.sheets.push(SheetEntry { offset, length, checksum, ..entry });
        self.sheets.push(sheet);
    }

    /// Writes it under a name that claims nothing. A draft with no sheet needs no file.
    pub fn write(
        &self,
        folder: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Option<tempfile::NamedTempFile>> {
        if self.sheets.is_empty() {
            return Ok(None);
        }
        let directory = serde_json::to_vec(&self.directory)?;
        let header = [directory.len() as u32, crc32fast::hash(&directory)].map(u32::to_le_bytes);
        let mut file = tempfile::NamedTempFile::new_in(folder()?)?;
        file.write_all(&[&MAGIC[..], header.as_flattened(), &directory].concat())?;
        self.sheets.iter().try_for_each(|sheet| file.write_all(sheet))?;
        Ok(Some(file))
    }
}

/// What a file's name says: that its cells are right for `(start, end]`, and where its copy is.
pub(super) struct Claim {
    pub start: Millis,
    pub end: Millis,
    pub object: Option<ObjectId>,
}

impl Claim {
    fn of(path: &Path) -> Option<Self> {
        let mut fields = path.file_name()?.to_str()?.strip_suffix(".grid")?.splitn(3, '_');
        let mut time = || fields.next()?.parse().ok().map(Millis);
        let (start, end) = (time()?, time()?);
        let object = fields.next().map(str::parse).transpose().ok()?;
        Chunks::can_hold(start, end).then_some(Self { start, end, object })
    }

    pub fn path(&self, folder: &Path) -> PathBuf {
        let object = self.object.map(|object| format!("_{object}")).unwrap_or_default();
        folder.join(format!("{}_{}{object}.grid", self.start.0, self.end.0))
    }
}

/// A file whose name makes a [`Claim`]. There is one for each metric and day, so it is kept small.
#[derive(Debug)]
pub(super) struct Segment {
    folder: Arc<Path>,
    pub start: Millis,
    pub end: Millis,
    pub length: u64,
    pub mirror: Option<Box<Mirror>>,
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
    /// The segment that a file in `folder` speaks of, if it is one.
    pub fn at(folder: &Arc<Path>, file: &Path, bucket: Option<&Arc<Bucket>>) -> Option<Self> {
        let Claim { start, end, object } = Claim::of(file)?;
        let object = match object {
            Some(id) => Some(bucket?.object(id)),
            None => None,
        };
        Self::new(folder, (start, end), object).ok()
    }

    fn new(
        folder: &Arc<Path>,
        (start, end): (Millis, Millis),
        object: Option<Object>,
    ) -> io::Result<Self> {
        let claim = Claim { start, end, object: object.as_ref().map(Object::id) };
        let (file, folder) = (claim.path(folder).metadata()?, folder.clone());
        let mirror = object.map(|object| Box::new(Mirror::new(object, &file, end)));
        Ok(Self { folder, start, end, length: file.len(), mirror, contents: OnceLock::new() })
    }

    /// Moves a file to the name in `folder` that makes this claim.
    pub fn claim(
        folder: &Arc<Path>,
        file: &Path,
        (start, end): (Millis, Millis),
        object: Option<Object>,
    ) -> io::Result<Self> {
        let claim = Claim { start, end, object: object.as_ref().map(Object::id) };
        fs::rename(file, claim.path(folder))?;
        Self::new(folder, (start, end), object)
    }

    /// Its file, under a claim that ends at `end` and has this copy.
    pub fn reclaim(&self, end: Millis, object: Option<Object>) -> io::Result<Self> {
        Self::claim(&self.folder, &self.path(), (self.start, end), object)
    }

    pub fn path(&self) -> PathBuf {
        let object = self.mirror.as_ref().map(|mirror| mirror.object.id());
        Claim { start: self.start, end: self.end, object }.path(&self.folder)
    }

    /// Puts a file at `path` that is all hole.
    pub fn create_hollow(path: &Path, length: u64) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.as_file().set_len(length)?;
        Ok(file.persist(path).map(drop)?)
    }

    pub fn object(&self) -> Option<Object> {
        self.mirror.as_ref().map(|mirror| mirror.object.clone())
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
        let is_sound = |text: &[u8]| crc32fast::hash(text) == checksum;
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
        let is_sound = |bytes: &[u8]| crc32fast::hash(bytes) == entry.checksum;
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
        let labels = if shape.measure.family() == Family::Items { 0 } else { shape.labels.len() };
        let fits = |CellLabel { values, codes }: &CellLabel| {
            codes.len() == sheet.cells.len()
                && codes.iter().all(|&code| (code as usize) < values.len())
        };
        let has_labels = sheet.labels.len() == labels && sheet.labels.iter().all(fits);
        require(has_labels, "a cell has other labels than its sheet")?;
        Ok(sheet)
    }
}
