//! Prometheus's text format, version 0.0.4.

use super::escaping::is_plain;
use super::{Kind, Point, Value, classic_buckets};
use crate::model::{BUCKET_LABEL, float_text, push_float};

pub(super) fn open_family(metric: &str, kind: Kind, out: &mut Vec<u8>) {
    let (before, after): (&[u8], &[u8]) = match kind {
        Kind::Untyped => (b"# TYPE ", b" untyped\n"),
        Kind::Histogram | Kind::GaugeHistogram => (b"# TYPE ", b" histogram\n"),
        Kind::LeftOut => (b"# Left out: ", b" has native histograms, which need protobuf\n"),
    };
    out.extend_from_slice(before);
    push_name(out, metric, true);
    out.extend_from_slice(after);
}

pub(super) fn write_series(point: &Point<'_>, out: &mut Vec<u8>) {
    match point.value {
        Value::Float(value) => write_line(point, point.metric, None, value, out),
        Value::Histogram(histogram) => {
            let named = |suffix| format!("{}_{suffix}", point.metric);
            for (bound, count) in classic_buckets(histogram) {
                write_line(point, &named("bucket"), Some(&float_text(bound)), count, out);
            }
            write_line(point, &named("sum"), None, histogram.sum, out);
            write_line(point, &named("count"), None, histogram.count, out);
        }
    }
}

fn write_line(point: &Point<'_>, metric: &str, bound: Option<&str>, value: f64, out: &mut Vec<u8>) {
    if is_plain(metric, true) {
        out.extend_from_slice(metric.as_bytes());
        out.push(b'{');
    } else {
        out.push(b'{');
        push_quoted(out, metric);
        out.push(b',');
    }
    let labels = point.labels.iter().map(|(name, text)| (&**name, *text));
    // There is always an `instance`, so there is a last comma to take away.
    for (name, text) in labels.chain(bound.map(|bound| (BUCKET_LABEL, bound))) {
        push_name(out, name, false);
        out.push(b'=');
        push_quoted(out, text);
        out.push(b',');
    }
    out.pop();
    out.extend_from_slice(b"} ");
    push_float(out, value);
    out.push(b' ');
    out.extend_from_slice(itoa::Buffer::new().format(point.time.0).as_bytes());
    out.push(b'\n');
}

fn push_name(out: &mut Vec<u8>, name: &str, is_metric: bool) {
    match is_plain(name, is_metric) {
        true => out.extend_from_slice(name.as_bytes()),
        false => push_quoted(out, name),
    }
}

fn push_quoted(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | b'\n' => out.extend(byte.escape_ascii()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
