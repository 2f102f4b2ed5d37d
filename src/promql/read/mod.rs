//! The token pass in front of promql-parser.
//!
//! That parser reports no positions, lacks newer syntax, and reads regexes, strings and durations
//! differently from Prometheus. So this pass enforces the limits and reads each operand and
//! modifier itself, and `shape` leaves precedence and nesting to the parser.

mod literal;
mod modifiers;
mod selector;
mod shape;
mod tokens;

use shape::Outline;
use tokens::{Kind, Token, Tokens};

use super::Limits;
use super::error::{Fault, Result, refuse};
use super::functions::Function;
use super::syntax::{Head, Operator, Tree};
use crate::model::{Accuracy, Features, Matcher};

/// Operands and parentheses are cheap, but are limited too, to this many for each operator allowed.
const TERMS_PER_OPERATOR: usize = 10;
const NOT_METRIC_NAMES: [&str; 6] =
    ["atan2", "bool", "on", "ignoring", "group_left", "group_right"];
const DURATION_FUNCTIONS: [&str; 4] = ["step", "range", "min_of", "max_of"];
const DURATION_OPERATORS: [&str; 6] = ["+", "-", "*", "/", "%", "^"];

pub(super) struct Query<'a> {
    pub tree: Tree<'a>,
    pub accuracy: Option<Accuracy>,
}

pub(super) fn query(text: &str, features: Features, limits: Limits) -> Result<Query<'_>> {
    let mut reader = Reader::new(text, features, limits)?;
    if reader.tokens.next.is("") {
        return Err(Fault::unplaced("unknown position: parse error: no expression found in input"));
    }
    let outline = reader.expression(Dialect::Query)?;
    reader.end()?;
    Ok(Query { tree: outline.into_tree()?, accuracy: reader.tokens.accuracy })
}

pub(super) fn selector(text: &str, limits: Limits) -> Result<Vec<Matcher>> {
    let mut reader = Reader::new(text, Features::default(), limits)?;
    let name = match reader.tokens.next.kind {
        Kind::Word => Some(reader.tokens.advance()?.text),
        _ if reader.tokens.next.is("{") => None,
        _ => return Err(reader.tokens.next.unexpected("", "")),
    };
    let selector = reader.selector(name)?;
    reader.end().map(|()| selector.matchers)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Query,
    Duration,
    /// A duration that ends after its first operand, so that `a offset 1m * 2` doubles `a`.
    DurationOperand,
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    features: Features,
    max_operators: usize,
    operators: usize,
    terms: usize,
    regex_weight: usize,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, features: Features, limits: Limits) -> Result<Self> {
        if text.len() > limits.max_bytes {
            let (length, limit) = (text.len(), limits.max_bytes);
            return Err(Fault::unplaced(format!(
                "the query is {length} bytes long, and the limit is {limit}"
            )));
        }
        let max_operators = limits.max_operators.min(Limits::MOST_OPERATORS);
        let tokens = Tokens::new(text)?;
        Ok(Self { tokens, features, max_operators, operators: 0, terms: 0, regex_weight: 0 })
    }

    fn end(&self) -> Result<()> {
        if self.tokens.next.is("") { Ok(()) } else { Err(self.tokens.next.unexpected("", "")) }
    }

    /// Reads operands and operators in turn, up to a token that cannot continue the expression.
    fn expression(&mut self, dialect: Dialect) -> Result<Outline<'a>> {
        let mut outline = Outline::default();
        // The terms whose parenthesis is open.
        let mut open = Vec::new();
        loop {
            let offset = self.tokens.next.offset;
            let head = self.operand_or_prefix(dialect)?;
            let term = self.push(&mut outline, head, offset)?;
            match outline.terms[term].head {
                Head::Sign { .. } => continue,
                Head::Call { .. } if self.tokens.next.is(")") => open.push(term),
                Head::Call { .. } | Head::Parentheses => {
                    open.push(term);
                    if open.len() > self.max_operators {
                        refuse!(
                            offset,
                            "parentheses nest deeper than the limit of {}",
                            self.max_operators
                        );
                    }
                    continue;
                }
                _ if dialect == Dialect::Query => self.suffixes(&mut outline.terms[term])?,
                _ => {}
            }
            while self.tokens.next.is(")")
                && let Some(term) = open.pop()
            {
                self.tokens.advance()?;
                outline.punctuate(')');
                if dialect == Dialect::Query {
                    self.trailing_grouping(&mut outline.terms[term].head)?;
                    self.suffixes(&mut outline.terms[term])?;
                }
            }
            if !self.separator(dialect, &mut outline, open.last().copied())? {
                return Ok(outline);
            }
        }
    }

    /// Reads a comma or a binary operator, and says whether there was one.
    fn separator(
        &mut self,
        dialect: Dialect,
        outline: &mut Outline<'a>,
        open: Option<usize>,
    ) -> Result<bool> {
        let Token { text, offset, .. } = self.tokens.next;
        let operator = Operator::written(text).filter(|_| match dialect {
            Dialect::Query => true,
            Dialect::DurationOperand if open.is_none() => false,
            _ => DURATION_OPERATORS.contains(&text),
        });
        if let Some(operator) = operator {
            self.tokens.advance()?;
            let binary = self.binary(operator, dialect == Dialect::Query)?;
            self.push(outline, Head::Binary(Box::new(binary)), offset)?;
            return Ok(true);
        }
        let Some(open) = open else { return Ok(false) };
        if !matches!(outline.terms[open].head, Head::Call { .. }) || !self.tokens.eat(",")? {
            return Err(self.tokens.next.unexpected("", ""));
        } else if self.tokens.next.is(")") {
            refuse!(offset, "trailing commas not allowed in function call args");
        }
        outline.punctuate(',');
        Ok(true)
    }

    fn operand_or_prefix(&mut self, dialect: Dialect) -> Result<Head<'a>> {
        let next = &self.tokens.next;
        let is_query = dialect == Dialect::Query;
        let head = match &next.kind {
            &Kind::Number { value, is_duration } => Head::Number { value, is_duration },
            Kind::Symbol if next.is("(") => Head::Parentheses,
            Kind::Symbol if next.is("-") || next.is("+") => Head::Sign { is_minus: next.is("-") },
            _ if !is_query => return self.duration_call(),
            Kind::Text(text) => Head::Text(text.clone()),
            Kind::Symbol if next.is("{") => {
                return Ok(Head::Selector(Box::new(self.selector(None)?)));
            }
            Kind::Word if !NOT_METRIC_NAMES.iter().any(|word| next.is(word)) => {
                return self.named();
            }
            _ => return Err(next.unexpected("", "")),
        };
        self.tokens.advance()?;
        Ok(head)
    }

    /// Reads a selector that has a name, or a call up to its opening parenthesis.
    fn named(&mut self) -> Result<Head<'a>> {
        let Token { text: name, offset, .. } = self.tokens.advance()?;
        let has_grouping = self.tokens.next.is("by") || self.tokens.next.is("without");
        let is_call = self.tokens.next.is("(");
        let function = (is_call || has_grouping).then(|| Function::named(name)).flatten();
        let function = match function {
            Some(function) if is_call || function.is_aggregation() => function,
            None if is_call => refuse!(offset, "unknown function with name \"{name}\""),
            _ => return Ok(Head::Selector(Box::new(self.selector(Some(name))?))),
        };
        if function.is_experimental && !self.features.experimental_functions {
            refuse!(
                offset,
                "function \"{name}\" is not enabled: it needs --enable-feature=promql-experimental-functions"
            );
        }
        let grouping = self.grouping()?;
        self.tokens.expect("(", "aggregation")?;
        Ok(Head::Call { function, grouping })
    }

    fn duration_call(&mut self) -> Result<Head<'a>> {
        let name = DURATION_FUNCTIONS.into_iter().find(|name| self.tokens.next.is(name));
        let Some(function) = name.and_then(Function::named) else {
            return Err(self
                .tokens
                .next
                .unexpected("duration", "number, duration, step(), or range()"));
        };
        self.tokens.advance()?;
        self.tokens.expect("(", "duration")?;
        Ok(Head::Call { function, grouping: None })
    }

    fn push(&mut self, outline: &mut Outline<'a>, head: Head<'a>, offset: usize) -> Result<usize> {
        let is_operator = matches!(head, Head::Sign { .. } | Head::Binary(_) | Head::Call { .. });
        self.operators += usize::from(is_operator);
        self.terms += 1;
        let (max_operators, max_terms) =
            (self.max_operators, self.max_operators * TERMS_PER_OPERATOR);
        if self.operators > max_operators {
            refuse!(
                offset,
                "the query has more operators and calls than the limit of {max_operators}"
            );
        } else if self.terms > max_terms {
            refuse!(offset, "the query has more terms than the limit of {max_terms}");
        }
        Ok(outline.push(head, offset))
    }
}
