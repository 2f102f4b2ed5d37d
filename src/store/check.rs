//! Verifies a data folder, and repairs one.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;
use serde::de::IgnoredAny;

use super::backup::Pinned;
use super::block::{Block, BlockFile};
use super::folder::format::read_document;
use super::folder::{BlockEntry, Contents, FileName, Folder, Manifest};
use super::index::Table;
use super::metadata::MetadataTable;
use super::read::{Cursor, OutlineCursor, Part, Piece, View};
use super::state::{State, replay_all};
use super::upkeep::{RETENTION_MAGIC, Rewrite};
use super::wal::WalReader;
use super::{Change, ChangeListener, CommitError, Damage, DiskError, OpenError, ReadError};
use super::{ledger, vouchers};
use crate::model::{Millis, TimeRange};

/// What [`check`] or [`repair`] found.
#[derive(Debug, Default)]
pub struct Report {
    pub files: u64,
    pub bytes: u64,
    /// Those that can be read, or that panes stand for.
    pub samples: u64,
    /// Not verified: a server fetches whatever of them fails its checksum.
    pub uploaded_blocks: u64,
    pub faults: Vec<Fault>,
}

/// One damaged part of a folder.
#[derive(Debug)]
pub struct Fault {
    pub damage: Damage,
    /// What cannot be read because of it, in words.
    pub lost: String,
    /// Where a repair has put the damaged file.
    pub set_aside: Option<PathBuf>,
}

impl Report {
    fn note(&mut self, damage: Damage, lost: impl Into<String>) {
        self.faults.push(Fault { damage, lost: lost.into(), set_aside: None });
    }

    /// Notes damage, and passes any other error on.
    fn tolerate<T>(
        &mut self,
        result: Result<T, OpenError>,
        lost: &str,
    ) -> Result<Option<T>, OpenError> {
        match result {
            Err(OpenError::Damaged(damage)) => self.note(damage, lost),
            other => return other.map(Some),
        }
        Ok(None)
    }
}

const LOST_MANIFEST: &str = "the list of blocks, and deletions that compaction had not applied yet";
const LOST_METADATA: &str = "the type, help and unit of metrics, until senders repeat them";
const LOST_VOUCHERS: &str = "nothing; the grids are built anew";
const LOST_RETENTION: &str = "nothing; retention counts as new, and gets a day of grace";
const LOST_SENDERS: &str = "part of what was known of replicas and of OpenTelemetry's streams";
const LOST_WRITES: &str =
    "the requests logged there, and later samples in that file of the series that they brought";

struct Nobody;

impl ChangeListener for Nobody {
    fn changed(&self, _: &[Change<'_>]) {}
}

/// Verifies every byte of a folder, which may be in use, and changes nothing.
pub fn check(folder: &Path) -> Result<Report, OpenError> {
    examine(&Folder::at(folder)).map(|(report, _)| report)
}

/// Also returns the manifest, made anew if it is damaged.
fn examine(folder: &Folder) -> Result<(Report, Manifest), OpenError> {
    let mut report = Report::default();
    let pinned = match report.tolerate(Pinned::take(folder), LOST_MANIFEST)? {
        Some(pinned) => pinned,
        None => Pinned::with(folder, reconstruct_manifest(folder)?)?,
    };
    let Pinned { manifest, blocks, mut wal } = pinned;
    report.tolerate(MetadataTable::read(folder), LOST_METADATA)?;
    report.files = (1 + blocks.len() + wal.len()) as u64;
    report.bytes = wal.iter().map(|(_, reader)| reader.length()).sum();
    examine_side_files(folder, &mut report)?;
    for block in &blocks {
        match manifest.object(block.entry.number) {
            Some(_) => report.uploaded_blocks += 1,
            None => examine_block(block, &mut report)?,
        }
    }
    let mut view = View::new(blocks, manifest.first_wal, Millis::MIN);
    replay_all(folder, &mut wal, &mut view, &RwLock::default(), &Nobody, &mut |damage| {
        report.note(damage, LOST_WRITES);
        Ok(())
    })?;
    report.samples += view.heads().map(|head| head.extent.lock().samples).sum::<u64>();
    Ok((report, manifest))
}

/// The files that hold no samples, and whose damage a server logs and passes over.
fn examine_side_files(folder: &Folder, report: &mut Report) -> Result<(), OpenError> {
    for (name, magic, lost) in [
        (FileName::Vouchers, vouchers::MAGIC, LOST_VOUCHERS),
        (FileName::Retention, RETENTION_MAGIC, LOST_RETENTION),
    ] {
        report.tolerate(read_document::<IgnoredAny>(&folder.file(name), magic), lost)?;
    }
    for (ledger, number) in ledger::newest_files(folder)? {
        let mut reader = match WalReader::open(&ledger.file(FileName::Wal(number)), true) {
            // A running server has just replaced it.
            Err(error) if error.is_not_found() => continue,
            opened => opened?,
        };
        (report.files, report.bytes) = (report.files + 1, report.bytes + reader.length());
        while !matches!(report.tolerate(reader.next(), LOST_SENDERS)?, Some(None)) {}
    }
    Ok(())
}

fn examine_block(block: &Arc<Block>, report: &mut Report) -> Result<(), OpenError> {
    let contents = block.entry.contents;
    let period = format!("from {} to {}", date(contents.reach.first), date(contents.reach.last));
    report.bytes += block.entry.bytes;
    let all = format!("all {} samples of {} series {period}", contents.samples, contents.series);
    let Some(index) = report.tolerate(block.index().map_err(Into::into), &all)? else {
        return Ok(());
    };

    let (mut error, mut lost, mut metrics) = (block.file()?.read_all().err(), 0, BTreeSet::new());
    visit_series(block, |table, read| match read {
        Ok(samples) => report.samples += samples,
        Err(unreadable) => {
            error.get_or_insert(unreadable);
            metrics.insert(index.metric(table));
            lost += 1;
        }
    })?;
    let some = format!(
        "the samples {period} of {lost} of {} series, in the metrics {metrics:?}",
        contents.series
    );
    report.tolerate(error.map_or(Ok(()), |error: ReadError| Err(error.into())), &some).map(drop)
}

/// Reads each series of a block, hidden or not, and gives how many samples it has or stands for.
pub(super) fn visit_series(
    block: &Arc<Block>,
    mut visit: impl FnMut(&Table<'_>, Result<u64, ReadError>),
) -> Result<(), ReadError> {
    let (index, parts, all) = (block.index()?, [Part::Block(block.veiled(&[]))], TimeRange::ALL);
    let mut cursor = OutlineCursor::default();
    for table in index.all_tables().map(|number| index.table(number)) {
        for pieces in (0..table.rows()).map(|row| [Piece { locator: table.locator(row), part: 0 }])
        {
            let read = Cursor::exemplars(&parts, &pieces, all)
                .and_then(|_| Ok(cursor.read(&parts, &pieces, (all, all))?.0.count() as u64));
            visit(&table, read);
        }
    }
    Ok(())
}

/// The blocks and heads of a folder, which may be in use.
pub(super) fn view_of(folder: &Path) -> Result<View, OpenError> {
    let folder = Folder::at(folder);
    let Pinned { manifest, blocks, mut wal } = Pinned::take(&folder)?;
    let mut view = View::new(blocks, manifest.first_wal, Millis::MIN);
    replay_all(&folder, &mut wal, &mut view, &RwLock::default(), &Nobody, &mut |damage| {
        Err(damage.into())
    })?;
    Ok(view)
}

pub fn date(time: Millis) -> String {
    jiff::Timestamp::from_millisecond(time.0)
        .map_or_else(|_| format!("{} ms", time.0), |time| time.to_string())
}

/// Lists every block and WAL file that there is. What is in two of them is read once.
fn reconstruct_manifest(folder: &Folder) -> Result<Manifest, OpenError> {
    let mut manifest = Manifest::default();
    for name in folder.list()? {
        let FileName::Block(number) = name else { continue };
        let (bytes, contents) = match BlockFile::open(&folder.file(name)) {
            Ok(file) => (file.size(), file.contents()),
            // Listed all the same, so that it is reported and set aside.
            Err(OpenError::Damaged(_)) => (0, Contents::UNKNOWN),
            Err(error) => return Err(error),
        };
        manifest.blocks.push(BlockEntry { number, bytes, contents, tombstones: Vec::new() });
        manifest.next_block = number + 1;
        manifest.first_wal = manifest.first_wal.max(contents.sequence.saturating_add(1));
    }
    manifest.blocks.sort_by_key(|block| block.contents.range.first);
    manifest.first_wal = folder.wal_files(0)?.first().copied().unwrap_or(manifest.first_wal);
    Ok(manifest)
}

/// Sets the damaged files of a folder aside and keeps what can be read of them. If it is cut
/// short, it can be run again.
pub fn repair(folder: &Path) -> Result<Report, OpenError> {
    let folder = Folder::at(folder);
    if let Ok(None) | Err(OpenError::Foreign { .. } | OpenError::NewerFormat { .. }) =
        folder.inspect()
    {
        return check(&folder.path);
    }
    let lock = folder.lock()?;
    let (mut report, mut manifest) = examine(&folder)?;
    if report.faults.is_empty() {
        return Ok(report);
    }
    let damaged = BTreeSet::from_iter(report.faults.iter().map(|fault| fault.damage.file.clone()));
    for file in damaged.iter().filter(|file| file.exists()) {
        let kept = set_aside(&folder, file)?;
        let faults = report.faults.iter_mut().filter(|fault| fault.damage.file == *file);
        faults.for_each(|fault| fault.set_aside = Some(kept.clone()));
    }
    remove_grids(&folder)?;
    for file in [FileName::Metadata, FileName::Retention].map(|name| folder.file(name)) {
        damaged.contains(&file).then(|| folder.disk.remove(&file)).transpose()?;
    }
    for (ledger, number) in ledger::newest_files(&folder)? {
        if damaged.contains(&ledger.file(FileName::Wal(number))) {
            ledger::salvage(&ledger, number)?;
        }
    }
    for entry in std::mem::take(&mut manifest.blocks) {
        if damaged.contains(&folder.file(FileName::Block(entry.number))) {
            manifest.blocks.extend(salvage(&folder, entry, manifest.next_block)?);
            manifest.next_block += 1;
        } else {
            manifest.blocks.push(entry);
        }
    }
    manifest.write(&folder)?;
    let state =
        State::recover(folder, lock, manifest, Default::default(), Arc::new(Nobody), &mut |_| {
            Ok(())
        })?;
    state.flush().map_err(from_commit_error)?;
    Ok(report)
}

/// They may hold samples that are about to go.
fn remove_grids(folder: &Folder) -> Result<(), DiskError> {
    match folder.disk.remove(&folder.file(FileName::Vouchers)) {
        Err(error) if !error.is_not_found() => return Err(error),
        _ => {}
    }
    let grids = folder.file(FileName::Grids);
    match fs::remove_dir_all(&grids).map_err(DiskError::of("remove", &grids)) {
        Err(error) if !error.is_not_found() => Err(error),
        _ => folder.disk.sync_folder(&folder.path),
    }
}

/// Copies a file to where nothing touches it, and returns that place.
fn set_aside(folder: &Folder, file: &Path) -> Result<PathBuf, DiskError> {
    let shelf = folder.file(FileName::Damaged);
    folder.disk.create_folder(&shelf)?;
    let name = file.file_name().unwrap_or_default().display();
    let kept = shelf.join(format!("{name}.{}", Millis::now().0));
    fs::copy(file, &kept).map_err(DiskError::of("copy", file))?;
    fs::File::open(&kept).and_then(|copy| copy.sync_all()).map_err(DiskError::of("sync", &kept))?;
    folder.disk.sync_folder(&shelf)?;
    Ok(kept)
}

/// Writes the series of a damaged block that can be read as block `number`.
fn salvage(
    folder: &Folder,
    entry: BlockEntry,
    number: u64,
) -> Result<Option<BlockEntry>, OpenError> {
    let (packing, block) = (entry.contents.packing, Block::open(folder, entry, None)?);
    if block.index().is_err() {
        return Ok(None);
    }
    let parts = &[Part::Block(Arc::new(block).veiled(&[]))];
    let salvaged =
        Rewrite { folder, number, parts, range: TimeRange::ALL, packing }.run(|_| Ok(()));
    Ok(salvaged.map_err(from_commit_error)?.map(|block| block.entry))
}

fn from_commit_error(error: CommitError) -> OpenError {
    match error {
        CommitError::Disk(error) => error.into(),
        CommitError::Read(error) => error.into(),
        other => {
            DiskError::new("repair", Path::new("the folder"), std::io::Error::other(other)).into()
        }
    }
}
