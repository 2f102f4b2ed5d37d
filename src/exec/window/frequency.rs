//! Statistics of how often each of a series' values occurs in a window.

use super::{SeriesReader, Windowed};
use crate::exec::group::{Scatter, row_limits};
use crate::exec::notes::Remark;
use crate::exec::{ExecError, Frame, Reader, Result, Row, Rows, Source};
use crate::ir::{ITEM_LABEL, Intent};
use crate::kernel::{Frequencies, FrequencyStatistic, Slider, Windows};
use crate::model::{Reservation, Samples, float_text};

/// Nanoseconds for each step, were there a few samples to it.
const COST_PER_STEP: usize = 30;

pub(super) fn statistic(windowed: Windowed) -> Result<Rows> {
    let statistic = match windowed.intent {
        Intent::Distinct => FrequencyStatistic::Distinct,
        Intent::Entropy => FrequencyStatistic::Entropy,
        _ => FrequencyStatistic::L2,
    };
    let (series, scope) = (windowed.series.clone(), windowed.scope.clone());
    let rows = series.rows(COST_PER_STEP * scope.steps.count, Statistic { windowed, statistic });
    rows.drop_name_of_series(&scope)
}

pub(super) fn most_frequent(windowed: &Windowed) -> Result<Rows> {
    let Windowed { series, scope, window, .. } = windowed;
    let limits = row_limits(&windowed.parameters[0])?;
    // A pinned window is ranked once, for the step that asks for most.
    let most = [limits.iter().copied().max().unwrap_or(0)];
    let cost = series.cost() + COST_PER_STEP * scope.steps.count;
    let derived = scope.collect(series.labels.len(), cost, |run, derived, meter| {
        let mut counter = Counter::new(windowed)?;
        for index in run {
            counter.load(index)?;
            let (mut items, mut rank) = (Scatter::default(), 0);
            let asked = if window.at.is_some() { &most[..] } else { &limits };
            counter.frequencies.most_frequent(asked, &counter.windows, |step, value, count| {
                let mut set = |step: usize| {
                    items
                        .floats_mut(value.to_bits(), step..step + 1, meter)
                        .map(|slot| slot[0] = count as f64)
                };
                rank += 1;
                match window.at {
                    None => set(step),
                    Some(_) => {
                        (0..limits.len()).filter(|&step| rank <= limits[step]).try_for_each(set)
                    }
                }
            })?;
            derived.extend(
                items.into_derived(|bits| (index as u32, float_text(f64::from_bits(bits)))),
            );
        }
        Ok(())
    })?;
    let rows = Rows::from(Frame::of_derived(&series.labels, Some(ITEM_LABEL), derived, scope)?);
    // Series that differed only in a label of that name no longer do.
    let rows =
        if series.labels.column(ITEM_LABEL).is_some() { rows.distinct(scope)? } else { rows };
    rows.drop_name_of_series(scope)
}

struct Statistic {
    windowed: Windowed,
    statistic: FrequencyStatistic,
}

impl Source for Statistic {
    fn reader(&self) -> Result<Reader<'_>> {
        let mut counter = Counter::new(&self.windowed)?;
        Ok(Box::new(move |index, row: &mut Row| {
            counter.load(index)?;
            row.histograms.clear();
            counter.frequencies.slide(self.statistic, &counter.windows, &mut row.floats);
            Ok(())
        }))
    }
}

/// One thread's dictionary and windows, loaded with one series at a time.
struct Counter<'a> {
    windowed: &'a Windowed,
    reader: SeriesReader<'a>,
    frequencies: Frequencies,
    windows: Windows,
    stale_free: Samples,
    _held: Reservation,
}

impl<'a> Counter<'a> {
    fn new(windowed: &'a Windowed) -> Result<Self> {
        let (scope, (ends, width)) = (&windowed.scope, windowed.in_sight(windowed.scope.steps));
        Ok(Self {
            windowed,
            reader: windowed.series.reader()?,
            frequencies: Frequencies::new(scope.budget())?,
            windows: Windows::new(ends, width),
            stale_free: Samples::default(),
            _held: scope.reserve(ends.count, Slider::BYTES_PER_STEP)?,
        })
    }

    fn load(&mut self, index: usize) -> Result<()> {
        let Windowed { series, scope, .. } = self.windowed;
        scope.check()?;
        let samples = self.reader.read(index)?;
        let floats = series.floats(samples).without_stale_markers(&mut self.stale_free);
        self.windows.place(floats.times, floats.times_version);
        let mut counted = self.windows.moves().flat_map(|moved| &floats.values[moved.entered]);
        if let Some(&value) = counted.find(|value| !value.is_finite()) {
            return Err(ExecError::UncountableValue { series: series.labels.labels(index), value });
        }
        if !samples.histograms.is_empty() {
            let mut others = Windows::new(self.windows.ends(), self.windows.width());
            others.place(&Vec::from_iter(samples.histograms.iter().map(|sample| sample.time)), 0);
            if others
                .live()
                .any(|step| !others.at(step).is_empty() && !self.windows.at(step).is_empty())
            {
                self.windowed.note(index, |metric| Remark::IgnoredInWindow { metric });
            }
        }
        Ok(self.frequencies.load(floats.values)?)
    }
}
