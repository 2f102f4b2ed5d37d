//! Label matchers and regexes, with RE2's meaning.

mod language;
mod pattern;
mod re2;
mod recent;
mod restriction;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use language::Language;
pub use pattern::Pattern;
pub use re2::{BadRegex, MAX_REGEX_WEIGHT};
pub use restriction::{Restriction, TooManyAlternatives, normalised};

use super::is_plain_label_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MatchOp {
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "!=")]
    NotEqual,
    #[serde(rename = "=~")]
    Regex,
    #[serde(rename = "!~")]
    NotRegex,
}

impl fmt::Display for MatchOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A test of one label's value. An absent label is tested as `""`, and a regex must match the
/// whole value. Clones share the compiled form; matchers are compared and serialised as written.
#[derive(Clone)]
pub struct Matcher(Arc<Compiled>);

struct Compiled {
    written: Written,
    language: Language,
    weight: usize,
    /// Whether the language holds `""`. Each selection asks that for each block.
    has_empty: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Written {
    name: String,
    op: MatchOp,
    value: String,
}

impl Matcher {
    pub fn new(name: &str, op: MatchOp, value: &str) -> Result<Self, BadRegex> {
        let written = (name, op, value);
        match op {
            MatchOp::Equal | MatchOp::NotEqual => Ok(Self::of_literal(written)),
            MatchOp::Regex | MatchOp::NotRegex => recent::recall_or(written, || {
                let (language, weight) = Language::of_regex(value)?;
                Ok(Self::of_language(written, language, weight))
            }),
        }
    }

    pub fn equal(name: &str, value: &str) -> Self {
        Self::of_literal((name, MatchOp::Equal, value))
    }

    fn of_literal(written @ (.., value): (&str, MatchOp, &str)) -> Self {
        Self::of_language(written, Language::Literals(vec![value.into()]), 0)
    }

    fn of_language(
        (name, op, value): (&str, MatchOp, &str),
        language: Language,
        weight: usize,
    ) -> Self {
        let written = Written { name: name.into(), op, value: value.into() };
        Self(Arc::new(Compiled { written, has_empty: language.contains(""), language, weight }))
    }

    /// Accepts exactly these values.
    pub fn one_of<'a>(name: &str, values: impl Iterator<Item = &'a str>) -> Result<Self, BadRegex> {
        Self::new(name, MatchOp::Regex, &Vec::from_iter(values.map(regex_syntax::escape)).join("|"))
    }

    pub fn name(&self) -> &str {
        &self.0.written.name
    }

    pub fn op(&self) -> MatchOp {
        self.0.written.op
    }

    pub fn value(&self) -> &str {
        &self.0.written.value
    }

    pub fn is_negated(&self) -> bool {
        matches!(self.op(), MatchOp::NotEqual | MatchOp::NotRegex)
    }

    pub fn matches(&self, value: &str) -> bool {
        self.0.language.contains(value) != self.is_negated()
    }

    /// Whether it accepts a series that lacks the label.
    pub fn matches_empty(&self) -> bool {
        self.0.has_empty != self.is_negated()
    }

    /// The sorted values that it accepts (or, if negated, refuses), where those can be listed.
    pub fn literals(&self) -> Option<&[String]> {
        match &self.0.language {
            Language::Literals(literals) => Some(literals),
            _ => None,
        }
    }

    /// A text, perhaps empty, that starts every value that it accepts (or, if negated, refuses).
    pub fn prefix(&self) -> &str {
        self.0.language.prefix()
    }

    /// Whether it is known to accept every value, the empty one too.
    pub fn is_always_true(&self) -> bool {
        !self.is_negated() && self.0.language.is_everything()
    }

    /// Whether it is known to accept every series that has the label, as `=~".+"` does.
    pub fn accepts_any_value(&self) -> bool {
        match (&self.0.language, self.is_negated()) {
            (Language::Longer { prefix }, false) => prefix.is_empty(),
            (Language::Literals(refused), true) => refused.iter().all(String::is_empty),
            _ => self.is_always_true(),
        }
    }

    pub fn is_always_false(&self) -> bool {
        self.is_negated() && self.0.language.is_everything()
    }

    /// Its share of [`MAX_REGEX_WEIGHT`].
    pub fn weight(&self) -> usize {
        self.0.weight
    }
}

/// Writes a text as a PromQL string, with Go's escapes.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"")?;
        for c in self.0.chars() {
            match ("\x07\x08\x0c\n\r\t\x0b\\\"".find(c), u32::from(c)) {
                (Some(at), _) => write!(f, "\\{}", &"abfnrtv\\\""[at..=at]),
                (_, code) if c.is_ascii_control() => write!(f, "\\x{code:02x}"),
                (_, code) if c.is_control() || c.is_whitespace() && c != ' ' => {
                    write!(f, "\\u{code:04x}")
                }
                _ => write!(f, "{c}"),
            }?;
        }
        f.write_str("\"")
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            name if is_plain_label_name(name) => f.write_str(name),
            name => Quoted(name).fmt(f),
        }?;
        write!(f, "{}{}", self.op(), Quoted(self.value()))
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.0.written == other.0.written
    }
}

impl Eq for Matcher {}

impl Ord for Matcher {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.written.cmp(&other.0.written)
    }
}

impl PartialOrd for Matcher {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Matcher {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.written.hash(state);
    }
}

impl Serialize for Matcher {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Matcher {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written { name, op, value } = Written::deserialize(deserializer)?;
        Self::new(&name, op, &value).map_err(serde::de::Error::custom)
    }
}
