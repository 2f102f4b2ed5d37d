//! Puts one series together from digests and raw samples, and slides windows over it.

use std::ops::Range;

use super::digest::Timing;
use super::stored::SeriesCell;
use crate::codec::{Malformed, floats};
use crate::grid::cell::quantiles::MAPPING;
use crate::grid::question::{Fold, Statistic};
use crate::grid::shape::Panes;
use crate::kernel::{Accumulator, MISSING, Moments, Series, Slider, WindowFunction, is_missing};
use crate::model::{Millis, Steps, TimeRange};
use crate::sketch::{DdSketch, Estimate};

/// Some panes of one sheet, as one thread reads them for series after series.
pub(in crate::grid) struct DigestSpan<'a> {
    cell: &'a SeriesCell,
    panes: Panes,
    range: TimeRange,
    /// Where the timing lies that was read last, and which of its items are in the range.
    held: Option<usize>,
    timing: Timing,
    wanted: Range<usize>,
    weights: Vec<f64>,
    samples: f64,
}

impl<'a> DigestSpan<'a> {
    pub fn new(cell: &'a SeriesCell, panes: Panes, range: TimeRange) -> Self {
        let (held, timing, wanted, weights, samples) = Default::default();
        Self { cell, panes, range, held, timing, wanted, weights, samples }
    }

    #[inline]
    fn hold(&mut self, timing: usize) -> Result<(), Malformed> {
        if self.held.take() != Some(timing) {
            self.cell.read_timing(timing, self.panes, &mut self.timing)?;
            let (Timing { times, weights, .. }, range) = (&self.timing, self.range);
            self.wanted = times.partition_point(|&time| time < range.first)
                ..times.partition_point(|&time| time <= range.last);
            let weights = weights[self.wanted.clone()].iter().map(|&weight| weight as u32);
            self.samples = weights.clone().map(u64::from).sum::<u64>() as f64;
            self.weights.clear();
            self.weights.extend(weights.map(f64::from));
        }
        self.held = Some(timing);
        Ok(())
    }
}

/// One series' items, each a raw sample or a part of a digest.
pub(in crate::grid) struct Spliced<'a> {
    statistic: Statistic,
    slider: Slider,
    /// How far before a pane's end windows start.
    overhang: Millis,
    /// These two are the last series' until it proves to differ, which raises the version.
    times: Vec<Millis>,
    weights: Vec<f64>,
    version: u64,
    length: usize,
    values: Vec<f64>,
    variances: Vec<f64>,
    /// Empty for a raw sample.
    sketches: Vec<&'a [u8]>,
    /// What follows from the weights alone, and their version.
    derived: (Vec<f64>, u64),
    ones: Vec<f64>,
    merged: DdSketch,
}

impl<'a> Spliced<'a> {
    pub fn new(statistic: Statistic, ends: Steps, width: Millis, overhang: Millis) -> Self {
        let (times, weights, values, variances, sketches, derived, ones) = Default::default();
        Self {
            statistic,
            slider: Slider::new(ends, width),
            overhang,
            times,
            weights,
            version: 1,
            length: 0,
            values,
            variances,
            sketches,
            derived,
            ones,
            merged: DdSketch::new(MAPPING),
        }
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn clear(&mut self) {
        self.length = 0;
        self.values.clear();
        self.variances.clear();
        self.sketches.clear();
    }

    /// Says how many samples the digest stands for. Fails if raw samples must answer instead.
    #[inline]
    pub fn add_digest(&mut self, span: &mut DigestSpan<'a>, series: u64) -> Result<f64, Malformed> {
        let Some(record) = span.cell.record(series)? else { return Ok(0.0) };
        span.hold(record.timing)?;
        let (timing, wanted, mut input) = (&span.timing, span.wanted.clone(), record.values);
        if timing.clearance < self.overhang {
            return Err(Malformed);
        } else if wanted.is_empty() {
            return Ok(0.0);
        }
        if self.statistic == Statistic::OverTime(Fold::Max) {
            input.sized()?;
        }
        let mut read_column = |out| {
            // What follows comes along, which lets the unpacker read past the column's end.
            let (length, column) = (input.number()?, input);
            input.take(length)?;
            floats::decode(column, timing.times.len(), wanted.clone(), out)
        };
        match self.statistic {
            Statistic::OverTime(Fold::Stddev | Fold::Variance) => {
                read_column(&mut self.values)?;
                read_column(&mut self.variances)?;
            }
            Statistic::OverTime(Fold::Quantile(_)) => {
                (0..wanted.start).try_for_each(|_| input.sized().map(drop))?;
                wanted
                    .clone()
                    .try_for_each(|_| input.sized().map(|own| self.sketches.push(own)))?;
                self.values.resize(self.sketches.len(), 0.0);
            }
            _ => read_column(&mut self.values)?,
        }
        self.add_times(&timing.times[wanted], &span.weights);
        Ok(span.samples)
    }

    pub fn add_raw(&mut self, Series { times, values, .. }: Series<'_>) {
        self.values.extend_from_slice(values);
        match self.statistic {
            Statistic::OverTime(Fold::Stddev | Fold::Variance) => {
                self.variances.resize(self.values.len(), 0.0);
            }
            Statistic::OverTime(Fold::Quantile(_)) => self.sketches.resize(self.values.len(), &[]),
            _ => {}
        }
        let mut ones = std::mem::take(&mut self.ones);
        ones.resize(ones.len().max(times.len()), 1.0);
        self.add_times(times, &ones[..times.len()]);
        self.ones = ones;
    }

    #[inline]
    fn add_times(&mut self, times: &[Millis], weights: &[f64]) {
        fn has<T: bytemuck::Pod>(known: &[T], place: Range<usize>, new: &[T]) -> bool {
            known.get(place).map(bytemuck::cast_slice::<T, u8>) == Some(bytemuck::cast_slice(new))
        }
        let place = self.length..self.length + times.len();
        if !has(&self.times, place.clone(), times) || !has(&self.weights, place.clone(), weights) {
            self.drop_the_rest();
            self.times.extend_from_slice(times);
            self.weights.extend_from_slice(weights);
        }
        self.length = place.end;
    }

    fn drop_the_rest(&mut self) {
        self.times.truncate(self.length);
        self.weights.truncate(self.length);
        self.version += 1;
    }

    /// Sets a value for each step, where `fit` accepts every estimate.
    pub fn slide(
        &mut self,
        out: &mut [f64],
        fit: impl FnMut(Estimate) -> Option<f64>,
    ) -> Option<()> {
        use {Fold::*, Statistic::*, WindowFunction as F};
        if self.length < self.times.len() {
            self.drop_the_rest();
        }
        let Self { times, values, weights, version, slider, derived: (derived, of), .. } = self;
        let series = Series { times, values, starts: &[], times_version: *version };
        let weighed = Series { values: weights, ..series };
        let is_new = std::mem::replace(of, *version) != *version;
        match self.statistic {
            SeriesChange(change) => {
                if is_new {
                    let mut rank = 0;
                    derived.clear();
                    derived.extend(weights.iter().map(|&weight| {
                        rank += weight as i64;
                        rank as f64
                    }));
                }
                slider.run_outline(change, series, derived, out);
            }
            OverTime(Min) => slider.run_as_is(F::Min, series, out),
            OverTime(Max) => slider.run_as_is(F::Max, series, out),
            OverTime(Sum) => slider.run_as_is(F::Sum, series, out),
            OverTime(Count) => slider.run_as_is(F::Sum, weighed, out),
            OverTime(Present) => slider.run_as_is(F::Present, series, out),
            OverTime(Mean) => {
                if is_new {
                    derived.resize(out.len(), 0.0);
                    slider.run_as_is(F::Sum, weighed, derived);
                }
                slider.run_as_is(F::Sum, series, out);
                for (sum, count) in out.iter_mut().zip(derived) {
                    *sum = if is_missing(*sum) { MISSING } else { *sum / *count };
                }
            }
            OverTime(fold) => {
                slider.run_as_is(F::Present, series, out);
                return self.merge_windows(fold, out, fit);
            }
            _ => slider.run_as_is(F::Latest, series, out),
        }
        Some(())
    }

    /// For the statistics that no kernel can take from single floats.
    fn merge_windows(
        &mut self,
        fold: Fold,
        out: &mut [f64],
        mut fit: impl FnMut(Estimate) -> Option<f64>,
    ) -> Option<()> {
        for (step, out) in out.iter_mut().enumerate().filter(|(_, out)| !is_missing(**out)) {
            let window = self.slider.windows().at(step);
            *out = match fold {
                Fold::Quantile(quantile) => fit(self.quantile(quantile, window)?)?,
                Fold::Stddev => self.variance(window).sqrt(),
                _ => self.variance(window),
            };
        }
        Some(())
    }

    fn variance(&self, window: Range<usize>) -> f64 {
        let mut all = Moments::EMPTY;
        for item in window {
            all.merge(&Moments::new(self.weights[item], self.values[item], self.variances[item]));
        }
        all.variance()
    }

    fn quantile(&mut self, quantile: f64, window: Range<usize>) -> Option<Estimate> {
        self.merged.clear();
        let mut next = window.start;
        for run in self.sketches[window].chunk_by(|a, b| a.is_empty() && b.is_empty()) {
            match run[0] {
                [] => self.merged.add_all(&self.values[next..][..run.len()]),
                mut stored => self.merged.merge_bytes(&mut stored).ok()?,
            }
            next += run.len();
        }
        Some(self.merged.quantile(quantile))
    }
}
