//! A query as it was written.

use super::error::Result;
use super::functions::Function;
use crate::ir::{BinaryOp, Cardinality, Key, Reduction, SetOp};
use crate::model::{Matcher, Millis};

/// Terms in postfix order: each follows its operands.
#[derive(Debug)]
pub(super) struct Tree<'a>(pub Vec<Term<'a>>);

#[derive(Debug)]
pub(super) struct Term<'a> {
    /// The byte offset of its first token. That of a binary operator is the operator's own.
    pub offset: usize,
    pub head: Head<'a>,
    pub operands: usize,
    pub subquery: Option<Box<Subquery<'a>>>,
}

#[derive(Debug)]
pub(super) enum Head<'a> {
    Number {
        value: f64,
        is_duration: bool,
    },
    Text(Text<'a>),
    Selector(Box<Selector<'a>>),
    Parentheses,
    Sign {
        is_minus: bool,
    },
    Binary(Box<Binary>),
    /// Only an aggregation has a grouping.
    Call {
        function: &'static Function,
        grouping: Option<Reduction>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Text<'a> {
    pub value: String,
    /// The literal as written, if its escapes give bytes that are not UTF-8. `value` has U+FFFD there.
    pub malformed: Option<&'a str>,
}

#[derive(Debug)]
pub(super) struct Selector<'a> {
    /// The name before the braces, which is also the last matcher.
    pub name: Option<&'a str>,
    pub matchers: Vec<Matcher>,
    pub range: Option<Duration<'a>>,
    pub extension: Option<Extension>,
    pub shift: Shift<'a>,
}

#[derive(Debug)]
pub(super) struct Subquery<'a> {
    pub range: Duration<'a>,
    pub step: Option<Duration<'a>>,
    pub shift: Shift<'a>,
}

/// The `offset` and `@` modifiers.
#[derive(Debug, Default)]
pub(super) struct Shift<'a> {
    pub offset: Option<Duration<'a>>,
    pub at: Option<At>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum At {
    Time(Millis),
    Start,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extension {
    Anchored,
    Smoothed,
}

#[derive(Debug)]
pub(super) enum Duration<'a> {
    Fixed(Millis),
    /// Arithmetic in seconds, which may depend on the query's step and range.
    Computed(Tree<'a>),
}

#[derive(Debug)]
pub(super) struct Binary {
    pub operator: Operator,
    pub as_bool: bool,
    pub key: Key,
    pub cardinality: Cardinality,
    pub fill_left: Option<f64>,
    pub fill_right: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Values(BinaryOp),
    Sets(SetOp),
}

impl<'a> Tree<'a> {
    /// Computes a value for each term from those of its operands, and returns the root's.
    pub fn fold<'t, T>(
        &'t self,
        mut visit: impl FnMut(&'t Term<'a>, Vec<T>) -> Result<T>,
    ) -> Result<T> {
        let mut stack = Vec::new();
        for term in &self.0 {
            let operands = stack.split_off(stack.len() - term.operands);
            stack.push(visit(term, operands)?);
        }
        Ok(stack.pop().expect("a tree has a root"))
    }
}

impl Extension {
    pub fn name(self) -> &'static str {
        match self {
            Self::Anchored => "anchored",
            Self::Smoothed => "smoothed",
        }
    }
}

impl Binary {
    pub fn fills(&self) -> bool {
        self.fill_left.is_some() || self.fill_right.is_some()
    }
}

impl Operator {
    const ALL: [(&str, Self); 18] = [
        ("+", Self::Values(BinaryOp::Add)),
        ("-", Self::Values(BinaryOp::Subtract)),
        ("*", Self::Values(BinaryOp::Multiply)),
        ("/", Self::Values(BinaryOp::Divide)),
        ("%", Self::Values(BinaryOp::Modulo)),
        ("^", Self::Values(BinaryOp::Power)),
        ("atan2", Self::Values(BinaryOp::Atan2)),
        ("==", Self::Values(BinaryOp::Equal)),
        ("!=", Self::Values(BinaryOp::NotEqual)),
        ("<", Self::Values(BinaryOp::Less)),
        ("<=", Self::Values(BinaryOp::LessOrEqual)),
        (">", Self::Values(BinaryOp::Greater)),
        (">=", Self::Values(BinaryOp::GreaterOrEqual)),
        ("</", Self::Values(BinaryOp::TrimUpper)),
        (">/", Self::Values(BinaryOp::TrimLower)),
        ("and", Self::Sets(SetOp::And)),
        ("or", Self::Sets(SetOp::Or)),
        ("unless", Self::Sets(SetOp::Unless)),
    ];

    pub fn written(text: &str) -> Option<Self> {
        Self::ALL.iter().find(|(symbol, _)| symbol.eq_ignore_ascii_case(text)).map(|found| found.1)
    }

    pub fn symbol(self) -> &'static str {
        Self::ALL.iter().find(|(_, operator)| *operator == self).map_or("", |found| found.0)
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Values(op) if op.is_comparison())
    }
}
