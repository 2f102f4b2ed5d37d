//! A window that is longer than a segment looks back, as the sum of its parts.
//!
//! Each increment belongs to the part in which it ends. Extrapolation adds no less than nothing to
//! it, and no more than 2.2 ÷ n of it, if its series has n increments in the window. A part knows
//! at least those that it can see itself.

use super::REACH;
use super::merge::merge;
use super::read::ROUNDING;
use super::windows::{Reach, Windows};
use crate::grid::cell::{Bounds, ClosedPanes};
use crate::grid::shape::HORIZON;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::Series;
use crate::model::{Millis, Steps};

/// What an increment that began out of sight can add, for each unit of the value that ends it.
const PER_ARRIVAL: f64 = 1.0 + 2.0 * REACH;

/// How far a raw span looks back, for each series' last sample and its pace. Every window that ends
/// in one holds that much.
pub(in crate::grid) const RAW_LOOKBACK: Millis = Millis::minutes(5);

/// One sheet's part in some windows.
pub(in crate::grid) fn stored_part(
    cells: &[&Cell],
    ClosedPanes { panes, end, is_first }: ClosedPanes,
    ends: Steps,
    width: Millis,
) -> Result<Vec<Bounds>, Unusable> {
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
                may_be_present: most.is_sign_positive() || arrived > 0.0 || doubt == f64::INFINITY,
            });
        }
    }
    Ok(totals)
}

/// Adds one series' part after the last closed pane, over `divisor`, to the total at each of `ends`.
pub(in crate::grid) fn add_raw_part(
    series: Series<'_>,
    closed: Millis,
    (ends, divisor): (Steps, f64),
    totals: &mut [Bounds],
) {
    let skipped = series.times.partition_point(|&time| time <= closed - RAW_LOOKBACK);
    let (times, values) = (&series.times[skipped..], &series.values[skipped..]);
    let first = times.partition_point(|&time| time <= closed);
    let is_plain = values.iter().fold(true, |all, &value| all & (0.0..1e100).contains(&value));
    let (mut next, mut sum, mut doubt) = (first, 0.0, 0.0);
    for (total, end) in totals.iter_mut().zip(ends.times()) {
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
        let [low, high] = match next - first {
            0 => continue,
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
        let part = Bounds { likely: low, low, high, is_present: false, may_be_present: true };
        total.add(part.over(divisor));
    }
}
