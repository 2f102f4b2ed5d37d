//! Remote write and OTLP. The ingester decides the answer; this puts it into HTTP.

use std::time::Duration;

use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::Reply;
use crate::ingest::Payload;
use crate::model::Cancel;

pub fn remote_write(call: &Call, _: &Cancel) -> Reply {
    let (mut response, written) = match call.engine()?.ingester().remote_write(payload(call)) {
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
    let reply = call.engine()?.ingester().otlp(payload(call));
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
