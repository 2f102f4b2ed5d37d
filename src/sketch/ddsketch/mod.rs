//! DDSketch (Masson, Rim and Lee, 2019): quantiles within a relative error, from counts in bins
//! of equal ratio. No bin is ever collapsed, so the bound holds for every rank.

mod bins;
mod mapping;
mod stored;
#[cfg(test)]
mod tests;

use bins::Bins;
pub use mapping::{Key, Mapping};

use super::bytes::{BadSketch, require, require_same};
use super::estimate::exact_quantile;
use super::{Estimate, Sketch};
use crate::kernel::QuantileRank;

/// So many values take no more memory than the smallest window of bins.
const EXACT_VALUES: usize = 8;

/// Holds up to `u32::MAX` values. [`clear`](Self::clear) keeps its memory, so one sketch can
/// build or merge cell after cell without allocating.
#[derive(Clone, Debug)]
pub struct DdSketch {
    mapping: Mapping,
    /// Values that are not in the bins yet.
    exact: Vec<f64>,
    bins: Bins,
    binned: u32,
}

impl DdSketch {
    pub fn new(mapping: Mapping) -> Self {
        Self { mapping, exact: Vec::new(), bins: Bins::default(), binned: 0 }
    }

    pub fn mapping(&self) -> Mapping {
        self.mapping
    }

    pub fn count(&self) -> u64 {
        u64::from(self.binned) + self.exact.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        self.exact.capacity() * size_of::<f64>() + self.bins.heap_bytes()
    }

    pub fn clear(&mut self) {
        self.exact.clear();
        self.bins.clear();
        self.binned = 0;
    }

    #[inline]
    pub fn add(&mut self, value: f64) {
        if self.is_exact() && self.exact.len() < EXACT_VALUES {
            self.exact.push(value);
        } else {
            self.add_key(self.mapping.key(value));
        }
    }

    /// Adds a value by the key that this sketch's mapping gave it.
    #[inline]
    pub fn add_key(&mut self, key: Key) {
        self.binned += 1;
        self.bins.add(key, 1);
    }

    pub fn add_keys(&mut self, keys: &[Key]) {
        self.binned += keys.len() as u32;
        keys.iter().for_each(|&key| self.bins.add(key, 1));
    }

    pub fn add_all(&mut self, values: &[f64]) {
        if values.len() <= EXACT_VALUES {
            return values.iter().for_each(|&value| self.add(value));
        }
        let mut keys = [0; 128];
        for values in values.chunks(keys.len()) {
            self.mapping.keys(values, &mut keys);
            self.add_keys(&keys[..values.len()]);
        }
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.mapping, other.mapping)?;
        self.make_room(other.count())?;
        self.binned += other.binned;
        self.bins.merge(&other.bins);
        self.add_all(&other.exact);
        Ok(())
    }

    /// Prometheus's quantile of the values. The interval always holds it, and is within the
    /// mapping's error unless the two neighbours have opposite signs or are denormal.
    pub fn quantile(&mut self, quantile: f64) -> Estimate {
        if self.is_exact() {
            return Estimate::exact(exact_quantile(quantile, &mut self.exact));
        }
        let rank = match QuantileRank::new(quantile, self.count() as usize) {
            Ok(rank) => rank,
            Err(constant) => return Estimate::exact(constant),
        };
        self.settle();
        let key_at = |rank| self.bins.key_at(rank as u32).unwrap_or(self.mapping.nan());
        let keys = [rank.lower, rank.upper].map(key_at);
        let lower = self.mapping.bounds(keys[0]);
        let upper = if keys[1] == keys[0] { lower } else { self.mapping.bounds(keys[1]) };
        // Rounding is monotonic, so bounds on the two neighbours give bounds on the result.
        Estimate::between(rank.interpolate(lower.0, upper.0), rank.interpolate(lower.1, upper.1))
    }

    #[inline]
    fn is_exact(&self) -> bool {
        self.binned == 0
    }

    /// Checks that `more` values fit, which keeps every bin from overflowing.
    #[inline]
    fn make_room(&self, more: u64) -> Result<u32, BadSketch> {
        require(self.count() + more <= u64::from(u32::MAX), "count").map(|()| more as u32)
    }

    /// Puts every value in the bins, and those in order.
    fn settle(&mut self) {
        while let Some(value) = self.exact.pop() {
            self.add_key(self.mapping.key(value));
        }
        self.bins.tidy();
    }
}

impl Sketch for DdSketch {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        self.merge(other)
    }

    fn clear(&mut self) {
        self.clear();
    }

    fn heap_bytes(&self) -> usize {
        self.heap_bytes()
    }
}
