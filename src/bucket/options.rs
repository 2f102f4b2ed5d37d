//! Which bucket to use, and how.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};

use super::BucketError;

#[derive(Clone, Debug)]
pub struct BucketOptions {
    /// For messages, such as `s3://metrics/shard-0`.
    pub url: String,
    /// Rooted at the prefix.
    pub store: Arc<dyn ObjectStore>,
    /// What local copies of uploaded files may take.
    pub cache_bytes: u64,
    /// How long a writer may be silent before another can take over.
    pub lease: Duration,
}

impl BucketOptions {
    pub fn of(url: &str, store: Arc<dyn ObjectStore>) -> Self {
        Self { url: url.into(), store, cache_bytes: 16 << 30, lease: Duration::from_secs(30) }
    }

    /// Sends nothing yet. Credentials come from the environment, as for the cloud's own tools.
    pub fn at(url: &str, s3_endpoint: Option<&str>) -> Result<Self, BucketError> {
        let refuse = |cause: &str| BucketError::Address(cause.into());
        if [url].into_iter().chain(s3_endpoint).any(|url| url.contains(['@', '?'])) {
            return Err(refuse("its URL must hold no credentials"));
        }
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // The HTTP client takes the process's provider, and it is no matter who installs that.
        crate::tls::provider().install_default().ok();
        // A query is waiting, and uploads are tried again anyway.
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        let store = match (scheme, s3_endpoint) {
            ("s3", _) if !name.is_empty() => {
                let mut builder = AmazonS3Builder::from_env().with_bucket_name(name);
                if let Some(endpoint) = s3_endpoint {
                    builder = builder.with_endpoint(endpoint).with_allow_http(true);
                }
                rooted(builder.with_retry(retry).build(), prefix)
            }
            ("gs", None) if !name.is_empty() => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name);
                rooted(builder.with_retry(retry).build(), prefix)
            }
            ("az", None) if !name.is_empty() => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(name);
                rooted(builder.with_retry(retry).build(), prefix)
            }
            ("gs" | "az", Some(_)) => return Err(refuse("only an s3:// URL takes an endpoint")),
            _ => return Err(refuse("expected s3://, gs:// or az://, a bucket and a prefix")),
        };
        Ok(Self::of(url, store.map_err(|cause| refuse(&cause.to_string()))?))
    }
}

impl std::fmt::Display for BucketOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { url, cache_bytes, lease, .. } = self;
        write!(f, "{url:?}, with a cache of {cache_bytes} bytes and a lease of {lease:?}")
    }
}

fn rooted(
    store: object_store::Result<impl ObjectStore>,
    prefix: &str,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    Ok(Arc::new(PrefixStore::new(store?, Path::parse(prefix)?)))
}
