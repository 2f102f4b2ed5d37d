//! What is remembered of series and streams, by names that reveal no label.

use hashbrown::HashTable;
use ring::digest::{Context, SHA256};

use crate::codec::{Input, Malformed};
use crate::model::Labels;
use crate::store::{Alias, Aliases, prefetch};

/// Half of a SHA-256. It is the same in every run, and nobody can choose labels to equal another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fingerprint(pub [u8; 16]);

impl Fingerprint {
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&(part.len() as u32).to_le_bytes());
            context.update(part);
        }
        Self(context.finish().as_ref().first_chunk().copied().unwrap_or_default())
    }

    pub fn of_series(labels: &Labels) -> Self {
        Self::of([labels.as_bytes()])
    }

    pub fn decode(input: &mut Input<'_>) -> Result<Self, Malformed> {
        input.array().map(Self)
    }

    /// 64 bits that are as good as random.
    pub fn short(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

/// From the bytes by which a sender names something to a number.
pub struct AliasTable {
    aliases: Aliases,
    len: usize,
}

impl Default for AliasTable {
    fn default() -> Self {
        Self::with_room(0)
    }
}

impl AliasTable {
    fn with_room(count: usize) -> Self {
        Self { aliases: Aliases::with_room(count, Default::default()), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn find(&self, alias: Alias) -> Option<u32> {
        self.aliases.find(alias)
    }

    pub fn insert(&mut self, alias: Alias, number: u32) {
        if self.len >= self.aliases.room() {
            self.retain(|_| true);
        }
        self.len += usize::from(self.aliases.insert(alias, number));
    }

    fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        let kept = || self.aliases.iter().filter(|&(_, number)| keep(number));
        let mut table = Self::with_room(kept().count());
        table.len = kept().filter(|&(alias, number)| table.aliases.insert(alias, number)).count();
        *self = table;
    }
}

/// An entry's place in a [`Register`]. It passes to another once the entry is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Index(u32);

/// An alias leads to an entry and to a tag of this many bits, whose meaning is the caller's.
const TAG_BITS: u32 = 3;
/// A sender that keeps changing the order of its labels must not fill the memory.
const MOST_ALIASES_EACH: usize = 16;

/// Entries by their fingerprints and, more quickly, by aliases.
pub struct Register<T> {
    entries: Vec<Option<(Fingerprint, T)>>,
    /// Whether an alias may lead to each.
    is_aliased: Vec<bool>,
    vacant: Vec<Index>,
    indices: HashTable<Index>,
    aliases: AliasTable,
}

impl<T> Default for Register<T> {
    fn default() -> Self {
        let (entries, is_aliased, vacant, indices, aliases) = Default::default();
        Self { entries, is_aliased, vacant, indices, aliases }
    }
}

impl<T> Register<T> {
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    #[inline]
    pub fn get(&self, index: Index) -> Option<&(Fingerprint, T)> {
        self.entries.get(index.0 as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, index: Index) -> Option<(Fingerprint, &mut T)> {
        self.entries.get_mut(index.0 as usize)?.as_mut().map(|(id, entry)| (*id, entry))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Index, Fingerprint, &T)> {
        let places = (0..).map(Index).zip(&self.entries);
        places.filter_map(|(index, place)| place.as_ref().map(|(id, entry)| (index, *id, entry)))
    }

    pub fn find(&self, id: Fingerprint) -> Option<Index> {
        let has_id = |&index: &Index| self.get(index).is_some_and(|(own, _)| *own == id);
        self.indices.find(id.short(), has_id).copied()
    }

    pub fn find_mut(&mut self, id: Fingerprint) -> Option<&mut T> {
        Some(self.get_mut(self.find(id)?)?.1)
    }

    /// Adds an entry, or replaces the one with its fingerprint.
    pub fn insert(&mut self, id: Fingerprint, entry: T) -> Index {
        let known = self.find(id);
        let index = known.or_else(|| self.vacant.pop()).unwrap_or_else(|| {
            self.entries.push(None);
            self.is_aliased.push(false);
            Index(self.entries.len() as u32 - 1)
        });
        self.entries[index.0 as usize] = Some((id, entry));
        if known.is_none() {
            let entry = |index: &Index| self.entries[index.0 as usize].as_ref();
            let hash = |index: &Index| entry(index).map_or(0, |(id, _)| id.short());
            self.indices.insert_unique(id.short(), index, hash);
        }
        index
    }

    #[inline]
    pub fn prefetch_alias(&self, alias: Alias) {
        self.aliases.aliases.prefetch(alias);
    }

    #[inline]
    pub fn prefetch(&self, index: Index) {
        let start = self.entries.as_ptr().wrapping_add(index.0 as usize);
        let [first, end] = [start, start.wrapping_add(1)].map(<*const _>::cast::<u8>);
        [first, first.wrapping_add(size_of::<T>() / 2), end.wrapping_sub(1)]
            .into_iter()
            .for_each(prefetch);
    }

    /// The entry and the tag.
    #[inline]
    pub fn find_alias(&self, alias: Alias) -> Option<(Index, usize)> {
        let number = self.aliases.find(alias)?;
        Some((Index(number >> TAG_BITS), (number % (1 << TAG_BITS)) as usize))
    }

    /// Aliases only save time, so one that does not fit is not kept.
    pub fn add_alias(&mut self, alias: Alias, index: Index, tag: usize) {
        if self.aliases.len() > self.len() * MOST_ALIASES_EACH {
            self.aliases = AliasTable::default();
        }
        if tag < 1 << TAG_BITS && index.0.leading_zeros() >= TAG_BITS {
            self.is_aliased[index.0 as usize] = true;
            self.aliases.insert(alias, index.0 << TAG_BITS | tag as u32);
        }
    }

    /// Takes back an entry, unless it has been given an alias since.
    pub fn withdraw(&mut self, id: Fingerprint) -> Option<T> {
        let index = self.find(id).filter(|index| !self.is_aliased[index.0 as usize])?;
        self.remove(index)
    }

    fn remove(&mut self, index: Index) -> Option<T> {
        let (id, entry) = self.entries[index.0 as usize].take()?;
        self.indices.find_entry(id.short(), |own| *own == index).ok()?.remove();
        self.is_aliased[index.0 as usize] = false;
        self.vacant.push(index);
        Some(entry)
    }

    pub fn sweep(&mut self, mut judge: impl FnMut(&mut T) -> Verdict) {
        for index in (0..self.entries.len() as u32).map(Index) {
            match self.get_mut(index).map(|(_, entry)| judge(entry)) {
                Some(Verdict::Remove) => drop(self.remove(index)),
                Some(Verdict::ForgetAliases) => self.is_aliased[index.0 as usize] = false,
                Some(Verdict::Keep) | None => {}
            }
        }
        self.aliases.retain(|number| self.is_aliased[(number >> TAG_BITS) as usize]);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Keep,
    /// The entry stays, but its tags have changed their meaning.
    ForgetAliases,
    Remove,
}
