//! The integration tests, in one binary so that linking stays quick.

mod accuracy;
mod api;
mod bucket;
mod grpc;
mod ingest;
mod plan;
mod promql;
mod query;
mod rules;
mod store;
mod support;
mod tools;
