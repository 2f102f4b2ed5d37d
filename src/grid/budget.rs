//! Keeping grids within their share of the disk: the sheets of least worth go.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Grids;
use super::advisor::Origin;
use super::build::{Room, faded};
use super::metric::Metric;
use super::segment::{Contents, Draft, Segment, SheetEntry};
use super::sheet::Unusable;
use crate::model::{Millis, TimeRange};
use crate::store::Store;

/// However little raw data there is, summaries may take this much.
const LEAST_LIMIT: u64 = 16 << 20;
/// A store of at most so many bytes gets every grid that there is spare room for.
const SMALL_STORE: u64 = 32 << 20;
/// Trimming goes this far below the limit, so that it is not needed after every build.
const TRIMMED_SHARE: f64 = 0.95;
/// Below this share of the limit, sheets like those that were trimmed are admitted again.
const RELAXED_SHARE: f64 = 0.7;

/// The worth of the best sheet that was trimmed.
#[derive(Clone, Copy, Default)]
pub(super) struct Floor(f64);

impl Grids {
    /// The bytes that files may take, which leaves the rest to learned panels.
    fn file_limit(&self, store: &Store) -> u64 {
        let limit = LEAST_LIMIT.max((store.bytes() as f64 * self.options.max_share) as u64);
        self.gauges.limit.store(limit, Relaxed);
        self.panels.set_limit(limit / 4);
        // Some is set aside, so that a new panel seldom has files rewritten.
        limit - self.panels.bytes().clamp(limit / 6, limit / 4)
    }

    pub(super) fn room(&self, store: &Store, Floor(floor): Floor) -> Room {
        let limit = self.file_limit(store);
        let free = limit.saturating_sub(self.file_bytes());
        let (is_ample, stored) = (store.bytes() <= SMALL_STORE, store.time_range());
        Room {
            limit,
            free,
            floor,
            is_ample,
            history: stored.last - stored.first,
            now: Millis::now(),
        }
    }

    pub(super) fn keep_within_limit(&self, store: &Store, Floor(floor): &mut Floor) {
        let (limit, used) = (self.file_limit(store) as f64, self.file_bytes() as f64);
        if used < limit * RELAXED_SHARE {
            *floor = 0.0;
        } else if used > limit {
            let (metrics, now) = (self.metrics(), Millis::now());
            let mut sheets = Vec::new();
            for metric in &metrics {
                for_each_segment(metric, |segment, contents| {
                    let share =
                        segment.bytes() as f64 / contents.directory.sheet_bytes().max(1) as f64;
                    let rated = |sheet: &SheetEntry| {
                        (worth(metric, contents, sheet, now), f64::from(sheet.length) * share)
                    };
                    sheets.extend(contents.directory.sheets.iter().map(rated));
                    Ok(())
                });
            }
            sheets.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let mut excess = used - limit * TRIMMED_SHARE;
            let last_to_go = sheets.iter().find(|(_, bytes)| {
                excess -= bytes;
                excess <= 0.0
            });
            *floor = last_to_go.or(sheets.last()).map_or(0.0, |&(worth, _)| worth);
            for metric in &metrics {
                thin(metric, |contents, sheet| worth(metric, contents, sheet, now) > *floor);
            }
        }
    }

    /// Drops the sheets that were built only for wishes that have been forgotten.
    pub(super) fn drop_forgotten(&self, metric: &Metric) {
        thin(metric, |contents, sheet| {
            let origin = metric.state().demand.origin(&sheet.shape, &contents.directory.names);
            sheet.is_default || origin != Origin::Default
        });
    }
}

/// A sheet that has served a query counts as learned.
fn worth(metric: &Metric, contents: &Contents, sheet: &SheetEntry, now: Millis) -> f64 {
    let demand = &metric.state().demand;
    let served = demand.uses(&sheet.shape).map_or(Origin::Default, |_| Origin::Learned);
    let origin = demand.origin(&sheet.shape, &contents.directory.names).max(served);
    faded(sheet.worth * origin.weight(), &sheet.shape, contents.directory.end, now)
}

/// Rewrites the segments that have sheets which are not to be kept.
fn thin(metric: &Metric, keeps: impl Fn(&Contents, &SheetEntry) -> bool) {
    for_each_segment(metric, |segment, contents| {
        let kept =
            Vec::from_iter(contents.directory.sheets.iter().filter(|sheet| keeps(contents, sheet)));
        if kept.len() < contents.directory.sheets.len() {
            let mut draft = Draft::new(contents.directory.clone());
            for sheet in kept {
                draft.push(sheet.clone(), segment.sheet_bytes(contents, sheet)?);
            }
            metric.thin(segment, &draft)?;
        }
        Ok(())
    });
}

/// A segment that fails is rebuilt.
pub(super) fn for_each_segment(
    metric: &Metric,
    mut visit: impl FnMut(&Arc<Segment>, &Contents) -> Result<(), Unusable>,
) {
    let segments = metric.segments(TimeRange::ALL);
    Segment::fetch_directories(&segments);
    for segment in segments {
        if let Err(cause) = segment.contents().and_then(|contents| visit(&segment, &contents)) {
            metric.discard(&segment, &cause);
        }
    }
}
