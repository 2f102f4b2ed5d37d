//! The fields of OTLP's messages that the decoder reads. Others are skipped, as the specification
//! asks.

/// A field's name in JSON, its number and its type.
pub type Field = (&'static str, u32, Type);

#[derive(Clone, Copy)]
pub enum Type {
    Message(&'static [Field]),
    Text,
    Hex,
    Base64,
    Double,
    Fixed64,
    Varint,
    Sint32,
    Temporality,
}

use Type::*;

const TEMPORALITY: Field = ("aggregationTemporality", 2, Temporality);
const START: Field = ("startTimeUnixNano", 2, Fixed64);
const TIME: Field = ("timeUnixNano", 3, Fixed64);
const COUNT: Field = ("count", 4, Fixed64);
const SUM: Field = ("sum", 5, Double);

pub static REQUEST: [Field; 1] = [("resourceMetrics", 1, Message(&RESOURCE_METRICS))];
static RESOURCE_METRICS: [Field; 2] = [
    ("resource", 1, Message(&[("attributes", 1, Message(&KEY_VALUE))])),
    ("scopeMetrics", 2, Message(&SCOPE_METRICS)),
];
static SCOPE_METRICS: [Field; 3] =
    [("scope", 1, Message(&SCOPE)), ("metrics", 2, Message(&METRIC)), ("schemaUrl", 3, Text)];
static SCOPE: [Field; 3] =
    [("name", 1, Text), ("version", 2, Text), ("attributes", 3, Message(&KEY_VALUE))];
static METRIC: [Field; 8] = [
    ("name", 1, Text),
    ("description", 2, Text),
    ("unit", 3, Text),
    ("gauge", 5, Message(&[("dataPoints", 1, Message(&NUMBER))])),
    (
        "sum",
        7,
        Message(&[("dataPoints", 1, Message(&NUMBER)), TEMPORALITY, ("isMonotonic", 3, Varint)]),
    ),
    ("histogram", 9, Message(&[("dataPoints", 1, Message(&HISTOGRAM)), TEMPORALITY])),
    ("exponentialHistogram", 10, Message(&[("dataPoints", 1, Message(&EXPONENTIAL)), TEMPORALITY])),
    ("summary", 11, Message(&[("dataPoints", 1, Message(&SUMMARY))])),
];
static NUMBER: [Field; 7] = [
    ("attributes", 7, Message(&KEY_VALUE)),
    START,
    TIME,
    ("asDouble", 4, Double),
    ("asInt", 6, Fixed64),
    ("exemplars", 5, Message(&EXEMPLAR)),
    ("flags", 8, Varint),
];
static HISTOGRAM: [Field; 9] = [
    ("attributes", 9, Message(&KEY_VALUE)),
    START,
    TIME,
    COUNT,
    SUM,
    ("bucketCounts", 6, Fixed64),
    ("explicitBounds", 7, Double),
    ("exemplars", 8, Message(&EXEMPLAR)),
    ("flags", 10, Varint),
];
static EXPONENTIAL: [Field; 12] = [
    ("attributes", 1, Message(&KEY_VALUE)),
    START,
    TIME,
    COUNT,
    SUM,
    ("scale", 6, Sint32),
    ("zeroCount", 7, Fixed64),
    ("zeroThreshold", 14, Double),
    ("positive", 8, Message(&BUCKETS)),
    ("negative", 9, Message(&BUCKETS)),
    ("flags", 10, Varint),
    ("exemplars", 11, Message(&EXEMPLAR)),
];
static BUCKETS: [Field; 2] = [("offset", 1, Sint32), ("bucketCounts", 2, Varint)];
static SUMMARY: [Field; 7] = [
    ("attributes", 7, Message(&KEY_VALUE)),
    START,
    TIME,
    COUNT,
    SUM,
    ("quantileValues", 6, Message(&[("quantile", 1, Double), ("value", 2, Double)])),
    ("flags", 8, Varint),
];
static EXEMPLAR: [Field; 6] = [
    ("filteredAttributes", 7, Message(&KEY_VALUE)),
    ("timeUnixNano", 2, Fixed64),
    ("asDouble", 3, Double),
    ("asInt", 6, Fixed64),
    ("spanId", 4, Hex),
    ("traceId", 5, Hex),
];
static KEY_VALUE: [Field; 2] = [("key", 1, Text), ("value", 2, Message(&ANY_VALUE))];
static ANY_VALUE: [Field; 7] = [
    ("stringValue", 1, Text),
    ("boolValue", 2, Varint),
    ("intValue", 3, Varint),
    ("doubleValue", 4, Double),
    ("arrayValue", 5, Message(&[("values", 1, Message(&ANY_VALUE))])),
    ("kvlistValue", 6, Message(&[("values", 1, Message(&KEY_VALUE))])),
    ("bytesValue", 7, Base64),
];
