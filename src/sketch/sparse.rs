//! Hashed counters of which only those in use take memory.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Table;
use super::bytes::{BadSketch, put, put_float, require, take, take_float};

#[derive(Clone, Debug, Default)]
pub(super) struct Counters(foldhash::HashMap<u64, f64>);

impl Counters {
    #[inline]
    pub fn add(&mut self, index: u64, weight: f64) {
        *self.0.entry(index).or_default() += weight;
    }

    pub fn get(&self, index: u64) -> f64 {
        self.0.get(&index).copied().unwrap_or(0.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, f64)> {
        self.0.iter().map(|(&index, &weight)| (index, weight))
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(index, weight)| self.add(index, weight));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * (size_of::<(u64, f64)>() + 4)
    }

    /// Their number, and for each the indices skipped before it and its weight.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut counters = Vec::from_iter(self.iter());
        counters.sort_unstable_by_key(|&(index, _)| index);
        put(out, counters.len());
        let mut next = 0;
        for (index, weight) in counters {
            put(out, index - next);
            put_float(out, weight);
            next = index + 1;
        }
    }

    /// Of a table with `size` counters in all.
    pub fn read(bytes: &mut &[u8], size: u64) -> Result<Self, BadSketch> {
        let (mut counters, mut next) = (Self::default(), 0_u64);
        for _ in 0..take::<u64>(bytes)? {
            let (index, weight) = (next.saturating_add(take(bytes)?), take_float(bytes)?);
            require(index < size && !weight.is_nan(), "counter")?;
            counters.add(index, weight);
            next = index + 1;
        }
        Ok(counters)
    }
}

pub(super) fn hash(item: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&item.to_le_bytes(), seed)
}

impl Table {
    pub(super) fn size(self) -> u64 {
        u64::from(self.rows) * u64::from(self.columns)
    }

    /// The item's counter in each row, and a sign that is independent of it.
    #[inline]
    pub(super) fn cells(self, item: u64) -> impl Iterator<Item = (u64, f64)> + Clone {
        let (columns, mixed) = (u64::from(self.columns), hash(item, 0));
        (0..u64::from(self.rows)).map(move |row| {
            let hash = hash(mixed, row + 1);
            (row * columns + (((hash >> 32) * columns) >> 32), [1.0, -1.0][hash as usize & 1])
        })
    }

    pub(super) fn checked(self) -> Result<Self, BadSketch> {
        require(self.is_possible(), "number of rows or columns").map(|()| self)
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        put(out, self.rows);
        put(out, self.columns);
    }

    pub(super) fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        Self { rows: take(bytes)?, columns: take(bytes)? }.checked()
    }
}
