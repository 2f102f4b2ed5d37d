//! Exemplars, whose trace and span become labels.

use std::borrow::Cow;

use super::attributes;
use super::point::millis;
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::protobuf::{BadProtobuf, Fields};
use crate::model::Millis;

#[derive(Default)]
pub struct Exemplar<'a> {
    message: &'a [u8],
    time: Millis,
    pub value: f64,
    trace: &'a [u8],
    span: &'a [u8],
}

impl<'a> Exemplar<'a> {
    pub fn read(message: &'a [u8]) -> Result<Self, BadProtobuf> {
        let mut exemplar = Self { message, ..Self::default() };
        for field in Fields::new(message) {
            match field? {
                (2, time) => exemplar.time = millis(time.fixed64()?),
                (3, value) => exemplar.value = value.double()?,
                (4, id) => exemplar.span = id.bytes()?,
                (5, id) => exemplar.trace = id.bytes()?,
                (6, value) => exemplar.value = value.fixed64()? as i64 as f64,
                _ => {}
            }
        }
        Ok(exemplar)
    }

    /// The ids matter most: the attributes are left out if the limit has no room for them all.
    pub fn write(&self, intake: &mut Intake<'_>) -> Result<(), Malformed> {
        let mut labels = Vec::<(&[u8], Cow<'_, [u8]>)>::new();
        for (name, id) in [("trace_id", self.trace), ("span_id", self.span)] {
            if id.iter().any(|&byte| byte != 0) {
                let digits = id.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                let hex = digits.map(|digit| b"0123456789abcdef"[usize::from(digit)]);
                labels.push((name.as_bytes(), hex.collect()));
            }
        }
        let (ids, limit) = (labels.len(), intake.limits().exemplar_chars);
        for attribute in attributes::each(self.message, 7).take(limit) {
            let attribute = attribute?;
            labels.push((attribute.key, attribute.text()?));
        }
        let texts = labels.iter().flat_map(|(name, value)| [*name, value]);
        if texts.map(|text| String::from_utf8_lossy(text).chars().count()).sum::<usize>() > limit {
            labels.truncate(ids);
        }
        let pairs = labels.iter().map(|(name, value)| Ok((*name, &**value)));
        intake.exemplar(pairs, self.time, self.value)
    }
}
