//! Puts one series together from its pieces in several parts.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Part;
use crate::model::{Exemplar, Millis, Samples, TimeRange};
use crate::store::ReadError;
use crate::store::block::Clock;
use crate::store::samples::{clear, sort_floats};

/// Where a series lies in one part.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Piece {
    pub locator: u64,
    /// A position in the list of parts that goes with it.
    pub part: u32,
}

/// Buffers that are reused from series to series.
#[derive(Default)]
pub struct Cursor {
    pub(super) samples: Samples,
    previous_times: Vec<Millis>,
    /// One for each part.
    clocks: Vec<Clock>,
}

/// Versions are handed to cursors in lots, so that no two give out the same.
const VERSION_LOT: u64 = 1 << 20;
static NEXT_LOT: AtomicU64 = AtomicU64::new(VERSION_LOT);

impl Cursor {
    /// Exactly the samples in `range`.
    pub fn read(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        range: TimeRange,
    ) -> Result<&mut Samples, ReadError> {
        if self.clocks.len() < parts.len() {
            self.clocks.resize_with(parts.len(), Clock::default);
        }
        std::mem::swap(&mut self.samples.times, &mut self.previous_times);
        let version = std::mem::take(&mut self.samples.times_version);
        if !self.concatenate(parts, if range.is_empty() { &[] } else { pieces }, range)? {
            self.merge(parts, pieces, range)?;
        }
        let samples = &mut self.samples;
        if samples.starts.iter().all(|&start| start == Millis::ZERO) {
            samples.starts.clear();
        } else {
            samples.starts.resize(samples.times.len(), Millis::ZERO);
        }
        let bytes = bytemuck::cast_slice::<Millis, u8>;
        samples.times_version = match version {
            1.. if bytes(&samples.times) == bytes(&self.previous_times) => version,
            1.. if !(version + 1).is_multiple_of(VERSION_LOT) => version + 1,
            _ => NEXT_LOT.fetch_add(VERSION_LOT, Relaxed),
        };
        Ok(samples)
    }

    /// Returns whether the pieces followed one another in time, as they do without late writes.
    fn concatenate(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        range: TimeRange,
    ) -> Result<bool, ReadError> {
        let samples = &mut self.samples;
        clear(samples);
        let mut in_order = true;
        for &Piece { locator, part } in pieces {
            let (part, known) = (part as usize, samples.times.len());
            parts[part].read(locator, range, &mut self.clocks[part], samples)?;
            if known > 0 && known < samples.times.len() {
                in_order &= samples.times[known - 1] < samples.times[known];
            }
        }
        Ok(in_order && samples.histograms.is_sorted_by(|a, b| a.time < b.time))
    }

    #[cold]
    fn merge(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        range: TimeRange,
    ) -> Result<(), ReadError> {
        let sequence = |piece: &Piece| parts[piece.part as usize].sequence();
        if !pieces.is_sorted_by_key(sequence) {
            let mut pieces = pieces.to_vec();
            pieces.sort_by_key(sequence);
            self.concatenate(parts, &pieces, range)?;
        }
        sort_floats(&mut self.samples, 0);
        self.samples.histograms.sort_by_key(|sample| sample.time);
        self.samples.histograms.dedup_by_key(|sample| sample.time);
        Ok(())
    }

    /// The exemplars in `range`, by time. A retry can leave one in two parts; it is given once.
    pub fn exemplars(
        parts: &[Part],
        pieces: &[Piece],
        range: TimeRange,
    ) -> Result<Vec<Exemplar>, ReadError> {
        let mut found = Vec::new();
        for piece in pieces {
            parts[piece.part as usize].read_exemplars(piece.locator, range, &mut found)?;
        }
        let order = |a: &Exemplar, b: &Exemplar| {
            (a.time, a.value.to_bits(), &a.labels).cmp(&(b.time, b.value.to_bits(), &b.labels))
        };
        found.sort_by(order);
        found.dedup_by(|a, b| order(a, b).is_eq());
        Ok(found)
    }
}
