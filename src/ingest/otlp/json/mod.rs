//! OTLP's JSON form, rewritten as protobuf while it is parsed, so that there is one decoder.
//!
//! `opentelemetry-proto`'s serde types are no substitute: they turn a metric that they cannot read
//! into one without data, which would lose samples without a word.

mod schema;

use std::fmt;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::de::{self, DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use self::schema::Type::*;
use self::schema::{Field, REQUEST};
use crate::ingest::protobuf::PutFields;

pub fn from_json(json: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let mut out = Vec::with_capacity(json.len() / 2);
    let mut parser = serde_json::Deserializer::from_slice(json);
    de::Deserializer::deserialize_map(&mut parser, Members { fields: &REQUEST, out: &mut out })?;
    parser.end()?;
    Ok(out)
}

/// Writes an object's members as a message's fields.
struct Members<'a> {
    fields: &'static [Field],
    out: &'a mut Vec<u8>,
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(field) = map.next_key_seed(Name(self.fields))? {
            match field {
                Some(field) => map.next_value_seed(Member { field, out: self.out })?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Finds a field by its name, in lower camel case or as the schema spells it.
struct Name(&'static [Field]);

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Option<Field>;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Name {
    type Value = Option<Field>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        let name = if name.contains('_') { &name.replace('_', "") } else { name };
        Ok(self.0.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name)).copied())
    }
}

/// Writes a value as a field, and an array as a repeated one.
struct Member<'a> {
    field: Field,
    out: &'a mut Vec<u8>,
}

impl Member<'_> {
    fn integer<E: Error>(self, value: i128) -> Result<(), E> {
        let fits = |least: i64, most: u64| (i128::from(least)..=most.into()).contains(&value);
        match self.field {
            (_, number, Double) => self.out.put_fixed64(number, (value as f64).to_bits()),
            (_, number, Fixed64) if fits(i64::MIN, u64::MAX) => {
                self.out.put_fixed64(number, value as u64);
            }
            (_, number, Varint | Temporality) if fits(i64::MIN, u64::MAX) => {
                self.out.put_varint(number, value as u64);
            }
            (_, number, Sint32) if fits(i32::MIN.into(), i32::MAX as u64) => {
                self.out.put_varint(number, (value << 1 ^ value >> 127) as u64);
            }
            _ => return Err(self.invalid()),
        }
        Ok(())
    }

    fn bytes<E: Error>(self, bytes: Option<impl AsRef<[u8]>>) -> Result<(), E> {
        let bytes = bytes.ok_or_else(|| self.invalid())?;
        self.out.put_bytes(self.field.1, bytes.as_ref());
        Ok(())
    }

    fn invalid<E: Error>(&self) -> E {
        E::custom(format_args!("invalid value for {:?}", self.field.0))
    }
}

impl<'de> DeserializeSeed<'de> for Member<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Member<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a value for {:?}", self.field.0)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        if let Varint = self.field.2 { self.integer(value.into()) } else { Err(self.invalid()) }
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        match self.field {
            (_, number, Double) => self.out.put_fixed64(number, value.to_bits()),
            _ if value.fract() == 0.0 => self.integer(value as i128)?,
            _ => return Err(self.invalid()),
        }
        Ok(())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        match (self.field.2, text) {
            (Text, _) => self.bytes(Some(text)),
            (Hex, _) => self.bytes(hex(text)),
            (Base64, _) => self.bytes(base64(text)),
            (Temporality, "AGGREGATION_TEMPORALITY_UNSPECIFIED") => self.integer(0),
            (Temporality, "AGGREGATION_TEMPORALITY_DELTA") => self.integer(1),
            (Temporality, "AGGREGATION_TEMPORALITY_CUMULATIVE") => self.integer(2),
            (Double, _) => {
                text.parse().map_err(|_| self.invalid()).and_then(|it| self.visit_f64(it))
            }
            _ => text.parse().map_err(|_| self.invalid()).and_then(|it| self.integer(it)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Member { field: self.field, out: self.out })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        let (_, number, Message(fields)) = self.field else { return Err(self.invalid()) };
        self.out.put_nested(number, |out| Members { fields, out }.visit_map(map))
    }
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks() else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    pairs.iter().map(|&[high, low]| Some((digit(high)? << 4 | digit(low)?) as u8)).collect()
}

fn base64(text: &str) -> Option<Vec<u8>> {
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text).ok()
}
