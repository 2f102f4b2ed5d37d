//! The modifiers of aggregations and binary operators.

use super::Reader;
use super::tokens::Kind;
use crate::ir::{Cardinality, Key, Reduction};
use crate::promql::error::{Result, refuse};
use crate::promql::syntax::{Binary, Head, Operator, Text};

impl Reader<'_> {
    pub(super) fn grouping(&mut self) -> Result<Option<Reduction>> {
        Ok(if self.tokens.eat("by")? {
            Some(Reduction::By(self.labels()?))
        } else if self.tokens.eat("without")? {
            Some(Reduction::Without(self.labels()?))
        } else {
            None
        })
    }

    /// Reads a grouping that follows the arguments.
    pub(super) fn trailing_grouping(&mut self, head: &mut Head<'_>) -> Result<()> {
        if let Head::Call { function, grouping: grouping @ None } = head
            && function.is_aggregation()
        {
            *grouping = self.grouping()?;
        }
        Ok(())
    }

    /// Reads what follows the operator.
    pub(super) fn binary(&mut self, operator: Operator, takes_modifiers: bool) -> Result<Binary> {
        let mut binary = Binary {
            operator,
            as_bool: false,
            key: Key::Ignoring(Vec::new()),
            cardinality: Cardinality::OneToOne,
            fill_left: None,
            fill_right: None,
        };
        if takes_modifiers {
            binary.as_bool = self.tokens.eat("bool")?;
            self.matching(&mut binary)?;
            self.fills(&mut binary)?;
        }
        Ok(binary)
    }

    pub(super) fn signed_number(&mut self, place: &str, expected: &str) -> Result<f64> {
        let is_negative = !self.tokens.eat("+")? && self.tokens.eat("-")?;
        let Kind::Number { value, .. } = self.tokens.next.kind else {
            return Err(self.tokens.next.unexpected(place, expected));
        };
        self.tokens.advance()?;
        Ok(if is_negative { -value } else { value })
    }

    fn matching(&mut self, binary: &mut Binary) -> Result<()> {
        binary.key = if self.tokens.eat("on")? {
            Key::On(self.labels()?)
        } else if self.tokens.eat("ignoring")? {
            Key::Ignoring(self.labels()?)
        } else {
            return Ok(());
        };
        let side = if self.tokens.eat("group_left")? {
            Cardinality::ManyToOne
        } else if self.tokens.eat("group_right")? {
            Cardinality::OneToMany
        } else {
            return Ok(());
        };
        binary.cardinality =
            side(if self.tokens.next.is("(") { self.labels()? } else { Vec::new() });
        Ok(())
    }

    fn fills(&mut self, binary: &mut Binary) -> Result<()> {
        if let both @ Some(_) = self.fill("fill")? {
            (binary.fill_left, binary.fill_right) = (both, both);
            return Ok(());
        }
        binary.fill_left = self.fill("fill_left")?;
        binary.fill_right = self.fill("fill_right")?;
        if binary.fill_left.is_none() {
            binary.fill_left = self.fill("fill_left")?;
        }
        Ok(())
    }

    /// Without a parenthesis after it, the keyword is a metric's name.
    fn fill(&mut self, keyword: &str) -> Result<Option<f64>> {
        if !self.tokens.next.is(keyword) || !self.tokens.is_call_ahead() {
            return Ok(None);
        } else if !self.features.fill_modifiers {
            refuse!(
                self.tokens.next.offset,
                "binop fill modifiers are experimental and not enabled: they need --enable-feature=promql-binop-fill-modifiers"
            );
        }
        self.tokens.advance()?;
        self.tokens.expect("(", keyword)?;
        let value = self.signed_number(keyword, "number")?;
        self.tokens.expect(")", keyword)?;
        Ok(Some(value))
    }

    fn labels(&mut self) -> Result<Vec<String>> {
        const PLACE: &str = "grouping opts";
        self.tokens.expect("(", PLACE)?;
        let mut names = Vec::new();
        while !self.tokens.eat(")")? {
            let next = &self.tokens.next;
            names.push(match &next.kind {
                Kind::Word => next.text.into(),
                Kind::Text(Text { value, malformed: None }) if !value.is_empty() => value.clone(),
                Kind::Text(_) => {
                    refuse!(next.offset, "invalid label name for grouping: {}", next.text)
                }
                _ => return Err(next.unexpected(PLACE, "label")),
            });
            self.tokens.advance()?;
            if !self.tokens.eat(",")? && !self.tokens.next.is(")") {
                return Err(self.tokens.next.unexpected(PLACE, r#""," or ")""#));
            }
        }
        Ok(names)
    }
}
