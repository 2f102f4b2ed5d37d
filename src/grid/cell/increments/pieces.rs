//! A window that is longer than a segment looks back, as the sum of its pieces.
//!
//! Each increment belongs to the piece in which it ends. Extrapolation adds no less than nothing to
//! it, and no more than 2.2 ÷ n of it, if its series has n increments in the window. A piece knows
//! at least those that it can see itself.

use super::REACH;
use super::merge::merge;
use super::read::{Bounds, ROUNDING};
use super::windows::{Reach, Windows};
use crate::grid::shape::{HORIZON, Panes};
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::{MISSING, Series};
use crate::model::{Millis, Steps};

/// What an increment that began out of sight can add, for each unit of the value that ends it.
const PER_ARRIVAL: f64 = 1.0 + 2.0 * REACH;

/// How far the open piece looks back, for each series' last sample and its pace. Every window with
/// an open end holds that much.
pub(in crate::grid) const OPEN_LOOKBACK: Millis = Millis::minutes(5);

/// One segment's part in some windows.
#[derive(Clone, Copy)]
pub(in crate::grid) struct Piece {
    pub panes: Panes,
    /// The end of the last pane that is still right.
    pub end: Millis,
    /// Whether no window holds a sample that is older than its panes.
    pub is_first: bool,
}

impl Piece {
    pub fn bounds(
        self,
        cells: &[&Cell],
        ends: Steps,
        width: Millis,
    ) -> Result<Vec<Bounds>, Unusable> {
        let Self { panes, end, is_first } = self;
        let (_, tracks) = merge(cells, panes, panes.begun_by(ends.last().min(end)))?;
        let (windows, own) =
            (Windows::new(panes, ends, width, end), panes.ended_by(panes.origin + HORIZON));
        let mut totals = vec![Bounds::default(); ends.count];
        for merged in &tracks {
            let (track, (inner, outer)) = (&merged.track, windows.increments(merged, own));
            let [peaks, doubts, arrivals] = [&track.disturbances, &track.doubts, &track.arrivals]
                .map(|spells| windows.amounts(spells, Reach::Touching));
            let longest_gap = track.interval as f64 + track.spread as f64;
            for ((step, total), time) in totals.iter_mut().enumerate().zip(ends.times()) {
                let seen = time.min(end) - (time - width).max(panes.origin);
                // Of a series that is not disturbed there.
                let increments = (seen.0 as f64 / longest_gap - 2.0).max(1.0);
                let (least, doubt) = (inner[step], doubts[step]);
                let most = outer.as_ref().map_or(least, |outer| outer[step]);
                let arrived =
                    if is_first || time - width >= panes.origin { 0.0 } else { arrivals[step] };
                let excess = 2.0 * REACH * (most / increments + peaks[step].min(most));
                total.add(Bounds {
                    likely: least.midpoint(most)
                        * (1.0 + longest_gap / width.0 as f64).min(1.0 + 1.0 / increments),
                    low: least * (1.0 - ROUNDING) - doubt,
                    high: (most + excess + PER_ARRIVAL * arrived) * (1.0 + ROUNDING) + doubt,
                    is_present: least.is_sign_positive(),
                    may_be_present: most.is_sign_positive()
                        || arrived > 0.0
                        || doubt == f64::INFINITY,
                });
            }
        }
        Ok(totals)
    }
}

/// One series' piece after the last closed pane. Sets a low and a high bound for each of `ends`, or
/// none where it has no sample.
pub fn bound_open_piece(series: Series<'_>, closed: Millis, ends: Steps, out: &mut [[f64; 2]]) {
    let skipped = series.times.partition_point(|&time| time <= closed - OPEN_LOOKBACK);
    let (times, values) = (&series.times[skipped..], &series.values[skipped..]);
    let first = times.partition_point(|&time| time <= closed);
    let is_plain = values.iter().fold(true, |all, &value| all & (0.0..1e100).contains(&value));
    let (mut next, mut sum, mut doubt) = (first, 0.0, 0.0);
    for (out, end) in out.iter_mut().zip(ends.times()) {
        while times.get(next).is_some_and(|&time| time <= end) {
            match next.checked_sub(1).map(|before| values[before]) {
                Some(before) if before <= values[next] => sum += values[next] - before,
                // Prometheus subtracts the old value and adds it again, which rounds.
                Some(before) => {
                    (sum, doubt) = (sum + values[next], doubt + before * 16.0 * f64::EPSILON)
                }
                None => {}
            }
            next += 1;
        }
        *out = match next - first {
            0 => [MISSING; 2],
            _ if !is_plain => [0.0, f64::INFINITY],
            _ => {
                let arrived = if first == 0 { PER_ARRIVAL * values[0] } else { 0.0 };
                let excess = 2.0 * REACH * sum / (next - 1).max(1) as f64;
                [
                    sum * (1.0 - ROUNDING) - doubt,
                    (sum + excess + arrived) * (1.0 + ROUNDING) + doubt,
                ]
            }
        };
    }
}
