//! Splits a query into tokens, one ahead of the reader.

use std::fmt;

use super::literal;
use crate::model::{Accuracy, Quoted};
use crate::promql::error::{Fault, Result, refuse};
use crate::promql::syntax::Text;

/// Longer ones come before their prefixes.
const SYMBOLS: [&str; 26] = [
    "(", ")", ",", "{", "}", "[", "]", "==", "=~", "=", "!=", "!~", "<=", "</", "<", ">=", ">/",
    ">", "+", "-", "*", "/", "%", "^", "@", ":",
];

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind<'a>,
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Kind<'a> {
    Word,
    Number { value: f64, is_duration: bool },
    Text(Text<'a>),
    Symbol,
    End,
}

pub(super) struct Tokens<'a> {
    text: &'a str,
    pub next: Token<'a>,
    /// From the comments so far.
    pub accuracy: Option<Accuracy>,
    open_parentheses: usize,
    /// The brace or square bracket that is open, inside which a colon is no part of a word.
    inside: Option<&'a str>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let next = Token { kind: Kind::End, text: "", offset: 0 };
        let mut tokens = Self { text, next, accuracy: None, open_parentheses: 0, inside: None };
        tokens.advance()?;
        Ok(tokens)
    }

    /// Takes the next token.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        let offset = self.skip_blanks(self.next.offset + self.next.text.len())?;
        let rest = &self.text[offset..];
        let (kind, length) = self.scan(rest).map_err(|message| Fault::at(offset, message))?;
        Ok(std::mem::replace(&mut self.next, Token { kind, text: &rest[..length], offset }))
    }

    /// Takes the next token if it is this symbol or keyword.
    pub fn eat(&mut self, expected: &str) -> Result<bool> {
        Ok(self.next.is(expected) && self.advance().map(|_| true)?)
    }

    pub fn expect(&mut self, symbol: &str, place: &str) -> Result<()> {
        match self.eat(symbol)? {
            true => Ok(()),
            false => Err(self.next.unexpected(place, &Quoted(symbol).to_string())),
        }
    }

    /// Whether a parenthesis opens after the next token.
    pub fn is_call_ahead(&self) -> bool {
        self.text[self.next.offset + self.next.text.len()..].trim_start().starts_with('(')
    }

    fn skip_blanks(&mut self, offset: usize) -> Result<usize> {
        let mut rest = &self.text[offset..];
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\n', '\r']);
            let offset = self.text.len() - rest.len();
            let Some(comment) = rest.strip_prefix('#') else { return Ok(offset) };
            let line;
            (line, rest) = comment.split_at(comment.find(['\n', '\r']).unwrap_or(comment.len()));
            self.comment(line, offset)?;
        }
    }

    fn comment(&mut self, line: &str, offset: usize) -> Result<()> {
        let Some((_, value)) = line.split_once('=').filter(|(key, _)| key.trim() == "accuracy")
        else {
            return Ok(());
        };
        let value = value.split_whitespace().next().unwrap_or_default();
        let accuracy = value.parse().map_err(|error| Fault::at(offset, error))?;
        match self.accuracy.replace(accuracy) {
            Some(earlier) if earlier != accuracy => {
                refuse!(
                    offset,
                    "an earlier comment sets the accuracy to {earlier}: keep one of them"
                )
            }
            _ => Ok(()),
        }
    }

    /// The kind and the length of the token that starts `rest`.
    fn scan(&mut self, rest: &'a str) -> std::result::Result<(Kind<'a>, usize), String> {
        let in_braces = self.inside == Some("{");
        let is_word_part = |byte: u8| {
            byte.is_ascii_alphanumeric() || byte == b'_' || byte == b':' && self.inside.is_none()
        };
        match *rest.as_bytes() {
            [] if in_braces => Err("unexpected end of input inside braces".into()),
            [] if self.open_parentheses > 0 => Err("unclosed left parenthesis".into()),
            [] if self.inside.is_some() => Err("unclosed left bracket".into()),
            [] => Ok((Kind::End, 0)),
            [b'"' | b'\'' | b'`', ..] => {
                literal::text(rest).map(|(text, end)| (Kind::Text(text), end))
            }
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] if !in_braces => literal::number(rest),
            [first, ..] if is_word_part(first) && !first.is_ascii_digit() => {
                let word = &rest[..rest.bytes().take_while(|&byte| is_word_part(byte)).count()];
                let value = (word.len() == 3 && self.inside.is_none()).then(|| word.parse().ok());
                let number =
                    value.flatten().map(|value| Kind::Number { value, is_duration: false });
                Ok((number.unwrap_or(Kind::Word), word.len()))
            }
            _ => self.symbol(rest).map(|length| (Kind::Symbol, length)),
        }
    }

    fn symbol(&mut self, rest: &'a str) -> std::result::Result<usize, String> {
        let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) else {
            let place = if self.inside == Some("{") { " inside braces" } else { "" };
            let found = rest.chars().next().unwrap_or_default();
            return Err(format!("unexpected character{place}: {found:?}"));
        };
        match symbol {
            "(" => self.open_parentheses += 1,
            ")" if self.open_parentheses == 0 => {
                return Err("unexpected right parenthesis ')'".into());
            }
            ")" => self.open_parentheses -= 1,
            "{" | "[" => self.inside = Some(symbol),
            "}" | "]" => self.inside = None,
            _ => {}
        }
        Ok(symbol.len())
    }
}

impl Token<'_> {
    /// Keywords may be written in any case.
    pub fn is(&self, symbol_or_keyword: &str) -> bool {
        self.text.eq_ignore_ascii_case(symbol_or_keyword)
    }

    pub fn unexpected(&self, place: &str, expected: &str) -> Fault {
        let mut message = format!("unexpected {self}");
        for (joint, detail) in [(" in ", place), (", expected ", expected)] {
            if !detail.is_empty() {
                message.extend([joint, detail]);
            }
        }
        Fault::at(self.offset, message)
    }
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, most) = match self.kind {
            Kind::End => return f.write_str("end of input"),
            Kind::Symbol if "(){}[],=:".contains(self.text) => ("", 1),
            Kind::Symbol => return write!(f, "<op:{}>", self.text),
            Kind::Word => ("identifier ", 100),
            Kind::Number { is_duration: true, .. } => ("duration ", 10),
            Kind::Number { .. } => ("number ", 10),
            Kind::Text(_) => ("string ", 10),
        };
        let shown = &self.text[..self.text.floor_char_boundary(most)];
        write!(f, "{noun}{}{}", Quoted(shown), if shown == self.text { "" } else { "..." })
    }
}
