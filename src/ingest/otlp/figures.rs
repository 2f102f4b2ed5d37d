//! The samples that one data point becomes.

use super::MetricType;
use super::point::{Exponential, Point, buckets, quantile};
use crate::ingest::Malformed;
use crate::ingest::fault::Fault;
use crate::ingest::intake::{Intake, admit};
use crate::model::histogram::Bucket;
use crate::model::{BUCKET_LABEL, Histogram, STALE_MARKER};

/// What OpenTelemetry's rules for Prometheus give an exponential histogram that has none.
const ZERO_THRESHOLD: f64 = 1e-128;

/// Which of a point's series is meant.
#[derive(Clone, Copy)]
pub enum Part {
    Whole,
    Sum,
    Count,
    Bucket(f64),
    Quantile(f64),
}

impl Part {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Whole | Self::Quantile(_) => "",
            Self::Sum => "_sum",
            Self::Count => "_count",
            Self::Bucket(_) => "_bucket",
        }
    }

    pub fn label(self) -> Option<(&'static str, f64)> {
        match self {
            Self::Bucket(bound) => Some((BUCKET_LABEL, bound)),
            Self::Quantile(quantile) => Some(("quantile", quantile)),
            _ => None,
        }
    }

    /// Bytes that tell it from any other.
    pub fn key(self) -> [u8; 9] {
        let (kind, number) = match self {
            Self::Whole => (0, 0.0),
            Self::Sum => (1, 0.0),
            Self::Count => (2, 0.0),
            Self::Bucket(bound) => (3, bound),
            Self::Quantile(quantile) => (4, quantile),
        };
        let mut key = [kind; 9];
        key[1..].copy_from_slice(&f64::to_le_bytes(number));
        key
    }
}

/// A float for each part of a point, or one native histogram.
#[derive(Clone, Debug, Default)]
pub struct Values {
    pub floats: Vec<f64>,
    pub native: Option<Histogram>,
}

/// One is filled again and again, to keep its buffers.
#[derive(Default)]
pub struct Figures {
    pub parts: Vec<Part>,
    pub values: Values,
}

impl Figures {
    /// The inner error refuses this point alone.
    pub fn read(
        &mut self,
        point: &Point<'_>,
        intake: &mut Intake<'_>,
    ) -> Result<Result<(), Fault>, Malformed> {
        self.parts.clear();
        self.values.floats.clear();
        self.values.native = None;
        let mut push = |part, value| {
            self.parts.push(part);
            self.values.floats.push(if point.stale { STALE_MARKER } else { value });
        };
        let (value, count) = (point.value.unwrap_or_default(), point.count as f64);
        match point.metric_type {
            MetricType::Histogram => {
                point.value.into_iter().for_each(|sum| push(Part::Sum, sum));
                push(Part::Count, count);
                let mut below = 0u64;
                for (&bound, &within) in point.bounds.iter().zip(&point.bucket_counts) {
                    below = below.saturating_add(within);
                    push(Part::Bucket(f64::from_bits(bound)), below as f64);
                }
                push(Part::Bucket(f64::INFINITY), count);
            }
            MetricType::Summary => {
                push(Part::Sum, value);
                push(Part::Count, count);
                for message in &point.quantiles {
                    let (quantile, value) = quantile(message)?;
                    push(Part::Quantile(quantile), value);
                }
            }
            MetricType::Exponential if !point.stale => {
                self.parts.push(Part::Whole);
                return Ok(native(point, intake)?.map(|it| self.values.native = Some(it)));
            }
            _ => push(Part::Whole, value),
        }
        Ok(Ok(()))
    }
}

fn native(
    point: &Point<'_>,
    intake: &mut Intake<'_>,
) -> Result<Result<Histogram, Fault>, Malformed> {
    let Exponential { scale, zero_count, zero_threshold, positive, negative } = point.exponential;
    intake.spend((positive.len() + negative.len()).saturating_mul(size_of::<Bucket>()))?;
    let Some((positive, negative)) = buckets(positive)?.zip(buckets(negative)?) else {
        return Ok(Err(Fault::BucketIndex));
    };
    Ok(admit(Histogram {
        schema: scale,
        count: point.count as f64,
        sum: point.value.unwrap_or_default(),
        zero_threshold: if zero_threshold > 0.0 { zero_threshold } else { ZERO_THRESHOLD },
        zero_count: zero_count as f64,
        positive,
        negative,
        integer: true,
        ..Histogram::default()
    }))
}
