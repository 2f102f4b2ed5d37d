//! Writes a block, series by series.

use std::sync::Arc;

use super::file::FileWriter;
use super::pack::{Column, ColumnHash, Columns, Packed, Packer};
use super::record::LINKED;
use super::{Block, BlockFile};
use crate::codec::{Output, Packing};
use crate::model::TimeRange;
use crate::store::folder::{BlockEntry, Contents, Draft, FileName, Folder, Panes};
use crate::store::index::Entry;
use crate::store::secret::Secret;
use crate::store::{Damage, DiskError, OpenError, ReadError};

/// Bounds the writer's memory where no two series share their timestamps.
const REMEMBERED_COLUMNS: usize = 200_000;

pub struct BlockWriter<'a> {
    folder: &'a Folder,
    number: u64,
    file: FileWriter,
    contents: Contents,
    columns: Arc<Columns>,
    /// The last series' timestamps, and their offset.
    last_column: Option<(ColumnHash, u64)>,
    /// The offset of the last series that was not linked to the one before.
    chain_start: u64,
}

impl<'a> BlockWriter<'a> {
    pub fn create(
        folder: &'a Folder,
        number: u64,
        sequence: u64,
        packing: Packing,
        panes: Option<Panes>,
    ) -> Result<Self, DiskError> {
        let (range, reach) = (TimeRange::EMPTY, TimeRange::EMPTY);
        Ok(Self {
            folder,
            number,
            file: FileWriter::create(&folder.disk, &folder.file(FileName::Block(number)))?,
            contents: Contents { sequence, packing, range, reach, series: 0, samples: 0, panes },
            columns: Arc::new(Columns { secret: Secret::random(), offsets: Default::default() }),
            last_column: None,
            chain_start: 0,
        })
    }

    /// Starts a parcel of series for this block.
    pub fn packer(&self) -> Packer {
        Packer::new(self.contents.packing, self.columns.clone())
    }

    /// Adds the next series of the parcel that has these bytes.
    pub fn add(&mut self, series: Packed, parcel: &[u8]) -> Result<Entry, DiskError> {
        let Packed { column, is_linked, floats, others, samples, span, reach } = series;
        let start = self.file.offset();
        let column = column.map(|(hash, column)| self.place_column(hash, column, parcel));
        let locator = self.file.offset();
        if !is_linked {
            self.chain_start = locator;
        }
        self.file.buffer.put_sized_with(|out| {
            out.put_sized_with(|out| {
                if is_linked {
                    out.push(LINKED);
                    out.put_unsigned(locator - self.chain_start);
                }
                column.into_iter().for_each(|offset| out.put_unsigned(offset));
                out.extend_from_slice(&parcel[floats]);
            });
            out.extend_from_slice(&parcel[others]);
        });
        self.file.spill()?;

        let contents = &mut self.contents;
        (contents.range, contents.reach) = (contents.range.hull(span), contents.reach.hull(reach));
        contents.series += 1;
        contents.samples += samples;
        Ok(Entry { locator, span, samples, bytes: self.file.offset() - start })
    }

    /// The offset of a column of timestamps, which is written if it is the first such.
    fn place_column(&mut self, hash: ColumnHash, column: Column, parcel: &[u8]) -> u64 {
        let offset = match (self.last_column, column) {
            // The series of a chain must share one column, with nothing between them.
            (Some((last, offset)), _) if last == hash => offset,
            (_, Column::Written(offset)) => offset,
            (_, Column::Packed(range)) => {
                let mut offsets = self.columns.offsets.write();
                if offsets.len() == REMEMBERED_COLUMNS {
                    offsets.clear();
                }
                *offsets.entry(hash).or_insert_with(|| {
                    let offset = self.file.offset();
                    self.file.buffer.put_sized(&parcel[range]);
                    offset
                })
            }
        };
        self.last_column = Some((hash, offset));
        offset
    }

    /// Makes the block durable and opens it. One with no series is not kept.
    pub fn finish(self, index: &Draft) -> Result<Option<Block>, ReadError> {
        let Self { folder, number, file, contents, .. } = self;
        if contents.series == 0 {
            return Ok(None);
        }
        let path = folder.file(FileName::Block(number));
        let written = file.finish(index, &contents).map_err(OpenError::from);
        match written.and_then(|bytes| Ok((bytes, BlockFile::open(&path)?))) {
            Ok((bytes, file)) => {
                let entry = BlockEntry { number, bytes, contents, tombstones: Vec::new() };
                Ok(Some(Block::new(entry, Ok(Arc::new(file)))))
            }
            Err(error) => {
                folder.disk.discard(&path);
                Err(match error {
                    OpenError::Disk(error) => error.into(),
                    _ => Damage::new(&path, 0, "it does not read back as it was written").into(),
                })
            }
        }
    }
}
