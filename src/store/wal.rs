//! The write-ahead log: one file for each head, and in it one frame for each sync.
//!
//! A frame is written only once the one before is durable. So a crash can tear only the last, and
//! a bad frame that is followed by a good one is damage.

use std::borrow::Cow;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};

use super::folder::format::{self, HEADER_BYTES, Magic};
use super::folder::{Draft, FileName, Folder, OpenFile};
use super::{Damage, DiskError, OpenError};

pub const MAGIC: Magic = *b"PGRDWLOG";

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct FrameHeader {
    length: u64,
    checksum: u32,
    /// Covers the frame's offset too, so that no label's text can pass for a frame.
    own_checksum: u32,
}

const FRAME_HEADER_BYTES: usize = size_of::<FrameHeader>();

impl FrameHeader {
    fn new(offset: u64, length: u64, checksum: u32) -> Self {
        let own_checksum =
            crc_fast::crc32_iso_hdlc(bytemuck::bytes_of(&[offset, length, checksum.into()]));
        Self { length, checksum, own_checksum }
    }
}

/// A frame that is being put together.
pub struct Frame(Vec<u8>);

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; FRAME_HEADER_BYTES])
    }
}

impl Frame {
    /// Empties the frame, and gives back what one huge request made it take.
    pub fn clear(&mut self) {
        self.0.truncate(FRAME_HEADER_BYTES);
        self.0.shrink_to(4 << 20);
    }

    /// To be appended to.
    pub fn payload(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    fn seal(&mut self, offset: u64) -> &[u8] {
        let header = self.header_after(&[], offset);
        self.0[..FRAME_HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
        &self.0
    }

    /// The header for a payload that starts with `opening`.
    fn header_after(&self, opening: &[Cow<'_, [u8]>], offset: u64) -> FrameHeader {
        let (mut length, mut checksum) =
            (0, crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32IsoHdlc));
        for piece in self.pieces_after(opening) {
            length += piece.len() as u64;
            checksum.update(piece);
        }
        FrameHeader::new(offset, length, checksum.finalize() as u32)
    }

    fn pieces_after<'a>(&'a self, opening: &'a [Cow<'_, [u8]>]) -> impl Iterator<Item = &'a [u8]> {
        opening.iter().map(|piece| &**piece).chain([&self.0[FRAME_HEADER_BYTES..]])
    }
}

/// The writing end of a WAL file, which is created with its first frame.
pub struct Wal {
    folder: Folder,
    number: u64,
    file: Option<OpenFile>,
    /// Where the last good frame ends.
    length: u64,
    /// Whether there may be bytes past that, or bytes before it that are not durable.
    unsettled: bool,
}

impl Wal {
    pub fn new(folder: &Folder, number: u64) -> Self {
        Self { folder: folder.clone(), number, file: None, length: 0, unsettled: false }
    }

    /// Goes on with a file whose good frames end at `length`.
    pub fn resume(folder: &Folder, number: u64, length: u64) -> Result<Self, DiskError> {
        let file = Some(folder.disk.open(&folder.file(FileName::Wal(number)))?);
        let mut wal = Self { file, length, unsettled: true, ..Self::new(folder, number) };
        wal.settle()?;
        Ok(wal)
    }

    pub fn bytes(&self) -> u64 {
        self.length
    }

    pub fn exists(&self) -> bool {
        self.file.is_some()
    }

    /// Returns once the frame is durable. After an error, the log is as if it had not been called.
    /// A file's first frame starts with `opening`, which may be too large to copy.
    pub fn append<'a>(
        &mut self,
        frame: &mut Frame,
        opening: impl FnOnce() -> Vec<Cow<'a, [u8]>>,
    ) -> Result<(), DiskError> {
        self.settle()?;
        self.unsettled = true;
        let Some(file) = &self.file else { return self.create(&opening(), frame) };
        let bytes = frame.seal(self.length);
        let written = file.write_at(bytes, self.length).and_then(|()| file.sync());
        if written.is_ok() {
            (self.length, self.unsettled) = (self.length + bytes.len() as u64, false);
        }
        written
    }

    fn create(&mut self, opening: &[Cow<'_, [u8]>], frame: &Frame) -> Result<(), DiskError> {
        let path = self.folder.file(FileName::Wal(self.number));
        let header = frame.header_after(opening, HEADER_BYTES as u64);
        let mut draft = self.folder.disk.draft(&path)?;
        draft.append(&[&format::header(MAGIC), bytemuck::bytes_of(&header)].concat())?;
        frame.pieces_after(opening).try_for_each(|piece| draft.append(piece))?;
        draft.publish()?;
        self.file = Some(self.folder.disk.open(&path)?);
        (self.length, self.unsettled) =
            ((HEADER_BYTES + FRAME_HEADER_BYTES) as u64 + header.length, false);
        Ok(())
    }

    /// Undoes what a failed append has left. A sync that failed is never simply tried again, as
    /// the kernel has by then dropped the pages that it could not write.
    pub fn settle(&mut self) -> Result<(), DiskError> {
        if !self.unsettled {
            return Ok(());
        }
        let Folder { disk, path, .. } = &self.folder;
        match &self.file {
            Some(file) => file.truncate(self.length).and_then(|()| file.sync())?,
            None => match disk.remove(&self.folder.file(FileName::Wal(self.number))) {
                Err(error) if !error.is_not_found() => return Err(error),
                _ => disk.sync_folder(path)?,
            },
        }
        self.unsettled = false;
        Ok(())
    }
}

/// The reading end of a WAL file. It sees the file as long as it was when it was opened.
pub struct WalReader {
    pub path: PathBuf,
    file: File,
    length: u64,
    /// Where the next frame starts; zero before the header has been read.
    offset: u64,
    /// Whether it is the newest file, the only one whose tail can be torn.
    newest: bool,
    payload: Vec<u8>,
}

impl WalReader {
    pub fn open(path: &Path, newest: bool) -> Result<Self, DiskError> {
        let file = File::open(path).map_err(DiskError::of("open", path))?;
        let length = file.metadata().map_err(DiskError::of("read", path))?.len();
        Ok(Self { path: path.to_owned(), file, length, offset: 0, newest, payload: Vec::new() })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Where the frames that have been read end.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether the bytes are there: a running server cuts off what it failed to write.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<bool, DiskError> {
        match self.file.read_exact_at(buffer, offset) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => Ok(false),
            Err(cause) => Err(DiskError::new("read", &self.path, cause)),
        }
    }

    /// The next frame's offset and payload; none at the end or at a torn tail. After
    /// [`OpenError::Damaged`], the next call goes on with the next good frame.
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>, OpenError> {
        if self.offset == 0 {
            let mut header = [0; HEADER_BYTES];
            self.read_at(&mut header, 0)?;
            self.offset = HEADER_BYTES as u64;
            format::check_header(&self.path, &header, MAGIC)?;
        }
        let start = self.offset;
        if start >= self.length {
            return Ok(None);
        }
        if self.load_frame(start)? {
            self.offset += (FRAME_HEADER_BYTES + self.payload.len()) as u64;
            return Ok(Some((start, &self.payload)));
        }
        self.offset = match self.find_frame(start + 1)? {
            Some(next) => next,
            // The first frame is durable before the file has its name.
            None if self.newest && start > HEADER_BYTES as u64 => return Ok(None),
            None => self.length,
        };
        Err(Damage::new(&self.path, start, Damage::CHECKSUM).into())
    }

    /// The payload that [`next`](Self::next) has just given.
    pub fn take_payload(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.payload)
    }

    /// Copies the good frames, and fails at damage.
    pub fn copy(mut self, mut draft: Draft) -> Result<(), OpenError> {
        draft.append(&format::header(MAGIC))?;
        let mut frame = Frame::default();
        while let Some((offset, payload)) = self.next()? {
            frame.clear();
            frame.payload().extend_from_slice(payload);
            draft.append(frame.seal(offset))?;
        }
        Ok(draft.publish()?)
    }

    fn header_at(&self, offset: u64, bytes: &[u8]) -> Option<FrameHeader> {
        let header: FrameHeader = bytemuck::pod_read_unaligned(bytes);
        let room = self.length.checked_sub(offset + FRAME_HEADER_BYTES as u64)?;
        let fits = (1..=room).contains(&header.length);
        (fits && header == FrameHeader::new(offset, header.length, header.checksum))
            .then_some(header)
    }

    /// Whether there is a good frame at `offset`.
    fn load_frame(&mut self, offset: u64) -> Result<bool, DiskError> {
        let mut bytes = [0; FRAME_HEADER_BYTES];
        self.read_at(&mut bytes, offset)?;
        let Some(header) = self.header_at(offset, &bytes) else { return Ok(false) };
        let mut payload = std::mem::take(&mut self.payload);
        payload.resize(header.length as usize, 0);
        let whole = self.read_at(&mut payload, offset + FRAME_HEADER_BYTES as u64)?;
        self.payload = payload;
        Ok(whole && crc_fast::crc32_iso_hdlc(&self.payload) == header.checksum)
    }

    /// The offset of the first good frame header from `from` on. Even if that frame is torn, the
    /// ones before it were durable when it was written.
    fn find_frame(&self, from: u64) -> Result<Option<u64>, DiskError> {
        const STRIDE: usize = 1 << 16;
        let mut window = Vec::new();
        for start in (from..self.length).step_by(STRIDE) {
            window.resize((STRIDE + FRAME_HEADER_BYTES).min((self.length - start) as usize), 0);
            if !self.read_at(&mut window, start)? {
                break;
            }
            let mut places = window.windows(FRAME_HEADER_BYTES).zip(start..);
            if let Some((_, at)) = places.find(|&(bytes, at)| self.header_at(at, bytes).is_some()) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}
