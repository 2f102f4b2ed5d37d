//! Exact statistics of how often each value occurs.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::{Accumulator, MISSING, Sum, Windows, sort_key};
use crate::model::{Budget, OverBudget, Reservation};

/// Shannon's entropy of counts that are finite and not negative.
#[derive(Clone, Copy, Debug)]
pub struct Entropy {
    total: f64,
    /// In bits. Merging entropies, rather than sums of `c log c`, adds only positive terms, so a
    /// tiny entropy keeps its precision.
    pub bits: f64,
}

impl Entropy {
    /// Counts are scaled down by this, exactly, so that their total cannot overflow.
    const SHRINK: f64 = (1u64 << 40) as f64;
}

impl Accumulator for Entropy {
    const EMPTY: Self = Self { total: -1.0, bits: 0.0 };

    fn is_empty(&self) -> bool {
        self.total < 0.0
    }

    fn push(&mut self, count: f64) {
        self.merge(&Self { total: count / Self::SHRINK, bits: 0.0 });
    }

    fn merge(&mut self, other: &Self) {
        let (small, large) =
            if other.total < self.total { (*other, *self) } else { (*self, *other) };
        let total = small.total + large.total;
        let share = small.total / total;
        *self = if small.total > 0.0 && share > 0.0 {
            let of_large = large.bits - (-share).ln_1p() * std::f64::consts::LOG2_E;
            Self { total, bits: share * (small.bits - share.log2()) + (1.0 - share) * of_large }
        } else {
            large
        };
    }
}

/// The L2 norm of finite values, whose squares may overflow or vanish.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    squares: Sum,
    largest: f64,
    /// Of the values scaled by `1 / SCALE` and by `SCALE`.
    shrunk_squares: f64,
    grown_squares: f64,
}

impl Norm {
    /// 2^600.
    const SCALE: f64 = f64::from_bits((1023 + 600) << 52);

    pub fn value(&self) -> f64 {
        match self.largest {
            1e140.. => self.shrunk_squares.sqrt() * Self::SCALE,
            ..1e-140 => self.grown_squares.sqrt() / Self::SCALE,
            _ => self.squares.value().sqrt(),
        }
    }
}

impl Accumulator for Norm {
    const EMPTY: Self =
        Self { squares: Sum::EMPTY, largest: 0.0, shrunk_squares: 0.0, grown_squares: 0.0 };

    fn is_empty(&self) -> bool {
        self.squares.is_empty()
    }

    #[inline(always)]
    fn push(&mut self, value: f64) {
        self.squares.push(value * value);
        self.largest = self.largest.max(value.abs());
        self.shrunk_squares += (value / Self::SCALE).powi(2);
        self.grown_squares += (value * Self::SCALE).powi(2);
    }

    fn merge(&mut self, other: &Self) {
        self.squares.merge(&other.squares);
        self.largest = self.largest.max(other.largest);
        self.shrunk_squares += other.shrunk_squares;
        self.grown_squares += other.grown_squares;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrequencyStatistic {
    Distinct,
    Entropy,
    L2,
}

/// A dictionary of one series' values, which must be finite. -0 and 0 are one value.
#[derive(Debug)]
pub struct Frequencies {
    codes: foldhash::HashMap<u64, u32>,
    /// By code.
    values: Vec<f64>,
    /// The code of each sample.
    coded: Vec<u32>,
    held: Reservation,
}

impl Frequencies {
    /// A map entry at its lowest load, the value, its count and its place in a ranking.
    const BYTES_PER_KEY: usize = 96;

    pub fn new(budget: &Budget) -> Result<Self, OverBudget> {
        let held = budget.reserve(0)?;
        Ok(Self { codes: Default::default(), values: Vec::new(), coded: Vec::new(), held })
    }

    pub fn load(&mut self, samples: &[f64]) -> Result<(), OverBudget> {
        let fixed = samples.len() * size_of::<u32>();
        self.codes.clear();
        self.values.clear();
        self.coded.clear();
        for block in samples.chunks(256) {
            self.held.grow_to(fixed + (self.values.len() + block.len()) * Self::BYTES_PER_KEY)?;
            self.coded.extend(block.iter().map(|value| value + 0.0).map(|value| {
                *self.codes.entry(value.to_bits()).or_insert_with(|| {
                    self.values.push(value);
                    self.values.len() as u32 - 1
                })
            }));
        }
        Ok(())
    }

    /// Sets `out`, which has one float for each step, from windows placed on the loaded series.
    pub fn slide(&self, statistic: FrequencyStatistic, windows: &Windows, out: &mut [f64]) {
        /// Each `c log c` is held in this fixed point, so that taking it away again is exact.
        const ONE: f64 = (1u64 << 52) as f64;
        let term = |count: usize| match statistic {
            FrequencyStatistic::Distinct => i128::from(count > 0),
            FrequencyStatistic::L2 => (count as i128).pow(2),
            FrequencyStatistic::Entropy => (count as f64 * (count as f64).log2() * ONE) as i128,
        };
        // Logarithms are slow, and most counts are small.
        let terms =
            Vec::from_iter((0..=self.coded.len() - self.values.len() + 1).take(64).map(term));
        let term = |count: usize| terms.get(count).copied().unwrap_or_else(|| term(count));
        out.fill(MISSING);
        self.walk(
            windows,
            0,
            |total, _, old, new| *total += term(new) - term(old),
            |&total, step, count| {
                out[step] = match statistic {
                    FrequencyStatistic::Distinct => total as f64,
                    FrequencyStatistic::L2 => (total as f64).sqrt(),
                    FrequencyStatistic::Entropy => {
                        (term(count) - total) as f64 / ONE / count as f64
                    }
                }
            },
        );
    }

    /// Calls `found` with the step, value and count of each window's `limits[step]` most frequent
    /// values. Of equally frequent values, the least come first.
    pub fn most_frequent<E>(
        &self,
        limits: &[usize],
        windows: &Windows,
        mut found: impl FnMut(usize, f64, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut outcome = Ok(());
        self.walk(
            windows,
            BTreeSet::new(),
            |ranking, code, old, new| {
                let entry = |count| (Reverse(count), sort_key(self.values[code]), code);
                ranking.remove(&entry(old));
                ranking.extend((new > 0).then(|| entry(new)));
            },
            |ranking, step, _| {
                if outcome.is_ok() {
                    let mut leaders = ranking.iter().take(limits[step]);
                    outcome = leaders
                        .try_for_each(|&(count, _, code)| found(step, self.values[code], count.0));
                }
            },
        );
        outcome
    }

    /// Tells `recount` of each code whose count differs from the window before, with the old and
    /// the new count, and then `visit` of the step and its number of samples, if it has any.
    fn walk<State>(
        &self,
        windows: &Windows,
        mut state: State,
        mut recount: impl FnMut(&mut State, usize, usize, usize),
        mut visit: impl FnMut(&State, usize, usize),
    ) {
        let mut counts = vec![0u32; self.values.len()];
        let mut told = counts.clone();
        for (step, moved) in windows.live().zip(windows.moves()) {
            let (left, entered) = (&self.coded[moved.left], &self.coded[moved.entered]);
            left.iter().for_each(|&code| counts[code as usize] -= 1);
            entered.iter().for_each(|&code| counts[code as usize] += 1);
            for code in left.iter().chain(entered).map(|&code| code as usize) {
                let old = std::mem::replace(&mut told[code], counts[code]);
                if old != counts[code] {
                    recount(&mut state, code, old as usize, counts[code] as usize);
                }
            }
            if !moved.window.is_empty() {
                visit(&state, step, moved.window.len());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entropy_and_norm_hold_at_the_ends_of_the_float_range() {
        for scale in [1.0, 1e-200, 4e307] {
            let counts = [0.0, 2.0, 1.0, 1.0].map(|count| count * scale);
            assert!((Entropy::of(counts).bits - 1.5).abs() < 1e-15, "{scale}");
            assert!((Norm::of(counts).value() / scale - 6f64.sqrt()).abs() < 1e-15, "{scale}");
        }
        assert_eq!((Entropy::of([0.0, 0.0]).bits, Entropy::of([7.0]).bits), (0.0, 0.0));
        assert!(!Entropy::of([0.0]).is_empty());
    }
}
