//! The messages of `thanos.Rules`. Spans are seconds.

use super::{LabelSet, Seconds};

/// Its other filters are applied by Thanos itself.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RulesRequest {
    #[prost(int32, tag = "1")]
    pub kind: i32,
}

impl RulesRequest {
    pub const ALERTING: i32 = 1;
    pub const RECORDING: i32 = 2;
}

/// Field 1 of each message of the reply.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RuleGroup {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub file: String,
    #[prost(message, repeated, tag = "3")]
    pub rules: Vec<Rule>,
    #[prost(double, tag = "4")]
    pub interval: f64,
    #[prost(double, tag = "5")]
    pub evaluation_time: f64,
    #[prost(message, optional, tag = "6")]
    pub last_evaluation: Option<Seconds>,
    #[prost(uint64, tag = "9")]
    pub limit: u64,
}

/// It has one of its fields.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Rule {
    #[prost(message, optional, tag = "1")]
    pub recording: Option<RecordingRule>,
    #[prost(message, optional, tag = "2")]
    pub alerting: Option<AlertingRule>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct RecordingRule {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub query: String,
    #[prost(message, required, tag = "3")]
    pub labels: LabelSet,
    #[prost(string, tag = "4")]
    pub health: String,
    #[prost(string, tag = "5")]
    pub last_error: String,
    #[prost(double, tag = "6")]
    pub evaluation_time: f64,
    #[prost(message, optional, tag = "7")]
    pub last_evaluation: Option<Seconds>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct AlertingRule {
    /// Unknown, inactive, pending or firing, from 0.
    #[prost(int32, tag = "1")]
    pub state: i32,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, tag = "3")]
    pub query: String,
    #[prost(double, tag = "4")]
    pub hold: f64,
    #[prost(message, required, tag = "5")]
    pub labels: LabelSet,
    #[prost(message, required, tag = "6")]
    pub annotations: LabelSet,
    #[prost(message, repeated, tag = "7")]
    pub alerts: Vec<Alert>,
    #[prost(string, tag = "8")]
    pub health: String,
    #[prost(string, tag = "9")]
    pub last_error: String,
    #[prost(double, tag = "10")]
    pub evaluation_time: f64,
    #[prost(message, optional, tag = "11")]
    pub last_evaluation: Option<Seconds>,
    #[prost(double, tag = "12")]
    pub keep_firing_for: f64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Alert {
    #[prost(message, required, tag = "1")]
    pub labels: LabelSet,
    #[prost(message, required, tag = "2")]
    pub annotations: LabelSet,
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(message, required, tag = "4")]
    pub active_at: Seconds,
    #[prost(string, tag = "5")]
    pub value: String,
}
