//! Attributes, whose values can be of any type, as the text of labels.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::names;
use crate::ingest::protobuf::{BadProtobuf, Fields, Value};
use crate::model::{float_text, push_float};

const MAX_DEPTH: usize = 32;

/// Labels by name.
pub type LabelMap<'a> = BTreeMap<Cow<'a, str>, Cow<'a, [u8]>>;

/// A `KeyValue` message.
#[derive(Clone, Copy, Default)]
pub struct Attribute<'a> {
    pub key: &'a [u8],
    value: &'a [u8],
}

impl<'a> Attribute<'a> {
    pub fn read(message: &'a [u8]) -> Result<Self, BadProtobuf> {
        let mut attribute = Self::default();
        for field in Fields::new(message) {
            match field? {
                (1, key) => attribute.key = key.bytes()?,
                (2, value) => attribute.value = value.bytes()?,
                _ => {}
            }
        }
        Ok(attribute)
    }

    /// The value as the OpenTelemetry Collector prints it: lists and maps are JSON.
    pub fn text(&self) -> Result<Cow<'a, [u8]>, BadProtobuf> {
        let text = match variant(self.value)? {
            None => String::new(),
            Some((1, text)) => return Ok(text.bytes()?.into()),
            Some((7, bytes)) => BASE64_STANDARD.encode(bytes.bytes()?),
            Some(_) => json(self.value, 0)?,
        };
        Ok(text.into_bytes().into())
    }
}

/// The attributes in field `number` of a message.
pub fn each(
    message: &[u8],
    number: u32,
) -> impl Iterator<Item = Result<Attribute<'_>, BadProtobuf>> {
    Fields::new(message).repeated(number).map(|attribute| Attribute::read(attribute?))
}

/// Keys that come to one label name have their values joined, in the order of the keys. Of more
/// than `limit` attributes, only enough are read to show that.
pub fn labels<'a>(
    attributes: impl Iterator<Item = Result<Attribute<'a>, BadProtobuf>>,
    limit: usize,
) -> Result<LabelMap<'a>, BadProtobuf> {
    let mut attributes = attributes.take(limit.saturating_add(1)).collect::<Result<Vec<_>, _>>()?;
    attributes.sort_by_key(|attribute| attribute.key);
    let mut labels = LabelMap::new();
    for (index, attribute) in attributes.iter().enumerate() {
        let mut name = names::label(&String::from_utf8_lossy(attribute.key));
        if attributes.len() > limit && labels.contains_key(&*name) {
            // Joined, a list that was cut short could pass for one within the limit.
            name = format!("{name}#{index}");
        }
        let (value, text) = (labels.entry(name.into()).or_default(), attribute.text()?);
        if value.is_empty() {
            *value = text;
        } else {
            value.to_mut().extend([b";", &*text].concat());
        }
    }
    Ok(labels)
}

/// The field that is set in an `AnyValue`.
fn variant(message: &[u8]) -> Result<Option<(u32, Value<'_>)>, BadProtobuf> {
    Fields::new(message).filter(|field| !matches!(field, Ok((8.., _)))).last().transpose()
}

fn json(message: &[u8], depth: usize) -> Result<String, BadProtobuf> {
    if depth > MAX_DEPTH {
        return Err(BadProtobuf::TooDeep);
    }
    let string = |text: &[u8]| serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
    Ok(match variant(message)? {
        Some((1, text)) => string(text.bytes()?),
        Some((2, flag)) => (flag.varint()? != 0).to_string(),
        Some((3, number)) => number.int64()?.to_string(),
        Some((4, number)) => double_text(number.double()?),
        Some((5, list)) => {
            let items = Fields::new(list.bytes()?).repeated(1).map(|item| json(item?, depth + 1));
            format!("[{}]", commas(items)?)
        }
        Some((6, map)) => {
            let mut sorted = BTreeMap::new();
            for entry in each(map.bytes()?, 1) {
                let Attribute { key, value } = entry?;
                sorted.insert(key, value);
            }
            let entry = |(key, value)| Ok(format!("{}:{}", string(key), json(value, depth + 1)?));
            format!("{{{}}}", commas(sorted.into_iter().map(entry))?)
        }
        Some((7, bytes)) => string(BASE64_STANDARD.encode(bytes.bytes()?).as_bytes()),
        _ => "null".into(),
    })
}

fn commas(items: impl Iterator<Item = Result<String, BadProtobuf>>) -> Result<String, BadProtobuf> {
    let mut joined = String::new();
    for item in items {
        joined.extend([if joined.is_empty() { "" } else { "," }, &item?]);
    }
    Ok(joined)
}

/// As JavaScript prints it, which has no zero before a one-digit exponent.
fn double_text(value: f64) -> String {
    if !value.is_finite() {
        return float_text(value).replace('+', "").replace("Inf", "Infinity");
    }
    let mut text = Vec::new();
    push_float(&mut text, value);
    String::from_utf8_lossy(&text).replace("e-0", "e-")
}
