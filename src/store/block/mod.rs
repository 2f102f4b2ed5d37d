//! Immutable files of samples, each with its own index.

mod file;
mod record;
mod write;

use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};

pub use file::BlockFile;
pub use record::Clock;
pub use write::BlockWriter;

use self::record::Record;
use super::folder::{BlockEntry, FileName, Folder, Tombstone};
use super::index::{Filter, Index};
use super::{Damage, OpenError, ReadError};
use crate::model::{Exemplar, Millis, Samples, TimeRange};

/// A block as one version of the manifest has it.
pub struct Block {
    pub entry: BlockEntry,
    /// A block that cannot be opened fails the reads that need it, and no others.
    file: Result<Arc<BlockFile>, ReadError>,
    valid_index: OnceLock<Result<(), ReadError>>,
    /// For each tombstone, the sorted locators of the series that it covers.
    buried: OnceLock<Result<Vec<Vec<u64>>, ReadError>>,
}

impl Block {
    /// Reads the footer alone, and fails only for a newer format.
    pub fn open(folder: &Folder, entry: BlockEntry) -> Result<Self, OpenError> {
        let path = folder.file(FileName::Block(entry.number));
        let file = match BlockFile::open(&path) {
            Ok(file) if (file.contents(), file.size()) == (entry.contents, entry.bytes) => {
                Ok(Arc::new(file))
            }
            Ok(_) => {
                Err(Damage::new(&path, 0, "it is not the block that the manifest lists").into())
            }
            Err(OpenError::Damaged(damage)) => Err(damage.into()),
            Err(OpenError::Disk(error)) => Err(error.into()),
            Err(error) => return Err(error),
        };
        Ok(Self::new(entry, file))
    }

    pub fn new(entry: BlockEntry, file: Result<Arc<BlockFile>, ReadError>) -> Self {
        Self { entry, file, valid_index: OnceLock::new(), buried: OnceLock::new() }
    }

    pub fn with_tombstone(&self, tombstone: Tombstone) -> Self {
        let mut entry = self.entry.clone();
        entry.tombstones.push(tombstone);
        Self::new(entry, self.file.clone())
    }

    #[inline]
    pub fn file(&self) -> Result<&BlockFile, ReadError> {
        self.file.as_deref().map_err(Clone::clone)
    }

    pub fn index(&self) -> Result<Index<'_>, ReadError> {
        let file = self.file()?;
        let range = file.index_range();
        let validate =
            || Index::validate(file.read(range.clone())?).map_err(|_| file.malformed(range.start));
        self.valid_index.get_or_init(validate).clone()?;
        Ok(Index::of_valid(file.read_again(range)?))
    }

    fn resolve_tombstones(&self) -> Result<Vec<Vec<u64>>, ReadError> {
        let index = self.index()?;
        let locators = |tombstone: &Tombstone| {
            let (mut filter, mut locators) = (Filter::new(&index, &tombstone.matchers), Vec::new());
            for table in filter.take_tables().into_iter().map(|number| index.table(number)) {
                locators.extend(filter.rows(&table).iter().map(|&row| table.locator(row)));
            }
            locators.sort_unstable();
            locators
        };
        Ok(self.entry.tombstones.iter().map(locators).collect())
    }

    /// The parts of `range` in which the series at `locator` is not deleted, rising.
    #[inline]
    pub fn undeleted(
        &self,
        locator: u64,
        range: TimeRange,
    ) -> Result<SmallVec<[TimeRange; 2]>, ReadError> {
        let mut parts = smallvec![range];
        if self.entry.tombstones.is_empty() {
            return Ok(parts);
        }
        let buried = self.buried.get_or_init(|| self.resolve_tombstones());
        for (tombstone, locators) in
            self.entry.tombstones.iter().zip(buried.as_ref().map_err(Clone::clone)?)
        {
            if locators.binary_search(&locator).is_ok() {
                parts = parts.iter().flat_map(|&part| without(part, tombstone.range)).collect();
            }
        }
        Ok(parts)
    }

    /// Appends the samples in `range` of the series at `locator`.
    pub fn read(
        &self,
        locator: u64,
        range: TimeRange,
        clock: &mut Clock,
        out: &mut Samples,
    ) -> Result<(), ReadError> {
        let record = Record::at(self, locator)?;
        self.undeleted(locator, range)?.iter().try_for_each(|&part| record.read(part, clock, out))
    }

    pub fn read_exemplars(
        &self,
        locator: u64,
        range: TimeRange,
        out: &mut Vec<Exemplar>,
    ) -> Result<(), ReadError> {
        let record = Record::at(self, locator)?;
        self.undeleted(locator, range)?
            .iter()
            .try_for_each(|&part| record.read_exemplars(part, out))
    }
}

fn without(range: TimeRange, hole: TimeRange) -> impl Iterator<Item = TimeRange> {
    let before = hole.first.0.checked_sub(1).map(|last| TimeRange::new(Millis::MIN, Millis(last)));
    let after = hole.last.0.checked_add(1).map(|first| TimeRange::new(Millis(first), Millis::MAX));
    let sides = before.into_iter().chain(after);
    sides.map(move |side| side.intersection(range)).filter(|part| !part.is_empty())
}
