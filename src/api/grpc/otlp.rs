//! OpenTelemetry's metrics service. The ingester decides the answer; this puts it into gRPC.

use super::{frame, stream};
use crate::api::app::Call;
use crate::api::error::ErrorKind;
use crate::api::handlers::write;
use crate::api::reply::Reply;
use crate::ingest::Payload;
use crate::model::Cancel;

pub const EXPORT: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";

pub fn export(call: &Call, _: &Cancel) -> Reply {
    let limit = call.view()?.ingester().limits().request_bytes;
    let body = frame::compression(call).unframe(&call.body.bytes, limit)?;
    let content_type = Some("application/x-protobuf");
    let reply = write::export(call, Payload { content_type, content_encoding: None, body: &body })?;
    let kind = match reply.status {
        200 => return stream::single(call, &reply.body),
        413 => ErrorKind::TooLarge,
        400..500 => ErrorKind::BadData,
        _ => ErrorKind::Unavailable,
    };
    Err(kind.because(reply.error.unwrap_or_default()))
}
