//! Brings the bytes that a read will need from the bucket, all at once.

use std::ops::Range;

use super::record::{LENGTH_BYTES, Record, sized_range};
use super::{Block, BlockFile};
use crate::bucket::{coalesce, in_parallel};
use crate::store::ReadError;

/// Ranges of blocks that have holes there.
#[derive(Default)]
pub struct Wanted<'a>(Vec<(&'a BlockFile, Range<u64>)>);

impl<'a> Wanted<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, file: &'a BlockFile, ranges: Vec<Range<u64>>) {
        let whole_chunks = ranges.into_iter().map(|range| file.chunks_around(range)).collect();
        self.0.extend(coalesce(whole_chunks).map(|range| (file, range)));
    }

    pub fn add_index(&mut self, block: &'a Block) {
        if let Some(file) = block.hollow_file().filter(|_| !block.has_index_at_hand()) {
            self.add(file, vec![file.index_range()]);
        }
    }

    /// Adds what is lacking of these series, as far as the bytes at hand tell. A record's length
    /// leads to its body, and that to its timestamps and its chain.
    pub fn add_series(
        &mut self,
        block: &'a Block,
        locators: impl Iterator<Item = u64>,
    ) -> Result<(), ReadError> {
        let (file, mut lacking) = (block.file()?, Vec::new());
        let mut has_sized = |offset: u64| {
            let mut needed = offset..offset.saturating_add(LENGTH_BYTES);
            if file.has(needed.clone()) {
                needed = sized_range(file, offset)?;
            }
            let has = file.has(needed.clone());
            lacking.extend((!has).then_some(needed));
            Ok::<_, ReadError>(has)
        };
        let (mut last_column, mut chains) = (None, Vec::new());
        for locator in locators {
            if !has_sized(locator)? {
                continue;
            }
            let record = Record::at(block, locator)?;
            chains.extend(record.chain.map(|first| first..locator));
            if let Some(column) = record.column()
                && last_column.replace(column) != Some(column)
            {
                has_sized(column)?;
            }
        }
        lacking.extend(chains.into_iter().filter(|chain| !file.has(chain.clone())));
        self.add(file, lacking);
        Ok(())
    }

    pub fn fetch(self) -> Result<(), ReadError> {
        in_parallel(&self.0, |(file, range)| file.fetch(range.clone()))
    }
}
