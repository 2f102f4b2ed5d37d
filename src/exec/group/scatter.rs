//! Rows that come into being as values are put into them.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::ops::Range;

use crate::exec::{Derived, Meter, Packed, Result};

/// Rows by key, in the order in which the keys first came.
pub struct Scatter<K> {
    places: foldhash::HashMap<K, usize>,
    pub rows: Vec<(K, Packed)>,
}

impl<K> Default for Scatter<K> {
    fn default() -> Self {
        Self { places: Default::default(), rows: Vec::new() }
    }
}

impl<K: Clone + Eq + Hash> Scatter<K> {
    /// The entry, the row, and the text that it gets later, all in collections that grow.
    const BYTES_PER_KEY: usize = 2 * (size_of::<(K, usize)>() + size_of::<Derived>()) + 64;

    /// The key's floats at these steps, which the caller must fill.
    pub fn floats_mut(
        &mut self,
        key: K,
        steps: Range<usize>,
        meter: &mut Meter,
    ) -> Result<&mut [f64]> {
        let place = match self.places.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                meter.charge(Self::BYTES_PER_KEY)?;
                self.rows.push((new.key().clone(), Packed::default()));
                *new.insert(self.rows.len() - 1)
            }
        };
        self.rows[place].1.floats_mut(steps, meter)
    }

    /// `describe` gives each key's origin and text.
    pub fn into_derived(
        self,
        describe: impl Fn(K) -> (u32, String),
    ) -> impl Iterator<Item = Derived> {
        self.rows.into_iter().map(move |(key, row)| {
            let (origin, text) = describe(key);
            Derived { origin, text, row }
        })
    }
}
