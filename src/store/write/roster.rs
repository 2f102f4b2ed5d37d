//! The active series and their slots, as the writer knows them.

use std::sync::Arc;

use parking_lot::RwLock;

use super::aliases::{Alias, Aliases};
use super::slots::Slots;
use crate::model::Labels;
use crate::store::head::{Head, Merged, Run, Segment};
use crate::store::index::{DictionaryBuilder, Index, SeriesKey};

pub struct Roster {
    pub head: Arc<Head>,
    pub aliases: Arc<Aliases>,
    alias_count: usize,
    len: usize,
    names: Arc<RwLock<Names>>,
}

/// What the numbers of series and of metrics stand for. It only grows.
#[derive(Default)]
pub struct Names {
    slots: Slots,
    pub metrics: DictionaryBuilder,
}

/// A roster's series, for those who do not hold the writer's lock.
pub struct Directory {
    pub head: Arc<Head>,
    pub names: Arc<RwLock<Names>>,
}

impl Directory {
    pub fn key(&self, slot: u32) -> SeriesKey {
        self.names.read().slots.key(slot)
    }

    pub fn labels(&self, slot: u32) -> Labels {
        self.head.labels(self.key(slot)).unwrap_or_default()
    }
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
            len: 0,
            names: Arc::default(),
        }
    }

    /// Slots are taken in order, so this is also the next free one.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn directory(&self) -> Directory {
        Directory { head: self.head.clone(), names: self.names.clone() }
    }

    pub fn slot(&self, key: SeriesKey) -> Option<u32> {
        self.names.read().slots.find(key)
    }

    pub fn holds(&self, slot: u32) -> bool {
        (slot as usize) < self.len() && self.head.run(slot).lock().metric != Run::NO_SERIES
    }

    /// The name for a run's number. None for a slot that a repair has left without its series.
    pub fn metric(&self, number: u32) -> Option<Box<str>> {
        (number != Run::NO_SERIES).then(|| self.names.read().metrics.get(number).into())
    }

    /// Adds the series of a valid index, at the slots that it gives them.
    pub fn enrol(&mut self, segment: Segment) {
        let (mut head, index) = (Head::clone(&self.head), Index::of_valid(&segment));
        let mut names = self.names.write();
        names.slots.add(&segment);
        self.len = names.slots.len();
        head.reserve(self.len);
        for table in index.all_tables().map(|number| index.table(number)) {
            let metric = names.metrics.intern(index.metric(&table));
            for slot in (0..table.rows()).map(|row| table.locator(row) as u32) {
                *head.run(slot).lock() = Run::new(metric, Run::UNKNOWN_HORIZON);
            }
        }
        drop(names);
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
        head.reserve(self.len);
        for slot in 0..self.len as u32 {
            *head.run(slot).lock() = self.head.run(slot).lock().successor();
        }
        self.head = Arc::new(head);
    }

    /// Tells the batches that are still open what its slots meant. They need the index alone.
    pub fn retire(self) {
        let mut head = Head::new(self.head.number);
        head.segments.clone_from(&self.head.segments);
        self.aliases.retired.get_or_init(|| Directory { head: head.into(), names: self.names });
    }
}
