//! Keeps a bucket in step with the folder, and the folder's copies within the cache's size.
//!
//! A round uploads the blocks and grids of one moment, commits a catalog of them, and deletes what
//! no longer counts. Only then may local bytes go. Writes never wait for any of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

use super::background::Worker;
use crate::bucket::{Bucket, BucketError, Lease, Object};
use crate::grid::{Grids, ShippedGrids};
use crate::model::Cancel;
use crate::store::{DiskError, OpenError, ShippedBlocks, ShippedMetadata, Store};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Finding that nothing has changed takes at most a hundredth of a core, however long the history.
const PAUSE_PER_LISTING: u32 = 100;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Two renewals in a row can fail before the lease ends.
const RENEWALS_PER_TERM: u32 = 4;

/// All that a server with an empty folder needs. The lease has its format's version.
#[derive(Serialize, Deserialize)]
struct Catalog {
    contents: Contents,
    metadata: ShippedMetadata,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Contents {
    blocks: ShippedBlocks,
    grids: ShippedGrids,
}

/// Opens the store as a bucket's writer. An empty folder first gets what the bucket holds.
pub(super) fn attach(
    bucket: &Arc<Bucket>,
    grids: &Grids,
    open: impl Fn() -> Result<Store, OpenError>,
) -> Result<(Store, Lease), OpenError> {
    let store = open()?;
    if let Some((writer, generation)) = store.tenure() {
        if let Err(error) = store.mend() {
            tracing::error!(%error, "queries that need some blocks will fail until this mends");
        }
        return Ok((store, Lease::new(bucket.clone(), writer, generation)));
    }
    let (lease, catalog) = Lease::take_over(bucket.clone(), store.time_range().is_empty())?;
    let Some(catalog) = catalog else {
        store.set_tenure(lease.writer(), lease.generation())?;
        return Ok((store, lease));
    };
    let json = zstd::decode_all(&catalog[..]).ok();
    let Catalog { contents, metadata } =
        json.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(|| {
            BucketError::Damaged(format!("the catalog of {}", bucket.options.url))
        })?;
    grids.adopt(&contents.grids).map_err(DiskError::of("recover grids into", store.folder()))?;
    store.adopt(&lease, contents.blocks, metadata)?;
    let store = open()?;
    store.mend()?;
    tracing::info!(bytes = store.bytes(), "recovered the blocks that the bucket holds");
    Ok((store, lease))
}

pub(super) struct Shipper {
    /// First, so that they end before the rest is dropped.
    workers: Mutex<Vec<Worker>>,
    shared: Arc<Shared>,
}

struct Shared {
    bucket: Arc<Bucket>,
    lease: Lease,
    store: Arc<Store>,
    grids: Arc<Grids>,
    /// What the bucket's catalog is known to list, and that catalog. Held for a whole round.
    committed: Mutex<Option<(Contents, Object)>>,
    lease_held: Gauge,
    unshipped_bytes: Gauge,
    cache_bytes: Gauge,
}

impl Shipper {
    pub fn start(
        bucket: Arc<Bucket>,
        lease: Lease,
        store: Arc<Store>,
        grids: Arc<Grids>,
    ) -> std::io::Result<Self> {
        let (committed, lease_held, unshipped_bytes, cache_bytes) = Default::default();
        let shared = Shared {
            bucket,
            lease,
            store,
            grids,
            committed,
            lease_held,
            unshipped_bytes,
            cache_bytes,
        };
        let shared = Arc::new(shared);
        let (renewing, shipping) = (shared.clone(), shared.clone());
        let workers = vec![
            Worker::start("bucket-lease", move |_| renewing.renew())?,
            Worker::start("bucket-ship", move |stop| shipping.work(stop))?,
        ];
        Ok(Self { workers: workers.into(), shared })
    }

    /// Does a round now, and waits for it.
    pub fn ship(&self) -> Result<(), OpenError> {
        if !self.shared.lease.is_held() {
            self.shared.lease.renew()?;
        }
        self.shared.ship(&Cancel::default())?;
        self.shared.evict();
        Ok(())
    }

    /// Uploads what is left, and lets another server take over at once.
    pub fn finish(&self) -> Result<(), OpenError> {
        self.workers.lock().truncate(1);
        let shipped = self.ship();
        self.workers.lock().clear();
        shipped.and_then(|()| Ok(self.shared.lease.release()?))
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        let Shared { bucket, lease_held, unshipped_bytes, cache_bytes, .. } = &*self.shared;
        bucket.register_metrics(registry);
        for (name, help, gauge) in [
            ("lease_held", "1 while this server may write to the bucket", lease_held),
            ("unshipped_bytes", "Blocks that the bucket does not have yet", unshipped_bytes),
            ("cache_bytes", "Local copies of what the bucket has", cache_bytes),
        ] {
            registry.register(format!("promgrid_bucket_{name}"), help, gauge.clone());
        }
    }
}

impl Shared {
    /// Says how long to pause, as does the next.
    fn renew(&self) -> Duration {
        if let Err(error) = self.lease.renew() {
            tracing::error!(%error, "cannot renew the bucket's lease; samples stay on local disk");
        }
        self.lease_held.set(self.lease.is_held().into());
        self.unshipped_bytes.set(self.store.unshipped_bytes() as i64);
        self.bucket.options.lease / RENEWALS_PER_TERM
    }

    fn work(&self, stop: &Cancel) -> Duration {
        let shipped = if self.lease.is_held() { self.ship(stop) } else { Ok(()) };
        let listing = Instant::now();
        self.evict();
        match shipped {
            Ok(()) => {
                SHORTEST_PAUSE.max(listing.elapsed().min(SHORTEST_PAUSE / 2) * PAUSE_PER_LISTING)
            }
            Err(error) => {
                tracing::error!(%error, "uploading failed, and will be tried again");
                PAUSE_AFTER_FAILURE
            }
        }
    }

    fn ship(&self, stop: &Cancel) -> Result<(), OpenError> {
        let Self { lease, store, grids, .. } = self;
        let (mut committed, go_on) = (self.committed.lock(), || stop.check().is_ok());
        store.mend()?;
        let (shipment, segments) = store.shipment(|| grids.segments());
        let Some(blocks) = shipment.upload(lease, go_on)? else { return Ok(()) };
        let grids =
            grids.upload(segments, lease, |times| shipment.is_complete_for(times), go_on)?;
        let contents = Contents { blocks, grids };
        if !go_on() {
            return Ok(());
        }
        if committed.as_ref().is_none_or(|(known, _)| *known != contents) {
            // If this fails it is not known which catalog counts, and nothing may be deleted.
            *committed = None;
            let catalog = self.commit(&contents)?;
            store.note_shipped(&contents.blocks)?;
            *committed = Some((contents.clone(), catalog));
        }
        drop(shipment);
        self.unshipped_bytes.set(store.unshipped_bytes() as i64);
        let listed = HashSet::from_iter(contents.blocks.objects().chain(contents.grids.objects()));
        Ok(lease.sweep(&listed)?)
    }

    fn commit(&self, contents: &Contents) -> Result<Object, OpenError> {
        let catalog =
            Catalog { contents: contents.clone(), metadata: self.store.shipped_metadata() };
        let bytes = compressed(&catalog).map_err(DiskError::of("list", self.store.folder()))?;
        let generation = self.store.tenure().map_or(0, |(_, generation)| generation) + 1;
        self.store.set_tenure(self.lease.writer(), generation)?;
        Ok(self.lease.commit(generation, &bytes)?)
    }

    /// Empties the copies that were used longest ago, until the rest fit.
    fn evict(&self) {
        let mut cached = self.store.cached();
        cached.extend(self.grids.cached());
        cached.retain(|copy| copy.bytes > 0);
        cached.sort_by_key(|copy| copy.last_use);
        let mut total = cached.iter().map(|copy| copy.bytes).sum::<u64>();
        // Another writer may delete what this one has uploaded.
        for copy in cached.into_iter().take_while(|_| self.lease.is_held()) {
            if total <= self.bucket.options.cache_bytes {
                break;
            }
            match (copy.evict)() {
                Ok(()) => total -= copy.bytes,
                Err(error) => tracing::warn!(%error, "cannot free a copy of what the bucket has"),
            }
        }
        self.cache_bytes.set(total as i64);
    }
}

fn compressed(catalog: &Catalog) -> std::io::Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 0)?;
    encoder.include_checksum(true)?;
    serde_json::to_writer(std::io::BufWriter::new(&mut encoder), catalog)?;
    encoder.finish()
}
