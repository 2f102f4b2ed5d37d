//! Keeps a bucket in step with the folder, and the folder's copies within the cache's size.
//!
//! One thread uploads the blocks and grids of a moment, commits a catalog of them, and deletes what
//! no longer counts. Only then may local bytes go. Another uploads what the WAL has gained, which
//! covers all since that catalog. Writes never wait for any of it.

mod attach;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::{Deserialize, Serialize};

pub(super) use attach::attach;

use self::attach::KeptLease;
use super::background::Worker;
use crate::bucket::packed::pack;
use crate::bucket::{Amendment, Bucket, BucketError, Lease, LogWriter};
use crate::grid::{Grids, ShippedGrids};
use crate::model::{Cancel, Millis};
use crate::store::{CommitError, DiskError, OpenError, ShippedBlocks, ShippedMetadata, Store};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Finding that nothing has changed takes at most a hundredth of a core, however long the history.
const PAUSE_PER_LISTING: u32 = 100;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// Under a heavy load a WAL file comes and goes between two uploads, while its blocks may lag.
const PINS_PER_UPLOAD: u32 = 10;
/// How many times a stop tries its last upload, if each fails at once.
const LAST_ATTEMPTS: u32 = 20;

/// With the WAL, all that a server with an empty folder needs. The lease has its format's version.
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

/// Why a stop was not clean. All that was acknowledged is on local disk all the same.
#[derive(Debug, thiserror::Error)]
pub enum CloseError {
    #[error(transparent)]
    Store(#[from] CommitError),
    #[error("the newest samples may be on local disk alone: {0}")]
    Upload(OpenError),
}

pub(super) struct Shipper {
    /// First, so that they end before the rest is dropped.
    block_shipper: Mutex<Option<Worker>>,
    /// They go on while a stop uploads its blocks, which may take longer than it is given.
    wal_shipper_and_renewer: Mutex<Vec<Worker>>,
    shared: Arc<Shared>,
}

struct Shared {
    bucket: Arc<Bucket>,
    lease: Arc<Lease>,
    store: Arc<Store>,
    grids: Arc<Grids>,
    /// What the bucket's catalog is known to list. Held for a whole round, as is the next.
    committed: Mutex<Option<Contents>>,
    wal: Mutex<WalProgress>,
    /// Held from the choice of a generation to its commit.
    committing: Mutex<()>,
    gauges: Gauges,
}

struct WalProgress {
    writer: LogWriter,
    /// Whether the bucket has had a catalog to go on from.
    has_begun: bool,
    /// The version of the side files that this run has committed.
    side_files: Option<Option<u64>>,
}

#[derive(Default)]
struct Gauges {
    lease_held: Gauge,
    shipped_at: Gauge,
    unshipped_bytes: Gauge,
    cache_bytes: Gauge,
}

impl Shipper {
    pub fn start(
        bucket: Arc<Bucket>,
        KeptLease { lease, renewer }: KeptLease,
        store: Arc<Store>,
        grids: Arc<Grids>,
    ) -> std::io::Result<Self> {
        let (committed, committing, gauges) = Default::default();
        let wal = WalProgress {
            writer: LogWriter::new(store.wal_end()),
            has_begun: false,
            side_files: None,
        }
        .into();
        let shared =
            Arc::new(Shared { bucket, lease, store, grids, committed, wal, committing, gauges });
        shared.measure();
        let (for_blocks, for_wal, mut due) = (shared.clone(), shared.clone(), Instant::now());
        let blocks = Worker::start("bucket-blocks", move |stop| {
            if Instant::now() >= due || for_blocks.store.unshipped_bytes() > 0 {
                let Some(pause) = for_blocks.tend_blocks(stop) else { return PAUSE_AFTER_FAILURE };
                due = Instant::now() + pause;
            }
            SHORTEST_PAUSE
        })?;
        let mut due = Instant::now();
        let wal = Worker::start("bucket-wal", move |_| for_wal.tend_wal(&mut due))?;
        Ok(Self {
            block_shipper: Some(blocks).into(),
            wal_shipper_and_renewer: vec![wal, renewer].into(),
            shared,
        })
    }

    /// Fails once another server has taken over.
    pub fn check_writer(&self) -> Result<(), BucketError> {
        self.shared.bucket.check_writer()
    }

    /// Brings the bucket up to this moment, and waits for that.
    pub fn ship(&self) -> Result<(), OpenError> {
        self.shared.ship_all()?;
        self.shared.sweep()?;
        self.shared.evict();
        Ok(())
    }

    /// Uploads what is left, and lets another server take over at once.
    pub fn finish(&self) -> Result<(), CloseError> {
        let Shared { bucket, lease, .. } = &*self.shared;
        let patience = bucket.options.timing.last_upload;
        bucket.retry_until(Instant::now() + patience);
        *self.block_shipper.lock() = None;
        let shipped = loop {
            match self.shared.ship_all() {
                Err(error) if bucket.may_retry() && bucket.check_writer().is_ok() => {
                    tracing::warn!(%error, "the last upload failed, and will be tried again");
                    std::thread::sleep(patience / LAST_ATTEMPTS);
                }
                shipped => break shipped,
            }
        };
        let workers = std::mem::take(&mut *self.wal_shipper_and_renewer.lock());
        workers.iter().for_each(Worker::cancel);
        drop(workers);
        shipped.map_err(CloseError::Upload)?;
        if let Err(error) = self.shared.sweep() {
            tracing::warn!(%error, "spent objects stay until the next start");
        }
        self.shared.evict();
        if let Err(error) = lease.release() {
            tracing::warn!(%error, "a successor has to wait for the lease to end");
        }
        Ok(())
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.shared.bucket.register_metrics(registry);
        let Gauges { lease_held, shipped_at, unshipped_bytes, cache_bytes } = &self.shared.gauges;
        for (name, help, gauge) in [
            ("lease_held", "1 while this server may write to the bucket", lease_held),
            ("shipped_timestamp_seconds", "Up to when the bucket has the WAL", shipped_at),
            ("unshipped_bytes", "Blocks that the bucket does not have yet", unshipped_bytes),
            ("cache_bytes", "Local copies of what the bucket has", cache_bytes),
        ] {
            registry.register(format!("promgrid_bucket_{name}"), help, gauge.clone());
        }
    }
}

impl Shared {
    /// Says for how long it need not look again, unless it has failed.
    fn tend_blocks(&self, stop: &Cancel) -> Option<Duration> {
        let ship = || self.ship_blocks(stop).and_then(|()| Ok(self.sweep()?));
        let shipped = if self.lease.is_held() { ship() } else { Ok(()) };
        let listing = Instant::now();
        self.evict();
        self.measure();
        if let Err(error) = &shipped {
            tracing::error!(%error, "uploading failed, and will be tried again");
        }
        shipped.ok().map(|()| listing.elapsed().min(SHORTEST_PAUSE / 2) * PAUSE_PER_LISTING)
    }

    /// Uploads the WAL if that is `due`, and says how long to pause.
    fn tend_wal(&self, due: &mut Instant) -> Duration {
        let (now, interval) = (Instant::now(), self.bucket.options.timing.log_interval);
        let is_due = now >= *due;
        let tend = || if is_due { self.ship_wal() } else { self.pin_wal() };
        if let Some(Err(error)) = self.lease.is_held().then(tend) {
            tracing::error!(%error, "uploading the WAL failed, and will be tried again");
        }
        if is_due {
            *due = now + interval;
            self.measure();
        }
        due.saturating_duration_since(Instant::now()).min(interval / PINS_PER_UPLOAD)
    }

    fn pin_wal(&self) -> Result<(), OpenError> {
        let mut progress = self.wal.lock();
        if progress.has_begun {
            progress.writer.pin(self.store.wal_files()?);
        }
        Ok(())
    }

    fn measure(&self) {
        self.gauges.lease_held.set(self.lease.is_held().into());
        self.gauges.unshipped_bytes.set(self.store.unshipped_bytes() as i64);
    }

    fn ship_all(&self) -> Result<(), OpenError> {
        if !self.lease.is_held() {
            self.lease.renew()?;
        }
        self.ship_blocks(&Cancel::default())?;
        self.ship_wal()
    }

    fn ship_blocks(&self, stop: &Cancel) -> Result<(), OpenError> {
        let Self { lease, store, grids, .. } = self;
        let (mut committed, go_on) = (self.committed.lock(), || stop.check().is_ok());
        store.mend()?;
        let (shipment, segments) = store.shipment(|| grids.segments());
        let Some(blocks) = shipment.upload(lease, go_on)? else { return Ok(()) };
        let grids =
            grids.upload(segments, lease, |times| shipment.is_complete_for(times), go_on)?;
        let contents = Contents { blocks, grids };
        if !go_on() || committed.as_ref() == Some(&contents) {
            return Ok(());
        }
        let catalog = Catalog { contents, metadata: store.shipped_metadata() };
        let bytes = pack(&catalog).map_err(DiskError::of("list", store.folder()))?;
        // If this fails it is not known which catalog counts, and nothing may be deleted.
        *committed = None;
        let uploaded = lease.upload(&bytes)?;
        self.commit(&Amendment::Catalog {
            object: (uploaded.id(), bytes.len() as u64),
            first_file: catalog.contents.blocks.first_wal(),
        })?;
        store.note_shipped(&catalog.contents.blocks)?;
        *committed = Some(catalog.contents);
        Ok(())
    }

    fn ship_wal(&self) -> Result<(), OpenError> {
        let Self { lease, store, .. } = self;
        let (mut progress, now) = (self.wal.lock(), Millis::now());
        let held = lease.held()?;
        // A WAL is of no use without the blocks before it.
        progress.has_begun = held.catalog.is_some();
        if !progress.has_begun {
            return Ok(());
        }
        let growth = progress.writer.upload(lease, &held.log, store.wal_files()?)?;
        let version = store.side_files_version()?;
        let has_changed = progress.side_files != Some(version)
            && (version.is_some() || held.side_files.is_some());
        let mut uploaded = None;
        if has_changed {
            let bytes = store.packed_side_files()?;
            uploaded = Some((lease.upload(&bytes)?, bytes.len() as u64));
        }
        if has_changed || !growth.is_empty() {
            let side_files = uploaded.as_ref().map(|(object, length)| (object.id(), *length));
            self.commit(&Amendment::Log { growth: &growth, side_files })?;
            progress.side_files = Some(version);
        }
        self.gauges.shipped_at.set(now.0 / 1000);
        Ok(())
    }

    fn commit(&self, amendment: &Amendment<'_>) -> Result<(), OpenError> {
        let _turn = self.committing.lock();
        let generation = self.store.tenure().map_or(1, |(_, last)| last.saturating_add(1));
        self.store.set_tenure(self.lease.writer(), generation)?;
        Ok(self.lease.commit(generation, amendment)?)
    }

    fn sweep(&self) -> Result<(), BucketError> {
        let committed = self.committed.lock();
        let Some(Contents { blocks, grids }) = &*committed else { return Ok(()) };
        self.lease.sweep(&HashSet::from_iter(blocks.objects().chain(grids.objects())))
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
        self.gauges.cache_bytes.set(total as i64);
    }
}
