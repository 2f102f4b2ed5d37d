//! The reply to a query, read from Prometheus's JSON.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};
use serde_json::value::RawValue;

use super::{Response, printable};
use crate::model::{Labels, Millis};

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Result<Data, Refusal>,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub accuracy: Option<Achieved>,
    pub elapsed: Duration,
}

/// A query's failure, as the server tells it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{kind} ({status}): {}", printable(.message))]
pub struct Refusal {
    pub status: u16,
    /// `bad_data`, `execution`, `timeout` and so on.
    pub kind: String,
    pub message: String,
}

/// The `accuracy` key of promgrid's replies.
#[derive(Clone, Debug, Deserialize)]
pub struct Achieved {
    pub requested: String,
    pub bound: Option<f64>,
    pub summarised: f64,
    pub kinds: Vec<String>,
}

/// Any result, in the server's order. A scalar or a string is one series without labels.
#[derive(Clone, Debug, PartialEq)]
pub struct Data {
    pub result_type: ResultType,
    pub series: Vec<Series>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ResultType {
    Scalar,
    String,
    Vector,
    Matrix,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: Labels,
    /// By rising time.
    pub points: Vec<(Millis, Point)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Point {
    Float(f64),
    Histogram(Box<HistogramPoint>),
    Text(Box<str>),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct HistogramPoint {
    pub count: Number,
    pub sum: Number,
    /// Which bounds are included, the lower bound, the upper bound and the count.
    #[serde(default)]
    pub buckets: Vec<(u8, Number, Number, Number)>,
}

/// A float that JSON holds as a string, so that it can be `NaN` or `+Inf`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(pub f64);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    data: Option<RawData<'a>>,
    error_type: Option<String>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
    #[serde(default)]
    infos: Vec<String>,
    accuracy: Option<Achieved>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawData<'a> {
    result_type: ResultType,
    #[serde(borrow)]
    result: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawSeries {
    metric: Labels,
    value: Option<(f64, Number)>,
    values: Vec<(f64, Number)>,
    histogram: Option<(f64, Box<HistogramPoint>)>,
    histograms: Vec<(f64, Box<HistogramPoint>)>,
}

impl Reply {
    /// Fails if the response is not a query's reply at all: a 401, say, or a proxy's error page.
    pub fn read(response: &Response) -> Result<Self> {
        let status = response.status;
        if matches!(status, 401 | 403 | 404) {
            bail!("{}", response.summary());
        }
        let envelope: Envelope<'_> =
            serde_json::from_slice(&response.body).with_context(|| response.summary())?;
        let Envelope { data, error_type, error, warnings, infos, accuracy } = envelope;
        let outcome = match (error, data) {
            (Some(message), _) => {
                Err(Refusal { status, kind: error_type.unwrap_or_default(), message })
            }
            (None, Some(data)) => Ok(data.read().with_context(|| response.summary())?),
            (None, None) => bail!("{}", response.summary()),
        };
        Ok(Self { outcome, warnings, infos, accuracy, elapsed: response.elapsed })
    }

    /// The result of a query that must succeed.
    pub fn data(self) -> Result<Data> {
        Ok(self.outcome?)
    }
}

impl Data {
    /// Every float, series after series.
    pub fn floats(&self) -> impl Iterator<Item = f64> {
        self.series.iter().flat_map(|series| &series.points).filter_map(|(_, point)| point.float())
    }
}

impl Point {
    pub fn float(&self) -> Option<f64> {
        match self {
            Self::Float(value) => Some(*value),
            _ => None,
        }
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Histogram(histogram) => {
                write!(f, "{{count:{:?}, sum:{:?}", histogram.count.0, histogram.sum.0)?;
                for (_, lower, upper, count) in &histogram.buckets {
                    write!(f, ", {:?}..{:?}:{:?}", lower.0, upper.0, count.0)?;
                }
                f.write_str("}")
            }
        }
    }
}

impl RawData<'_> {
    fn read(self) -> serde_json::Result<Data> {
        let json = self.result.get();
        let series = match self.result_type {
            ResultType::Scalar => {
                let value = Some(serde_json::from_str(json)?);
                vec![RawSeries { value, ..RawSeries::default() }.into()]
            }
            ResultType::String => {
                let (time, text) = serde_json::from_str(json)?;
                let points = vec![(millis(time), Point::Text(text))];
                vec![Series { labels: Labels::default(), points }]
            }
            ResultType::Vector | ResultType::Matrix => {
                let series: Option<Vec<RawSeries>> = serde_json::from_str(json)?;
                series.into_iter().flatten().map(Series::from).collect()
            }
        };
        Ok(Data { result_type: self.result_type, series })
    }
}

impl From<RawSeries> for Series {
    fn from(raw: RawSeries) -> Self {
        let floats = raw.value.into_iter().chain(raw.values);
        let histograms = raw.histogram.into_iter().chain(raw.histograms);
        let mut points: Vec<_> = floats
            .map(|(time, Number(value))| (millis(time), Point::Float(value)))
            .chain(histograms.map(|(time, value)| (millis(time), Point::Histogram(value))))
            .collect();
        points.sort_by_key(|(time, _)| *time);
        Self { labels: raw.metric, points }
    }
}

fn millis(seconds: f64) -> Millis {
    Millis((seconds * 1000.0).round() as i64)
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FromText;
        impl Visitor<'_> for FromText {
            type Value = Number;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a float in a string")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Number, E> {
                text.parse().map(Number).map_err(E::custom)
            }
        }
        deserializer.deserialize_str(FromText)
    }
}
