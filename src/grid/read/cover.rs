//! A stretch of time as spans of the widest stored panes that fit, with raw samples at its edges
//! and wherever a pane is missing. Every kind of pane is read by such a cover.

use std::collections::BTreeSet;

use crate::grid::segment::SheetRef;
use crate::model::{Millis, TimeRange};

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub range: TimeRange,
    /// The index of the sheet whose panes make it up, unless raw samples do.
    pub sheet: Option<usize>,
}

pub(super) struct Cover {
    /// Of consecutive segments, with the wider panes first.
    pub sheets: Vec<SheetRef>,
    /// In order of time. No sample lies between two of them.
    pub spans: Vec<Span>,
}

impl Cover {
    /// From the first of these rising times to the last, with no pane across any of them.
    pub fn new(sheets: impl IntoIterator<Item = SheetRef>, cuts: &[Millis]) -> Self {
        let mut cover = Self { sheets: sheets.into_iter().collect(), spans: Vec::new() };
        cover.sheets.sort_by_key(|sheet| (sheet.segment.start, -sheet.shape().pane));
        for pair in cuts.windows(2) {
            let (mut from, to) = (pair[0], pair[1]);
            while let Some((start, index)) = cover.next_pane(from, to) {
                let (sheet, end) = (&cover.sheets[index], cover.end_of_run(index, start, to));
                // A segment's panes begin late only where it has no earlier samples.
                let raw_until = if start == sheet.start() { sheet.segment.start } else { start };
                cover.add(from, raw_until, None);
                cover.add(start, end, Some(index));
                from = end;
            }
            cover.add(from, to, None);
        }
        cover
    }

    fn add(&mut self, from: Millis, to: Millis, sheet: Option<usize>) {
        match self.spans.last_mut() {
            _ if from >= to => {}
            Some(last) if last.sheet == sheet => last.range.last = to,
            _ => self.spans.push(Span { range: TimeRange::new(from + Millis(1), to), sheet }),
        }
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

    pub fn sheet_of(&self, span: &Span) -> Option<&SheetRef> {
        span.sheet.map(|index| &self.sheets[index])
    }

    /// The sheets that its spans lie in, in order, each with its index.
    pub fn used(&self) -> Vec<(usize, &SheetRef)> {
        let used = BTreeSet::from_iter(self.spans.iter().filter_map(|span| span.sheet));
        used.into_iter().map(|index| (index, &self.sheets[index])).collect()
    }

    /// Brings those sheets from the bucket, side by side.
    pub fn fetch(&self) {
        SheetRef::fetch_all(self.used().into_iter().map(|(_, sheet)| sheet));
    }
}

/// The start of the sheet's earliest pane within `(from, to]`.
fn first_pane(sheet: &SheetRef, from: Millis, to: Millis) -> Option<Millis> {
    let start = from.max(sheet.start()).ceil(sheet.shape().pane);
    (start + sheet.shape().pane <= to.min(sheet.end())).then_some(start)
}
