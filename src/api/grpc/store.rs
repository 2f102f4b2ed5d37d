//! `Store.Series`: raw samples in chunks, from which Thanos's ordinary mode computes its answers.

use std::collections::HashSet;

use prost::encoding::message;
use xxhash_rust::xxh64::Xxh64;

use super::frame;
use super::messages::store::{AggrChunk, Chunk, SeriesRequest, SeriesResponse, ShardInfo};
use super::stream::{Stream, push_labels};
use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::handlers::read::{Found, matchers};
use crate::api::reply::{Reply, Rows};
use crate::engine::{Lane, RAW_ONLY};
use crate::model::{Cancel, ExternalLabels, Labels, Millis, TimeRange};
use crate::tsdb::chunk::Encoded;

/// Each adds an operator to a query.
const MOST_REPLICA_LABELS: usize = 32;

/// The server's labels by Thanos's rules, for a client that merges replicas by `replica_labels`.
pub fn external_labels(call: &Call, replica_labels: &[String]) -> Result<ExternalLabels, ApiError> {
    if replica_labels.len() > MOST_REPLICA_LABELS || replica_labels.iter().any(String::is_empty) {
        return Err(ApiError::bad_data(format_args!(
            "a request may name {MOST_REPLICA_LABELS} replica labels, and no name may be empty"
        )));
    }
    let labels = call.app.settings.load().external_labels.clone();
    Ok(ExternalLabels::overriding(labels).hiding(replica_labels))
}

/// Thanos's limits are numbers, with 0 for none.
pub fn limit(asked: i64) -> Option<usize> {
    usize::try_from(asked).ok().filter(|&limit| limit > 0)
}

pub fn series(call: &Call, cancel: &Cancel) -> Reply {
    let request: SeriesRequest = frame::request(call)?;
    if request.matchers.is_empty() {
        return Err(ApiError::bad_data("the request has no matchers"));
    }
    let external = external_labels(call, &request.without_replica_labels)?;
    let range = TimeRange::new(Millis(request.start), Millis(request.end));
    let selector = matchers(&request.matchers, cancel)?;
    let mut found = Found::by(call.view()?, &selector, range, &external)?;
    if let Some(shard) = request.shard_info.filter(|shard| shard.total > 0) {
        found.retain(is_in(&shard));
    }
    // Prometheus's hint for a lookup, which needs no samples.
    let function = request.query_hints.and_then(|hints| hints.function);
    let has_chunks = !request.skip_chunks && function.is_none_or(|own| own.name != "series");
    if let Some(limit) = limit(request.limit) {
        found.keep_first(limit, has_chunks, cancel)?;
    }
    if has_chunks {
        found.fetch()?;
    }
    let warning = found.lacks_samples.then(|| RAW_ONLY.into());
    let mut stream = Stream::new(call, Chunked { found, has_chunks }, 1);
    if warning.is_some() {
        stream.put_before(&SeriesResponse { warning, ..SeriesResponse::default() })?;
    }
    stream.in_batches(request.batch_size).send(call, Lane::Heavy)
}

/// Every store behind one Thanos must hash alike, so that a group's series meet in one shard.
fn is_in(shard: &ShardInfo) -> impl Fn(&Labels) -> bool {
    let listed = HashSet::<&str>::from_iter(shard.labels.iter().map(String::as_str));
    move |labels| {
        let mut hash = Xxh64::new(0);
        for (name, value) in labels.iter().filter(|(name, _)| listed.contains(name) == shard.by) {
            for part in [name.as_bytes(), &[0xff], value.as_bytes(), &[0xff]] {
                hash.update(part);
            }
        }
        hash.digest() % shard.total as u64 == shard.index as u64
    }
}

struct Chunked {
    found: Found,
    has_chunks: bool,
}

impl Rows for Chunked {
    fn count(&self) -> usize {
        self.found.count()
    }

    fn size(&self, row: usize) -> usize {
        self.found.label_bytes(row) + if self.has_chunks { self.found.sample_bytes() } else { 0 }
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let chunks = if self.has_chunks { self.found.chunks(row)? } else { Vec::new() };
        if self.has_chunks && chunks.is_empty() {
            return Ok(());
        }
        push_labels(self.found.labels(row).iter(), out);
        for Encoded { first, last, encoding, data } in chunks {
            let raw = Chunk { encoding: i32::from(encoding) - 1, data };
            message::encode(2, &AggrChunk { first: first.0, last: last.0, raw }, out);
        }
        Ok(())
    }
}
