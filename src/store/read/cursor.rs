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
    /// The last series' parts, each with how many floats it gave. Their times are still in place.
    layout: Vec<(u32, usize)>,
    /// The last series' times after those that the next one has kept.
    replaced_times: Vec<Millis>,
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
        let pieces = if range.is_empty() { &[] } else { pieces };
        let mut version = std::mem::take(&mut self.samples.times_version);
        let mut layout = std::mem::take(&mut self.layout);
        let alike = self.read_alike(parts, pieces, &layout, range)?;
        let (times, mut kept) = (&mut self.samples.times, self.samples.values.len());
        match kept {
            0 => std::mem::swap(times, &mut self.replaced_times),
            _ => times[kept..].clone_into(&mut self.replaced_times),
        }
        times.truncate(kept);
        layout.truncate(alike);
        if self.append(parts, &pieces[alike..], range, &mut layout)? {
            self.layout = layout;
        } else {
            self.merge(parts, pieces, range)?;
            if std::mem::take(&mut kept) > 0 {
                version = 0;
            }
        }
        let samples = &mut self.samples;
        if samples.starts.iter().all(|&start| start == Millis::ZERO) {
            samples.starts.clear();
        } else {
            samples.starts.resize(samples.times.len(), Millis::ZERO);
        }
        let bytes = bytemuck::cast_slice::<Millis, u8>;
        samples.times_version = match version {
            1.. if bytes(&samples.times[kept..]) == bytes(&self.replaced_times) => version,
            1.. if !(version + 1).is_multiple_of(VERSION_LOT) => version + 1,
            _ => NEXT_LOT.fetch_add(VERSION_LOT, Relaxed),
        };
        Ok(samples)
    }

    /// Starts a series with the values of those first pieces that have the last series' times, as
    /// the series of one target do. Says how many there are.
    #[inline]
    fn read_alike(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        layout: &[(u32, usize)],
        range: TimeRange,
    ) -> Result<usize, ReadError> {
        let Samples { values, starts, histograms, .. } = &mut self.samples;
        values.clear();
        starts.clear();
        histograms.clear();
        let mut alike = 0;
        for (&Piece { locator, part }, &(before, count)) in pieces.iter().zip(layout) {
            let (Part::Block(block), clock) =
                (&parts[part as usize], &mut self.clocks[part as usize])
            else {
                break;
            };
            if (part, clock.wanted()) != (before, count)
                || !block.read_values(locator, range, clock, values)?
            {
                break;
            }
            alike += 1;
        }
        Ok(alike)
    }

    /// Returns whether the pieces followed one another in time, as they do without late writes.
    #[inline]
    fn append(
        &mut self,
        parts: &[Part],
        pieces: &[Piece],
        range: TimeRange,
        layout: &mut Vec<(u32, usize)>,
    ) -> Result<bool, ReadError> {
        let (samples, mut in_order) = (&mut self.samples, true);
        for &Piece { locator, part } in pieces {
            let known = samples.times.len();
            parts[part as usize].read(locator, range, &mut self.clocks[part as usize], samples)?;
            layout.push((part, samples.times.len() - known));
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
            clear(&mut self.samples);
            self.append(parts, &pieces, range, &mut Vec::new())?;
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
