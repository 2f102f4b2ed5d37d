//! The messages of `thanos.Query`. All times and spans in a request are whole seconds.

use super::store::ShardInfo;
use crate::ingest::messages::v1::TimeSeries;

#[derive(Clone, PartialEq, prost::Message)]
pub struct QueryRequest {
    #[prost(string, tag = "1")]
    pub query: String,
    /// 0 is the present.
    #[prost(int64, tag = "2")]
    pub time: i64,
    #[prost(int64, tag = "3")]
    pub timeout: i64,
    #[prost(int64, tag = "4")]
    pub max_resolution: i64,
    #[prost(string, repeated, tag = "5")]
    pub replica_labels: Vec<String>,
    #[prost(bool, tag = "7")]
    pub enable_dedup: bool,
    #[prost(message, optional, tag = "11")]
    pub shard_info: Option<ShardInfo>,
    #[prost(int64, tag = "12")]
    pub lookback: i64,
    #[prost(int64, tag = "15")]
    pub batch_size: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct QueryRangeRequest {
    #[prost(string, tag = "1")]
    pub query: String,
    #[prost(int64, tag = "2")]
    pub start: i64,
    #[prost(int64, tag = "3")]
    pub end: i64,
    #[prost(int64, tag = "4")]
    pub interval: i64,
    #[prost(int64, tag = "5")]
    pub timeout: i64,
    #[prost(int64, tag = "6")]
    pub max_resolution: i64,
    #[prost(string, repeated, tag = "7")]
    pub replica_labels: Vec<String>,
    #[prost(bool, tag = "9")]
    pub enable_dedup: bool,
    #[prost(message, optional, tag = "13")]
    pub shard_info: Option<ShardInfo>,
    #[prost(int64, tag = "14")]
    pub lookback: i64,
    #[prost(int64, tag = "17")]
    pub batch_size: i64,
}

/// The same question at the range's start. The two requests differ only in their times and tags.
impl From<QueryRangeRequest> for QueryRequest {
    fn from(range: QueryRangeRequest) -> Self {
        Self {
            query: range.query,
            time: range.start,
            timeout: range.timeout,
            max_resolution: range.max_resolution,
            replica_labels: range.replica_labels,
            enable_dedup: range.enable_dedup,
            shard_info: range.shard_info,
            lookback: range.lookback,
            batch_size: range.batch_size,
        }
    }
}

/// Of both methods. It has one of its fields.
#[derive(Clone, PartialEq, prost::Message)]
pub struct QueryResponse {
    #[prost(string, optional, tag = "1")]
    pub warning: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub series: Option<TimeSeries>,
    #[prost(message, optional, tag = "3")]
    pub stats: Option<QueryStats>,
    #[prost(message, optional, tag = "4")]
    pub batch: Option<TimeSeriesBatch>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct QueryStats {
    #[prost(uint64, tag = "1")]
    pub samples_total: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct TimeSeriesBatch {
    #[prost(message, repeated, tag = "1")]
    pub series: Vec<TimeSeries>,
}
