//! PromQL text to IR. Imports `ir` and below.
#![allow(unused_variables, clippy::todo)]

use crate::ir::Dag;
use crate::model::{Accuracy, Features, Matcher, Millis, Steps};

/// What a query's meaning depends on besides its text.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub steps: Steps,
    /// Whether this is a range query, even one of a single step.
    pub is_range: bool,
    pub lookback: Millis,
    pub features: Features,
}

#[derive(Clone, Debug)]
pub struct Lowered {
    pub dag: Dag,
    /// From a comment such as `# accuracy=0.01`.
    pub accuracy: Option<Accuracy>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("parse error")]
pub struct ParseError;

pub fn lower(text: &str, context: &Context) -> Result<Lowered, ParseError> {
    todo!()
}
/// Reads a `match[]` parameter.
pub fn parse_selector(text: &str) -> Result<Vec<Matcher>, ParseError> {
    todo!()
}
/// Reads a duration such as `1h30m`.
pub fn parse_duration(text: &str) -> Result<Millis, ParseError> {
    todo!()
}
/// Pretty-prints a query, as `/api/v1/format_query` does.
pub fn format(text: &str, features: Features) -> Result<String, ParseError> {
    todo!()
}
