//! Which of the grids that could be built are: the bytes go to whatever saves the most reading for
//! each.

use std::cmp::Reverse;

use super::Order;
use super::choose::{Choice, NATIVE_BUCKETS};
use super::partition::LabelColumns;
use crate::grid::advisor::Origin;
use crate::grid::chunk::{LONG_CHUNK, SHORT_CHUNK};
use crate::grid::kind::{Extent, Keying};
use crate::grid::shape::{FINEST_PANE, Shape};
use crate::model::{BUCKET_LABEL, Millis};

/// However much room there is, a segment of fewer samples is not worth its file.
pub(in crate::grid) const FEWEST_SAMPLES: u64 = 500;
/// Merging so many cells takes no time that anyone notices.
const FEW_CELLS: usize = 32;
/// A sheet of this worth seldom has to go.
const SAFE_WORTH: f64 = 20.0;
/// A pane is seldom a query's step until the store holds so many of them.
const FEWEST_STEPS: i64 = 24;
/// All cells of a grid are open while it is built, at up to 40 bytes for each pane.
const MOST_OPEN_PANES: usize = 8 << 20;
const OPEN_PANES_PER_SERIES: usize = 256;

/// What the budget has room for.
#[derive(Clone, Copy, Debug)]
pub(in crate::grid) struct Room {
    pub limit: u64,
    pub default_limit: u64,
    pub free: u64,
    /// The worth of the best sheet that had to go, which a new one must beat.
    pub floor: f64,
    /// The same, of those that were pinned, declared or learned.
    pub wanted_floor: f64,
    /// Whether there is so little data that even poor grids cost next to nothing.
    pub is_ample: bool,
    /// From the store's first sample to its last.
    pub history: Millis,
    pub now: Millis,
}

impl Room {
    /// A segment of fewer samples is not worth its file.
    pub fn fewest_samples(&self) -> u64 {
        if self.is_ample { FEWEST_SAMPLES } else { 16_000 }
    }
}

/// A sheet's worth at the time `now`. Old data is looked at in longer ranges, with longer steps.
pub(in crate::grid) fn faded(worth: f64, shape: &Shape, end: Millis, now: Millis) -> f64 {
    let days = ((now - end).0 as f64 / Millis::days(1).0 as f64).max(0.0);
    // Of sheets that are otherwise alike the oldest goes, and not all of them at once.
    let worth = worth / (1.0 + days * 1e-9);
    if shape.is_fine() { worth / (1.0 + days.min(30.0)) } else { worth }
}

/// The best choices that the budget has room for, by their estimated bytes.
pub(super) fn admit(
    mut choices: Vec<Choice>,
    columns: &LabelColumns,
    samples: f64,
    order: &Order<'_>,
) -> Vec<Choice> {
    let Room { limit, default_limit, free, floor, wanted_floor, is_ample, history, now } =
        order.room;
    // A segment that will be built again as part of a long one is mostly read at short steps.
    let (length, lives) = (order.end - order.start, samples / columns.rows.max(1) as f64);
    let is_brief = length <= SHORT_CHUNK
        && now - order.end < LONG_CHUNK
        && 4.0 * lives >= (length.0 / FINEST_PANE.0) as f64;
    for Choice { shape, chance, origin, .. } in choices.iter_mut().filter(|_| is_brief) {
        *chance *= match shape.measure.keying() {
            Keying::Series(_) if *origin == Origin::Default => {
                (history.0 as f64 / (shape.pane * FEWEST_STEPS).0 as f64).min(1.0)
            }
            _ if is_coarse_by_labels(shape) => 0.5,
            _ => 1.0,
        };
    }
    let mut rated = Vec::from_iter(choices.into_iter().map(|choice| {
        let bytes = estimated_bytes(&choice, columns, samples, order);
        let worth = choice.worth(samples, bytes, order) * choice.origin.weight();
        Rated { worth: faded(worth, &choice.shape, order.end, now), bytes, choice }
    }));
    drop_needless(&mut rated, floor, is_brief);
    rated.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let most_open =
        (columns.rows * OPEN_PANES_PER_SERIES).clamp(MOST_OPEN_PANES / 16, MOST_OPEN_PANES);
    let (mut spent, mut open) = (0.0, 0);
    let admitted = rated.into_iter().filter(|Rated { worth, bytes, choice }| {
        let has_panes = order.start.ceil(choice.shape.pane) + choice.shape.pane <= order.end;
        // Raw samples are about a byte each on disk, and eight once they are read.
        let beats_raw = choice.origin == Origin::Pinned || *bytes <= 8.0 * samples;
        let (limit, least) = if choice.origin == Origin::Default {
            (default_limit, floor)
        } else {
            (limit, wanted_floor)
        };
        let may_evict = *worth >= 1.0 && *worth > least && spent + bytes <= limit as f64;
        let is_spare = is_ample && floor == 0.0 && spent + bytes <= free as f64 / 2.0;
        let panes = choice.partition.cells() * choice.shape.panes(order.start, order.end).count;
        let fits_memory = match choice.origin {
            Origin::Default => open + panes <= most_open,
            Origin::Learned | Origin::Declared => panes <= MOST_OPEN_PANES,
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

fn is_coarse_by_labels(shape: &Shape) -> bool {
    !shape.is_fine() && matches!(shape.measure.keying(), Keying::Groups(_))
}

/// Drops the default grids that a finer one answers for nearly as quickly, where that one is well
/// worth the bytes that it takes beyond theirs. It takes over their chance.
fn drop_needless(rated: &mut Vec<Rated>, floor: f64, is_brief: bool) {
    let serves = |finer: &Choice, Choice { shape, partition, origin, .. }: &Choice| {
        *origin == Origin::Default
            && finer.shape.measure == shape.measure
            && (finer.shape.pane == shape.pane || is_brief && is_coarse_by_labels(shape))
            && finer.partition.refines(partition)
            && finer.partition.cells() <= FEW_CELLS.max(4 * partition.cells())
    };
    rated
        .sort_by_key(|Rated { choice, .. }| (Reverse(choice.partition.cells()), choice.shape.pane));
    let is_safe = |index: usize| {
        let Rated { worth, bytes, choice } = &rated[index];
        let served = rated[index + 1..].iter().filter(|coarse| serves(choice, &coarse.choice));
        let spared = served.map(|coarse| coarse.bytes).sum::<f64>();
        worth * bytes >= SAFE_WORTH.max(2.0 * floor) * (bytes - spared)
    };
    let are_safe = Vec::from_iter((0..rated.len()).map(is_safe));
    let mut kept: Vec<(Rated, bool)> = Vec::new();
    for (coarse, is_safe) in rated.drain(..).zip(are_safe) {
        let mut safe = kept.iter_mut().rev().filter(|(_, is_safe)| *is_safe);
        match safe.find(|(finer, _)| serves(&finer.choice, &coarse.choice)) {
            Some((finer, _)) => {
                finer.worth *= 1.0 + coarse.choice.chance / finer.choice.chance;
                finer.choice.chance += coarse.choice.chance;
            }
            None => kept.push((coarse, is_safe)),
        }
    }
    rated.extend(kept.into_iter().map(|(rated, _)| rated));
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
    let series = columns.rows as f64;
    let buckets = columns
        .index(BUCKET_LABEL)
        .map_or(NATIVE_BUCKETS, |label| columns.columns[label].dictionary.size());
    let (live_series, buckets) = (series.min(samples / scrapes * 4.0), buckets as f64);
    let is_fine = shape.is_fine();
    shape.measure.bytes(Extent { cells, panes, series, samples, live_series, buckets, is_fine })
}
