//! How much a cell's counters rose in each pane, from which any window's summed rate is bounded.

use super::{About, ClosedPanes, Extent, GroupKind, Joining, Keying, Kind, Nature, Prospect};
use super::{Work, cutting_error};
use crate::grid::Promise;
use crate::grid::build::{Builder, Built, Choice, Input, Scraped, TrackFillings};
use crate::grid::cell::Bounds;
use crate::grid::cell::increments::{self, Counter, Layout};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::Draft;
use crate::grid::shape::{FINEST_PANE, HORIZON, Panes};
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::Series;
use crate::model::{Millis, Samples, Steps, SummaryKind};
use crate::sketch::Estimate;

pub(super) struct Increments;

impl Kind for Increments {
    fn about(&self) -> About {
        let (name, serves) = ("increments", "sums of rate and increase");
        About { name, serves, sketch: SummaryKind::Accumulator }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        matches!(statistic, Statistic::SummedChange(_))
    }

    /// What jitter and churn usually make of a window of whole panes.
    fn promise(&self) -> Promise {
        Promise::Relative { typical: 0.002 }
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    fn prospect(&self, nature: Nature) -> Prospect {
        Prospect::of_floats(nature, matches!(nature, Nature::Counter | Nature::ClassicHistogram))
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell(if extent.is_fine { 0.8 } else { 2.0 })
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        let (counter, buffer) = Default::default();
        Box::new(Counters { tracks: TrackFillings::new(input.open(grids)), input, counter, buffer })
    }

    /// They start before the segment, so that a window which ends in it needs no other.
    fn panes(&self, width: Millis, start: Millis, end: Millis) -> Panes {
        let even = Panes::between(start - HORIZON, end, width);
        if width == FINEST_PANE { even } else { even.split() }
    }
}

impl GroupKind for Increments {
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        increments::read(cells, panes, ends, question.width(), divisor(question))
    }

    fn cost(&self, work: Work) -> f64 {
        let per_pane = work.bytes / work.panes / work.cells.max(1.0);
        work.steps * per_pane * work.groups() * (20.0 + work.panes_per_window / 4.0)
    }

    fn edge_error(
        &self,
        question: &Question<'_>,
        ends: Steps,
        panes: Panes,
        _: Millis,
    ) -> Option<f64> {
        let scrape = if self.joining(question).is_some() { Millis::ZERO } else { FINEST_PANE };
        cutting_error(ends, question.width(), panes, panes.width + scrape)
    }

    fn joining(&self, question: &Question<'_>) -> Option<&dyn Joining> {
        (question.width() > HORIZON).then_some(self)
    }
}

impl Joining for Increments {
    fn stored_part(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        closed: ClosedPanes,
        ends: Steps,
    ) -> Result<Vec<Bounds>, Unusable> {
        let increases = increments::stored_part(cells, closed, ends, question.width())?;
        Ok(increases.into_iter().map(|own| own.over(divisor(question))).collect())
    }

    fn add_raw_part(
        &self,
        question: &Question<'_>,
        series: Series<'_>,
        closed: Millis,
        ends: Steps,
        totals: &mut [Bounds],
    ) {
        increments::add_raw_part(series, closed, (ends, divisor(question)), totals);
    }

    fn lookback(&self) -> Millis {
        increments::RAW_LOOKBACK
    }

    fn join(&self, _: &Question<'_>, total: &mut Bounds, part: Bounds) {
        total.add(part);
    }
}

fn divisor(question: &Question<'_>) -> f64 {
    let Statistic::SummedChange(change) = question.statistic else { return 1.0 };
    change.divisor(question.width())
}

struct Counters<'a> {
    input: Input<'a>,
    tracks: TrackFillings,
    counter: Counter,
    buffer: Samples,
}

impl Builder for Counters<'_> {
    fn add(&mut self, series: &mut Scraped<'_>) -> bool {
        let (row, floats) = (series.row, series.since(HORIZON));
        if series.has_histograms() {
            self.tracks.add_unknown(row, series.life());
        } else {
            let Series { times, values, times_version, .. } =
                floats.without_stale_markers(&mut self.buffer);
            self.counter.read_for_long_windows(values);
            self.tracks.add(row, times, times_version, &Layout::default(), [(0, &self.counter)]);
        }
        self.tracks.done(row, series.count);
        true
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        self.input.close(self.tracks.fillings, draft)
    }
}
