//! Go's values in `gotmpl`'s. A time, a duration or a histogram is a map that holds its state
//! under a key which no template can spell.

use std::cmp::Ordering;
use std::sync::Arc;

use gotmpl::{TemplateError, Value};

use super::Result;
use super::time::{Duration, Time};
use crate::model::Labels;
use crate::rules::database::Point;

const TIME: &str = "\0time";
const DURATION: &str = "\0duration";
const DISPLAY: &str = "\0display";

pub fn fault(cause: impl ToString) -> TemplateError {
    TemplateError::Exec(cause.to_string())
}

pub fn text(text: impl AsRef<str>) -> Value {
    Value::String(text.as_ref().into())
}

pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(Arc::new(fields.into_iter().map(|(name, value)| (name.into(), value)).collect()))
}

pub fn labels(labels: &Labels) -> Value {
    record(labels.iter().map(|(name, value)| (name, text(value))))
}

pub fn point(point: &Point) -> Value {
    match point {
        Point::Float(value) => Value::Float(*value),
        Point::Histogram(histogram) => record([
            (DISPLAY, text(histogram.to_string())),
            ("Count", Value::Float(histogram.count)),
            ("Sum", Value::Float(histogram.sum)),
            ("Schema", Value::Int(histogram.schema.into())),
            ("ZeroCount", Value::Float(histogram.zero_count)),
            ("ZeroThreshold", Value::Float(histogram.zero_threshold)),
        ]),
    }
}

impl From<Time> for Value {
    fn from(time: Time) -> Self {
        record([(TIME, Value::Int(time.0))])
    }
}

impl From<Duration> for Value {
    fn from(duration: Duration) -> Self {
        record([(DURATION, Value::Int(duration.0))])
    }
}

pub fn as_time(value: &Value) -> Option<Time> {
    value.field(TIME)?.as_int().map(Time)
}

pub fn as_duration(value: &Value) -> Option<Duration> {
    value.field(DURATION)?.as_int().map(Duration)
}

/// The text of a value that has a `String` method in Go.
pub fn as_stringer(value: &Value) -> Option<String> {
    let time = || as_time(value).map(|time| time.to_string());
    let duration = || as_duration(value).map(|duration| duration.to_string());
    value.field(DISPLAY).map(Value::to_string).or_else(time).or_else(duration)
}

pub fn as_text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(|| wrong_type("string", value))
}

pub fn as_list(value: &Value) -> Result<&[Value]> {
    match value {
        Value::List(items) => Ok(items),
        other => Err(wrong_type("a query's result", other)),
    }
}

/// A number, a text that spells one, or a duration in seconds.
pub fn to_float(value: &Value) -> Result<f64> {
    match value {
        Value::String(text) => {
            text.parse().map_err(|_| fault(format_args!("parsing {text:?}: invalid syntax")))
        }
        _ => (value.as_float().or_else(|| as_duration(value).map(Duration::seconds)))
            .ok_or_else(|| fault(format_args!("can't convert {} to float", value.type_name()))),
    }
}

pub fn wrong_type(expected: &str, value: &Value) -> TemplateError {
    fault(format_args!("wrong type for value; expected {expected}; got {}", value.type_name()))
}

pub fn exactly<const N: usize>(args: &[Value]) -> Result<&[Value; N]> {
    let got = args.len();
    args.try_into().map_err(|_| fault(format_args!("wrong number of args: want {N} got {got}")))
}

/// A field, a map's entry, or the result of a method.
pub fn member(receiver: &Value, name: &str, args: &[Value]) -> Result<Value> {
    if let Some(time) = as_time(receiver) {
        return time.call(name, args);
    }
    if let Some(duration) = as_duration(receiver) {
        return duration.call(name, args);
    }
    match receiver {
        Value::Map(_) if args.is_empty() => entry(receiver, &text(name)),
        Value::Map(_) => Err(fault(format_args!("{name} is not a method but has arguments"))),
        Value::Nil => Ok(Value::Nil),
        _ => Err(no_member(name, receiver.type_name())),
    }
}

pub fn no_member(name: &str, kind: &str) -> TemplateError {
    fault(format_args!("can't evaluate field {name} in type {kind}"))
}

/// As `index` finds it. A label that is missing is empty.
pub fn entry(collection: &Value, key: &Value) -> Result<Value> {
    match (collection.index(key)?, collection) {
        (Value::Nil, Value::Map(map)) if map.values().all(|value| value.as_str().is_some()) => {
            Ok(text(""))
        }
        (found, _) => Ok(found),
    }
}

/// `None` where either is NaN.
pub fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    let integer = |value: &Value| match value {
        Value::Int(integer) => Some(*integer),
        _ => as_duration(value).map(|duration| duration.0),
    };
    match (left, right, integer(left).zip(integer(right))) {
        (.., Some((left, right))) => Ok(Some(left.cmp(&right))),
        (Value::Float(left), Value::Float(right), _) => Ok(left.partial_cmp(right)),
        (Value::String(left), Value::String(right), _) => Ok(Some(left.cmp(right))),
        _ => Err(fault("incompatible types for comparison")),
    }
}

pub fn equals(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::Nil, _) | (_, Value::Nil) | (Value::Bool(_), Value::Bool(_)) => Ok(left == right),
        _ => Ok(compare(left, right)? == Some(Ordering::Equal)),
    }
}
