//! Finding and fetching the samples at evenly spaced times.
//!
//! Scrapes are regular, so the index at each time is predicted, and only its neighbours are looked
//! at. Where a step is one, two or four scrapes long, eight steps are taken at once.

use multiversion::multiversion;

use crate::model::{Millis, Steps};

const BLOCK: usize = 8;

/// For edges that start and advance as `edges` do, counts the times at or before each.
pub(super) fn count_samples(times: &[Millis], edges: Steps, counts: &mut [u32]) {
    if let [count] = counts {
        *count = times.partition_point(|&time| time <= edges.start) as u32;
        return;
    }
    let cursor = Cursor::new(times, edges);
    // The blocks' arithmetic does not saturate.
    let is_tame =
        edges.time(counts.len()).0.unsigned_abs().max(edges.start.0.unsigned_abs()) < 1 << 61;
    match cursor.stride.saturating_add(ONE / 64) / (ONE / 32) {
        32 if is_tame => count_in_blocks::<1>(cursor, counts),
        64 if is_tame => count_in_blocks::<2>(cursor, counts),
        128 if is_tame => count_in_blocks::<4>(cursor, counts),
        _ => count_singly(cursor, counts),
    }
}

/// A prediction is a number of samples in fixed point.
const ONE: u64 = 1 << 32;

struct Cursor<'a> {
    times: &'a [Millis],
    interval: Millis,
    /// Samples for each millisecond, and for each step, in fixed point.
    per_milli: f64,
    stride: u64,
    edge: Millis,
    predicted: u64,
    /// At the edge before.
    count: usize,
}

impl<'a> Cursor<'a> {
    fn new(times: &'a [Millis], edges: Steps) -> Self {
        let (per_milli, interval) = (ONE as f64 / usual_gap(times), edges.interval);
        let stride = (interval.0 as f64 * per_milli) as u64;
        Self { times, interval, per_milli, stride, edge: edges.start, predicted: 0, count: 0 }
    }

    /// Takes one vector comparison for each edge, however many samples lie between two. Times that
    /// wander by a scrape or two, as cAdvisor's do, cost no more than steady ones.
    #[inline(always)]
    fn count(&mut self, counts: &mut [u32]) {
        for slot in counts {
            let (guess, edge) = ((self.predicted / ONE) as usize, self.edge);
            let first = guess.saturating_sub(BLOCK / 2).min(self.times.len().saturating_sub(BLOCK));
            let near = self.times[first..].first_chunk::<BLOCK>();
            let passed = near.map(|near| {
                let mut passed = 0_u8;
                for (bit, time) in near.iter().enumerate() {
                    passed |= u8::from(time.0 <= edge.0) << bit;
                }
                passed.count_ones() as usize
            });
            match passed {
                Some(passed @ 1..BLOCK) => self.count = first + passed,
                _ => {
                    self.count += gallop(&self.times[self.count..], edge);
                    let since =
                        self.count.checked_sub(1).map_or(0, |last| (edge - self.times[last]).0);
                    let phase = ((since as f64 + 0.5) * self.per_milli) as u64;
                    self.predicted = self.count as u64 * ONE + phase.min(ONE - 1);
                }
            }
            *slot = self.count as u32;
            self.predicted = self.predicted.wrapping_add(self.stride);
            self.edge = edge + self.interval;
        }
    }
}

#[multiversion(targets = "simd")]
fn count_singly(mut cursor: Cursor<'_>, counts: &mut [u32]) {
    cursor.count(counts);
}

#[multiversion(targets = "simd")]
fn count_in_blocks<const STRIDE: usize>(mut cursor: Cursor<'_>, counts: &mut [u32]) {
    let (blocks, rest) = counts.as_chunks_mut::<BLOCK>();
    let offsets: [i64; BLOCK] =
        std::array::from_fn(|step| cursor.interval.0.wrapping_mul(step as i64));
    for block in blocks {
        let first = cursor.count + STRIDE;
        let mut holds = false;
        if let Some(near) = cursor.times.get(first - 1..first + BLOCK * STRIDE) {
            holds = true;
            for (step, offset) in offsets.iter().enumerate() {
                let edge = cursor.edge.0 + offset;
                holds &= (near[step * STRIDE].0 <= edge) & (edge < near[step * STRIDE + 1].0);
            }
        }
        if holds {
            *block = std::array::from_fn(|step| first as u32 + (step * STRIDE) as u32);
            cursor.count += BLOCK * STRIDE;
            cursor.predicted = cursor.predicted.wrapping_add(BLOCK as u64 * cursor.stride);
            cursor.edge.0 += cursor.interval.0 * BLOCK as i64;
        } else {
            cursor.count(block);
        }
    }
    cursor.count(rest);
}

/// The scrape interval in milliseconds. The mean gap is the best guess unless there was an outage.
fn usual_gap(times: &[Millis]) -> f64 {
    /// Enough gaps for times that wander to average out.
    const STRETCH: usize = 32;
    let mean_gap = |times: &[Millis]| match *times {
        [first, .., last] => (last - first).0 as f64 / (times.len() - 1) as f64,
        _ => 1.0,
    };
    let from = times.len().saturating_sub(STRETCH) / 2;
    let (mean, middle) = (mean_gap(times), mean_gap(&times[from..times.len().min(from + STRETCH)]));
    if mean > 1.02 * middle { middle } else { mean }
}

/// Counts the times at or before `edge`, in time logarithmic in that count.
fn gallop(times: &[Millis], edge: Millis) -> usize {
    let mut limit = 1;
    while times.get(limit - 1).is_some_and(|&time| time <= edge) {
        limit *= 2;
    }
    let passed = limit / 2;
    passed + times[passed..(limit - 1).min(times.len())].partition_point(|&time| time <= edge)
}

/// Sets `out` to the items that lie `back` before each of the rising indices. Where there is no
/// such item it takes any other; there must be one.
#[inline]
pub(super) fn gather<T: Copy>(items: &[T], indices: &[u32], back: usize, out: &mut [T]) {
    match indices[indices.len() / 2..] {
        _ if indices.len() < BLOCK => gather_singly(items, indices, back, out),
        [a, b, ..] if b == a + 1 => gather_in_blocks::<T, 1>(items, indices, back, out),
        [a, b, ..] if b == a + 2 => gather_in_blocks::<T, 2>(items, indices, back, out),
        [a, b, ..] if b == a + 4 => gather_in_blocks::<T, 4>(items, indices, back, out),
        _ => gather_singly(items, indices, back, out),
    }
}

#[inline(always)]
pub(super) fn gather_singly<T: Copy>(items: &[T], indices: &[u32], back: usize, out: &mut [T]) {
    for (out, &index) in out.iter_mut().zip(indices) {
        *out = *items.get((index as usize).wrapping_sub(back)).unwrap_or(&items[0]);
    }
}

#[multiversion(targets = "simd")]
fn gather_in_blocks<T: Copy, const STRIDE: usize>(
    items: &[T],
    indices: &[u32],
    back: usize,
    out: &mut [T],
) {
    let ((blocks, rest), (outs, out_rest)) =
        (indices.as_chunks::<BLOCK>(), out.as_chunks_mut::<BLOCK>());
    for (out, block) in outs.iter_mut().zip(blocks) {
        let is_even =
            *block == std::array::from_fn(|step| block[0].wrapping_add((step * STRIDE) as u32));
        let from = items.get((block[0] as usize).wrapping_sub(back)..).unwrap_or_default();
        match from.get(..BLOCK * STRIDE) {
            Some(near) if is_even => *out = std::array::from_fn(|step| near[step * STRIDE]),
            _ => gather_singly(items, block, back, out),
        }
    }
    gather_singly(items, rest, back, out_rest);
}
