//! From the bytes by which a sender names a series to its slot, with no lock and one cache miss.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::roster::Directory;
use crate::store::prefetch::prefetch;

/// 95 bits of a keyed hash, which leaves room for a slot in a 16-byte entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Alias {
    /// Never zero, which marks a free entry.
    low: u64,
    high: u32,
}

impl Alias {
    /// Of a keyed hash.
    #[inline]
    pub(super) fn of(hash: u128) -> Self {
        Self { low: hash as u64 | 1, high: (hash >> 64) as u32 }
    }
}

/// An open-addressed table that one writer adds to while others read. It is replaced, not resized.
pub struct Aliases {
    entries: Box<[[AtomicU64; 2]]>,
    /// Set when the slots are numbered anew, and tells what the old numbers meant.
    pub retired: Arc<OnceLock<Directory>>,
}

impl Aliases {
    /// An empty table with room for more than `count`.
    pub fn with_room(count: usize, retired: Arc<OnceLock<Directory>>) -> Self {
        Self { entries: (0..count * 7 / 4 + 64).map(|_| Default::default()).collect(), retired }
    }

    /// How many it can hold before probes get long.
    pub fn room(&self) -> usize {
        self.entries.len() / 4 * 3
    }

    /// The entry at which the search for an alias starts.
    #[inline]
    fn home(&self, alias: Alias) -> usize {
        ((u128::from(alias.low) * self.entries.len() as u128) >> 64) as usize
    }

    #[inline]
    pub fn prefetch(&self, alias: Alias) {
        // A search often goes on into the next cache line.
        let home = self.entries.as_ptr().wrapping_add(self.home(alias));
        [home, home.wrapping_add(3)].into_iter().for_each(|entry| prefetch(entry.cast()));
    }

    /// The slot of an alias, or else the free entry where it belongs.
    #[inline]
    fn probe(&self, alias: Alias) -> Result<u32, &[AtomicU64; 2]> {
        let mut at = self.home(alias);
        loop {
            let entry @ [low, rest] = &self.entries[at];
            match (low.load(Acquire), rest.load(Relaxed)) {
                (0, _) => return Err(entry),
                (low, rest) if (low, (rest >> 32) as u32) == (alias.low, alias.high) => {
                    return Ok(rest as u32);
                }
                _ => at = if at + 1 == self.entries.len() { 0 } else { at + 1 },
            }
        }
    }

    #[inline]
    pub fn find(&self, alias: Alias) -> Option<u32> {
        self.probe(alias).ok()
    }

    /// Returns whether the alias is new. There must be room.
    pub fn insert(&self, alias: Alias, slot: u32) -> bool {
        let Err([low, rest]) = self.probe(alias) else { return false };
        rest.store(u64::from(alias.high) << 32 | u64::from(slot), Relaxed);
        low.store(alias.low, Release);
        true
    }

    /// May miss those that are added meanwhile.
    pub fn iter(&self) -> impl Iterator<Item = (Alias, u32)> {
        let words = self.entries.iter().map(|[low, rest]| (low.load(Acquire), rest.load(Relaxed)));
        let used = words.filter(|(low, _)| *low != 0);
        used.map(|(low, rest)| (Alias { low, high: (rest >> 32) as u32 }, rest as u32))
    }
}
