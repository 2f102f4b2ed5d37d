//! What is kept of one series for each kind of digest.

use std::ops::Range;

use super::Keeps;
use crate::codec::Output;
use crate::grid::cell::quantiles::MAPPING;
use crate::grid::shape::{FINEST_PANE, Panes};
use crate::kernel::{Max, Min, Moments, Series, Sum, Windows, reduce};
use crate::model::Millis;
use crate::sketch::DdSketch;

/// Grafana's rate window is its step and one scrape more, and so starts just before a pane's end.
/// A counter's outline keeps up to so many samples there.
const MOST_AT_AN_END: usize = 3;

/// A series that falls more often than this allows is no counter, and gets no outline.
pub(super) fn most_items(panes: Panes) -> usize {
    8 * panes.count + 64
}

/// When a digest's items lie. The series of one target mostly share this.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Timing {
    pub times: Vec<Millis>,
    /// How many samples each stands for: itself, and those left out since the one before.
    pub weights: Vec<i64>,
    /// Every sample that is left out lies at least this long before its pane's end.
    pub clearance: Millis,
}

/// Refilled for series after series.
pub(super) struct Digest {
    pub keeps: Keeps,
    pub timing: Timing,
    /// A value for each item, in as many of these as it needs.
    pub columns: [Vec<f64>; 2],
    /// Or each item's sketch, after its length.
    pub sketches: Vec<u8>,
    panes: Windows,
    resets: Vec<u32>,
    kept: Vec<usize>,
    sketch: DdSketch,
}

impl Digest {
    pub fn new(keeps: Keeps, panes: Panes) -> Self {
        let (timing, columns, sketches, resets, kept) = Default::default();
        let (panes, sketch) = (Windows::new(panes.ends(), panes.width), DdSketch::new(MAPPING));
        Self { keeps, timing, columns, sketches, panes, resets, kept, sketch }
    }

    pub fn fill(&mut self, series: Series<'_>) {
        self.panes.place(series.times, series.times_version);
        self.columns.iter_mut().for_each(Vec::clear);
        self.sketches.clear();
        self.kept.clear();
        self.timing.clearance = Millis::ZERO;
        match self.keeps {
            Keeps::Outline => self.outline(series),
            _ => self.summarise(series.values),
        }
        let Timing { times, weights, .. } = &mut self.timing;
        times.splice(.., self.kept.iter().map(|&sample| series.times[sample]));
        let mut before = self.panes.iter().next().map_or(0, |pane| pane.start) as i64 - 1;
        let weight =
            |&sample: &usize| sample as i64 - std::mem::replace(&mut before, sample as i64);
        weights.splice(.., self.kept.iter().map(weight));
    }

    /// One item for each pane, at the time of its last sample.
    fn summarise(&mut self, values: &[f64]) {
        let [first, second] = &mut self.columns;
        for pane in self.panes.iter().filter(|pane| !pane.is_empty()) {
            self.kept.push(pane.end - 1);
            let values = &values[pane];
            match self.keeps {
                Keeps::Extremes => {
                    first.push(reduce::<Min>(values).0);
                    second.push(reduce::<Max>(values).0);
                }
                Keeps::Sum => first.push(reduce::<Sum>(values).value()),
                Keeps::Moments => {
                    let moments = reduce::<Moments>(values);
                    first.push(moments.mean());
                    second.push(moments.variance());
                }
                Keeps::Quantiles => {
                    self.sketch.clear();
                    self.sketch.add_all(values);
                    self.sketches.put_sized_with(|out| self.sketch.write(out));
                }
                Keeps::Latest | Keeps::Outline => first.push(values[values.len() - 1]),
            }
        }
    }

    /// A counter's samples at both ends of each pane, and on both sides of each reset.
    fn outline(&mut self, series: Series<'_>) {
        series.find_resets(&mut self.resets);
        let mut resets = self.resets.iter().map(|&reset| reset as usize).peekable();
        self.timing.clearance = self.panes.width();
        let panes = self.panes.iter().zip(self.panes.live_ends().times());
        for (Range { start, end }, end_time) in panes.filter(|(pane, _)| !pane.is_empty()) {
            let lead = |sample: usize| end_time - series.times[sample];
            let near_end = (start..end).rev().take(MOST_AT_AN_END);
            let tail = end - near_end.take_while(|&at| lead(at) < FINEST_PANE).count().max(1);
            let falls = std::iter::from_fn(|| resets.next_if(|&reset| reset < end));
            let sides = falls.flat_map(|reset| [reset - 1, reset]).filter(|&sample| sample < tail);
            for sample in [start].into_iter().chain(sides).chain(tail..end) {
                if self.kept.last().is_none_or(|&last| last < sample) {
                    self.kept.push(sample);
                }
            }
            if tail > start {
                self.timing.clearance = self.timing.clearance.min(lead(tail - 1));
            }
        }
        self.columns[0].extend(self.kept.iter().map(|&sample| series.values[sample]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Samples;

    #[test]
    fn an_outline_keeps_the_ends_of_panes_and_both_sides_of_a_reset() {
        // Two panes of eight samples, with a fall at the fifth.
        let times = Vec::from_iter((0..16).map(|scrape| Millis::seconds(15 * scrape + 5)));
        let values = Vec::from_iter((50..54).chain(0..12).map(f64::from));
        let panes = Panes::even(Millis::ZERO, Millis::minutes(2), 2);
        let mut digest = Digest::new(Keeps::Outline, panes);
        digest.fill((&Samples { times, values, ..Samples::default() }).into());
        assert_eq!(digest.columns[0], [50.0, 53.0, 0.0, 3.0, 4.0, 11.0]);
        assert_eq!(digest.timing.weights, [1, 3, 1, 3, 1, 7]);
        assert_eq!(digest.timing.clearance, Millis::seconds(25));
    }
}
