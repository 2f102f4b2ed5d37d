//! Keeps a head's index in few segments, however many requests bring new series.
//!
//! Each segment is kept larger than all later ones together, so a series is merged a logarithmic
//! number of times. The small ones at the end are merged by the write that adds one. The others
//! can take seconds, and are merged while writes go on.

use std::sync::Arc;

use super::Head;
use crate::store::index::{self, Entry, Index};

/// The bytes of an index whose locators are slots. The `Vec` spares a copy of a large one.
pub type Segment = Arc<Vec<u8>>;

/// Merging this many series takes less time than a sync.
pub const SMALL_SEGMENT: usize = 512;

/// Neighbouring segments that are due to become one.
pub struct Merge(Vec<Segment>);

pub struct Merged {
    inputs: Vec<Segment>,
    output: Segment,
}

impl Merge {
    fn among(segments: &[Segment]) -> Option<Self> {
        let (mut from, mut later) = (None, 0);
        for (position, segment) in segments.iter().enumerate().rev() {
            if rows(segment) <= later {
                from = Some(position);
            }
            later += rows(segment);
        }
        Some(Self(segments[from?..].to_vec()))
    }

    pub fn run(self) -> Merged {
        let indexes = Vec::from_iter(self.0.iter().map(|segment| Index::of_valid(segment)));
        let output = index::merge(&indexes, |members| Some(Entry::slot(members[0].locator as u32)));
        Merged { inputs: self.0, output: output.into() }
    }
}

fn rows(segment: &Segment) -> usize {
    Index::of_valid(segment).rows as usize
}

impl Head {
    /// Adds an index of new series.
    pub fn add_segment(&mut self, segment: Segment) {
        self.segments.push(segment);
        if let Some(merge) = Merge::among(&self.segments[self.small_from()..]) {
            self.adopt(merge.run());
        }
    }

    /// The merge that [`add_segment`](Self::add_segment) leaves to others, and never disturbs.
    pub fn large_merge(&self) -> Option<Merge> {
        Merge::among(&self.segments[..self.small_from()])
    }

    /// Does nothing if the slots have been numbered anew since the merge began.
    pub fn adopt(&mut self, Merged { inputs, output }: Merged) {
        let is_first = |segment| Arc::ptr_eq(segment, &inputs[0]);
        if let Some(from) = self.segments.iter().position(is_first) {
            self.segments.splice(from..from + inputs.len(), [output]);
        }
    }

    fn small_from(&self) -> usize {
        let last_large = self.segments.iter().rposition(|segment| rows(segment) > SMALL_SEGMENT);
        last_large.map_or(0, |position| position + 1)
    }
}
