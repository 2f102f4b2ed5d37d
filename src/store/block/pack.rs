//! Encodes series for a block. Many threads can do that at once, each for a parcel of its own.
//!
//! What depends on where a series comes to lie is left to the block's writer.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::chain::Chain;
use super::record::HISTOGRAM_COLUMNS;
use crate::codec::{Output, Packing, exemplars, floats, histograms, omissions};
use crate::model::{Exemplar, HistogramSample, Millis, Outline, Samples, TimeRange};
use crate::store::secret::Secret;

pub(super) type ColumnHash = [u8; 16];

/// The timestamp columns that a block has so far.
pub(super) struct Columns {
    pub secret: Secret,
    pub offsets: RwLock<foldhash::HashMap<ColumnHash, u64>>,
}

#[derive(Clone)]
pub(super) enum Column {
    /// At this offset of the block.
    Written(u64),
    /// In the parcel. The block may have got it from another parcel meanwhile.
    Packed(Range<usize>),
}

/// One series, as ranges of its parcel's bytes.
pub struct Packed {
    pub(super) column: Option<(ColumnHash, Column)>,
    /// Whether its floats are differences from those of the series before it.
    pub(super) is_linked: bool,
    pub(super) floats: Range<usize>,
    /// The sections that follow the floats.
    pub(super) others: Range<usize>,
    pub(super) samples: u64,
    /// Of the samples, and of the exemplars too.
    pub(super) span: TimeRange,
    pub(super) reach: TimeRange,
}

pub struct Packer {
    packing: Packing,
    bytes: Vec<u8>,
    encoder: floats::Encoder,
    histograms: histograms::columns::Encoder,
    written: Arc<Columns>,
    packed: foldhash::HashMap<ColumnHash, Range<usize>>,
    /// The last series' timestamps, with their version.
    last_column: Option<(u64, ColumnHash, Column)>,
    chain: Chain,
}

impl Packer {
    pub(super) fn new(packing: Packing, written: Arc<Columns>) -> Self {
        let (bytes, encoder, histograms, packed, last_column, chain) = Default::default();
        Self { packing, bytes, encoder, histograms, written, packed, last_column, chain }
    }

    /// None if the series has nothing. All others must go into the block, in this order.
    pub fn add(&mut self, samples: &Samples, exemplars: &[Exemplar]) -> Option<Packed> {
        let mut last_section = Vec::new();
        exemplars.iter().for_each(|one| exemplars::encode(one, &mut last_section));
        self.pack(samples, exemplars, &[], &last_section)
    }

    /// [`add`](Self::add), for a block of panes of this resolution.
    pub fn add_outline(&mut self, outline: &Outline, resolution: Millis) -> Option<Packed> {
        let (mut timing, mut totals) = (Vec::new(), Vec::new());
        omissions::encode_timing(outline, resolution, &mut self.encoder.frames, &mut timing);
        omissions::encode_totals(outline, &mut self.encoder.frames, &mut totals);
        self.pack(&outline.samples, &[], &timing, &totals)
    }

    /// `timing` goes into the column, after the timestamps.
    fn pack(
        &mut self,
        samples: &Samples,
        exemplars: &[Exemplar],
        timing: &[u8],
        last_section: &[u8],
    ) -> Option<Packed> {
        let count = (samples.times.len() + samples.histograms.len()) as u64;
        if count == 0 && exemplars.is_empty() {
            return None;
        }
        let column = (!samples.times.is_empty() || !timing.is_empty())
            .then(|| self.column_for(samples, timing));
        let (packing, start) = (self.packing, self.bytes.len());
        let hash = column.as_ref().map(|(hash, _)| *hash);
        let differences =
            (packing == Packing::Dense).then(|| self.chain.link(hash, &samples.values)).flatten();
        for page in differences.unwrap_or(&samples.values).chunks(packing.page_samples()) {
            self.bytes.put_sized_with(|out| self.encoder.encode(page, packing, out));
        }
        let (is_linked, floats) = (differences.is_some(), start..self.bytes.len());
        self.put_others(samples, last_section);
        let others = floats.end..self.bytes.len();

        let ends = [samples.times.first(), samples.times.last()].into_iter().flatten().copied();
        let histograms = [samples.histograms.first(), samples.histograms.last()];
        let span = hull(ends.chain(histograms.into_iter().flatten().map(|sample| sample.time)));
        let reach = span.hull(hull(exemplars.iter().map(|exemplar| exemplar.time)));
        Some(Packed { column, is_linked, floats, others, samples: count, span, reach })
    }

    /// The parcel's bytes.
    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    fn column_for(&mut self, samples: &Samples, timing: &[u8]) -> (ColumnHash, Column) {
        let (version, times) = (samples.times_version, bytemuck::cast_slice(&samples.times));
        let (hash, column) = match self.last_column.take() {
            Some((last, hash, column)) if version != 0 && version == last => (hash, column),
            _ => {
                let mut hash = self.written.secret.digest(bytemuck::cast_slice(times));
                if !timing.is_empty() {
                    hash = self.written.secret.digest(&[&hash.to_le_bytes(), timing].concat());
                }
                let hash = hash.to_le_bytes();
                let offset = self.written.offsets.read().get(&hash).copied();
                (
                    hash,
                    offset.map_or_else(|| self.pack_column(hash, times, timing), Column::Written),
                )
            }
        };
        self.last_column = Some((version, hash, column.clone()));
        (hash, column)
    }

    fn pack_column(&mut self, hash: ColumnHash, times: &[i64], timing: &[u8]) -> Column {
        let (packing, start) = (self.packing, self.bytes.len());
        let range = self.packed.entry(hash).or_insert_with(|| {
            self.bytes.put_unsigned(times.len() as u64);
            let mut last = 0;
            for page in times.chunks(packing.page_samples()) {
                self.bytes.put_signed(page[page.len() - 1].wrapping_sub(last));
                self.bytes.put_sized_with(|out| self.encoder.frames.encode(page, packing, out));
                last = page[page.len() - 1];
            }
            self.bytes.extend_from_slice(timing);
            start..self.bytes.len()
        });
        Column::Packed(range.clone())
    }

    fn put_others(&mut self, samples: &Samples, last_section: &[u8]) {
        if samples.starts.is_empty() && samples.histograms.is_empty() && last_section.is_empty() {
            return;
        }
        let Self { packing, bytes, encoder, histograms, .. } = self;
        bytes.put_sized_with(|out| {
            for page in bytemuck::cast_slice(&samples.starts).chunks(packing.page_samples()) {
                out.put_sized_with(|out| encoder.frames.encode(page, *packing, out));
            }
        });
        bytes.put_sized_with(|out| put_histograms(&samples.histograms, *packing, histograms, out));
        bytes.put_sized(last_section);
    }
}

fn hull(times: impl Iterator<Item = Millis>) -> TimeRange {
    times.map(TimeRange::at).fold(TimeRange::EMPTY, TimeRange::hull)
}

fn put_histograms(
    mut samples: &[HistogramSample],
    packing: Packing,
    encoder: &mut histograms::columns::Encoder,
    out: &mut Vec<u8>,
) {
    let mut page = Vec::new();
    while !samples.is_empty() {
        page.clear();
        let count = encoder.encode(samples, packing, &mut page);
        out.put_signed(samples[count - 1].time.0);
        out.put_unsigned(HISTOGRAM_COLUMNS as u64);
        out.put_sized(&page);
        samples = &samples[count..];
    }
}
