//! Samples, and what travels with them.

use serde::{Deserialize, Serialize};

use super::{Histogram, Labels, Millis};

/// The NaN with which Prometheus marks the end of a series, of floats or of histograms.
pub const STALE_MARKER: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[inline]
pub fn is_stale_marker(value: f64) -> bool {
    value.to_bits() == STALE_MARKER.to_bits()
}

/// One series' samples in columns, by rising time, with no time twice. Readers refill one of
/// these for series after series, so that its buffers are allocated once.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub times: Vec<Millis>,
    /// The float at each of `times`, stale markers included.
    pub values: Vec<f64>,
    /// The start timestamp at each of `times`, zero where unknown; empty if all are unknown.
    pub starts: Vec<Millis>,
    pub histograms: Vec<HistogramSample>,
    /// While this stays the same and is not zero, so does `times`. Series of one target share
    /// their timestamps, so whatever was derived from them, window positions for one, still holds.
    pub times_version: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HistogramSample {
    pub time: Millis,
    /// Zero where unknown.
    pub start: Millis,
    pub value: Histogram,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exemplar {
    pub labels: Labels,
    pub time: Millis,
    pub value: f64,
}

/// What a sender says about a metric family.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Metadata {
    #[serde(rename = "type")]
    pub kind: MetricKind,
    pub help: String,
    pub unit: String,
}

/// Numbered as in remote write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    #[default]
    Unknown,
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
    StateSet,
}

impl MetricKind {
    pub fn from_number(number: u64) -> Option<Self> {
        use MetricKind::*;
        let kinds = [Unknown, Counter, Gauge, Histogram, GaugeHistogram, Summary, Info, StateSet];
        kinds.get(usize::try_from(number).ok()?).copied()
    }
}
