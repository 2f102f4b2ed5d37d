//! Copies of a data folder that are data folders themselves.

use std::fs;

use super::pinned::{ledger_folder, pin_ledgers};
use super::{Copied, Pinned, SideFiles, forget_other_layers};
use crate::store::OpenError;
use crate::store::folder::{FileName, Folder, Manifest};
use crate::store::metadata::MetadataTable;

/// Copies a folder into its own `snapshots`, with hard links to the blocks. Returns the name.
pub(in crate::store) fn snapshot(folder: &Folder) -> Result<String, OpenError> {
    let name = format!(
        "{}-{:016x}",
        jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
        rand::random::<u64>()
    );
    let target = Folder::at(&folder.file(FileName::Snapshots).join(&name));
    fill(&target, || copy(folder, &target, true))?;
    Ok(name)
}

/// Lets `write` make a data folder of `target`, which must be new or empty.
pub(super) fn fill<E: From<OpenError>>(
    target: &Folder,
    write: impl FnOnce() -> Result<(), E>,
) -> Result<Copied, E> {
    let list = || target.list().map_err(OpenError::from);
    if !list()?.is_empty() {
        return Err(OpenError::NotEmpty(target.path.clone()).into());
    }
    target.disk.create_folder(&target.path).map_err(OpenError::from)?;
    if let Err(error) = write() {
        // Half a copy must not pass for a store that has merely lost its manifest.
        forget_other_layers(target).ok();
        let written = list().unwrap_or_default().into_iter();
        let written = written.filter(|name| !matches!(name, FileName::Other(_)));
        written.for_each(|name| target.disk.discard(&target.file(name)));
        return Err(error);
    }
    let files = list()?.into_iter().flat_map(|name| fs::metadata(target.file(name)));
    Ok(files.filter(fs::Metadata::is_file).fold(Copied::default(), |sum, file| Copied {
        files: sum.files + 1,
        bytes: sum.bytes + file.len(),
    }))
}

/// Every checksum is verified on the way, but for those of blocks that it may `link` to.
pub(super) fn copy(source: &Folder, target: &Folder, link: bool) -> Result<(), OpenError> {
    let pinned = Pinned::take(source)?;
    pinned.check_wal_numbers(source)?;
    let (Pinned { manifest, blocks, wal }, ledgers) = (pinned, pin_ledgers(source)?);
    for block in blocks {
        let [from, to] =
            [source, target].map(|folder| folder.file(FileName::Block(block.entry.number)));
        // A block that has been compacted away by now has no name to link to.
        let may_link = link && manifest.object(block.entry.number).is_none();
        if !(may_link && fs::hard_link(from, &to).is_ok()) {
            target.disk.replace(&to, block.file()?.read_all()?)?;
            block.file()?.verify()?;
        }
    }
    for (number, reader) in wal {
        reader.copy(target.disk.draft(&target.file(FileName::Wal(number)))?)?;
    }
    for (name, log) in ledgers {
        let folder = ledger_folder(target, &name);
        folder.disk.create_folder(&folder.path)?;
        log.reader.copy(folder.disk.draft(&folder.file(FileName::Wal(log.number)))?)?;
    }
    MetadataTable::read(source)?.write(target)?;
    SideFiles::read(source)?.write(target)?;
    // A copy stands alone, and has no say in any bucket.
    Ok(Manifest { tenure: None, ..manifest }.write(target)?)
}
