//! Adds a backup to an archive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::archive::{Digest, FORMAT, Holdings, Index, Piece, SavedBlock};
use super::pinned::{PinnedLog, at_one_moment, pin_ledgers};
use super::{Archive, BackupError, Pinned, SideFiles};
use crate::bucket::{Bucket, BucketError, ObjectId, PARALLEL_PARTS, PART_BYTES, in_order};
use crate::model::Millis;
use crate::store::DiskError;
use crate::store::block::BlockFile;
use crate::store::folder::{FileName, Folder, Manifest};
use crate::store::metadata::MetadataTable;

/// A backup that has been made.
#[derive(Clone, Copy, Debug)]
pub struct Saved {
    pub number: u64,
    /// Of the data folder that it gives.
    pub bytes: u64,
    /// Those that the archive did not have yet.
    pub copied_bytes: u64,
}

/// Adds all that `folder` has acknowledged so far to an archive, which may be new. A server may be
/// writing to `folder` meanwhile. Blocks that it has dropped are read from its `bucket`. Every
/// checksum of what is copied is verified on the way.
pub fn backup(
    folder: &Path,
    bucket: Option<&Arc<Bucket>>,
    archive: &Archive,
) -> Result<Saved, BackupError> {
    let (folder, holdings) = (Folder::at(folder), archive.holdings()?);
    let mut saver = Saver {
        folder: &folder,
        bucket,
        archive,
        holdings,
        added: Mutex::default(),
        blocks: HashMap::new(),
        last: None,
    };
    saver.recall_last_backup()?;
    let blocks = || Manifest::read(&folder).map(|manifest| manifest.map(|own| own.blocks));
    let index = loop {
        let before = blocks()?;
        match saver.save() {
            // The server has merged a block away, and has deleted its object.
            Err(BackupError::Bucket(BucketError::Missing(_))) if blocks()? != before => {}
            saved => break saved?,
        }
    };
    let copied_bytes = saver.added.lock().iter().map(|piece| piece.bytes).sum();
    Ok(Saved { number: archive.add_index(&index)?, bytes: index.bytes(), copied_bytes })
}

struct Saver<'a> {
    folder: &'a Folder,
    bucket: Option<&'a Arc<Bucket>>,
    archive: &'a Archive,
    holdings: Holdings,
    added: Mutex<HashSet<Piece>>,
    /// The blocks that the archive is known to have, by their identity.
    blocks: HashMap<Digest, Vec<Piece>>,
    last: Option<Index>,
}

impl Saver<'_> {
    fn recall_last_backup(&mut self) -> Result<(), BackupError> {
        let last = match self.holdings.numbers.last().map(|&number| self.archive.index(number)) {
            // Without it, finding what is new only takes longer.
            None | Some(Err(BackupError::Damaged(_))) => return Ok(()),
            Some(last) => last?,
        };
        let is_whole = |own: &&SavedBlock| own.pieces.iter().all(|&piece| self.holdings.has(piece));
        let whole = last.blocks.values().filter(is_whole);
        self.blocks = whole.map(|own| (own.identity, own.pieces.clone())).collect();
        self.last = Some(last);
        Ok(())
    }

    fn save(&mut self) -> Result<Index, BackupError> {
        let (folder, made) = (self.folder, Millis::now());
        let (uploaded, manifest, blocks, wal) = at_one_moment(folder, |uploaded| {
            // A copy stands alone. And so the blocks' holes are left as they are.
            let pinned = Pinned::with(folder, Manifest { tenure: None, ..uploaded.clone() })?;
            pinned.check_wal_numbers(folder)?;
            let wal = pinned.wal.into_iter().map(PinnedLog::of).collect::<Result<Vec<_>, _>>()?;
            Ok((uploaded, pinned.manifest, pinned.blocks, wal))
        })?;
        let ledgers = pin_ledgers(folder)?;
        let mut index = Index {
            format: FORMAT,
            made,
            manifest,
            blocks: BTreeMap::new(),
            wal: BTreeMap::new(),
            ledgers: BTreeMap::new(),
            side_files: self.save_bytes(&SideFiles::pack(folder)?)?,
            metadata: self.save_metadata()?,
        };
        let last = self.last.as_ref();
        for log in wal {
            let earlier = last.and_then(|last| last.wal.get(&log.number));
            index.wal.insert(log.number, self.save_log(log, earlier)?);
        }
        for (name, log) in ledgers {
            let earlier = last.and_then(|last| last.ledgers.get(&name)).map(|(_, pieces)| pieces);
            index.ledgers.insert(name, (log.number, self.save_log(log, earlier)?));
        }
        for block in blocks {
            let number = block.entry.number;
            index.blocks.insert(number, self.save_block(block.file()?, uploaded.object(number))?);
        }
        Ok(index)
    }

    fn save_metadata(&self) -> Result<Vec<Piece>, BackupError> {
        let path = self.folder.file(FileName::Metadata);
        if !path.exists() {
            return Ok(Vec::new());
        }
        MetadataTable::read(self.folder)?;
        self.save_bytes(&fs::read(&path).map_err(DiskError::of("read", &path))?)
    }

    /// Saves the good frames. So far as the `earlier` pieces of the file still match, they stay.
    fn save_log(
        &self,
        PinnedLog { mut reader, file, .. }: PinnedLog,
        earlier: Option<&Vec<Piece>>,
    ) -> Result<Vec<Piece>, BackupError> {
        while reader.next()?.is_some() {}
        let (path, length) = (&reader.path, reader.offset());
        let read = |range: Range<u64>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map_err(DiskError::of("read", path))?;
            Ok(bytes)
        };
        let (mut pieces, mut start) = (Vec::new(), 0);
        for &piece in earlier.into_iter().flatten() {
            let may_match = self.holdings.has(piece) && piece.bytes <= length - start;
            if !may_match || Piece::of(&read(start..start + piece.bytes)?) != piece {
                break;
            }
            pieces.push(piece);
            start += piece.bytes;
        }
        pieces.extend(self.save_range(start..length, read)?);
        Ok(pieces)
    }

    fn save_block(
        &mut self,
        file: &BlockFile,
        object: Option<ObjectId>,
    ) -> Result<SavedBlock, BackupError> {
        let identity = Digest::of(file.read_again(file.index_range().end..file.size()));
        let pieces = match self.blocks.get(&identity) {
            Some(known) => known.clone(),
            None => {
                self.save_range(0..file.size(), |range| self.read_block(file, object, range))?
            }
        };
        file.verify()?;
        self.blocks.insert(identity, pieces.clone());
        Ok(SavedBlock { identity, pieces })
    }

    fn read_block(
        &self,
        file: &BlockFile,
        object: Option<ObjectId>,
        range: Range<u64>,
    ) -> Result<Vec<u8>, BackupError> {
        // The checksums and the footer are never dropped.
        let body_end = file.index_range().end;
        let body = range.start.min(body_end)..range.end.min(body_end);
        let mut bytes = match object.filter(|_| !file.has(body.clone())) {
            None => file.read(body.clone())?.to_vec(),
            Some(id) => {
                let object = self.bucket.ok_or(BucketError::NotConfigured)?.object(id);
                let fetched = Some(object.read(body.clone())?);
                fetched.filter(|bytes| file.accepts(body.start, bytes)).ok_or(object.damaged())?
            }
        };
        bytes.extend_from_slice(file.read_again(range.start.max(body.end)..range.end));
        Ok(bytes)
    }

    fn save_bytes(&self, bytes: &[u8]) -> Result<Vec<Piece>, BackupError> {
        let read = |range: Range<u64>| Ok(bytes[range.start as usize..range.end as usize].to_vec());
        self.save_range(0..bytes.len() as u64, read)
    }

    fn save_range(
        &self,
        range: Range<u64>,
        read: impl Fn(Range<u64>) -> Result<Vec<u8>, BackupError> + Sync,
    ) -> Result<Vec<Piece>, BackupError> {
        let save = |&start: &u64| {
            let bytes = read(start..range.end.min(start + PART_BYTES as u64))?;
            let piece = Piece::of(&bytes);
            if !self.holdings.has(piece) && self.added.lock().insert(piece) {
                self.archive.add_piece(piece, bytes)?;
            }
            Ok::<_, BackupError>(piece)
        };
        let mut pieces = Vec::new();
        in_order(range.clone().step_by(PART_BYTES), PARALLEL_PARTS, save, |piece| {
            pieces.push(piece);
            Ok(())
        })?;
        Ok(pieces)
    }
}
