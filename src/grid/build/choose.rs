//! The grids that a segment could get, and how likely each is to be asked for.

use std::rc::Rc;

use super::Order;
use super::partition::{LabelColumns, Partition};
use crate::grid::advisor::Origin;
use crate::grid::shape::{Family, LabelSet, Measure, Shape};
use crate::model::{BUCKET_LABEL, TimeRange};
use crate::store::{ReadError, Selection};

/// A cell of fewer series than this is never worth its bytes.
const FEWEST_SERIES_PER_CELL: usize = 2;
/// A cell takes about as long to read as so many series, which a grid does not save.
const CELL_COST: f64 = 3.0;
/// Labels go into the common grid for as long as its cells keep this many series.
const SERIES_PER_COMMON_CELL: usize = 16;
/// Each set of labels costs a little for every sample written.
const MOST_LABEL_SETS: usize = 7;
/// How many series are looked at to tell counters from gauges.
const SAMPLED_SERIES: usize = 16;

/// What a native histogram is taken to have. Each counts as a sample.
pub(super) const NATIVE_BUCKETS: usize = 40;

pub(super) struct Choice {
    pub shape: Shape,
    pub partition: Rc<Partition>,
    /// How likely it is to be asked for, beside a sum by one label.
    pub appeal: f64,
    pub origin: Origin,
}

impl Choice {
    /// What it saves for each byte. Panes before the segment's start count as if their samples
    /// were its own, or the open segment, which is the most read, would have the poorest grids.
    pub fn worth(&self, samples: f64, bytes: f64, order: &Order<'_>) -> f64 {
        let reach = order.end - self.shape.panes(order.start, order.end).origin;
        let series = self.partition.cell_of.len() as f64;
        let saved = series / (series + CELL_COST * self.partition.cells() as f64);
        self.appeal * saved * samples * (reach.0 as f64 / (order.end - order.start).0 as f64)
            / bytes
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Nature {
    /// Settings, limits and `_info` metrics, which dashboards count or join on.
    Constant,
    Gauge,
    Counter,
    ClassicHistogram,
    NativeHistogram,
}

impl Nature {
    /// After the shares of aggregations in public dashboards. Zero where the measure makes no
    /// sense, and tiny where it is only built in ample room or on request.
    fn appeal(self, measure: Measure) -> f64 {
        use Measure::*;
        const UNLIKELY: f64 = 1e-4;
        match (self, measure) {
            (Self::NativeHistogram, BucketShares) => 1.0,
            (Self::NativeHistogram, _)
            | (Self::Constant | Self::Gauge | Self::Counter, BucketShares) => 0.0,
            (_, Kll | TDigest | DistinctItems | HeavyItems) => 0.0,
            // From raw samples, a quantile takes so many times as long as a sum.
            (Self::Gauge, DdSketch) => 4.0,
            (Self::Gauge, SeriesQuantiles) => 3.0,
            (Self::Gauge, Sums) | (Self::Counter, Increments) | (_, BucketShares) => 1.0,
            // These serve any labels.
            (Self::Gauge, SeriesLatest)
            | (Self::Counter | Self::ClassicHistogram, SeriesIncrease) => 2.0,
            (Self::Gauge, SeriesExtremes | SeriesSums) => 1.0,
            (Self::Gauge, Extremes | SeriesMoments) | (Self::Constant, SeriesLatest) => 0.5,
            (Self::ClassicHistogram, Increments) | (Self::Constant, Sums) => 0.1,
            (Self::Gauge, Moments | PaneExtremes) => 0.25,
            _ => UNLIKELY,
        }
    }
}

/// With the number of values that each sample holds.
pub(super) fn choose(
    selection: &Selection,
    columns: &LabelColumns,
    order: &Order<'_>,
) -> Result<(Vec<Choice>, usize), ReadError> {
    let nature = nature(selection, columns, order)?;
    let mut choices = defaults(columns, nature, order.room.is_ample);
    for (wish, origin) in order.wishes {
        if let (Family::Items, LabelSet::Only(labels)) = (wish.measure.family(), &wish.labels) {
            let whole = Rc::new(columns.partition([]));
            let levels = levels(columns, &whole, wish.measure, 1.0, *origin);
            choices.extend(
                levels.map(|own| Choice {
                    shape: Shape { labels: labels.clone(), ..own.shape },
                    ..own
                }),
            );
        } else if nature.appeal(wish.measure) > 0.0
            || matches!(wish.measure, Measure::Kll | Measure::TDigest)
        {
            let labels = (0..columns.names.len())
                .filter(|&label| wish.labels.contains(&columns.names[label]));
            let partition = Rc::new(columns.partition(labels));
            let levels = levels(columns, &partition, wish.measure, 1.0, *origin);
            choices.extend(levels.filter(|own| wish.is_fine || !own.shape.is_fine()));
        }
    }
    choices.sort_by(|a, b| a.shape.cmp(&b.shape).then(b.origin.cmp(&a.origin)));
    choices.dedup_by(|a, b| a.shape == b.shape);
    let values = if nature == Nature::NativeHistogram { NATIVE_BUCKETS } else { 1 };
    Ok((choices, values))
}

fn defaults(columns: &LabelColumns, nature: Nature, is_ample: bool) -> Vec<Choice> {
    let bucket = columns.index(BUCKET_LABEL).filter(|_| nature == Nature::ClassicHistogram);
    let (mut choices, whole) = (Vec::new(), Rc::new(columns.partition([])));
    for set in label_sets(columns, bucket, is_ample) {
        let with_bucket =
            bucket.map_or_else(|| set.clone(), |label| Rc::new(columns.split(&set, label)));
        // Nearly every dashboard tells jobs apart.
        let has_job = columns.index("job").is_some_and(|job| set.labels.contains(&job));
        for measure in Measure::ALL.into_iter().filter(|measure| measure.family() != Family::Series)
        {
            let partition = if measure == Measure::BucketShares { &set } else { &with_bucket };
            let appeal = nature.appeal(measure) * if has_job { 4.0 } else { 1.0 };
            choices.extend(levels(columns, partition, measure, appeal, Origin::Default));
        }
    }
    for measure in Measure::ALL.into_iter().filter(|measure| measure.family() == Family::Series) {
        choices.extend(levels(columns, &whole, measure, nature.appeal(measure), Origin::Default));
    }
    choices
}

/// The measure in its fine panes and in its coarse ones, which serve fewer queries.
fn levels(
    columns: &LabelColumns,
    partition: &Rc<Partition>,
    measure: Measure,
    appeal: f64,
    origin: Origin,
) -> impl Iterator<Item = Choice> {
    let (labels, partition) = match measure.family() {
        Family::Series => (Vec::new(), Rc::new(columns.partition([]))),
        _ => (columns.names_in(partition), partition.clone()),
    };
    let coarse = if measure.family() == Family::Series { appeal } else { appeal / 4.0 };
    let levels = measure.levels().into_iter().zip([appeal, coarse]);
    levels.filter(|&(_, appeal)| appeal > 0.0).map(move |(pane, appeal)| {
        let shape = Shape { labels: labels.clone(), measure, pane };
        Choice { shape, partition: partition.clone(), appeal, origin }
    })
}

/// One for each label, and some of several labels with few values, less those that another makes idle.
fn label_sets(columns: &LabelColumns, bucket: Option<usize>, is_ample: bool) -> Vec<Rc<Partition>> {
    let values = |label: usize| columns.columns[label].dictionary.size() - 1;
    let series = columns.rows / bucket.map_or(1, values).max(1);
    let mut labels =
        Vec::from_iter((0..columns.names.len()).filter(|&label| Some(label) != bucket));
    labels.retain(|&label| values(label) * FEWEST_SERIES_PER_CELL <= series);
    labels.sort_by_key(|&label| (columns.names[label] != "job", values(label)));

    let whole = columns.partition([]);
    let mut sets = Vec::from_iter(labels.iter().map(|&label| columns.split(&whole, label)));
    let common = |labels: &[usize], per_cell: usize| {
        labels.iter().fold(whole.clone(), |common, &label| {
            let finer = columns.split(&common, label);
            if finer.cells() * per_cell <= series { finer } else { common }
        })
    };
    // The labels that the exporter sets, such as a route and a status, have few cells together.
    let targets =
        columns.partition(["job", "instance"].iter().filter_map(|name| columns.index(name)));
    let own =
        Vec::from_iter(labels.iter().copied().filter(|label| !targets.labels.contains(label)));
    let with_job = Vec::from_iter(columns.index("job").into_iter().chain(own.iter().copied()));
    let but_job = Vec::from_iter(labels.iter().copied().filter(|&own| columns.names[own] != "job"));
    let commons =
        [&own, &with_job, &labels, &but_job].map(|labels| common(labels, SERIES_PER_COMMON_CELL));
    let ample = is_ample.then(|| common(&labels, FEWEST_SERIES_PER_CELL));
    let after_job = sets.len().min(1);
    sets.splice(after_job..after_job, commons.into_iter().chain(ample));
    sets.retain(|set| set.cells() * FEWEST_SERIES_PER_CELL <= series);

    let mut kept: Vec<Partition> = Vec::new();
    // Most queries are by job alone, and would pay for every needless cell.
    let jobs = columns.partition(columns.index("job")).labels;
    let serves = |finer: &Partition, set: &Partition| {
        finer.refines(set) && finer.cells() <= set.cells() * if set.labels == jobs { 1 } else { 2 }
    };
    for set in sets {
        if !kept.iter().any(|other| serves(other, &set)) {
            kept.retain(|other| !serves(&set, other));
            kept.push(set);
        }
    }
    kept.into_iter().take(MOST_LABEL_SETS).map(Rc::new).collect()
}

fn nature(
    selection: &Selection,
    columns: &LabelColumns,
    order: &Order<'_>,
) -> Result<Nature, ReadError> {
    let (mut reader, mut rises, mut falls) = (selection.reader(), 0, 0);
    for row in (0..selection.len()).step_by(selection.len() / SAMPLED_SERIES + 1) {
        let samples = reader.read(row, TimeRange::window(order.end, order.end - order.start))?;
        if !samples.histograms.is_empty() {
            return Ok(Nature::NativeHistogram);
        }
        for pair in samples.values.windows(2) {
            rises += usize::from(pair[1] > pair[0]);
            falls += usize::from(pair[1] < pair[0]);
        }
    }
    let is_named_as_counter =
        ["_total", "_count", "_sum"].iter().any(|end| order.metric.ends_with(end));
    Ok(match columns.index(BUCKET_LABEL) {
        _ if falls * 10 > rises => Nature::Gauge,
        Some(_) => Nature::ClassicHistogram,
        None if rises > 0 || is_named_as_counter => Nature::Counter,
        None => Nature::Constant,
    })
}
