//! A data folder at one moment, while a server goes on changing it.

use std::fs::File;
use std::sync::Arc;

use crate::store::block::Block;
use crate::store::folder::{BlockEntry, FileName, Folder, Manifest};
use crate::store::wal::WalReader;
use crate::store::{Damage, DiskError, OpenError};

/// The files of one moment, held open so that a server may remove them meanwhile.
pub struct Pinned {
    pub manifest: Manifest,
    pub blocks: Vec<Arc<Block>>,
    pub wal: Vec<(u64, WalReader)>,
}

/// What `open` makes of a manifest that was the folder's all the while.
pub(super) fn at_one_moment<T>(
    folder: &Folder,
    open: impl Fn(Manifest) -> Result<T, OpenError>,
) -> Result<T, OpenError> {
    let read = || folder.inspect()?.ok_or_else(|| OpenError::NoData(folder.path.clone()));
    loop {
        let manifest = read()?;
        let opened = open(manifest.clone());
        // A file is removed only after the manifest has changed.
        if read()? == manifest {
            return opened;
        }
    }
}

impl Pinned {
    pub fn take(folder: &Folder) -> Result<Self, OpenError> {
        at_one_moment(folder, |manifest| Self::with(folder, manifest))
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

    /// Fails if a WAL file is missing before the last.
    pub(super) fn check_wal_numbers(&self, folder: &Folder) -> Result<(), Damage> {
        let mut numbers = self.wal.iter().zip(self.manifest.first_wal..);
        numbers.find(|((number, _), expected)| number != expected).map_or(Ok(()), |(_, missing)| {
            Err(Damage::new(&folder.file(FileName::Wal(missing)), 0, Damage::MISSING))
        })
    }
}

/// A file in the WAL's format, open both for its frames and for its bytes.
pub(super) struct PinnedLog {
    pub number: u64,
    pub reader: WalReader,
    pub file: File,
}

impl PinnedLog {
    pub fn of((number, reader): (u64, WalReader)) -> Result<Self, DiskError> {
        let file = File::open(&reader.path).map_err(DiskError::of("open", &reader.path))?;
        Ok(Self { number, reader, file })
    }
}

pub(super) fn ledger_folder(data: &Folder, name: &str) -> Folder {
    Folder::at(&data.file(FileName::Ingest).join(name))
}

/// The newest file of each ledger, by the ledger's name. Taken after the WAL, they know of all that
/// it holds.
pub(super) fn pin_ledgers(data: &Folder) -> Result<Vec<(String, PinnedLog)>, DiskError> {
    let mut ledgers = Vec::new();
    for name in ledger_folder(data, "").list()?.iter().map(ToString::to_string) {
        let folder = ledger_folder(data, &name);
        while let Some(&number) = folder.wal_files(0)?.last() {
            let reader = WalReader::open(&folder.file(FileName::Wal(number)), true);
            match reader.and_then(|reader| PinnedLog::of((number, reader))) {
                // It has just been replaced.
                Err(error) if error.is_not_found() => continue,
                log => ledgers.push((name, log?)),
            }
            break;
        }
    }
    Ok(ledgers)
}
