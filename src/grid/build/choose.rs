//! The grids that a segment could get, and how likely each is to be asked for.

use std::rc::Rc;

use super::Order;
use super::partition::{LabelColumns, Partition};
use crate::grid::advisor::Origin;
use crate::grid::kind::{Measure, Nature, Prospect, SeriesOrder};
use crate::grid::shape::Shape;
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

/// A label is taken to group targets if each of its values has at least so many.
const FEWEST_TARGETS_PER_VALUE: usize = 4;
/// How likely a grid that is unusual for its metric is to be asked for.
const UNUSUAL: f64 = 1e-4;
/// What a native histogram is taken to have. Each counts as a sample.
pub(super) const NATIVE_BUCKETS: usize = 40;

pub(in crate::grid) struct Choice {
    pub shape: Shape,
    pub partition: Rc<Partition>,
    /// How likely it is to be asked for, beside a usual grid of fine panes.
    pub chance: f64,
    pub origin: Origin,
}

impl Choice {
    /// What it saves for each byte. Panes before the segment's start count as if their samples
    /// were its own, or the open segment, which is the most read, would have the poorest grids.
    pub fn worth(&self, samples: f64, bytes: f64, order: &Order<'_>) -> f64 {
        let reach = order.end - self.shape.panes(order.start, order.end).origin;
        let series = self.partition.cell_of.len() as f64;
        let saved = series / (series + CELL_COST * self.partition.cells() as f64);
        self.chance
            * self.shape.measure.effort()
            * saved
            * samples
            * (reach.0 as f64 / (order.end - order.start).0 as f64)
            / bytes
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
        if wish.measure.prospect(nature) > Prospect::Never {
            let labels = (0..columns.names.len())
                .filter(|&label| wish.labels.contains(&columns.names[label]));
            let partition = Rc::new(columns.partition(labels));
            let levels = levels(columns, &partition, wish.measure, 1.0, *origin);
            for mut choice in levels.filter(|own| wish.is_fine || !own.shape.is_fine()) {
                choice.shape.items.clone_from(&wish.items);
                choices.push(choice);
            }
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
    let chances = Measure::all().filter_map(|measure| match measure.prospect(nature) {
        Prospect::Usual => Some((measure, 1.0)),
        Prospect::Unusual => Some((measure, UNUSUAL)),
        Prospect::OnRequest | Prospect::Never => None,
    });
    let (of_series, of_groups): (Vec<_>, Vec<_>) = chances.partition(|(own, _)| own.is_of_series());
    for set in label_sets(columns, bucket, is_ample) {
        let with_bucket =
            bucket.map_or_else(|| set.clone(), |label| Rc::new(columns.split(&set, label)));
        for &(measure, chance) in &of_groups {
            let partition =
                if measure.order() == SeriesOrder::ByHistogram { &set } else { &with_bucket };
            choices.extend(levels(columns, partition, measure, chance, Origin::Default));
        }
    }
    for (measure, chance) in of_series {
        // They serve any labels.
        choices.extend(levels(columns, &whole, measure, 2.0 * chance, Origin::Default));
    }
    choices
}

/// The measure in its fine panes and in its coarse ones, which serve fewer queries.
fn levels(
    columns: &LabelColumns,
    partition: &Rc<Partition>,
    measure: Measure,
    chance: f64,
    origin: Origin,
) -> impl Iterator<Item = Choice> {
    let (labels, partition) = match measure.is_of_series() {
        true => (Vec::new(), Rc::new(columns.partition([]))),
        false => (columns.names_in(partition), partition.clone()),
    };
    let coarse = if measure.is_of_series() { chance } else { chance / 4.0 };
    measure.levels().into_iter().zip([chance, coarse]).map(move |(pane, chance)| {
        let shape = Shape { labels: labels.clone(), items: Vec::new(), measure, pane };
        Choice { shape, partition: partition.clone(), chance, origin }
    })
}

/// One for each label, and some of several labels with few values, less those that another makes idle.
fn label_sets(columns: &LabelColumns, bucket: Option<usize>, is_ample: bool) -> Vec<Rc<Partition>> {
    let values = |label: usize| columns.columns[label].dictionary.size() - 1;
    let series = columns.rows / bucket.map_or(1, values).max(1);
    let mut labels =
        Vec::from_iter((0..columns.names.len()).filter(|&label| Some(label) != bucket));
    labels.sort_by_key(|&label| values(label));
    // The label with the most values tells targets apart, and so determines the others that they
    // have. Of those, the finest that still groups targets is mostly their service.
    let targets = columns.partition(labels.last().copied());
    labels.retain(|&label| values(label) * FEWEST_SERIES_PER_CELL <= series);
    let groups_targets = |&label: &usize| {
        targets.labels.contains(&label)
            && values(label) * FEWEST_TARGETS_PER_VALUE <= targets.cells()
    };
    let service = labels.iter().copied().rfind(groups_targets);
    labels.sort_by_key(|&label| Some(label) != service);

    let whole = columns.partition([]);
    let mut sets = Vec::from_iter(labels.iter().map(|&label| columns.split(&whole, label)));
    let common = |labels: &[usize], per_cell: usize| {
        labels.iter().fold(whole.clone(), |common, &label| {
            let finer = columns.split(&common, label);
            if finer.cells() * per_cell <= series { finer } else { common }
        })
    };
    // The labels that the exporter sets, such as a route and a status, have few cells together.

    let own =
        Vec::from_iter(labels.iter().copied().filter(|label| !targets.labels.contains(label)));
    let with_service = Vec::from_iter(service.into_iter().chain(own.iter().copied()));
    let but_service = Vec::from_iter(labels.iter().copied().filter(|&own| Some(own) != service));
    let commons = [&own, &with_service, &labels, &but_service]
        .map(|labels| common(labels, SERIES_PER_COMMON_CELL));
    let ample = is_ample.then(|| common(&labels, FEWEST_SERIES_PER_CELL));
    let second = sets.len().min(1);
    sets.splice(second..second, commons.into_iter().chain(ample));
    sets.retain(|set| set.cells() * FEWEST_SERIES_PER_CELL <= series);

    let mut kept: Vec<Partition> = Vec::new();
    // Many queries are by service alone, and would pay for every needless cell.
    let services = columns.partition(service).labels;
    let serves = |finer: &Partition, set: &Partition| {
        finer.refines(set)
            && finer.cells() <= set.cells() * if set.labels == services { 1 } else { 2 }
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
