//! Which steps of a question the sheets of groups answer, and what that costs.

use std::cmp::Reverse;
use std::ops::Range;

use super::cover::{Cover, Span};
use super::{Found, Offer, Promise, opening_cost};
use crate::grid::chunk::{LONG_CHUNK, SHORT_CHUNK};
use crate::grid::kind::{GroupKind, Joining, Keying, Work};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::shape::FINEST_PANE;
use crate::model::{Millis, Steps, TimeRange};
use crate::store::Store;

/// Wider panes are taken for as long as cutting them costs less than this.
const SLIGHT_EDGE_ERROR: f64 = 0.004;

pub struct GroupCover {
    pub(super) cover: Cover,
    pub(super) kind: &'static dyn GroupKind,
    /// There if a window has a part in each span that it overlaps. If not, all of it lies in the
    /// sheet in which it ends.
    pub(super) joining: Option<&'static dyn Joining>,
    /// Of the windows.
    pub(super) ends: Steps,
    width: Millis,
    /// The steps that must be evaluated exactly.
    pub is_lacking: Vec<bool>,
    /// Nanoseconds to read its sheets.
    pub cost: f64,
}

impl Found {
    /// With one sheet of each segment: the one that answers the most steps best, in the fewest bytes.
    pub fn group_cover(
        &self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
    ) -> Option<GroupCover> {
        let Keying::Groups(kind) = self.measure.kind_of_pane().keying() else { return None };
        let (ends, width) = (question.window.ends(steps), question.width());
        let joining = kind.joining(question);
        let seen = ends.reach(if joining.is_some() { width } else { Millis(1) });
        let best = |sheets: Vec<SheetRef>| {
            let rated = sheets.into_iter().filter_map(|sheet| {
                let is_poor = edge_error(kind, question, &sheet, ends)? > SLIGHT_EDGE_ERROR;
                let steps = ends.within(TimeRange::new(sheet.start() + Millis(1), sheet.end()));
                Some(((is_poor, Reverse(steps.len()), sheet.entry().length), sheet))
            });
            rated.min_by_key(|(rank, _)| *rank).map(|(_, sheet)| sheet)
        };
        let whole_sheets = [(seen.first - Millis(1)).floor(LONG_CHUNK), seen.last.ceil(LONG_CHUNK)];
        let cover = Cover::new(self.within(seen).into_iter().filter_map(best), &whole_sheets);
        let mut own =
            GroupCover { cover, kind, joining, ends, width, is_lacking: Vec::new(), cost: 0.0 };
        own.is_lacking = own.lacking(store.time_range().first);
        let spans = own.cover.spans.iter();
        own.cost = spans.filter_map(|span| own.cost_of(span)).sum();
        own.is_lacking.contains(&false).then_some(own)
    }

    pub(super) fn group_offer(
        self,
        store: &Store,
        question: &Question<'_>,
        steps: Steps,
    ) -> Option<Offer> {
        let own = self.group_cover(store, question, steps)?;
        let (ends, width, stored) = (own.ends, own.width, store.time_range());
        let read = own.cover.spans.iter().filter(|span| !own.steps_of(span).is_empty());
        let sheets = Vec::from_iter(read.filter_map(|span| own.cover.sheet_of(span)));
        let mut offer = self.offer(sheets.iter().copied())?;
        if let Statistic::AcrossSeries(_) = question.statistic {
            offer.panes.clear();
        }
        if let (true, Promise::Relative { typical }) =
            (question.is_of_counters(), &mut offer.promise)
        {
            let errors = sheets
                .iter()
                .filter_map(|own_sheet| edge_error(own.kind, question, own_sheet, ends));
            // Each part of a sum is in doubt by about a scrape, either way.
            let parts = (sheets.len() as i64).min(width.0 / SHORT_CHUNK.0 + 2) + 1;
            let doubt =
                own.joining.map_or(0.0, |_| (FINEST_PANE * parts).0 as f64 / width.0 as f64);
            *typical = typical.max(errors.fold(0.0, f64::max) + doubt);
        }
        // Steps that see no data cost nothing to answer from raw samples.
        let with_data = ends.within(TimeRange::new(stored.first, stored.last + width)).len();
        let answered = own.is_lacking.iter().filter(|is_lacking| !**is_lacking).count() as f64;
        let raw = own.cover.spans.last().filter(|span| span.sheet.is_none()).map_or(0.0, |span| {
            let read = own.raw_range(span).map_or(0, |range| (range.last - range.first).0);
            own.steps_of(span).len() as f64 * read as f64 / width.0 as f64
        });
        let covered = ((answered - raw) / with_data as f64).min(1.0);
        Some(Offer { covered, cost: own.cost, ..offer })
    }
}

impl GroupCover {
    /// The steps whose windows have a part in the span.
    fn seeing(&self, Span { range, .. }: &Span) -> Range<usize> {
        let after = self.joining.map_or(Millis::ZERO, |_| self.width - Millis(1));
        self.ends.within(TimeRange::new(range.first, range.last + after))
    }

    /// From the first of those that it answers to the last.
    pub(super) fn steps_of(&self, span: &Span) -> Range<usize> {
        let mut answered = self.seeing(span).filter(|&step| !self.is_lacking[step]);
        answered.next().map_or(0..0, |first| first..answered.next_back().unwrap_or(first) + 1)
    }

    /// Raw samples complete a window only after the last pane, and only up to half of it. Beyond
    /// that they would answer nearly as quickly by themselves. No sample is older than `oldest`.
    fn lacking(&self, oldest: Millis) -> Vec<bool> {
        let (spans, mut is_lacking) = (&self.cover.spans, vec![true; self.ends.count]);
        for stored in spans.iter().filter(|span| span.sheet.is_some()) {
            is_lacking[self.seeing(stored)].fill(false);
        }
        for (index, &Span { mut range, sheet }) in spans.iter().enumerate() {
            range.first = match self.joining {
                Some(_) if index + 1 == spans.len() => range.first + Millis(self.width.0 / 2),
                _ => range.first.max(oldest),
            };
            if sheet.is_none() && !range.is_empty() {
                is_lacking[self.seeing(&Span { range, sheet })].fill(true);
            }
        }
        is_lacking
    }

    /// The times whose samples are read for the raw span after the last pane.
    pub(super) fn raw_range(&self, span: &Span) -> Option<TimeRange> {
        let is_last = self.cover.spans.last()?.range == span.range;
        let last = self.steps_of(span).next_back().filter(|_| is_last)?;
        Some(TimeRange::new(span.range.first - self.joining?.lookback(), self.ends.time(last)))
    }

    fn cost_of(&self, span: &Span) -> Option<f64> {
        let steps = self.steps_of(span).len() as f64;
        let sheet = self.cover.sheet_of(span).filter(|_| steps > 0.0)?;
        let (entry, panes) = (sheet.entry(), sheet.panes().count.max(1) as f64);
        let (bytes, cells) = (f64::from(entry.length), entry.cells as f64);
        let panes_per_window = panes.min((self.width.0 / entry.shape.pane.0) as f64);
        let merging = self.kind.cost(Work { steps, cells, panes, bytes, panes_per_window });
        Some(opening_cost(sheet) + 300.0 * cells + 0.8 * bytes + merging)
    }
}

/// A sheet in the middle of every window is cut by none.
fn edge_error(
    kind: &dyn GroupKind,
    question: &Question<'_>,
    sheet: &SheetRef,
    ends: Steps,
) -> Option<f64> {
    let has_any =
        |edges: Steps| !edges.within(TimeRange::new(sheet.start(), sheet.end())).is_empty();
    match has_any(ends) || has_any(ends.earlier(question.width())) {
        true => kind.edge_error(question, ends, sheet.panes(), sheet.contents.directory.lookback),
        false => Some(0.0),
    }
}
