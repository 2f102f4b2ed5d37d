//! How a call ends: in a status, which follows its last message.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::HeaderMap;
use hyper::body::Frame;
use prost::Message;
use tonic::{Code, Status};

use super::messages::{Any, RetryInfo, RichStatus, Seconds};
use crate::api::error::{ApiError, ErrorKind};

/// As long as HTTP's `Retry-After`.
const RETRY_SECONDS: i64 = 2;
/// A status travels in headers, of which clients take 8 KiB, and escaping can triple its text.
const MESSAGE_BYTES: usize = 1024;

/// OpenTelemetry's senders retry `UNAVAILABLE`, `DEADLINE_EXCEEDED`, `CANCELLED` and `ABORTED`,
/// and `RESOURCE_EXHAUSTED` only if it says when.
pub fn status_of(error: &ApiError) -> Status {
    let code = match error.kind {
        ErrorKind::BadData => Code::InvalidArgument,
        ErrorKind::Unauthorized => Code::Unauthenticated,
        ErrorKind::Forbidden => Code::PermissionDenied,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::WrongMethod | ErrorKind::Disabled => Code::Unimplemented,
        // As from Thanos's own servers.
        ErrorKind::Execution => Code::Aborted,
        ErrorKind::TooLarge | ErrorKind::OverBudget | ErrorKind::OverShare => {
            Code::ResourceExhausted
        }
        ErrorKind::Internal => Code::Internal,
        ErrorKind::Canceled => Code::Cancelled,
        ErrorKind::Timeout => Code::DeadlineExceeded,
        ErrorKind::Unavailable => Code::Unavailable,
    };
    let message = shortened(&error.message);
    if code != Code::Unavailable {
        return Status::new(code, message);
    }
    let retry = RetryInfo { delay: Seconds { seconds: RETRY_SECONDS, nanos: 0 } };
    let type_url = "type.googleapis.com/google.rpc.RetryInfo".into();
    let details = vec![Any { type_url, value: retry.encode_to_vec() }];
    let rich = RichStatus { code: code.into(), message: message.into(), details };
    Status::with_details(code, message, rich.encode_to_vec().into())
}

fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(MESSAGE_BYTES)]
}

/// Messages, and then the status. One that is not OK tells the client that they are not all.
pub struct Concluded(pub Option<Body>);

impl HttpBody for Concluded {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Some(messages) = &mut self.0 else { return Poll::Ready(None) };
        let status = match ready!(Pin::new(messages).poll_frame(context)) {
            Some(Ok(frame)) => return Poll::Ready(Some(Ok(frame))),
            Some(Err(error)) => Status::aborted(shortened(&error.to_string())),
            None => Status::ok(""),
        };
        self.0 = None;
        let mut trailers = HeaderMap::new();
        Poll::Ready(Some(status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
    }
}
