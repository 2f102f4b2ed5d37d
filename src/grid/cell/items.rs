//! Cells for labels that have too many values to give each a cell: how many values there are in a
//! pane, and which weigh most. An *item* is one series' values of those labels.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use crate::codec::{Input, Output};
use crate::grid::shape::Panes;
use crate::grid::sheet::{Cell, Unusable};
use crate::kernel::Series;
use crate::model::{Cancel, Interrupted, Millis, Samples, TimeRange};
use crate::sketch::{BadSketch, Hll, HllSize, Sketch, SpaceSaving, Stored};
use crate::store::{ReadError, Selection};

/// What the default confidence leaves.
pub(in crate::grid) const HLL_FAILURE: f64 = 0.01;
/// Within 1%, in at most 128 KiB a pane.
pub(in crate::grid) static HLL_SIZE: LazyLock<HllSize> =
    LazyLock::new(|| HllSize::within(0.01, HLL_FAILURE));
/// Leaves the items that a pane does not list far below the first few dozen of a skewed day.
const HEAVY_ITEMS: u32 = 1024;
/// How far before a pane a counter's last sample is looked for.
pub(in crate::grid) const LOOK_BEHIND: Millis = Millis::minutes(5);
/// Each window is merged afresh, so a query of more steps is quicker from raw samples.
pub(in crate::grid) const MOST_STEPS: usize = 256;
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

/// Each cell's panes, of the items that the labels `names` make. The selection reaches
/// [`LOOK_BEHIND`] the panes, and `cell_of` says which cell each of its series is in.
pub(in crate::grid) fn summarise<E: From<ReadError> + From<Interrupted>>(
    (selection, cell_of): (&Selection, &[u32]),
    (names, weighing): (&[String], Weighing),
    panes: Panes,
    cancel: &Cancel,
) -> Result<Vec<Vec<Pane>>, E> {
    let columns = Vec::from_iter(names.iter().map(|name| selection.column(name)));
    let (mut reader, mut buffer, mut text) = (selection.reader(), Samples::default(), Vec::new());
    let cells = cell_of.iter().max().map_or(0, |&last| last as usize + 1);
    let mut totals = vec![vec![Totals::default(); panes.count]; cells];
    for (row, &cell) in cell_of.iter().enumerate() {
        if row.is_multiple_of(ROWS_PER_CHECK) {
            cancel.check()?;
        }
        text.clear();
        // No UTF-8 holds the separator.
        text.extend(columns.iter().flat_map(|column| column.value(row).bytes().chain([0xff])));
        let samples = reader.read(row, TimeRange::new(panes.origin - LOOK_BEHIND, panes.end()))?;
        weigh(samples, &mut buffer, panes, |pane, weight, count| {
            let totals = &mut totals[cell as usize][pane];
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
    Ok(totals.into_iter().map(|cell| cell.into_iter().map(pane).collect()).collect())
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

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Distinct(sketch) => sketch.heap_bytes(),
            Self::Heavy(sketch) => sketch.heap_bytes(),
        }
    }
}

impl Pane {
    /// Appends it to a cell's body, in which a pane without samples has no place.
    pub fn write(mut self, index: usize, body: &mut Vec<u8>) {
        if self.samples > 0 {
            body.put_unsigned(index as u64);
            body.put_unsigned(self.samples);
            body.put_sized_with(|out| match &mut self.items {
                Some(Items::Distinct(sketch)) => sketch.write(out),
                Some(Items::Heavy(sketch)) => sketch.write(out),
                None => {}
            });
        }
    }

    /// Those of the cell's panes whose indices are `wanted`.
    pub fn read(
        cell: &Cell,
        wanted: Range<usize>,
        weighing: Weighing,
    ) -> Result<Vec<Self>, Unusable> {
        let (mut input, mut panes) = (Input(&cell.body), Vec::new());
        while !input.is_empty() {
            let (index, samples) = (input.number()?, input.unsigned()?);
            let items = match (&mut input.sized()?, weighing) {
                _ if !wanted.contains(&index) => continue,
                ([], _) => None,
                (body, Weighing::Presence) => Some(Items::Distinct(Hll::read(body)?)),
                (body, Weighing::Increase) => Some(Items::Heavy(SpaceSaving::read(body)?)),
            };
            panes.push(Self { items, samples });
        }
        Ok(panes)
    }
}
