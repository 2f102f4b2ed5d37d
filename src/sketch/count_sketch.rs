//! CountSketch (Charikar, Chen and Farach-Colton, 2002): counts, and their L2 norm, within a share
//! of that norm.

use smallvec::{SmallVec, smallvec};

use super::bytes::{BadSketch, require_same};
use super::sparse::Counters;
use super::{Sketch, Stored, Table};
use crate::kernel::{Accumulator, Norm};

#[derive(Clone, Debug)]
pub struct CountSketch {
    table: Table,
    counters: Counters,
}

impl CountSketch {
    pub fn new(table: Table) -> Result<Self, BadSketch> {
        table.checked().map(Self::of_possible)
    }

    pub(super) fn of_possible(table: Table) -> Self {
        Self { table, counters: Counters::default() }
    }

    pub fn add(&mut self, item: u64, weight: f64) {
        self.table.cells(item).for_each(|(cell, sign)| self.counters.add(cell, sign * weight));
    }

    /// Within [`Table::median_error`], as is the norm.
    pub fn count(&self, item: u64) -> f64 {
        median(self.table.cells(item).map(|(cell, sign)| sign * self.counters.get(cell)))
    }

    pub fn l2(&self) -> f64 {
        let mut rows: SmallVec<[_; 9]> = smallvec![Norm::of([0.0]); self.table.rows.into()];
        for (cell, weight) in self.counters.iter() {
            rows[(cell / u64::from(self.table.columns)) as usize].push(weight);
        }
        median(rows.iter().map(Norm::value))
    }
}

fn median(rows: impl Iterator<Item = f64>) -> f64 {
    let mut rows: SmallVec<[f64; 9]> = rows.collect();
    let middle = rows.len() / 2;
    *rows.select_nth_unstable_by(middle, f64::total_cmp).1
}

impl Sketch for CountSketch {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(self.table, other.table)?;
        self.counters.merge(&other.counters);
        Ok(())
    }

    fn clear(&mut self) {
        self.counters.clear();
    }

    fn heap_bytes(&self) -> usize {
        self.counters.heap_bytes()
    }
}

impl Stored for CountSketch {
    fn write(&mut self, out: &mut Vec<u8>) {
        self.table.write(out);
        self.counters.write(out);
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let table = Table::read(bytes)?;
        Ok(Self { table, counters: Counters::read(bytes, table.size())? })
    }
}
