//! Finds the blocks and the WAL in a place, and leaves out those that their owner would not read.

use std::collections::BTreeMap;

use super::meta::Meta;
use super::place::Names;
use super::{Damage, Place};
use crate::model::{Labels, Millis, TimeRange};

/// Enough for a volume that holds a bucket with a prefix for each tenant.
const MAX_DEPTH: usize = 3;
/// Folders that hold no blocks, or copies of those beside them.
const NOT_SEARCHED: [&str; 8] =
    ["chunks_head", "debug", "lost+found", "markers", "snapshots", "thanos", "wal", "wbl"];
/// What Mimir and Cortex call the one tenant that they have when tenants are switched off.
const NO_TENANT: [&str; 2] = ["anonymous", "fake"];
/// Mimir's and Cortex's own labels of a block, which their queries do not show.
const BOOKKEEPING: [&str; 5] =
    ["__compactor_shard_id__", "__ingester_id__", "__org_id__", "__out_of_order__", "__shard_id__"];
/// The label that the header `X-Scope-OrgID` stands for.
const TENANT_LABEL: &str = "tenant_id";
const DELETION_MARK: &str = "deletion-mark.json";

#[derive(Default)]
pub struct Catalog {
    /// The blocks of raw samples, the oldest first.
    pub blocks: Vec<Listed>,
    /// The folders that a Prometheus wrote itself, whose blocks have no external labels.
    pub data_folders: Vec<String>,
    /// A data folder that has a WAL, and the time from which that holds what no block does.
    pub wal: Option<(String, Millis)>,
    /// The finest first.
    pub downsampled: Vec<Downsampled>,
    /// How many blocks are marked for deletion, or were compacted into others.
    pub obsolete: usize,
    pub damage: Vec<Damage>,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub path: String,
    pub range: TimeRange,
    /// Its external labels, and its tenant.
    pub labels: Labels,
}

pub struct Downsampled {
    pub block: Listed,
    pub resolution: Millis,
    /// The parts of its time that no block of raw samples covers.
    pub uncovered: Vec<TimeRange>,
}

impl Catalog {
    /// Fails only if the place itself cannot be listed.
    pub fn of(place: &Place) -> Result<Self, Damage> {
        let mut catalog = Self::default();
        catalog.search(place, "", 0)?;
        catalog.blocks.sort_by_key(|block| block.range.first);
        catalog.downsampled.sort_by_key(|own| (own.resolution, own.block.range.first));
        for Downsampled { block, uncovered, .. } in &mut catalog.downsampled {
            let raw = catalog.blocks.iter().filter(|raw| raw.labels == block.labels);
            *uncovered = gaps(block.range, raw.map(|raw| raw.range));
        }
        Ok(catalog)
    }

    pub fn is_empty(&self) -> bool {
        let blocks = self.blocks.len() + self.downsampled.len() + self.obsolete;
        blocks + self.damage.len() == 0 && self.wal.is_none()
    }

    fn search(&mut self, place: &Place, path: &str, depth: usize) -> Result<(), Damage> {
        let names = place.list(path).map_err(|error| Damage::new(place.show(path), error))?;
        let has = |names: &[String], name: &str| names.iter().any(|own| own == name);
        if has(&names.files, "meta.json") && has(&names.files, "index") {
            self.choose(path, BTreeMap::from([(path.into(), meta(place, path)?)]));
            return Ok(());
        }
        let blocks = self.unmarked_blocks(place, path, &names);
        if has(&names.folders, "wal") {
            let cut = blocks.values().filter(|meta| meta.was_cut_from_head());
            let start = cut.map(|meta| meta.range().last + Millis(1)).max();
            self.wal = Some((path.into(), start.unwrap_or(Millis::MIN)));
            self.data_folders.push(path.into());
        }
        self.choose(path, blocks);
        for name in names.folders.iter().filter(|_| depth < MAX_DEPTH) {
            // A block that is being made or removed has a suffix such as `.tmp-for-creation`.
            let is_block = is_ulid(name.split('.').next().unwrap_or_default());
            if !is_block && !NOT_SEARCHED.contains(&name.as_str()) && !name.starts_with('.') {
                let searched = self.search(place, &format!("{path}/{name}"), depth + 1);
                self.damage.extend(searched.err());
            }
        }
        Ok(())
    }

    /// A mark lies in the block, and Mimir keeps a copy in `markers`.
    fn unmarked_blocks(
        &mut self,
        place: &Place,
        path: &str,
        names: &Names,
    ) -> BTreeMap<String, Meta> {
        let markers = names.folders.iter().find(|name| *name == "markers");
        let markers = markers.and_then(|_| place.list(&format!("{path}/markers")).ok());
        let markers = markers.unwrap_or_default().files;
        let mut blocks = BTreeMap::new();
        for name in names.folders.iter().filter(|name| is_ulid(name)) {
            let block = format!("{path}/{name}");
            let unmarked = || {
                let own = place.list(&block).map_err(|own| Damage::new(place.show(&block), own))?;
                let is_marked = own.files.iter().any(|file| file == DELETION_MARK)
                    || markers.binary_search(&format!("{name}-{DELETION_MARK}")).is_ok();
                if is_marked { Ok(None) } else { meta(place, &block).map(Some) }
            };
            match unmarked() {
                Ok(Some(meta)) if !meta.is_deletable() => _ = blocks.insert(block, meta),
                Ok(_) => self.obsolete += 1,
                Err(damage) => self.damage.push(damage),
            }
        }
        blocks
    }

    fn choose(&mut self, folder: &str, blocks: BTreeMap<String, Meta>) {
        let is_own = blocks.values().any(|meta| !meta.is_uploaded());
        if is_own && self.data_folders.last().is_none_or(|last| last != folder) {
            self.data_folders.push(folder.into());
        }
        for (path, meta) in &blocks {
            if blocks.values().any(|other| other.supersedes(meta)) {
                self.obsolete += 1;
                continue;
            }
            let prefix = folder.rsplit('/').next().filter(|_| path != folder && meta.is_uploaded());
            let labels = external_labels(meta, prefix.unwrap_or_default());
            let block = Listed { path: path.clone(), range: meta.range(), labels };
            match meta.resolution() {
                Millis::ZERO => self.blocks.push(block),
                resolution => {
                    self.downsampled.push(Downsampled { block, resolution, uncovered: Vec::new() })
                }
            }
        }
    }
}

fn meta(place: &Place, block: &str) -> Result<Meta, Damage> {
    let path = format!("{block}/meta.json");
    let meta = place.read(&path).and_then(|file| Ok(serde_json::from_slice(&file)?));
    meta.map_err(|error| Damage::new(place.show(&path), error))
}

/// Thanos tells blocks apart by their labels. Mimir gives them none, and a prefix to each tenant.
fn external_labels(meta: &Meta, prefix: &str) -> Labels {
    let all = meta.labels();
    let external = Labels::from_sorted(all.iter().filter(|(name, _)| !BOOKKEEPING.contains(name)));
    match external.is_empty() && !NO_TENANT.contains(&prefix) {
        true => Labels::from([(TENANT_LABEL, prefix)]),
        false => external,
    }
}

fn is_ulid(name: &str) -> bool {
    name.len() == 26
        && name.starts_with(|first: char| first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// The parts of `range` outside `covers`, which come by their starts.
fn gaps(mut range: TimeRange, covers: impl Iterator<Item = TimeRange>) -> Vec<TimeRange> {
    let mut gaps = Vec::new();
    for cover in covers {
        gaps.push(TimeRange::new(range.first, range.last.min(cover.first - Millis(1))));
        range.first = range.first.max(cover.last + Millis(1));
    }
    gaps.push(range);
    gaps.retain(|gap| !gap.is_empty());
    gaps
}
