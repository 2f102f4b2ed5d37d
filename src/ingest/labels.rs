//! From labels as they were sent to Prometheus's normal form.

use smallvec::SmallVec;

use super::Limits;
use super::fault::{Fault, quote};
use super::protobuf::BadProtobuf;
use crate::model::Labels;

/// A label's name and value, not yet checked in any way.
pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// A label set that is read from the request only as far as it is needed.
pub trait Pairs<'a>: Iterator<Item = Result<Pair<'a>, BadProtobuf>> {}
impl<'a, I: Iterator<Item = Result<Pair<'a>, BadProtobuf>>> Pairs<'a> for I {}

/// Enough for nearly every series, so that reading one allocates nothing.
const USUAL_LABELS: usize = 24;

/// Reads all pairs, but keeps no more than show that there are too many.
pub fn gather<'a>(
    pairs: impl Pairs<'a>,
    limits: &Limits,
) -> Result<SmallVec<[Pair<'a>; USUAL_LABELS]>, BadProtobuf> {
    let mut kept = SmallVec::new();
    for pair in pairs {
        let pair = pair?;
        if kept.len() <= limits.labels_per_series {
            kept.push(pair);
        }
    }
    Ok(kept)
}

/// Holds labels that were changed on their way to the limits of those that are sent.
pub fn check_all(labels: &Labels, limits: &Limits) -> Result<(), Fault> {
    let pairs = labels.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    normalise(&Vec::from_iter(pairs), limits).map(drop)
}

pub fn of_exemplar(pairs: &[Pair<'_>], limits: &Limits) -> Result<Labels, Fault> {
    let labels = normalise(pairs, limits).map_err(|fault| Fault::Exemplar(fault.into()))?;
    let chars = labels.iter().map(|(name, value)| name.chars().count() + value.chars().count());
    let limit = limits.exemplar_chars;
    if chars.sum::<usize>() > limit { Err(Fault::ExemplarTooLong { limit }) } else { Ok(labels) }
}

pub fn normalise(pairs: &[Pair<'_>], limits: &Limits) -> Result<Labels, Fault> {
    if pairs.len() > limits.labels_per_series {
        return Err(Fault::TooManyLabels { limit: limits.labels_per_series });
    }
    let mut texts = SmallVec::<[_; USUAL_LABELS]>::new();
    for &pair in pairs {
        texts.push(check(pair, limits)?);
    }
    texts.sort_unstable_by_key(|(name, _)| *name);
    match texts.windows(2).find(|two| two[0].0 == two[1].0) {
        Some(two) => Err(Fault::DuplicateLabel(quote(two[0].0.as_bytes()))),
        None => Ok(Labels::from_sorted(texts)),
    }
}

fn check<'a>((name, value): Pair<'a>, limits: &Limits) -> Result<(&'a str, &'a str), Fault> {
    if name.is_empty() && !value.is_empty() {
        Err(Fault::EmptyLabelName)
    } else if name.len() > limits.label_name_bytes {
        Err(Fault::NameTooLong { limit: limits.label_name_bytes })
    } else if value.len() > limits.label_value_bytes {
        Err(Fault::ValueTooLong { label: quote(name), limit: limits.label_value_bytes })
    } else {
        let texts = str::from_utf8(name).ok().zip(str::from_utf8(value).ok());
        texts.ok_or_else(|| Fault::NotUtf8(quote(name)))
    }
}
