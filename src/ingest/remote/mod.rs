//! Prometheus remote write, 1.0 and 2.0: decoders for the server, and an encoder for senders.

mod encoder;
mod histogram;
pub mod messages;
pub(super) mod v1;
pub(super) mod v2;

pub use encoder::{Encoded, Encoder};
pub use histogram::spans;

use super::FloatSample;
use super::body::media_type;
use super::protobuf::{BadProtobuf, Fields};
use super::{PROTOBUF, WriteError};
use crate::model::{Metadata, MetricKind, Millis};

/// How many series ahead a key is hashed.
const LOOKAHEAD: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V2,
}

impl Version {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::V1 => "application/x-protobuf;proto=prometheus.WriteRequest",
            Self::V2 => "application/x-protobuf;proto=io.prometheus.write.v2.Request",
        }
    }

    /// The version that a `Content-Type` names, if it names one.
    pub(super) fn declared(header: Option<&str>) -> Result<Option<Self>, WriteError> {
        let header = header.unwrap_or_default();
        let (name, mut parameters) = media_type(header);
        let proto = parameters.find(|(name, _)| name.eq_ignore_ascii_case("proto"));
        match (&*name, proto.map(|(_, message)| message)) {
            ("" | PROTOBUF, None) => Ok(None),
            (PROTOBUF, Some("prometheus.WriteRequest")) => Ok(Some(Self::V1)),
            (PROTOBUF, Some("io.prometheus.write.v2.Request")) => Ok(Some(Self::V2)),
            _ => Err(WriteError::unsupported(
                "Content-Type",
                header,
                "application/x-protobuf, with proto=prometheus.WriteRequest, \
                 proto=io.prometheus.write.v2.Request or neither",
            )),
        }
    }

    /// The two versions share no field number, so the first known field tells them apart.
    pub(super) fn of_message(message: &[u8]) -> Self {
        let mut numbers = Fields::new(message).flatten().map(|(number, _)| number);
        match numbers.find(|number| matches!(number, 1 | 4 | 5)) {
            Some(4 | 5) => Self::V2,
            _ => Self::V1,
        }
    }
}

#[inline(always)]
fn float_sample(message: &[u8], version: Version) -> Result<FloatSample, BadProtobuf> {
    let mut sample = FloatSample { time: Millis::ZERO, start: Millis::ZERO, value: 0.0 };
    for field in Fields::new(message) {
        match field? {
            (1, value) => sample.value = value.double()?,
            (2, time) => sample.time = Millis(time.int64()?),
            (3, start) if version == Version::V2 => sample.start = Millis(start.int64()?),
            _ => {}
        }
    }
    Ok(sample)
}

/// An exemplar's time and value. Only its labels differ between the versions.
fn exemplar_point(message: &[u8]) -> Result<(Millis, f64), BadProtobuf> {
    let mut point = (Millis::ZERO, 0.0);
    for field in Fields::new(message) {
        match field? {
            (2, value) => point.1 = value.double()?,
            (3, time) => point.0 = Millis(time.int64()?),
            _ => {}
        }
    }
    Ok(point)
}

/// Metadata only describes, so an unknown type or a stray byte in it refuses nothing.
fn metadata(kind: u64, help: &[u8], unit: &[u8]) -> Metadata {
    Metadata {
        kind: MetricKind::from_number(kind).unwrap_or_default(),
        help: String::from_utf8_lossy(help).into(),
        unit: String::from_utf8_lossy(unit).into(),
    }
}
