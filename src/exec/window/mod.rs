//! Reductions of each series' samples in a window.

mod carried;
mod digests;
mod frequency;
mod histogram_change;
mod mixed;
mod series;
mod slice;
mod timeline;

pub use carried::Carried;
pub use series::{SeriesReader, SeriesSet};
pub(super) use slice::slice;

use self::digests::Digests;
use self::timeline::Timeline;
use super::notes::Remark;
use super::{Evaluator, ExecError, Place, Reader, Result, Row, Rows, Scalar, Scope, Source};
use crate::ir::{Edges, Intent, NodeId, Window};
use crate::kernel::outline::WindowEdges;
use crate::kernel::{Change, Margins, RunFunction, Series, Slider, WindowFunction, is_missing};
use crate::model::{METRIC_NAME, Millis, Samples, Steps, TYPE_LABEL};

/// Nanoseconds that a typical function takes for each step.
const COST_PER_STEP: usize = 2;

pub(super) fn reduce(
    evaluator: &Evaluator<'_>,
    input: NodeId,
    window: &Window,
    intent: &Intent,
    scope: &Scope,
) -> Result<Rows> {
    if *intent == Intent::LatestStartTime && !scope.features().start_timestamps {
        return Ok(Rows::empty());
    }
    let middles = carried::middles(evaluator, (input, window, intent), scope);
    let series = evaluator.series(input, window, scope)?;
    let parameters = intent.parameters().into_iter().map(|id| evaluator.scalar(id, scope));
    let parameters = parameters.collect::<Result<_>>()?;
    let windowed = Windowed {
        digests: if middles.is_none() { Digests::of(evaluator, &series, scope)? } else { None },
        series,
        window: *window,
        intent: intent.clone(),
        parameters,
        scope: scope.clone(),
    };
    if let Some(middles) = middles {
        return middles.rows(windowed).drop_name_of_series(scope);
    }
    match intent {
        Intent::Latest | Intent::First | Intent::Last => Ok(windowed.into_rows()),
        Intent::LatestTime | Intent::LatestStartTime => windowed.into_rows().drop_name(scope),
        // `absent_over_time` reads these rows too, and must not fail where names are all that differ.
        Intent::Present if evaluator.is_read_only_for_absence(scope.node) => {
            Ok(windowed.into_rows())
        }
        Intent::Distinct | Intent::Entropy | Intent::L2 => frequency::statistic(windowed),
        Intent::FrequentValues(_) => frequency::most_frequent(&windowed),
        _ => windowed.into_rows().drop_name_of_series(scope),
    }
}

/// What an intent without parameters makes of each series, under its own labels.
pub(super) fn read(series: SeriesSet, window: &Window, intent: Intent, scope: &Scope) -> Rows {
    let (window, parameters, scope) = (*window, Vec::new(), scope.clone());
    Windowed { series, digests: None, window, intent, parameters, scope }.into_rows()
}

struct Windowed {
    series: SeriesSet,
    /// What stands in for the samples of most series.
    digests: Option<Digests>,
    window: Window,
    intent: Intent,
    parameters: Vec<Scalar>,
    scope: Scope,
}

impl Windowed {
    fn into_rows(self) -> Rows {
        let cost = COST_PER_STEP * self.scope.steps.count;
        match &self.digests {
            Some(digests) => {
                Rows::new(self.series.labels.clone(), digests.reading.cost + cost, self)
            }
            None => self.series.clone().rows(cost, self),
        }
    }

    fn margins(&self) -> Option<Margins> {
        let (before, after) = self.window.margins();
        (self.window.edges != Edges::Plain).then_some(Margins { before, after })
    }

    /// The ends and the width of the windows at these steps, margins included.
    fn in_sight(&self, steps: Steps) -> (Steps, Millis) {
        let (before, after) = self.window.margins();
        let before = if self.intent == Intent::Latest { Millis::ZERO } else { before };
        (self.window.ends(steps).earlier(-after), self.window.width + before + after)
    }

    /// The kernel's function, for the steps from this one on.
    fn function(&self, step: usize) -> Result<WindowFunction<'_>> {
        use WindowFunction as F;
        let parameter = |index: usize| &self.parameters[index][step..];
        let margins = self.margins();
        let change = |change| margins.map_or(F::Extrapolated(change), |m| F::Framed(change, m));
        Ok(match self.intent {
            Intent::Latest if margins.is_some() => F::Interpolated,
            Intent::Latest => F::Latest,
            Intent::LatestTime => F::LatestTime,
            Intent::LatestStartTime => F::LatestStartTime,
            Intent::First => F::First,
            Intent::Last => F::Last,
            Intent::TimeOfFirst => F::TimeOfFirst,
            Intent::TimeOfLast => F::TimeOfLast,
            Intent::Present => F::Present,
            Intent::Count => F::Count,
            Intent::Sum => F::Sum,
            Intent::Mean => F::Mean,
            Intent::Min => F::Min,
            Intent::Max => F::Max,
            Intent::TimeOfMin => F::TimeOfMin,
            Intent::TimeOfMax => F::TimeOfMax,
            Intent::Variance => F::Variance,
            Intent::Stddev => F::Stddev,
            Intent::Quantile(_) => F::Quantile(parameter(0)),
            Intent::MedianDeviation => F::MedianDeviation,
            Intent::Rate => change(Change::Rate),
            Intent::Increase => change(Change::Increase),
            Intent::Delta => change(Change::Delta),
            Intent::LastRate => F::LastRate,
            Intent::LastDelta => F::LastDelta,
            Intent::Changes => F::Changes(margins),
            Intent::Resets => F::Resets(margins),
            Intent::Slope => F::Slope,
            Intent::Predict(_) => {
                let steps = self.scope.steps.slice(step..step + 1);
                F::Predict {
                    seconds: parameter(0),
                    offset: steps.start - self.window.ends(steps).start,
                }
            }
            Intent::Smooth { .. } => F::Smooth { level: parameter(0), trend: parameter(1) },
            ref other => return Err(ExecError::Misplaced(format!("{other:?}"))),
        })
    }

    /// Whether each step must be computed on its own: the window is pinned while a parameter
    /// varies, or the steps share no work and so could take too long to go uninterrupted.
    fn goes_step_by_step(&self) -> bool {
        let steps = self.scope.steps;
        let is_slow =
            matches!(self.intent, Intent::Smooth { .. }) && self.window.width > steps.interval * 64;
        steps.count > 1 && (self.window.at.is_some() || is_slow)
    }

    fn run_step_by_step(&self, series: Series<'_>, out: &mut [f64]) -> Result<()> {
        let mut pace = self.scope.pace();
        for (step, out) in out.chunks_mut(1).enumerate() {
            let (ends, width) = self.in_sight(self.scope.steps.slice(step..step + 1));
            let mut slider = Slider::new(ends, width);
            slider.run_as_is(self.function(step)?, series, out);
            pace.tick(50 + 5 * slider.windows().at(0).len())?;
        }
        Ok(())
    }

    /// The steps at which a parameter is out of its range.
    fn steps_with_bad_parameters(&self) -> Vec<usize> {
        let is_bad = |&step: &usize| match self.intent {
            Intent::Quantile(_) => !(0.0..=1.0).contains(&self.parameters[0][step]),
            Intent::Smooth { .. } => {
                self.parameters.iter().any(|factor| is_bad_factor(factor[step]))
            }
            _ => false,
        };
        let steps = if self.parameters.is_empty() { 0 } else { self.scope.steps.count };
        (0..steps).filter(is_bad).collect()
    }

    fn complain_of_parameters(&self, step: usize) -> Result<()> {
        let value = |index: usize| self.parameters[index][step];
        match self.intent {
            Intent::Smooth { .. } if is_bad_factor(value(0)) => {
                Err(ExecError::BadFactor { name: "smoothing", symbol: "sf", value: value(0) })
            }
            Intent::Smooth { .. } => {
                Err(ExecError::BadFactor { name: "trend", symbol: "tf", value: value(1) })
            }
            _ => {
                self.scope.note(Place::Input(1), Remark::BadQuantile(value(0)));
                Ok(())
            }
        }
    }

    fn note(&self, index: usize, remark: impl FnOnce(&str) -> Remark<'_>) {
        self.scope.note(Place::Input(0), remark(self.series.labels.metric(index)));
    }
}

fn is_bad_factor(factor: f64) -> bool {
    !(factor.is_nan() || 0.0 < factor && factor < 1.0)
}

impl Source for Windowed {
    fn reader(&self) -> Result<Reader<'_>> {
        let (function, steps) = (self.function(0)?, self.scope.steps);
        let mut held = self.scope.reserve(steps.count, Slider::BYTES_PER_STEP)?;
        let (fixed_bytes, (ends, width)) = (held.bytes(), self.in_sight(steps));
        let (mut reader, mut slider) = (self.series.reader()?, Slider::new(ends, width));
        if function.sees_stale_markers() {
            reader.keep_to_latest(ends);
        }
        let (mut stale_free, mut bad_steps) =
            (Samples::default(), self.steps_with_bad_parameters());
        let mut counter_check = CounterCheck::new(self);
        let step_by_step = self.goes_step_by_step();
        let mut panes = self
            .series
            .pane_reader()
            .map(|panes| panes.for_function(function, WindowEdges { ends, width }, !step_by_step));
        // A run knows nothing of start timestamps.
        let takes_runs = !step_by_step && !self.scope.features().start_timestamps;
        let on_runs = RunFunction::new(function, ends, width).filter(|_| takes_runs);
        let mut from_samples = move |index, row: &mut Row| {
            if let Some(function) = on_runs
                && reader.fill_from_run(index, function, panes.as_mut(), row)?
            {
                return Ok(());
            }
            let samples = reader.read_with(index, panes.as_mut())?;
            held.grow_to(fixed_bytes + samples.values.len() * function.bytes_per_sample())?;
            let mut floats = self.series.floats(samples);
            if !function.sees_stale_markers() {
                floats = floats.without_stale_markers(&mut stale_free);
            }
            row.histograms.clear();
            let is_done = panes
                .as_mut()
                .is_some_and(|own| own.run_plainly(floats, &mut slider, &mut row.floats));
            match step_by_step {
                _ if is_done => {}
                true => self.run_step_by_step(floats, &mut row.floats)?,
                false => slider.run_as_is(function, floats, &mut row.floats),
            }
            if !floats.starts.is_empty()
                && matches!(function, WindowFunction::Extrapolated(c) if c.is_of_counter())
            {
                let overlaps = |&i: &usize| floats.stamp(i).overlaps(floats.stamp(i - 1));
                if (1..floats.times.len())
                    .filter(overlaps)
                    .any(|i| !slider.windows().spanning(i).is_empty())
                {
                    self.note(index, |metric| Remark::StartOverlaps { metric });
                }
            }
            if !samples.histograms.is_empty() {
                let mut timeline = Timeline::new(
                    floats,
                    &samples.histograms,
                    self.scope.features().start_timestamps,
                );
                timeline.skipped =
                    panes.as_mut().map(|own| std::mem::take(&mut own.skipped)).unwrap_or_default();
                self.add_histograms(index, function, &timeline, row)?;
                row.reserve_histograms()?;
            }
            if let Some(panes) = &mut panes {
                panes.finish(floats, row);
            }
            bad_steps
                .extract_if(.., |step| !is_missing(row.floats[*step]))
                .try_for_each(|step| self.complain_of_parameters(step))
        };
        let mut digests = self.digests.as_ref().map(|own| own.reader(&self.scope)).transpose()?;
        Ok(Box::new(move |index, row: &mut Row| {
            if !digests.as_mut().map_or(Ok(false), |digests| digests.read(index, row))? {
                from_samples(index, row)?;
            }
            if let Some(check) = &mut counter_check {
                check.run(index, row);
            }
            Ok(())
        }))
    }
}

/// Says when a rate is taken of a metric that does not look like a counter.
struct CounterCheck<'a> {
    windowed: &'a Windowed,
    /// The columns that tell, and their codes in the last row that was checked.
    columns: [Option<&'a [u32]>; 2],
    checked: Option<[u32; 2]>,
}

impl<'a> CounterCheck<'a> {
    fn new(windowed: &'a Windowed) -> Option<Self> {
        let codes = |name| windowed.series.labels.column(name).map(|column| &column.codes[..]);
        matches!(windowed.intent, Intent::Rate | Intent::Increase).then(|| Self {
            windowed,
            columns: [METRIC_NAME, TYPE_LABEL].map(codes),
            checked: None,
        })
    }

    fn run(&mut self, index: usize, row: &Row) {
        let codes = Some(self.columns.map(|codes| codes.map_or(0, |codes| codes[index])));
        if codes != self.checked && row.has_floats() {
            self.checked = codes;
            let Windowed { series: SeriesSet { labels, .. }, scope, .. } = self.windowed;
            scope.note_rate_of(scope.node, labels.metric(index), labels.value(index, TYPE_LABEL));
        }
    }
}

impl Scope {
    /// Adds the info, if any, that is due when `node` takes the rate of floats with this name and
    /// this type label.
    pub fn note_rate_of(&self, node: NodeId, metric: &str, kind: &str) {
        let has_counter_name =
            ["_total", "_sum", "_count", "_bucket"].iter().any(|end| metric.ends_with(end));
        let remark = match self.features().type_and_unit_labels {
            _ if metric.is_empty() => return,
            true if !matches!(kind, "counter" | "histogram") => {
                Remark::TypeOfNoCounter { metric, kind }
            }
            false if !has_counter_name => Remark::NameOfNoCounter { metric },
            _ => return,
        };
        self.notes().add(remark.at(node, Place::Input(0)));
    }
}
