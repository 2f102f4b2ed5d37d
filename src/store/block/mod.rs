//! Immutable files of samples, each with its own index.

mod chain;
mod fetch;
mod file;
mod mapping;
mod pack;
mod panes;
mod record;
mod run;
mod write;

use std::sync::{Arc, OnceLock};

use smallvec::{SmallVec, smallvec};

pub use fetch::Wanted;
pub use file::{BlockFile, write_hollow};
pub use mapping::read_failures;
pub use pack::{Packed, Packer};
pub use panes::PaneBuffers;
pub use record::Clock;
pub use run::RunFinder;
pub use write::BlockWriter;

use self::record::Record;
use super::folder::{BlockEntry, Burial, FileName, Folder, Tombstone};
use super::index::{self, Index};
use super::{Damage, OpenError, ReadError};
use crate::bucket::{self, BucketError, ObjectId};
use crate::model::{Exemplar, Millis, Samples, TimeRange};

/// A block as one version of the manifest has it.
pub struct Block {
    pub entry: BlockEntry,
    /// A block that cannot be opened fails the reads that need it, and no others.
    file: Result<Arc<BlockFile>, ReadError>,
    valid_index: OnceLock<bool>,
    /// In a block of format 1, what stands in for its index.
    upgraded_index: OnceLock<Vec<u8>>,
    /// For each tombstone, the sorted locators of the series that it covers.
    buried: OnceLock<Vec<Vec<u64>>>,
}

impl Block {
    /// Reads the footer alone, and fails only for a newer format. `object` is its copy in a bucket.
    pub fn open(
        folder: &Folder,
        entry: BlockEntry,
        object: Option<ObjectId>,
    ) -> Result<Self, OpenError> {
        let path = folder.file(FileName::Block(entry.number));
        let file = match BlockFile::open(&path) {
            Ok(file) if (file.contents(), file.size()) == (entry.contents, entry.bytes) => {
                let attached = match (object, &folder.bucket) {
                    (Some(id), Some(bucket)) => file.attach(bucket.object(id)).map_err(Into::into),
                    (Some(_), None)
                        if !path.metadata().is_ok_and(|file| bucket::is_whole(&file)) =>
                    {
                        Err(BucketError::NotConfigured.into())
                    }
                    _ => Ok(()),
                };
                attached.map(|()| Arc::new(file))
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
        let (valid_index, upgraded_index, buried) = Default::default();
        Self { entry, file, valid_index, upgraded_index, buried }
    }

    pub fn with_tombstones(&self, more: impl IntoIterator<Item = Tombstone>) -> Self {
        let mut entry = self.entry.clone();
        entry.tombstones.extend(more);
        Self::new(entry, self.file.clone())
    }

    /// With those of `veils` that concern it in the place of what hides its samples now.
    pub fn veiled(self: &Arc<Self>, veils: &[Tombstone]) -> Arc<Self> {
        let (old, reach) = (&self.entry.tombstones, self.entry.contents.reach);
        let lasting = old.iter().filter(|own| own.burial != Burial::Hidden);
        // Cut to the block, a veil stays the same while it moves on beyond it.
        let cut = |veil: &Tombstone| {
            let range = TimeRange::new(veil.range.first, veil.range.last.min(reach.last));
            veil.range.overlaps(reach).then(|| Tombstone { range, ..veil.clone() })
        };
        let tombstones = Vec::from_iter(lasting.cloned().chain(veils.iter().filter_map(cut)));
        if tombstones == *old {
            return self.clone();
        }
        Arc::new(Self::new(BlockEntry { tombstones, ..self.entry.clone() }, self.file.clone()))
    }

    /// Whether a new tombstone would take anything, hidden or not, as far as the index tells.
    pub fn has_any_of(self: &Arc<Self>, tombstone: &Tombstone) -> Result<bool, ReadError> {
        let (block, reach, mut found) = (self.veiled(&[]), self.entry.contents.reach, Ok(false));
        tombstone.visit_rows(&self.index()?, |table, row| {
            // The index does not know the times of exemplars.
            let span = if tombstone.range.covers(reach) { reach } else { table.span(row) };
            let due = span.intersection(tombstone.range);
            if matches!(found, Ok(false)) && !due.is_empty() {
                found = block.undeleted(table.locator(row), due).map(|left| !left.is_empty());
            }
        });
        found
    }

    #[inline]
    pub fn file(&self) -> Result<&BlockFile, ReadError> {
        self.file.as_deref().map_err(Clone::clone)
    }

    /// Its file, if some of that would have to be fetched.
    #[inline]
    pub fn hollow_file(&self) -> Option<&BlockFile> {
        self.file.as_deref().ok().filter(|file| file.mirror().is_some_and(|own| !own.is_whole()))
    }

    pub fn has_index_at_hand(&self) -> bool {
        self.valid_index.get().is_some()
            || self.hollow_file().is_none_or(|file| file.has(file.index_range()))
    }

    pub fn index(&self) -> Result<Index<'_>, ReadError> {
        let (file, range) = self.file().map(|file| (file, file.index_range()))?;
        let is_valid = match self.valid_index.get() {
            Some(is_valid) => is_valid,
            None => {
                let bytes = file.read(range.clone())?;
                self.valid_index.get_or_init(|| Index::validate(bytes).is_ok())
            }
        };
        if !is_valid {
            return file.verify().and(Err(file.malformed(range.start)));
        }
        let mut index = Index::of_valid(file.read_again(range));
        if file.is_outdated() {
            index = Index::of_valid(self.upgraded_index.get_or_init(|| index::upgrade(index)));
        }
        Ok(index)
    }

    /// The bytes that its index counts for no series.
    pub fn shared_bytes(&self) -> u64 {
        let current = self.file().ok().filter(|file| !file.is_outdated());
        self.entry.bytes.saturating_sub(current.map_or(0, |file| file.index_range().start))
    }

    fn buried(&self) -> Result<&[Vec<u64>], ReadError> {
        if let Some(buried) = self.buried.get() {
            return Ok(buried);
        }
        let index = self.index()?;
        let locators = |tombstone: &Tombstone| {
            let mut locators = Vec::new();
            tombstone.visit_rows(&index, |table, row| locators.push(table.locator(row)));
            locators.sort_unstable();
            locators
        };
        Ok(self.buried.get_or_init(|| self.entry.tombstones.iter().map(locators).collect()))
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
        for (tombstone, locators) in self.entry.tombstones.iter().zip(self.buried()?) {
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
        self.undeleted(locator, range)?
            .iter()
            .try_for_each(|&part| record.read(part, clock, out))?;
        self.file()?.verify()
    }

    /// Appends just the values in `range` of a series that has only floats, at the times that the
    /// clock holds. Does nothing, and says so, for any other.
    #[inline]
    pub fn read_values(
        &self,
        locator: u64,
        range: TimeRange,
        clock: &mut Clock,
        out: &mut Vec<f64>,
    ) -> Result<bool, ReadError> {
        let is_read = self.entry.tombstones.is_empty()
            && self.entry.contents.range.overlaps(range)
            && Record::at(self, locator)?.read_values(range, clock, out)?;
        self.file()?.verify().map(|()| is_read)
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
            .try_for_each(|&part| record.read_exemplars(part, out))?;
        self.file()?.verify()
    }
}

fn without(range: TimeRange, hole: TimeRange) -> impl Iterator<Item = TimeRange> {
    let before = hole.first.0.checked_sub(1).map(|last| TimeRange::new(Millis::MIN, Millis(last)));
    let after = hole.last.0.checked_add(1).map(|first| TimeRange::new(Millis(first), Millis::MAX));
    let sides = before.into_iter().chain(after);
    sides.map(move |side| side.intersection(range)).filter(|part| !part.is_empty())
}
