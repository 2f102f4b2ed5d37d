//! The `io.prometheus.client` messages, each family with its length before it.
//!
//! Values are `required`, or -0 would be left out as if it were the default.

use prost::Message;
use prost::encoding::{encode_varint, message};

use super::{Kind, Point, Value, classic_buckets};
use crate::ingest::messages::{self, BucketSpan};
use crate::model::{HistogramSample, Millis, histogram};

/// The field of a family that holds its series.
const SERIES_TAG: u32 = 4;

/// Without its series, which are encoded one by one.
#[derive(Message)]
struct MetricFamily {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "3")]
    kind: i32,
}

#[derive(Message)]
struct Metric {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, optional, tag = "5")]
    untyped: Option<Untyped>,
    #[prost(int64, required, tag = "6")]
    timestamp_ms: i64,
    #[prost(message, optional, tag = "7")]
    histogram: Option<Histogram>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, required, tag = "1")]
    name: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

#[derive(Message)]
struct Untyped {
    #[prost(double, required, tag = "1")]
    value: f64,
}

#[derive(Message)]
struct Histogram {
    #[prost(double, required, tag = "2")]
    sample_sum: f64,
    #[prost(message, repeated, tag = "3")]
    buckets: Vec<Bucket>,
    #[prost(double, required, tag = "4")]
    sample_count_float: f64,
    #[prost(sint32, tag = "5")]
    schema: i32,
    #[prost(double, tag = "6")]
    zero_threshold: f64,
    #[prost(double, tag = "8")]
    zero_count_float: f64,
    #[prost(message, repeated, tag = "9")]
    negative_spans: Vec<BucketSpan>,
    #[prost(double, repeated, tag = "11")]
    negative_counts: Vec<f64>,
    #[prost(message, repeated, tag = "12")]
    positive_spans: Vec<BucketSpan>,
    #[prost(double, repeated, tag = "14")]
    positive_counts: Vec<f64>,
}

#[derive(Message)]
struct Bucket {
    #[prost(double, required, tag = "2")]
    upper_bound: f64,
    #[prost(double, required, tag = "4")]
    cumulative_count_float: f64,
}

/// `length` is that of all its series, which must follow.
pub(super) fn open_family(metric: &str, kind: Kind, length: usize, out: &mut Vec<u8>) {
    let kind = match kind {
        Kind::Untyped | Kind::LeftOut => 3,
        Kind::Histogram => 4,
        Kind::GaugeHistogram => 5,
    };
    let family = MetricFamily { name: metric.into(), kind }.encode_to_vec();
    encode_varint((family.len() + length) as u64, out);
    out.extend_from_slice(&family);
}

pub(super) fn write_series(point: &Point<'_>, out: &mut Vec<u8>) {
    let labels = point.labels.iter();
    let labels = labels
        .map(|(name, value)| LabelPair { name: name.to_string(), value: value.to_string() })
        .collect();
    let (untyped, histogram) = match point.value {
        Value::Float(value) => (Some(Untyped { value }), None),
        Value::Histogram(histogram) => (None, Some(histogram.into())),
    };
    let metric = Metric { labels, untyped, timestamp_ms: point.time.0, histogram };
    message::encode(SERIES_TAG, &metric, out);
}

impl From<&histogram::Histogram> for Histogram {
    fn from(own: &histogram::Histogram) -> Self {
        let totals = Self { sample_sum: own.sum, sample_count_float: own.count, ..Self::default() };
        if own.is_custom() {
            let bucket =
                |(upper_bound, count)| Bucket { upper_bound, cumulative_count_float: count };
            return Self { buckets: classic_buckets(own).map(bucket).collect(), ..totals };
        }
        let counts = |side: &[histogram::Bucket]| side.iter().map(|bucket| bucket.count).collect();
        let sample =
            HistogramSample { time: Millis::ZERO, start: Millis::ZERO, value: own.clone() };
        let messages::Histogram { negative_spans, mut positive_spans, .. } = (&sample).into();
        if own.positive.is_empty() && own.negative.is_empty() {
            // A span that holds nothing tells a scraper that this is no classic histogram.
            positive_spans.push(BucketSpan::default());
        }
        Self {
            schema: own.schema,
            zero_threshold: own.zero_threshold,
            zero_count_float: own.zero_count,
            negative_spans,
            negative_counts: counts(&own.negative),
            positive_spans,
            positive_counts: counts(&own.positive),
            ..totals
        }
    }
}
