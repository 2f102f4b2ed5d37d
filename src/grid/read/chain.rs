//! A long window as a chain of the widest panes that fit, with raw samples at its edges and
//! wherever a pane is missing.

use crate::grid::segment::SheetRef;
use crate::model::{Millis, TimeRange};

pub(super) enum Link {
    /// By its number among the panes of all the sheets.
    Pane(usize),
    Raw(TimeRange),
}

/// The sheets of consecutive segments, with the wider panes first.
pub(super) struct Levels {
    pub sheets: Vec<SheetRef>,
    /// The number of each sheet's first pane, and the count of all.
    pub first_panes: Vec<usize>,
}

impl Levels {
    pub fn new(segments: Vec<Vec<SheetRef>>) -> Self {
        let mut sheets = segments.concat();
        sheets.sort_by_key(|sheet| (sheet.segment.start, -sheet.shape().pane));
        let mut first_panes = vec![0];
        for sheet in &sheets {
            first_panes.push(first_panes[first_panes.len() - 1] + sheet.panes().count);
        }
        Self { sheets, first_panes }
    }

    /// The links that make up `(from, to]`, in order of time.
    pub fn chain(&self, mut from: Millis, to: Millis) -> Vec<Link> {
        let raw =
            |from: Millis, to| (from < to).then(|| Link::Raw(TimeRange::new(from + Millis(1), to)));
        let mut links = Vec::new();
        while let Some((start, index)) = self.next_pane(from, to) {
            let panes = self.sheets[index].panes();
            links.extend(raw(from, start));
            links.push(Link::Pane(self.first_panes[index] + panes.ended_by(start)));
            from = start + panes.width;
        }
        links.extend(raw(from, to));
        links
    }

    /// The start of the earliest pane within `(from, to]`, and the widest sheet that has it.
    fn next_pane(&self, from: Millis, to: Millis) -> Option<(Millis, usize)> {
        let first = self.sheets.partition_point(|sheet| sheet.segment.end <= from);
        let mut earliest: Option<(Millis, usize)> = None;
        for (index, sheet) in self.sheets.iter().enumerate().skip(first) {
            let (width, origin) = (sheet.shape().pane, sheet.segment.start);
            if origin > earliest.map_or(to, |(start, _)| start) {
                break;
            }
            let start = from.max(origin).ceil(width);
            if start + width <= to.min(sheet.end()) && earliest.is_none_or(|(best, _)| start < best)
            {
                earliest = Some((start, index));
            }
        }
        earliest
    }

    pub fn sheet_of(&self, pane: usize) -> usize {
        self.first_panes.partition_point(|&first| first <= pane) - 1
    }

    /// Those of the sheets that some of the links lie in, each with its index.
    pub fn used_by<'a>(&self, links: impl Iterator<Item = &'a Link>) -> Vec<(usize, &SheetRef)> {
        let mut is_used = vec![false; self.sheets.len()];
        for link in links {
            if let Link::Pane(pane) = link {
                is_used[self.sheet_of(*pane)] = true;
            }
        }
        self.sheets.iter().enumerate().filter(|&(index, _)| is_used[index]).collect()
    }
}
