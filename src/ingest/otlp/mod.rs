//! OpenTelemetry's metrics, as the series that Prometheus makes of them by default.
//!
//! Where that would lose data we differ: `streams` that would share a series are kept apart, and
//! deltas are added up.

mod attributes;
mod exemplar;
mod figures;
mod json;
mod names;
mod point;
mod reply;
mod resource;
mod series;
mod source;
mod streams;

pub use json::from_json;
pub use streams::Streams;

use self::point::Point;
use self::resource::Resource;
use self::series::SeriesWriter;
use self::source::Source;
use super::body::media_type;
use super::fault::{Fault, quote};
use super::intake::Intake;
use super::protobuf::{BadProtobuf, Fields};
use super::tally::Tally;
use super::{Malformed, PROTOBUF, Protocol, WriteError};
use crate::model::{Metadata, MetricKind};
use crate::store::Committed;

const JSON: &str = "application/json";
/// The numbers of `AggregationTemporality`.
const DELTA: u64 = 1;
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

/// Stores an `ExportMetricsServiceRequest`.
pub fn write(
    message: &[u8],
    mut intake: Intake<'_>,
    streams: &Streams,
) -> Result<(Committed, Tally), WriteError> {
    let mut turn = streams.turn().map_err(WriteError::unavailable)?;
    decode(message, &mut intake, &mut turn)?;
    let created = turn.end();
    let (committed, tally) =
        intake.commit_after(|| streams.sync().map_err(WriteError::unavailable))?;
    if committed.refused_total() > 0 {
        streams.withdraw_refused(created);
    }
    Ok((committed, tally))
}

fn decode(
    message: &[u8],
    intake: &mut Intake<'_>,
    turn: &mut streams::Turn<'_>,
) -> Result<(), Malformed> {
    let mut point = Point::default();
    for resource_metrics in Fields::new(message).repeated(1) {
        let fields = Fields::new(resource_metrics?);
        let resource = Resource::read(fields.clone().last_of(1)?, intake.labelling())?;
        let mut writer = SeriesWriter::new(intake, turn, &resource);
        for scope_metrics in fields.repeated(2) {
            let fields = Fields::new(scope_metrics?);
            let (scope, schema) = (fields.clone().last_of(1)?, fields.clone().last_of(3)?);
            let source = Source::new(&resource, scope, schema, writer.intake)?;
            for metric in fields.repeated(2) {
                Metric::read(metric?)?.write(&source, &mut point, &mut writer)?;
            }
        }
        writer.target_info()?;
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum MetricType {
    #[default]
    Gauge,
    /// A sum that can fall.
    UpDown,
    Counter,
    Histogram,
    Exponential,
    Summary,
}

impl MetricType {
    /// The type whose points lie in this field of a metric. Only a sum's own message tells a counter.
    fn of_field(number: u32) -> Option<Self> {
        match number {
            5 => Some(Self::Gauge),
            7 => Some(Self::UpDown),
            9 => Some(Self::Histogram),
            10 => Some(Self::Exponential),
            11 => Some(Self::Summary),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Metric<'a> {
    name: &'a [u8],
    description: &'a [u8],
    unit: &'a [u8],
    metric_type: MetricType,
    temporality: u64,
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
                (number, data) => {
                    if let Some(metric_type) = MetricType::of_field(number) {
                        (metric.metric_type, metric.data) = (metric_type, data.bytes()?);
                    }
                }
            }
        }
        if matches!(metric.metric_type, MetricType::Gauge | MetricType::Summary) {
            return Ok(Self { temporality: CUMULATIVE, ..metric });
        }
        for field in Fields::new(metric.data) {
            match field? {
                (2, temporality) => metric.temporality = temporality.varint()?,
                (3, monotonic)
                    if metric.metric_type == MetricType::UpDown && monotonic.varint()? != 0 =>
                {
                    metric.metric_type = MetricType::Counter;
                }
                _ => {}
            }
        }
        Ok(metric)
    }

    fn write(
        &self,
        source: &Source<'_>,
        point: &mut Point<'a>,
        writer: &mut SeriesWriter<'_, '_, '_>,
    ) -> Result<(), Malformed> {
        let unit = names::Unit::new(&String::from_utf8_lossy(self.unit));
        let name = match names::metric(&String::from_utf8_lossy(self.name), &unit, self.metric_type)
        {
            Some(name) if matches!(self.temporality, DELTA | CUMULATIVE) => name,
            Some(_) => return self.refuse(&Fault::NoTemporality, writer.intake),
            None => return self.refuse(&Fault::NoName, writer.intake),
        };
        for message in Fields::new(self.data).repeated(1) {
            point.read(message?, self.metric_type, writer.intake)?;
            writer.write(source, &name, point, self.temporality == DELTA)?;
        }
        let kind = match self.metric_type {
            MetricType::Gauge | MetricType::UpDown => MetricKind::Gauge,
            MetricType::Counter => MetricKind::Counter,
            MetricType::Histogram | MetricType::Exponential => MetricKind::Histogram,
            MetricType::Summary => MetricKind::Summary,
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
