//! The grids' part in being kept in a bucket. Each segment is one object.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::metric::Metric;
use super::segment::Segment;
use super::shelf::{FileName, Shelf};
use super::{Grids, build};
use crate::bucket::{BucketError, Cached, Lease, ObjectId, in_parallel};
use crate::model::{Millis, TimeRange};
use crate::store::DiskError;

/// The segments of one moment.
pub struct Segments(Vec<(Arc<Metric>, Arc<Segment>)>);

/// The segments that a bucket holds, by metric: each one's start, end, object and length.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ShippedGrids(BTreeMap<String, Vec<(Millis, Millis, ObjectId, u64)>>);

impl ShippedGrids {
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.0.values().flatten().map(|&(_, _, object, _)| object)
    }

    /// Gives each a file that is all hole, and a voucher.
    pub(super) fn shelve(&self, shelf: &Shelf) -> Result<(), DiskError> {
        for (metric, listed) in &self.0 {
            let folder = Arc::from(shelf.folder(metric));
            let vouchers = listed.iter().map(|&(start, end, object, length)| {
                let file = FileName::new(start, Some(object));
                shelf.write(&file.within(&folder), [], length)?;
                Ok(Segment::open(&folder, file, end, shelf)?.voucher(shelf))
            });
            shelf.vouchers.set(metric, vouchers.collect::<Result<_, DiskError>>()?);
        }
        shelf.vouchers.save().map(drop)
    }
}

impl Grids {
    pub fn segments(&self) -> Segments {
        self.load_metrics();
        let of_metric = |metric: Arc<Metric>| {
            metric
                .segments(TimeRange::ALL)
                .into_iter()
                .map(move |segment| (metric.clone(), segment))
        };
        Segments(self.metrics().into_iter().flat_map(of_metric).collect())
    }

    /// Uploads the segments that the bucket lacks, for as long as it should `go_on`. Only those
    /// count that saw no sample but the blocks', or a recovered grid would know more than its data.
    pub fn upload(
        &self,
        Segments(mut segments): Segments,
        lease: &Lease,
        blocks_hold: impl Fn(TimeRange) -> bool,
        go_on: impl Fn() -> bool + Sync,
    ) -> Result<ShippedGrids, BucketError> {
        let reach = build::reach(self.options.lookback);
        segments.retain(|(_, own)| blocks_hold(TimeRange::new(own.start - reach, own.end)));
        let shipped = Mutex::new(ShippedGrids::default());
        let note = |metric: &Metric, segment: &Segment, object| {
            let listed = (segment.start, segment.end, object, segment.length);
            shipped.lock().0.entry(metric.name.to_string()).or_default().push(listed);
        };
        segments.retain(|(metric, segment)| {
            segment.mirror.as_ref().inspect(|own| note(metric, segment, own.object.id())).is_none()
        });
        in_parallel(&segments, |(metric, segment)| {
            // One that cannot be read has just been replaced, or is found when it is next used.
            if let Some(Ok(bytes)) = go_on().then(|| std::fs::read(segment.path())) {
                let object = lease.upload(&bytes)?;
                if metric.note_upload(segment, object.clone()) {
                    note(metric, segment, object.id());
                }
            }
            Ok(())
        })?;
        let mut shipped = shipped.into_inner();
        shipped.0.values_mut().for_each(|listed| listed.sort_by_key(|(start, ..)| *start));
        Ok(shipped)
    }

    /// Makes a bucket's grids the folder's when the store is next opened, with that bucket's blocks.
    pub fn adopt(&self, shipped: &ShippedGrids) -> io::Result<()> {
        if self.options.folder.exists() {
            std::fs::remove_dir_all(&self.options.folder)?;
        }
        *self.adopted.lock() = Some(shipped.clone());
        Ok(())
    }

    /// The segments that the bucket has too.
    pub fn cached(&self) -> Vec<Cached<'static>> {
        let cached = |(metric, segment): (Arc<Metric>, Arc<Segment>)| {
            let (last_use, bytes) =
                segment.mirror.as_ref().map(|own| (own.last_use(), own.resident()))?;
            let evict = move || metric.evict(&segment).map_err(io::Error::other);
            Some(Cached { last_use, bytes, evict: Box::new(evict) })
        };
        self.segments().0.into_iter().filter_map(cached).collect()
    }
}
