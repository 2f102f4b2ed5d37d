//! The active series and their slots, as the writer knows them.

use std::sync::Arc;

use hashbrown::HashTable;

use super::aliases::{Alias, Aliases};
use crate::model::Labels;
use crate::store::head::{Head, Merged, Run, Segment};
use crate::store::index::{DictionaryBuilder, Index, SeriesKey};

pub struct Roster {
    pub head: Arc<Head>,
    pub aliases: Arc<Aliases>,
    alias_count: usize,
    /// By slot.
    keys: Vec<SeriesKey>,
    slots: HashTable<u32>,
    pub metrics: DictionaryBuilder,
}

/// What the slots meant before they were numbered anew, for the batches that were open then.
pub struct Retired {
    keys: Vec<SeriesKey>,
    /// The index alone.
    head: Head,
}

impl Retired {
    pub fn series(&self, slot: u32) -> (SeriesKey, Labels) {
        let key = self.keys[slot as usize];
        (key, self.head.labels(key).unwrap_or_default())
    }
}

/// The low bits of a key are a hash of all the labels.
fn hash(key: SeriesKey) -> u64 {
    key.0 as u64
}

impl Roster {
    pub fn new(head_number: u64) -> Self {
        Self::with_room(head_number, 0)
    }

    pub fn with_room(head_number: u64, series: usize) -> Self {
        Self {
            head: Arc::new(Head::new(head_number)),
            aliases: Arc::new(Aliases::with_room(series, Arc::default())),
            alias_count: 0,
            keys: Vec::with_capacity(series),
            slots: HashTable::new(),
            metrics: DictionaryBuilder::default(),
        }
    }

    /// Slots are taken in order, so this is also the next free one.
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn key(&self, slot: u32) -> SeriesKey {
        self.keys[slot as usize]
    }

    pub fn slot(&self, key: SeriesKey) -> Option<u32> {
        self.slots.find(hash(key), |&slot| self.key(slot) == key).copied()
    }

    pub fn holds(&self, slot: u32) -> bool {
        (slot as usize) < self.len() && self.head.run(slot).lock().metric != Run::NO_SERIES
    }

    pub fn labels(&self, slot: u32) -> Labels {
        self.head.labels(self.key(slot)).unwrap_or_default()
    }

    /// Adds the series of a valid index, at the slots that it gives them.
    pub fn enrol(&mut self, segment: Segment) {
        let (mut head, index) = (Head::clone(&self.head), Index::of_valid(&segment));
        let Self { keys, slots, .. } = self;
        slots.reserve(index.rows as usize, |&slot| hash(keys[slot as usize]));
        for table in index.all_tables().map(|number| index.table(number)) {
            let metric = self.metrics.intern(index.metric(&table));
            for row in 0..table.rows() {
                let (key, slot) = (table.key(row), table.locator(row) as u32);
                if keys.len() <= slot as usize {
                    keys.resize(slot as usize + 1, SeriesKey(0));
                }
                keys[slot as usize] = key;
                slots.insert_unique(hash(key), slot, |&slot| hash(keys[slot as usize]));
                head.set_run(slot, Run::new(metric, Run::UNKNOWN_HORIZON));
            }
        }
        head.add_segment(segment);
        self.head = Arc::new(head);
    }

    pub fn add_alias(&mut self, alias: Alias, slot: u32) {
        /// A sender that keeps changing the order of its labels must not fill the memory.
        const MOST_PER_SERIES: usize = 4;
        if self.alias_count >= self.aliases.room() {
            let kept =
                if self.alias_count > self.len() * MOST_PER_SERIES { 0 } else { self.alias_count };
            let grown = Aliases::with_room(kept, self.aliases.retired.clone());
            let inserted =
                self.aliases.iter().take(kept).filter(|&(alias, slot)| grown.insert(alias, slot));
            self.alias_count = inserted.count();
            self.aliases = Arc::new(grown);
        }
        self.alias_count += usize::from(self.aliases.insert(alias, slot));
    }

    pub fn adopt(&mut self, merged: Merged) {
        Arc::make_mut(&mut self.head).adopt(merged);
    }

    /// Starts the next head, with the same series in the same slots and no samples.
    pub fn carry_over(&mut self) {
        let mut head = Head::new(self.head.number + 1);
        head.segments.clone_from(&self.head.segments);
        for slot in 0..self.len() as u32 {
            let run = self.head.run(slot).lock();
            head.set_run(slot, Run::new(run.metric, run.horizon));
        }
        self.head = Arc::new(head);
    }

    /// Tells the batches that are still open what its slots meant.
    pub fn retire(self) {
        let mut head = Head::new(self.head.number);
        head.segments.clone_from(&self.head.segments);
        self.aliases.retired.get_or_init(|| Retired { keys: self.keys, head });
    }
}
