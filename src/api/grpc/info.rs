//! What a server says of itself: Thanos's `Info`, and gRPC's health check.

use prost::Message;

use super::messages::{ExemplarsInfo, HealthRequest, HealthResponse};
use super::messages::{InfoResponse, LabelSet, StoreInfo, TsdbInfo};
use super::{frame, methods, stream};
use crate::api::app::Call;
use crate::api::error::ErrorKind;
use crate::api::reply::Reply;

/// Anyone may ask for health, so its request gets room for a service's name and no more.
pub const HEALTH_REQUEST_BYTES: usize = 1024;

pub fn info(call: &Call) -> Reply {
    call.view()?;
    // The server claims all times. Thanos takes a server that starts later than the others for the
    // newer part of one history, and leaves it out of every window that starts before it does. A
    // new shard would be missing from `increase(m[30d])` for a month. True times would also be
    // late for a backfill, and would tell a tenant of others' data.
    let (min_time, max_time) = (i64::MIN, i64::MAX);
    let labels = LabelSet::from(&call.app.settings.load().external_labels);
    let info = InfoResponse {
        label_sets: Vec::from_iter(Some(labels.clone()).filter(|set| !set.labels.is_empty())),
        component: "query".into(),
        store: Some(StoreInfo {
            min_time,
            max_time,
            supports_sharding: true,
            supports_without_replica_labels: true,
            // The distributed engine sends nothing to a server without one.
            tsdb_infos: vec![TsdbInfo { labels, min_time, max_time }],
        }),
        rules: Some(()),
        metadata: Some(()),
        exemplars: Some(ExemplarsInfo { min_time, max_time }),
        query: Some(()),
    };
    stream::single(call, &info.encode_to_vec())
}

/// Every service is up for as long as the data is open.
pub fn health(call: &Call) -> Reply {
    let HealthRequest { service } = frame::request(call)?;
    let is_named = |path: &str| path.split('/').nth(1) == Some(&service);
    if !service.is_empty() && !methods().any(|method| is_named(method.path)) {
        return Err(ErrorKind::NotFound.because("promgrid has no such service"));
    }
    let health =
        if call.view().is_ok() { HealthResponse::SERVING } else { HealthResponse::NOT_SERVING };
    stream::single(call, &health.encode_to_vec())
}
