//! Sketches of the quantiles across series of each one's latest value, at each pane's end.

use std::marker::PhantomData;

use super::{About, Extent, GroupKind, Keying, Kind, Nature, Prospect, SeriesOrder, Work};
use crate::grid::Promise;
use crate::grid::build::{Builder, Choice, Input, OfLatest};
use crate::grid::cell::instant::{Cells, Sketches};
use crate::grid::cell::quantiles::{
    KLL_FAILURE, MAPPING, QuantileSketch, RANKING_EFFORT, binned_bytes, kll_size,
};
use crate::grid::question::{Fold, Question, Statistic};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::model::{Steps, SummaryKind};
use crate::sketch::{DdSketch, Estimate, Kll, TDigest};

pub(super) struct Quantiles<S> {
    name: &'static str,
    serves: &'static str,
    kind: SummaryKind,
    promise: fn() -> Promise,
    sketch: PhantomData<fn() -> S>,
}

pub(super) static DDSKETCH: Quantiles<DdSketch> = Quantiles {
    name: "ddsketch",
    serves: "quantiles within a relative error",
    kind: SummaryKind::DdSketch,
    promise: || Promise::Relative { typical: MAPPING.error() },
    sketch: PhantomData,
};

pub(super) static KLL: Quantiles<Kll> = Quantiles {
    name: "kll",
    serves: "quantiles within an error in rank",
    kind: SummaryKind::Kll,
    promise: || Promise::Rank { error: kll_size().rank_error(KLL_FAILURE), failure: KLL_FAILURE },
    sketch: PhantomData,
};

pub(super) static TDIGEST: Quantiles<TDigest> = Quantiles {
    name: "tdigest",
    serves: "quantiles at best effort",
    kind: SummaryKind::TDigest,
    promise: || Promise::Unproven,
    sketch: PhantomData,
};

impl<S: QuantileSketch + 'static> Kind for Quantiles<S> {
    fn about(&self) -> About {
        About { name: self.name, serves: self.serves, sketch: self.kind }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        matches!(statistic, Statistic::AcrossSeries(Fold::Quantile(_)))
    }

    fn promise(&self) -> Promise {
        (self.promise)()
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    /// Only a relative error is of use to a request that does not name the sketch.
    fn prospect(&self, nature: Nature) -> Prospect {
        let prospect = Prospect::of_floats(nature, nature == Nature::Gauge);
        if self.kind == SummaryKind::DdSketch {
            prospect
        } else {
            prospect.min(Prospect::OnRequest)
        }
    }

    fn bytes(&self, extent: Extent) -> f64 {
        extent.per_cell(match self.kind {
            SummaryKind::DdSketch => 3.0 + binned_bytes(extent.live_series / extent.cells),
            _ => 20.0 + (8.0 * extent.series / extent.cells).min(5000.0),
        })
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        Box::new(OfLatest::new(grids, input, |panes| Box::new(Sketches::<S>::new(panes))))
    }

    fn effort(&self) -> f64 {
        RANKING_EFFORT
    }

    fn order(&self) -> SeriesOrder {
        SeriesOrder::ByCell
    }
}

impl<S: QuantileSketch> GroupKind for Quantiles<S> {
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let Statistic::AcrossSeries(Fold::Quantile(quantile)) = question.statistic else {
            return Err(Unusable::OTHER_KIND);
        };
        Cells::of(cells, panes, ends)?.quantiles::<S>(quantile)
    }

    fn cost(&self, work: Work) -> f64 {
        work.steps * (work.bytes / work.panes + 100.0 * work.cells)
    }
}
