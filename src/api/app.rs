//! What all requests share, and what a handler is given.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use axum::http::{HeaderMap, HeaderName};
use tokio::sync::{Notify, OwnedRwLockReadGuard, RwLock, Semaphore};

use super::body::{Received, Room};
use super::connection::{Activity, Connections, Serving};
use super::error::{ApiError, ErrorKind};
use super::metrics::Metrics;
use super::params::Params;
use super::{Settings, WebOptions};
use crate::engine::{Caller, Engine, View};
use crate::rules::Ruler;

/// Reads the configuration anew, and says why if the old one stays.
pub type Reloader = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

pub struct App {
    pub options: WebOptions,
    pub settings: ArcSwap<Settings>,
    /// Empty while starting or draining. Requests hold it for reading, so whoever has locked it
    /// for writing knows that none is left.
    pub engine: Arc<RwLock<Option<Arc<Engine>>>>,
    /// Ends the requests that are still running.
    pub abort: Notify,
    pub connections: Connections,
    pub reloader: OnceLock<Reloader>,
    /// The places for blocking work that must run without an engine too, and so has no lane.
    pub chores: Semaphore,
    /// Writes and forms have room of their own, so that neither can crowd out the other.
    pub room_for_writes: Room,
    pub room_for_forms: Room,
    pub ruler: Ruler,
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
    activity: Option<Arc<Activity>>,
    is_restricted: bool,
    view: Option<View>,
    _lease: Option<EngineLease>,
}

impl Call {
    pub fn new(
        app: Arc<App>,
        caller: Caller,
        (headers, params): (HeaderMap, Params),
        activity: Option<Arc<Activity>>,
    ) -> Result<Self, ApiError> {
        let is_restricted = caller.is_restricted();
        let _lease = app.engine.clone().try_read_owned().ok();
        let engine = _lease.as_deref().and_then(Option::as_ref);
        let view = engine.map(|engine| engine.view(caller)).transpose()?;
        let body = Received::default();
        Ok(Self { app, headers, params, body, activity, is_restricted, view, _lease })
    }

    /// The engine as the caller may see it.
    pub fn view(&self) -> Result<&View, ApiError> {
        self.view.as_ref().ok_or_else(not_ready)
    }

    /// The whole engine, which is refused to a restricted caller.
    pub fn engine(&self) -> Result<&Engine, ApiError> {
        self.view()?.whole()
    }

    /// As [`engine`](Self::engine), for what is answered while the server starts or stops too.
    pub fn engine_if_ready(&self) -> Result<Option<&Engine>, ApiError> {
        (self.view.is_some() || self.is_restricted).then(|| self.engine()).transpose()
    }

    /// Until the guard is dropped, it is the client that waits for the server.
    pub fn serving(&self) -> Option<Serving> {
        self.activity.as_ref().map(Activity::serve)
    }

    pub fn header(&self, name: HeaderName) -> Option<&str> {
        header_text(&self.headers, name)
    }
}

pub fn not_ready() -> ApiError {
    ErrorKind::Unavailable.because("promgrid is starting or stopping")
}

/// A header's text. One that is not text reads as U+FFFD, so that it is not taken as absent.
pub fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or("\u{fffd}"))
}
