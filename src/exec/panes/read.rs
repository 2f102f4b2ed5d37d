//! One thread's means of reading the series of one window that have panes.

use super::{Findings, Lean, PaneRun};
use crate::exec::{Result, Row, Scope};
use crate::grid::Tally;
use crate::kernel::outline::{Contour, OutlineSlider, Skipped, WindowEdges, restore};
use crate::kernel::{MISSING, Series, Slider, WindowFunction as F, map_row};
use crate::model::histogram::ResetHint;
use crate::model::{
    Bin, ConstantRun, HistogramSample, Millis, Omission, Outline, Reservation, Samples,
    SummaryKind, TimeRange,
};
use crate::store::Panes;

pub(in crate::exec) struct PaneReader<'a> {
    run: &'a PaneRun,
    /// That of the window.
    scope: &'a Scope,
    /// What the samples are read for, unless that is unknown.
    purpose: Option<(F<'a>, WindowEdges)>,
    /// There if the function can be computed on outlines.
    slider: Option<OutlineSlider>,
    /// What the last series' row must be corrected for.
    omissions: Vec<Omission>,
    is_rounded: bool,
    pub skipped: Skipped,
    findings: Findings,
    /// How many samples the panes have stood in for.
    omitted: u64,
}

impl<'a> PaneReader<'a> {
    /// Puts guessed samples in the place of all that were omitted.
    pub fn new(run: &'a PaneRun, scope: &'a Scope) -> Self {
        let (purpose, slider, omissions, is_rounded, skipped, findings) = Default::default();
        Self { run, scope, purpose, slider, omissions, is_rounded, skipped, findings, omitted: 0 }
    }

    /// Gives what `function` needs. Each row must then be passed to [`finish`](Self::finish).
    pub fn for_function(mut self, function: F<'a>, edges: WindowEdges, may_slide: bool) -> Self {
        self.purpose = Some((function, edges));
        self.slider =
            (may_slide && OutlineSlider::knows(function)).then(|| OutlineSlider::new(edges));
        self
    }

    /// The samples to compute a row from: those of the outline, or guessed ones in `buffer`.
    pub fn take<'s>(
        &mut self,
        (outline, panes): (&'s mut Outline, Panes),
        range: TimeRange,
        buffer: &'s mut Samples,
        held: &mut Reservation,
    ) -> Result<&'s mut Samples> {
        let findings = &mut self.findings;
        findings.resolution = findings.resolution.max(panes.resolution);
        self.omitted += outline.omitted() as u64;
        if panes.is_imported {
            (findings.is_inexact, findings.is_unbounded) = (true, true);
        }
        if self.slider.is_some() && outline.samples.histograms.is_empty() {
            held.grow_to(
                size_of_val(&outline.omissions[..])
                    + outline.samples.times.len() * OutlineSlider::BYTES_PER_SAMPLE,
            )?;
            std::mem::swap(&mut self.omissions, &mut outline.omissions);
            return Ok(&mut outline.samples);
        }
        let contour = self.contour();
        held.grow_to(restored_bytes(outline, contour))?;
        self.judge(outline, range);
        self.skipped = restore(outline, range, contour, buffer);
        Ok(buffer)
    }

    /// For a series whose row was set from a run, which is exact.
    pub fn note_run(&mut self, run: ConstantRun) {
        self.omitted += run.omitted as u64;
        self.findings.has_negatives |= run.value < 0.0;
    }

    fn contour(&self) -> Contour {
        match self.purpose {
            Some((F::Quantile(_) | F::MedianDeviation | F::Variance | F::Stddev, _)) => {
                Contour::Sorted
            }
            Some((F::Framed(change, _), _)) if change.is_of_counter() => Contour::Counter,
            Some((F::Resets(_) | F::LastRate, _)) => Contour::Counter,
            Some((F::Extrapolated(change), edges)) => {
                Contour::Edges { edges, is_counter: change.is_of_counter() }
            }
            Some((F::Latest | F::First | F::Last, edges)) => {
                Contour::Edges { edges, is_counter: false }
            }
            _ => Contour::Line,
        }
    }

    /// Notes whether guessed samples give the exact values.
    fn judge(&mut self, outline: &Outline, range: TimeRange) {
        let mut seen = outline.omissions.iter().filter(|own| own.span().overlaps(range));
        let is_exact = match self.purpose {
            None => seen.next().is_none(),
            Some((function, edges)) => {
                let has_gauges = outline.samples.histograms.iter().any(is_gauge);
                let mut rest =
                    seen.filter(|own| !is_harmless(own, function, edges, has_gauges)).peekable();
                let is_exact = rest.peek().is_none();
                self.is_rounded = !is_exact
                    && matches!(function, F::Quantile(_))
                    && outline.samples.values.iter().all(|&value| value >= 0.0 || value.is_nan())
                    && rest.all(|own| {
                        !own.bins.is_empty() && own.totals.min >= 0.0 && !edges.cut(own)
                    });
                is_exact
            }
        };
        self.findings.is_inexact |= !is_exact;
        self.findings.is_unbounded |= !is_exact && !self.is_rounded;
    }

    /// Sets the row from the last series' samples, which are `floats`, if it needs no correction then.
    pub fn run_plainly(
        &mut self,
        floats: Series<'_>,
        slider: &mut Slider,
        out: &mut [f64],
    ) -> bool {
        let Some((own, (function, _))) = self.slider.as_mut().zip(self.purpose) else {
            return false;
        };
        let is_done = !self.omissions.is_empty()
            && own.run_plainly(function, (floats, &self.omissions), slider, out);
        if is_done {
            self.omissions.clear();
        }
        is_done
    }

    /// Corrects the row that was computed from the last series' samples, which are `floats`.
    pub fn finish(&mut self, floats: Series<'_>, row: &mut Row) {
        let (lean, findings) = (self.run.leans.get(&self.scope.node).copied(), &mut self.findings);
        if let Some((slider, (function, _))) = self.slider.as_mut().zip(self.purpose) {
            slider.run(function, floats, &self.omissions, |step, estimate| {
                let is_exact = estimate.is_exact();
                findings.is_inexact |= !is_exact;
                findings.is_unsure |= !estimate.is_sure;
                row.floats[step] = match lean {
                    Some(Lean::Low) if !estimate.is_sure => {
                        findings.has_negatives |= estimate.low < 0.0;
                        MISSING
                    }
                    Some(Lean::Low) if !is_exact => estimate.low,
                    Some(Lean::High) if !is_exact => estimate.high,
                    _ => estimate.value,
                };
            });
        }
        if let Some(lean) = lean.filter(|_| self.is_rounded) {
            let divisor = if lean == Lean::Low { 1.0 + Bin::ERROR } else { 1.0 - Bin::ERROR };
            map_row(&mut row.floats, |value, _| value / divisor);
        }
        if !self.run.leans.is_empty() {
            findings.has_negatives |= row.floats.iter().any(|&value| value < 0.0);
        }
        self.omissions.clear();
        (self.is_rounded, self.skipped) = Default::default();
    }
}

impl Drop for PaneReader<'_> {
    fn drop(&mut self) {
        let tally = Tally { summarised_samples: self.omitted, ..Tally::default() };
        self.scope.count_digested(SummaryKind::Accumulator, tally);
        let mut all = self.run.findings.lock();
        let known = all.entry(self.scope.node).or_default();
        *known = known.and(self.findings);
    }
}

fn is_gauge(sample: &HistogramSample) -> bool {
    sample.value.reset_hint == ResetHint::Gauge
}

/// Whether the function is the same of guessed samples as of the omitted.
fn is_harmless(own: &Omission, function: F<'_>, edges: WindowEdges, has_gauges: bool) -> bool {
    let is_whole = || !edges.cut(own);
    match function {
        _ if edges.seeing(own.span()).is_empty() => true,
        F::Latest | F::LatestTime | F::LatestStartTime | F::Last | F::TimeOfLast => {
            !edges.end_within(TimeRange::new(own.span().first, own.to - Millis(1)))
        }
        F::First | F::TimeOfFirst | F::Present | F::Count => is_whole(),
        F::Extrapolated(_) | F::Resets(None) if own.is_of_histograms => !has_gauges && is_whole(),
        F::Quantile(_) | F::MedianDeviation | F::Variance | F::Stddev => {
            own.is_flat() && is_whole()
        }
        _ => false,
    }
}

fn restored_bytes(outline: &Outline, contour: Contour) -> usize {
    let largest = outline.samples.histograms.iter().map(|own| own.value.heap_bytes()).max();
    let each = largest.map_or(3 * size_of::<f64>(), |bytes| bytes + size_of::<HistogramSample>());
    let kept = outline.count() - outline.omitted();
    let guessed = match contour {
        Contour::Edges { edges, .. } if outline.samples.times.is_empty() => {
            outline.omitted().min(3 * edges.ends.count + kept)
        }
        _ => outline.omitted(),
    };
    (2 * kept + guessed).saturating_mul(each)
}
