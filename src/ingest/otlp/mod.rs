//! OpenTelemetry's metrics, as the series that Prometheus makes of them by default.

mod attributes;
mod exemplar;
mod json;
mod names;
mod point;
mod reply;
mod resource;
mod series;

pub use json::from_json;
pub use reply::reply;

use self::point::Point;
use self::resource::Resource;
use self::series::SeriesWriter;
use super::body::media_type;
use super::fault::{Fault, quote};
use super::intake::Intake;
use super::protobuf::{BadProtobuf, Fields};
use super::{Malformed, PROTOBUF, Protocol, WriteError};
use crate::model::{Metadata, MetricKind};

const JSON: &str = "application/json";
const CUMULATIVE: u64 = 2;

pub fn protocol(content_type: Option<&str>) -> Result<Protocol, WriteError> {
    let header = content_type.unwrap_or_default();
    match &*media_type(header).0 {
        PROTOBUF => Ok(Protocol::OtlpProtobuf),
        JSON => Ok(Protocol::OtlpJson),
        _ => {
            let supported = "application/x-protobuf, application/json";
            Err(WriteError::unsupported("Content-Type", header, supported))
        }
    }
}

/// Reads an `ExportMetricsServiceRequest`.
pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let mut point = Point::default();
    for resource_metrics in Fields::new(message).repeated(1) {
        let fields = Fields::new(resource_metrics?);
        let resource = fields.clone().repeated(1).last().transpose()?.unwrap_or_default();
        let resource = Resource::read(resource)?;
        let mut writer = SeriesWriter::new(intake, &resource);
        for scope_metrics in fields.repeated(2) {
            for metric in Fields::new(scope_metrics?).repeated(2) {
                Metric::read(metric?)?.write(&mut point, &mut writer)?;
            }
        }
        writer.target_info()?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Shape {
    #[default]
    Gauge,
    /// A sum that can fall.
    UpDown,
    Counter,
    Histogram,
    Exponential,
    Summary,
}

#[derive(Default)]
struct Metric<'a> {
    name: &'a [u8],
    description: &'a [u8],
    unit: &'a [u8],
    shape: Shape,
    cumulative: bool,
    /// The message that holds the points.
    data: &'a [u8],
}

impl<'a> Metric<'a> {
    fn read(message: &'a [u8]) -> Result<Self, BadProtobuf> {
        let mut metric = Self::default();
        for field in Fields::new(message) {
            match field? {
                (1, name) => metric.name = name.bytes()?,
                (2, description) => metric.description = description.bytes()?,
                (3, unit) => metric.unit = unit.bytes()?,
                (5, data) => (metric.shape, metric.data) = (Shape::Gauge, data.bytes()?),
                (7, data) => (metric.shape, metric.data) = (Shape::UpDown, data.bytes()?),
                (9, data) => (metric.shape, metric.data) = (Shape::Histogram, data.bytes()?),
                (10, data) => (metric.shape, metric.data) = (Shape::Exponential, data.bytes()?),
                (11, data) => (metric.shape, metric.data) = (Shape::Summary, data.bytes()?),
                _ => {}
            }
        }
        if matches!(metric.shape, Shape::Gauge | Shape::Summary) {
            return Ok(Self { cumulative: true, ..metric });
        }
        for field in Fields::new(metric.data) {
            match field? {
                (2, temporality) => metric.cumulative = temporality.varint()? == CUMULATIVE,
                (3, monotonic) if metric.shape == Shape::UpDown && monotonic.varint()? != 0 => {
                    metric.shape = Shape::Counter;
                }
                _ => {}
            }
        }
        Ok(metric)
    }

    fn write(
        &self,
        point: &mut Point<'a>,
        writer: &mut SeriesWriter<'_, '_>,
    ) -> Result<(), Malformed> {
        let unit = names::Unit::new(&String::from_utf8_lossy(self.unit));
        let name = match names::metric(&String::from_utf8_lossy(self.name), &unit, self.shape) {
            Some(name) if self.cumulative => name,
            Some(_) => return self.refuse(&Fault::NotCumulative, writer.intake),
            None => return self.refuse(&Fault::NoName, writer.intake),
        };
        for message in Fields::new(self.data).repeated(1) {
            point.read(message?, self.shape, writer.intake)?;
            writer.write(&name, self.shape, point)?;
        }
        let kind = match self.shape {
            Shape::Gauge | Shape::UpDown => MetricKind::Gauge,
            Shape::Counter => MetricKind::Counter,
            Shape::Histogram | Shape::Exponential => MetricKind::Histogram,
            Shape::Summary => MetricKind::Summary,
        };
        let help = String::from_utf8_lossy(self.description).into();
        writer.intake.metadata(&name, Metadata { kind, help, unit: unit.to_string() })
    }

    fn refuse(&self, fault: &Fault, intake: &mut Intake<'_>) -> Result<(), Malformed> {
        let points = Fields::new(self.data).repeated(1).map(|point| point.map(|_| 1));
        let count = points.sum::<Result<_, _>>()?;
        intake.refuse(fault, count, || format!("metric {}", quote(self.name)));
        Ok(())
    }
}
