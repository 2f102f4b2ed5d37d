//! Requests to the object store, as blocking calls that end in time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::runtime::Runtime;

use super::{BucketError, BucketOptions, ObjectId};

/// Queries wait for reads, so those give up sooner.
const READ_PATIENCE: Duration = Duration::from_secs(15);
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const LIST_PATIENCE: Duration = Duration::from_secs(3600);
/// For so long after a fetch has failed, others fail at once instead of each waiting in turn.
const OUTAGE_MEMORY: Duration = Duration::from_secs(1);
/// For one caller. At 30 ms a request, a week of grids comes in a tenth of a second.
const PARALLEL_REQUESTS: usize = 32;

pub struct Bucket {
    pub options: BucketOptions,
    /// Taken only to be shut down.
    runtime: Option<Runtime>,
    outage: Mutex<Option<(Instant, BucketError)>>,
    /// How many handles each object has. One that has any is not deleted.
    pub(super) handles: Mutex<HashMap<ObjectId, usize>>,
    fetched_bytes: Counter,
    uploaded_bytes: Counter,
    requests: Counter,
    failures: Counter,
}

impl Bucket {
    pub fn new(options: BucketOptions) -> Result<Arc<Self>, BucketError> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).thread_name("bucket").enable_all().build();
        Ok(Arc::new(Self {
            options,
            runtime: Some(runtime.map_err(|cause| BucketError::Address(cause.to_string()))?),
            outage: Mutex::default(),
            handles: Mutex::default(),
            fetched_bytes: Counter::default(),
            uploaded_bytes: Counter::default(),
            requests: Counter::default(),
            failures: Counter::default(),
        }))
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        for (name, help, counter) in [
            ("fetched_bytes", "Bytes of blocks and grids that were fetched", &self.fetched_bytes),
            ("uploaded_bytes", "Bytes that were written to the bucket", &self.uploaded_bytes),
            ("requests", "Requests to the bucket", &self.requests),
            ("failed_requests", "Those that failed, retries and all", &self.failures),
        ] {
            registry.register(format!("promgrid_bucket_{name}"), help, counter.clone());
        }
    }

    /// The URL of a path, for messages.
    pub(super) fn name(&self, path: &str) -> String {
        format!("{}/{path}", self.options.url.trim_end_matches('/'))
    }

    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        action: &'static str,
        path: &str,
        patience: Duration,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T, BucketError> {
        let request = request(self.options.store.clone(), path.into());
        // A channel, because the caller's thread may belong to another runtime.
        let (send, done) = std::sync::mpsc::channel();
        if let Some(runtime) = &self.runtime {
            runtime.spawn(
                async move { send.send(tokio::time::timeout(patience, request).await).ok() },
            );
        }
        self.requests.inc();
        let cause = match done.recv() {
            Ok(Ok(Ok(answer))) => return Ok(answer),
            Ok(Ok(Err(object_store::Error::NotFound { .. }))) => {
                return Err(BucketError::Missing(self.name(path)));
            }
            Ok(Ok(Err(cause))) => cause.to_string(),
            _ => format!("no answer in {patience:?}"),
        };
        self.failures.inc();
        Err(BucketError::Request { action, path: self.name(path), cause })
    }

    /// All of what lies at `path`, and its version.
    pub(super) fn get(&self, path: &str) -> Result<(Bytes, UpdateVersion), BucketError> {
        self.call("read", path, WRITE_PATIENCE, |store, path| async move {
            let found = store.get_opts(&path, GetOptions::default()).await?;
            let (e_tag, version) = (found.meta.e_tag.clone(), found.meta.version.clone());
            Ok((found.bytes().await?, UpdateVersion { e_tag, version }))
        })
    }

    pub(super) fn fetch(&self, path: &str, range: Range<u64>) -> Result<Bytes, BucketError> {
        let outage = self.outage.lock().clone();
        if let Some((_, error)) = outage.filter(|(since, _)| since.elapsed() < OUTAGE_MEMORY) {
            return Err(error);
        }
        let length = range.end - range.start;
        let fetch =
            |store: Arc<dyn ObjectStore>, path| async move { store.get_range(&path, range).await };
        match self.call("read", path, READ_PATIENCE, fetch) {
            Ok(bytes) if bytes.len() as u64 == length => {
                self.fetched_bytes.inc_by(length);
                Ok(bytes)
            }
            Ok(_) => Err(BucketError::Damaged(self.name(path))),
            Err(error @ BucketError::Missing(_)) => Err(error),
            Err(error) => Err(self.outage.lock().insert((Instant::now(), error)).1.clone()),
        }
    }

    pub(super) fn put(&self, path: &str, bytes: Bytes, mode: PutMode) -> Result<(), BucketError> {
        let length = bytes.len() as u64;
        self.call("write", path, WRITE_PATIENCE, |store, path| async move {
            store.put_opts(&path, bytes.into(), mode.into()).await
        })?;
        self.uploaded_bytes.inc_by(length);
        Ok(())
    }

    pub(super) fn delete(&self, path: &str) -> Result<(), BucketError> {
        let delete = |store: Arc<dyn ObjectStore>, path| async move { store.delete(&path).await };
        match self.call("delete", path, WRITE_PATIENCE, delete) {
            Err(BucketError::Missing(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// The paths of all that lies under a folder.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<String>, BucketError> {
        self.call("list", folder, LIST_PATIENCE, |store, folder| async move {
            store.list(Some(&folder)).map_ok(|entry| entry.location.to_string()).try_collect().await
        })
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        // The last handle may be dropped by an HTTP task, which must not block.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.options.url)
    }
}

/// Does work that mostly waits for the bucket, for many items at once, until some of it fails.
///
/// The threads are not rayon's: a caller that waited for those would meanwhile run other jobs, with
/// its locks held.
pub fn in_parallel<T: Sync, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let (next, failure) = (AtomicUsize::new(0), Mutex::new(None));
    let take_turns = || {
        while let Some(item) = items.get(next.fetch_add(1, Relaxed)) {
            if let Err(error) = work(item) {
                next.store(items.len(), Relaxed);
                failure.lock().get_or_insert(error);
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 1..items.len().min(PARALLEL_REQUESTS) {
            // With fewer threads it only takes longer.
            std::thread::Builder::new().spawn_scoped(threads, take_turns).ok();
        }
        take_turns();
    });
    failure.into_inner().map_or(Ok(()), Err)
}
