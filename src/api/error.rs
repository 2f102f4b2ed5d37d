//! Failed requests, in Prometheus's terms.

use std::fmt::Display;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use super::reply::{JSON, push_json};
use crate::bucket::BucketError;
use crate::exec::ExecError;
use crate::model::{Interrupted, OverBudget};
use crate::store::ReadError;

#[derive(Debug)]
pub struct ApiError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    BadData,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    Execution,
    /// Memory was short, perhaps only because other queries hold it.
    OverBudget,
    Internal,
    /// The admin API is off.
    Disabled,
    Timeout,
    /// The same request may succeed later.
    Unavailable,
}

impl ErrorKind {
    pub fn because(self, cause: impl Display) -> ApiError {
        ApiError { kind: self, message: cause.to_string() }
    }

    fn status_and_name(self) -> (StatusCode, &'static str) {
        match self {
            Self::BadData => (StatusCode::BAD_REQUEST, "bad_data"),
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "bad_data"),
            Self::Execution | Self::OverBudget => (StatusCode::UNPROCESSABLE_ENTITY, "execution"),
            Self::Internal => (StatusCode::INTERNAL_SERVER_ERROR, "internal"),
            Self::Disabled => (StatusCode::INTERNAL_SERVER_ERROR, "unavailable"),
            Self::Timeout => (StatusCode::SERVICE_UNAVAILABLE, "timeout"),
            Self::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }
}

impl ApiError {
    pub fn bad_data(cause: impl Display) -> Self {
        ErrorKind::BadData.because(cause)
    }

    pub fn parameter(name: &str, cause: impl Display) -> Self {
        Self::bad_data(format_args!("invalid parameter {name:?}: {cause}"))
    }

    pub fn internal(cause: impl Display) -> Self {
        ErrorKind::Internal.because(cause)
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

impl From<ExecError> for ApiError {
    fn from(error: ExecError) -> Self {
        match error {
            ExecError::Interrupted(error) => error.into(),
            ExecError::OverBudget(error) => error.into(),
            ExecError::Read(error) => error.into(),
            error => ErrorKind::Execution.because(error),
        }
    }
}

/// Work is cancelled only when nobody waits for it, so a client sees this only for a timeout.
impl From<Interrupted> for ApiError {
    fn from(error: Interrupted) -> Self {
        ErrorKind::Timeout.because(error)
    }
}

impl From<OverBudget> for ApiError {
    fn from(error: OverBudget) -> Self {
        let may_fit_alone = error.wanted <= error.limit && error.used > 0;
        if may_fit_alone { ErrorKind::OverBudget } else { ErrorKind::Execution }.because(error)
    }
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Bucket(BucketError::Request { .. }) => ErrorKind::Unavailable.because(error),
            _ => Self::internal(error),
        }
    }
}
