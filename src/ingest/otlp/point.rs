//! Data points of every type.

use super::MetricType;
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::protobuf::{BadProtobuf, Fields, Value};
use crate::model::Millis;
use crate::model::histogram::Bucket;

const NO_RECORDED_VALUE: u64 = 1;

/// The fields of any type of point. One is filled again and again, to keep its buffers.
#[derive(Default)]
pub struct Point<'a> {
    pub metric_type: MetricType,
    /// From its start to its time, in nanoseconds.
    pub interval: [u64; 2],
    pub stale: bool,
    pub attributes: Vec<&'a [u8]>,
    pub exemplars: Vec<&'a [u8]>,
    /// A number's value, or a distribution's sum.
    pub value: Option<f64>,
    pub count: u64,
    pub bucket_counts: Vec<u64>,
    /// The bits of each float.
    pub bounds: Vec<u64>,
    pub quantiles: Vec<&'a [u8]>,
    pub exponential: Exponential<'a>,
}

#[derive(Default)]
pub struct Exponential<'a> {
    pub scale: i32,
    pub zero_count: u64,
    pub zero_threshold: f64,
    pub positive: &'a [u8],
    pub negative: &'a [u8],
}

impl<'a> Point<'a> {
    pub fn read(
        &mut self,
        message: &'a [u8],
        metric_type: MetricType,
        intake: &mut Intake<'_>,
    ) -> Result<(), Malformed> {
        use MetricType::*;
        self.clear();
        self.metric_type = metric_type;
        let mut keep = |list: &mut Vec<&'a [u8]>, message: Value<'a>| {
            list.push(message.bytes()?);
            intake.spend(size_of::<&[u8]>())
        };
        for field in Fields::new(message) {
            let (number, value) = field?;
            match (metric_type, number) {
                (_, 2) => self.interval[0] = value.fixed64()?,
                (_, 3) => self.interval[1] = value.fixed64()?,
                (Gauge | UpDown | Counter | Summary, 7) | (Histogram, 9) | (Exponential, 1) => {
                    keep(&mut self.attributes, value)?;
                }
                (Gauge | UpDown | Counter | Summary, 8) | (Histogram | Exponential, 10) => {
                    self.stale = value.varint()? & NO_RECORDED_VALUE != 0;
                }
                (UpDown | Counter, 5) | (Histogram, 8) | (Exponential, 11) => {
                    keep(&mut self.exemplars, value)?;
                }
                (Gauge | UpDown | Counter, 4) | (Histogram | Exponential | Summary, 5) => {
                    self.value = Some(value.double()?);
                }
                (Gauge | UpDown | Counter, 6) => self.value = Some(value.fixed64()? as i64 as f64),
                (Histogram | Exponential | Summary, 4) => self.count = value.fixed64()?,
                (Histogram, 6) => value.collect_fixed64(&mut self.bucket_counts)?,
                (Histogram, 7) => value.collect_fixed64(&mut self.bounds)?,
                (Summary, 6) => keep(&mut self.quantiles, value)?,
                (Exponential, 6) => self.exponential.scale = value.sint32()?,
                (Exponential, 7) => self.exponential.zero_count = value.fixed64()?,
                (Exponential, 8) => self.exponential.positive = value.bytes()?,
                (Exponential, 9) => self.exponential.negative = value.bytes()?,
                (Exponential, 14) => self.exponential.zero_threshold = value.double()?,
                _ => {}
            }
        }
        Ok(())
    }

    fn clear(&mut self) {
        (self.interval, self.stale, self.value, self.count) = Default::default();
        self.exponential = Exponential::default();
        for list in [&mut self.attributes, &mut self.exemplars, &mut self.quantiles] {
            list.clear();
        }
        self.bucket_counts.clear();
        self.bounds.clear();
    }

    pub fn start(&self) -> Millis {
        millis(self.interval[0])
    }

    pub fn time(&self) -> Millis {
        millis(self.interval[1])
    }
}

pub fn millis(nanoseconds: u64) -> Millis {
    Millis((nanoseconds / 1_000_000) as i64)
}

/// A summary's quantile, and its value.
pub fn quantile(message: &[u8]) -> Result<(f64, f64), BadProtobuf> {
    let mut pair = (0.0, 0.0);
    for field in Fields::new(message) {
        match field? {
            (1, quantile) => pair.0 = quantile.double()?,
            (2, value) => pair.1 = value.double()?,
            _ => {}
        }
    }
    Ok(pair)
}

/// The exponential buckets of one sign, or `None` if their indices overflow. OpenTelemetry numbers
/// a bucket by its lower bound, and Prometheus by its upper.
pub fn buckets(message: &[u8]) -> Result<Option<Vec<Bucket>>, BadProtobuf> {
    let (mut offset, mut counts) = (0, Vec::new());
    for field in Fields::new(message) {
        match field? {
            (1, value) => offset = value.sint32()?,
            (2, value) => {
                for count in value.varints() {
                    counts.push(count? as f64);
                }
            }
            _ => {}
        }
    }
    let numbered = counts.into_iter().zip(i64::from(offset) + 1..);
    Ok(numbered
        .map(|(count, index)| Some(Bucket { index: index.try_into().ok()?, count }))
        .collect())
}
