//! Failed requests, in Prometheus's terms.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::reply::{JSON, push_json};
pub use crate::engine::{ApiError, ErrorKind};

impl ErrorKind {
    pub fn status(self) -> StatusCode {
        self.status_and_name().0
    }

    /// The name is the reply's `errorType`.
    fn status_and_name(self) -> (StatusCode, &'static str) {
        use ErrorKind::*;
        match self {
            // vmagent retries a 413 for ever.
            BadData | TooLarge => (StatusCode::BAD_REQUEST, "bad_data"),
            Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            NotFound => (StatusCode::NOT_FOUND, "not_found"),
            WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "bad_data"),
            Execution | OverBudget | OverShare => (StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Disabled => (StatusCode::INTERNAL_SERVER_ERROR, "unavailable"),
            Timeout => (StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            // Grafana shows the text of a 422, and no proxy retries it.
            Canceled => (StatusCode::UNPROCESSABLE_ENTITY, "canceled"),
            Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let (status, name) = self.kind.status_and_name();
        let mut body = format!(r#"{{"status":"error","errorType":"{name}","error":"#).into_bytes();
        push_json(&mut body, &self.message);
        body.push(b'}');
        let advice = match self.kind {
            ErrorKind::Unavailable => Some((RETRY_AFTER, "2")),
            ErrorKind::Unauthorized => Some((WWW_AUTHENTICATE, r#"Basic realm="promgrid""#)),
            _ => None,
        };
        let advice = advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        (status, [(CONTENT_TYPE, JSON)], advice, body).into_response()
    }
}
