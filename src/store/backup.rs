//! Consistent copies of a data folder. A copy is itself a data folder.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use super::block::Block;
use super::folder::{BlockEntry, FileName, Folder, Manifest};
use super::metadata::MetadataTable;
use super::wal::WalReader;
use super::{Damage, DiskError, OpenError};

/// What a backup or a restore has copied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
}

/// The files of one moment, held open so that a server may remove them meanwhile.
pub struct Pinned {
    pub manifest: Manifest,
    pub blocks: Vec<Arc<Block>>,
    pub wal: Vec<(u64, WalReader)>,
}

impl Pinned {
    pub fn take(folder: &Folder) -> Result<Self, OpenError> {
        let read = || folder.inspect()?.ok_or_else(|| OpenError::NoData(folder.path.clone()));
        loop {
            let manifest = read()?;
            let pinned = Self::with(folder, manifest.clone());
            // A file is removed only after the manifest has changed.
            if read()? == manifest {
                return pinned;
            }
        }
    }

    pub fn with(folder: &Folder, manifest: Manifest) -> Result<Self, OpenError> {
        let open = |entry: &BlockEntry| {
            Block::open(folder, entry.clone(), manifest.object(entry.number)).map(Arc::new)
        };
        let blocks = manifest.blocks.iter().map(open).collect::<Result<_, _>>()?;
        let numbers = folder.wal_files(manifest.first_wal)?;
        let open = |&number: &u64| {
            let newest = numbers.last() == Some(&number);
            Ok((number, WalReader::open(&folder.file(FileName::Wal(number)), newest)?))
        };
        let wal = numbers.iter().map(open).collect::<Result<_, DiskError>>()?;
        Ok(Self { manifest, blocks, wal })
    }
}

/// Copies all that `folder` has acknowledged so far to `target`, which must be new or empty.
/// A server may be writing to `folder` meanwhile. Every checksum is verified on the way.
pub fn backup(folder: &Path, target: &Path) -> Result<Copied, OpenError> {
    copy(&Folder::at(folder), &Folder::at(target), false)
}

/// Verifies a backup and copies it to `folder`, which must be new or empty.
pub fn restore(backup: &Path, folder: &Path) -> Result<Copied, OpenError> {
    copy(&Folder::at(backup), &Folder::at(folder), false)
}

/// Backs a folder up into its own `snapshots`, with hard links to the blocks. Returns the name.
pub fn snapshot(folder: &Folder) -> Result<String, OpenError> {
    let name = format!(
        "{}-{:016x}",
        jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
        rand::random::<u64>()
    );
    copy(folder, &Folder::at(&folder.file(FileName::Snapshots).join(&name)), true)?;
    Ok(name)
}

fn copy(source: &Folder, target: &Folder, link: bool) -> Result<Copied, OpenError> {
    if !target.list()?.is_empty() {
        return Err(OpenError::NotEmpty(target.path.clone()));
    }
    let pinned = Pinned::take(source)?;
    target.disk.create_folder(&target.path)?;
    let copied = copy_files(pinned, source, target, link);
    if copied.is_err() {
        // Half a backup must not pass for a store that has merely lost its manifest.
        let written = target.list().unwrap_or_default().into_iter();
        let written = written.filter(|name| !matches!(name, FileName::Other(_)));
        written.for_each(|name| target.disk.discard(&target.file(name)));
    }
    copied
}

fn copy_files(
    pinned: Pinned,
    source: &Folder,
    target: &Folder,
    link: bool,
) -> Result<Copied, OpenError> {
    let Pinned { manifest, blocks, wal } = pinned;
    for block in blocks {
        let [from, to] =
            [source, target].map(|folder| folder.file(FileName::Block(block.entry.number)));
        // A block that has been compacted away by now has no name to link to.
        let may_link = link && manifest.object(block.entry.number).is_none();
        if !(may_link && fs::hard_link(from, &to).is_ok()) {
            target.disk.replace(&to, block.file()?.read_all()?)?;
        }
    }
    for ((number, reader), expected) in wal.into_iter().zip(manifest.first_wal..) {
        if number != expected {
            return Err(
                Damage::new(&source.file(FileName::Wal(expected)), 0, Damage::MISSING).into()
            );
        }
        reader.copy(target.disk.draft(&target.file(FileName::Wal(number)))?)?;
    }
    MetadataTable::read(source)?.write(target)?;
    let elections = source.file(FileName::Elections);
    match fs::read(&elections).map_err(DiskError::of("read", &elections)) {
        Err(error) if error.is_not_found() => {}
        read => target.disk.replace(&target.file(FileName::Elections), &read?)?,
    }
    // A copy stands alone, and has no say in any bucket.
    Manifest { tenure: None, ..manifest }.write(target)?;

    let sizes = target.list()?.into_iter().filter_map(|name| fs::metadata(target.file(name)).ok());
    Ok(sizes.fold(Copied::default(), |sum, file| Copied {
        files: sum.files + 1,
        bytes: sum.bytes + file.len(),
    }))
}
