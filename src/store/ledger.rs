//! A log in which a layer above keeps its own state as durably as the store keeps samples.
//!
//! Each ledger has a folder under `ingest/`, with files in the format of the WAL. The newest file
//! stands alone: it opens with a statement of the whole state, and the changes follow.

use std::path::Path;

use parking_lot::Mutex;

use super::folder::{FileName, Folder};
use super::wal::{Frame, Wal, WalReader};
use super::{Damage, DiskError, OpenError, Store};
use crate::codec::{Input, Malformed};

/// A file is replaced once it is this many times as long as its statement, which bounds both the
/// time of a replay and the share of writing that goes into statements.
const GROWTH: u64 = 8;
const SMALLEST_TO_REPLACE: u64 = 16 << 20;

/// The caller orders [`append`](Self::append) and [`restate`](Self::restate) by the lock of its state.
pub struct Ledger {
    folder: Folder,
    unwritten: Mutex<Unwritten>,
    file: Mutex<Current>,
}

#[derive(Default)]
struct Unwritten {
    entries: Vec<u8>,
    starts_file: bool,
}

struct Current {
    number: u64,
    wal: Wal,
    /// Its length after the first frame.
    stated: u64,
    has_failed: bool,
}

impl Store {
    /// Opens a ledger, and hands each of its entries to `replay`. Damaged frames are logged and
    /// passed over, so an entry must make sense without those before it.
    pub fn ledger(
        &self,
        name: &str,
        mut replay: impl FnMut(&mut Input<'_>) -> Result<(), Malformed>,
    ) -> Result<Ledger, OpenError> {
        let folder = folder_of(&self.state.folder, name.as_ref());
        let Some(&number) = folder.wal_files(0)?.last() else {
            return Ok(Ledger::new(0, Wal::new(&folder, 0), folder));
        };
        let path = folder.file(FileName::Wal(number));
        let mut reader = WalReader::open(&path, true)?;
        loop {
            let damage = match reader.next() {
                Ok(None) => break,
                Ok(Some((offset, payload))) => {
                    let mut input = Input(payload);
                    let mut entries =
                        std::iter::from_fn(|| (!input.is_empty()).then(|| replay(&mut input)));
                    if entries.all(|entry| entry.is_ok()) {
                        continue;
                    }
                    Damage::new(&path, offset, Damage::MALFORMED)
                }
                Err(OpenError::Damaged(damage)) => damage,
                Err(error) => return Err(error),
            };
            tracing::error!(%damage, "part of what was known of senders is lost");
        }
        let ledger = Ledger::new(number, Wal::resume(&folder, number, reader.offset())?, folder);
        ledger.discard_all_but(number);
        Ok(ledger)
    }
}

impl Ledger {
    fn new(number: u64, wal: Wal, folder: Folder) -> Self {
        let file = Current { number, wal, stated: 0, has_failed: false }.into();
        Self { folder, unwritten: Mutex::default(), file }
    }

    /// Adds entries, which the next [`sync`](Self::sync) makes durable.
    pub fn append(&self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.unwritten.lock().entries);
    }

    /// Replaces all entries so far, once it is synced. There must be at least one.
    pub fn restate(&self, entries: Vec<u8>) {
        *self.unwritten.lock() = Unwritten { entries, starts_file: true };
    }

    pub fn is_outgrown(&self) -> bool {
        let file = self.file.lock();
        file.wal.bytes() > SMALLEST_TO_REPLACE.max(file.stated * GROWTH)
    }

    /// Repeats a sync that has failed. Called before each change, it keeps entries from piling up
    /// in memory while the disk is full.
    pub fn catch_up(&self) -> Result<(), DiskError> {
        let has_failed = self.file.try_lock().is_some_and(|file| file.has_failed);
        if has_failed { self.sync() } else { Ok(()) }
    }

    /// Returns once all entries so far are durable. After an error, the next call tries them again.
    pub fn sync(&self) -> Result<(), DiskError> {
        let mut file = self.file.lock();
        let mut taken = std::mem::take(&mut *self.unwritten.lock());
        if taken.entries.is_empty() {
            return Ok(());
        }
        let written = self.write(&mut file, &taken);
        file.has_failed = written.is_err();
        let mut later = self.unwritten.lock();
        if file.has_failed && !later.starts_file {
            taken.entries.append(&mut later.entries);
            *later = taken;
        }
        written
    }

    fn write(&self, file: &mut Current, unwritten: &Unwritten) -> Result<(), DiskError> {
        let mut frame = Frame::default();
        if file.wal.exists() && !unwritten.starts_file {
            frame.payload().extend_from_slice(&unwritten.entries);
            return file.wal.append(&mut frame, Vec::new);
        }
        self.folder.disk.create_folder(&self.folder.path)?;
        let number = file.number + 1;
        let mut wal = Wal::new(&self.folder, number);
        wal.append(&mut frame, || vec![unwritten.entries.as_slice().into()])?;
        (file.number, file.stated, file.wal) = (number, wal.bytes(), wal);
        self.discard_all_but(number);
        Ok(())
    }

    fn discard_all_but(&self, number: u64) {
        for name in self.folder.list().unwrap_or_default() {
            if name != FileName::Wal(number) {
                self.folder.disk.discard(&self.folder.file(name));
            }
        }
    }
}

fn folder_of(data: &Folder, name: &Path) -> Folder {
    Folder { path: data.file(FileName::Ingest).join(name), ..data.clone() }
}

/// The folder of each ledger, and the number of the file that counts in it.
pub(super) fn newest_files(data: &Folder) -> Result<Vec<(Folder, u64)>, DiskError> {
    let mut newest = Vec::new();
    for name in folder_of(data, "".as_ref()).list()? {
        let folder = folder_of(data, name.to_string().as_ref());
        newest.extend(folder.wal_files(0)?.last().map(|&number| (folder.clone(), number)));
    }
    Ok(newest)
}

/// Replaces a ledger's file with one of the entries that can still be read.
pub(super) fn salvage(folder: &Folder, number: u64) -> Result<(), OpenError> {
    let (path, mut frame) = (folder.file(FileName::Wal(number)), Frame::default());
    let (mut reader, mut is_empty) = (WalReader::open(&path, true)?, true);
    loop {
        match reader.next() {
            Ok(None) => break,
            Ok(Some((_, entries))) => {
                frame.payload().extend_from_slice(entries);
                is_empty = false;
            }
            Err(OpenError::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
    }
    if !is_empty {
        Wal::new(folder, number + 1).append(&mut frame, Vec::new)?;
    }
    Ok(folder.disk.remove(&path)?)
}
