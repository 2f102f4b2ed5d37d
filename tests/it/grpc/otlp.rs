//! OpenTelemetry's metrics service, with the messages of its own crate.

use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use promgrid::api::grpc::messages::{HealthResponse, RetryInfo, RichStatus};
use promgrid::api::{Server, Settings, WebOptions};
use promgrid::model::Millis;
use prost::Message;
use serde_json::json;
use tonic::Code;
use tonic::codec::CompressionEncoding;

use super::{EXPORT, Grpc, Shard};

/// One point, of the present.
pub fn gauge(name: &str, attributes: &[(&str, &str)], value: f64) -> ExportMetricsServiceRequest {
    let attribute = |(key, text): &(_, _)| json!({"key": key, "value": {"stringValue": text}});
    let point = json!({
        "timeUnixNano": format!("{}000000", Millis::now().0),
        "asDouble": value,
        "attributes": Vec::from_iter(attributes.iter().map(attribute)),
    });
    let metrics = json!([{"name": name, "gauge": {"dataPoints": [point]}}]);
    let request = json!({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]});
    serde_json::from_value(request).unwrap()
}

#[test]
fn points_are_stored_and_a_bad_one_is_a_partial_success() {
    let mut shard = Shard::new();
    shard.grpc.compression = Some(CompressionEncoding::Gzip);
    let mut request = gauge("queue.length", &[("queue", "a")], 7.0);
    let too_long = gauge("huge", &[("id", &"x".repeat(100_000))], 1.0);
    request.resource_metrics.extend(too_long.resource_metrics);
    let reply = shard.grpc.call::<ExportMetricsServiceResponse>(EXPORT, request).unwrap();
    assert_eq!(reply[0].partial_success.as_ref().unwrap().rejected_data_points, 1);
    let found = shard.server.data("query", &[("query", r#"queue_length{queue="a"}"#)]);
    assert_eq!(found["result"][0]["value"][1], "7");
}

#[test]
fn what_can_never_succeed_is_not_to_be_retried() {
    let mut shard = Shard::with("", &[], &["--write.max-request-size=1MiB"]);
    // The bytes of a `BytesValue` are read as the first resource.
    let malformed = shard.grpc.call::<()>(EXPORT, vec![0xff_u8; 3]).unwrap_err();
    assert_eq!(malformed.code(), Code::InvalidArgument, "{malformed}");
    for compression in [None, Some(CompressionEncoding::Zstd)] {
        shard.grpc.compression = compression;
        let large = gauge("m", &[("id", &"x".repeat(2 << 20))], 1.0);
        let status = shard.grpc.call::<()>(EXPORT, large).unwrap_err();
        assert_eq!(
            (status.code(), status.details()),
            (Code::ResourceExhausted, &[][..]),
            "{status}"
        );
    }
}

#[test]
fn a_server_that_is_starting_says_when_to_retry() {
    let options = WebOptions::on_any_port();
    let options = WebOptions { grpc_address: Some(options.address), ..options };
    let server = Server::bind(options, Settings::default()).unwrap();
    let grpc = Grpc::new(&server.grpc_address().unwrap().to_string());
    let status = grpc.call::<()>(EXPORT, gauge("m", &[], 1.0)).unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);
    let details = RichStatus::decode(status.details()).unwrap().details;
    assert!(RetryInfo::decode(&*details[0].value).unwrap().delay.seconds > 0);
    let health = grpc.call::<HealthResponse>("/grpc.health.v1.Health/Check", ());
    assert_eq!(health.unwrap(), [HealthResponse::NOT_SERVING]);
}
