//! Remote write 1.0. A series is found by its label fields just as they lie in the request.

use super::{Version, exemplar_point, float_sample, histogram, metadata};
use crate::ingest::Malformed;
use crate::ingest::intake::Intake;
use crate::ingest::labels::{Pair, Pairs};
use crate::ingest::protobuf::{BadProtobuf, Fields};
use crate::model::Millis;
use crate::store::HashedKey;

/// So many keys are hashed before the first is looked up, which hides the cache misses.
const SERIES_AT_A_TIME: usize = 32;

pub fn decode(message: &[u8], intake: &mut Intake<'_>) -> Result<(), Malformed> {
    let mut begun = Vec::with_capacity(SERIES_AT_A_TIME);
    for field in Fields::new(message) {
        match field? {
            (1, value) => begun.push(begin_series(value.bytes()?, intake)),
            (3, value) => family(value.bytes()?, intake)?,
            (4 | 5, _) => return Err(Malformed::OtherVersion { expected: "1.0", found: "2.0" }),
            _ => {}
        }
        if begun.len() == SERIES_AT_A_TIME {
            finish_all(&mut begun, intake)?;
        }
    }
    finish_all(&mut begun, intake)
}

/// A series' message, and the hash of the labels that it starts with.
struct Begun<'a> {
    message: &'a [u8],
    key: HashedKey<'a>,
    /// Whether the labels have not been walked, but taken to end where a lone sample seems to start.
    is_guess: bool,
}

#[inline(always)]
fn begin_series<'a>(message: &'a [u8], intake: &mut Intake<'_>) -> Begun<'a> {
    let guess = lone_sample(message).filter(|_| !intake.has_replicas());
    let labels = guess.map_or_else(|| leading_labels(message), |(labels, ..)| labels);
    Begun { message, key: intake.hash_ahead(labels), is_guess: guess.is_some() }
}

#[inline]
fn leading_labels(message: &[u8]) -> &[u8] {
    let mut fields = Fields::new(message);
    fields.skip_run(1);
    &message[..message.len() - fields.rest().len()]
}

/// What comes before a sample that ends the message, and the sample's time and value. That is the
/// usual series of a scrape, with a time from 1971 to 2109, and a zero perhaps left out.
///
/// Read from the end, a label's text can look like this. But then what comes before ends within
/// a field, and so is no known series' key.
#[inline(always)]
fn lone_sample(message: &[u8]) -> Option<(&[u8], Millis, f64)> {
    const TIME_TAG: u8 = 2 << 3;
    const VALUE_TAG: u8 = 1 << 3 | 1;
    const SAMPLE_TAG: u8 = 2 << 3 | 2;
    let (rest, &[TIME_TAG, ref time @ ..]) = message.split_last_chunk::<7>()? else { return None };
    let (labels, value) = match *rest {
        [ref labels @ .., SAMPLE_TAG, 16, VALUE_TAG, a, b, c, d, e, f, g, h] => {
            (labels, f64::from_le_bytes([a, b, c, d, e, f, g, h]))
        }
        [ref labels @ .., SAMPLE_TAG, 7] => (labels, 0.0),
        _ => return None,
    };
    let is_one_varint = time[..5].iter().fold(!time[5], |all, byte| all & byte) >= 0x80;
    let time = time.iter().rev().fold(0, |time, byte| time << 7 | i64::from(byte & 0x7f));
    is_one_varint.then_some((labels, Millis(time), value))
}

#[inline]
fn finish_all(begun: &mut Vec<Begun<'_>>, intake: &mut Intake<'_>) -> Result<(), Malformed> {
    for &Begun { message, mut key, is_guess } in &*begun {
        if is_guess {
            if let Some((_, time, value)) = lone_sample(message)
                && intake.lone_float(key, time, value)?
            {
                continue;
            }
            key = intake.hash(leading_labels(message));
        }
        finish_series(message, key, intake)?;
    }
    begun.clear();
    Ok(())
}

#[inline(always)]
fn finish_series<'a>(
    message: &'a [u8],
    mut key: HashedKey<'a>,
    intake: &mut Intake<'_>,
) -> Result<(), Malformed> {
    let (mut labels_end, mut labels_bytes) = (key.bytes.len(), key.bytes.len());
    let mut fields = Fields::new(&message[labels_end..]);
    while let (before, Some(field)) = (fields.rest().len(), fields.next()) {
        match field? {
            (1, label) => {
                label.bytes()?;
                labels_end = message.len() - fields.rest().len();
                labels_bytes += before - fields.rest().len();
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
    if labels_bytes < labels_end {
        key = intake.hash_apart(&message[..labels_end]);
    } else if labels_end > key.bytes.len() {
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
