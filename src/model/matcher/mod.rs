//! Label matchers.

use serde::{Deserialize, Serialize};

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

/// A test of one label's value. An absent label is tested as `""`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Matcher {
    name: String,
    op: MatchOp,
    value: String,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("error parsing regexp: {0}")]
pub struct BadRegex(String);

impl Matcher {
    pub fn new(name: &str, op: MatchOp, value: &str) -> Result<Self, BadRegex> {
        Ok(Self { name: name.into(), op, value: value.into() })
    }

    pub fn equal(name: &str, value: &str) -> Self {
        Self { name: name.into(), op: MatchOp::Equal, value: value.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn op(&self) -> MatchOp {
        self.op
    }

    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn is_negated(&self) -> bool {
        matches!(self.op, MatchOp::NotEqual | MatchOp::NotRegex)
    }

    pub fn matches(&self, value: &str) -> bool {
        self.literals()
            .expect("regexes are not compiled yet")
            .iter()
            .any(|literal| literal == value)
            != self.is_negated()
    }

    /// The values that it accepts (or, if negated, refuses), where those are a short list.
    pub fn literals(&self) -> Option<&[String]> {
        matches!(self.op, MatchOp::Equal | MatchOp::NotEqual)
            .then(|| std::slice::from_ref(&self.value))
    }

    /// Whether it accepts every value, the empty one too.
    pub fn is_always_true(&self) -> bool {
        self.op == MatchOp::Regex && self.value == ".*"
    }
}
