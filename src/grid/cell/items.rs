//! Cells for labels that have too many values to give each a cell: how many values there are in a
//! pane, and which weigh most. An *item* is one series' values of those labels.

use std::sync::LazyLock;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::Series;
use crate::model::{Cancel, Interrupted, Millis, Samples, TimeRange};
use crate::sketch::{BadSketch, Hll, HllSize, Sketch, SpaceSaving, Stored};
use crate::store::{ReadError, Selection};

/// What the default confidence leaves.
pub(in crate::grid) const HLL_FAILURE: f64 = 0.01;
/// Within 2%, in 16 KiB a pane.
pub(in crate::grid) static HLL_SIZE: LazyLock<HllSize> =
    LazyLock::new(|| HllSize::within(0.02, HLL_FAILURE));
/// Leaves the items that a pane does not list far below the first few dozen of a skewed day.
const HEAVY_ITEMS: u32 = 1024;
/// How far before a pane a counter's last sample is looked for.
pub(in crate::grid) const LOOK_BEHIND: Millis = Millis::minutes(5);
const ROWS_PER_CHECK: usize = 1024;

pub type Item = Vec<Box<str>>;

/// What counts of an item.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::grid) enum Weighing {
    Presence,
    /// How much its counters rose.
    Increase,
}

pub(in crate::grid) enum Items {
    Distinct(Hll),
    /// An item weighs no less than its counters rose by, up to samples in the pane.
    Heavy(SpaceSaving<Item>),
}

/// A pane's summary, unless no weight can be put on what it holds, and its number of samples.
pub(in crate::grid) struct Pane {
    pub items: Option<Items>,
    pub samples: u64,
}

/// One pane while it is filled: by each item's hash, one of its rows and its weight.
#[derive(Clone, Default)]
struct Totals {
    items: HashMap<u128, (usize, f64)>,
    samples: u64,
    is_weightless: bool,
}

/// Summarises the selection, which reaches [`LOOK_BEHIND`] the panes, by the labels `names`.
pub(in crate::grid) fn summarise<E: From<ReadError> + From<Interrupted>>(
    selection: &Selection,
    names: &[String],
    weighing: Weighing,
    panes: Panes,
    cancel: &Cancel,
) -> Result<Vec<Pane>, E> {
    let columns = Vec::from_iter(names.iter().map(|name| selection.column(name)));
    let (mut reader, mut buffer, mut text) = (selection.reader(), Samples::default(), Vec::new());
    let mut totals = vec![Totals::default(); panes.count];
    for row in 0..selection.len() {
        if row.is_multiple_of(ROWS_PER_CHECK) {
            cancel.check()?;
        }
        text.clear();
        // No UTF-8 holds the separator.
        text.extend(columns.iter().flat_map(|column| column.value(row).bytes().chain([0xff])));
        let samples = reader.read(row, TimeRange::new(panes.origin - LOOK_BEHIND, panes.end()))?;
        weigh(samples, &mut buffer, panes, |pane, weight, count| {
            let totals = &mut totals[pane];
            totals.items.entry(xxh3_128(&text)).or_insert((row, 0.0)).1 += weight.unwrap_or(0.0);
            totals.is_weightless |= weight.is_none();
            totals.samples += count as u64;
        });
    }
    let item = |row| columns.iter().map(|column| column.value(row).into()).collect();
    let pane = |Totals { items, samples, is_weightless }| {
        let items = match weighing {
            Weighing::Presence => Hll::new(*HLL_SIZE).ok().map(|mut distinct| {
                items.keys().for_each(|&hash| distinct.add(hash as u64));
                Items::Distinct(distinct)
            }),
            Weighing::Increase if is_weightless => None,
            Weighing::Increase => Some(Items::Heavy(SpaceSaving::of_totals(
                HEAVY_ITEMS,
                items.into_values().collect(),
                item,
            ))),
        };
        Pane { items, samples }
    };
    Ok(totals.into_iter().map(pane).collect())
}

/// Gives `add` each pane in which the series has samples, its weight there, and their number.
fn weigh(
    samples: &Samples,
    buffer: &mut Samples,
    panes: Panes,
    mut add: impl FnMut(usize, Option<f64>, usize),
) {
    let histograms = samples.histograms.iter().filter(|sample| !sample.value.is_stale());
    histograms
        .filter(|own| own.time > panes.origin)
        .for_each(|own| add(panes.index(own.time), None, 1));
    let Series { times, values, .. } = Series::from(samples).without_stale_markers(buffer);
    let mut from = times.partition_point(|&time| time <= panes.origin);
    while let Some(&time) = times.get(from) {
        let pane = panes.index(time);
        let to = from + times[from..].partition_point(|&time| time <= panes.boundary(pane + 1));
        // A sample whose predecessor is out of sight rose by no more than its own value.
        let before = |index: usize| index.checked_sub(1).map_or(0.0, |before| values[before]);
        let rise = |index| {
            Some(values[index] - before(index)).filter(|rise| *rise >= 0.0).unwrap_or(values[index])
        };
        let is_plain =
            values[from.saturating_sub(1)..to].iter().all(|value| (0.0..1e100).contains(value));
        add(pane, is_plain.then(|| (from..to).map(rise).sum()), to - from);
        from = to;
    }
}

impl Items {
    pub fn merge(&mut self, other: &Self) -> Result<(), BadSketch> {
        match (self, other) {
            (Self::Distinct(own), Self::Distinct(other)) => own.merge(other),
            (Self::Heavy(own), Self::Heavy(other)) => own.merge(other),
            _ => Err(BadSketch::Impossible("kind")),
        }
    }
}

impl Pane {
    pub fn into_cell(mut self) -> Cell {
        let mut body = Vec::new();
        match &mut self.items {
            Some(Items::Distinct(sketch)) => sketch.write(&mut body),
            Some(Items::Heavy(sketch)) => sketch.write(&mut body),
            None => {}
        }
        Cell { samples: self.samples, body: body.into() }
    }

    pub fn of_cell(cell: &Cell, weighing: Weighing) -> Result<Self, Unusable> {
        let items = match (&mut &cell.body[..], weighing) {
            ([], _) => None,
            (body, Weighing::Presence) => Some(Items::Distinct(Hll::read(body)?)),
            (body, Weighing::Increase) => Some(Items::Heavy(SpaceSaving::read(body)?)),
        };
        Ok(Self { items, samples: cell.samples })
    }
}
