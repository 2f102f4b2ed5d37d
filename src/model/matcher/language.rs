//! The set of strings that a regex stands for, in the form that is quickest to test.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Class, Dot, Hir, HirKind, Look};

use super::re2::{self, BadRegex};

/// How far classes and products may lengthen a list of literals. Each one is an index lookup.
const MAX_EXPANSION_BYTES: usize = 2048;
/// The most characters in a class that is spelled out.
const MAX_CLASS: usize = 64;

pub(super) enum Language {
    /// Sorted and distinct.
    Literals(Vec<String>),
    /// `prefix.*inner.*inner.*suffix`.
    Glob {
        prefix: String,
        inner: Vec<Finder<'static>>,
        suffix: String,
    },
    /// `prefix.+`.
    Longer {
        prefix: String,
    },
    Other {
        prefix: String,
        regex: Regex,
    },
}

impl Language {
    /// Also returns what it weighs.
    pub fn of_regex(pattern: &str) -> Result<(Self, usize), BadRegex> {
        if let Some(literals) = plain_alternatives(pattern) {
            return Ok((Self::of_literals(literals), 0));
        }
        match pattern {
            ".*" => return Ok((Self::glob(vec![String::new(); 2]), 0)),
            ".+" => return Ok((Self::Longer { prefix: String::new() }, 0)),
            _ => {}
        }
        let re2::Parsed { hir, weight, .. } = re2::parse(pattern)?;
        let mut parts = Vec::new();
        flatten(&hir, &mut parts);
        let parts = without_anchors(&parts);
        if let Some(literals) = product(parts.iter().copied(), pattern.len() + MAX_EXPANSION_BYTES)
        {
            return Ok((Self::of_literals(literals), weight));
        }
        let pieces = parts.split(|part| is_wildcard(part, 0)).map(text_of).collect();
        let literal_parts = parts.iter().take_while(|part| literal(part).is_some()).count();
        let prefix = text_of(&parts[..literal_parts]).unwrap_or_default();
        let language = match (pieces, &parts[literal_parts..]) {
            (Some(pieces), [_, ..]) => Self::glob(pieces),
            (_, [rest]) if is_wildcard(rest, 1) => Self::Longer { prefix },
            _ => {
                let whole = vec![Hir::look(Look::Start), hir.clone(), Hir::look(Look::End)];
                let regex = re2::compile(&Hir::concat(whole), WhichCaptures::Implicit)?;
                Self::Other { prefix, regex }
            }
        };
        Ok((language, weight))
    }

    fn of_literals(mut literals: Vec<String>) -> Self {
        literals.sort_unstable();
        literals.dedup();
        Self::Literals(literals)
    }

    /// `pieces` are the texts around the wildcards, so there are at least two.
    fn glob(pieces: Vec<String>) -> Self {
        let mut pieces = pieces.into_iter();
        let prefix = pieces.next().unwrap_or_default();
        let suffix = pieces.next_back().unwrap_or_default();
        let inner = pieces.filter(|piece| !piece.is_empty());
        Self::Glob {
            prefix,
            inner: inner.map(|text| Finder::new(&text).into_owned()).collect(),
            suffix,
        }
    }

    pub fn contains(&self, value: &str) -> bool {
        match self {
            Self::Literals(literals) => literals.binary_search_by(|own| (**own).cmp(value)).is_ok(),
            Self::Glob { prefix, inner, suffix } => (value.strip_prefix(prefix))
                .and_then(|rest| rest.strip_suffix(suffix))
                .and_then(|middle| {
                    inner.iter().try_fold(middle.as_bytes(), |rest, piece| {
                        Some(&rest[piece.find(rest)? + piece.needle().len()..])
                    })
                })
                .is_some(),
            Self::Longer { prefix } => value.len() > prefix.len() && value.starts_with(prefix),
            Self::Other { regex, .. } => regex.is_match(value),
        }
    }

    pub fn is_everything(&self) -> bool {
        matches!(self, Self::Glob { inner, .. } if inner.is_empty()) && self.contains("")
    }

    pub fn prefix(&self) -> &str {
        match self {
            Self::Literals(literals) => match &**literals {
                [only] => only,
                _ => "",
            },
            Self::Glob { prefix, .. } | Self::Longer { prefix } | Self::Other { prefix, .. } => {
                prefix
            }
        }
    }
}

/// Reads `a|b\.c` or `(a|b\.c)`, as Grafana writes a variable's values, without a regex parser.
fn plain_alternatives(pattern: &str) -> Option<Vec<String>> {
    let inside = pattern.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let mut chars = inside.unwrap_or(pattern).chars();
    let (mut literals, mut current) = (Vec::new(), String::new());
    while let Some(c) = chars.next() {
        match c {
            '|' => literals.push(std::mem::take(&mut current)),
            '\\' => current.push(chars.next().filter(char::is_ascii_punctuation)?),
            '.' | '+' | '*' | '?' | '(' | ')' | '[' | '{' | '^' | '$' => return None,
            _ => current.push(c),
        }
    }
    literals.push(current);
    Some(literals)
}

/// Lists what must match in sequence, looking through groups.
fn flatten<'a>(hir: &'a Hir, parts: &mut Vec<&'a Hir>) {
    match hir.kind() {
        HirKind::Capture(capture) => flatten(&capture.sub, parts),
        HirKind::Concat(sequence) => sequence.iter().for_each(|part| flatten(part, parts)),
        _ => parts.push(hir),
    }
}

fn without_anchors<'a, 'b>(mut parts: &'a [&'b Hir]) -> &'a [&'b Hir] {
    if parts.first().is_some_and(|first| *first.kind() == HirKind::Look(Look::Start)) {
        parts = &parts[1..];
    }
    match parts {
        [rest @ .., last] if *last.kind() == HirKind::Look(Look::End) => rest,
        _ => parts,
    }
}

/// Whether this is `.*`, for a `min` of 0, or `.+`, for 1.
fn is_wildcard(hir: &Hir, min: u32) -> bool {
    static ANY: LazyLock<Hir> = LazyLock::new(|| Hir::dot(Dot::AnyChar));
    matches!(hir.kind(), HirKind::Repetition(repetition)
        if (repetition.min, repetition.max) == (min, None) && *repetition.sub == *ANY)
}

fn literal(hir: &Hir) -> Option<&str> {
    match hir.kind() {
        HirKind::Empty => Some(""),
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok(),
        _ => None,
    }
}

fn text_of(parts: &[&Hir]) -> Option<String> {
    parts.iter().map(|part| literal(part)).collect()
}

/// Every string that `hir` matches, if together they take at most `limit` bytes.
fn expand(hir: &Hir, limit: usize) -> Option<Vec<String>> {
    let mut room = limit;
    let mut admit = |text: String| {
        room = room.checked_sub(text.len() + 1)?;
        Some(text)
    };
    match hir.kind() {
        HirKind::Capture(capture) => expand(&capture.sub, limit),
        HirKind::Concat(sequence) => product(sequence.iter(), limit),
        HirKind::Alternation(choices) => choices.iter().try_fold(Vec::new(), |mut all, choice| {
            for text in expand(choice, limit)? {
                all.push(admit(text)?);
            }
            Some(all)
        }),
        HirKind::Class(Class::Unicode(class)) => {
            let chars = class.iter().flat_map(|range| range.start()..=range.end());
            let is_small = class.iter().map(|range| range.len()).sum::<usize>() <= MAX_CLASS;
            is_small.then(|| chars.map(String::from).collect())
        }
        HirKind::Repetition(repetition) if (repetition.min, repetition.max) == (0, Some(1)) => {
            Some([expand(&repetition.sub, limit)?, vec![String::new()]].concat())
        }
        _ => Some(vec![literal(hir)?.into()]),
    }
}

fn product<'a>(parts: impl Iterator<Item = &'a Hir>, limit: usize) -> Option<Vec<String>> {
    let bytes = |texts: &[String]| texts.iter().map(String::len).sum::<usize>();
    // Each part copies the list, so a long chain of them is left to an automaton.
    parts.enumerate().try_fold(vec![String::new()], |heads, (index, part)| {
        let tails = expand(part, limit).filter(|_| index < 16)?;
        let size = (bytes(&heads) + heads.len()) * tails.len() + bytes(&tails) * heads.len();
        let joined =
            heads.iter().flat_map(|head| tails.iter().map(move |tail| [&**head, tail].concat()));
        (size <= limit).then(|| joined.collect())
    })
}
