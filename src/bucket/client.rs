//! Requests to the object store, as blocking calls that end in time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{Error, GetOptions, ObjectStore, PutMode, UpdateVersion};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::runtime::Runtime;

use super::{BucketError, BucketOptions, NO_BUCKET, ObjectId};

/// The second waits twice as long as the first, and the third three times.
pub(super) const ATTEMPTS: u32 = 3;
/// In bytes a second. An upload shows no progress, so its size says how long it may take.
const SLOWEST_UPLOAD: f64 = 512.0 * 1024.0;
/// The most that S3 takes in one request.
const DELETIONS_AT_ONCE: usize = 1000;
/// Listing or deleting a thousand objects may take this many times as long as reading one.
const BATCH_SLOWNESS: u32 = 10;
/// For so long after a fetch has failed, others fail at once instead of each waiting in turn.
const OUTAGE_MEMORY: Duration = Duration::from_secs(1);
/// That of S3 and Google, and that of Azure. The status is 404, as for a missing object.
const NO_BUCKET_CODES: [&str; 2] = ["NoSuchBucket", "ContainerNotFound"];
const READ: &str = "read";

pub struct Bucket {
    pub options: BucketOptions,
    /// Taken only to be shut down.
    runtime: Option<Runtime>,
    outage: Mutex<Option<(Instant, BucketError)>>,
    deadline: Mutex<Option<Instant>>,
    pub(super) is_replaced: AtomicBool,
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
            deadline: Mutex::default(),
            is_replaced: AtomicBool::new(false),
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
    pub fn name(&self, path: &str) -> String {
        format!("{}/{path}", self.options.url.trim_end_matches('/'))
    }

    /// Fails once this server has seen another take its place.
    pub fn check_writer(&self) -> Result<(), BucketError> {
        if self.is_replaced.load(Relaxed) {
            return Err(BucketError::Replaced(self.options.url.clone()));
        }
        Ok(())
    }

    /// From `deadline` on, a request that fails is not sent again.
    pub fn retry_until(&self, deadline: Instant) {
        *self.deadline.lock() = Some(deadline);
    }

    pub fn may_retry(&self) -> bool {
        self.deadline.lock().is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Sends a request until it succeeds or its `attempts` are spent. It is told the number of each.
    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        action: &'static str,
        path: &str,
        attempts: RangeInclusive<u32>,
        request: impl Fn(Arc<dyn ObjectStore>, Path, u32) -> F,
    ) -> Result<T, BucketError> {
        let mut attempt = *attempts.start();
        let cause = loop {
            let request = request(self.options.store.clone(), path.into(), attempt);
            // A channel, because the caller's thread may belong to another runtime.
            let (send, done) = std::sync::mpsc::channel();
            if let Some(runtime) = &self.runtime {
                runtime.spawn(async move { send.send(request.await).ok() });
            }
            self.requests.inc();
            let error = match done.recv().unwrap_or_else(|_| Err(failure("it was given up".into())))
            {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let cause = describe(&error);
            match error {
                _ if NO_BUCKET_CODES.iter().any(|code| cause.contains(code)) => {
                    break NO_BUCKET.into();
                }
                Error::NotFound { .. } => return Err(BucketError::Missing(self.name(path))),
                Error::Generic { .. } if attempt < *attempts.end() && self.may_retry() => {}
                _ => break cause,
            }
            attempt += 1;
            let spacing = self.options.timing.write_spacing;
            std::thread::sleep(if action == READ { spacing / 10 } else { spacing });
        };
        self.failures.inc();
        Err(BucketError::Request { action, path: self.name(path), cause })
    }

    /// A read may take any time, so long as bytes keep coming.
    fn read(
        &self,
        path: &str,
        range: Option<Range<u64>>,
    ) -> Result<(Bytes, UpdateVersion), BucketError> {
        self.call(READ, path, 1..=ATTEMPTS, |store, path, attempt| {
            let patience = self.options.timing.silence * attempt;
            let options = GetOptions { range: range.clone().map(Into::into), ..Default::default() };
            async move {
                let found = within(patience, store.get_opts(&path, options)).await?;
                let (e_tag, version) = (found.meta.e_tag.clone(), found.meta.version.clone());
                let pieces = gather(patience, found.into_stream()).await?;
                Ok((pieces.concat().into(), UpdateVersion { e_tag, version }))
            }
        })
    }

    /// All of what lies at `path`.
    pub fn get(&self, path: &str) -> Result<Bytes, BucketError> {
        self.get_versioned(path).map(|(bytes, _)| bytes)
    }

    pub(super) fn get_versioned(&self, path: &str) -> Result<(Bytes, UpdateVersion), BucketError> {
        self.read(path, None)
    }

    pub(super) fn fetch(&self, path: &str, range: Range<u64>) -> Result<Bytes, BucketError> {
        let outage = self.outage.lock().clone();
        if let Some((_, error)) = outage.filter(|(since, _)| since.elapsed() < OUTAGE_MEMORY) {
            return Err(error);
        }
        let length = range.end - range.start;
        match self.read(path, Some(range)) {
            Ok((bytes, _)) if bytes.len() as u64 == length => {
                self.fetched_bytes.inc_by(length);
                Ok(bytes)
            }
            Ok(_) => Err(BucketError::Damaged(self.name(path))),
            Err(error @ BucketError::Missing(_)) => Err(error),
            Err(error) => Err(self.outage.lock().insert((Instant::now(), error)).1.clone()),
        }
    }

    /// An attempt that was given up may still arrive, so a path must never be given other bytes.
    pub fn put(&self, path: &str, bytes: Bytes) -> Result<(), BucketError> {
        self.write(path, bytes, PutMode::Overwrite, 1..=ATTEMPTS)
    }

    /// Writes unless the path has changed since it had this version, or none. It is sent only
    /// once, because a second request would fail if the first had been applied.
    pub(super) fn swap(
        &self,
        path: &str,
        version: Option<UpdateVersion>,
        bytes: Bytes,
        attempt: u32,
    ) -> Result<(), BucketError> {
        let mode = version.map_or(PutMode::Create, PutMode::Update);
        self.write(path, bytes, mode, attempt..=attempt)
    }

    fn write(
        &self,
        path: &str,
        bytes: Bytes,
        mode: PutMode,
        attempts: RangeInclusive<u32>,
    ) -> Result<(), BucketError> {
        let sending = Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_UPLOAD);
        self.call("write", path, attempts, |store, path, attempt| {
            let patience = (self.options.timing.silence + sending) * attempt;
            let (payload, options) = (bytes.clone().into(), mode.clone().into());
            async move { within(patience, store.put_opts(&path, payload, options)).await }
        })?;
        self.uploaded_bytes.inc_by(bytes.len() as u64);
        Ok(())
    }

    /// It is no error if some are gone already.
    pub fn delete(&self, paths: &[String]) -> Result<(), BucketError> {
        paths.chunks(DELETIONS_AT_ONCE).try_for_each(|paths| {
            self.call("delete", &paths[0], 1..=ATTEMPTS, |store, _, _| {
                let paths = Vec::from_iter(paths.iter().map(|path| Ok(path.as_str().into())));
                let deleted = store.delete_stream(stream::iter(paths).boxed());
                let deleted = deleted.filter(|outcome| {
                    std::future::ready(!matches!(outcome, Err(Error::NotFound { .. })))
                });
                gather(self.options.timing.silence * BATCH_SLOWNESS, deleted.boxed())
            })
            .map(drop)
        })
    }

    /// The path and size of all that lies under a folder.
    pub fn list(&self, folder: &str) -> Result<Vec<(String, u64)>, BucketError> {
        self.call("list", folder, 1..=ATTEMPTS, |store, folder, _| {
            let entries = store.list(Some(&folder)).map_ok(|own| (own.location.into(), own.size));
            gather(self.options.timing.silence * BATCH_SLOWNESS, entries.boxed())
        })
    }
}

fn failure(cause: String) -> Error {
    Error::Generic { store: "bucket", source: cause.into() }
}

async fn within<T>(
    patience: Duration,
    answer: impl Future<Output = object_store::Result<T>>,
) -> object_store::Result<T> {
    let answer = tokio::time::timeout(patience, answer).await;
    answer.unwrap_or_else(|_| Err(failure(format!("no answer in {patience:.1?}"))))
}

/// All of a stream, with this `patience` for each item.
async fn gather<T>(
    patience: Duration,
    mut items: BoxStream<'static, object_store::Result<T>>,
) -> object_store::Result<Vec<T>> {
    let mut all = Vec::new();
    while let Some(item) = within(patience, items.try_next()).await? {
        all.push(item);
    }
    Ok(all)
}

/// An error with its first cause, which the HTTP client leaves out of its own message.
pub(super) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let first = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let (text, first) = (error.to_string(), first.to_string());
    if text.contains(&first) { text } else { format!("{text}: {first}") }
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
