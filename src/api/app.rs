//! What all requests share, and what a handler is given.

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::http::{HeaderMap, HeaderName};
use tokio::sync::{Notify, OwnedRwLockReadGuard, RwLock};

use super::body::{Received, Room};
use super::error::{ApiError, ErrorKind};
use super::lanes::Lanes;
use super::metrics::Metrics;
use super::params::Params;
use super::{Settings, WebOptions};
use crate::engine::Engine;

pub struct App {
    pub options: WebOptions,
    pub settings: ArcSwap<Settings>,
    /// Empty while starting or draining. Requests hold it for reading, so whoever has locked it
    /// for writing knows that none is left.
    pub engine: Arc<RwLock<Option<Arc<Engine>>>>,
    /// Ends the requests that are still running.
    pub abort: Notify,
    pub lanes: Lanes,
    /// Writes and forms have room of their own, so that neither can crowd out the other.
    pub room_for_writes: Room,
    pub room_for_forms: Room,
    pub metrics: Metrics,
    pub started: jiff::Timestamp,
}

type EngineLease = OwnedRwLockReadGuard<Option<Arc<Engine>>>;

/// One request that has passed the gate.
pub struct Call {
    pub app: Arc<App>,
    pub headers: HeaderMap,
    pub params: Params,
    pub body: Received,
    engine: Option<EngineLease>,
}

impl Call {
    pub fn new(app: Arc<App>, headers: HeaderMap) -> Self {
        let engine = app.engine.clone().try_read_owned().ok();
        Self { app, headers, params: Params::default(), body: Received::default(), engine }
    }

    pub fn engine(&self) -> Result<&Engine, ApiError> {
        let engine = self.engine.as_deref().and_then(Option::as_deref);
        engine.ok_or_else(|| ErrorKind::Unavailable.because("promgrid is starting or stopping"))
    }

    /// A header's text. One that is not text reads as U+FFFD, so that it is not taken as absent.
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap_or("\u{fffd}"))
    }
}
