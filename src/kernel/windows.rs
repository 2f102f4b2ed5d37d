//! Which samples of a series lie in the window of each step.

use std::ops::Range;

use multiversion::multiversion;

use super::stride::{count_samples, gather, gather_singly};
use super::{Accumulator, MISSING};
use crate::model::{Millis, Steps, TimeRange};

/// The windows `(t - width, t]` for evenly spaced `t`, placed on one series at a time.
#[derive(Clone, Debug)]
pub struct Windows {
    ends: Steps,
    width: Millis,
    /// The `times_version` on which they are placed.
    version: u64,
    live: Range<usize>,
    /// How many samples lie at or before each live window's start and, from `ends_at` on, its end.
    /// The two lists overlap where windows start at earlier windows' ends.
    counts: Vec<u32>,
    ends_at: usize,
}

impl Windows {
    pub fn new(ends: Steps, width: Millis) -> Self {
        Self { ends, width, version: 0, live: 0..0, counts: Vec::new(), ends_at: 0 }
    }

    /// Places the windows on these times, unless `version` shows that they are there already.
    /// Says whether they moved.
    pub fn place(&mut self, times: &[Millis], version: u64) -> bool {
        if version != 0 && version == self.version {
            return false;
        }
        self.version = version;
        self.live = match times {
            [] => 0..0,
            [first, .., last] | [first @ last] => {
                self.ends.within(TimeRange::new(*first, *last + self.width - Millis(1)))
            }
        };
        let ends = self.live_ends();
        let starts = ends.earlier(self.width);
        let lag = (self.width.0 / ends.interval.0) as usize;
        let shares_edges = lag < ends.count && starts.time(lag) == ends.start;
        self.ends_at = if shares_edges { lag } else { ends.count };
        self.counts.resize(self.ends_at + ends.count, 0);
        if shares_edges {
            count_samples(times, starts, &mut self.counts);
        } else {
            let (at_starts, at_ends) = self.counts.split_at_mut(ends.count);
            count_samples(times, starts, at_starts);
            count_samples(times, ends, at_ends);
        }
        true
    }

    pub fn ends(&self) -> Steps {
        self.ends
    }

    pub fn width(&self) -> Millis {
        self.width
    }

    /// The steps outside which every window is empty.
    pub fn live(&self) -> Range<usize> {
        self.live.clone()
    }

    pub fn live_ends(&self) -> Steps {
        self.ends.slice(self.live())
    }

    /// For each live step, the index of its window's first sample, and of the one after its last.
    #[inline]
    pub fn bounds(&self) -> (&[u32], &[u32]) {
        (&self.counts[..self.live.len()], &self.counts[self.ends_at..])
    }

    /// The indices of the samples in each live step's window.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        let (firsts, ends) = self.bounds();
        firsts.iter().zip(ends).map(|(&first, &end)| first as usize..end as usize)
    }

    /// The indices of the samples in any step's window.
    pub fn at(&self, step: usize) -> Range<usize> {
        let (firsts, ends) = self.bounds();
        match step.checked_sub(self.live.start).filter(|&index| index < firsts.len()) {
            Some(index) => firsts[index] as usize..ends[index] as usize,
            None => 0..0,
        }
    }

    /// The live steps, counted from the first of them, whose windows hold the samples at both
    /// `index - 1` and `index`.
    pub fn spanning(&self, index: usize) -> Range<usize> {
        let (firsts, ends) = self.bounds();
        let start = ends.partition_point(|&end| end as usize <= index);
        start..firsts.partition_point(|&first| (first as usize) < index).max(start)
    }

    /// About how many windows each sample lies in.
    pub fn overlap(&self) -> usize {
        ((self.width.0 / self.ends.interval.0) as usize).min(self.live.len())
    }

    /// The same windows, each less its first sample: one index for each pair of neighbours.
    pub(super) fn without_first_samples(&self) -> Self {
        let (firsts, ends) = self.bounds();
        let seconds = firsts.iter().map(|first| first + 1);
        let counts = seconds.chain(ends.iter().copied()).collect();
        Self { counts, ends_at: firsts.len(), live: self.live(), version: 0, ..*self }
    }

    /// For each live step, the samples that have left and entered since the step before.
    pub fn moves(&self) -> impl Iterator<Item = Move> {
        self.iter().scan(0..0, |before, window| {
            let left = before.start..before.end.min(window.start);
            let entered = before.end.max(window.start)..window.end;
            *before = window.clone();
            Some(Move { left, entered, window })
        })
    }

    /// Sets each live step's value to a function of its index among them and of its window, or to
    /// `MISSING` if that holds under `least` samples.
    #[inline(always)]
    pub(super) fn fill(
        &self,
        out: &mut [f64],
        least: usize,
        mut value: impl FnMut(usize, Range<usize>) -> f64,
    ) {
        for (index, (out, window)) in out.iter_mut().zip(self.iter()).enumerate() {
            *out = if window.end >= window.start + least { value(index, window) } else { MISSING };
        }
    }

    /// Sets `out` to the item of each live window's first sample, or to any if it has none.
    pub(super) fn gather_first<T: Copy>(&self, items: &[T], out: &mut [T]) {
        gather(items, self.bounds().0, 0, out);
    }

    /// The same for the item that lies `back` before the window's end: 1 for its last sample.
    pub(super) fn gather_last<T: Copy>(&self, items: &[T], back: usize, out: &mut [T]) {
        gather(items, self.bounds().1, back, out);
    }

    /// Of one item for each place between samples, those at the live windows' starts and ends.
    pub(super) fn gather_edges<'a, T: Copy + Default>(
        &self,
        items: &[T],
        buffer: &'a mut Vec<T>,
    ) -> [&'a [T]; 2] {
        buffer.resize(self.counts.len(), T::default());
        gather_singly(items, &self.counts, 0, buffer);
        [&buffer[..self.live.len()], &buffer[self.ends_at..]]
    }

    /// Replaces each live step's value by a function of it and its window's number of samples,
    /// or by `MISSING` if that is under `least`.
    pub(super) fn finish(&self, out: &mut [f64], least: u32, value: impl Fn(f64, f64) -> f64) {
        #[multiversion(targets = "simd")]
        fn finish(
            out: &mut [f64],
            firsts: &[u32],
            ends: &[u32],
            least: u32,
            value: impl Fn(f64, f64) -> f64,
        ) {
            for ((out, first), end) in out.iter_mut().zip(firsts).zip(ends) {
                let finished = value(*out, f64::from(end - first));
                *out = if end - first >= least { finished } else { MISSING };
            }
        }
        finish(out, self.bounds().0, self.bounds().1, least, value);
    }

    /// [`fill`](Self::fill) from an accumulator of each window, taking each sample at most twice.
    ///
    /// A window is split at a pivot. The part after it is one accumulator that grows; for the part
    /// before it, every suffix was accumulated when the pivot was set.
    #[inline(always)]
    pub(super) fn slide<Item, A: Accumulator<Item>>(
        &self,
        out: &mut [f64],
        least: usize,
        item: impl Fn(usize) -> Item,
        value: impl Fn(usize, &A) -> f64,
    ) {
        let mut suffixes: Vec<A> = Vec::new();
        let (mut pivot, mut after_pivot, mut taken) = (0, A::EMPTY, 0);
        self.fill(out, least, |index, window| {
            if window.start >= pivot {
                (pivot, after_pivot, taken) = (window.end, A::EMPTY, window.end);
                let mut suffix = A::EMPTY;
                suffixes.resize(window.len(), suffix);
                for (slot, sample) in suffixes.iter_mut().zip(window.clone().rev()) {
                    suffix.push(item(sample));
                    *slot = suffix;
                }
            }
            let mut grown = after_pivot;
            for sample in taken..window.end {
                grown.push(item(sample));
            }
            after_pivot = grown;
            taken = window.end;
            let mut whole = suffixes[pivot - window.start - 1];
            whole.merge(&grown);
            value(index, &whole)
        });
    }
}

/// How a window differs from the one before it, as indices of samples.
pub struct Move {
    pub left: Range<usize>,
    pub entered: Range<usize>,
    pub window: Range<usize>,
}
