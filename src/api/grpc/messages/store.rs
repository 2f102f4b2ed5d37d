//! The messages of `thanos.Store`. Times are milliseconds, and a limit of 0 is none.

use crate::ingest::messages::read::LabelMatcher;
use crate::ingest::messages::v1::Label;

#[derive(Clone, PartialEq, prost::Message)]
pub struct SeriesRequest {
    #[prost(int64, tag = "1")]
    pub start: i64,
    #[prost(int64, tag = "2")]
    pub end: i64,
    #[prost(message, repeated, tag = "3")]
    pub matchers: Vec<LabelMatcher>,
    #[prost(bool, tag = "8")]
    pub skip_chunks: bool,
    #[prost(message, optional, tag = "12")]
    pub query_hints: Option<QueryHints>,
    #[prost(message, optional, tag = "13")]
    pub shard_info: Option<ShardInfo>,
    #[prost(string, repeated, tag = "14")]
    pub without_replica_labels: Vec<String>,
    #[prost(int64, tag = "15")]
    pub limit: i64,
    #[prost(int64, tag = "16")]
    pub batch_size: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct QueryHints {
    /// The function around the selector.
    #[prost(message, optional, tag = "2")]
    pub function: Option<Function>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
}

/// One of several parts of the series, chosen by a hash of some of their labels.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ShardInfo {
    #[prost(int64, tag = "1")]
    pub index: i64,
    #[prost(int64, tag = "2")]
    pub total: i64,
    /// Whether `labels` are the ones that are hashed, or the ones that are not.
    #[prost(bool, tag = "3")]
    pub by: bool,
    #[prost(string, repeated, tag = "4")]
    pub labels: Vec<String>,
}

/// It has one of its fields.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SeriesResponse {
    #[prost(message, optional, tag = "1")]
    pub series: Option<Series>,
    #[prost(string, optional, tag = "2")]
    pub warning: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub batch: Option<SeriesBatch>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct SeriesBatch {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<Series>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Series {
    #[prost(message, repeated, tag = "1")]
    pub labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    pub chunks: Vec<AggrChunk>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct AggrChunk {
    #[prost(int64, tag = "1")]
    pub first: i64,
    #[prost(int64, tag = "2")]
    pub last: i64,
    #[prost(message, required, tag = "3")]
    pub raw: Chunk,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Chunk {
    /// One less than Prometheus's number for it.
    #[prost(int32, tag = "1")]
    pub encoding: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub data: Vec<u8>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelNamesRequest {
    #[prost(int64, tag = "3")]
    pub start: i64,
    #[prost(int64, tag = "4")]
    pub end: i64,
    #[prost(message, repeated, tag = "6")]
    pub matchers: Vec<LabelMatcher>,
    #[prost(string, repeated, tag = "7")]
    pub without_replica_labels: Vec<String>,
    #[prost(int64, tag = "8")]
    pub limit: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelValuesRequest {
    #[prost(string, tag = "1")]
    pub label: String,
    #[prost(int64, tag = "4")]
    pub start: i64,
    #[prost(int64, tag = "5")]
    pub end: i64,
    #[prost(message, repeated, tag = "7")]
    pub matchers: Vec<LabelMatcher>,
    #[prost(string, repeated, tag = "8")]
    pub without_replica_labels: Vec<String>,
    #[prost(int64, tag = "9")]
    pub limit: i64,
}

/// The names or the values, sorted.
#[derive(Clone, PartialEq, prost::Message)]
pub struct LabelsResponse {
    #[prost(string, repeated, tag = "1")]
    pub texts: Vec<String>,
}
