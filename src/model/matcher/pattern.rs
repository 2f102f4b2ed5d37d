//! A regex with groups, for `label_replace`.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_automata::util::captures::Captures;
use serde::{Deserialize, Serialize};

use super::re2::{self, BadRegex};

/// An RE2 regex, anchored at both ends. It is compared and serialised as its text.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(Arc<Compiled>);

struct Compiled {
    text: String,
    regex: Regex,
    groups: Vec<String>,
    weight: usize,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, BadRegex> {
        // Anchored as text, as in Prometheus, where `a)|(b` is therefore valid.
        let re2::Parsed { hir, groups, weight } = re2::parse(&format!("^(?:{text})$"))?;
        let regex = re2::compile(&hir, WhichCaptures::All)?;
        // A search keeps the position of every group for every state.
        let weight = weight * (1 + groups.len() / 4);
        if weight > re2::MAX_REGEX_WEIGHT {
            return Err(BadRegex::too_large());
        }
        Ok(Self(Arc::new(Compiled { text: text.into(), regex, groups, weight })))
    }

    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// Its share of [`MAX_REGEX_WEIGHT`](super::MAX_REGEX_WEIGHT).
    pub fn weight(&self) -> usize {
        self.0.weight
    }

    /// If `value` matches, `template` with `$1`, `${1}`, `$name` and `$$` filled in as Go does it.
    pub fn replace(&self, value: &str, template: &str) -> Option<String> {
        let mut captures = self.0.regex.create_captures();
        self.0.regex.captures(value, &mut captures);
        captures.get_match()?;
        let (mut result, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('$') {
            result.push_str(before);
            let text;
            (text, rest) = match reference(after) {
                Some((name, rest)) => (self.group(name, &captures, value).unwrap_or(""), rest),
                None => ("$", after.strip_prefix('$').unwrap_or(after)),
            };
            result.push_str(text);
        }
        Some(result + rest)
    }

    fn group<'a>(&self, name: &str, captures: &Captures, value: &'a str) -> Option<&'a str> {
        let span = match name.parse::<u16>() {
            Ok(number) if name == "0" || !name.starts_with('0') => {
                captures.get_group(number.into())
            }
            _ => (self.0.groups.iter().zip(1..))
                .filter(|(own, _)| *own == name)
                .find_map(|(_, number)| captures.get_group(number)),
        };
        value.get(span?.range())
    }
}

/// Splits the name in `name…` or `{name}…` from what follows.
fn reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (name, rest) = text.split_at(end);
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl TryFrom<String> for Pattern {
    type Error = BadRegex;
    fn try_from(text: String) -> Result<Self, BadRegex> {
        Self::new(&text)
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.as_str().into()
    }
}
