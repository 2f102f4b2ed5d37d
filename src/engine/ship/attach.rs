//! Makes a folder the writer of a bucket, and keeps it so.

use std::sync::Arc;
use std::time::Duration;

use super::Catalog;
use crate::bucket::packed::unpack;
use crate::bucket::{Bucket, BucketError, Lease};
use crate::engine::background::Worker;
use crate::grid::Grids;
use crate::store::{DiskError, OpenError, Store};

/// A server that has been replaced says so this often.
const REMINDER: Duration = Duration::from_secs(60);

/// A lease, and the thread that renews it.
pub(in crate::engine) struct KeptLease {
    pub(super) lease: Arc<Lease>,
    pub(super) renewer: Worker,
}

impl KeptLease {
    fn start(lease: Lease, store: &Store) -> Result<Self, DiskError> {
        let lease = Arc::new(lease);
        let kept = lease.clone();
        let renewer = Worker::start("bucket-lease", move |_| renew_if_due(&kept));
        Ok(Self {
            lease,
            renewer: renewer.map_err(DiskError::of("start a thread for", store.folder()))?,
        })
    }
}

/// Says how long to pause.
fn renew_if_due(lease: &Lease) -> Duration {
    match lease.until_renewal().is_zero().then(|| lease.renew()) {
        Some(Err(error @ BucketError::Replaced(_))) => {
            tracing::error!(%error, "export what only this server has, and then empty its folder");
            REMINDER
        }
        Some(Err(error)) => {
            tracing::error!(%error, "cannot renew the bucket's lease; samples stay on local disk");
            lease.retry_pause()
        }
        _ => lease.until_renewal(),
    }
}

/// Opens the store as a bucket's writer. An empty folder first gets what the bucket holds.
pub(in crate::engine) fn attach(
    bucket: &Arc<Bucket>,
    grids: &Grids,
    open: impl Fn() -> Result<Store, OpenError>,
) -> Result<(Store, KeptLease), OpenError> {
    let store = open()?;
    let Some((writer, generation)) = store.tenure() else {
        let lease = Lease::take_over(bucket.clone(), store.time_range().is_empty())?;
        if lease.held()?.catalog.is_some() {
            return recover(store, lease, grids, open);
        }
        store.set_tenure(lease.writer(), lease.generation())?;
        return KeptLease::start(lease, &store).map(|kept| (store, kept)).map_err(Into::into);
    };
    // A folder that has been replaced must know it before it takes a write.
    let lease = Lease::new(bucket.clone(), writer, generation);
    let is_replaced = matches!(lease.renew(), Err(BucketError::Replaced(_)));
    if is_replaced && bucket.options.standby && store.is_shipped() {
        store.stop_upkeep();
        return recover(store, Lease::take_over(bucket.clone(), true)?, grids, open);
    }
    let kept = KeptLease::start(lease, &store)?;
    if let Err(error) = store.mend() {
        tracing::error!(%error, "queries that need some blocks will fail until this mends");
    }
    Ok((store, kept))
}

/// Gives the folder what the bucket holds, in place of its own.
fn recover(
    store: Store,
    lease: Lease,
    grids: &Grids,
    open: impl Fn() -> Result<Store, OpenError>,
) -> Result<(Store, KeptLease), OpenError> {
    // A long WAL takes more than a term.
    let kept = KeptLease::start(lease, &store)?;
    let (bucket, held) = (kept.lease.bucket(), kept.lease.held()?);
    let name = format!("the catalog of {}", bucket.options.url);
    let (id, length) = held.catalog.ok_or_else(|| BucketError::Missing(name.clone()))?;
    let Catalog { contents, metadata } =
        unpack(&bucket.object(id).read(0..length)?).ok_or(BucketError::Damaged(name))?;
    grids.adopt(&contents.grids).map_err(DiskError::of("recover grids into", store.folder()))?;
    store.adopt(&kept.lease, contents.blocks, metadata)?;
    let store = open()?;
    store.mend()?;
    tracing::info!(bytes = store.bytes(), "recovered what the bucket holds");
    Ok((store, kept))
}
