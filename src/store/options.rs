//! What can be set about a store.

use std::sync::Arc;
use std::time::Duration;

use super::{DiskProxy, FURTHEST_AHEAD, HostClock, RetentionRule, SystemClock};
use crate::bucket::Bucket;
use crate::model::Millis;

#[derive(Clone, Debug)]
pub struct StoreOptions {
    /// Samples older than this are refused, and deleted block by block. Ages count back from the
    /// clock, or from the newest sample if that is earlier.
    pub retention_time: Option<Millis>,
    /// They decide on the series that they match, in place of `retention_time`.
    pub retention_rules: Vec<RetentionRule>,
    /// The oldest blocks are deleted while the raw data is larger than this.
    pub retention_bytes: Option<u64>,
    /// Samples that are further ahead of the clock are refused.
    pub furthest_ahead: Millis,
    /// With this many active, the metrics that grew into it get no new series. At 110%, none does.
    pub max_active_series: Option<usize>,
    /// How long a write waits for a flush to make room before it is refused.
    pub patience: Duration,
    /// The memory that recent samples may take before they are flushed, where series are few.
    pub head_bytes: usize,
    /// Whether old days are merged into blocks of weeks, which takes memory for weeks of a series.
    pub merges_weeks: bool,
    /// Where the bytes of uploaded blocks are fetched from.
    pub bucket: Option<Arc<Bucket>>,
    pub clock: Arc<dyn HostClock>,
    /// For tests of crashes and faults.
    pub disk: Option<Arc<dyn DiskProxy>>,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            retention_time: None,
            retention_rules: Vec::new(),
            retention_bytes: None,
            furthest_ahead: FURTHEST_AHEAD,
            max_active_series: None,
            // Senders give up on a request after 30 s.
            patience: Duration::from_secs(20),
            head_bytes: 32 << 20,
            merges_weeks: true,
            bucket: None,
            clock: Arc::new(SystemClock::default()),
            disk: None,
        }
    }
}
