//! Count-Min (Cormode and Muthukrishnan, 2005): counts that are never too low, and too high by at
//! most a share of all the weight.

use super::bytes::{BadSketch, require, require_same};
use super::sparse::Counters;
use super::{Sketch, Stored, Table};

#[derive(Clone, Debug)]
pub struct CountMin {
    table: Table,
    counters: Counters,
}

impl CountMin {
    pub fn new(table: Table) -> Result<Self, BadSketch> {
        Ok(Self { table: table.checked()?, counters: Counters::default() })
    }

    pub(super) fn table(&self) -> Table {
        self.table
    }

    /// `weight` must not be negative.
    pub fn add(&mut self, item: u64, weight: f64) {
        self.table.cells(item).for_each(|(cell, _)| self.counters.add(cell, weight));
    }

    /// Within [`Table::minimum_error`].
    pub fn count(&self, item: u64) -> f64 {
        self.table
            .cells(item)
            .map(|(cell, _)| self.counters.get(cell))
            .fold(f64::INFINITY, f64::min)
    }
}

impl Sketch for CountMin {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.table, other.table).map(|()| self.counters.merge(&other.counters))
    }

    fn clear(&mut self) {
        self.counters.clear();
    }

    fn heap_bytes(&self) -> usize {
        self.counters.heap_bytes()
    }
}

impl Stored for CountMin {
    fn write(&mut self, out: &mut Vec<u8>) {
        self.table.write(out);
        self.counters.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let table = Table::read(bytes)?;
        let counters = Counters::read(bytes, table.size())?;
        require(counters.iter().all(|(_, weight)| weight >= 0.0), "counter")?;
        Ok(Self { table, counters })
    }
}
