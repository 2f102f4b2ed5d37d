//! UnivMon (Liu et al., 2016): one sketch for many statistics of the items' counts. At a size that
//! is of any use, none of them has a proven bound.
//!
//! Each level sees half of the items of the one before, and knows its own heavy hitters. A sum over
//! all items is twice the next level's, corrected by those.

use super::bytes::{BadSketch, put, take_count};
use super::sparse::hash;
use super::{CountSketch, Sketch, SpaceSaving, Stored, Table};

const TABLE: Table = Table { rows: 5, columns: 4096 };
const HEAVY_HITTERS: u32 = 512;
const MOST_LEVELS: usize = 32;
const SAMPLING_SEED: u64 = u64::MAX;

/// Levels are added as items reach them.
#[derive(Clone, Debug, Default)]
pub struct UnivMon(Vec<Level>);

#[derive(Clone, Debug)]
struct Level {
    counts: CountSketch,
    heavy: SpaceSaving,
}

impl Level {
    fn count(&self, item: u64) -> f64 {
        let certain = self.heavy.estimate(&item);
        match certain.low < certain.high {
            true => self.counts.count(item).max(certain.low).min(certain.high),
            false => certain.value,
        }
    }
}

/// The deepest level that sees the item.
fn depth(item: u64) -> usize {
    (hash(item, SAMPLING_SEED).trailing_zeros() as usize).min(MOST_LEVELS - 1)
}

impl UnivMon {
    /// `weight` must be finite and not negative.
    pub fn add(&mut self, item: u64, weight: f64) {
        if weight > 0.0 {
            for level in self.levels(depth(item) + 1) {
                level.counts.add(item, weight);
                level.heavy.add(item, weight);
            }
        }
    }

    pub fn count(&self, item: u64) -> f64 {
        self.0.first().map_or(0.0, |level| level.count(item))
    }

    pub fn distinct(&self) -> f64 {
        self.sum(|_| 1.0).max(self.0.len().min(1) as f64)
    }

    pub fn l2(&self) -> f64 {
        self.sum(|count| count * count).max(0.0).sqrt()
    }

    /// In bits. The total is estimated too, so that sampling errors largely cancel.
    pub fn entropy(&self) -> f64 {
        let total = self.sum(|count| count);
        if total > 0.0 {
            self.sum(|count| count / total * (total / count).log2()).max(0.0)
        } else {
            0.0
        }
    }

    /// Estimates the sum of `term` over the counts of all items.
    fn sum(&self, term: impl Fn(f64) -> f64) -> f64 {
        self.0.iter().enumerate().rev().fold(0.0, |deeper, (index, level)| {
            let heavy =
                level.heavy.ranking().into_iter().map(|(&item, _)| (item, level.count(item)));
            if level.heavy.floor() == 0.0 {
                return heavy.map(|(_, count)| term(count)).sum();
            }
            let sign = |item| if depth(item) > index { -1.0 } else { 1.0 };
            2.0 * deeper + heavy.map(|(item, count)| sign(item) * term(count)).sum::<f64>()
        })
    }

    fn levels(&mut self, count: usize) -> &mut [Level] {
        let empty = || Level {
            counts: CountSketch::of_possible(TABLE),
            heavy: SpaceSaving::new(HEAVY_HITTERS),
        };
        self.0.resize_with(self.0.len().max(count), empty);
        &mut self.0[..count]
    }
}

impl Sketch for UnivMon {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        self.levels(other.0.len()).iter_mut().zip(&other.0).try_for_each(|(own, other)| {
            own.counts.merge(&other.counts)?;
            own.heavy.merge(&other.heavy)
        })
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn heap_bytes(&self) -> usize {
        let bytes = |level: &Level| level.counts.heap_bytes() + level.heavy.heap_bytes();
        self.0.capacity() * size_of::<Level>() + self.0.iter().map(bytes).sum::<usize>()
    }
}

impl Stored for UnivMon {
    fn write(&mut self, out: &mut Vec<u8>) {
        put(out, self.0.len());
        for level in &mut self.0 {
            level.counts.write(out);
            level.heavy.write(out);
        }
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let mut sketch = Self::default();
        // Merging checks that each part has the size that it must have.
        for level in sketch.levels(take_count(bytes, MOST_LEVELS)?) {
            level.counts.merge(&CountSketch::read(bytes)?)?;
            level.heavy.merge(&SpaceSaving::read(bytes)?)?;
        }
        Ok(sketch)
    }
}
