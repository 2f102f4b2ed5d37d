//! Wire formats to validated batches. Imports `store` and below.
#![allow(unused_variables, clippy::todo)]

mod options;
mod outcome;

use std::sync::Arc;

pub use options::*;
pub use outcome::*;

use crate::store::Store;

/// A request's body, with its headers as they were sent.
#[derive(Clone, Copy, Debug)]
pub struct Payload<'a> {
    pub content_type: Option<&'a str>,
    pub content_encoding: Option<&'a str>,
    pub body: &'a [u8],
}

pub struct Ingester;

impl Ingester {
    pub fn new(store: Arc<Store>, options: IngestOptions) -> Self {
        Self
    }
    pub fn limits(&self) -> &Limits {
        todo!()
    }
    /// Applies to the requests that start from now on.
    pub fn set_ha(&self, options: HaOptions) {}
    /// Blocks until the samples are synced and visible.
    pub fn remote_write(&self, payload: Payload<'_>) -> Result<Written, WriteError> {
        todo!()
    }
    /// Blocks until the samples are synced and visible.
    pub fn otlp(&self, payload: Payload<'_>) -> OtlpReply {
        todo!()
    }
    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {}
}
