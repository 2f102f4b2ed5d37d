//! The integration tests, in one binary so that linking stays quick.

mod accuracy;
mod api;
mod bucket;
mod ingest;
mod plan;
mod promql;
mod query;
mod store;
mod support;
mod tools;
