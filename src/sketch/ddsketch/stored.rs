//! A DDSketch's bytes. They end by themselves, and leave out the mapping, which cells share.
//!
//! ```text
//! sketch = varint(2n + 1) float64{n}      n exact values
//!        | run* 0
//! run    = varint(8 bins + 2 log2(width)) zigzag(first key - previous run's end) uint{bins}
//! ```

use super::{DdSketch, EXACT_VALUES, Key};
use crate::sketch::bytes::{BadSketch, put, put_float, require, take, take_bytes, take_float};

/// A run ends at more empty bins than this, which would cost more to read than a new run's header.
const MAX_EMPTY: usize = 4;

impl DdSketch {
    /// Appends the sketch to `out`, at about a byte for each bin in use.
    pub fn write(&mut self, out: &mut Vec<u8>) {
        if self.is_exact() {
            put(out, 2 * self.exact.len() + 1);
            return self.exact.iter().for_each(|&value| put_float(out, value));
        }
        self.settle();
        let mut end = 0;
        for (first, counts) in self.bins.stretches() {
            let mut from = 0;
            while let Some(run) = next_run(counts, from) {
                from = run.end;
                write_run(out, first + run.start as Key - end, &counts[run]);
                end = first + from as Key;
            }
        }
        out.push(0);
    }

    /// Merges the sketch that `bytes` start with, which must have this one's mapping, and moves
    /// past it. After an error, only a part of it may have been merged.
    pub fn merge_bytes(&mut self, bytes: &mut &[u8]) -> Result<(), BadSketch> {
        let mut header: u32 = take(bytes)?;
        if header % 2 == 1 {
            require(header as usize / 2 <= EXACT_VALUES, "number of values")?;
            self.make_room(u64::from(header / 2))?;
            return (0..header / 2)
                .try_for_each(|_| take_float(bytes).map(|value| self.add(value)));
        }
        let mut end = 0;
        while header != 0 {
            let first = end + i64::from(take::<Key>(bytes)?);
            let bins = header as usize / 8;
            end = first + bins as i64;
            let (lowest, highest) = (self.mapping.nan().into(), self.mapping.infinity().into());
            require(bins > 0 && first >= lowest && end - 1 <= highest, "bin")?;
            match header % 8 {
                0 => self.merge_run::<1>(first as Key, take_bytes(bytes, bins)?),
                2 => self.merge_run::<2>(first as Key, take_bytes(bytes, 2 * bins)?),
                4 => self.merge_run::<4>(first as Key, take_bytes(bytes, 4 * bins)?),
                _ => Err(BadSketch::Impossible("width of counts")),
            }?;
            header = take(bytes)?;
        }
        Ok(())
    }

    #[inline]
    fn merge_run<const WIDTH: usize>(&mut self, first: Key, run: &[u8]) -> Result<(), BadSketch> {
        let counts = run.as_chunks::<WIDTH>().0.iter().map(|count| {
            let mut widened = [0; 4];
            widened[..WIDTH].copy_from_slice(count);
            u32::from_le_bytes(widened)
        });
        let total = counts.clone().map(u64::from).sum();
        self.binned += self.make_room(total)?;
        self.bins.add_run(first, counts);
        Ok(())
    }
}

fn next_run(counts: &[u32], from: usize) -> Option<std::ops::Range<usize>> {
    let start = from + counts[from..].iter().position(|&count| count > 0)?;
    let mut end = start + 1;
    // Jumping to the furthest filled bin in reach skips most of a dense run.
    while let Some(gap) = counts[end..].iter().take(MAX_EMPTY + 1).rposition(|&count| count > 0) {
        end += gap + 1;
    }
    Some(start..end)
}

fn write_run(out: &mut Vec<u8>, gap: Key, counts: &[u32]) {
    let bits = counts.iter().fold(0, |bits, count| bits | count);
    let log_width = usize::from(bits > 0xff) + usize::from(bits > 0xffff);
    put(out, 8 * counts.len() + 2 * log_width);
    put(out, gap);
    match log_width {
        0 => out.extend(counts.iter().map(|&count| count as u8)),
        1 => out.extend(counts.iter().flat_map(|&count| (count as u16).to_le_bytes())),
        _ => out.extend(counts.iter().flat_map(|count| count.to_le_bytes())),
    }
}
