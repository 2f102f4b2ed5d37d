//! `/federate`: the newest sample of each selected series, in one of Prometheus's scrape formats.

mod escaping;
mod protobuf;
mod text;

use std::borrow::Cow;

use axum::http::HeaderValue;

use crate::api::app::Call;
use crate::api::error::ApiError;
use crate::api::reply::{Document, Reply, Rows};
use crate::engine::{Held, Lane};
use crate::model::histogram::ResetHint;
use crate::model::is_stale_marker;
use crate::model::{Cancel, Histogram, Labels, METRIC_NAME, Millis, Samples, TimeRange};
use escaping::Escaping;

const PROTOBUF: &str = "application/vnd.google.protobuf";
const PROTOBUF_MESSAGE: &str = "io.prometheus.client.MetricFamily";

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Protobuf,
}

/// The type of a metric family. One name may have a family of each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Untyped,
    Histogram,
    GaugeHistogram,
    /// Histograms with exponential buckets, in a format that has no room for them.
    LeftOut,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Float(f64),
    Histogram(&'a Histogram),
}

/// A series' newest sample, with its names escaped.
struct Point<'a> {
    metric: &'a str,
    labels: Vec<(Cow<'a, str>, &'a str)>,
    time: Millis,
    value: Value<'a>,
}

/// A series as it is sent. The order keeps each family together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    family: (Box<str>, Kind),
    bytes: Box<[u8]>,
}

pub fn federate(call: &Call, cancel: &Cancel) -> Reply {
    let (view, (format, escaping)) = (call.view()?, negotiate(call));
    let range = TimeRange::window(Millis::now(), view.options().lookback);
    let selection = view.select(&call.params.selectors()?, range)?;
    let external = call.app.settings.load().external_labels.clone();
    let mut memory = view.budget().reserve(selection.len() * 2 * size_of::<Entry>())?;
    let (mut entries, mut reader, mut out) = (Vec::new(), selection.reader(), Vec::new());
    for row in 0..selection.len() {
        cancel.check()?;
        let Some((time, value)) = newest(reader.read(row, range)?) else { continue };
        let labels = selection.labels(row);
        let (metric, kind) = (escaping.metric(labels.metric()), kind_of(value, format));
        let labels = sent_labels(&labels, &external, escaping);
        let point = Point { metric: &metric, labels, time, value };
        out.clear();
        match format {
            Format::Text if kind == Kind::LeftOut => {
                call.app.metrics.unfederated.inc();
            }
            Format::Text => text::write_series(&point, &mut out),
            Format::Protobuf => protobuf::write_series(&point, &mut out),
        }
        memory.grow(metric.len() + out.len())?;
        entries.push(Entry { family: (metric.into(), kind), bytes: out[..].into() });
    }
    entries.sort_unstable();
    let content_type = match format {
        Format::Text => "text/plain; version=0.0.4; charset=utf-8".into(),
        Format::Protobuf => format!("{PROTOBUF}; proto={PROTOBUF_MESSAGE}; encoding=delimited"),
    };
    let content_type =
        HeaderValue::try_from(format!("{content_type}; escaping={}", escaping.name()))
            .map_err(ApiError::internal)?;
    let rows = Families { entries: Held { value: entries, memory }, format };
    Document { content_type, head: Vec::new(), rows, tail: Vec::new() }.send(call, Lane::Cheap)
}

/// As in Prometheus, an escaping counts even if it is asked with a format that is not served.
fn negotiate(call: &Call) -> (Format, Escaping) {
    let mut escaping = Escaping::Underscores;
    for range in call.accepted() {
        escaping = range.parameter("escaping").and_then(Escaping::named).unwrap_or(escaping);
        if range.is(PROTOBUF)
            && range.parameter("proto") == Some(PROTOBUF_MESSAGE)
            && range.parameter("encoding") == Some("delimited")
        {
            return (Format::Protobuf, escaping);
        } else if range.is("text/plain") {
            break;
        }
    }
    (Format::Text, escaping)
}

/// None if the series has ended.
fn newest(samples: &Samples) -> Option<(Millis, Value<'_>)> {
    let float = samples.times.last().copied().zip(samples.values.last().copied());
    match samples.histograms.last() {
        Some(last) if float.is_none_or(|(time, _)| last.time > time) => {
            (!last.value.is_stale()).then_some((last.time, Value::Histogram(&last.value)))
        }
        _ => float.filter(|(_, value)| !is_stale_marker(*value)).map(|(t, v)| (t, Value::Float(v))),
    }
}

fn kind_of(value: Value<'_>, format: Format) -> Kind {
    match value {
        Value::Float(_) => Kind::Untyped,
        Value::Histogram(own) if format == Format::Text && !own.is_custom() => Kind::LeftOut,
        Value::Histogram(own)
            if format == Format::Protobuf && own.reset_hint == ResetHint::Gauge =>
        {
            Kind::GaugeHistogram
        }
        Value::Histogram(_) => Kind::Histogram,
    }
}

/// A series' own labels but its name, then the external ones that it lacks.
fn sent_labels<'a>(
    own: &'a Labels,
    external: &'a Labels,
    escaping: Escaping,
) -> Vec<(Cow<'a, str>, &'a str)> {
    // An empty `instance` keeps the scraper from adding its own.
    let instance = external.get("instance").is_empty().then_some(("instance", ""));
    let added = external.iter().chain(instance).filter(|(name, _)| own.get(name).is_empty());
    let labels = own.iter().filter(|(name, _)| *name != METRIC_NAME).chain(added);
    labels.map(|(name, value)| (escaping.label(name), value)).collect()
}

/// A histogram with custom buckets as a classic one: each upper bound, and the count up to it.
fn classic_buckets(histogram: &Histogram) -> impl Iterator<Item = (f64, f64)> {
    let bounds = histogram.custom_bounds.as_deref().unwrap_or_default();
    let (mut buckets, mut total) = (histogram.positive.iter().peekable(), 0.0);
    let finite = (0..).zip(bounds).map(move |(index, &bound)| {
        total += buckets.next_if(|bucket| bucket.index == index).map_or(0.0, |bucket| bucket.count);
        (bound, total)
    });
    finite.filter(|(bound, _)| *bound != f64::INFINITY).chain([(f64::INFINITY, histogram.count)])
}

struct Families {
    entries: Held<Vec<Entry>>,
    format: Format,
}

impl Rows for Families {
    const SEPARATOR: &[u8] = b"";

    fn count(&self) -> usize {
        self.entries.len()
    }

    fn size(&self, row: usize) -> usize {
        self.entries[row].bytes.len() + self.entries[row].family.0.len()
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let Entry { family: family @ (name, kind), bytes } = &self.entries[row];
        if row == 0 || self.entries[row - 1].family != *family {
            let members = self.entries[row..].iter().take_while(|entry| entry.family == *family);
            match self.format {
                Format::Text => text::open_family(name, *kind, out),
                Format::Protobuf => {
                    let length = members.map(|entry| entry.bytes.len()).sum();
                    protobuf::open_family(name, *kind, length, out);
                }
            }
        }
        out.extend_from_slice(bytes);
        Ok(())
    }
}
