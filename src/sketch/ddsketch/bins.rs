//! Counts by key: one dense window where most values lie, and a list for the rest.

use super::Key;

/// The window grows to hold a key that is at most this many bins away.
const MAX_GAP: usize = 1024;
/// 32 KiB, which at an error of 1% spans 63 powers of ten.
const MAX_WINDOW: usize = 8192;
/// The least room that growth leaves for the next keys.
const MARGIN: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Bins {
    first: Key,
    window: Vec<u32>,
    /// In no order and with repeats, until [`Bins::tidy`].
    strays: Vec<(Key, u32)>,
    /// How many strays the last tidying left.
    tidied: usize,
}

impl Bins {
    pub fn clear(&mut self) {
        self.window.clear();
        self.strays.clear();
        self.tidied = 0;
    }

    pub fn heap_bytes(&self) -> usize {
        self.window.capacity() * size_of::<u32>() + self.strays.capacity() * size_of::<(Key, u32)>()
    }

    #[inline]
    pub fn add(&mut self, key: Key, count: u32) {
        match self.window.get_mut(key.wrapping_sub(self.first) as usize) {
            Some(bin) => *bin += count,
            None => self.add_outside(key, count),
        }
    }

    /// Adds to consecutive bins.
    #[inline(always)]
    pub fn add_run(&mut self, first: Key, counts: &[u32]) {
        let from = self.window.get_mut(first.wrapping_sub(self.first) as usize..);
        match from.and_then(|bins| bins.get_mut(..counts.len())) {
            Some(bins) => bins.iter_mut().zip(counts).for_each(|(bin, count)| *bin += count),
            None => self.add_one_by_one(first, counts),
        }
    }

    #[cold]
    fn add_one_by_one(&mut self, first: Key, counts: &[u32]) {
        let filled = (first..).zip(counts).filter(|&(_, &count)| count > 0);
        filled.for_each(|(key, &count)| self.add(key, count));
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.window.is_empty() {
            self.cover(other.first, other.window.len());
            self.add_run(other.first, &other.window);
        }
        other.strays.iter().for_each(|&(key, count)| self.add(key, count));
    }

    #[inline(never)]
    fn add_outside(&mut self, key: Key, count: u32) {
        if let Some((_, known)) = self.strays.iter_mut().take(4).find(|stray| stray.0 == key) {
            *known += count;
        } else if self.cover(key, 1) {
            self.window[(key - self.first) as usize] += count;
        } else {
            self.strays.push((key, count));
            if self.strays.len() >= 2 * self.tidied + MARGIN {
                self.follow_strays();
            }
        }
    }

    /// Grows the window over `length` bins from `first`, unless they are too far away.
    #[inline]
    pub fn cover(&mut self, first: Key, length: usize) -> bool {
        if self.window.is_empty() {
            self.first = first;
        }
        let old = self.window.len();
        let below = (self.first - first).max(0) as usize;
        let above = (first + length as Key - self.end()).max(0) as usize;
        if below + above > MAX_GAP + length || old + below + above > MAX_WINDOW {
            return below + above == 0;
        }
        let padded = |bins: usize| if bins > 0 { bins + MARGIN + old / 4 } else { 0 };
        self.window.resize(old + padded(above), 0);
        if below > 0 {
            self.window.splice(..0, std::iter::repeat_n(0, padded(below)));
            self.first -= padded(below) as Key;
        }
        true
    }

    fn end(&self) -> Key {
        self.first + self.window.len() as Key
    }

    /// Moves the window if it holds few of the bins, as when the first value was an outlier.
    fn follow_strays(&mut self) {
        self.tidy();
        let filled = self.window.iter().filter(|&&count| count > 0).count();
        if self.strays.len() > 4 * filled {
            let (middle, _) = self.strays[self.strays.len() / 2];
            self.strays.extend((self.first..).zip(self.window.drain(..)).filter(|bin| bin.1 > 0));
            self.cover(middle, 1);
            self.tidy();
        }
    }

    /// Leaves the strays sorted, distinct and outside the window.
    pub fn tidy(&mut self) {
        let mut strays = std::mem::take(&mut self.strays);
        strays.retain(|&(key, count)| {
            let is_near = self.cover(key, 1);
            if is_near {
                self.window[(key - self.first) as usize] += count;
            }
            !is_near
        });
        // The window may since have grown over a stray that it first refused.
        strays.retain(|&(key, count)| {
            let bin = self.window.get_mut(key.wrapping_sub(self.first) as usize);
            bin.map(|bin| *bin += count).is_none()
        });
        strays.sort_unstable();
        strays.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        self.tidied = strays.len();
        self.strays = strays;
    }

    /// Stretches of consecutive bins, in order of their keys. Needs tidy strays.
    pub fn stretches(&self) -> impl Iterator<Item = (Key, &[u32])> {
        fn single((key, count): &(Key, u32)) -> (Key, &[u32]) {
            (*key, std::slice::from_ref(count))
        }
        let (below, above) =
            self.strays.split_at(self.strays.partition_point(|s| s.0 < self.first));
        let window = [(self.first, &self.window[..])];
        below.iter().map(single).chain(window).chain(above.iter().map(single))
    }

    /// The key of the value that has `rank` values before it. Needs tidy strays.
    pub fn key_at(&self, mut rank: u32) -> Option<Key> {
        const BLOCK: usize = 32;
        for (first, counts) in self.stretches() {
            for (first, block) in (first..).step_by(BLOCK).zip(counts.chunks(BLOCK)) {
                let Some(rest) = rank.checked_sub(block.iter().sum()) else {
                    let mut seen = 0;
                    let within = block.iter().position(|count| {
                        seen += count;
                        seen > rank
                    });
                    return within.map(|within| first + within as Key);
                };
                rank = rest;
            }
        }
        None
    }
}
