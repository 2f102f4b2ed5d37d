//! Remote write 1.0. A series is found by its label fields just as they lie in the request.

use std::collections::VecDeque;

use super::{LOOKAHEAD, Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::labels::{Pair, Pairs};
use crate::ingest::protobuf::{BadProtobuf, Fields};
use crate::store::HashedKey;

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let mut begun = VecDeque::with_capacity(LOOKAHEAD + 1);
    for field in Fields::new(message) {
        match field? {
            (1, value) => begun.push_back(begin_series(value.bytes()?, intake)),
            (3, value) => family(value.bytes()?, intake)?,
            (4 | 5, _) => return Err(Malformed::OtherVersion { expected: "1.0", found: "2.0" }),
            _ => {}
        }
        if begun.len() > LOOKAHEAD
            && let Some(series) = begun.pop_front()
        {
            finish_series(series, intake)?;
        }
    }
    begun.into_iter().try_for_each(|series| finish_series(series, intake))
}

/// A series' message, and the labels that it starts with.
type Begun<'a> = (&'a [u8], HashedKey<'a>);

#[inline]
fn begin_series<'a>(message: &'a [u8], intake: &mut Intake<'_>) -> Begun<'a> {
    let mut fields = Fields::new(message);
    fields.skip_run(1);
    (message, intake.hash_ahead(&message[..message.len() - fields.rest().len()]))
}

#[inline(always)]
fn finish_series((message, mut key): Begun<'_>, intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let mut labels_end = key.bytes.len();
    let mut fields = Fields::new(&message[labels_end..]);
    while let Some(field) = fields.next() {
        match field? {
            (1, label) => {
                label.bytes()?;
                labels_end = message.len() - fields.rest().len();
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
    if labels_end > key.bytes.len() {
        key = intake.hash(&message[..labels_end]);
    }
    intake.end_hashed_series(key, || pairs(key.bytes))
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
