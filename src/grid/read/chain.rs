//! A long stretch of time as a chain of the widest panes that fit, with raw samples at its edges
//! and wherever a pane is missing.

use crate::grid::segment::SheetRef;
use crate::model::{Millis, TimeRange};

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub range: TimeRange,
    /// The index of the sheet whose panes make it up, unless raw samples do.
    pub sheet: Option<usize>,
}

/// The sheets of consecutive segments, with the wider panes first.
pub(super) struct Levels {
    pub sheets: Vec<SheetRef>,
}

impl Levels {
    pub fn new(segments: Vec<Vec<SheetRef>>) -> Self {
        let mut sheets = Vec::from_iter(segments.into_iter().flatten());
        sheets.sort_by_key(|sheet| (sheet.segment.start, -sheet.shape().pane));
        Self { sheets }
    }

    /// The links from the first of these rising times to the last, with no pane across any of them.
    pub fn chain(&self, cuts: &[Millis]) -> Vec<Link> {
        let mut links: Vec<Link> = Vec::new();
        let mut add = |from: Millis, to, sheet| match links.last_mut() {
            _ if from >= to => {}
            Some(last) if last.sheet == sheet => last.range.last = to,
            _ => links.push(Link { range: TimeRange::new(from + Millis(1), to), sheet }),
        };
        for pair in cuts.windows(2) {
            let (mut from, to) = (pair[0], pair[1]);
            while let Some((start, sheet)) = self.next_pane(from, to) {
                let end = self.end_of_run(sheet, start, to);
                add(from, start, None);
                add(start, end, Some(sheet));
                from = end;
            }
            add(from, to, None);
        }
        links
    }

    /// The start of the earliest pane within `(from, to]`, and the widest sheet that has it.
    fn next_pane(&self, from: Millis, to: Millis) -> Option<(Millis, usize)> {
        let first = self.sheets.partition_point(|sheet| sheet.segment.end <= from);
        let mut earliest: Option<(Millis, usize)> = None;
        for (index, sheet) in self.sheets.iter().enumerate().skip(first) {
            if sheet.segment.start > earliest.map_or(to, |(start, _)| start) {
                break;
            }
            let start = first_pane(sheet, from, to);
            if let Some(start) = start.filter(|&own| earliest.is_none_or(|(best, _)| own < best)) {
                earliest = Some((start, index));
            }
        }
        earliest
    }

    /// Where a sheet's panes from `start` on run out, or wider ones take over.
    fn end_of_run(&self, sheet: usize, start: Millis, to: Millis) -> Millis {
        let (earlier, own) = (&self.sheets[..sheet], &self.sheets[sheet]);
        let wider = earlier.last().and_then(|wider| first_pane(wider, start + Millis(1), to));
        wider.unwrap_or(to).min(own.end()).floor(own.shape().pane).max(start + own.shape().pane)
    }

    /// The sheets that the links lie in, in order, each with its index.
    pub fn used_by(&self, links: &[Link]) -> Vec<(usize, &SheetRef)> {
        let used =
            std::collections::BTreeSet::from_iter(links.iter().filter_map(|link| link.sheet));
        used.into_iter().map(|index| (index, &self.sheets[index])).collect()
    }
}

/// The start of the sheet's earliest pane within `(from, to]`.
fn first_pane(sheet: &SheetRef, from: Millis, to: Millis) -> Option<Millis> {
    let start = from.max(sheet.start()).ceil(sheet.shape().pane);
    (start + sheet.shape().pane <= to.min(sheet.end())).then_some(start)
}
