//! gRPC: Thanos's APIs, OpenTelemetry's metrics service and health checks.
