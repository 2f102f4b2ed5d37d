//! From tracks to bounds on a summed increase.

use std::collections::BTreeMap;
use std::ops::Range;

use prost::Message;

use super::REACH;
use super::column::NO_INCREMENT;
use super::track::{Layout, Spell, StoredTracks, Track};
use crate::grid::cell::UNKNOWN;
use crate::grid::segment::{Cell, Unusable};
use crate::grid::shape::Panes;
use crate::model::{Millis, Steps, TimeRange};
use crate::sketch::Estimate;

/// Covers the rounding to `f32`, and every other rounding on either side.
const ROUNDING: f64 = 1e-6;

/// What is known of a summed increase in one window.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::grid) struct Bounds {
    pub likely: f64,
    pub low: f64,
    pub high: f64,
    /// Whether some series has two samples in the window.
    pub is_present: bool,
    pub may_be_present: bool,
}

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
    let estimate = |Bounds { likely, low, high, is_present, may_be_present }| match is_present {
        true => {
            Some(Estimate { value: likely / divisor, low: low / divisor, high: high / divisor })
        }
        false => may_be_present.then_some(UNKNOWN),
    };
    Ok(bounds.into_iter().map(estimate).collect())
}

/// The windows must lie within the panes.
pub(in crate::grid) fn totals(
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
    width: Millis,
) -> Result<Vec<Totals>, Unusable> {
    let (mut all, mut merged) = (Vec::<Totals>::new(), BTreeMap::<_, Merged>::new());
    let (needed, mut buffer) = (panes.begun_by(ends.last()).min(panes.count), Vec::new());
    for cell in cells {
        let stored = StoredTracks::decode(cell.body.clone())?;
        for track in stored.tracks {
            let layout = stored.layouts.get(track.layout as usize);
            let layout = layout.ok_or(Unusable::Damaged("a track has no layout"))?;
            let index = all.iter().position(|known| known.layout == *layout).unwrap_or_else(|| {
                all.push(Totals { layout: layout.clone(), slots: BTreeMap::new() });
                all.len() - 1
            });
            // A track with far more jitter would widen the bound of the others.
            let Track { slot, interval, phase, spread, .. } = track;
            let key = (index, slot, interval, phase, spread.checked_ilog2());
            let Merged { track: known, columns } = merged.entry(key).or_insert_with(|| Merged {
                track: Track { interval, phase, ..Track::default() },
                columns: BTreeMap::new(),
            });
            for column in &track.columns {
                let sums = columns.entry(column.span).or_insert_with(|| vec![NO_INCREMENT; needed]);
                column.add_to(sums, panes.count, &mut buffer)?;
            }
            known.absorb(track);
        }
    }
    let windows = Windows::new(panes, ends, width);
    for ((layout, slot, ..), merged) in &merged {
        let bounds = all[*layout].slots.entry(*slot);
        windows.add(merged, bounds.or_insert_with(|| vec![Bounds::default(); ends.count]));
    }
    Ok(all)
}

/// The tracks of one cadence in several cells, as a grid of fewer labels would hold them.
struct Merged {
    track: Track,
    /// By their span.
    columns: BTreeMap<u32, Vec<f64>>,
}

struct Windows {
    panes: Panes,
    ends: Steps,
    width: Millis,
    /// For each window, the panes that lie wholly within it.
    inner: Vec<Range<usize>>,
    /// Those that it touches, unless all windows are made of whole panes.
    outer: Option<Vec<Range<usize>>>,
}

/// Which windows a spell of panes matters to.
#[derive(Clone, Copy)]
enum Reach {
    Holding,
    TouchingBothEnds,
    Touching,
    StartingIn,
}

impl Windows {
    fn new(panes: Panes, ends: Steps, width: Millis) -> Self {
        let inner =
            ends.times().map(|end| panes.begun_by(end - width)..panes.ended_by(end)).collect();
        let touched = |end| panes.ended_by(end - width)..panes.begun_by(end);
        let outer = (!panes.tile(ends, width)).then(|| ends.times().map(touched).collect());
        Self { panes, ends, width, inner, outer }
    }

    fn add(&self, Merged { track, columns }: &Merged, totals: &mut [Bounds]) {
        let mut inner = sum_columns(columns, &self.inner);
        self.spread(&track.strays, Reach::Holding, &mut inner);
        let outer = self.outer.as_ref().map(|windows| {
            let mut outer = sum_columns(columns, windows);
            self.spread(&track.strays, Reach::TouchingBothEnds, &mut outer);
            outer
        });
        let exceptions = [
            (&track.disturbances, Reach::Touching),
            (&track.doubts, Reach::Touching),
            (&track.near_zero, Reach::StartingIn),
            (&track.rare_rises, Reach::Holding),
            (&track.gains, Reach::StartingIn),
        ];
        let [peaks, doubts, near_zero, rare_rises, gains] = exceptions.map(|(spells, reach)| {
            let mut sums = vec![0.0; totals.len()];
            self.spread(spells, reach, &mut sums);
            sums
        });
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

    /// Adds each spell to the windows that it reaches.
    fn spread(&self, spells: &[Spell], reach: Reach, sums: &mut [f64]) {
        let (width, one) = (self.width, Millis(1));
        for &Spell { first, last, amount } in spells {
            let start = |pane: u32| self.panes.boundary(pane as usize);
            let end = |pane: u32| self.panes.boundary(pane as usize + 1);
            let (from, to) = match reach {
                Reach::Holding => (end(last), start(first) + width),
                Reach::TouchingBothEnds => (start(last) + one, end(first) + width - one),
                Reach::Touching => (start(first) + one, end(last) + width - one),
                Reach::StartingIn => (start(first) + width + one, end(last) + width - one),
            };
            let steps = self.ends.within(TimeRange::new(from, to));
            sums[steps].iter_mut().for_each(|sum| *sum += f64::from(amount));
        }
    }

    fn factors(&self, track: &Track, end: Millis) -> Factors {
        let (width, spread) = (self.width.0 as f64, track.spread as f64);
        if track.interval <= 0 || self.outer.is_some() {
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

/// For each window of panes, the increments that start and end in it. They are added afresh,
/// because a running sum would let a huge increment swallow the small ones after it.
fn sum_columns(columns: &BTreeMap<u32, Vec<f64>>, windows: &[Range<usize>]) -> Vec<f64> {
    let mut sums = vec![NO_INCREMENT; windows.len()];
    for (&span, column) in columns {
        for (sum, window) in sums.iter_mut().zip(windows) {
            let within = column.get(window.start + span as usize..window.end).unwrap_or_default();
            // Four sums at once do not wait for one another.
            let (fours, rest) = within.as_chunks::<4>();
            let add =
                |sums: [f64; 4], next: &[f64; 4]| std::array::from_fn(|at| sums[at] + next[at]);
            let lanes = fours.iter().fold([NO_INCREMENT; 4], add);
            *sum = lanes.iter().chain(rest).fold(*sum, |sum, next| sum + next);
        }
    }
    sums
}
