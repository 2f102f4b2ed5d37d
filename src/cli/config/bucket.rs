//! The configuration's section `bucket`.

use std::time::Duration;

use serde::Deserialize;

use crate::bucket::BucketOptions;
use crate::cli::units::{ByteSize, positive_duration};

/// A shorter lease would not outlast one request that hangs.
const SHORTEST_LEASE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(try_from = "Keys")]
pub struct BucketSection(pub BucketOptions);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    url: String,
    endpoint: Option<String>,
    cache_size: Option<String>,
    lease: Option<String>,
    standby: Option<bool>,
}

impl TryFrom<Keys> for BucketSection {
    type Error = String;

    fn try_from(keys: Keys) -> Result<Self, String> {
        let options = BucketOptions::at(&keys.url, keys.endpoint.as_deref());
        let mut options = options.map_err(|error| error.to_string())?;
        if let Some(size) = keys.cache_size {
            options.cache_bytes =
                size.parse::<ByteSize>().map_err(|cause| format!("cache_size: {cause}"))?.0;
        }
        if let Some(lease) = keys.lease {
            let lease = positive_duration(&lease).map_err(|cause| format!("lease: {cause}"))?;
            options.lease = lease.max(SHORTEST_LEASE);
        }
        options.standby = keys.standby.unwrap_or_default();
        Ok(Self(options))
    }
}
