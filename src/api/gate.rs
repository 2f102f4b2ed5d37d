//! What every request passes: origin, credentials and method, then its body, then its handler.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use tokio::task::block_in_place;
use tower::ServiceExt;

use super::app::{App, Call, header_text};
use super::body::Received;
use super::connection::Activity;
use super::error::{ApiError, ErrorKind};
use super::handlers::{query, status};
use super::params::Params;
use super::reply::Reply;
use super::routes::{Access, Handler, Route, UNKNOWN, routes};
use super::security::Identity;
use super::security::origin::{self, Visitor};
use super::{Role, Settings, body, caller};
use crate::engine::{Caller, Lane, WRITE_PATIENCE, contain};
use crate::model::Cancel;

/// A query at the default limit of 256 KiB fits many times over, even if all of it is escaped.
const MAX_FORM_BYTES: usize = 4 << 20;

pub fn router(app: &Arc<App>) -> Router {
    let guarded = |route: Route| {
        let app = app.clone();
        any(move |request| serve(app, route, request))
    };
    let prefix = app.options.route_prefix.as_str();
    let mut router = Router::new().fallback_service(guarded(UNKNOWN));
    for route in routes() {
        router = router.route(&format!("{prefix}{}", route.path), guarded(route));
    }
    if !prefix.is_empty() {
        let to_page = guarded(Route { handler: Handler::Immediate(status::to_page), ..UNKNOWN });
        router = router.route("/", to_page.clone()).route(prefix, to_page);
    }
    // Makes the handlers into services now, instead of at each request.
    Router::new().fallback_service(router.with_state(()).map_request(merge_slashes))
}

/// Clients that are given an address with a slash at its end ask for `//api/v1/query`.
fn merge_slashes(mut request: Request) -> Request {
    let uri = request.uri();
    if uri.path().contains("//") {
        let mut merged = Vec::from(uri.path());
        merged.dedup_by(|a, b| *a == b'/' && *b == b'/');
        merged.extend(uri.query().into_iter().flat_map(|query| ["?", query]).flat_map(str::bytes));
        let mut parts = uri.clone().into_parts();
        parts.path_and_query = merged.try_into().ok().or(parts.path_and_query);
        if let Ok(merged) = Uri::from_parts(parts) {
            *request.uri_mut() = merged;
        }
    }
    request
}

async fn serve(app: Arc<App>, route: Route, request: Request) -> Response {
    let started = Instant::now();
    let settings = app.settings.load_full();
    let (parts, mut body) = request.into_parts();
    let refusal = route.refusal.map(|refuse| (refuse, parts.headers.clone()));
    let (visitor, reply) = match origin::check(&app.options, &settings.security, &parts) {
        Err(refusal) => (Visitor::Own, Err(refusal)),
        // Browsers send no credentials with the request that asks whether they may.
        Ok(visitor @ Visitor::Allowed(_)) if parts.method == Method::OPTIONS => {
            (visitor, Ok(StatusCode::NO_CONTENT.into_response()))
        }
        Ok(visitor) => tokio::select! {
            biased;
            () = app.abort.notified() => {
                (visitor, Err(ErrorKind::Unavailable.because("promgrid is stopping")))
            }
            reply = admit(&app, &settings, route, parts, &mut body) => (visitor, reply),
        },
    };
    body::discard(body);
    let mut response = reply.unwrap_or_else(|error| {
        if error.kind == ErrorKind::Internal {
            tracing::error!(route = route.path, error = ?error.message, "a request failed");
        }
        match refusal {
            Some((refuse, headers)) => refuse(&headers, error),
            None => error.into_response(),
        }
    });
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    visitor.add_headers(headers, settings.tenant_header.name());
    settings.security.add_headers(headers);
    app.metrics.count_request(route.path, response.status(), started.elapsed());
    response
}

async fn admit(
    app: &Arc<App>,
    settings: &Settings,
    route: Route,
    mut parts: Parts,
    body: &mut Body,
) -> Reply {
    if let Handler::Unknown = route.handler {
        // Whoever is known, in any role, learns that the path is wrong.
        return match identify(settings, route.access, &parts).await {
            Err(error) if error.kind != ErrorKind::Forbidden => Err(error),
            _ => Err(no_such_path()),
        };
    }
    let identity = identify(settings, route.access, &parts).await?;
    if !route.methods.contains(&parts.method) {
        return Ok(list_methods(route, &parts.method));
    }
    let is_write = route.access == Access::Needs(Role::Write);
    let (mut params, mut form) = (Params::default(), Received::default());
    let has_form = !matches!(route.handler, Handler::Protobuf(..));
    if has_form {
        form = read_path_and_form(app, &mut params, &mut parts, body).await?;
    }
    params.push_encoded(parts.uri.query().unwrap_or_default().as_bytes())?;
    let mut call = make_call(app, settings, route.access, identity, &mut parts, params)?;
    call.body = match (has_form, is_write) {
        (true, _) => form,
        (false, true) => {
            let limit = call.view()?.ingester().limits().request_bytes;
            app.room_for_writes.receive(body, limit).await?
        }
        (false, false) => app.room_for_forms.receive(body, MAX_FORM_BYTES).await?,
    };
    let _serving = call.serving();
    dispatch(route.handler, call).await
}

/// Checks the credentials and reads the tenants of a request that has no parameters.
pub(super) async fn open(
    app: &Arc<App>,
    access: Access,
    parts: &mut Parts,
) -> Result<Call, ApiError> {
    let settings = app.settings.load_full();
    let identity = identify(&settings, access, parts).await?;
    make_call(app, &settings, access, identity, parts, Params::default())
}

async fn identify(
    settings: &Settings,
    access: Access,
    parts: &Parts,
) -> Result<Identity, ApiError> {
    let Access::Needs(role) = access else { return Ok(Identity::default()) };
    if !settings.security.rate_limit.admits(Instant::now()) {
        // Not Prometheus's 429, at which senders drop their batch.
        let cause = "too many requests: see rate_limit in the web configuration";
        return Err(ErrorKind::Unavailable.because(cause));
    }
    settings.security.credentials.require(role, &parts.headers).await
}

fn make_call(
    app: &Arc<App>,
    settings: &Settings,
    access: Access,
    identity: Identity,
    parts: &mut Parts,
    params: Params,
) -> Result<Call, ApiError> {
    let (headers, activity) = (std::mem::take(&mut parts.headers), parts.extensions.remove());
    let address = activity.as_ref().map(|own: &Arc<Activity>| own.peer.to_string());
    let caller = match access {
        Access::Open => Caller::default(),
        Access::Needs(_) => {
            let address = address.unwrap_or_default();
            caller::read(identity, address, &settings.tenant_header, &headers, &params)?
        }
    };
    if access == Access::Needs(Role::Write) && caller.named_tenants.len() > 1 {
        return Err(ApiError::bad_data("a write can name only one tenant"));
    }
    Call::new(app.clone(), caller, (headers, params), activity)
}

fn no_such_path() -> ApiError {
    ErrorKind::NotFound.because("no such path")
}

fn list_methods(route: Route, asked: &Method) -> Response {
    let methods = Vec::from_iter(route.methods.iter().map(Method::as_str)).join(", ");
    if asked == Method::OPTIONS {
        return (StatusCode::NO_CONTENT, [(ALLOW, methods)]).into_response();
    }
    let refusal = ErrorKind::WrongMethod.because(format_args!("use one of {methods}"));
    ([(ALLOW, methods)], refusal).into_response()
}

/// Gives the room that the form takes, to be held for as long as its parameters.
async fn read_path_and_form(
    app: &App,
    params: &mut Params,
    parts: &mut Parts,
    body: &mut Body,
) -> Result<Received, ApiError> {
    let in_path = RawPathParams::from_request_parts(parts, &()).await;
    for (name, value) in &in_path.map_err(ApiError::bad_data)? {
        params.push(name, value);
    }
    if !matches!(parts.method, Method::POST | Method::PUT) {
        return Ok(Received::default());
    }
    let mut form = app.room_for_forms.receive(body, MAX_FORM_BYTES).await?;
    if !form.bytes.is_empty() {
        // Skipping a body could skip the `end` of a deletion.
        const FORM: &str = "application/x-www-form-urlencoded";
        let media_type = header_text(&parts.headers, CONTENT_TYPE);
        let media_type = media_type.and_then(|value| value.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM)) {
            return Err(ApiError::bad_data(format_args!("a body must be of the type {FORM}")));
        }
        params.push_encoded(&std::mem::take(&mut form.bytes))?;
    }
    Ok(form)
}

async fn dispatch(handler: Handler, call: Call) -> Reply {
    match handler {
        Handler::Immediate(handle) => contain(|| handle(&call)),
        Handler::Chore(handle) => {
            let _place = call.app.chores.acquire().await;
            block_in_place(|| contain(|| handle(&call)))
        }
        Handler::Page(asset) => status::page(asset),
        Handler::Query { is_range } => query::answer(call, is_range).await,
        Handler::Queued(lane, handle) | Handler::Protobuf(lane, handle) => {
            let timeout = match lane {
                Lane::Write | Lane::Status => WRITE_PATIENCE,
                _ => query::timeout(&call)?,
            };
            run(call, lane, timeout, handle).await
        }
        Handler::Unknown => Err(no_such_path()),
    }
}

/// Handles a call in its turn in `lane`, all within `timeout`.
pub(super) async fn run(
    call: Call,
    lane: Lane,
    timeout: Duration,
    handle: fn(&Call, &Cancel) -> Reply,
) -> Reply {
    call.view()?.clone().run(lane, timeout, move |cancel| handle(&call, cancel)).await
}
