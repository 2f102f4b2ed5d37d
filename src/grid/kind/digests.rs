//! A shorter form of each series, which serves any labels wherever windows or steps are long.

use super::{About, Extent, Keying, Kind, Nature, Prospect};
use crate::grid::Promise;
use crate::grid::build::{Builder, Built, Choice, Filling, Input, Scraped};
use crate::grid::cell::quantiles::{MAPPING, RANKING_EFFORT, binned_bytes};
use crate::grid::cell::series::{Keeps, SeriesCellBuilder, digestible};
use crate::grid::question::{Fold, Statistic};
use crate::grid::segment::Draft;
use crate::model::{Millis, Samples, SummaryKind};

pub(super) struct Digests {
    name: &'static str,
    serves: &'static str,
    keeps: Keeps,
}

const fn digests(name: &'static str, serves: &'static str, keeps: Keeps) -> Digests {
    Digests { name, serves, keeps }
}

pub(super) static LATEST: Digests =
    digests("series-latest", "each series' last value", Keeps::Latest);
pub(super) static EXTREMES: Digests =
    digests("series-extremes", "min_over_time and max_over_time", Keeps::Extremes);
pub(super) static SUMS: Digests =
    digests("series-sums", "sum_over_time and avg_over_time", Keeps::Sum);
pub(super) static MOMENTS: Digests = digests("series-moments", "stddev_over_time", Keeps::Moments);
pub(super) static QUANTILES: Digests =
    digests("series-quantiles", "quantile_over_time", Keeps::Quantiles);
pub(super) static INCREASE: Digests =
    digests("series-increase", "each series' rate and increase", Keeps::Outline);

impl Kind for Digests {
    fn about(&self) -> About {
        let is_sketch = self.keeps == Keeps::Quantiles;
        let sketch = if is_sketch { SummaryKind::DdSketch } else { SummaryKind::Accumulator };
        About { name: self.name, serves: self.serves, sketch }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        use {Fold::*, Statistic::*};
        match self.keeps {
            Keeps::Latest => statistic == SeriesLatest,
            Keeps::Extremes => matches!(statistic, OverTime(Min | Max)),
            Keeps::Sum => matches!(statistic, OverTime(Sum | Count | Present | Mean)),
            Keeps::Moments => matches!(statistic, OverTime(Stddev | Variance)),
            Keeps::Quantiles => matches!(statistic, OverTime(Quantile(_))),
            Keeps::Outline => matches!(statistic, SeriesChange(_)),
        }
    }

    fn promise(&self) -> Promise {
        match self.keeps {
            Keeps::Quantiles => Promise::Relative { typical: MAPPING.error() },
            Keeps::Latest | Keeps::Extremes | Keeps::Sum | Keeps::Moments | Keeps::Outline => {
                Promise::Exact
            }
        }
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Series(self.keeps)
    }

    fn prospect(&self, nature: Nature) -> Prospect {
        let is_usual = match self.keeps {
            Keeps::Outline => matches!(nature, Nature::Counter | Nature::ClassicHistogram),
            Keeps::Latest => matches!(nature, Nature::Gauge | Nature::Constant),
            _ => nature == Nature::Gauge,
        };
        Prospect::of_floats(nature, is_usual)
    }

    fn bytes(&self, Extent { series, samples, panes, .. }: Extent) -> f64 {
        let per_pane = match self.keeps {
            Keeps::Latest | Keeps::Sum => 1.0,
            Keeps::Extremes | Keeps::Outline => 2.0,
            Keeps::Moments => 14.0,
            Keeps::Quantiles => binned_bytes(samples / series / panes.max(1.0)).min(60.0),
        };
        series * (22.0 + panes * per_pane)
    }

    fn builder<'a>(&self, grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        let (fillings, buffer) = (input.open(grids), Samples::default());
        Box::new(Digester { keeps: self.keeps, input, fillings, buffer })
    }

    fn effort(&self) -> f64 {
        if self.keeps == Keeps::Quantiles { RANKING_EFFORT } else { 1.0 }
    }

    fn levels(&self) -> [Millis; 2] {
        match self.keeps {
            // The sketch or the moments of a few dozen samples are larger than those are.
            Keeps::Quantiles | Keeps::Moments => [Millis::minutes(30), Millis::hours(6)],
            // Each divides all of Grafana's steps from itself on, and the usual offsets from UTC.
            _ => [Millis::minutes(5), Millis::minutes(30)],
        }
    }
}

struct Digester<'a> {
    keeps: Keeps,
    input: Input<'a>,
    fillings: Vec<Filling<SeriesCellBuilder>>,
    buffer: Samples,
}

impl Builder for Digester<'_> {
    fn add(&mut self, series: &mut Scraped<'_>) -> bool {
        let floats = Some(series.since(Millis::ZERO)).filter(|_| !series.has_histograms());
        let floats = floats.and_then(|floats| digestible(self.keeps, floats, &mut self.buffer));
        for filling in &mut self.fillings {
            let panes = filling.panes;
            let cell =
                filling.cell(series.row, || Box::new(SeriesCellBuilder::new(self.keeps, panes)));
            if series.count > 0 {
                cell.add(self.input.selection.fingerprint(series.row), floats);
            }
            filling.done(series.row, series.count, |cell| cell.finish());
        }
        true
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        self.input.close(self.fillings, draft)
    }
}
