//! Histograms as counters of each bucket's own share, and quantiles from bounds on those.
//!
//! Bounds on cumulative buckets would not do: at p99, the difference of two magnifies their error
//! a hundredfold.

use std::collections::BTreeMap;

use super::Bounds;
use super::UNKNOWN;
use super::increments::{self, Counter, Layout, Totals};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::histogram::{classic_quantile, quantile as native_quantile};
use crate::model::histogram::{Bucket, ResetHint};
use crate::model::{Histogram, HistogramSample, Millis, Steps};
use crate::sketch::Estimate;

/// A native bucket's slot is its index plus this, negated for a negative bucket. The zero bucket's
/// is 0.
const SLOT_OFFSET: i64 = 1 << 32;

/// One histogram's buckets, each with its slot, all sampled at the same times.
pub(in crate::grid) struct Shares {
    pub layout: Layout,
    pub counters: Vec<(i64, Counter)>,
}

impl Shares {
    /// Of cumulative buckets by rising bound, if they make a whole histogram.
    pub fn of_classic(bounds: Vec<f64>, buckets: &[Vec<f64>]) -> Option<Self> {
        let is_whole =
            bounds.is_sorted_by(|a, b| a < b) && matches!(bounds[..], [_, .., f64::INFINITY]);
        let zeros = vec![0.0; buckets.first().filter(|_| is_whole)?.len()];
        let (mut whole, mut lower) = (Counter::default(), (Counter::default(), &zeros));
        lower.0.read(&zeros);
        let mut counters = Vec::new();
        for (slot, values) in (0..).zip(buckets) {
            whole.read(values);
            counters.push((slot, whole.share_above(values, &lower.0, lower.1)));
            std::mem::swap(&mut whole, &mut lower.0);
            lower.1 = values;
        }
        Some(Self { layout: Layout { bounds, ..Layout::default() }, counters })
    }

    /// Of native histograms, if they are plain counters with one layout.
    pub fn of_native(samples: &[HistogramSample]) -> Option<Self> {
        let layout = layout_of(&samples.first()?.value);
        let mut buckets = BTreeMap::from([(0, vec![0.0; samples.len()])]);
        let mut resets = vec![false; samples.len()];
        for (index, HistogramSample { value, .. }) in samples.iter().enumerate() {
            resets[index] = index > 0 && value.has_fallen_from(&samples[index - 1].value);
            let agrees_with_hint = match value.reset_hint {
                ResetHint::Unknown => true,
                ResetHint::Reset => resets[index] || index == 0,
                ResetHint::NoReset => !resets[index],
                ResetHint::Gauge => false,
            };
            let mut counted = 0.0;
            for (slot, count) in slots_of(value) {
                buckets.entry(slot).or_insert_with(|| vec![0.0; samples.len()])[index] = count;
                counted += count;
            }
            let is_all_counted = (counted - value.count).abs() <= value.count * 1e-12;
            if !agrees_with_hint
                || !is_all_counted
                || value.sum.is_nan()
                || layout_of(value) != layout
            {
                return None;
            }
        }
        // All buckets are extrapolated alike, and the total count decides where that stops.
        let mut total = Counter::default();
        let counts = Vec::from_iter(samples.iter().map(|sample| sample.value.count));
        total.read_with_resets(&counts, |index| resets[index]);
        let counters = buckets.into_iter().map(|(slot, values)| {
            let mut counter = Counter::default();
            counter.read_with_resets(&values, |index| resets[index]);
            counter.near_zero.clone_from(&total.near_zero);
            (slot, counter)
        });
        Some(Self { layout, counters: counters.collect() })
    }
}

fn layout_of(histogram: &Histogram) -> Layout {
    let bounds = histogram.custom_bounds.as_deref().unwrap_or_default().to_vec();
    Layout { schema: Some(histogram.schema), zero_threshold: histogram.zero_threshold, bounds }
}

fn slots_of(histogram: &Histogram) -> impl Iterator<Item = (i64, f64)> {
    let slot = |sign: i64| move |b: &Bucket| (sign * (SLOT_OFFSET + i64::from(b.index)), b.count);
    let (negative, positive) = (histogram.negative.iter(), histogram.positive.iter());
    negative.map(slot(-1)).chain([(0, histogram.zero_count)]).chain(positive.map(slot(1)))
}

/// The quantile of all the cells' summed increases in the windows that end at `ends`.
pub(in crate::grid) fn read(
    cells: &[&Cell],
    panes: Panes,
    ends: Steps,
    width: Millis,
    quantile: f64,
) -> Result<Vec<Option<Estimate>>, Unusable> {
    let layouts = increments::totals(cells, panes, ends, width)?;
    let (mut shares, mut fractions) = (Vec::new(), Vec::new());
    let estimates = (0..ends.count).map(|step| {
        let matters =
            |totals: &&Totals| totals.slots.values().any(|slot| slot[step].may_be_present);
        let mut present = layouts.iter().filter(matters);
        let (totals, None) = (present.next()?, present.next()) else { return Some(UNKNOWN) };
        shares.clear();
        shares.extend(totals.slots.values().map(|slot| slot[step]));
        Some(bounded_quantile(quantile, totals, &shares, &mut fractions).unwrap_or(UNKNOWN))
    });
    Ok(estimates.collect())
}

/// A quantile falls as the fraction below each bound rises. So it is highest when every share
/// below a bound is at its least and every share above at its most, and lowest the other way.
fn bounded_quantile(
    quantile: f64,
    totals: &Totals,
    shares: &[Bounds],
    fractions: &mut Vec<f64>,
) -> Option<Estimate> {
    let sides = |share: &Bounds| [share.low.max(0.0), share.likely, share.high];
    let [least, likely, most] = [0, 1, 2];
    let total = |side: usize| shares.iter().map(|share| sides(share)[side]).sum::<f64>();
    if !shares.iter().any(|share| share.is_present) || !total(most).is_finite() {
        return None;
    } else if total(most) == 0.0 {
        return Some(Estimate::exact(f64::NAN));
    } else if total(least) == 0.0 || quantile == 0.0 || quantile == 1.0 {
        return None;
    }
    fractions.resize(shares.len(), 0.0);
    let mut at = |below: usize, above: usize| {
        let (mut sum_below, mut sum_above) = (0.0, 0.0);
        for (fraction, share) in fractions.iter_mut().zip(shares).rev() {
            (*fraction, sum_above) = (sum_above, sum_above + sides(share)[above]);
        }
        for (fraction, share) in fractions.iter_mut().zip(shares) {
            sum_below += sides(share)[below];
            *fraction = sum_below / (sum_below + *fraction);
        }
        quantile_of_fractions(quantile, totals, fractions)
    };
    let (low, high) = (at(most, least)?, at(least, most)?);
    let value = at(likely, likely)?;
    (low <= high).then(|| Estimate { value: value.clamp(low, high), low, high })
}

/// From the fraction of the observations in each slot and those before it.
fn quantile_of_fractions(quantile: f64, totals: &Totals, fractions: &mut [f64]) -> Option<f64> {
    let Layout { schema, zero_threshold, ref bounds } = totals.layout;
    let Some(schema) = schema else {
        let is_whole = bounds.len() == fractions.len();
        return is_whole.then(|| classic_quantile(quantile, bounds, fractions).0);
    };
    let mut histogram = Histogram { schema, zero_threshold, count: 1.0, ..Histogram::default() };
    histogram.custom_bounds = histogram.is_custom().then(|| bounds[..].into());
    let mut below = 0.0;
    for (&slot, &fraction) in totals.slots.keys().zip(&*fractions) {
        let count = (fraction - below).max(0.0);
        let index = (slot.unsigned_abs() as i64).wrapping_sub(SLOT_OFFSET) as i32;
        match slot {
            ..0 => histogram.negative.insert(0, Bucket { index, count }),
            0 => histogram.zero_count = count,
            1.. => histogram.positive.push(Bucket { index, count }),
        }
        below += count;
    }
    // Where the zero bucket starts and ends depends on which other buckets there are.
    let value = native_quantile(quantile, &histogram).0;
    (histogram.is_custom() || value.abs() > zero_threshold).then_some(value)
}
