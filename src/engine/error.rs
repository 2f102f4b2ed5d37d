//! Failed requests, in terms that every protocol can translate.

use std::fmt::Display;

use crate::bucket::BucketError;
use crate::exec::ExecError;
use crate::model::{Interrupted, MemorySetting, OverBudget};
use crate::promql::ParseError;
use crate::store::{CommitError, ReadError};

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    BadData,
    /// The request's body is past its limit.
    TooLarge,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    Execution,
    /// Memory was short, perhaps only because other queries hold it.
    OverBudget,
    /// The same, of the share that the caller's tenant has.
    OverShare,
    Internal,
    /// The admin API is off.
    Disabled,
    Timeout,
    Canceled,
    /// The same request may succeed later.
    Unavailable,
}

impl ErrorKind {
    pub fn because(self, cause: impl Display) -> ApiError {
        ApiError { kind: self, message: cause.to_string() }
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

impl From<ParseError> for ApiError {
    fn from(error: ParseError) -> Self {
        if error.is_execution() {
            ErrorKind::Execution.because(error)
        } else {
            Self::parameter("query", error)
        }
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

impl From<Interrupted> for ApiError {
    fn from(error: Interrupted) -> Self {
        match error {
            Interrupted::Cancelled => ErrorKind::Canceled.because(error),
            Interrupted::TimedOut => ErrorKind::Timeout.because(error),
        }
    }
}

impl From<OverBudget> for ApiError {
    fn from(error: OverBudget) -> Self {
        let kind = match error.setting {
            _ if error.own.saturating_add(error.wanted) > error.limit => ErrorKind::Execution,
            MemorySetting::Server => ErrorKind::OverBudget,
            MemorySetting::Tenant => ErrorKind::OverShare,
        };
        kind.because(error)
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

impl From<CommitError> for ApiError {
    fn from(error: CommitError) -> Self {
        match error {
            CommitError::Bucket(_) => ErrorKind::Unavailable.because(error),
            _ => Self::internal(error),
        }
    }
}
