//! A block's `meta.json`, with what Thanos and Mimir add to it.

use serde::Deserialize;

use crate::model::{Labels, Millis, TimeRange};

/// Blocks with these hints are made beside the head, which still holds other samples of their time.
const BESIDE_THE_HEAD: [&str; 3] =
    ["from-out-of-order", "from-stale-series", "from-selected-series"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub ulid: String,
    min_time: Millis,
    /// The first time after the block.
    max_time: Millis,
    #[serde(default)]
    compaction: Compaction,
    thanos: Option<Thanos>,
}

/// Go writes an empty list as null.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Compaction {
    /// The first blocks that its samples were in.
    sources: Option<Vec<String>>,
    parents: Option<Vec<Parent>>,
    hints: Option<Vec<String>>,
    deletable: bool,
}

#[derive(Deserialize)]
struct Parent {
    ulid: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thanos {
    labels: Option<Labels>,
    downsample: Downsample,
    /// What the block was before series were deleted from it or relabelled.
    rewrites: Option<Vec<Compaction>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Downsample {
    resolution: Millis,
}

impl Meta {
    pub fn range(&self) -> TimeRange {
        TimeRange::new(self.min_time, self.max_time - Millis(1))
    }

    pub fn is_uploaded(&self) -> bool {
        self.thanos.is_some()
    }

    /// Its external labels, and those with which Mimir keeps its books.
    pub fn labels(&self) -> Labels {
        self.thanos.as_ref().and_then(|thanos| thanos.labels.clone()).unwrap_or_default()
    }

    /// Zero for raw samples.
    pub fn resolution(&self) -> Millis {
        self.thanos.as_ref().map_or(Millis::ZERO, |thanos| thanos.downsample.resolution)
    }

    pub fn is_deletable(&self) -> bool {
        self.compaction.deletable
    }

    /// Whether the head let go of all before the block's end when the block was made.
    pub fn was_cut_from_head(&self) -> bool {
        !self.compaction.hints.iter().flatten().any(|hint| BESIDE_THE_HEAD.contains(&hint.as_str()))
    }

    /// Whether this block was made to take the other's place.
    pub fn supersedes(&self, other: &Self) -> bool {
        let is_alike = self.range().covers(other.range())
            && self.ulid != other.ulid
            && self.resolution() == other.resolution()
            && self.labels() == other.labels();
        is_alike && self.descends_from(other) && !other.descends_from(self)
    }

    fn descends_from(&self, other: &Self) -> bool {
        let theirs = other.compaction.sources.as_deref().unwrap_or_default();
        let has_all = |own: &Compaction| {
            let own = own.sources.as_deref().unwrap_or_default();
            !theirs.is_empty() && theirs.iter().all(|source| own.contains(source))
        };
        let has_more = self.compaction.sources.as_ref().is_some_and(|own| own.len() > theirs.len());
        self.compaction.parents.iter().flatten().any(|parent| parent.ulid == other.ulid)
            || has_more && has_all(&self.compaction)
            || self.thanos.iter().flat_map(|own| own.rewrites.iter().flatten()).any(has_all)
    }
}
