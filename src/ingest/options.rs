//! What an operator can set about writes.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Clock;
use crate::model::relabel::RelabelRule;
use crate::model::{Labels, METRIC_NAME};

#[derive(Clone, Debug, Default)]
pub struct IngestOptions {
    pub limits: Limits,
    pub settings: WriteSettings,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The size of a request once it is decompressed.
    pub request_bytes: usize,
    pub labels_per_series: usize,
    pub label_name_bytes: usize,
    pub label_value_bytes: usize,
    /// The characters in all of an exemplar's label names and values, as OpenMetrics counts them.
    pub exemplar_chars: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 64 << 20,
            labels_per_series: 256,
            label_name_bytes: 1 << 10,
            label_value_bytes: 64 << 10,
            exemplar_chars: 128,
        }
    }
}

/// What the configuration file says about writes. A reload can change all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WriteSettings {
    pub ha: HaOptions,
    pub relabel: Vec<RelabelRule>,
    pub otlp: OtlpOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OtlpOptions {
    /// The attributes of a resource that become labels of all its series.
    pub promote_resource_attributes: Vec<String>,
}

/// How the replicas of one sender are told apart.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "HaSection")]
pub struct HaOptions {
    /// None if replicas are stored as series of their own.
    pub replica_labels: Vec<String>,
}

impl Default for HaOptions {
    fn default() -> Self {
        Self { replica_labels: vec!["__replica__".into(), "prometheus_replica".into()] }
    }
}

impl HaOptions {
    /// The labels of a replica's series as it is stored; none if the series is no replica's.
    pub(super) fn without_replica(&self, labels: &Labels) -> Option<Labels> {
        self.replica_of(labels).next()?;
        let shard = self.replica_of(labels).find_map(|(_, value)| shard_of(value));
        let kept = labels.iter().filter(|(name, _)| !self.names_replica(name));
        Some(shard.map(|shard| ("prometheus_shard", shard)).into_iter().chain(kept).collect())
    }

    /// The labels that say which replica has sent a series.
    pub(super) fn replica_of<'a>(
        &'a self,
        labels: &'a Labels,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        labels.iter().filter(|(name, _)| self.names_replica(name))
    }

    pub(super) fn names_replica(&self, label: &str) -> bool {
        self.replica_labels.iter().any(|name| name == label)
    }
}

/// The Prometheus Operator ends the name of shard N's replica M in `-shard-N-M`.
fn shard_of(replica: &str) -> Option<&str> {
    let (shard, ordinal) = replica.rsplit_once("-shard-")?.1.split_once('-')?;
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    (is_number(shard) && is_number(ordinal)).then_some(shard)
}

impl fmt::Display for HaOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.replica_labels[..] {
            [] => f.write_str("off"),
            names => write!(f, "by {names:?}"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HaSection {
    enabled: Option<bool>,
    replica_label: Option<Names>,
    cluster_label: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "replica_label must be a label's name or a list of names")]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<HaSection> for HaOptions {
    type Error = &'static str;

    fn try_from(section: HaSection) -> Result<Self, Self::Error> {
        if section.cluster_label.is_some() {
            return Err("replicas are matched series by series, by all their other labels, \
                        so remove ha.cluster_label");
        }
        let mut replica_labels = match section.replica_label {
            None => Self::default().replica_labels,
            Some(Names::One(name)) => vec![name],
            Some(Names::Many(names)) => names,
        };
        if replica_labels.iter().any(|name| name.is_empty() || name == METRIC_NAME) {
            return Err("replica_label must name labels other than __name__");
        }
        if section.enabled == Some(false) {
            replica_labels.clear();
        }
        Ok(Self { replica_labels })
    }
}
