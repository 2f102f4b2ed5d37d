//! Writes a block, series by series.

use std::sync::Arc;

use zstd::zstd_safe::{CCtx, compress_bound};

use super::chain::Chain;
use super::file::FileWriter;
use super::record::{LINKED, LONGEST_COMPRESSED};
use super::{Block, BlockFile};
use crate::codec::{Output, Packing, exemplars, floats, histograms};
use crate::model::{Exemplar, HistogramSample, Millis, Samples, TimeRange};
use crate::store::folder::{BlockEntry, Contents, Draft, FileName, Folder};
use crate::store::index::Entry;
use crate::store::secret::Secret;
use crate::store::{Damage, DiskError, OpenError, ReadError};

/// Histograms are decoded from the start of their page, and each is worth dozens of floats.
const HISTOGRAM_PAGE_SAMPLES: usize = 64;
/// Bounds the writer's memory where no two series share their timestamps.
const REMEMBERED_COLUMNS: usize = 200_000;

pub struct BlockWriter<'a> {
    folder: &'a Folder,
    number: u64,
    file: FileWriter,
    contents: Contents,
    encoder: floats::Encoder,
    zstd: CCtx<'static>,
    /// The offsets of the timestamp columns, by their hashes.
    columns: foldhash::HashMap<[u8; 16], u64>,
    secret: Secret,
    /// The version and the offset of the last series' timestamps.
    last_column: (u64, u64),
    chain: Chain,
}

impl<'a> BlockWriter<'a> {
    pub fn create(
        folder: &'a Folder,
        number: u64,
        sequence: u64,
        packing: Packing,
    ) -> Result<Self, DiskError> {
        let (range, reach) = (TimeRange::EMPTY, TimeRange::EMPTY);
        Ok(Self {
            folder,
            number,
            file: FileWriter::create(&folder.disk, &folder.file(FileName::Block(number)))?,
            contents: Contents { sequence, packing, range, reach, series: 0, samples: 0 },
            encoder: floats::Encoder::default(),
            zstd: CCtx::create(),
            columns: foldhash::HashMap::default(),
            secret: Secret::random(),
            last_column: (0, 0),
            chain: Chain::default(),
        })
    }

    /// Adds a series, unless it has nothing.
    pub fn add(
        &mut self,
        samples: &Samples,
        exemplars: &[Exemplar],
    ) -> Result<Option<Entry>, DiskError> {
        let count = (samples.times.len() + samples.histograms.len()) as u64;
        if count == 0 && exemplars.is_empty() {
            return Ok(None);
        }
        let start = self.file.offset();
        let column = (!samples.times.is_empty()).then(|| self.column_for(samples));
        let locator = self.file.offset();
        self.write_record(column, samples, exemplars);
        self.file.spill()?;

        let floats = [samples.times.first(), samples.times.last()].into_iter().flatten().copied();
        let histograms = [samples.histograms.first(), samples.histograms.last()];
        let span = hull(floats.chain(histograms.into_iter().flatten().map(|sample| sample.time)));
        let contents = &mut self.contents;
        contents.range = contents.range.hull(span);
        contents.reach = contents.reach.hull(span).hull(hull(exemplars.iter().map(|e| e.time)));
        contents.series += 1;
        contents.samples += count;
        Ok(Some(Entry { locator, span, samples: count, bytes: self.file.offset() - start }))
    }

    /// The offset of a column of these timestamps, which is written if it is the first such.
    fn column_for(&mut self, samples: &Samples) -> u64 {
        if samples.times_version != 0 && samples.times_version == self.last_column.0 {
            return self.last_column.1;
        }
        if self.columns.len() == REMEMBERED_COLUMNS {
            self.columns.clear();
        }
        let (times, packing) =
            (bytemuck::cast_slice::<_, i64>(&samples.times), self.contents.packing);
        let hash = self.secret.digest(bytemuck::cast_slice(times)).to_le_bytes();
        let offset = *self.columns.entry(hash).or_insert_with(|| {
            let offset = self.file.offset();
            self.file.buffer.put_sized_with(|out| {
                out.put_unsigned(times.len() as u64);
                let mut last = 0;
                for page in times.chunks(packing.page_samples()) {
                    out.put_signed(page[page.len() - 1].wrapping_sub(last));
                    out.put_sized_with(|out| self.encoder.frames.encode(page, packing, out));
                    last = page[page.len() - 1];
                }
            });
            offset
        });
        self.last_column = (samples.times_version, offset);
        offset
    }

    fn write_record(&mut self, column: Option<u64>, samples: &Samples, exemplars: &[Exemplar]) {
        let (encoder, zstd, packing) = (&mut self.encoder, &mut self.zstd, self.contents.packing);
        let (offset, mut values) = (self.file.offset(), &samples.values[..]);
        let link = (packing == Packing::Dense).then(|| self.chain.link(column, offset, values));
        self.file.buffer.put_sized_with(|out| {
            out.put_sized_with(|out| {
                if let Some((first, differences)) = link.flatten() {
                    out.push(LINKED);
                    out.put_unsigned(offset - first);
                    values = differences;
                }
                column.into_iter().for_each(|offset| out.put_unsigned(offset));
                for page in values.chunks(packing.page_samples()) {
                    out.put_sized_with(|out| encoder.encode(page, packing, out));
                }
            });
            if samples.starts.is_empty() && samples.histograms.is_empty() && exemplars.is_empty() {
                return;
            }
            out.put_sized_with(|out| {
                for page in bytemuck::cast_slice(&samples.starts).chunks(packing.page_samples()) {
                    out.put_sized_with(|out| encoder.frames.encode(page, packing, out));
                }
            });
            out.put_sized_with(|out| write_histograms(&samples.histograms, packing, zstd, out));
            out.put_sized_with(|out| exemplars.iter().for_each(|one| exemplars::encode(one, out)));
        });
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

fn hull(times: impl Iterator<Item = Millis>) -> TimeRange {
    times.map(TimeRange::at).fold(TimeRange::EMPTY, TimeRange::hull)
}

fn write_histograms(
    samples: &[HistogramSample],
    packing: Packing,
    zstd: &mut CCtx<'_>,
    out: &mut Vec<u8>,
) {
    // Unpacking a short page takes as long as decoding it.
    let (level, shortest) = if packing == Packing::Dense { (3, 0) } else { (1, 512) };
    let mut bytes = Vec::new();
    for page in samples.chunks(HISTOGRAM_PAGE_SAMPLES) {
        bytes.clear();
        histograms::encode_page(page, &mut bytes);
        let mut compressed = Vec::with_capacity(compress_bound(bytes.len()));
        let is_compressed = (shortest..=LONGEST_COMPRESSED).contains(&bytes.len())
            && zstd.compress(&mut compressed, &bytes, level).is_ok_and(|size| size < bytes.len());
        out.put_signed(page[page.len() - 1].time.0);
        out.put_unsigned(if is_compressed { bytes.len() as u64 } else { 0 });
        out.put_sized(if is_compressed { &compressed } else { &bytes });
    }
}
