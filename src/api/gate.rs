//! What every request passes: origin, credentials and method, then its body, then its handler.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::header::{ALLOW, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;

use super::app::{App, Call};
use super::connection::Activity;
use super::error::{ApiError, ErrorKind};
use super::handlers::{query, status};
use super::lanes::{Lane, WRITE_PATIENCE, contain};
use super::reply::Reply;
use super::routes::{Access, Handler, Route, UNKNOWN, routes};
use super::security::origin::{self, Visitor};
use super::{Role, Settings, body};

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
    router.with_state(())
}

async fn serve(app: Arc<App>, route: Route, request: Request) -> Response {
    let started = Instant::now();
    let settings = app.settings.load_full();
    let (parts, mut body) = request.into_parts();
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
        error.into_response()
    });
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    visitor.add_headers(headers);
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
    if let Access::Needs(role) = route.access {
        settings.security.credentials.require(role, &parts.headers, &app.lanes).await?;
    }
    if !route.methods.contains(&parts.method) {
        return Ok(list_methods(route, &parts.method));
    }
    let mut call = Call::new(app.clone(), std::mem::take(&mut parts.headers));
    if route.access == Access::Needs(Role::Write) {
        let limit = call.engine()?.ingester().limits().request_bytes;
        call.body = app.room_for_writes.receive(body, limit).await?;
    } else if let Handler::Protobuf(..) = route.handler {
        call.body = app.room_for_forms.receive(body, MAX_FORM_BYTES).await?;
    } else {
        read_params(&mut call, &mut parts, body).await?;
    }
    let _serving = parts.extensions.get::<Arc<Activity>>().map(|activity| activity.serve());
    dispatch(app, route.handler, call).await
}

fn list_methods(route: Route, asked: &Method) -> Response {
    let methods = Vec::from_iter(route.methods.iter().map(Method::as_str)).join(", ");
    if asked == Method::OPTIONS {
        return (StatusCode::NO_CONTENT, [(ALLOW, methods)]).into_response();
    }
    let refusal = ErrorKind::WrongMethod.because(format_args!("use one of {methods}"));
    ([(ALLOW, methods)], refusal).into_response()
}

async fn read_params(call: &mut Call, parts: &mut Parts, body: &mut Body) -> Result<(), ApiError> {
    let in_path = RawPathParams::from_request_parts(parts, &()).await;
    for (name, value) in &in_path.map_err(ApiError::bad_data)? {
        call.params.push(name, value);
    }
    if matches!(parts.method, Method::POST | Method::PUT) {
        call.body = call.app.room_for_forms.receive(body, MAX_FORM_BYTES).await?;
    }
    if !call.body.bytes.is_empty() {
        // Skipping a body could skip the `end` of a deletion.
        const FORM: &str = "application/x-www-form-urlencoded";
        let media_type = call.header(CONTENT_TYPE).and_then(|value| value.split(';').next());
        if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM)) {
            return Err(ApiError::bad_data(format_args!("a body must be of the type {FORM}")));
        }
        call.params.push_encoded(&std::mem::take(&mut call.body.bytes))?;
    }
    call.params.push_encoded(parts.uri.query().unwrap_or_default().as_bytes())
}

async fn dispatch(app: &App, handler: Handler, call: Call) -> Reply {
    match handler {
        Handler::Immediate(handle) => contain(|| handle(&call)),
        Handler::Page(asset) => status::page(asset),
        Handler::Query { is_range } => query::answer(call, is_range).await,
        Handler::Queued(lane, handle) | Handler::Protobuf(lane, handle) => {
            let timeout = match lane {
                Lane::Write | Lane::Status => WRITE_PATIENCE,
                _ => query::timeout(&call)?,
            };
            let job = app.lanes.run(lane, timeout, move |cancel| match lane {
                Lane::Lookup => call.app.lanes.past_heavy_work(|| handle(&call, cancel)),
                _ => handle(&call, cancel),
            });
            job.await
        }
    }
}
