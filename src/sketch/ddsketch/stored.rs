//! A DDSketch's bytes. They end by themselves, and leave out the mapping, which cells share.
//!
//! ```text
//! sketch = varint(2n + 1) float64{n}      n exact values
//!        | run* 0
//! run    = varint(2 bins) zigzag(first key - previous run's end) block{bins / 32, rounded up}
//! block  = depth:u8 plane:u32{depth}      bit i of plane p is bit p of the i-th count
//! ```
//!
//! Most counts are small, and those of neighbours alike, so a bin takes two or three bits.

use multiversion::multiversion;

use super::{DdSketch, EXACT_VALUES, Key};
use crate::sketch::bytes::{
    BadSketch, put, put_float, require, take, take_array, take_bytes, take_float,
};

const BLOCK: usize = u32::BITS as usize;
/// A run ends at more empty bins than this, which would take more bytes than a new run's header.
const MAX_EMPTY: usize = 2 * BLOCK;

impl DdSketch {
    /// Appends the sketch to `out`.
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
                put(out, 2 * run.len());
                put(out, first + run.start as Key - end);
                write_blocks(&counts[run], out);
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
            let bins = header as usize / 2;
            end = first + bins as i64;
            let (lowest, highest) = (self.mapping.nan().into(), self.mapping.infinity().into());
            require(bins > 0 && first >= lowest && end - 1 <= highest, "bin")?;
            merge_blocks(self, first as Key, bins, bytes)?;
            header = take(bytes)?;
        }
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

#[multiversion(targets("x86_64+avx2+lzcnt"))]
fn write_blocks(counts: &[u32], out: &mut Vec<u8>) {
    for counts in counts.chunks(BLOCK) {
        let mut block = [0; BLOCK];
        block[..counts.len()].copy_from_slice(counts);
        let depth = u32::BITS - block.iter().fold(0, |bits, count| bits | count).leading_zeros();
        out.push(depth as u8);
        for bit in 0..depth {
            let plane = (0..BLOCK).fold(0, |plane, bin| plane | (block[bin] >> bit & 1) << bin);
            out.extend(plane.to_le_bytes());
        }
    }
}

#[multiversion(targets("x86_64+avx512f+popcnt", "x86_64+avx2+popcnt"))]
fn merge_blocks(
    sketch: &mut DdSketch,
    first: Key,
    bins: usize,
    bytes: &mut &[u8],
) -> Result<(), BadSketch> {
    sketch.bins.cover(first, bins.next_multiple_of(BLOCK));
    for start in (0..bins).step_by(BLOCK) {
        let [depth] = take_array(bytes)?;
        require(u32::from(depth) <= u32::BITS, "depth of counts")?;
        let planes = take_bytes(bytes, usize::from(depth) * size_of::<u32>())?.as_chunks().0;
        let in_run = u32::MAX >> (start + BLOCK).saturating_sub(bins);
        let (mut counts, mut total) = ([0; BLOCK], 0);
        for plane in planes.iter().rev().map(|&plane| u32::from_le_bytes(plane) & in_run) {
            counts = std::array::from_fn(|bin| 2 * counts[bin] + (plane >> bin & 1));
            total = 2 * total + u64::from(plane.count_ones());
        }
        sketch.binned += sketch.make_room(total)?;
        sketch.bins.add_run(first + start as Key, &counts);
    }
    Ok(())
}
