//! Selectors, and the ranges and time modifiers that follow them and subqueries.

use super::tokens::Kind;
use super::{Dialect, Reader};
use crate::model::{BadRegex, MAX_REGEX_WEIGHT, METRIC_NAME, MatchOp, Matcher, Millis};
use crate::promql::duration;
use crate::promql::error::{Fault, Result, refuse};
use crate::promql::syntax::{At, Duration, Extension, Head, Selector, Shift, Subquery, Term};

const MATCH_OPS: [(&str, MatchOp); 4] = [
    ("=", MatchOp::Equal),
    ("!=", MatchOp::NotEqual),
    ("=~", MatchOp::Regex),
    ("!~", MatchOp::NotRegex),
];

impl<'a> Reader<'a> {
    /// Reads the braces, if any, after `name`.
    pub(super) fn selector(&mut self, name: Option<&'a str>) -> Result<Selector<'a>> {
        let mut matchers = Vec::new();
        if self.tokens.eat("{")? {
            while !self.tokens.eat("}")? {
                matchers.push(self.matcher()?);
                if !self.tokens.eat(",")? && !self.tokens.next.is("}") {
                    return Err(self.tokens.next.unexpected("label matching", r#""," or "}""#));
                }
            }
        }
        matchers.extend(name.map(|name| Matcher::equal(METRIC_NAME, name)));
        Ok(Selector { name, matchers, range: None, extension: None, shift: Shift::default() })
    }

    fn matcher(&mut self) -> Result<Matcher> {
        if !matches!(self.tokens.next.kind, Kind::Word | Kind::Text(_)) {
            return Err(self.tokens.next.unexpected("label matching", r#"identifier or "}""#));
        }
        let label = self.tokens.advance()?;
        let op = MATCH_OPS.into_iter().find(|(symbol, _)| self.tokens.next.is(symbol));
        let (name, op) = match (&label.kind, op) {
            (Kind::Text(metric), None) => return Ok(Matcher::equal(METRIC_NAME, &metric.value)),
            (Kind::Text(name), Some((_, op))) => (&*name.value, op),
            (_, Some((_, op))) => (label.text, op),
            (_, None) => {
                return Err(self
                    .tokens
                    .next
                    .unexpected("label matching", "label matching operator"));
            }
        };
        self.tokens.advance()?;
        let Kind::Text(value) = &self.tokens.next.kind else {
            return Err(self.tokens.next.unexpected("label matching", "string"));
        };
        let matcher =
            Matcher::new(name, op, &value.value).map_err(|error| Fault::at(label.offset, error))?;
        self.regex_weight += matcher.weight();
        if self.regex_weight > MAX_REGEX_WEIGHT {
            refuse!(label.offset, "{}, with the query's other regexps", BadRegex::too_large());
        }
        self.tokens.advance()?;
        Ok(matcher)
    }

    /// Reads all that binds to the term that just ended.
    pub(super) fn suffixes(&mut self, term: &mut Term<'a>) -> Result<()> {
        loop {
            let next = self.tokens.next.offset;
            if self.tokens.eat("[")? {
                self.range(term, next)?;
            } else if self.tokens.eat("offset")? {
                self.offset(term)?;
            } else if self.tokens.eat("@")? {
                self.at(term)?;
            } else if self.tokens.eat("anchored")? {
                self.extend(term, Extension::Anchored)?;
            } else if self.tokens.eat("smoothed")? {
                self.extend(term, Extension::Smoothed)?;
            } else {
                return Ok(());
            }
        }
    }

    fn range(&mut self, term: &mut Term<'a>, bracket: usize) -> Result<()> {
        let range = self.duration(Dialect::Duration, true)?;
        if self.tokens.eat(":")? {
            let has_step = !self.tokens.next.is("]");
            let step = has_step.then(|| self.duration(Dialect::Duration, true)).transpose()?;
            let subquery = Subquery { range, step, shift: Shift::default() };
            if term.subquery.replace(Box::new(subquery)).is_some() {
                refuse!(
                    term.offset,
                    "subquery is only allowed on instant vector, got matrix instead"
                );
            }
            return self.tokens.expect("]", "subquery selector");
        } else if !self.tokens.eat("]")? {
            return Err(self.tokens.next.unexpected("subquery or range", r#"":" or "]""#));
        }
        match (&mut term.head, &term.subquery) {
            (Head::Selector(selector), None) if selector.range.is_none() => match selector.shift {
                Shift { offset: Some(_), .. } => {
                    refuse!(bracket, "no offset modifiers allowed before range")
                }
                Shift { at: Some(_), .. } => {
                    refuse!(bracket, "no @ modifiers allowed before range")
                }
                _ => selector.range = Some(range),
            },
            _ => refuse!(bracket, "ranges only allowed for vector selectors"),
        }
        Ok(())
    }

    fn offset(&mut self, term: &mut Term<'a>) -> Result<()> {
        let dialect =
            if self.tokens.next.is("(") { Dialect::Duration } else { Dialect::DurationOperand };
        let offset = self.duration(dialect, false)?;
        let (start, shift) = (term.offset, shift_of(term, "offset")?);
        if shift.offset.is_some() {
            refuse!(start, "offset may not be set multiple times");
        }
        shift.offset =
            Some(offset).filter(|offset| !matches!(offset, Duration::Fixed(Millis::ZERO)));
        Ok(())
    }

    fn at(&mut self, term: &mut Term<'a>) -> Result<()> {
        let at = if self.tokens.next.is("start") || self.tokens.next.is("end") {
            let is_start = self.tokens.advance()?.is("start");
            self.tokens.expect("(", "@")?;
            self.tokens.expect(")", "@")?;
            if is_start { At::Start } else { At::End }
        } else {
            let seconds = self.signed_number("@", "timestamp")?;
            if seconds.is_nan() || seconds.abs() >= i64::MAX as f64 {
                refuse!(term.offset, "timestamp out of bounds for @ modifier: {seconds:e}");
            }
            At::Time(Millis((seconds * 1e3).round() as i64))
        };
        if shift_of(term, "@")?.at.replace(at).is_some() {
            refuse!(term.offset, "@ <timestamp> may not be set multiple times");
        }
        Ok(())
    }

    fn extend(&mut self, term: &mut Term<'a>, extension: Extension) -> Result<()> {
        let name = extension.name();
        if !self.features.extended_range_selectors {
            refuse!(
                term.offset,
                "{name} modifier is experimental and not enabled: it needs --enable-feature=promql-extended-range-selectors"
            );
        } else if term.subquery.is_some() {
            refuse!(term.offset, "{name} modifier is not supported for subqueries");
        }
        let Head::Selector(selector) = &mut term.head else {
            refuse!(term.offset, "{name} modifier must be preceded by a selector");
        };
        if selector.extension.replace(extension).is_some_and(|earlier| earlier != extension) {
            refuse!(term.offset, "anchored and smoothed modifiers cannot be used together");
        }
        Ok(())
    }

    fn duration(&mut self, dialect: Dialect, must_be_positive: bool) -> Result<Duration<'a>> {
        let start = self.tokens.next.offset;
        let outline = self.expression(dialect)?;
        let literal = outline.terms.iter().try_fold(1.0, |product: f64, term| match term.head {
            Head::Number { value, .. } => Some(product * value),
            Head::Sign { is_minus } => Some(if is_minus { -product } else { product }),
            _ => None,
        });
        match literal.map(|seconds| (seconds, duration::from_seconds(seconds))) {
            Some((_, None)) => refuse!(start, "duration out of range"),
            Some((..=0.0, _)) if must_be_positive => {
                refuse!(start, "duration must be greater than 0")
            }
            Some((_, Some(Millis::ZERO))) if must_be_positive => {
                refuse!(start, "duration must be at least 1ms")
            }
            Some((_, Some(fixed))) => Ok(Duration::Fixed(fixed)),
            None => Ok(Duration::Computed(outline.into_tree()?)),
        }
    }
}

fn shift_of<'t, 'a>(term: &'t mut Term<'a>, modifier: &str) -> Result<&'t mut Shift<'a>> {
    match (&mut term.subquery, &mut term.head) {
        (Some(subquery), _) => Ok(&mut subquery.shift),
        (None, Head::Selector(selector)) => Ok(&mut selector.shift),
        _ => refuse!(
            term.offset,
            "{modifier} modifier must be preceded by an instant vector selector or range vector selector or a subquery"
        ),
    }
}
