//! Which grids a segment gets: the bytes go to whatever saves the most reading for each.

use std::rc::Rc;

use super::Order;
use super::partition::{LabelColumns, Partition};
use crate::grid::advisor::Origin;
use crate::grid::shape::{FINEST_PANE, Family, LabelSet, Measure, Shape};
use crate::model::{BUCKET_LABEL, Millis, TimeRange};
use crate::store::{ReadError, Selection};

/// A cell of fewer series than this is no quicker to read than they are.
const FEWEST_SERIES_PER_CELL: usize = 2;
/// Labels go into the common grid for as long as its cells keep this many series.
const SERIES_PER_COMMON_CELL: usize = 16;
/// Each set of labels costs a little for every sample written.
const MOST_LABEL_SETS: usize = 7;
/// Merging so many cells takes no time that anyone notices.
const FEW_CELLS: usize = 32;
/// A sheet of this worth seldom has to go.
const SAFE_WORTH: f64 = 20.0;
/// All cells of a grid are open while it is built, at up to 40 bytes for each pane.
const MOST_OPEN_PANES: usize = 8 << 20;
const OPEN_PANES_PER_SERIES: usize = 256;
/// How many series are looked at to tell counters from gauges.
const SAMPLED_SERIES: usize = 16;

/// What a native histogram is taken to have. Each counts as a sample.
const NATIVE_BUCKETS: usize = 40;

/// What the budget has room for.
#[derive(Clone, Copy, Debug)]
pub(in crate::grid) struct Room {
    pub limit: u64,
    pub free: u64,
    /// The worth of the best sheet that had to go, which a new one must beat.
    pub floor: f64,
    /// Whether there is so little data that even poor grids cost next to nothing.
    pub is_ample: bool,
    pub now: Millis,
}

impl Room {
    /// A segment of fewer samples is not worth its file.
    pub fn fewest_samples(&self) -> u64 {
        if self.is_ample { 500 } else { 16_000 }
    }
}

/// A sheet's worth at the time `now`. Old data is looked at in longer ranges, with longer steps.
pub(in crate::grid) fn faded(worth: f64, shape: &Shape, end: Millis, now: Millis) -> f64 {
    let days = ((now - end).0 as f64 / Millis::days(1).0 as f64).max(0.0);
    // Of sheets that are otherwise alike the oldest goes, and not all of them at once.
    let worth = worth / (1.0 + days * 1e-9);
    if shape.is_fine() { worth / (1.0 + days.min(30.0)) } else { worth }
}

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
        self.appeal * samples * (reach.0 as f64 / (order.end - order.start).0 as f64) / bytes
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
            // A quantile takes the longest from raw samples.
            (Self::Gauge, DdSketch | SeriesQuantiles) => 3.0,
            (Self::Gauge, Sums) | (Self::Counter, Increments) | (_, BucketShares) => 1.0,
            // These serve any labels.
            (Self::Gauge, SeriesLatest)
            | (Self::Counter | Self::ClassicHistogram, SeriesIncrease) => 2.0,
            (Self::Gauge, SeriesExtremes | SeriesSums) => 1.0,
            (Self::Gauge, Extremes) | (Self::Constant, SeriesLatest) => 0.5,
            (Self::Gauge, SeriesMoments) => 0.1,
            (Self::ClassicHistogram, Increments) | (Self::Constant, Sums) => 0.1,
            (Self::Gauge, Moments) => 0.25,
            _ => UNLIKELY,
        }
    }
}

pub(super) fn choose(
    selection: &Selection,
    columns: &LabelColumns,
    samples: u64,
    order: &Order<'_>,
) -> Result<Vec<Choice>, ReadError> {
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
    Ok(admit(choices, columns, samples as f64 * values as f64, order))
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
    let serves =
        |finer: &Partition, set: &Partition| finer.refines(set) && finer.cells() <= 2 * set.cells();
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

/// The best choices that the budget has room for, by their estimated bytes.
fn admit(
    choices: Vec<Choice>,
    columns: &LabelColumns,
    samples: f64,
    order: &Order<'_>,
) -> Vec<Choice> {
    let Room { limit, free, floor, is_ample, now } = order.room;
    let mut rated = Vec::from_iter(choices.into_iter().map(|choice| {
        let bytes = estimated_bytes(&choice, columns, samples, order);
        let worth = choice.worth(samples, bytes, order) * choice.origin.weight();
        Rated { worth: faded(worth, &choice.shape, order.end, now), bytes, choice }
    }));
    drop_needless(&mut rated, floor);
    rated.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let most_open =
        (columns.rows * OPEN_PANES_PER_SERIES).clamp(MOST_OPEN_PANES / 16, MOST_OPEN_PANES);
    let (mut spent, mut open) = (0.0, 0);
    let admitted = rated.into_iter().filter(|Rated { worth, bytes, choice }| {
        let has_panes = order.start.ceil(choice.shape.pane) + choice.shape.pane <= order.end;
        // Raw samples are about a byte each on disk, and eight once they are read.
        let beats_raw = choice.origin == Origin::Pinned || *bytes <= 8.0 * samples;
        let may_evict = *worth >= 1.0 && *worth > floor && spent + bytes <= limit as f64;
        let is_spare = is_ample && floor == 0.0 && spent + bytes <= free as f64 / 2.0;
        let panes = choice.partition.cells() * choice.shape.panes(order.start, order.end).count;
        let fits_memory = match choice.origin {
            Origin::Default => open + panes <= most_open,
            Origin::Learned => panes <= MOST_OPEN_PANES,
            Origin::Pinned => true,
        };
        let is_admitted = has_panes && beats_raw && fits_memory && (may_evict || is_spare);
        if is_admitted {
            (spent, open) = (spent + bytes, open + panes);
        }
        is_admitted
    });
    admitted.map(|rated| rated.choice).collect()
}

struct Rated {
    worth: f64,
    bytes: f64,
    choice: Choice,
}

/// Drops the default grids that one with more labels, and a safe place in the budget, answers for
/// nearly as quickly. That one takes over their appeal.
fn drop_needless(rated: &mut Vec<Rated>, floor: f64) {
    rated.sort_by_key(|own| std::cmp::Reverse(own.choice.partition.cells()));
    let mut kept: Vec<Rated> = Vec::new();
    for coarse in rated.drain(..) {
        let Choice { shape, partition, appeal, origin } = &coarse.choice;
        let serves = |finer: &&mut Rated| {
            let own = &finer.choice;
            (own.shape.measure, own.shape.pane) == (shape.measure, shape.pane)
                && own.partition.refines(partition)
                && own.partition.cells() <= FEW_CELLS.max(4 * partition.cells())
                && finer.worth >= SAFE_WORTH.max(2.0 * floor)
        };
        match kept.iter_mut().rev().find(serves).filter(|_| *origin == Origin::Default) {
            Some(finer) => {
                finer.worth *= 1.0 + appeal / finer.choice.appeal;
                finer.choice.appeal += appeal;
            }
            None => kept.push(coarse),
        }
    }
    *rated = kept;
}

fn estimated_bytes(
    choice: &Choice,
    columns: &LabelColumns,
    samples: f64,
    order: &Order<'_>,
) -> f64 {
    let (shape, cells) = (&choice.shape, choice.partition.cells() as f64);
    let panes = shape.panes(order.start, order.end).count as f64;
    let scrapes = ((order.end - order.start).0 / FINEST_PANE.0) as f64;
    // Erring low is the lesser fault: what is built too large is trimmed by its real size.
    let sketch = |values: f64| match values <= 8.0 {
        true => 8.0 * values,
        false => (10.0 + 8.0 * values.sqrt()).min(300.0),
    };
    let series = columns.rows as f64;
    let buckets = columns
        .index(BUCKET_LABEL)
        .map_or(NATIVE_BUCKETS, |label| columns.columns[label].dictionary.size());
    let track = if shape.is_fine() { 0.8 } else { 2.0 };
    let per_cell = |bytes: f64| cells * (40.0 + panes * bytes);
    let per_series = |bytes: f64| series * (22.0 + panes * bytes);
    match shape.measure {
        Measure::Sums => per_cell(1.5),
        Measure::Extremes => per_cell(2.0),
        Measure::Moments => per_cell(14.0),
        Measure::DdSketch => per_cell(3.0 + sketch(series.min(samples / scrapes * 4.0) / cells)),
        Measure::Kll | Measure::TDigest => per_cell(20.0 + (8.0 * series / cells).min(5000.0)),
        Measure::DistinctItems | Measure::HeavyItems => per_cell((30.0 * series).min(30_000.0)),
        Measure::Increments => per_cell(track),
        Measure::BucketShares => per_cell(track * buckets as f64),
        Measure::SeriesLatest | Measure::SeriesSums => per_series(1.0),
        Measure::SeriesExtremes | Measure::SeriesIncrease => per_series(2.0),
        Measure::SeriesMoments => per_series(14.0),
        Measure::SeriesQuantiles => per_series(sketch(samples / series / panes.max(1.0)).min(80.0)),
    }
}
