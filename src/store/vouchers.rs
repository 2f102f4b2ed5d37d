//! The store's word that a summary still agrees with the samples that it was built from.
//!
//! A layer above keeps summaries wherever and however it likes, and uses only those that it has a
//! voucher for. Each change cuts the vouchers that saw its times. The WAL holds that change, or the
//! manifest does, until the vouchers have been saved. So no crash, failed removal or restored copy
//! can bring a stale summary back. A voucher that is lost costs only a rebuild.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::folder::format::{Magic, read_document, write_document};
use super::folder::{Disk, FileName, Folder};
use super::{Change, DiskError};
use crate::model::{Millis, TimeRange};

pub(super) const MAGIC: Magic = *b"PGRDVOUC";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Voucher {
    /// Names the summary's bytes. No other summary ever has it, so it should be random.
    pub id: u64,
    /// The times at which its metric's samples are still those that it saw.
    pub seen: TimeRange,
    pub bytes: u64,
}

pub struct Vouchers {
    folder: Folder,
    book: Mutex<Book>,
    /// The serial of the file on disk. Held for a whole save.
    saved: Mutex<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Book {
    /// Rises with each edit, which tells an older copy of the file.
    serial: u64,
    /// Each metric's, by the ends of their times.
    by_metric: ByMetric,
    /// The same, for [`Holder::Recorded`].
    #[serde(default, skip_serializing_if = "ByMetric::is_empty")]
    recorded: ByMetric,
}

type ByMetric = foldhash::HashMap<Box<str>, Vec<Voucher>>;

/// Each kind of summary sets its own vouchers.
#[derive(Clone, Copy)]
pub enum Holder {
    /// Its vouchers are cut before it hears of a change.
    Segments,
    /// Its vouchers are cut after it has heard of a change. So it may set them at any time, for all
    /// that it holds afterwards.
    Recorded,
}

impl Book {
    fn of(&mut self, holder: Holder) -> (&mut u64, &mut ByMetric) {
        let by_metric = match holder {
            Holder::Segments => &mut self.by_metric,
            Holder::Recorded => &mut self.recorded,
        };
        (&mut self.serial, by_metric)
    }
}

impl Vouchers {
    /// A file with a serial below `least` lacks changes that can no longer be replayed.
    pub(super) fn read(folder: &Folder, least: u64) -> Self {
        let read = read_document::<Book>(&folder.file(FileName::Vouchers), MAGIC);
        let read = read.inspect_err(|error| tracing::warn!(%error, "summaries are built anew"));
        let book = read.ok().flatten().filter(|book| book.serial >= least);
        let book = book.unwrap_or(Book { serial: least, ..Book::default() });
        Self { folder: folder.clone(), saved: book.serial.into(), book: book.into() }
    }

    /// What summaries' files are written through.
    pub fn disk(&self) -> &Disk {
        &self.folder.disk
    }

    pub fn metrics(&self) -> Vec<Box<str>> {
        self.book.lock().by_metric.keys().cloned().collect()
    }

    pub fn of(&self, holder: Holder, metric: &str) -> Vec<Voucher> {
        self.book.lock().of(holder).1.get(metric).cloned().unwrap_or_default()
    }

    /// Replaces all the vouchers of [`Holder::Recorded`].
    pub fn set_recorded<'a>(&self, all: impl IntoIterator<Item = (&'a str, Vec<Voucher>)>) {
        let mut all = ByMetric::from_iter(all.into_iter().map(|(name, own)| (name.into(), own)));
        all.values_mut().for_each(|own| own.sort_by_key(|voucher| voucher.seen.last));
        let mut book = self.book.lock();
        (book.serial, book.recorded) = (book.serial + 1, all);
    }

    /// Replaces a metric's vouchers of [`Holder::Segments`]. The caller answers for every change
    /// that it has heard of, and must call this again for one that it hears of next and that these
    /// have seen.
    pub fn set(&self, metric: &str, mut vouchers: Vec<Voucher>) {
        vouchers.sort_by_key(|voucher| voucher.seen.last);
        let mut book = self.book.lock();
        if book.by_metric.get(metric).map_or(&[][..], Vec::as_slice) == vouchers {
            return;
        }
        book.serial += 1;
        match vouchers.is_empty() {
            true => book.by_metric.remove(metric),
            false => book.by_metric.insert(metric.into(), vouchers),
        };
    }

    pub(super) fn bytes_by_metric(&self) -> Vec<(String, u64)> {
        let (book, mut totals) = (self.book.lock(), foldhash::HashMap::<_, u64>::default());
        for (name, own) in book.by_metric.iter().chain(&book.recorded) {
            *totals.entry(name.to_string()).or_default() +=
                own.iter().map(|own| own.bytes).sum::<u64>();
        }
        totals.into_iter().collect()
    }

    pub(super) fn cut(&self, holder: Holder, changes: &[Change<'_>]) {
        let mut book = self.book.lock();
        let (serial, by_metric) = book.of(holder);
        for change in changes {
            if let Some(vouchers) = by_metric.get_mut(change.metric) {
                *serial += u64::from(cut(vouchers, change.range, change.added > 0));
                if vouchers.is_empty() {
                    by_metric.remove(change.metric);
                }
            }
        }
    }

    pub(super) fn cut_all(&self, holder: Holder, range: TimeRange) {
        let mut book = self.book.lock();
        let (serial, by_metric) = book.of(holder);
        by_metric.retain(|_, vouchers| {
            *serial += u64::from(cut(vouchers, range, false));
            !vouchers.is_empty()
        });
    }

    /// Makes them durable, and returns their serial. Only a crash's cost depends on how often the
    /// layer above calls this.
    pub fn save(&self) -> Result<u64, DiskError> {
        let mut saved = self.saved.lock();
        let edited =
            Some(self.book.lock()).filter(|book| book.serial != *saved).map(|own| own.clone());
        if let Some(book) = edited {
            write_document(self.disk(), &self.folder.file(FileName::Vouchers), MAGIC, &book)?;
            *saved = book.serial;
        }
        Ok(*saved)
    }
}

/// Says whether any had seen `range`. After an addition such a one is still right for the times
/// before. After a removal it goes, as it may hold the labels of what was deleted.
fn cut(vouchers: &mut Vec<Voucher>, range: TimeRange, is_addition: bool) -> bool {
    // Most changes are newer than every summary.
    let later = &vouchers[vouchers.partition_point(|voucher| voucher.seen.last < range.first)..];
    if !later.iter().any(|voucher| voucher.seen.overlaps(range)) {
        return false;
    }
    vouchers.retain_mut(|Voucher { seen, .. }| {
        let is_touched = seen.overlaps(range);
        if is_touched {
            seen.last = range.first - Millis(1);
        }
        !is_touched || is_addition && !seen.is_empty()
    });
    vouchers.sort_by_key(|voucher| voucher.seen.last);
    true
}
