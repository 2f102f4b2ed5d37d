//! The series that each data point becomes. A known one is found by the point's attributes just as
//! they lie in the request, so that names are translated only for a new one.

use std::borrow::Cow;
use std::cell::LazyCell;

use super::Shape;
use super::attributes::{self, Attribute, LabelMap};
use super::exemplar::Exemplar;
use super::point::{Exponential, Point, buckets, quantile};
use super::resource::{Resource, info_times};
use crate::ingest::fault::Fault;
use crate::ingest::intake::Intake;
use crate::ingest::protobuf::{BadProtobuf, PutFields};
use crate::ingest::{FloatSample, KeyKind, Malformed};
use crate::model::histogram::Bucket;
use crate::model::{
    BUCKET_LABEL, Histogram, METRIC_NAME, Metadata, MetricKind, Millis, float_text,
};

/// What OpenTelemetry's rules for Prometheus give an exponential histogram that has none.
const ZERO_THRESHOLD: f64 = 1e-128;
const TARGET_INFO: &str = "target_info";

/// Which of a point's series is meant.
#[derive(Clone, Copy)]
enum Part {
    Whole,
    Sum,
    Count,
    Bucket(f64),
    Quantile(f64),
}

impl Part {
    fn suffix(self) -> &'static str {
        match self {
            Self::Whole | Self::Quantile(_) => "",
            Self::Sum => "_sum",
            Self::Count => "_count",
            Self::Bucket(_) => "_bucket",
        }
    }

    fn label(self) -> Option<(&'static str, f64)> {
        match self {
            Self::Bucket(bound) => Some((BUCKET_LABEL, bound)),
            Self::Quantile(quantile) => Some(("quantile", quantile)),
            _ => None,
        }
    }
}

/// Writes the points of one resource.
pub struct SeriesWriter<'w, 'i> {
    pub intake: &'w mut Intake<'i>,
    resource: &'w Resource<'w>,
    /// All that the current point's labels follow from.
    key: Vec<u8>,
    times: Vec<Millis>,
}

impl<'w, 'i> SeriesWriter<'w, 'i> {
    pub fn new(intake: &'w mut Intake<'i>, resource: &'w Resource<'w>) -> Self {
        Self { intake, resource, key: Vec::new(), times: Vec::new() }
    }

    pub fn write(&mut self, name: &str, shape: Shape, point: &Point<'_>) -> Result<(), Malformed> {
        if self.times.last() != Some(&point.time) {
            self.times.push(point.time);
        }
        self.start_key(name);
        for attribute in &point.attributes {
            self.key.put_bytes(4, attribute);
        }
        match shape {
            Shape::Histogram => return self.classic(name, point),
            Shape::Summary => return self.summary(name, point),
            Shape::Exponential => self.exponential(point)?,
            _ => self.intake.float(point.sample(point.value.unwrap_or_default()))?,
        }
        for exemplar in &point.exemplars {
            Exemplar::read(exemplar)?.write(self.intake)?;
        }
        self.end_part(name, point, Part::Whole)
    }

    fn classic(&mut self, name: &str, point: &Point<'_>) -> Result<(), Malformed> {
        if let Some(sum) = point.value {
            self.float(name, point, Part::Sum, sum)?;
        }
        self.float(name, point, Part::Count, point.count as f64)?;
        self.intake.spend(point.exemplars.len() * size_of::<Exemplar<'_>>())?;
        let exemplars = point.exemplars.iter().map(|exemplar| Exemplar::read(exemplar));
        let mut exemplars = exemplars.collect::<Result<Vec<_>, _>>()?;
        exemplars.sort_by(|a, b| b.value.total_cmp(&a.value));
        let mut below = 0u64;
        let bounded = point.bounds.iter().zip(&point.bucket_counts).map(|(&bound, &count)| {
            below = below.saturating_add(count);
            (f64::from_bits(bound), below)
        });
        for (bound, count) in bounded.chain([(f64::INFINITY, point.count)]) {
            let within = |it: &mut Exemplar<'_>| it.value <= bound || bound == f64::INFINITY;
            while let Some(exemplar) = exemplars.pop_if(within) {
                exemplar.write(self.intake)?;
            }
            self.float(name, point, Part::Bucket(bound), count as f64)?;
        }
        Ok(())
    }

    fn summary(&mut self, name: &str, point: &Point<'_>) -> Result<(), Malformed> {
        self.float(name, point, Part::Sum, point.value.unwrap_or_default())?;
        self.float(name, point, Part::Count, point.count as f64)?;
        for message in &point.quantiles {
            let (quantile, value) = quantile(message)?;
            self.float(name, point, Part::Quantile(quantile), value)?;
        }
        Ok(())
    }

    fn exponential(&mut self, point: &Point<'_>) -> Result<(), Malformed> {
        let Exponential { scale, zero_count, zero_threshold, positive, negative } =
            point.exponential;
        self.intake.spend((positive.len() + negative.len()).saturating_mul(size_of::<Bucket>()))?;
        let (positive, negative) = (buckets(positive)?, buckets(negative)?);
        let sum = point.sample(point.value.unwrap_or_default()).value;
        self.intake.histogram(point.time, point.start, sum, || {
            Ok(Histogram {
                schema: scale,
                count: point.count as f64,
                sum,
                zero_threshold: if zero_threshold > 0.0 { zero_threshold } else { ZERO_THRESHOLD },
                zero_count: zero_count as f64,
                positive: positive.ok_or(Fault::BucketIndex)?,
                negative: negative.ok_or(Fault::BucketIndex)?,
                integer: true,
                ..Histogram::default()
            })
        })
    }

    /// Writes the resource's other attributes, for the time that its points span.
    pub fn target_info(mut self) -> Result<(), Malformed> {
        let resource = self.resource;
        if self.times.is_empty() || !resource.has_info() {
            return Ok(());
        }
        for time in info_times(&self.times) {
            self.intake.float(FloatSample { time, start: Millis::ZERO, value: 1.0 })?;
        }
        self.start_key(TARGET_INFO);
        self.key.put_bytes(5, resource.message);
        self.end_series(TARGET_INFO, || resource.details(), Part::Whole)?;
        let (kind, help) = (MetricKind::Gauge, "Target metadata".into());
        self.intake.metadata(TARGET_INFO, Metadata { kind, help, unit: String::new() })
    }

    fn start_key(&mut self, name: &str) {
        self.key.clear();
        self.key.push(KeyKind::Otlp as u8);
        self.key.put_bytes(1, name.as_bytes());
        self.key.put_bytes(2, &self.resource.job);
        self.key.put_bytes(3, &self.resource.instance);
    }

    fn float(
        &mut self,
        name: &str,
        point: &Point<'_>,
        part: Part,
        value: f64,
    ) -> Result<(), Malformed> {
        self.intake.float(point.sample(value))?;
        self.end_part(name, point, part)
    }

    fn end_part(&mut self, name: &str, point: &Point<'_>, part: Part) -> Result<(), Malformed> {
        self.end_series(name, || point.attributes.iter().map(|it| Attribute::read(it)), part)
    }

    fn end_series<'a, A: Iterator<Item = Result<Attribute<'a>, BadProtobuf>>>(
        &mut self,
        name: &str,
        attributes: impl FnOnce() -> A,
        part: Part,
    ) -> Result<(), Malformed> {
        let shared = self.key.len();
        self.key.put_bytes(6, part.suffix().as_bytes());
        if let Some((_, number)) = part.label() {
            self.key.put_fixed64(7, number.to_bits());
        }
        self.intake.spend(self.key.len())?;
        let (resource, limit) = (self.resource, self.intake.limits().labels_per_series);
        let labels = LazyCell::new(|| {
            let mut labels: LabelMap<'_> = attributes::labels(attributes(), limit)?;
            for (label, value) in [("job", &resource.job), ("instance", &resource.instance)] {
                if !value.is_empty() {
                    labels.insert(label.into(), Cow::Borrowed(value));
                }
            }
            labels.insert(METRIC_NAME.into(), [name, part.suffix()].concat().into_bytes().into());
            if let Some((label, number)) = part.label() {
                labels.insert(label.into(), float_text(number).into_bytes().into());
            }
            Ok::<_, BadProtobuf>(labels)
        });
        let pairs = || {
            let pairs =
                labels.iter().flatten().map(|(name, value)| Ok((name.as_bytes(), &**value)));
            pairs.chain(labels.as_ref().err().map(|error| Err(*error)))
        };
        self.intake.end_series(&self.key, pairs)?;
        self.key.truncate(shared);
        Ok(())
    }
}
