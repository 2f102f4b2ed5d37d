//! The one cell of a sheet of digests, which finds a series by a fingerprint of its labels.
//!
//! ```text
//! record = 0                                     the series must be read from raw samples
//!        | (1 + offset of its timing) sized*     its columns, or its sketches
//! timing = count clearance frame(times) frame(weights)
//! ```

use bytes::Bytes;
use prost::Message;
use xxhash_rust::xxh3::xxh3_128;

use super::Keeps;
use super::digest::{Digest, Timing, most_items};
use crate::codec::{Input, Malformed, Output, Packing, floats, integers};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Sheet, Unusable, require};
use crate::kernel::Series;
use crate::model::Millis;

/// The record of every series that has no digest, at the start of the records.
const UNDIGESTED: u8 = 0;

#[derive(Clone, PartialEq, Message)]
pub(in crate::grid) struct SeriesCell {
    /// Rising, in eight bytes each.
    #[prost(bytes = "bytes", tag = "1")]
    fingerprints: Bytes,
    /// Where each one's record lies, in four.
    #[prost(bytes = "bytes", tag = "2")]
    offsets: Bytes,
    /// With the timings among them.
    #[prost(bytes = "bytes", tag = "3")]
    records: Bytes,
}

pub(super) struct Record<'a> {
    /// Where that lies.
    pub timing: usize,
    pub values: Input<'a>,
}

impl SeriesCell {
    pub fn of(sheet: &Sheet) -> Result<Self, Unusable> {
        let [cell] = &sheet.cells[..] else { return Err(Unusable::Damaged("it lacks a cell")) };
        let cell = Self::decode(cell.body.clone())?;
        require(cell.fingerprints.len() == 2 * cell.offsets.len(), "a series lacks its record")?;
        Ok(cell)
    }

    /// `None` if the series has no samples here, and an error if it has no digest.
    #[inline]
    pub(super) fn record(&self, series: u64) -> Result<Option<Record<'_>>, Malformed> {
        let Some(index) = find(self.fingerprints.as_chunks().0, series) else { return Ok(None) };
        let mut values = self.at(u32::from_le_bytes(self.offsets.as_chunks().0[index]) as usize)?;
        let timing = values.number::<usize>()?.checked_sub(1).ok_or(Malformed)?;
        Ok(Some(Record { timing, values }))
    }

    fn at(&self, offset: usize) -> Result<Input<'_>, Malformed> {
        self.records.get(offset..).map(Input).ok_or(Malformed)
    }

    pub(super) fn read_timing(
        &self,
        offset: usize,
        panes: Panes,
        timing: &mut Timing,
    ) -> Result<(), Malformed> {
        let input = &mut self.at(offset)?;
        let count = input.number::<usize>()?.min(most_items(panes));
        timing.clearance = Millis(input.signed()?);
        timing.times.resize(count, Millis::ZERO);
        timing.weights.resize(count, 0);
        integers::decode(input, count, bytemuck::cast_slice_mut(&mut timing.times))?;
        integers::decode(input, count, &mut timing.weights)?;
        timing.times.is_sorted().then_some(()).ok_or(Malformed)
    }
}

/// Fingerprints are spread evenly, so two guesses nearly always come within a few places.
#[inline]
fn find(sorted: &[[u8; 8]], wanted: u64) -> Option<usize> {
    const NEAR: usize = 8;
    let (at, last) =
        (|index: usize| u64::from_le_bytes(sorted[index]), sorted.len().checked_sub(1)?);
    let place =
        |fingerprint| ((u128::from(fingerprint) * sorted.len() as u128) >> u64::BITS) as usize;
    let closer = |index: usize| (index + place(wanted)).saturating_sub(place(at(index))).min(last);
    let guess = closer(closer(place(wanted)));
    let (low, high) = (guess.saturating_sub(NEAR), (guess + NEAR).min(last));
    let (low, high) = if (at(low)..=at(high)).contains(&wanted) { (low, high) } else { (0, last) };
    let found = sorted[low..=high].binary_search_by_key(&wanted, |own| u64::from_le_bytes(*own));
    Some(low + found.ok()?)
}

pub(in crate::grid) struct SeriesCellBuilder {
    digest: Digest,
    most_items: usize,
    encoder: floats::Encoder,
    records: Vec<u8>,
    /// Each one's fingerprint, and where its record lies.
    series: Vec<(u64, usize)>,
    /// Where each timing lies, by its hash; and the last one.
    timings: foldhash::HashMap<u128, usize>,
    last_timing: (Timing, usize),
}

impl SeriesCellBuilder {
    pub fn new(keeps: Keeps, panes: Panes) -> Self {
        let (encoder, series, timings, last_timing) = Default::default();
        let (digest, most_items) = (Digest::new(keeps, panes), most_items(panes));
        Self {
            digest,
            most_items,
            encoder,
            records: vec![UNDIGESTED],
            series,
            timings,
            last_timing,
        }
    }

    /// Takes a series, with its samples if they are [`digestible`](super::digestible).
    pub fn add(&mut self, fingerprint: u64, samples: Option<Series<'_>>) {
        let items = samples.map(|samples| {
            self.digest.fill(samples);
            self.digest.timing.times.len()
        });
        match items.filter(|&items| items <= self.most_items) {
            Some(0) => {}
            Some(_) => {
                let timing = self.write_timing();
                self.series.push((fingerprint, self.records.len()));
                self.records.put_unsigned(timing as u64 + 1);
                for column in self.digest.columns.iter().filter(|column| !column.is_empty()) {
                    self.records
                        .put_sized_with(|out| self.encoder.encode(column, Packing::Fast, out));
                }
                self.records.extend_from_slice(&self.digest.sketches);
            }
            None => self.series.push((fingerprint, 0)),
        }
    }

    /// Says where the digest's timing lies, which is written if it is the first such.
    fn write_timing(&mut self) -> usize {
        let (timing, start) = (&self.digest.timing, self.records.len());
        if *timing != self.last_timing.0 {
            self.records.put_unsigned(timing.times.len() as u64);
            self.records.put_signed(timing.clearance.0);
            for column in [bytemuck::cast_slice(&timing.times), &timing.weights[..]] {
                self.encoder.frames.encode(column, Packing::Fast, &mut self.records);
            }
            let written = &self.records[start..];
            let known = *self.timings.entry(xxh3_128(written)).or_insert(start);
            // Senders choose timestamps, and so can choose a hash.
            let offset = if self.records[known..].starts_with(written) { known } else { start };
            if offset < start {
                self.records.truncate(start);
            }
            self.last_timing = (timing.clone(), offset);
        }
        self.last_timing.1
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.series.sort_unstable();
        let (mut fingerprints, mut offsets) = (Vec::new(), Vec::new());
        for alike in self.series.chunk_by(|a, b| a.0 == b.0) {
            // Series that share a fingerprint cannot be told apart.
            let offset = if let [(_, only)] = alike { *only } else { 0 };
            fingerprints.extend(alike[0].0.to_le_bytes());
            offsets.extend(u32::try_from(offset).unwrap_or(0).to_le_bytes());
        }
        let [fingerprints, offsets, records] =
            [fingerprints, offsets, self.records].map(Bytes::from);
        SeriesCell { fingerprints, offsets, records }.encode_to_vec()
    }
}
