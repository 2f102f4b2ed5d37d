//! How much a histogram changed within a window that holds no floats.

use std::ops::Range;

use super::timeline::{Stamped, Timeline};
use crate::exec::notes::Remark;
use crate::exec::{Place, Scope};
use crate::kernel::{Change, Extrapolation, Framed, Margins};
use crate::model::histogram::{Combined, MixedSchemas, ResetHint};
use crate::model::{Histogram, Millis};

/// Each method gives `None` where there is no value, after noting why if that is a surprise.
pub struct Changes<'a> {
    pub timeline: &'a Timeline,
    pub scope: &'a Scope,
    pub metric: &'a str,
}

impl Changes<'_> {
    pub fn extrapolated(
        &self,
        change: Change,
        seen: Range<usize>,
        end: Millis,
        width: Millis,
    ) -> Option<Histogram> {
        let samples = Vec::from_iter(self.timeline.histograms(seen));
        let (first, last) = (*samples.first()?, *samples.last()?);
        let skipped = self.timeline.skipped.between(first.stamp.time, last.stamp.time);
        let span = (first.stamp.time, last.stamp.time, samples.len() + skipped);
        let from_start = Extrapolation::from_start(first.stamp.start, span, end, width);
        let (mut total, extent) = match from_start.filter(|_| change.is_of_counter()) {
            Some(extent) if samples.len() == 1 => (first.value.clone(), extent),
            Some(extent) => (self.add(self.difference(change, &samples)?, first.value)?, extent),
            None => {
                let total = self.difference(change, &samples)?;
                let extent = Extrapolation::new(span.0, span.1, span.2, end, width);
                let stopped = extent.stopped_at_zero(first.value.count, total.count);
                (total, if change.is_of_counter() { stopped } else { extent })
            }
        };
        total.scale(extent.factor() / change.divisor(width));
        Some(total)
    }

    /// From the first sample to the last, with what resets lost.
    fn difference(&self, change: Change, samples: &[Stamped<'_>]) -> Option<Histogram> {
        let [first, second, ..] = *samples else { return None };
        let last = samples[samples.len() - 1];
        if !change.is_of_counter() {
            let difference = self.subtract(last.value.clone(), first.value)?;
            self.expect_gauges([first.value, last.value]);
            return Some(as_gauge(difference));
        }
        self.expect_counters(samples);
        // A first sample that is reset at once does not count, whatever its buckets are like.
        let starts_anew = second.is_reset_from(first);
        let counted = &samples[usize::from(starts_anew)..];
        self.expect_one_kind(counted)?;
        let mut total = last.value.clone();
        total.reduce_to(counted.iter().map(|sample| sample.value.schema).min()?);
        if !starts_anew {
            total = self.subtract(total, first.value)?;
        }
        if samples.windows(2).any(|pair| pair[1].stamp.overlaps(pair[0].stamp)) {
            self.note(Remark::StartOverlaps { metric: self.metric });
        }
        let mut resets = counted.windows(2).filter(|pair| pair[1].is_reset_from(pair[0]));
        resets.try_fold(total, |total, pair| self.add(total, pair[0].value)).map(as_gauge)
    }

    /// Between the last two samples.
    pub fn last(&self, seen: Range<usize>, is_rate: bool) -> Option<Histogram> {
        let [before, after] = Vec::from_iter(self.timeline.histograms(seen))[..] else {
            return None;
        };
        let mut total = after.value.clone();
        match is_rate {
            true => self.expect_counters(&[before, after]),
            false => self.expect_gauges([before.value, after.value]),
        }
        if !(is_rate && after.is_reset_from(before)) {
            total = self.subtract(total, before.value)?;
        }
        total = as_gauge(total);
        if is_rate {
            total.divide((after.stamp.time - before.stamp.time).as_seconds());
        }
        Some(total)
    }

    /// Between the window's edges.
    pub fn framed(
        &self,
        change: Change,
        margins: Margins,
        seen: Range<usize>,
        end: Millis,
        width: Millis,
    ) -> Option<Histogram> {
        let frame = Framed::new(&self.timeline.times, seen, end, width)?;
        let samples = Vec::from_iter(self.timeline.histograms(frame.samples));
        let is_counter = change.is_of_counter();
        if is_counter {
            self.expect_counters(&samples);
        }
        self.expect_one_kind(&samples)?;
        let (left, is_interpolated) = match samples[..] {
            [first, second, ..]
                if margins.after > Millis::ZERO && first.stamp.time < frame.start =>
            {
                (self.interpolate(first, second, frame.start, is_counter)?, true)
            }
            _ => (samples.first()?.value.clone(), false),
        };
        let right = match samples[..] {
            [.., before, last] if last.stamp.time > end => {
                self.interpolate(before, last, end, is_counter)?
            }
            _ => samples.last()?.value.clone(),
        };
        let mut total = self.subtract(right.clone(), &left)?;
        if is_counter {
            // Interpolation has dealt with a reset right after the first sample.
            let skips = is_interpolated && samples[1].value.is_reset_from(samples[0].value);
            let between = samples[..samples.len() - 1].iter().skip(1);
            let path =
                (!skips).then_some(&left).into_iter().chain(between.map(|sample| sample.value));
            let path = Vec::from_iter(path.chain((samples.len() > 1).then_some(&right)));
            let mut resets = path.windows(2).filter(|pair| pair[1].is_reset_from(pair[0]));
            total = resets.try_fold(total, |total, pair| self.add(total, pair[0]))?;
        } else {
            self.expect_gauges([&left, &right]);
        }
        total.divide(change.divisor(width));
        Some(as_gauge(total))
    }

    /// The value at `time`: interpolated, or else the last one before it.
    pub fn interpolated(&self, seen: Range<usize>, time: Millis) -> Option<Histogram> {
        let passed = self.timeline.times[seen.clone()].partition_point(|&sampled| sampled <= time);
        let mut rest = self.timeline.histograms(seen.start + passed.checked_sub(1)?..seen.end);
        match (rest.next()?, rest.next()) {
            (before, _) if before.stamp.time == time => Some(before.value.clone()),
            (before, None) => {
                Some(Histogram { reset_hint: ResetHint::Unknown, ..before.value.clone() })
            }
            (before, Some(after)) => {
                self.expect_one_kind(&[before, after])?;
                self.interpolate(
                    before,
                    after,
                    time,
                    !(is_gauge(before.value) && is_gauge(after.value)),
                )
            }
        }
    }

    fn interpolate(
        &self,
        before: Stamped<'_>,
        after: Stamped<'_>,
        time: Millis,
        is_counter: bool,
    ) -> Option<Histogram> {
        let since = |time: Millis| (time - before.stamp.time).0 as f64;
        let scaled = |mut histogram: Histogram| {
            histogram.scale(since(time) / since(after.stamp.time));
            histogram
        };
        if is_counter && after.value.is_reset_from(before.value) {
            return Some(scaled(after.value.clone()));
        }
        self.add(scaled(self.subtract(after.value.clone(), before.value)?), before.value)
    }

    fn add(&self, mut total: Histogram, other: &Histogram) -> Option<Histogram> {
        self.report(total.add(other), "addition").map(|()| total)
    }

    fn subtract(&self, mut total: Histogram, other: &Histogram) -> Option<Histogram> {
        self.report(total.sub(other), "subtraction").map(|()| total)
    }

    fn report(&self, outcome: Result<Combined, MixedSchemas>, operation: &str) -> Option<()> {
        match outcome {
            Ok(Combined { bounds_reconciled: true, .. }) => {
                self.note(Remark::BoundsReconciled(operation))
            }
            Ok(_) => {}
            Err(_) => self.note(Remark::MixedSchemas { metric: self.metric }),
        }
        outcome.ok().map(drop)
    }

    fn expect_one_kind(&self, samples: &[Stamped<'_>]) -> Option<()> {
        let agree =
            samples.windows(2).all(|pair| pair[0].value.is_custom() == pair[1].value.is_custom());
        if !agree {
            self.note(Remark::MixedSchemas { metric: self.metric });
        }
        agree.then_some(())
    }

    fn expect_counters(&self, samples: &[Stamped<'_>]) {
        if samples.iter().any(|sample| is_gauge(sample.value)) {
            self.note(Remark::NotCounter { metric: self.metric });
        }
    }

    fn expect_gauges(&self, ends: [&Histogram; 2]) {
        if !ends.into_iter().all(is_gauge) {
            self.note(Remark::NotGauge { metric: self.metric });
        }
    }

    fn note(&self, remark: Remark<'_>) {
        self.scope.note(Place::Input(0), remark);
    }
}

fn is_gauge(histogram: &Histogram) -> bool {
    histogram.reset_hint == ResetHint::Gauge
}

fn as_gauge(mut histogram: Histogram) -> Histogram {
    histogram.reset_hint = ResetHint::Gauge;
    histogram.compact();
    histogram
}
