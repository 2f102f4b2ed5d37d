//! PromQL text to IR. Imports `ir` and below.
//!
//! `read` turns the text into a `syntax::Tree`, `check` gives that types, and `lower` builds the
//! IR. None of them recurses over a query's nesting.

mod check;
mod duration;
mod error;
mod functions;
mod lower;
mod print;
mod read;
mod syntax;
mod unparse;

pub use error::ParseError;
pub use unparse::unparse;

use error::Fault;
use syntax::{Head, Tree};

use crate::ir::Dag;
use crate::model::{Accuracy, Features, Matcher, Millis, Steps};

/// Prometheus uses its rules' evaluation interval here, whose default this is.
pub const DEFAULT_SUBQUERY_STEP: Millis = Millis::minutes(1);

/// What a query's meaning depends on besides its text.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub steps: Steps,
    /// Whether this is a range query, even one of a single step.
    pub is_range: bool,
    pub lookback: Millis,
    pub features: Features,
    /// The end that the request named, which may lie after the last step.
    pub end: Millis,
    pub limits: Limits,
    /// The step of a subquery that names none.
    pub subquery_step: Millis,
}

impl Context {
    /// An instant query with the default settings.
    pub fn instant(time: Millis) -> Self {
        Self { is_range: false, ..Self::range(Steps::instant(time)) }
    }

    /// A range query with the default settings.
    pub fn range(steps: Steps) -> Self {
        Self {
            steps,
            is_range: true,
            lookback: Millis::minutes(5),
            features: Features::default(),
            end: steps.last(),
            limits: Limits::default(),
            subquery_step: DEFAULT_SUBQUERY_STEP,
        }
    }
}

/// How large a query may be.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_bytes: usize,
    /// Operators and calls together. Parentheses may nest as deep.
    pub max_operators: usize,
}

impl Limits {
    /// The most that `max_operators` can be raised to, as each one takes room on the stack.
    pub const MOST_OPERATORS: usize = 4000;
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 256 << 10, max_operators: 1000 }
    }
}

#[derive(Clone, Debug)]
pub struct Lowered {
    pub dag: Dag,
    /// From a comment such as `# accuracy=0.01`.
    pub accuracy: Option<Accuracy>,
}

pub fn lower(text: &str, context: &Context) -> Result<Lowered, ParseError> {
    let lower = || {
        let read::Query { tree, accuracy } = read::query(text, context.features, context.limits)?;
        check::query(&tree, context.is_range)?;
        Ok(Lowered { dag: lower::lower(&tree, text, context)?, accuracy })
    };
    lower().map_err(|fault: Fault| fault.within(text))
}

/// Reads a `match[]` parameter, which may match everything.
pub fn parse_selector(text: &str) -> Result<Vec<Matcher>, ParseError> {
    read::selector(text, Limits::default()).map_err(|fault| fault.within(text))
}

/// Reads a duration such as `1h30m`.
pub fn parse_duration(text: &str) -> Result<Millis, ParseError> {
    duration::parse(text).map_err(|message| Fault::unplaced(message).within(text))
}

/// Writes a duration such as `1h30m`.
pub fn format_duration(duration: Millis) -> String {
    duration::format(duration)
}

/// The matchers of every selector in a query.
pub fn selectors(text: &str, features: Features) -> Result<Vec<Vec<Matcher>>, ParseError> {
    let tree = parse(text, features)?;
    let selectors = tree.0.into_iter().filter_map(|term| match term.head {
        Head::Selector(selector) => Some(selector.matchers),
        _ => None,
    });
    Ok(selectors.collect())
}

/// Pretty-prints a query, as `/api/v1/format_query` does.
pub fn format(text: &str, features: Features) -> Result<String, ParseError> {
    print::pretty(&parse(text, features)?).map_err(|fault| fault.within(text))
}

/// Prints a query on one line, as `/api/v1/rules` shows it.
pub fn canonical(text: &str, features: Features) -> Result<String, ParseError> {
    print::write(&parse(text, features)?, usize::MAX).map_err(|fault| fault.within(text))
}

fn parse(text: &str, features: Features) -> Result<Tree<'_>, ParseError> {
    read::query(text, features, Limits::default())
        .and_then(|query| check::query(&query.tree, false).map(|()| query.tree))
        .map_err(|fault| fault.within(text))
}
