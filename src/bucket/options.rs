//! Which bucket to use, and how.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

use super::BucketError;
use super::client::describe;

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
    /// Whether to wait for a lease that another holds, instead of failing.
    pub standby: bool,
    /// That of an S3 server other than Amazon's.
    pub endpoint: Option<String>,
    pub timing: Timing,
}

/// What only tests change.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a request's first attempt may hear nothing.
    pub silence: Duration,
    /// The least time between two writes to one object.
    pub write_spacing: Duration,
    /// How often the log is brought up to date.
    pub log_interval: Duration,
    /// For how long a stop tries its last upload again.
    pub last_upload: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            // All three attempts end within half a lease.
            silence: Duration::from_millis(2500),
            // Google Cloud Storage refuses more.
            write_spacing: Duration::from_secs(1),
            // A round can hang twice, and a lost disk still costs less than 30 s.
            log_interval: Duration::from_secs(5),
            // Orchestrators kill after half a minute.
            last_upload: Duration::from_secs(20),
        }
    }
}

impl BucketOptions {
    pub fn of(url: &str, store: Arc<dyn ObjectStore>) -> Self {
        Self {
            url: url.into(),
            store,
            cache_bytes: 16 << 30,
            lease: Duration::from_secs(30),
            standby: false,
            endpoint: None,
            timing: Timing::default(),
        }
    }

    /// Sends nothing yet. Credentials come from the environment, or else from the machine's role.
    pub fn at(url: &str, s3_endpoint: Option<&str>) -> Result<Self, BucketError> {
        let refuse = |cause: &str| BucketError::Address(cause.into());
        if [url].into_iter().chain(s3_endpoint).any(|url| url.contains(['@', '?'])) {
            return Err(refuse("its URL must hold no credentials"));
        }
        if s3_endpoint
            .is_some_and(|own| !own.starts_with("http://") && !own.starts_with("https://"))
        {
            return Err(refuse("its endpoint must start with http:// or https://"));
        }
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // The HTTP client takes the process's provider, and it is no matter who installs that.
        crate::tls::provider().install_default().ok();
        // The client times and repeats requests itself, as it knows which may be repeated and when.
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let (timeout, ample) = (ClientConfigKey::Timeout, "1h");
        let store = match (scheme, s3_endpoint) {
            ("s3", _) if !name.is_empty() => {
                let mut builder = AmazonS3Builder::from_env().with_bucket_name(name);
                if let Some(endpoint) = s3_endpoint {
                    // This key goes before the general one, whichever the environment has set.
                    builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
                }
                let builder = builder.with_config(AmazonS3ConfigKey::Client(timeout), ample);
                rooted(builder.with_allow_http(true).with_retry(retry).build(), prefix)
            }
            ("gs", None) if !name.is_empty() => {
                let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name);
                let builder = builder.with_config(GoogleConfigKey::Client(timeout), ample);
                rooted(builder.with_retry(retry).build(), prefix)
            }
            ("az", None) if !name.is_empty() => {
                let builder = MicrosoftAzureBuilder::from_env().with_container_name(name);
                let builder = builder.with_config(AzureConfigKey::Client(timeout), ample);
                rooted(builder.with_retry(retry).build(), prefix)
            }
            ("gs" | "az", Some(_)) => return Err(refuse("only an s3:// URL takes an endpoint")),
            _ => return Err(refuse("expected s3://, gs:// or az://, a bucket and a prefix")),
        };
        let store = store.map_err(|cause| refuse(&describe(&cause)))?;
        Ok(Self { endpoint: s3_endpoint.map(Into::into), ..Self::of(url, store) })
    }
}

impl std::fmt::Display for BucketOptions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { url, endpoint, cache_bytes, lease, standby, .. } = self;
        write!(f, "{url:?}")?;
        endpoint.iter().try_for_each(|endpoint| write!(f, " at {endpoint:?}"))?;
        write!(f, ", with a cache of {cache_bytes} bytes and a lease of {lease:?}")?;
        f.write_str(if *standby { ", as a standby" } else { "" })
    }
}

fn rooted(
    store: object_store::Result<impl ObjectStore>,
    prefix: &str,
) -> object_store::Result<Arc<dyn ObjectStore>> {
    Ok(Arc::new(PrefixStore::new(store?, Path::parse(prefix)?)))
}
