//! gRPC: Thanos's APIs, OpenTelemetry's metrics service and health checks. Imports the rest of
//! `api`, and shares its connections, gate, lanes and streamed replies.
//!
//! A call names one of the [`methods`], and brings one of the `messages` in a `frame`. Its
//! service's file answers with a `stream` of them, and a `status` ends that.

mod frame;
mod info;
mod lookup;
pub mod messages;
mod otlp;
mod query;
mod rules;
mod status;
mod store;
mod stream;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use tonic::Status;

use super::app::{App, Call};
use super::error::ErrorKind;
use super::reply::Reply;
use super::{Access, Role, body, gate};
use crate::engine::{Lane, WRITE_PATIENCE, contain};
use crate::model::Cancel;
use frame::Compression;
use status::{Concluded, status_of};
use stream::GRPC;

#[derive(Clone, Copy)]
pub struct Method {
    pub path: &'static str,
    pub access: Access,
    handler: Handler,
}

#[derive(Clone, Copy)]
enum Handler {
    /// Never blocks, so it runs where the call arrived.
    Immediate(fn(&Call) -> Reply),
    Queued(Lane, fn(&Call, &Cancel) -> Reply),
    /// Chooses its lane by its plan.
    Query {
        is_range: bool,
    },
}

/// Every method, with who may call it and where it runs.
pub fn methods() -> impl Iterator<Item = Method> {
    use Handler::{Immediate, Query, Queued};
    use Lane::{Heavy, Lookup, Status, Write};

    let method = |access| move |path, handler| Method { path, access, handler };
    let open = method(Access::Open);
    let read = method(Access::Needs(Role::Read));
    let write = method(Access::Needs(Role::Write));
    [
        open("/grpc.health.v1.Health/Check", Immediate(info::health)),
        read("/thanos.info.Info/Info", Immediate(info::info)),
        read("/thanos.Query/Query", Query { is_range: false }),
        read("/thanos.Query/QueryRange", Query { is_range: true }),
        read("/thanos.Store/Series", Queued(Heavy, store::series)),
        read("/thanos.Store/LabelNames", Queued(Lookup, lookup::label_names)),
        read("/thanos.Store/LabelValues", Queued(Lookup, lookup::label_values)),
        read("/thanos.Exemplars/Exemplars", Queued(Lookup, lookup::exemplars)),
        read("/thanos.Metadata/MetricMetadata", Queued(Lookup, lookup::metadata)),
        read("/thanos.Rules/Rules", Queued(Status, rules::rules)),
        write(otlp::EXPORT, Queued(Write, otlp::export)),
    ]
    .into_iter()
}

pub(super) fn router(app: &Arc<App>) -> Router {
    let unknown = async |request: Request| {
        body::discard(request.into_body());
        Status::unimplemented("promgrid has no such method").into_http::<Body>()
    };
    let router = methods().fold(Router::new().fallback(unknown), |router, method| {
        let app = app.clone();
        router.route(method.path, post(move |request| serve(app, method, request)))
    });
    // Makes the handlers into services now, instead of at each call.
    router.with_state(())
}

async fn serve(app: Arc<App>, method: Method, request: Request) -> Response {
    let started = Instant::now();
    let (parts, mut body) = request.into_parts();
    // No page can send this type without asking first, so there is no origin to check.
    let content_type = parts.headers.get(CONTENT_TYPE);
    if !content_type.is_some_and(|own| own == GRPC || own == "application/grpc+proto") {
        body::discard(body);
        return StatusCode::UNSUPPORTED_MEDIA_TYPE.into_response();
    }
    let encoding = parts.headers.get(frame::ENCODING).cloned();
    let reply = tokio::select! {
        biased;
        () = app.abort.notified() => Err(ErrorKind::Unavailable.because("promgrid is stopping")),
        reply = admit(&app, method, parts, &mut body) => reply,
    };
    body::discard(body);
    let like_http = reply.as_ref().map_or_else(|error| error.kind.status(), |_| StatusCode::OK);
    app.metrics.count_request(method.path, like_http, started.elapsed());
    let mut response = match reply {
        Ok(reply) => {
            let mut response = reply.map(|messages| Body::new(Concluded(Some(messages))));
            response.headers_mut().extend(encoding.map(|name| (frame::ENCODING, name)));
            response
        }
        Err(error) => {
            if error.kind == ErrorKind::Internal {
                tracing::error!(route = method.path, error = ?error.message, "a request failed");
            }
            status_of(&error).into_http()
        }
    };
    let accepted = HeaderValue::from_static(Compression::NAMES);
    response.headers_mut().insert("grpc-accept-encoding", accepted);
    response
}

async fn admit(app: &Arc<App>, method: Method, mut parts: Parts, body: &mut Body) -> Reply {
    // gRPC compresses each message, never the body as a whole.
    parts.headers.remove(ACCEPT_ENCODING);
    let mut call = gate::open(app, method.access, &mut parts).await?;
    if Compression::of(&call.headers).is_none() {
        let cause = format_args!("grpc-encoding must be one of {}", Compression::NAMES);
        return Err(ErrorKind::WrongMethod.because(cause));
    }
    let (room, limit) = match method.access {
        Access::Needs(Role::Write) => {
            (&app.room_for_writes, call.view()?.ingester().limits().request_bytes)
        }
        Access::Needs(_) => (&app.room_for_forms, frame::request_limit(&call)),
        Access::Open => (&app.room_for_forms, info::HEALTH_REQUEST_BYTES),
    };
    call.body = room.receive(body, limit.saturating_add(frame::HEADER_BYTES)).await?;
    let _serving = call.serving();
    match method.handler {
        Handler::Immediate(handle) => contain(|| handle(&call)),
        Handler::Query { is_range } => query::answer(call, is_range).await,
        Handler::Queued(lane, handle) => {
            let timeout =
                if lane == Lane::Write { WRITE_PATIENCE } else { call.view()?.options().timeout };
            gate::run(call, lane, timeout, handle).await
        }
    }
}
