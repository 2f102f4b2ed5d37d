//! What an operator can set about writes.

#[derive(Clone, Debug, Default)]
pub struct IngestOptions {
    pub limits: Limits,
    pub ha: HaOptions,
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

/// How the senders of a highly available pair are told apart.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HaOptions {
    pub enabled: bool,
    pub cluster_label: String,
    pub replica_label: String,
}

impl Default for HaOptions {
    fn default() -> Self {
        Self { enabled: true, cluster_label: "cluster".into(), replica_label: "__replica__".into() }
    }
}
