//! Wire formats to validated batches. Imports `store` and below.
#![allow(unused_variables, clippy::todo)]

use std::sync::Arc;
use std::time::Duration;

use crate::store::Store;

#[derive(Clone, Debug, Default)]
pub struct IngestOptions {}

/// A request's body, with its headers as they were sent.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    pub body: &'a [u8],
}

#[derive(Debug, Default)]
pub struct Written {}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The sender should retry the same bytes.
    #[error("unavailable")]
    Unavailable { retry_after: Duration },
}

pub struct Ingester;

impl Ingester {
    pub fn new(store: Arc<Store>, options: IngestOptions) -> Self {
        todo!()
    }
    /// Blocks until the samples are synced and visible.
    pub fn remote_write(&self, payload: Payload<'_>) -> Result<Written, WriteError> {
        todo!()
    }
    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        todo!()
    }
}
