//! Lets logged batches go into the head side by side, and yet end as a replay of the log would.
//!
//! Only batches that share a series must keep their order, as the first value for a time stays.
//! A series' last batch is mostly a scrape old, so a batch seldom waits.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};

/// A batch's place in the log.
#[derive(Clone, Copy)]
pub struct Turn {
    number: u64,
    /// Batches with lower numbers than this must be in the head first.
    follows: u64,
}

/// The writer's part: it gives the turns out.
#[derive(Default)]
pub struct Order {
    issued: u64,
    /// By slot, the low bits of the last batch's number. Bits that are ambiguous only add a wait.
    last: Vec<u32>,
}

impl Order {
    /// Each of `slots` must be below `series`.
    pub fn next(&mut self, series: usize, slots: impl Iterator<Item = u32>) -> Turn {
        self.issued += 1;
        self.last.resize(series, 0);
        let (number, last) = (self.issued as u32, &mut self.last[..]);
        // For a series that this batch has had already, that wraps to the most.
        let between = slots.fold(u32::MAX, |least, slot| {
            let before = std::mem::replace(&mut last[slot as usize], number);
            least.min(number.wrapping_sub(before).wrapping_sub(1))
        });
        Turn { number: self.issued, follows: self.issued.saturating_sub(between.into()) }
    }
}

/// The batches that are logged, and not yet wholly in the head.
#[derive(Default)]
pub struct InFlight {
    numbers: Mutex<BTreeSet<u64>>,
    landed: Condvar,
}

impl InFlight {
    pub fn add(&self, turn: Turn) {
        self.numbers.lock().insert(turn.number);
    }

    /// Runs `apply` once its turn has come.
    pub fn land<T>(&self, turn: Turn, apply: impl FnOnce() -> T) -> T {
        self.wait_for_all_before(turn.follows);
        let outcome = apply();
        self.numbers.lock().remove(&turn.number);
        self.landed.notify_all();
        outcome
    }

    /// The caller holds the writer's lock, so that no more come.
    pub fn wait_for_all(&self) {
        self.wait_for_all_before(u64::MAX);
    }

    fn wait_for_all_before(&self, number: u64) {
        let is_due = |numbers: &mut BTreeSet<u64>| numbers.first().is_some_and(|own| *own < number);
        self.landed.wait_while(&mut self.numbers.lock(), is_due);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_follows_the_last_that_shares_a_series_even_where_numbers_wrap() {
        for issued in [10, u64::from(u32::MAX) - 2] {
            let mut order = Order { issued, last: vec![issued as u32; 9] };
            let batches = [&[1, 2][..], &[3, 3], &[4], &[2, 5, 2], &[1, 4], &[1]];
            let follows = batches.map(|own| order.next(9, own.iter().copied()).follows - issued);
            assert_eq!(follows, [1, 1, 1, 2, 4, 6]);
        }
    }
}
