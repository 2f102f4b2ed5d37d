//! Building one metric's segment from raw samples, in bulk.

mod admit;
mod choose;
mod fill;
mod filling;
mod partition;

use super::advisor::Origin;
use super::chunk::FIRST_START;
use super::segment::{Directory, Draft};
use super::shape::{HORIZON, Wish};
use crate::model::{Cancel, Interrupted, METRIC_NAME, Matcher, Millis, TimeRange};
use crate::store::{DiskError, ReadError, Store};

pub(super) use admit::{FEWEST_SAMPLES, Room, faded};
pub(super) use choose::Choice;
pub(super) use fill::{Builder, Built, Input, OfLatest, Scraped};
pub(super) use filling::{Filling, TrackFillings};
pub(super) use partition::{LabelColumns, Partition};

#[derive(Debug, thiserror::Error)]
pub(super) enum BuildError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
    #[error(transparent)]
    Write(#[from] DiskError),
}

/// The segment that is to be built.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub metric: &'a str,
    pub start: Millis,
    pub end: Millis,
    pub lookback: Millis,
    pub wishes: &'a [(Wish, Origin)],
    pub room: Room,
}

/// How far before its start a segment looks.
pub(super) fn reach(lookback: Millis) -> Millis {
    HORIZON.max(lookback)
}

pub(super) fn build(
    store: &Store,
    order: &Order<'_>,
    cancel: &Cancel,
) -> Result<Draft, BuildError> {
    let &Order { metric, start: claimed, end, lookback, wishes, .. } = order;
    let oldest = store.time_range().first.clamp(claimed + Millis(1), end);
    let start = (oldest - Millis(1)).floor(FIRST_START);
    let order = &Order { start, ..*order };
    let matchers = [Matcher::equal(METRIC_NAME, metric)];
    let wishes = wishes.iter().map(|(wish, _)| wish.clone()).collect();
    let (names, universal, sheets) = Default::default();
    let directory = Directory {
        metric: metric.into(),
        claimed,
        start,
        end,
        lookback,
        names,
        universal,
        wishes,
        sheets,
    };

    let samples = store.estimate(&matchers, TimeRange::window(end, end - start)).samples;
    if order.wishes.is_empty() && samples < order.room.fewest_samples() {
        return Ok(Draft::new(directory));
    }
    let reads = store.watch_reads();
    let selection =
        store.select(&matchers, TimeRange::window(end, end - start + reach(lookback)))?;
    let columns = LabelColumns::of(&selection);
    let (names, universal) = (columns.names.clone(), columns.universal());
    let mut draft = Draft::new(Directory { names, universal, ..directory });
    let (choices, values) = choose::choose(&selection, &columns, order)?;
    let chosen = admit::admit(choices, &columns, samples as f64 * values as f64, order);
    Input { selection: &selection, columns: &columns, order, cancel }.fill(chosen, &mut draft)?;
    reads.check()?;
    Ok(draft)
}
