//! A series as text names it: `name{label="value"}`, or `{"name", "label"="value"}`.

use std::borrow::Cow;

use super::{BadLine, shown};
use crate::model::histogram::General;
use crate::model::{Labels, METRIC_NAME, is_plain_label_name};

type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

/// Splits a line after the name and the labels that it starts with, without parsing them.
#[inline]
pub fn split(line: &str) -> Result<(&str, &str), BadLine> {
    let bytes = line.as_bytes();
    let name_end = memchr::memchr3(b'{', b' ', b'\t', bytes).unwrap_or(line.len());
    if !line[name_end..].trim_ascii_start().starts_with('{') {
        return Ok(line.split_at(name_end));
    }
    let mut quoted = false;
    let mut rest = bytes.iter().enumerate().skip(name_end);
    while let Some((at, byte)) = rest.next() {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' if quoted => _ = rest.next(),
            b'}' if !quoted => return Ok(line.split_at(at + 1)),
            _ => {}
        }
    }
    Err(if quoted { "a quote is not closed" } else { "the labels have no closing brace" }.into())
}

/// Reads the first part of a [`split`]. `numeric` names the label, if any, whose value is respelled
/// as Prometheus does when it scrapes: `le="1"` is `le="1.0"`.
pub fn parse(text: &str, numeric: Option<&str>) -> Result<Labels, BadLine> {
    let (name, mut rest) = text.split_once('{').unwrap_or((text, "}"));
    let name = name.trim_ascii_end();
    let mut pairs = Vec::new();
    if !name.is_empty() {
        if !is_plain_label_name(&name.replace(':', "_")) {
            return Err(format!("{} is not a metric name", shown(name)).into());
        }
        pairs.push((METRIC_NAME.into(), name.into()));
    }
    while !take(&mut rest, '}') {
        let (name, value) = pair(&mut rest)?;
        let number = value.parse().ok().filter(|_| numeric == Some(&name));
        pairs.push((name, number.map_or(value, |number| respell(number).into())));
        if !take(&mut rest, ',') && !rest.starts_with('}') {
            return Err(format!("expected a comma before {}", shown(rest)).into());
        }
    }
    pairs.sort_unstable();
    if let Some(two) = pairs.windows(2).find(|two| two[0].0 == two[1].0) {
        return Err(format!("the label {} is given twice", shown(&two[0].0)).into());
    }
    Ok(Labels::from_sorted(pairs.iter().map(|(name, value)| (&**name, &**value))))
}

fn pair<'a>(rest: &mut &'a str) -> Result<Pair<'a>, BadLine> {
    let name = if take(rest, '"') {
        let name = quoted(rest)?;
        if !rest.trim_ascii_start().starts_with('=') {
            return Ok((METRIC_NAME.into(), name));
        }
        name
    } else {
        let (name, after) = rest.split_at(rest.find(['=', ',', '}', ' ', '\t']).unwrap_or(0));
        if !is_plain_label_name(name) {
            return Err(format!("expected a label name at {}", shown(rest)).into());
        }
        *rest = after;
        name.into()
    };
    if !(take(rest, '=') && take(rest, '"')) {
        return Err(
            format!("the label {} needs = and a value in double quotes", shown(&name)).into()
        );
    }
    Ok((name, quoted(rest)?))
}

/// Skips blanks, and then `expected` if that comes next.
fn take(rest: &mut &str, expected: char) -> bool {
    *rest = rest.trim_ascii_start();
    rest.strip_prefix(expected).map(|after| *rest = after).is_some()
}

/// Reads up to and past a closing quote.
pub fn quoted<'a>(rest: &mut &'a str) -> Result<Cow<'a, str>, BadLine> {
    let mut escaped = false;
    let end = rest.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    let (text, after) = rest.split_at(end.ok_or("a quote is not closed")?);
    *rest = &after[1..];
    Ok(unescape(text))
}

/// As in Prometheus, a backslash before any other character stays.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let parts = text.split(r"\\").map(|part| part.replace(r"\n", "\n").replace("\\\"", "\""));
    Vec::from_iter(parts).join("\\").into()
}

fn respell(number: f64) -> String {
    let text = General(number + 0.0).to_string();
    if number.is_finite() && !text.contains(['e', '.']) { text + ".0" } else { text }
}
