//! KLL (Karnin, Lang and Liberty, 2016): quantiles within an error in rank.

use datasketches::common::SearchCriteria;
use datasketches::kll::KllSketch;
use xxhash_rust::xxh3::xxh3_64;

use super::bytes::{BadSketch, require, require_same, take_frame};
use super::{KllSize, Sketch, Stored};
use crate::kernel::{from_sort_key, quantile_by_rank, sort_key};

/// It holds sort keys, so NaN and the infinities are ranked like any other value.
#[derive(Clone, Debug)]
pub struct Kll(KllSketch<i64>);

impl Kll {
    /// Sketches that will be merged need different seeds, or their errors line up.
    pub fn new(size: KllSize, seed: u64) -> Result<Self, BadSketch> {
        let sketch = KllSketch::new(size.0).map_err(|_| BadSketch::Impossible("size"))?;
        Ok(Self(sketch).with_seed(seed))
    }

    pub fn with_seed(self, seed: u64) -> Self {
        Self(self.0.with_random_seed(seed))
    }

    pub fn size(&self) -> KllSize {
        KllSize(self.0.k())
    }

    pub fn count(&self) -> u64 {
        self.0.total_weight()
    }

    /// Whether it still holds every value.
    pub fn is_exact(&self) -> bool {
        !self.0.is_estimation_mode()
    }

    pub fn add(&mut self, value: f64) {
        self.0.update(sort_key(value));
    }

    /// Prometheus's quantile, but for [`KllSize::rank_error`].
    pub fn quantile(&self, quantile: f64) -> f64 {
        let (view, count) = (self.0.sorted_view(), self.count() as usize);
        quantile_by_rank(quantile, count, |rank| {
            let share = match rank {
                0 => 0.0,
                _ if rank + 1 == count => 1.0,
                _ => (rank as f64 + 0.5) / count as f64,
            };
            let key = view.quantile(share, SearchCriteria::Inclusive).ok().flatten();
            key.map_or(f64::NAN, from_sort_key)
        })
    }
}

impl Sketch for Kll {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.size(), other.size())?;
        require(self.count().checked_add(other.count()).is_some(), "count")?;
        self.0.merge(&other.0);
        Ok(())
    }

    fn clear(&mut self) {
        self.0.reset();
    }

    fn heap_bytes(&self) -> usize {
        self.0.estimated_size()
    }
}

impl Stored for Kll {
    fn write(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.serialize());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let all = *bytes;
        let sketch = take_frame(bytes, KllSketch::deserialize_frame)?;
        // The generator's state is not stored.
        Ok(Self(sketch).with_seed(xxh3_64(&all[..all.len() - bytes.len()])))
    }
}
