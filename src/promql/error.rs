//! Why a query was refused, and where.

use std::fmt;

use crate::ir::Position;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ParseError {
    message: String,
    position: Option<Position>,
    is_execution: bool,
}

impl ParseError {
    /// For a query that is well formed but cannot be run.
    pub fn of_execution(message: String) -> Self {
        Self { message, position: None, is_execution: true }
    }

    /// Whether the query is well formed but cannot be run, which the API answers with 422, not 400.
    pub fn is_execution(&self) -> bool {
        self.is_execution
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(position) = self.position {
            write!(f, "{position}: parse error: ")?;
        }
        f.write_str(&self.message)
    }
}

/// A [`ParseError`] whose place is still a byte offset.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    message: String,
    offset: Option<usize>,
    is_execution: bool,
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn at(offset: usize, message: impl ToString) -> Self {
        Self { offset: Some(offset), ..Self::unplaced(message) }
    }

    pub fn unplaced(message: impl ToString) -> Self {
        Self { message: message.to_string(), offset: None, is_execution: false }
    }

    pub fn execution(message: impl ToString) -> Self {
        Self { is_execution: true, ..Self::unplaced(message) }
    }

    pub fn within(self, text: &str) -> ParseError {
        let position = self.offset.map(|offset| Lines::of(text).position(offset));
        ParseError { message: self.message, position, is_execution: self.is_execution }
    }
}

/// Returns a [`Fault`] at an offset, with a formatted message.
macro_rules! refuse {
    ($offset:expr, $($message:tt)+) => {
        return Err($crate::promql::error::Fault::at($offset, format!($($message)+)))
    };
}
pub(super) use refuse;

/// The offsets of a text's line breaks.
pub(super) struct Lines(Vec<usize>);

impl Lines {
    pub fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    /// Columns count bytes, as in Prometheus.
    pub fn position(&self, offset: usize) -> Position {
        let above = &self.0[..self.0.partition_point(|&end| end < offset)];
        let column = above.last().map_or(offset + 1, |end| offset - end);
        Position { line: above.len() as u32 + 1, column: column as u32 }
    }
}
