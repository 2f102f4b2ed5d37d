//! Remote write and OTLP. The ingester decides the answer; this puts it into HTTP.

use std::time::Duration;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::api::app::{Call, header_text};
use crate::api::error::{ApiError, ErrorKind};
use crate::api::reply::Reply;
use crate::ingest::{OtlpReply, Payload};
use crate::model::Cancel;

pub fn remote_write(call: &Call, _: &Cancel) -> Reply {
    let view = call.view()?;
    let outcome = view.ingester().remote_write_within(payload(call), view.restriction());
    let (mut response, written) = match outcome {
        Ok(written) => (StatusCode::NO_CONTENT.into_response(), written),
        Err(error) => {
            (respond(error.status(), error.retry_after(), format!("{error}\n"))?, error.written())
        }
    };
    for (name, count) in written.headers() {
        response.headers_mut().insert(name, count.into());
    }
    Ok(response)
}

pub fn otlp(call: &Call, _: &Cancel) -> Reply {
    otlp_response(export(call, payload(call))?)
}

/// Takes an OTLP export, which has come over HTTP or gRPC.
pub fn export(call: &Call, payload: Payload<'_>) -> Result<OtlpReply, ApiError> {
    let view = call.view()?;
    Ok(view.ingester().otlp_within(payload, view.restriction()))
}

/// Words the refusal of an export that never reached the ingester as OTLP wants it.
pub fn otlp_refusal(headers: &HeaderMap, error: ApiError) -> Response {
    let status = if error.kind == ErrorKind::TooLarge { 413 } else { error.kind.status().as_u16() };
    let reply =
        OtlpReply::failure(status, error.message.clone(), None, header_text(headers, CONTENT_TYPE));
    // The usual refusal has the headers that say how to log in, or when to try again.
    let (mut parts, _) = error.into_response().into_parts();
    parts.headers.remove(CONTENT_TYPE);
    (parts.headers, otlp_response(reply)).into_response()
}

fn otlp_response(reply: OtlpReply) -> Reply {
    let content_type = [(CONTENT_TYPE, HeaderValue::from_static(reply.content_type))];
    respond(reply.status, reply.retry_after, (content_type, reply.body))
}

fn payload(call: &Call) -> Payload<'_> {
    Payload {
        content_type: call.header(CONTENT_TYPE),
        content_encoding: call.header(CONTENT_ENCODING),
        body: &call.body.bytes,
    }
}

fn respond(
    status: u16,
    retry_after: Option<Duration>,
    body: impl IntoResponse,
) -> Result<Response, ApiError> {
    let status = StatusCode::from_u16(status).map_err(ApiError::internal)?;
    let wait = retry_after.map(|wait| [(RETRY_AFTER, HeaderValue::from(wait.as_secs().max(1)))]);
    Ok((status, wait, body).into_response())
}
