//! Exact quantiles across series.

use std::cmp::Ordering;

use super::{Grouped, ignore_histograms};
use crate::exec::notes::Remark;
use crate::exec::{Fold, Frame, Meter, Packed, Place, Result, Row, Rows, Scope};
use crate::kernel::{
    Accumulator, Count, Leaders, MISSING, QuantileRank, accumulate, from_sort_key, is_missing,
    quantile, sort_key,
};

/// Nanoseconds for each value when a quantile is selected among all of them.
const SELECTION_COST: usize = 4;
/// Keeping only the tail pays if the group is this many times larger.
const TAIL_SHARE: usize = 16;

impl Grouped<'_> {
    pub(super) fn quantile(self, quantiles: &[f64]) -> Result<Rows> {
        let least = quantiles.iter().copied().fold(f64::NAN, f64::min);
        let greatest = quantiles.iter().copied().fold(f64::NAN, f64::max);
        let nan = quantiles.iter().copied().find(|quantile| quantile.is_nan());
        let faults = [nan, (greatest > 1.0).then_some(greatest), (least < 0.0).then_some(least)];
        for fault in faults.into_iter().flatten() {
            self.scope.note(Place::Input(1), Remark::BadQuantile(fault));
        }
        let (is_upper, share) =
            if 1.0 - least < greatest { (true, 1.0 - least) } else { (false, greatest) };
        let fold =
            Quantile { quantiles, flip: if is_upper { 0 } else { !0 }, share, scope: self.scope };
        let (rows, working) = self.rows.fold(&self.groups, &fold, self.scope)?;
        Frame::new(self.labels, rows, working, self.scope).map(Rows::from)
    }
}

struct Quantile<'a> {
    quantiles: &'a [f64],
    /// What sort keys are XORed with, so that the end near the quantiles has the greatest keys.
    flip: i64,
    /// The share of the values from that end up to the furthest quantile.
    share: f64,
    scope: &'a Scope,
}

enum Kept {
    /// Row after row, in one list for each part that was merged.
    All(Vec<Vec<f64>>),
    /// The values from one end up to the quantile, and how many there are in all.
    Tail(Leaders, Vec<Count>),
}

impl Quantile<'_> {
    /// How many values make the tail, if it is worth keeping only those.
    fn tail(&self, members: usize) -> Option<usize> {
        let tail = (self.share.min(1.0) * members as f64) as usize + 3;
        (tail * TAIL_SHARE <= members).then_some(tail)
    }

    fn select_in_tail(&self, step: usize, leaders: &mut Leaders, count: usize) -> f64 {
        let rank = match QuantileRank::new(self.quantiles[step], count) {
            Ok(rank) => rank,
            Err(value) => return value,
        };
        let [lower, upper] = [rank.lower, rank.upper].map(|rank| {
            let from_end = if self.flip == 0 { count - 1 - rank } else { rank };
            let found =
                leaders.at(step).select_nth_unstable_by_key(from_end, |entrant| !entrant.key).1;
            from_sort_key(found.key ^ self.flip)
        });
        rank.interpolate(lower, upper)
    }

    fn select_among_all(&self, parts: &[Vec<f64>], out: &mut [f64]) -> Result<()> {
        /// The steps whose values share a cache line are gathered together.
        const BLOCK: usize = 8;
        let steps = out.len();
        let members = parts.iter().map(Vec::len).sum::<usize>() / steps;
        let per_job =
            self.scope.split(steps, members * SELECTION_COST)[0].len().next_multiple_of(BLOCK);
        let jobs = Vec::from_iter((0..).step_by(per_job).zip(out.chunks_mut(per_job)));
        self.scope.run_all(jobs, |(first, out): (usize, &mut [f64])| {
            let _held = self.scope.reserve(members, BLOCK.min(steps) * size_of::<f64>())?;
            let (mut columns, mut pace) =
                (vec![0.0; members * BLOCK.min(steps)], self.scope.pace());
            for (first, out) in (first..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
                pace.tick(members * BLOCK * SELECTION_COST)?;
                let mut lens = [0; BLOCK];
                for row in parts.iter().flat_map(|part| part.chunks_exact(steps)) {
                    for (lane, (&value, len)) in
                        row[first..][..out.len()].iter().zip(&mut lens).enumerate()
                    {
                        columns[lane * members + *len] = value;
                        *len += usize::from(!is_missing(value));
                    }
                }
                for (lane, (out, len)) in out.iter_mut().zip(lens).enumerate() {
                    let values = &mut columns[lane * members..][..len];
                    *out = if len == 0 {
                        MISSING
                    } else {
                        quantile(self.quantiles[first + lane], values)
                    };
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn no_tie(_: u32, _: u32) -> Ordering {
    Ordering::Equal
}

impl Fold for Quantile<'_> {
    type State = Kept;
    type Output = Packed;

    fn bytes(&self, members: usize) -> usize {
        self.bytes_of_part(members, members)
    }

    fn bytes_of_part(&self, members: usize, here: usize) -> usize {
        let steps = self.scope.steps.count;
        match self.tail(members) {
            Some(tail) => Leaders::bytes(tail, members, steps),
            None => here.saturating_mul(steps * size_of::<f64>()),
        }
    }

    fn open(&self, members: usize) -> Kept {
        self.open_part(members, members)
    }

    fn open_part(&self, members: usize, here: usize) -> Kept {
        let steps = self.scope.steps.count;
        match self.tail(members) {
            Some(tail) => Kept::Tail(Leaders::new(tail, members, steps), vec![Count::EMPTY; steps]),
            None => Kept::All(vec![Vec::with_capacity(here * steps)]),
        }
    }

    fn add(&self, kept: &mut Kept, _: usize, row: &mut Row, _: &mut Meter) -> Result<()> {
        ignore_histograms(row, "quantile", Place::Input(0), self.scope);
        match kept {
            Kept::All(parts) => parts[0].extend_from_slice(&row.floats),
            Kept::Tail(leaders, counts) => {
                accumulate(counts, &row.floats);
                let flip = self.flip;
                leaders.offer(0, &row.floats, |value| sort_key(value) ^ flip, no_tie);
            }
        }
        Ok(())
    }

    fn merge(&self, kept: &mut Kept, later: Kept, _: &mut Meter) -> Result<()> {
        match (kept, later) {
            (Kept::All(parts), Kept::All(later)) => parts.extend(later),
            (Kept::Tail(leaders, counts), Kept::Tail(later, more)) => {
                leaders.merge(&later, no_tie);
                counts.iter_mut().zip(&more).for_each(|(count, more)| count.merge(more));
            }
            _ => unreachable!("a group's size decides what all of its parts keep"),
        }
        Ok(())
    }

    fn finish(&self, kept: Kept, row: &mut Row, meter: &mut Meter) -> Result<Packed> {
        match kept {
            Kept::All(parts) => self.select_among_all(&parts, &mut row.floats)?,
            Kept::Tail(mut leaders, counts) => {
                for (step, (out, count)) in row.floats.iter_mut().zip(counts).enumerate() {
                    let select = || self.select_in_tail(step, &mut leaders, count.0 as usize);
                    *out = (!count.is_empty()).then(select).unwrap_or(MISSING);
                }
            }
        }
        Packed::of_floats(&row.floats, meter)
    }
}
