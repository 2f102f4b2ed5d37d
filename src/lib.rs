//! promgrid: a PromQL-compatible time-series backend.
//!
//! The modules are layers, listed from the top down, and each imports only from those in later
//! paragraphs. `docs/architecture.md` follows one sample and one query through them.

pub mod cli;

pub mod api;

pub mod rules;

pub mod engine;

pub mod dashboard;
pub mod profile;
pub mod tsdb;

pub mod exec;
pub mod ingest;

pub mod plan;
pub mod promql;

pub mod grid;

pub mod ir;
pub mod store;

pub mod bucket;
mod codec;
pub mod sketch;

pub mod kernel;

pub mod http;

pub mod model;
mod tls;
pub mod yaml;
