//! A folder or a bucket's prefix that holds backups.
//!
//! Files are stored in pieces that are named by their digest, so each is stored once. A backup is
//! an index of pieces, and exists once that has been written.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::BackupError;
use crate::bucket::Bucket;
use crate::bucket::packed::{pack, unpack};
use crate::model::Millis;
use crate::store::DiskError;
use crate::store::folder::{FileName, Folder, Manifest};

pub(super) const FORMAT: u32 = 1;
const INDEXES: &str = "backups";
const PIECES: &str = "pieces";

pub struct Archive(Place);

enum Place {
    Folder(Folder),
    Bucket(Arc<Bucket>),
}

/// A backup, as a listing shows it.
pub struct Listed {
    pub number: u64,
    pub made: Millis,
    /// Of the data folder that it gives.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    pub format: u32,
    pub made: Millis,
    pub manifest: Manifest,
    pub blocks: BTreeMap<u64, SavedBlock>,
    pub wal: BTreeMap<u64, Vec<Piece>>,
    /// By name, the number and the pieces of each one's file.
    pub ledgers: BTreeMap<String, (u64, Vec<Piece>)>,
    pub metadata: Vec<Piece>,
    pub side_files: Vec<Piece>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedBlock {
    /// The digest of its checksums and footer, by which it is known without being read.
    pub identity: Digest,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Piece {
    pub digest: Digest,
    pub bytes: u64,
}

/// The first half of a SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Digest(u64, u64);

/// What an archive holds.
pub(super) struct Holdings {
    /// Of the backups, rising.
    pub numbers: Vec<u64>,
    /// The size of each file among the pieces, by its path.
    pieces: BTreeMap<String, u64>,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
        let words = digest.as_ref().as_chunks().0;
        Self(u64::from_be_bytes(words[0]), u64::from_be_bytes(words[1]))
    }
}

impl Piece {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), bytes: bytes.len() as u64 }
    }

    fn path(self) -> String {
        format!("{PIECES}/{:016x}{:016x}", self.digest.0, self.digest.1)
    }
}

impl Index {
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let blocks = self.blocks.values().map(|block| &block.pieces);
        let logs = self.wal.values().chain(self.ledgers.values().map(|(_, pieces)| pieces));
        blocks.chain(logs).chain([&self.metadata, &self.side_files]).flatten().copied()
    }

    pub fn bytes(&self) -> u64 {
        self.pieces().fold(0, |sum, piece| sum.saturating_add(piece.bytes))
    }
}

impl Holdings {
    pub fn has(&self, piece: Piece) -> bool {
        self.pieces.get(&piece.path()) == Some(&piece.bytes)
    }
}

/// Whether the path is that of a piece, whole or unfinished. Nothing else is ever deleted.
fn is_piece(path: &str) -> bool {
    let name = path.strip_prefix(PIECES).and_then(|rest| rest.strip_prefix('/')).unwrap_or("");
    let digits = name.trim_end_matches(".tmp");
    digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())
}

fn index_path(number: u64) -> String {
    format!("{INDEXES}/{number}")
}

impl Archive {
    pub fn folder(path: &Path) -> Self {
        Self(Place::Folder(Folder::at(path)))
    }

    pub fn bucket(bucket: Arc<Bucket>) -> Self {
        Self(Place::Bucket(bucket))
    }

    /// The backups, the oldest first.
    pub fn list(&self) -> Result<Vec<Listed>, BackupError> {
        let listed = |&number: &u64| {
            let index = self.index(number)?;
            Ok(Listed { number, made: index.made, bytes: index.bytes() })
        };
        self.numbers()?.iter().map(listed).collect()
    }

    /// Deletes all backups but the newest, and the pieces that those do not need. Says how many
    /// backups went.
    pub fn keep_newest(&self, count: NonZero<usize>) -> Result<usize, BackupError> {
        let Holdings { numbers, mut pieces } = self.holdings()?;
        let (old, kept) = numbers.split_at(numbers.len().saturating_sub(count.get()));
        for &number in kept {
            let needed = HashSet::<_>::from_iter(self.index(number)?.pieces().map(Piece::path));
            pieces.retain(|path, _| !needed.contains(path));
        }
        self.delete(old.iter().map(|&number| index_path(number)))?;
        self.delete(pieces.into_keys())?;
        Ok(old.len())
    }

    /// Itself, if it is a data folder, as a snapshot is.
    pub(super) fn as_data_folder(&self) -> Option<&Folder> {
        let Place::Folder(folder) = &self.0 else { return None };
        folder.file(FileName::Manifest).exists().then_some(folder)
    }

    /// The numbers of the backups, of which there must be some.
    pub(super) fn numbers(&self) -> Result<Vec<u64>, BackupError> {
        let numbers = self.any_numbers()?;
        if numbers.is_empty() { Err(BackupError::Empty(self.to_string())) } else { Ok(numbers) }
    }

    fn any_numbers(&self) -> Result<Vec<u64>, BackupError> {
        let number = |path: &str| path.strip_prefix(INDEXES)?.strip_prefix('/')?.parse().ok();
        let mut numbers =
            Vec::from_iter(self.entries(INDEXES)?.iter().filter_map(|(path, _)| number(path)));
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Fails if the place is in use for something else.
    pub(super) fn holdings(&self) -> Result<Holdings, BackupError> {
        let listed = self.any_numbers().and_then(|numbers| Ok((numbers, self.entries(PIECES)?)));
        let (numbers, pieces) = match listed {
            Err(BackupError::Bucket(error)) if error.is_no_bucket() => Default::default(),
            Ok((numbers, _)) if numbers.is_empty() && self.has_strangers()? => {
                return Err(BackupError::Foreign(self.to_string()));
            }
            listed => listed?,
        };
        let pieces = pieces.into_iter().filter(|(path, _)| is_piece(path)).collect();
        Ok(Holdings { numbers, pieces })
    }

    fn has_strangers(&self) -> Result<bool, BackupError> {
        let is_own = |path: &str| matches!(path.split('/').next(), Some(INDEXES | PIECES));
        Ok(!self.entries("")?.iter().all(|(path, _)| is_own(path)))
    }

    pub(super) fn index(&self, number: u64) -> Result<Index, BackupError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = index_path(number);
        let bytes = self.get(&path)?;
        if unpack::<Versioned>(&bytes).is_some_and(|index| index.format > FORMAT) {
            return Err(BackupError::NewerFormat(self.name(&path)));
        }
        unpack(&bytes).ok_or_else(|| BackupError::Damaged(self.name(&path)))
    }

    /// Makes it a backup, unless its pieces have been deleted by now.
    pub(super) fn add_index(&self, index: &Index) -> Result<u64, BackupError> {
        let number = self.any_numbers()?.last().map_or(1, |last| last.saturating_add(1));
        let path = index_path(number);
        self.put(&path, pack(index).map_err(DiskError::of("encode", Path::new(&path)))?)?;
        let holdings = self.holdings()?;
        if !index.pieces().all(|piece| holdings.has(piece)) {
            self.delete([path])?;
            return Err(BackupError::Undermined(self.to_string()));
        }
        Ok(number)
    }

    pub(super) fn add_piece(&self, piece: Piece, bytes: Vec<u8>) -> Result<(), BackupError> {
        self.put(&piece.path(), bytes)
    }

    pub(super) fn piece(&self, piece: Piece) -> Result<Bytes, BackupError> {
        let bytes = Some(self.get(&piece.path())?).filter(|bytes| Piece::of(bytes) == piece);
        bytes.ok_or_else(|| BackupError::Damaged(self.name(&piece.path())))
    }

    fn name(&self, path: &str) -> String {
        format!("{}/{path}", self.to_string().trim_end_matches('/'))
    }

    /// The path and size of what lies under `within`.
    fn entries(&self, within: &str) -> Result<Vec<(String, u64)>, BackupError> {
        match &self.0 {
            Place::Bucket(bucket) => Ok(bucket.list(within)?),
            Place::Folder(root) => {
                let folder = Folder::at(&root.path.join(within));
                let entry = |name: FileName| {
                    let path = Path::new(within).join(name.to_string());
                    Some((path.to_str()?.into(), fs::metadata(folder.file(name)).ok()?.len()))
                };
                Ok(folder.list()?.into_iter().filter_map(entry).collect())
            }
        }
    }

    fn get(&self, path: &str) -> Result<Bytes, BackupError> {
        match &self.0 {
            Place::Bucket(bucket) => Ok(bucket.get(path)?),
            Place::Folder(root) => {
                let path = root.path.join(path);
                Ok(fs::read(&path).map_err(DiskError::of("read", &path))?.into())
            }
        }
    }

    fn put(&self, path: &str, bytes: Vec<u8>) -> Result<(), BackupError> {
        match &self.0 {
            Place::Bucket(bucket) => Ok(bucket.put(path, bytes.into())?),
            Place::Folder(root) => {
                let path = root.path.join(path);
                root.disk.create_folder(path.parent().unwrap_or(&root.path))?;
                Ok(root.disk.replace(&path, &bytes)?)
            }
        }
    }

    fn delete(&self, paths: impl IntoIterator<Item = String>) -> Result<(), BackupError> {
        match &self.0 {
            Place::Bucket(bucket) => Ok(bucket.delete(&Vec::from_iter(paths))?),
            Place::Folder(root) => paths
                .into_iter()
                .try_for_each(|path| Ok(root.disk.remove(&root.path.join(path))?)),
        }
    }
}

impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Folder(folder) => folder.path.display().fmt(f),
            Place::Bucket(bucket) => f.write_str(&bucket.options.url),
        }
    }
}
