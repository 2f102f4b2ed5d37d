//! Hydra (Manousis et al., 2022) over Count-Min: any number of groups, hashed into one fixed grid
//! of sketches. It cannot list its groups, and gives an absent one a plausible count.

use std::collections::BTreeMap;

use super::bytes::{BadSketch, put, put_float, require, require_same, take, take_float};
use super::sparse::hash;
use super::{CountMin, Sketch, Stored, Table};

/// Dense, it would take 85 MB for an error and a failure chance of 1%; cells exist once used.
#[derive(Clone, Debug)]
pub struct Hydra {
    grid: Table,
    empty: Cell,
    cells: BTreeMap<u64, Cell>,
}

#[derive(Clone, Debug)]
struct Cell {
    total: f64,
    items: CountMin,
}

impl Hydra {
    pub fn new(grid: Table, inner: Table) -> Result<Self, BadSketch> {
        let empty = Cell { total: 0.0, items: CountMin::new(inner)? };
        Ok(Self { grid: grid.checked()?, empty, cells: BTreeMap::new() })
    }

    /// `weight` must not be negative.
    pub fn add(&mut self, group: u64, item: u64, weight: f64) {
        for (index, _) in self.grid.cells(group) {
            let cell = self.cell(index);
            cell.total += weight;
            cell.items.add(hash(item, group), weight);
        }
    }

    /// The weight of the whole group. It is never too low, and too high by at most the sum of both
    /// tables' [`Table::minimum_error`], as a share of all groups' weight. So is the next.
    pub fn count(&self, group: u64) -> f64 {
        self.least(group, |cell| cell.total)
    }

    /// The weight of one item within the group.
    pub fn count_of(&self, group: u64, item: u64) -> f64 {
        self.least(group, |cell| cell.items.count(hash(item, group)))
    }

    fn least(&self, group: u64, read: impl Fn(&Cell) -> f64) -> f64 {
        let rows =
            self.grid.cells(group).map(|(index, _)| self.cells.get(&index).map_or(0.0, &read));
        rows.fold(f64::INFINITY, f64::min)
    }

    fn cell(&mut self, index: u64) -> &mut Cell {
        self.cells.entry(index).or_insert_with(|| self.empty.clone())
    }

    fn merge_cell(&mut self, index: u64, other: &Cell) -> Result<(), BadSketch> {
        let cell = self.cell(index);
        cell.total += other.total;
        cell.items.merge(&other.items)
    }
}

impl Sketch for Hydra {
    fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        require_same(
            (self.grid, self.empty.items.table()),
            (other.grid, other.empty.items.table()),
        )?;
        other.cells.iter().try_for_each(|(&index, cell)| self.merge_cell(index, cell))
    }

    fn clear(&mut self) {
        self.cells.clear();
    }

    fn heap_bytes(&self) -> usize {
        self.cells.values().map(|cell| 2 * size_of::<Cell>() + cell.items.heap_bytes()).sum()
    }
}

impl Stored for Hydra {
    fn write(&mut self, out: &mut Vec<u8>) {
        self.grid.write(out);
        self.empty.items.table().write(out);
        put(out, self.cells.len());
        for (&index, cell) in &mut self.cells {
            put(out, index);
            put_float(out, cell.total);
            cell.items.write(out);
        }
    }

    fn read(bytes: &mut &[u8]) -> Result<Self, BadSketch> {
        let mut sketch = Self::new(Table::read(bytes)?, Table::read(bytes)?)?;
        for _ in 0..take::<u64>(bytes)? {
            let (index, total) = (take(bytes)?, take_float(bytes)?);
            require(index < sketch.grid.size() && total >= 0.0, "cell")?;
            sketch.merge_cell(index, &Cell { total, items: CountMin::read(bytes)? })?;
        }
        Ok(sketch)
    }
}
