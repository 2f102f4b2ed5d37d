//! A bucket in memory, to which any request can go wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use parking_lot::Mutex;
use promgrid::bucket::{BucketOptions, Timing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Read,
    /// Of anything but a block.
    Upload,
    UploadBlock,
    WriteLease,
    Delete,
    List,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Succeeds,
    Fails,
    /// It takes effect, but its answer is lost.
    GoesUnanswered,
    /// A block is stored with one bit changed.
    Corrupts,
    /// A read or a write never takes effect, and is never answered.
    Hangs,
    /// A read is answered, but its bytes never come.
    Stalls,
}

type Judge = Box<dyn FnMut(Request) -> Fate + Send>;

/// One server's way to a bucket.
#[derive(Clone)]
pub struct Link {
    bucket: Arc<InMemory>,
    judge: Arc<Mutex<Judge>>,
}

impl Link {
    pub fn to_new_bucket() -> Self {
        Self { bucket: Arc::default(), judge: Arc::new(Mutex::new(Box::new(|_| Fate::Succeeds))) }
    }

    /// Another way to the same bucket, with no faults.
    pub fn another(&self) -> Self {
        Self { bucket: self.bucket.clone(), ..Self::to_new_bucket() }
    }

    pub fn judge(&self, judge: impl FnMut(Request) -> Fate + Send + 'static) {
        *self.judge.lock() = Box::new(judge);
    }

    /// The next such request meets this fate, and all others succeed.
    pub fn once(&self, victim: Request, fate: Fate) {
        let mut fate = Some(fate);
        self.judge(move |request| fate.take_if(|_| request == victim).unwrap_or(Fate::Succeeds));
    }

    /// With these, nothing waits long, and the WAL is uploaded only when that is asked for.
    pub fn options(&self, cache_bytes: u64, lease: Duration) -> Option<BucketOptions> {
        Some(BucketOptions {
            cache_bytes,
            lease,
            timing: Timing {
                silence: Duration::from_millis(20),
                write_spacing: Duration::ZERO,
                log_interval: Duration::from_secs(3600),
                last_upload: Duration::from_millis(200),
            },
            ..BucketOptions::of("test://bucket", Arc::new(self.clone()))
        })
    }

    /// The paths and sizes of all but the lease.
    pub fn objects(&self) -> Vec<(String, u64)> {
        self.list("objects")
    }

    pub fn list(&self, folder: &str) -> Vec<(String, u64)> {
        let listing = self.bucket.list(Some(&folder.into()));
        wait(listing.map_ok(|entry| (entry.location.to_string(), entry.size)).try_collect())
    }

    pub fn get(&self, path: &str) -> Vec<u8> {
        wait(async { self.bucket.get(&path.into()).await?.bytes().await }).into()
    }

    pub fn put(&self, path: &str, bytes: Vec<u8>) {
        wait(self.bucket.put(&path.into(), bytes.into()));
    }

    /// A bucket of its own, with all that this one holds at this moment.
    pub fn fork(&self) -> Self {
        Self { bucket: Arc::new(self.bucket.fork()), ..Self::to_new_bucket() }
    }

    /// Lets the next server take over at once, as if it had waited.
    pub fn end_lease(&self) {
        let mut lease = self.lease();
        lease["millis"] = 0.into();
        self.put("lease", lease.to_string().into());
    }

    pub fn lease(&self) -> serde_json::Value {
        serde_json::from_slice(&self.get("lease")).unwrap()
    }

    fn fate(&self, request: Request) -> Result<Fate> {
        Some((self.judge.lock())(request)).filter(|fate| *fate != Fate::Fails).ok_or_else(down)
    }
}

fn wait<T>(request: impl Future<Output = Result<T>>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(request).unwrap()
}

fn down() -> Error {
    Error::Generic { store: "test", source: "the bucket is down".into() }
}

#[async_trait]
impl ObjectStore for Link {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let mut bytes = bytes::Bytes::from(payload).to_vec();
        let request = match path.as_ref() {
            "lease" => Request::WriteLease,
            _ if bytes.starts_with(b"PGRDBLOK") => Request::UploadBlock,
            _ => Request::Upload,
        };
        let fate = self.fate(request)?;
        if fate == Fate::Hangs {
            return std::future::pending().await;
        }
        bytes[0] ^= u8::from(fate == Fate::Corrupts && request == Request::UploadBlock);
        let stored = self.bucket.put_opts(path, bytes.into(), options).await;
        if fate == Fate::GoesUnanswered { Err(down()) } else { stored }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let (fate, found) = (self.fate(Request::Read)?, self.bucket.get_opts(path, options).await?);
        let never = GetResultPayload::Stream(futures_util::stream::pending().boxed());
        match fate {
            Fate::Hangs => std::future::pending().await,
            Fate::Stalls => Ok(GetResult { payload: never, ..found }),
            _ => Ok(found),
        }
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let link = self.clone();
        self.bucket
            .delete_stream(paths.map(move |path| link.fate(Request::Delete).and(path)).boxed())
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let is_down = self.fate(Request::List).is_err();
        self.bucket.list(prefix).map(move |entry| if is_down { Err(down()) } else { entry }).boxed()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("a crash would leave a multipart upload behind")
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.bucket.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.bucket.copy_opts(from, to, options).await
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a faulty link")
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
