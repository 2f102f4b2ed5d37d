//! The services' messages as `prost` types, so that the build needs no `protoc`.
//!
//! They hold only the fields that promgrid reads or writes. The cases of a `oneof` are plain
//! optional fields, which are the same on the wire.

pub mod query;
pub mod rules;
pub mod store;

use std::collections::BTreeMap;

use crate::ingest::messages::v1::Label;

#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
}

impl From<&crate::model::Labels> for LabelSet {
    fn from(labels: &crate::model::Labels) -> Self {
        Self { labels: labels.iter().map(Label::from).collect() }
    }
}

/// An API is served if its field is present.
#[derive(Clone, PartialEq, prost::Message)]
pub struct InfoResponse {
    #[prost(message, repeated, tag = "1")]
    pub label_sets: Vec<LabelSet>,
    #[prost(string, tag = "2")]
    pub component: String,
    #[prost(message, optional, tag = "3")]
    pub store: Option<StoreInfo>,
    #[prost(message, optional, tag = "4")]
    pub rules: Option<()>,
    #[prost(message, optional, tag = "5")]
    pub metadata: Option<()>,
    #[prost(message, optional, tag = "7")]
    pub exemplars: Option<ExemplarsInfo>,
    #[prost(message, optional, tag = "8")]
    pub query: Option<()>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StoreInfo {
    #[prost(int64, tag = "1")]
    pub min_time: i64,
    #[prost(int64, tag = "2")]
    pub max_time: i64,
    #[prost(bool, tag = "3")]
    pub supports_sharding: bool,
    #[prost(bool, tag = "5")]
    pub supports_without_replica_labels: bool,
    #[prost(message, repeated, tag = "6")]
    pub tsdb_infos: Vec<TsdbInfo>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct TsdbInfo {
    #[prost(message, required, tag = "1")]
    pub labels: LabelSet,
    #[prost(int64, tag = "2")]
    pub min_time: i64,
    #[prost(int64, tag = "3")]
    pub max_time: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ExemplarsInfo {
    #[prost(int64, tag = "1")]
    pub min_time: i64,
    #[prost(int64, tag = "2")]
    pub max_time: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct ExemplarsRequest {
    #[prost(string, tag = "1")]
    pub query: String,
    #[prost(int64, tag = "2")]
    pub start: i64,
    #[prost(int64, tag = "3")]
    pub end: i64,
}

/// Field 1 of each message of the reply.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ExemplarData {
    #[prost(message, required, tag = "1")]
    pub series: LabelSet,
    #[prost(message, repeated, tag = "2")]
    pub exemplars: Vec<Exemplar>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Exemplar {
    #[prost(message, required, tag = "1")]
    pub labels: LabelSet,
    #[prost(double, required, tag = "2")]
    pub value: f64,
    #[prost(int64, tag = "3")]
    pub time: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct MetadataRequest {
    #[prost(string, tag = "1")]
    pub metric: String,
    #[prost(int32, tag = "2")]
    pub limit: i32,
}

/// Field 1 of each message of the reply.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MetricMetadata {
    #[prost(btree_map = "string, message", tag = "1")]
    pub families: BTreeMap<String, MetadataEntry>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct MetadataEntry {
    #[prost(message, repeated, tag = "2")]
    pub metas: Vec<Meta>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Meta {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub help: String,
    #[prost(string, tag = "3")]
    pub unit: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct HealthRequest {
    #[prost(string, tag = "1")]
    pub service: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct HealthResponse {
    #[prost(int32, tag = "1")]
    pub status: i32,
}

impl HealthResponse {
    pub const SERVING: Self = Self { status: 1 };
    pub const NOT_SERVING: Self = Self { status: 2 };
}

/// `google.rpc.Status`, which a failure carries in `grpc-status-details-bin`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RichStatus {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct RetryInfo {
    #[prost(message, required, tag = "1")]
    pub delay: Seconds,
}

/// `google.protobuf.Duration` or `Timestamp`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Seconds {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}
