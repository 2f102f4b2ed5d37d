//! Why one series, sample or exemplar of a readable request is refused.

use std::fmt::Write;

use super::labels::Pair;
use crate::model::histogram::BadHistogram;

/// An error message shows this much of a name or value, and this many labels.
const SHOWN_BYTES: usize = 120;
const SHOWN_LABELS: usize = 30;

/// Reads as the rest of a sentence that starts with the offender.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("has no metric name")]
    NoName,
    #[error("has a label with an empty name")]
    EmptyLabelName,
    #[error("has a duplicate label name, {0}")]
    DuplicateLabel(String),
    #[error("has invalid UTF-8 in the label {0}")]
    NotUtf8(String),
    #[error("has more than the limit of {limit} labels")]
    TooManyLabels { limit: usize },
    #[error("has a label name longer than the limit of {limit} bytes")]
    NameTooLong { limit: usize },
    #[error("has a value longer than the limit of {limit} bytes in the label {label}")]
    ValueTooLong { label: String, limit: usize },
    #[error("has an exemplar with more than the limit of {limit} characters in its labels")]
    ExemplarTooLong { limit: usize },
    #[error("has an exemplar that {0}")]
    Exemplar(Box<Fault>),
    #[error("has an invalid native histogram: {0}")]
    Histogram(#[from] BadHistogram),
    #[error("has a native histogram whose spans and buckets differ in number")]
    SpanLengths,
    #[error("has a native histogram whose buckets overlap or lie out of range")]
    BucketIndex,
    #[error("is not one that this request's tenant, token or extra_label allows")]
    Forbidden,
    #[error("has neither cumulative nor delta temporality")]
    NoTemporality,
    #[error("has a point with no time")]
    NoTime,
    #[error("has a point that is more than 10 minutes ahead of the server's clock")]
    TooFarAhead,
    #[error("has a point that is older than the retention time")]
    TooOld,
    #[error("has a delta point that is over an hour late")]
    LateDelta,
    #[error("has a delta point that is NaN, infinite or, for a counter, negative")]
    BadDelta,
    #[error("has another value for a delta point that is counted already")]
    DeltaConflict,
}

impl Fault {
    /// The store refuses samples for the last three too.
    pub(super) const REASONS: [&str; 11] = [
        "no_name",
        "invalid_labels",
        "label_limit",
        "invalid_exemplar",
        "invalid_histogram",
        "forbidden",
        "invalid_point",
        "late_delta",
        "too_far_ahead",
        "too_old",
        "conflict",
    ];

    /// Its place in [`Self::REASONS`].
    fn reason(&self) -> usize {
        match self {
            Self::NoName => 0,
            Self::EmptyLabelName | Self::DuplicateLabel(_) | Self::NotUtf8(_) => 1,
            Self::TooManyLabels { .. } | Self::NameTooLong { .. } | Self::ValueTooLong { .. } => 2,
            Self::ExemplarTooLong { .. } | Self::Exemplar(_) => 3,
            Self::Histogram(_) | Self::SpanLengths | Self::BucketIndex => 4,
            Self::Forbidden => 5,
            Self::NoTemporality | Self::NoTime | Self::BadDelta => 6,
            Self::LateDelta => 7,
            Self::TooFarAhead => 8,
            Self::TooOld => 9,
            Self::DeltaConflict => 10,
        }
    }
}

/// The faults of one request.
#[derive(Debug, Default)]
pub struct Faults {
    /// Refused samples and exemplars, by [`Fault::reason`].
    pub counts: [u64; Fault::REASONS.len()],
    pub first: Option<String>,
}

impl Faults {
    pub fn add(&mut self, fault: &Fault, count: usize, offender: impl FnOnce() -> String) {
        self.counts[fault.reason()] += count as u64;
        self.first.get_or_insert_with(|| format!("{} {fault}", offender()));
    }

    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }
}

/// A sender's text, quoted, escaped and cut short, so that it is safe in a reply or a log line.
pub fn quote(text: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    format!("{shown:?}{}", if text.len() > SHOWN_BYTES { "…" } else { "" })
}

/// Names a series by its labels as they were sent, valid or not.
pub fn describe<'a>(mut pairs: impl Iterator<Item = Pair<'a>>) -> String {
    let mut text = String::from("series {");
    for (index, (name, value)) in pairs.by_ref().take(SHOWN_LABELS).enumerate() {
        let separator = if index == 0 { "" } else { ", " };
        let _ = write!(text, "{separator}{}={}", quote(name).replace('"', ""), quote(value));
    }
    text + if pairs.next().is_some() { ", …}" } else { "}" }
}
