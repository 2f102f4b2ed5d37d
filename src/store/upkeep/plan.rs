//! Decides which blocks to merge.
//!
//! A block lies within one window of time, a day as a rule. While a window is written to, its
//! blocks are merged when there are several of a size. Once it has been over for a day, they become
//! one dense block, and later sixteen such days become one. No merge goes beyond the narrowest
//! window of its blocks, as it holds a whole series in memory. Blocks of panes are merged only with
//! their like, into windows of sixteen days.

use std::collections::BTreeSet;

use crate::codec::Packing;
use crate::model::{Millis, TimeRange};
use crate::store::StoreOptions;
use crate::store::folder::BlockEntry;
use crate::store::retention::{Class, Schedule, cutoff};

const DAY: Millis = Millis::days(1);
const LONG_WINDOW: Millis = Millis::days(16);
/// Samples that are scattered over the ages go into windows that are wider by powers of this.
pub const WIDENING: i64 = 16;
/// A merge needs as much free space as it reads.
const LARGEST_MERGE: u64 = 4 << 30;
const FEWEST_TO_MERGE: usize = 4;
/// A trickle of late samples must not have a large block written again and again.
const WORTH_REWRITING: u64 = 8;

pub struct Policy {
    /// The width of the windows that a flush cuts its samples into.
    pub window: Millis,
    /// The wider ones that settled blocks are merged into.
    long_windows: &'static [Millis],
    /// The ages at which raw samples go. With each, the time before which they have gone.
    ages: Vec<(Millis, Millis)>,
    pane_window: Millis,
    largest_merge: u64,
}

#[derive(Debug, PartialEq)]
pub struct Merge {
    pub blocks: Vec<u64>,
    pub packing: Packing,
    /// Samples outside this are left out.
    pub range: TimeRange,
}

impl Merge {
    /// Writes one block anew.
    pub fn of(block: &BlockEntry) -> Self {
        merge(&[block], block.contents.packing)
    }
}

impl Policy {
    /// Ages count back from `present`.
    pub fn new(options: &StoreOptions, schedule: &Schedule, present: Millis) -> Self {
        let fitting = |widths: &[Millis], age: Option<Millis>| {
            let mut widths = widths.iter().copied().chain([Millis::hours(6), Millis::hours(2)]);
            widths
                .find(|&width| width <= widest(age.unwrap_or(Millis::MAX)))
                .unwrap_or(Millis::hours(1))
        };
        let classes = || schedule.classes.iter();
        // Without rules, nothing outlives the samples that have gone.
        let present = if schedule.rules.is_empty() { Millis::MIN } else { present };
        let pane_age = |class: &Class| class.thinning.map(|_| class.kept);
        Self {
            window: fitting(&[DAY], classes().map(|class| class.raw).min()),
            long_windows: if options.merges_weeks { &[DAY, LONG_WINDOW] } else { &[DAY] },
            ages: classes().map(|class| (class.raw, cutoff(present, class.raw))).collect(),
            pane_window: fitting(&[LONG_WINDOW, DAY], classes().filter_map(pane_age).min()),
            largest_merge: options
                .retention_bytes
                .map_or(u64::MAX, |bytes| bytes / 8)
                .min(LARGEST_MERGE),
        }
    }

    /// `written` has the hours of which more samples are on their way.
    pub fn next(
        &self,
        blocks: &[&BlockEntry],
        now: Millis,
        written: &BTreeSet<Millis>,
    ) -> Option<Merge> {
        let settled = |window: TimeRange| {
            let age = (window.last - window.first).max(DAY);
            window.last + age < now && written.range(window.first..=window.last).next().is_none()
        };
        let narrowest = |block: &BlockEntry| {
            let widths = std::iter::successors(Some(self.window), |width| {
                width.0.checked_mul(WIDENING).map(Millis)
            });
            widths.filter_map(|width| window_of(block, width)).next()
        };
        let short = grouped(blocks, narrowest).into_iter().rev().find_map(|(window, group)| {
            let is_due =
                |window: TimeRange| window.last - window.first < self.window && settled(window);
            let dense = window.filter(|&window| is_due(window)).and_then(|_| self.finish(&group));
            dense.or_else(|| self.gather(&group))
        });
        let long = |&width: &Millis| {
            let is_due = |window: TimeRange| {
                let spares =
                    |&(age, gone): &(Millis, Millis)| width <= widest(age) || window.last < gone;
                width > self.window && settled(window) && self.ages.iter().all(spares)
            };
            let mut groups = grouped(blocks, |block| window_of(block, width)).into_iter();
            groups.find_map(|(window, group)| is_due(window?).then(|| self.finish(&group))?)
        };
        short.or_else(|| self.long_windows.iter().find_map(long))
    }

    /// Panes come in the order of their time, so only the newest window is still to grow, unless
    /// even that `is_complete`.
    pub fn next_of_panes(&self, blocks: &[&BlockEntry], is_complete: bool) -> Option<Merge> {
        blocks.iter().enumerate().find_map(|(at, first)| {
            let is_alike = |own: &&BlockEntry| own.contents.panes == first.contents.panes;
            if blocks[..at].iter().any(is_alike) {
                return None;
            }
            let alike = Vec::from_iter(blocks.iter().copied().filter(is_alike));
            let groups = grouped(&alike, |block| window_of(block, self.pane_window));
            groups.iter().enumerate().find_map(|(at, (window, group))| {
                let is_done = is_complete || at + 1 < groups.len();
                window.and_then(|_| if is_done { self.finish(group) } else { self.gather(group) })
            })
        })
    }

    /// Makes one dense block of a window, or as few as their size allows.
    fn finish(&self, group: &[&BlockEntry]) -> Option<Merge> {
        let group = self.affordable(group);
        let is_fast = |block: &&BlockEntry| block.contents.packing == Packing::Fast;
        let (largest, others) = group.split_last()?;
        let added: u64 = others.iter().map(|block| block.contents.samples).sum();
        let worthwhile = !others.is_empty() && added * WORTH_REWRITING >= largest.contents.samples;
        (worthwhile || is_fast(largest)).then(|| merge(group, Packing::Dense))
    }

    /// Merges the smallest blocks, where that makes the largest of them three times as large.
    fn gather(&self, group: &[&BlockEntry]) -> Option<Merge> {
        let group = self.affordable(group);
        let similar = |smallest: &&[&BlockEntry]| {
            bytes(smallest) >= 3 * smallest.last().map_or(0, |largest| largest.bytes)
        };
        let chosen =
            (FEWEST_TO_MERGE..=group.len()).rev().map(|count| &group[..count]).find(similar)?;
        Some(merge(chosen, chosen[chosen.len() - 1].contents.packing))
    }

    /// As many of the smallest as one merge can take, and at least one.
    fn affordable<'a>(&self, group: &'a [&'a BlockEntry]) -> &'a [&'a BlockEntry] {
        let fitting =
            (1..=group.len()).take_while(|&count| bytes(&group[..count]) <= self.largest_merge);
        &group[..fitting.last().unwrap_or(1)]
    }
}

/// Retention takes whole blocks, so each must be a small part of what is kept up to this age.
fn widest(age: Millis) -> Millis {
    Millis(age.0 / 8)
}

fn bytes(blocks: &[&BlockEntry]) -> u64 {
    blocks.iter().map(|block| block.bytes).sum()
}

fn merge(blocks: &[&BlockEntry], packing: Packing) -> Merge {
    Merge {
        blocks: blocks.iter().map(|block| block.number).collect(),
        packing,
        range: TimeRange::ALL,
    }
}

/// The window of this width that holds all of the block, if one does.
fn window_of(block: &BlockEntry, width: Millis) -> Option<TimeRange> {
    let TimeRange { first, last } = block.contents.reach;
    let start = first.floor(width);
    (start == last.floor(width)).then(|| TimeRange::new(start, start + width - Millis(1)))
}

/// The blocks of each window, from the smallest up.
fn grouped<'a>(
    blocks: &[&'a BlockEntry],
    window: impl Fn(&BlockEntry) -> Option<TimeRange>,
) -> Vec<(Option<TimeRange>, Vec<&'a BlockEntry>)> {
    let mut windows = Vec::from_iter(blocks.iter().map(|&block| (window(block), block)));
    windows.sort_by_key(|(window, block)| (window.map(|own| (own.first, own.last)), block.bytes));
    let group =
        |alike: &[(_, &'a BlockEntry)]| (alike[0].0, alike.iter().map(|own| own.1).collect());
    windows.chunk_by(|a, b| a.0 == b.0).map(group).collect()
}
