//! From an active series' key to its slot, and back.

use hashbrown::HashTable;

use crate::store::head::Segment;
use crate::store::index::{Index, SeriesKey};

/// After a flush, nearly all series are the rows of one index, in order. That index then answers
/// for them, and only those that come later take memory here.
#[derive(Default)]
pub struct Slots {
    sorted: Segment,
    /// The first slot of each of its tables.
    table_starts: Vec<u32>,
    sorted_len: u32,
    /// By slot, from `sorted_len` on.
    later_keys: Vec<SeriesKey>,
    later: HashTable<u32>,
}

/// Whether its rows are the slots from zero on, in order.
pub fn is_in_slot_order(index: Index<'_>) -> bool {
    let (mut slots, mut tables) = (0.., index.all_tables().map(|number| index.table(number)));
    tables.all(|table| (0..table.rows()).all(|row| Some(table.locator(row)) == slots.next()))
}

impl Slots {
    /// Slots are taken in order, so this is also the next free one.
    pub fn len(&self) -> usize {
        self.sorted_len as usize + self.later_keys.len()
    }

    pub fn key(&self, slot: u32) -> SeriesKey {
        if let Some(later) = slot.checked_sub(self.sorted_len) {
            return self.later_keys[later as usize];
        }
        let table = self.table_starts.partition_point(|&start| start <= slot) - 1;
        Index::of_valid(&self.sorted).table(table as u32).key(slot - self.table_starts[table])
    }

    pub fn find(&self, key: SeriesKey) -> Option<u32> {
        let later = self.later.find(key.fingerprint(), |&slot| self.key(slot) == key);
        later.copied().or_else(|| {
            let (table, row) = Index::of_valid(&self.sorted).find(key)?;
            Some(table.locator(row) as u32)
        })
    }

    /// Adds the series of a valid index, at the slots that it gives them.
    pub fn add(&mut self, segment: &Segment) {
        let index = Index::of_valid(segment);
        let tables = index.all_tables().map(|number| index.table(number));
        if self.len() == 0 && is_in_slot_order(index) {
            for table in tables {
                self.table_starts.push(self.sorted_len);
                self.sorted_len += table.rows();
            }
            self.sorted = segment.clone();
            return;
        }
        let (keys, first) = (&mut self.later_keys, self.sorted_len);
        let hash = |keys: &[SeriesKey], slot: u32| keys[(slot - first) as usize].fingerprint();
        self.later.reserve(index.rows as usize, |&slot| hash(keys, slot));
        for table in tables {
            for row in 0..table.rows() {
                let slot = table.locator(row) as u32;
                let position = (slot - first) as usize;
                keys.resize(keys.len().max(position + 1), SeriesKey(0));
                keys[position] = table.key(row);
                self.later.insert_unique(hash(keys, slot), slot, |&slot| hash(keys, slot));
            }
        }
    }
}
