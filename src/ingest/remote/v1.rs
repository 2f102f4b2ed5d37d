//! Remote write 1.0. A series is found by its label fields just as they lie in the request.

use super::{Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::labels::{Pair, Pairs};
use crate::ingest::protobuf::{BadProtobuf, Fields};

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    for field in Fields::new(message) {
        match field? {
            (1, value) => series(value.bytes()?, intake)?,
            (3, value) => family(value.bytes()?, intake)?,
            (4 | 5, _) => return Err(Malformed::OtherVersion { expected: "1.0", found: "2.0" }),
            _ => {}
        }
    }
    Ok(())
}

#[inline]
fn series(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let mut fields = Fields::new(message);
    fields.skip_run(1);
    let mut after_labels = fields.rest().len();
    while let Some(field) = fields.next() {
        match field? {
            (1, label) => {
                label.bytes()?;
                after_labels = fields.rest().len();
            }
            (2, sample) => intake.float(float_sample(sample.bytes()?, Version::V1)?)?,
            (3, exemplar) => {
                let exemplar = exemplar.bytes()?;
                let (time, value) = exemplar_point(exemplar)?;
                intake.exemplar(pairs(exemplar), time, value)?;
            }
            (4, sample) => histogram::decode(sample.bytes()?, intake)?,
            _ => {}
        }
    }
    // Senders write the labels first. If one does not, the key holds more, and is still right.
    let key = &message[..message.len() - after_labels];
    intake.end_series(key, || pairs(key))
}

fn pairs(message: &[u8]) -> impl Pairs<'_> {
    Fields::new(message).repeated(1).map(|label| pair(label?))
}

#[inline]
fn pair(message: &[u8]) -> Result<Pair<'_>, BadProtobuf> {
    let mut pair = Pair::default();
    for field in Fields::new(message) {
        match field? {
            (1, name) => pair.0 = name.bytes()?,
            (2, value) => pair.1 = value.bytes()?,
            _ => {}
        }
    }
    Ok(pair)
}

fn family(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let (mut kind, mut name, mut help, mut unit) = Default::default();
    for field in Fields::new(message) {
        match field? {
            (1, value) => kind = value.varint()?,
            (2, value) => name = value.bytes()?,
            (4, value) => help = value.bytes()?,
            (5, value) => unit = value.bytes()?,
            _ => {}
        }
    }
    intake.metadata(&String::from_utf8_lossy(name), metadata(kind, help, unit))
}
