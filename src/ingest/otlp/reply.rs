//! The answer to an export, as the OTLP specification words it.

use std::time::Duration;

use serde_json::{Value, json};

use super::{JSON, protocol};
use crate::ingest::protobuf::PutFields;
use crate::ingest::{Malformed, OtlpReply, PROTOBUF, Protocol, WriteError, Written};

impl OtlpReply {
    /// `content_type` is the request's.
    pub(in crate::ingest) fn of(
        outcome: Result<Written, WriteError>,
        content_type: Option<&str>,
    ) -> Self {
        let Err(error) = outcome else { return Self::success(Vec::new(), json!({}), content_type) };
        let message = error.to_string();
        match error {
            WriteError::Rejected { count, written, .. }
                if written.samples + written.histograms > 0 =>
            {
                let mut protobuf = Vec::new();
                protobuf.put_nested(1, |partial| {
                    partial.put_varint(1, count);
                    partial.put_bytes(2, message.as_bytes());
                });
                let partial =
                    json!({"rejectedDataPoints": count.to_string(), "errorMessage": message});
                Self::success(protobuf, json!({"partialSuccess": partial}), content_type)
            }
            WriteError::Malformed(Malformed::TooLarge { .. }) => {
                Self::failure(413, message, None, content_type)
            }
            error => Self::failure(error.status(), message, error.retry_after(), content_type),
        }
    }

    /// A `google.rpc.Status`, with the code that goes with an HTTP status.
    pub fn failure(
        status: u16,
        message: String,
        retry_after: Option<Duration>,
        content_type: Option<&str>,
    ) -> Self {
        const INVALID_ARGUMENT: u64 = 3;
        const PERMISSION_DENIED: u64 = 7;
        const RESOURCE_EXHAUSTED: u64 = 8;
        const INTERNAL: u64 = 13;
        const UNAVAILABLE: u64 = 14;
        const UNAUTHENTICATED: u64 = 16;
        let code = match status {
            401 => UNAUTHENTICATED,
            403 => PERMISSION_DENIED,
            413 => RESOURCE_EXHAUSTED,
            500 => INTERNAL,
            503 => UNAVAILABLE,
            _ => INVALID_ARGUMENT,
        };
        let mut protobuf = Vec::new();
        protobuf.put_varint(1, code);
        protobuf.put_bytes(2, message.as_bytes());
        let body = Self::success(protobuf, json!({"code": code, "message": message}), content_type);
        Self { status, retry_after, error: Some(message), ..body }
    }

    fn success(protobuf: Vec<u8>, json: Value, content_type: Option<&str>) -> Self {
        let (content_type, body) = match protocol(content_type) {
            Ok(Protocol::OtlpJson) => (JSON, json.to_string().into()),
            _ => (PROTOBUF, protobuf),
        };
        Self { status: 200, content_type, body, retry_after: None, error: None }
    }
}
