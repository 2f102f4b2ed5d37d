//! The greatest few values at each step, among rows that pass by one at a time.

use std::cmp::Ordering;

use multiversion::multiversion;

use super::is_missing;

/// A value's sort key, and the row that has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entrant {
    pub key: i64,
    pub row: u32,
}

impl Entrant {
    /// The better one is the lesser.
    #[inline]
    pub fn compare(&self, other: &Self, tie: impl Fn(u32, u32) -> Ordering) -> Ordering {
        other.key.cmp(&self.key).then_with(|| tie(self.row, other.row))
    }
}

/// Each step collects entrants until it has twice as many as wanted, drops the worse half, and
/// raises its bar. Soon nearly all values fail one vector comparison with the bars.
///
/// Wherever keys are equal, `tie` orders the rows, better first.
#[derive(Debug)]
pub struct Leaders {
    wanted: usize,
    capacity: usize,
    entrants: Vec<Entrant>,
    lens: Vec<u32>,
    bars: Vec<i64>,
}

impl Leaders {
    /// For the `wanted` best, at least one, of at most `rows`.
    pub fn new(wanted: usize, rows: usize, steps: usize) -> Self {
        let capacity = Self::capacity(wanted, rows);
        let entrants = vec![Entrant::default(); capacity * steps];
        Self { wanted, capacity, entrants, lens: vec![0; steps], bars: vec![i64::MIN; steps] }
    }

    pub fn bytes(wanted: usize, rows: usize, steps: usize) -> usize {
        (Self::capacity(wanted, rows) + 1).saturating_mul(steps * size_of::<Entrant>())
    }

    fn capacity(wanted: usize, rows: usize) -> usize {
        wanted.saturating_mul(2).max(8).min(rows)
    }

    pub fn offer(
        &mut self,
        row: u32,
        values: &[f64],
        key: impl Fn(f64) -> i64,
        tie: impl Fn(u32, u32) -> Ordering,
    ) {
        for (first, block) in (0..).step_by(64).zip(values.chunks(64)) {
            let mut passing = passing(block, &self.bars[first..], &key);
            while passing != 0 {
                let step = first + passing.trailing_zeros() as usize;
                self.admit(step, Entrant { key: key(values[step]), row }, &tie);
                passing &= passing - 1;
            }
        }
    }

    pub fn merge(&mut self, other: &Self, tie: impl Fn(u32, u32) -> Ordering) {
        for step in 0..self.lens.len() {
            for &entrant in &other.entrants[step * other.capacity..][..other.lens[step] as usize] {
                if entrant.key >= self.bars[step] {
                    self.admit(step, entrant, &tie);
                }
            }
        }
    }

    /// In no order, the step's best entrants, and maybe some more.
    pub fn at(&mut self, step: usize) -> &mut [Entrant] {
        &mut self.entrants[step * self.capacity..][..self.lens[step] as usize]
    }

    /// The step's `count` best entrants, of no more than were wanted, in no order.
    pub fn best(
        &mut self,
        step: usize,
        count: usize,
        tie: impl Fn(u32, u32) -> Ordering,
    ) -> &mut [Entrant] {
        let entrants = self.at(step);
        if count >= entrants.len() {
            return entrants;
        }
        entrants.select_nth_unstable_by(count, |a, b| a.compare(b, &tie)).0
    }

    #[inline]
    fn admit(&mut self, step: usize, entrant: Entrant, tie: &impl Fn(u32, u32) -> Ordering) {
        if self.lens[step] as usize == self.capacity {
            let last = self.wanted - 1;
            let better = |a: &Entrant, b: &Entrant| a.compare(b, tie);
            self.bars[step] = self.at(step).select_nth_unstable_by(last, better).1.key;
            self.lens[step] = self.wanted as u32;
        }
        self.entrants[step * self.capacity + self.lens[step] as usize] = entrant;
        self.lens[step] += 1;
    }
}

/// One bit for each of up to 64 values that reaches its bar.
#[multiversion(targets = "simd")]
fn passing(values: &[f64], bars: &[i64], key: &impl Fn(f64) -> i64) -> u64 {
    let mut mask = 0;
    for (bit, (&value, &bar)) in values.iter().zip(bars).enumerate() {
        mask |= u64::from(!is_missing(value) & (key(value) >= bar)) << bit;
    }
    mask
}
