//! The answer to an export, as the OTLP specification words it.

use serde_json::json;

use super::JSON;
use crate::ingest::protobuf::PutFields;
use crate::ingest::{OtlpReply, PROTOBUF, WriteError, Written};

/// Of `google.rpc.Code`.
const INVALID_ARGUMENT: u64 = 3;
const UNAVAILABLE: u64 = 14;

pub fn reply(outcome: Result<Written, WriteError>, as_json: bool) -> OtlpReply {
    let mut protobuf = Vec::new();
    let (status, json) = match &outcome {
        Ok(_) => (200, json!({})),
        Err(error @ WriteError::Rejected { count, written, .. })
            if written.samples + written.histograms > 0 =>
        {
            let message = error.to_string();
            protobuf.put_nested(1, |partial| {
                partial.put_varint(1, *count);
                partial.put_bytes(2, message.as_bytes());
            });
            let partial = json!({"rejectedDataPoints": count.to_string(), "errorMessage": message});
            (200, json!({"partialSuccess": partial}))
        }
        Err(error) => {
            let code = error.retry_after().map_or(INVALID_ARGUMENT, |_| UNAVAILABLE);
            let message = error.to_string();
            protobuf.put_varint(1, code);
            protobuf.put_bytes(2, message.as_bytes());
            (error.status(), json!({"code": code, "message": message}))
        }
    };
    let (content_type, body) =
        if as_json { (JSON, json.to_string().into()) } else { (PROTOBUF, protobuf) };
    let retry_after = outcome.err().and_then(|error| error.retry_after());
    OtlpReply { status, content_type, body, retry_after }
}
