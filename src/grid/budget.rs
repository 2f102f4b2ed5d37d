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
const LEAST_LIMIT: u64 = 1 << 20;
/// And the pinned, declared and learned ones this much.
const LEAST_WANTED_LIMIT: u64 = 16 << 20;
/// Recorded grids come first, up to this share. Their files hold a quarter more until they are
/// rewritten.
const RECORDED_SHARE: f64 = 0.8;
/// A store of at most so many bytes gets every grid that there is spare room for.
const SMALL_STORE: u64 = 32 << 20;
/// Trimming goes this far below the limit, so that it is not needed after every build.
const TRIMMED_SHARE: f64 = 0.95;
/// Below this share of the limit, sheets like those that were trimmed are admitted again.
const RELAXED_SHARE: f64 = 0.7;

/// The worth of the best sheet that was trimmed: of the wanted ones, and of the default ones.
#[derive(Clone, Copy, Default)]
pub(super) struct Floor([f64; 2]);

impl Grids {
    /// What all grids may take, and what the default ones may.
    pub(super) fn limits(&self, store: &Store) -> [u64; 2] {
        let share = (store.bytes() as f64 * self.options.max_share) as u64;
        let limits = [LEAST_WANTED_LIMIT, LEAST_LIMIT].map(|least| least.max(share));
        self.gauges.limit.store(limits[0], Relaxed);
        limits
    }

    /// What recorded grids leave of each of the [`limits`](Self::limits).
    fn file_limits(&self, store: &Store) -> [u64; 2] {
        let [limit, default_limit] = self.limits(store);
        let left = limit.saturating_sub(self.recordings.bytes());
        [left, default_limit.min(left)]
    }

    pub(super) fn recording_limit(&self, store: &Store) -> u64 {
        let [limit, _] = self.limits(store);
        let pinned = self.gauges.pinned_bytes.load(Relaxed);
        (limit.saturating_sub(pinned) as f64 * RECORDED_SHARE) as u64
    }

    pub(super) fn room(&self, store: &Store, Floor([wanted_floor, floor]): Floor) -> Room {
        let [limit, default_limit] = self.file_limits(store);
        let wanted = self.gauges.wanted_bytes.load(Relaxed);
        let free = (default_limit + wanted).min(limit).saturating_sub(self.file_bytes());
        let (is_ample, stored) = (store.bytes() <= SMALL_STORE, store.time_range());
        Room {
            limit,
            default_limit,
            free,
            floor,
            wanted_floor,
            is_ample,
            history: stored.last - stored.first,
            now: Millis::now(),
        }
    }

    pub(super) fn keep_within_limit(&self, store: &Store, Floor(floor): &mut Floor) {
        let [limit, default_limit] = self.file_limits(store).map(|limit| limit as f64);
        // Wanted sheets may fill what lies between the two limits.
        let wanted = self.gauges.wanted_bytes.load(Relaxed) as f64;
        let (used, allowed) = (self.file_bytes() as f64, (default_limit + wanted).min(limit));
        if used < allowed * RELAXED_SHARE {
            *floor = [0.0; 2];
        } else if used > allowed {
            let (metrics, now) = (self.metrics(), Millis::now());
            let mut sheets = Vec::new();
            for metric in &metrics {
                for_each_segment(metric, |segment, contents| {
                    let share =
                        segment.bytes() as f64 / contents.directory.sheet_bytes().max(1) as f64;
                    let rated = |sheet: &SheetEntry| {
                        (rank(metric, contents, sheet, now), f64::from(sheet.length) * share)
                    };
                    sheets.extend(contents.directory.sheets.iter().map(rated));
                    Ok(())
                });
            }
            sheets.sort_unstable_by(|a, b| b.0.1.total_cmp(&a.0.1));
            sheets.sort_by_key(|((origin, _), _)| *origin == Origin::Default);
            // For wanted sheets and for default ones, the worth of the best that has to go.
            let (mut floors, mut kept, [mut wanted, mut pinned]) = ([None; 2], 0.0, [0.0; 2]);
            for &((origin, worth), bytes) in &sheets {
                let class = usize::from(origin == Origin::Default);
                if kept + bytes > [limit, limit.min(default_limit + wanted)][class] * TRIMMED_SHARE
                {
                    floors[class].get_or_insert(worth);
                } else if floors[class].is_none() {
                    kept += bytes;
                    wanted += if origin == Origin::Default { 0.0 } else { bytes };
                    pinned += if origin == Origin::Pinned { bytes } else { 0.0 };
                }
            }
            self.gauges.wanted_bytes.store(wanted.ceil() as u64, Relaxed);
            self.gauges.pinned_bytes.store(pinned as u64, Relaxed);
            *floor = [0, 1].map(|class| floors[class].unwrap_or(floor[class]));
            for metric in &metrics {
                thin(metric, |contents, sheet| {
                    let (origin, worth) = rank(metric, contents, sheet, now);
                    let floor = floors[usize::from(origin == Origin::Default)];
                    let stays = floor.is_none_or(|floor| worth > floor);
                    if !stays && origin != Origin::Default {
                        let grid = format!("{}{}", metric.name, sheet.shape);
                        tracing::info!(
                            grid,
                            ?origin,
                            limit,
                            "evicted part of a grid to keep the budget"
                        );
                    }
                    stays
                });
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

/// A sheet's origin and worth. One that has served a query counts as learned.
fn rank(metric: &Metric, contents: &Contents, sheet: &SheetEntry, now: Millis) -> (Origin, f64) {
    let demand = &metric.state().demand;
    let served = demand.uses(&sheet.shape).map_or(Origin::Default, |_| Origin::Learned);
    let origin = demand.origin(&sheet.shape, &contents.directory.names).max(served);
    (origin, faded(sheet.worth * origin.weight(), &sheet.shape, contents.directory.end, now))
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
