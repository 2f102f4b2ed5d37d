//! From tracks to bounds on a summed increase.

use std::collections::BTreeMap;

use super::REACH;
use super::merge::{Merged, merge};
use super::track::{Layout, Track};
use super::windows::{Reach, Windows};
use crate::grid::cell::Bounds;
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::model::{Millis, Steps};
use crate::sketch::Estimate;

/// Covers the rounding to `f32`, and every other rounding on either side.
pub(super) const ROUNDING: f64 = 1e-6;

/// The bounds at each step, for each slot of one layout.
pub(in crate::grid) struct Totals {
    pub layout: Layout,
    pub slots: BTreeMap<i64, Vec<Bounds>>,
}

/// The sum of all the cells' increases in the windows that end at `ends`, over `divisor`.
pub(in crate::grid) fn read(
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
    width: Millis,
    divisor: f64,
) -> Result<Vec<Option<Estimate>>, Unusable> {
    let slots = totals(cells, panes, ends, width)?.pop().map(|totals| totals.slots);
    let Some(bounds) = slots.and_then(|mut slots| slots.remove(&0)) else {
        return Ok(vec![None; ends.count]);
    };
    Ok(bounds.into_iter().map(|own| own.over(divisor).estimate()).collect())
}

/// The windows must lie within the panes.
pub(in crate::grid) fn totals(
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
    width: Millis,
) -> Result<Vec<Totals>, Unusable> {
    let (layouts, tracks) = merge(cells, panes, panes.begun_by(ends.last()))?;
    let mut all =
        Vec::from_iter(layouts.into_iter().map(|layout| Totals { layout, slots: BTreeMap::new() }));
    let windows = Windows::new(panes, ends, width, Millis::MAX);
    for merged in &tracks {
        let bounds = all[merged.track.layout as usize].slots.entry(merged.track.slot);
        windows.add(merged, bounds.or_insert_with(|| vec![Bounds::default(); ends.count]));
    }
    Ok(all)
}

impl Windows {
    fn add(&self, merged: &Merged, totals: &mut [Bounds]) {
        let (track, (inner, outer)) = (&merged.track, self.increments(merged, 0));
        let exceptions = [
            (&track.disturbances, Reach::Touching),
            (&track.doubts, Reach::Touching),
            (&track.near_zero, Reach::StartingIn),
            (&track.rare_rises, Reach::Holding),
            (&track.gains, Reach::StartingIn),
        ];
        let [peaks, doubts, near_zero, rare_rises, gains] =
            exceptions.map(|(spells, reach)| self.amounts(spells, reach));
        let repeats = track.interval == 0 || self.ends.interval.0 % track.interval == 0;
        let usual = self.factors(track, self.ends.start);
        for (step, total) in totals.iter_mut().enumerate() {
            let factors = if repeats { usual } else { self.factors(track, self.ends.time(step)) };
            let (least, peak, doubt) = (inner[step], peaks[step], doubts[step]);
            let most = outer.as_ref().map_or(least, |outer| outer[step]);
            let disturbed = factors.increments * (peak + near_zero[step]) + rare_rises[step];
            let undisturbed = (least - disturbed).max(0.0);
            let excess = 2.0 * REACH * peak.min(most) + gains[step];
            total.likely += least.midpoint(most) * factors.likely;
            total.low += (least + undisturbed * (factors.low - 1.0)) * (1.0 - ROUNDING) - doubt;
            total.high += (most * factors.high + excess) * (1.0 + ROUNDING) + doubt;
            total.is_present |= least.is_sign_positive();
            total.may_be_present |= most.is_sign_positive() || doubt == f64::INFINITY;
        }
    }

    fn factors(&self, track: &Track, end: Millis) -> Factors {
        let (width, spread) = (self.width.0 as f64, track.spread as f64);
        if track.interval <= 0 || self.cuts_panes() {
            // The samples span all of the window but for at most one gap at each end.
            let longest_gap = track.interval as f64 + spread;
            let stretch =
                |gaps: f64| (width / (width - gaps * longest_gap).max(0.0)).min(1.0 + 2.0 * REACH);
            return Factors { low: 1.0, likely: stretch(1.0), high: stretch(2.0), increments: 0.0 };
        }
        let slots_by = |time: Millis| (time - Millis(track.phase)).0.div_euclid(track.interval);
        let increments = (slots_by(end) - slots_by(end - self.width) - 1).max(1) as f64;
        let sampled = increments * track.interval as f64;
        let [low, likely, high] =
            [sampled + spread, sampled, sampled - spread].map(|sampled| (width / sampled).max(1.0));
        Factors { low, likely, high, increments }
    }
}

/// What the increments of an undisturbed series in one window are multiplied by.
#[derive(Clone, Copy)]
struct Factors {
    low: f64,
    likely: f64,
    high: f64,
    /// The most increments that a series can have in the window, where `low` is above 1.
    increments: f64,
}
