//! A series' floats and histograms in one list.

use std::ops::Range;
use std::sync::Arc;

use crate::exec::rows::Point;
use crate::kernel::outline::Skipped;
use crate::kernel::{MISSING, Series, Stamp, is_missing};
use crate::model::{Histogram, HistogramSample, Millis};

pub struct Timeline {
    pub times: Vec<Millis>,
    pub starts: Vec<Millis>,
    pub points: Vec<Point>,
    /// The histograms of panes that no window starts or ends with, which only count.
    pub skipped: Skipped,
    /// How many histograms come before each point, and how many there are in all.
    histograms_before: Vec<usize>,
}

/// A histogram with its times.
#[derive(Clone, Copy)]
pub struct Stamped<'a> {
    pub stamp: Stamp,
    pub value: &'a Histogram,
}

impl Timeline {
    pub fn new(floats: Series<'_>, histograms: &[HistogramSample], has_starts: bool) -> Self {
        let floats =
            (0..floats.times.len()).map(|i| (floats.stamp(i), Point::Float(floats.values[i])));
        let histograms = histograms.iter().map(|sample| {
            let start = if has_starts { sample.start } else { Millis::ZERO };
            (Stamp { time: sample.time, start }, Point::Histogram(Arc::new(sample.value.clone())))
        });
        let mut all = Vec::from_iter(floats.chain(histograms));
        all.sort_by_key(|(stamp, _)| stamp.time);
        let mut histograms_before = vec![0];
        for (index, (_, point)) in all.iter().enumerate() {
            let is_histogram = matches!(point, Point::Histogram(_));
            histograms_before.push(histograms_before[index] + usize::from(is_histogram));
        }
        let (times, starts) = all.iter().map(|(stamp, _)| (stamp.time, stamp.start)).unzip();
        let points = all.into_iter().map(|(_, point)| point).collect();
        Self { times, starts, points, skipped: Skipped::default(), histograms_before }
    }

    pub fn count_histograms(&self, points: Range<usize>) -> usize {
        self.histograms_before[points.end] - self.histograms_before[points.start]
    }

    pub fn stamp(&self, index: usize) -> Stamp {
        Stamp { time: self.times[index], start: self.starts[index] }
    }

    pub fn histograms(&self, points: Range<usize>) -> impl Iterator<Item = Stamped<'_>> {
        points.filter_map(|index| match &self.points[index] {
            Point::Histogram(value) => Some(Stamped { stamp: self.stamp(index), value }),
            Point::Float(_) => None,
        })
    }

    /// Floats that stand in for the points, so that the float kernels can work on them.
    pub fn as_series<'a>(&'a self, values: &'a [f64]) -> Series<'a> {
        Series { times: &self.times, values, starts: &self.starts, times_version: 0 }
    }

    /// Each point's index, but a stale marker stays one.
    pub fn indices(&self) -> Vec<f64> {
        let index = |(index, point): (usize, &Point)| match point {
            Point::Float(value) if is_missing(*value) => MISSING,
            _ => index as f64,
        };
        self.points.iter().enumerate().map(index).collect()
    }

    /// Floats that change exactly where `is_event` holds for a point's index and those two points.
    pub fn events(&self, is_event: impl Fn(usize, &Point, &Point) -> bool) -> Vec<f64> {
        let mut tally = vec![0.0];
        for (index, pair) in self.points.windows(2).enumerate() {
            tally.push(tally[index] + f64::from(is_event(index + 1, &pair[0], &pair[1])));
        }
        tally
    }
}

impl Stamped<'_> {
    pub fn is_reset_from(self, previous: Self) -> bool {
        self.stamp.restarts_after(previous.stamp) || self.value.is_reset_from(previous.value)
    }
}
