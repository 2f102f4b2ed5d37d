//! A series' identity: its labels, packed into one string.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The label that holds the metric's name.
pub const METRIC_NAME: &str = "__name__";
/// The label that holds a classic histogram bucket's upper bound.
pub const BUCKET_LABEL: &str = "le";
pub const TYPE_LABEL: &str = "__type__";
/// The labels that describe a metric, and so no longer fit once its values have been changed.
pub const METADATA: [&str; 3] = [METRIC_NAME, TYPE_LABEL, "__unit__"];

/// Lengths are written six bits a byte, which is ASCII, so the packed form is itself a `str` and
/// needs no validation when it is read.
const LENGTH_BITS: u32 = 6;
const LENGTH_CONTINUES: u8 = 1 << LENGTH_BITS;
const USUAL_BYTES: usize = 192;

/// A label set in Prometheus's normal form: sorted by name, names unique, no empty value.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<str>);

impl Labels {
    /// Packs pairs that are already sorted by unique names. Empty values are dropped.
    pub fn from_sorted<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut packed = String::with_capacity(USUAL_BYTES);
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            push_text(&mut packed, name);
            push_text(&mut packed, value);
        }
        let labels = Self(packed.into());
        debug_assert!(labels.iter().is_sorted_by(|a, b| a.0 < b.0));
        labels
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        let mut rest = &*self.0;
        std::iter::from_fn(move || Some((pop_text(&mut rest)?, pop_text(&mut rest)?)))
    }

    /// The label's value, or `""` where it is absent, which PromQL treats alike.
    pub fn get(&self, name: &str) -> &str {
        self.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value)
    }

    pub fn metric(&self) -> &str {
        self.get(METRIC_NAME)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Bytes that are equal exactly when the label sets are.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn push_text(packed: &mut String, text: &str) {
    let mut length = text.len();
    while length >= usize::from(LENGTH_CONTINUES) {
        packed.push(char::from(length as u8 % LENGTH_CONTINUES + LENGTH_CONTINUES));
        length >>= LENGTH_BITS;
    }
    packed.push(char::from(length as u8));
    packed.push_str(text);
}

#[inline(always)]
fn pop_text<'a>(packed: &mut &'a str) -> Option<&'a str> {
    let mut length = 0;
    for (index, byte) in packed.bytes().enumerate() {
        length |= usize::from(byte % LENGTH_CONTINUES) << (index as u32 * LENGTH_BITS);
        if byte < LENGTH_CONTINUES {
            let (text, rest) = packed[index + 1..].split_at(length);
            *packed = rest;
            return Some(text);
        }
    }
    None
}

/// Normalises pairs in any order. Of several with one name, the last counts.
impl<'a> FromIterator<(&'a str, &'a str)> for Labels {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        pairs.reverse();
        pairs.sort_by_key(|(name, _)| *name);
        pairs.dedup_by_key(|(name, _)| *name);
        Self::from_sorted(pairs)
    }
}

impl<'a, const N: usize> From<[(&'a str, &'a str); N]> for Labels {
    fn from(pairs: [(&'a str, &'a str); N]) -> Self {
        pairs.into_iter().collect()
    }
}

/// Prometheus's order: pair by pair, name before value.
impl Ord for Labels {
    fn cmp(&self, other: &Self) -> Ordering {
        // Only the first name or value that differs has to be compared.
        let (own, theirs) = (self.as_bytes(), other.as_bytes());
        let words = own.as_chunks::<8>().0.iter().zip(theirs.as_chunks::<8>().0);
        let mut same = 8 * words.take_while(|(a, b)| a == b).count();
        same += own[same..].iter().zip(&theirs[same..]).take_while(|(a, b)| a == b).count();
        let mut rest = &*self.0;
        loop {
            let start = own.len() - rest.len();
            let text = pop_text(&mut rest);
            if text.is_none() || own.len() - rest.len() > same {
                return text.cmp(&pop_text(&mut &other.0[start..]));
            }
        }
    }
}

impl PartialOrd for Labels {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Whether a label name can be written without quotes.
pub fn is_plain_label_name(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// `{a="1", "b.c"="2"}`, with control characters escaped, so that it is safe in a log line.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, (name, value)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            if is_plain_label_name(name) {
                write!(f, "{separator}{name}={value:?}")?;
            } else {
                write!(f, "{separator}{name:?}={value:?}")?;
            }
        }
        f.write_str("}")
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Labels {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = std::collections::BTreeMap::<String, String>::deserialize(deserializer)?;
        Ok(Self::from_sorted(pairs.iter().map(|(name, value)| (&**name, &**value))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_are_sorted_and_empty_values_dropped() {
        let labels = Labels::from([("b", "1"), ("c", ""), ("a.x", "é\n"), ("b", "2")]);
        assert_eq!(labels.to_string(), r#"{"a.x"="é\n", b="2"}"#);
    }

    #[test]
    fn values_of_any_length_come_back() {
        for length in [1, 63, 64, 65, 4095, 4096, 70_000] {
            let value = "x".repeat(length);
            let labels = Labels::from([("a", &*value), ("b", "2")]);
            assert_eq!((labels.get("a"), labels.get("b")), (&*value, "2"));
        }
    }

    #[test]
    fn order_is_by_text_not_by_length() {
        assert!(Labels::from([("a", "10")]) < Labels::from([("a", "9")]));
        assert!(Labels::from([("a", "1")]) < Labels::from([("a", "1"), ("b", "1")]));
    }

    #[test]
    fn order_is_that_of_the_pairs() {
        let values =
            ["", "1", "é", "ê", "12345678", "123456789", &"x".repeat(70), &"x".repeat(134)];
        let pairs = |a, b| [[("a", a), ("b", b)], [("a", a), ("bb", b)]].map(Labels::from);
        let all =
            Vec::from_iter(values.iter().flat_map(|&a| values.map(|b| pairs(a, b))).flatten());
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            assert_eq!(a.cmp(b), a.iter().cmp(b.iter()), "{a} and {b}");
        }
    }
}
