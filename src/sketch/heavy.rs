//! Heavy hitters: weighted Space-Saving (Metwally et al., 2005) and Misra-Gries (1982).
//!
//! They are one structure (Agarwal et al., "Mergeable summaries", 2012). Evicting all but the
//! heaviest `capacity` items, and raising the floor to the heaviest of the evicted, is what
//! Misra-Gries calls subtracting from every counter. So after any adds and merges, no item's weight
//! is off by more than the total weight over `capacity + 1`.

use std::hash::Hash;

use super::bytes::{
    BadSketch, put, put_float, require, require_same, take, take_array, take_bytes, take_count,
    take_float,
};
use super::{Estimate, Sketch, Stored};

/// What can be counted and stored.
pub trait Item: Clone + Hash + Ord + Send + Sync {
    fn write(&self, out: &mut Vec<u8>);
    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch>;
}

impl Item for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        take_array(bytes).map(Self::from_le_bytes)
    }
}

impl Item for Box<str> {
    fn write(&self, out: &mut Vec<u8>) {
        put(out, self.len());
        out.extend(self.as_bytes());
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let length = take(bytes)?;
        let text = str::from_utf8(take_bytes(bytes, length)?);
        text.map(Self::from).map_err(|_| BadSketch::Impossible("item"))
    }
}

impl<T: Item> Item for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        put(out, self.len());
        self.iter().for_each(|part| part.write(out));
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        (0..take_count(bytes, bytes.len())?).map(|_| T::read(bytes)).collect()
    }
}

#[derive(Clone, Copy, Debug)]
struct Counter {
    /// The weight that came while the item was held.
    seen: f64,
    /// The most that can have come while it was not.
    missed: f64,
}

impl Counter {
    fn most(self) -> f64 {
        self.seen + self.missed
    }

    fn estimate(self) -> Estimate {
        Estimate { value: self.seen, low: self.seen, high: self.most() }
    }
}

/// The heaviest items, each with an interval that always holds its weight.
#[derive(Clone, Debug)]
pub struct SpaceSaving<T = u64> {
    capacity: u32,
    /// Up to twice the capacity, so that eviction is rare and needs no heap.
    counters: foldhash::HashMap<T, Counter>,
    floor: f64,
}

impl<T: Item> SpaceSaving<T> {
    pub fn new(capacity: u32) -> Self {
        Self { capacity: capacity.max(1), counters: Default::default(), floor: 0.0 }
    }

    /// The heaviest of distinct things whose whole weights are known, each named by `item`.
    pub fn of_totals<K>(capacity: u32, mut totals: Vec<(K, f64)>, item: impl Fn(K) -> T) -> Self {
        let mut sketch = Self::new(capacity);
        let kept = sketch.capacity as usize;
        if totals.len() > kept {
            sketch.floor = totals.select_nth_unstable_by(kept, |a, b| b.1.total_cmp(&a.1)).1.1;
            totals.truncate(kept);
        }
        let counted = |(key, seen)| (item(key), Counter { seen, missed: 0.0 });
        sketch.counters.extend(totals.into_iter().map(counted));
        sketch
    }

    /// The most that an item weighs if it is not held. Zero while all weights are exact.
    pub fn floor(&self) -> f64 {
        self.floor
    }

    /// `weight` must be finite and not negative.
    #[inline]
    pub fn add(&mut self, item: T, weight: f64) {
        self.counters.entry(item).or_insert(Counter { seen: 0.0, missed: self.floor }).seen +=
            weight;
        self.evict_past(2 * self.capacity as usize);
    }

    pub fn estimate(&self, item: &T) -> Estimate {
        self.counters.get(item).unwrap_or(&Counter { seen: 0.0, missed: self.floor }).estimate()
    }

    /// The items that it holds, heaviest first, and of equal ones the least. Each one's `value` is
    /// the low end of its interval.
    pub fn ranking(&self) -> Vec<(&T, Estimate)> {
        let mut ranking =
            Vec::from_iter(self.counters.iter().map(|(item, c)| (item, c.estimate())));
        ranking.sort_unstable_by(|a, b| b.1.value.total_cmp(&a.1.value).then(a.0.cmp(b.0)));
        ranking
    }

    /// The items that may be among the `k` heaviest, or `None` if any item may.
    pub fn contenders(&self, k: usize) -> Option<Vec<(&T, Estimate)>> {
        /// An exact sum in another order may differ by this much.
        const ROUNDING: f64 = 1.0 - 1e-9;
        let mut ranking = self.ranking();
        let kth = ranking.get(k.saturating_sub(1)).map_or(0.0, |(_, weight)| weight.low * ROUNDING);
        ranking.retain(|(_, weight)| weight.high >= kth);
        (kth > self.floor).then_some(ranking)
    }

    /// Keeps no more than its capacity, as before it is stored.
    pub fn shrink(&mut self) {
        self.evict_past(self.capacity as usize);
    }

    #[inline]
    fn evict_past(&mut self, limit: usize) {
        if self.counters.len() > limit {
            let mut weights = Vec::from_iter(self.counters.values().map(|counter| counter.most()));
            self.floor =
                *weights.select_nth_unstable_by(self.capacity as usize, |a, b| b.total_cmp(a)).1;
            self.counters.retain(|_, counter| counter.most() > self.floor);
        }
    }
}

impl<T: Item> Sketch for SpaceSaving<T> {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.capacity, other.capacity)?;
        if other.floor > 0.0 {
            let absent =
                self.counters.iter_mut().filter(|(item, _)| !other.counters.contains_key(item));
            absent.for_each(|(_, counter)| counter.missed += other.floor);
        }
        for (item, more) in &other.counters {
            let unseen = Counter { seen: 0.0, missed: self.floor };
            let own = self.counters.entry(item.clone()).or_insert(unseen);
            *own = Counter { seen: own.seen + more.seen, missed: own.missed + more.missed };
        }
        self.floor += other.floor;
        self.evict_past(2 * self.capacity as usize);
        Ok(())
    }

    fn clear(&mut self) {
        self.counters.clear();
        self.floor = 0.0;
    }

    fn heap_bytes(&self) -> usize {
        self.counters.capacity() * (size_of::<(T, Counter)>() + 4)
    }
}

impl<T: Item> Stored for SpaceSaving<T> {
    fn write(&mut self, out: &mut Vec<u8>) {
        put(out, self.capacity);
        put_float(out, self.floor);
        put(out, self.counters.len());
        for (item, _) in self.ranking() {
            item.write(out);
            put_float(out, self.counters[item].seen);
            put_float(out, self.counters[item].missed);
        }
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let (capacity, floor): (u32, _) = (take(bytes)?, take_float(bytes)?);
        require(capacity > 0, "capacity")?;
        require(floor >= 0.0, "weight")?;
        let mut sketch = Self { floor, ..Self::new(capacity) };
        for _ in 0..take_count(bytes, 2 * capacity as usize)? {
            let item = T::read(bytes)?;
            let counter = Counter { seen: take_float(bytes)?, missed: take_float(bytes)? };
            require(counter.seen >= 0.0 && (0.0..=floor).contains(&counter.missed), "weight")?;
            require(sketch.counters.insert(item, counter).is_none(), "repeated item")?;
        }
        Ok(sketch)
    }
}

/// How often the most frequent items occur: exactly while they fit, and otherwise short by no more
/// than [`floor`](SpaceSaving::floor). It is Space-Saving with whole weights.
pub type MisraGries<T = u64> = SpaceSaving<T>;
