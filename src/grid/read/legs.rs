//! Which sheets of groups answer which steps of a question, and what that costs.

use std::ops::Range;

use super::{Found, Offer, Promise, opening_cost};
use crate::grid::Grids;
use crate::grid::cell::increments::OPEN_LOOKBACK;
use crate::grid::chunk::SHORT_CHUNK;
use crate::grid::kind::{Keying, Measure, Work};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::SheetRef;
use crate::grid::shape::{FINEST_PANE, HORIZON, Panes, is_aligned};
use crate::model::{Millis, Steps, TimeRange};
use crate::store::Store;

/// A window that cuts through panes is not offered if that alone costs more than this.
const WORST_EDGE_ERROR: f64 = 0.02;
/// A chain takes wider panes for as long as cutting them costs less than this.
const SLIGHT_EDGE_ERROR: f64 = 0.004;
/// Over less time, raw samples are about as quick as digests.
const WORTH_DIGESTS: Millis = Millis::hours(4);

/// How grids would answer a question.
pub struct GroupRoute {
    pub(super) legs: Vec<Leg>,
    /// Of the windows.
    pub(super) ends: Steps,
    /// In nanoseconds.
    pub cost: f64,
    pub open_end: Option<OpenEnd>,
}

/// The steps whose windows grids know only up to the last closed pane.
pub struct OpenEnd {
    pub steps: Range<usize>,
    /// The end of that pane.
    pub closed: Millis,
    /// Windows of this width hold all the samples that are needed after it.
    pub width: Millis,
}

/// A run of steps, and what answers it.
pub(super) struct Leg {
    /// One, unless the question is chained.
    pub sheets: Vec<SheetRef>,
    pub steps: Range<usize>,
    /// What the panes alone usually cost.
    error: f64,
}

impl GroupRoute {
    pub fn uncovered(&self) -> Vec<bool> {
        let mut uncovered = vec![true; self.ends.count];
        self.legs.iter().for_each(|leg| uncovered[leg.steps.clone()].fill(false));
        uncovered
    }
}

impl Leg {
    pub fn last(&self) -> &SheetRef {
        &self.sheets[self.sheets.len() - 1]
    }
}

impl Question<'_> {
    /// Whether a grid of this measure and pane width could answer at these ends of windows.
    pub(in crate::grid) fn fits_panes(
        &self,
        ends: Steps,
        (measure, pane): (Measure, Millis),
        lookback: Millis,
    ) -> bool {
        match measure.keying() {
            Keying::Series(_) => {
                let reach = ends.reach(self.window.width);
                reach.last - reach.first >= WORTH_DIGESTS && self.suits_digests(ends, pane)
            }
            // Fine panes keep the edges short, which are read from raw samples.
            Keying::Items(_) => self.window.width > HORIZON && pane == measure.levels()[0],
            Keying::Groups(_) => {
                let panes = measure.panes(pane, Millis::ZERO, Millis::ZERO);
                self.edge_error(ends, panes, lookback).is_some()
            }
        }
    }

    /// What it costs that windows cut through such panes, if they can be answered. For an extreme,
    /// that is the chance that it lies in one which is cut.
    fn edge_error(&self, ends: Steps, panes: Panes, lookback: Millis) -> Option<f64> {
        let (width, pane) = (self.window.width, panes.width);
        let cut = match self.statistic {
            Statistic::AcrossSeries(_) => {
                return (width == lookback && is_aligned(ends, pane)).then_some(0.0);
            }
            _ if panes.tile(ends, width) => return Some(0.0),
            Statistic::WindowExtreme { .. } => pane.0 as f64 * ends.count as f64,
            _ if self.is_chained() => pane.0 as f64,
            _ => (pane + FINEST_PANE).0 as f64,
        };
        Some(cut / width.0 as f64).filter(|&error| error <= WORST_EDGE_ERROR)
    }

    /// Whether a window starts or ends within one of the sheet's panes.
    pub(super) fn cuts(&self, sheet: &SheetRef, ends: Steps) -> bool {
        let (own, width) = (TimeRange::new(sheet.start(), sheet.end()), self.window.width);
        let has_edge = |edges: Steps| !edges.within(own).is_empty();
        !sheet.panes().tile(ends, width) && (has_edge(ends) || has_edge(ends.earlier(width)))
    }

    /// The indices of the windows that hold some of the sheet's own panes.
    pub(super) fn seeing(&self, sheet: &SheetRef, ends: Steps) -> Range<usize> {
        ends.within(TimeRange::new(
            sheet.start() + Millis(1),
            sheet.end() + self.window.width - Millis(1),
        ))
    }

    /// Nanoseconds to answer from a sheet for the windows that have these ends.
    fn cost(&self, sheet: &SheetRef, ends: Steps) -> f64 {
        let steps = self.seeing(sheet, ends).len() as f64;
        let (entry, panes) = (sheet.entry(), sheet.panes().count.max(1) as f64);
        let (bytes, cells) = (f64::from(entry.length), entry.cells as f64);
        let panes_per_window = panes.min((self.window.width.0 / entry.shape.pane.0) as f64);
        let Keying::Groups(kind) = entry.shape.measure.keying() else { return f64::INFINITY };
        let merging = kind.cost(Work { steps, cells, panes, bytes, panes_per_window });
        opening_cost(sheet) + 300.0 * cells + 0.8 * bytes + merging
    }
}

impl Grids {
    pub fn route_groups(
        &self,
        store: &Store,
        question: &Question<'_>,
        found: &Found,
        steps: Steps,
    ) -> GroupRoute {
        let ends = question.window.ends(steps);
        let (legs, open_end) = match question.is_chained() {
            true => self.chained_legs(question, found, ends, store.time_range().first),
            false => (self.legs(question, found, ends), None),
        };
        let costs = legs.iter().flat_map(|leg| {
            leg.sheets.iter().map(|sheet| question.cost(sheet, ends.slice(leg.steps.clone())))
        });
        GroupRoute { cost: costs.sum(), legs, ends, open_end }
    }

    /// For each segment, the sheet that answers the most steps best and with the fewest bytes.
    fn legs(&self, question: &Question<'_>, found: &Found, ends: Steps) -> Vec<Leg> {
        let segments = found.within(TimeRange::new(ends.start, ends.last()));
        let legs = segments.into_iter().filter_map(|sheets| {
            let legs = sheets.into_iter().filter_map(|sheet| {
                let error = question.edge_error(ends, sheet.panes(), self.options.lookback)?;
                let steps = ends.within(TimeRange::new(sheet.start() + Millis(1), sheet.end()));
                (!steps.is_empty()).then(|| Leg { sheets: vec![sheet], steps, error })
            });
            legs.min_by_key(|leg| {
                (leg.error > 0.0, usize::MAX - leg.steps.len(), leg.last().entry().length)
            })
        });
        legs.collect()
    }

    /// One for each stretch of sheets without a gap. No sample is older than `oldest`.
    fn chained_legs(
        &self,
        question: &Question<'_>,
        found: &Found,
        ends: Steps,
        oldest: Millis,
    ) -> (Vec<Leg>, Option<OpenEnd>) {
        let (width, is_sum) =
            (question.window.width, matches!(question.statistic, Statistic::SummedChange(_)));
        let edge_error = |sheet: &SheetRef| match question.cuts(sheet, ends) {
            true => question.edge_error(ends, sheet.panes(), self.options.lookback),
            false => Some(0.0),
        };
        let segments = found.within(ends.reach(width));
        let sheets = segments.into_iter().filter_map(|sheets| {
            let rated = sheets
                .into_iter()
                .filter_map(|sheet| Some((edge_error(&sheet)? > SLIGHT_EDGE_ERROR, sheet)));
            Some(rated.min_by_key(|(is_poor, sheet)| (*is_poor, sheet.entry().length))?.1)
        });
        let sheets = Vec::from_iter(sheets);
        let (mut legs, mut open_end) = (Vec::new(), None);
        let mut chains = sheets.chunk_by(|a, b| a.end() == b.segment.start).peekable();
        while let Some(chain) = chains.next() {
            let (start, closed) = (chain[0].segment.start, chain[chain.len() - 1].end());
            let first = if start < oldest { start + Millis(1) } else { start + width };
            // Past half a window, raw samples would answer nearly as quickly by themselves.
            let last = if chains.peek().is_some() { closed } else { closed + Millis(width.0 / 2) };
            let steps = ends.within(TimeRange::new(first, last));
            let open = ends.within(TimeRange::new(first.max(closed + Millis(1)), last));
            if !open.is_empty() {
                let lookback = if is_sum { OPEN_LOOKBACK } else { Millis::ZERO };
                let width = ends.time(open.end - 1) - closed + lookback;
                open_end = Some(OpenEnd { steps: open, closed, width });
            }
            // Each piece of a sum is in doubt by about a scrape, either way.
            let pieces = (chain.len() as i64).min(width.0 / SHORT_CHUNK.0 + 2) + 1;
            let doubt = if is_sum { (FINEST_PANE * pieces).0 as f64 / width.0 as f64 } else { 0.0 };
            let error = chain.iter().filter_map(edge_error).fold(0.0, f64::max) + doubt;
            legs.extend((!steps.is_empty()).then(|| Leg { sheets: chain.to_vec(), steps, error }));
        }
        (legs, open_end)
    }

    pub(super) fn group_offer(
        &self,
        store: &Store,
        question: &Question<'_>,
        found: Found,
        steps: Steps,
    ) -> Option<Offer> {
        let GroupRoute { legs, ends, cost, open_end } =
            self.route_groups(store, question, &found, steps);
        let (mut offer, width) =
            (found.offer(legs.iter().flat_map(|leg| &leg.sheets))?, question.window.width);
        // Steps that see no data cost nothing to answer from raw samples.
        let stored = store.time_range();
        let with_data = ends.within(TimeRange::new(stored.first, stored.last + width)).len();
        let open = open_end
            .map_or(0.0, |open| open.steps.len() as f64 * open.width.0 as f64 / width.0 as f64);
        let covered = legs.iter().map(|leg| leg.steps.len()).sum::<usize>() as f64 - open;
        match (question.statistic, &mut offer.promise) {
            (Statistic::AcrossSeries(_), _) => offer.panes.clear(),
            (
                Statistic::SummedChange(_) | Statistic::BucketQuantile { .. },
                Promise::Relative { typical },
            ) => {
                *typical = legs.iter().map(|leg| leg.error).fold(*typical, f64::max);
            }
            _ => {}
        }
        Some(Offer { covered: (covered / with_data as f64).min(1.0), cost, ..offer })
    }
}
