//! Leaves out the samples that a pane does not need.
//!
//! Which are kept hardly depends on their values, so the series of one target still share their times.

use std::ops::Range;

use crate::model::histogram::ResetHint;
use crate::model::{Bin, HistogramSample, Millis, Omission, Outline, Samples, Totals};

/// Grafana's rate window is its step and one scrape more, so it starts that long before a pane's end.
/// All samples there are kept. Its idea of a scrape is often this, where targets are quicker.
const SHORTEST_TAIL: Millis = Millis::seconds(30);
/// Intervals are rounded to this, so that jitter does not make them differ from pane to pane.
const GRAIN: Millis = Millis::seconds(5);
/// A silence of so many mean intervals is an outage, and both its sides are kept.
const OUTAGE: i64 = 4;
/// So few samples take less space than their totals.
const FEWEST_TO_THIN: usize = 5;
/// No sum of values within these can overflow, and no bin of them loses precision.
const TAME: Range<f64> = 1e-150..1e150;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Thinning {
    /// Panes end at the multiples of this, and hold the sample at their end.
    pub resolution: Millis,
    /// Whether omissions get their [`Bin`]s.
    pub has_bins: bool,
}

/// Sets `out` to the panes of `input`, which may have omissions already.
pub fn thin(input: &Outline, thinning: Thinning, out: &mut Outline) {
    let Samples { times, values, starts, histograms, .. } = &input.samples;
    let histogram_times = Vec::from_iter(histograms.iter().map(|sample| sample.time));
    out.clear();

    let floats = Lane::new(times, Some(values), &input.omissions, thinning);
    let kept = floats.thin(&mut out.omissions, |at| {
        floats_join(values[at - 1], values[at])
            && starts.get(at - 1) == starts.get(at)
            && !interrupts(&histogram_times, times[at - 1], times[at])
    });
    out.samples.times.extend(kept.iter().map(|&at| times[at]));
    out.samples.values.extend(kept.iter().map(|&at| values[at]));
    out.samples.starts.extend(kept.iter().filter_map(|&at| starts.get(at)));

    let lane = Lane::new(&histogram_times, None, &input.omissions, thinning);
    let kept = lane.thin(&mut out.omissions, |at| {
        let (before, after) = (&histograms[at - 1], &histograms[at]);
        histograms_join(before, after) && !interrupts(times, before.time, after.time)
    });
    out.samples.histograms.extend(kept.iter().map(|&at| histograms[at].clone()));
    out.omissions.sort_by_key(|omission| omission.from);
}

/// Stale markers are all kept. Other odd values are left out only where they repeat.
fn floats_join(before: f64, after: f64) -> bool {
    let is_tame = |value: f64| value == 0.0 || TAME.contains(&value.abs());
    is_tame(before) && is_tame(after)
        || before.to_bits() == after.to_bits() && !crate::model::is_stale_marker(after)
}

/// Both sides of a reset are kept, and of any change of the layout.
fn histograms_join(before: &HistogramSample, after: &HistogramSample) -> bool {
    let (then, now) = (&before.value, &after.value);
    let goes_on = match (then.reset_hint, now.reset_hint) {
        (ResetHint::Gauge, ResetHint::Gauge) => true,
        (ResetHint::Gauge, _) | (_, ResetHint::Gauge | ResetHint::Reset) => false,
        _ => !now.has_fallen_from(then),
    };
    goes_on
        && before.start == after.start
        && now.has_layout_of(then)
        && !(then.is_stale() || now.is_stale())
}

/// Whether any of these times lies between the two.
fn interrupts(others: &[Millis], before: Millis, after: Millis) -> bool {
    others.get(others.partition_point(|&time| time <= before)).is_some_and(|&time| time < after)
}

/// A series' floats, or its histograms.
struct Lane<'a> {
    times: &'a [Millis],
    values: Option<&'a [f64]>,
    /// For each sample, what has been left out just before it already.
    omitted: Vec<Option<&'a Omission>>,
    thinning: Thinning,
}

impl<'a> Lane<'a> {
    fn new(
        times: &'a [Millis],
        values: Option<&'a Vec<f64>>,
        omissions: &'a [Omission],
        thinning: Thinning,
    ) -> Self {
        let own = omissions.iter().filter(|own| own.is_of_histograms == values.is_none());
        let mut own = own.peekable();
        let omitted = times.iter().map(|&time| own.next_if(|own| own.to == time)).collect();
        Self { times, values: values.map(Vec::as_slice), omitted, thinning }
    }

    /// Gives the samples that are kept. `joins` says whether a sample may share an omission with
    /// the one before it.
    fn thin(&self, out: &mut Vec<Omission>, joins: impl Fn(usize) -> bool) -> Vec<usize> {
        let (times, mut kept, mut first) = (self.times, Vec::<usize>::new(), 0);
        while let Some(time) = times.get(first) {
            let end = time.ceil(self.thinning.resolution);
            let pane = first..first + times[first..].partition_point(|&time| time <= end);
            let count = |at: usize| self.omitted[at].map_or(1, |own| own.totals.count);
            let steps: usize = pane.clone().skip(1).map(count).sum();
            let interval = Millis((times[pane.end - 1] - *time).0 / steps.max(1) as i64);
            let tail = (interval + Millis(GRAIN.0 / 2)).floor(GRAIN).max(SHORTEST_TAIL);
            let until = end - tail.min(Millis(self.thinning.resolution.0 / 2));
            let mut is_joined = false;
            for at in pane.clone() {
                let next = at + 1;
                let goes_on = next < pane.end
                    && steps + 1 >= FEWEST_TO_THIN
                    && (self.omitted[next].is_some()
                        || times[next] - times[at] <= interval * OUTAGE)
                    && joins(next);
                if !(std::mem::replace(&mut is_joined, goes_on) && goes_on && times[at] <= until) {
                    out.extend(kept.last().and_then(|&from| self.omission(from, at, until)));
                    kept.push(at);
                }
            }
            first = pane.end;
        }
        kept
    }

    /// What lies between two samples, if anything does. Those that go now lie before `until`.
    fn omission(&self, from: usize, to: usize, until: Millis) -> Option<Omission> {
        if to == from + 1 {
            return self.omitted[to].cloned();
        }
        let (times, is_of_histograms) = (self.times, self.values.is_none());
        let (from_time, to_time) = (times[from], times[to]);
        let mut all = Omission {
            from: from_time,
            to: to_time,
            until,
            is_of_histograms,
            ..Omission::default()
        };
        for at in from + 1..=to {
            let (totals, spacing) = match (self.omitted[at], self.values) {
                (Some(own), _) => {
                    all.until = all.until.max(own.span().last);
                    (own.totals, own.spacing)
                }
                (None, Some(values)) => {
                    (Totals::step(values[at - 1], values[at]), times[at] - times[at - 1])
                }
                (None, None) => (Totals::flat(0.0, 1), times[at] - times[at - 1]),
            };
            (all.totals, all.spacing) = (all.totals + totals, all.spacing.max(spacing));
        }
        all.spacing = all.spacing.ceil(GRAIN);
        if self.thinning.has_bins && !all.is_flat() {
            all.bins = self.bins(from, to).unwrap_or_default();
        }
        Some(all)
    }

    /// None if some of the values between the two samples are no longer known.
    fn bins(&self, from: usize, to: usize) -> Option<Vec<Bin>> {
        let values = self.values?;
        let mut bins = Vec::from_iter(values[from + 1..to].iter().map(|&value| Bin::of(value, 1)));
        for (own, &value) in self.omitted[from + 1..=to].iter().zip(&values[from..]) {
            match own {
                Some(own) if own.is_flat() => bins.push(Bin::of(value, own.omitted() as u32)),
                Some(own) if own.bins.is_empty() => return None,
                Some(own) => bins.extend(&own.bins),
                None => {}
            }
        }
        bins.sort_unstable_by_key(|bin| bin.key);
        bins.dedup_by(|later, kept| {
            kept.count += if later.key == kept.key { later.count } else { 0 };
            later.key == kept.key
        });
        Some(bins)
    }
}
