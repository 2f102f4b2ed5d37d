//! Each bucket's own part of a cell's increments, from which a quantile of rates is bounded.

use super::increments::Increments;
use super::{About, Extent, GroupKind, Keying, Kind, Nature, Prospect, SeriesOrder, Work};
use crate::grid::Promise;
use crate::grid::build::{Builder, Built, Choice, Input, Scraped, TrackFillings};
use crate::grid::cell::buckets::{self, Shares};
use crate::grid::question::{Question, Statistic};
use crate::grid::segment::Draft;
use crate::grid::shape::{HORIZON, Panes};
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::histogram::parse_bound;
use crate::model::{BUCKET_LABEL, Millis, Samples, Steps, SummaryKind, TimeRange, is_stale_marker};
use crate::sketch::Estimate;

pub(super) struct BucketShares;

impl Kind for BucketShares {
    fn about(&self) -> About {
        let (name, serves) = ("bucket-shares", "histogram_quantile of rates");
        About { name, serves, sketch: SummaryKind::Accumulator }
    }

    fn serves(&self, statistic: Statistic) -> bool {
        matches!(statistic, Statistic::BucketQuantile { .. })
    }

    fn promise(&self) -> Promise {
        Increments.promise()
    }

    fn keying(&self) -> Keying<'_> {
        Keying::Groups(self)
    }

    fn prospect(&self, nature: Nature) -> Prospect {
        match nature {
            Nature::ClassicHistogram | Nature::NativeHistogram => Prospect::Usual,
            Nature::Constant | Nature::Gauge | Nature::Counter => Prospect::Never,
        }
    }

    fn bytes(&self, extent: Extent) -> f64 {
        Increments.bytes(Extent { panes: extent.panes * extent.buckets, ..extent })
    }

    fn builder<'a>(&self, mut grids: Vec<Choice>, input: Input<'a>) -> Box<dyn Builder + 'a> {
        let bound = input.columns.index(BUCKET_LABEL);
        // A cell must hold whole histograms, so its labels must not tell buckets apart.
        grids.retain(|grid| bound.is_none_or(|le| !grid.partition.labels.contains(&le)));
        let (tracks, (pending, buffer)) =
            (TrackFillings::new(input.open(grids)), Default::default());
        Box::new(Histograms { input, tracks, bound, pending, buffer })
    }

    fn panes(&self, width: Millis, start: Millis, end: Millis) -> Panes {
        Increments.panes(width, start, end)
    }

    fn order(&self) -> SeriesOrder {
        SeriesOrder::ByHistogram
    }
}

impl GroupKind for BucketShares {
    fn estimate(
        &self,
        question: &Question<'_>,
        cells: &[&Cell],
        panes: Panes,
        ends: Steps,
    ) -> Result<Vec<Option<Estimate>>, Unusable> {
        let Statistic::BucketQuantile { quantile, .. } = question.statistic else {
            return Err(Unusable::OTHER_KIND);
        };
        buckets::read(cells, panes, ends, question.width(), quantile)
    }

    fn cost(&self, work: Work) -> f64 {
        Increments.cost(work)
    }

    fn edge_error(
        &self,
        question: &Question<'_>,
        ends: Steps,
        panes: Panes,
        lookback: Millis,
    ) -> Option<f64> {
        Increments.edge_error(question, ends, panes, lookback)
    }
}

struct Histograms<'a> {
    input: Input<'a>,
    tracks: TrackFillings,
    /// The label of a classic histogram's bounds.
    bound: Option<usize>,
    pending: Pending,
    buffer: Samples,
}

/// The series so far of one histogram.
#[derive(Default)]
struct Pending {
    /// Each one's row and number of samples.
    rows: Vec<(usize, usize)>,
    /// Each classic bucket's bound and values.
    buckets: Vec<(f64, Vec<f64>)>,
    times: Vec<Millis>,
    life: Option<TimeRange>,
    /// Whether its buckets do not move together.
    is_incoherent: bool,
}

impl Builder for Histograms<'_> {
    fn add(&mut self, series: &mut Scraped<'_>) -> bool {
        let (pending, samples) = (&mut self.pending, series.samples);
        pending.rows.push((series.row, series.count));
        pending.life = Some(pending.life.unwrap_or(TimeRange::EMPTY).hull(series.life()));
        let shares = match self.bound {
            Some(label) => {
                let floats = series.since(HORIZON).without_stale_markers(&mut self.buffer);
                if pending.buckets.is_empty() {
                    pending.times = floats.times.to_vec();
                }
                pending.is_incoherent |= series.has_histograms() || floats.times != pending.times;
                let bound = parse_bound(self.input.columns.columns[label].value(series.row));
                pending.buckets.push((bound.unwrap_or(f64::NAN), floats.values.to_vec()));
                if !series.is_last_of_its_group {
                    return true;
                }
                pending.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
                let (bounds, values): (_, Vec<_>) = pending.buckets.drain(..).unzip();
                Shares::of_classic(bounds, &values)
            }
            None => {
                let start = self.input.order.start - HORIZON;
                let own = &samples.histograms
                    [samples.histograms.partition_point(|own| own.time <= start)..];
                pending.times = own.iter().map(|sample| sample.time).collect();
                pending.is_incoherent = !samples.values.iter().copied().all(is_stale_marker);
                Shares::of_native(own)
            }
        };
        let Pending { rows, times, life, is_incoherent, .. } = std::mem::take(pending);
        match shares.filter(|_| !is_incoherent) {
            Some(Shares { layout, counters }) => {
                let counters = counters.iter().map(|(slot, counter)| (*slot, counter));
                self.tracks.add(series.row, &times, 0, &layout, counters);
            }
            None => self.tracks.add_unknown(series.row, life.unwrap_or(TimeRange::EMPTY)),
        }
        rows.into_iter().for_each(|(row, count)| self.tracks.done(row, count));
        !self.tracks.is_empty()
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Built {
        self.input.close(self.tracks.fillings, draft)
    }
}
