//! Makes a data folder of a backup.

use std::path::Path;

use super::archive::{Index, Piece};
use super::copy::{copy, fill};
use super::pinned::ledger_folder;
use super::{Archive, BackupError, Copied, SideFiles, is_plain_name};
use crate::bucket::{PARALLEL_PARTS, in_order};
use crate::store::folder::{FileName, Folder};

/// Verifies the backup with this number, or the newest, and writes it to `folder`, which must be
/// new or empty. A snapshot may stand in for the archive.
pub fn restore(
    archive: &Archive,
    number: Option<u64>,
    folder: &Path,
) -> Result<Copied, BackupError> {
    let target = Folder::at(folder);
    if let (Some(snapshot), None) = (archive.as_data_folder(), number) {
        return Ok(fill(&target, || copy(snapshot, &target, false))?);
    }
    let numbers = archive.numbers()?;
    let number = number.or(numbers.last().copied()).unwrap_or_default();
    if !numbers.contains(&number) {
        return Err(BackupError::Unknown { archive: archive.to_string(), number });
    }
    let index = archive.index(number)?;
    fill(&target, || write_files(archive, &index, &target))
}

fn write_files(archive: &Archive, index: &Index, target: &Folder) -> Result<(), BackupError> {
    let read = |piece: &&Piece| archive.piece(**piece);
    let write = |folder: &Folder, name, pieces: &[Piece]| {
        let mut draft = folder.disk.draft(&folder.file(name))?;
        in_order(pieces, PARALLEL_PARTS, read, |bytes| Ok(draft.append(&bytes)?))?;
        Ok::<_, BackupError>(draft.publish()?)
    };
    let damaged = || BackupError::Damaged(format!("this backup in {archive}"));
    for (&number, block) in &index.blocks {
        write(target, FileName::Block(number), &block.pieces)?;
    }
    for (&number, pieces) in &index.wal {
        write(target, FileName::Wal(number), pieces)?;
    }
    for (name, (number, pieces)) in &index.ledgers {
        let folder =
            is_plain_name(name).then(|| ledger_folder(target, name)).ok_or_else(damaged)?;
        folder.disk.create_folder(&folder.path)?;
        write(&folder, FileName::Wal(*number), pieces)?;
    }
    if !index.metadata.is_empty() {
        write(target, FileName::Metadata, &index.metadata)?;
    }
    let packed =
        index.side_files.iter().map(|piece| read(&piece)).collect::<Result<Vec<_>, _>>()?;
    SideFiles::unpack(&packed.concat()).ok_or_else(damaged)?.write(target)?;
    Ok(index.manifest.write(target)?)
}
