//! What senders have said about metric families.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::folder::format::{Magic, read_document, write_document};
use super::folder::{FileName, Folder};
use super::{DiskError, OpenError};
use crate::model::Metadata;

const MAGIC: Magic = *b"PGRDMETA";

/// Versions of an exporter differ in their help texts; a fleet runs few at once.
const VARIANTS: usize = 8;
/// The table is held in memory, so there is an end to it. Past that the oldest half goes, and
/// senders repeat what they still use.
const LARGEST: usize = 32 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MetadataTable {
    families: foldhash::HashMap<String, Family>,
    /// The size of all that has ever been added, which serves as a clock.
    pub added: u64,
    /// The same when the oldest that is still held was added.
    horizon: u64,
    /// Digests of what senders repeat and the table holds. Any change empties it.
    #[serde(skip)]
    pub held: foldhash::HashSet<u128>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Family {
    /// The newest first.
    variants: Vec<Metadata>,
    changed: u64,
}

impl MetadataTable {
    pub fn read(folder: &Folder) -> Result<Self, OpenError> {
        Ok(read_document(&folder.file(FileName::Metadata), MAGIC)?.unwrap_or_default())
    }

    pub fn write(&self, folder: &Folder) -> Result<(), DiskError> {
        write_document(&folder.disk, &folder.file(FileName::Metadata), MAGIC, self)
    }

    pub fn contains(&self, family: &str, metadata: &Metadata) -> bool {
        self.families.get(family).is_some_and(|family| family.variants.contains(metadata))
    }

    /// Lets `digest` stand for an entry, if the table holds that.
    pub fn remember(&mut self, digest: u128, family: &str, metadata: &Metadata) {
        const MOST_DIGESTS: usize = 100_000;
        if self.held.len() < MOST_DIGESTS && self.contains(family, metadata) {
            self.held.insert(digest);
        }
    }

    pub fn add(&mut self, name: String, metadata: Metadata) {
        const OVERHEAD: usize = 128;
        if self.contains(&name, &metadata) {
            return;
        }
        self.held.clear();
        self.added += (OVERHEAD + name.len() + metadata.help.len() + metadata.unit.len()) as u64;
        let family = self.families.entry(name).or_default();
        family.variants.truncate(VARIANTS - 1);
        family.variants.insert(0, metadata);
        family.changed = self.added;
        if self.added.saturating_sub(self.horizon) > LARGEST as u64 {
            self.horizon = self.added - LARGEST as u64 / 2;
            self.families.retain(|_, family| family.changed > self.horizon);
        }
    }

    pub fn list(&self, name: Option<&str>) -> BTreeMap<String, Vec<Metadata>> {
        let entry = |(name, family): (&String, &Family)| (name.clone(), family.variants.clone());
        match name {
            Some(name) => self.families.get_key_value(name).map(entry).into_iter().collect(),
            None => self.families.iter().map(entry).collect(),
        }
    }
}
