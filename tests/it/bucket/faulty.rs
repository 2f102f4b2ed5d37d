//! A bucket in memory, to which any request can go wrong.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use promgrid::bucket::BucketOptions;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Read,
    Upload,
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
    /// An upload is stored with one bit changed.
    Corrupts,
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

    pub fn options(&self, cache_bytes: u64, lease: Duration) -> Option<BucketOptions> {
        Some(BucketOptions {
            cache_bytes,
            lease,
            ..BucketOptions::of("test://bucket", Arc::new(self.clone()))
        })
    }

    /// The paths and sizes of all but the lease.
    pub fn objects(&self) -> Vec<(String, u64)> {
        let listing = self.bucket.list(Some(&"objects".into()));
        let listing =
            listing.map_ok(|entry| (entry.location.to_string(), entry.size)).try_collect();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(listing).unwrap()
    }

    fn fate(&self, request: Request) -> Result<Fate> {
        Some((self.judge.lock())(request)).filter(|fate| *fate != Fate::Fails).ok_or_else(down)
    }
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
        let request = if path.as_ref() == "lease" { Request::WriteLease } else { Request::Upload };
        let (fate, mut bytes) = (self.fate(request)?, bytes::Bytes::from(payload).to_vec());
        bytes[0] ^= u8::from(fate == Fate::Corrupts && request == Request::Upload);
        let stored = self.bucket.put_opts(path, bytes.into(), options).await;
        if fate == Fate::GoesUnanswered { Err(down()) } else { stored }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.fate(Request::Read)?;
        self.bucket.get_opts(path, options).await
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
