//! A series as text names it: `name{label="value"}`, or `{"name", "label"="value"}`.

use std::borrow::Cow;

use super::{BadLine, shown};
use crate::model::histogram::General;
use crate::model::{Labels, METRIC_NAME, is_plain_label_name};
use crate::promql::parse_selector;

type Pair<'a> = (Cow<'a, str>, Cow<'a, str>);

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Exposition,
    /// `promtool tsdb dump` and `dump-openmetrics` have all of Go's escapes, and the second quotes
    /// no name, whatever is in it.
    Dump,
}

impl Dialect {
    /// The first has the metric's name among the labels. The second has braces on every line, and
    /// three decimals in every timestamp. Neither writes comments about families.
    pub fn of(line: &str) -> Self {
        let has_name_inside = line.starts_with('{') && line.contains("__name__=\"");
        let mut words = line.rsplitn(3, ' ');
        let has_decimals =
            words.next().and_then(|time| time.split_once('.')).is_some_and(|own| own.1.len() == 3);
        let has_braces =
            words.nth(1).is_some_and(|series| series.ends_with('}') && !series.contains(" # {"));
        if has_name_inside || has_decimals && has_braces { Self::Dump } else { Self::Exposition }
    }

    /// Dots, which OpenTelemetry's names have, can mean nothing else.
    fn allows_unquoted(self, name: &str, others: &[char]) -> bool {
        self == Self::Dump && !name.is_empty() || is_plain_label_name(&name.replace(others, "_"))
    }

    fn unescape(self, text: &str) -> Cow<'_, str> {
        let is_for_go = self == Self::Dump && text.contains('\\');
        // PromQL's strings are Go's.
        let matchers = is_for_go.then(|| parse_selector(&format!("{{a=\"{text}\"}}")).ok());
        matchers
            .flatten()
            .and_then(|own| Some(own.first()?.value().to_owned().into()))
            .unwrap_or_else(|| unescape(text))
    }
}

/// Splits a line after the name and the labels that it starts with, without parsing them.
#[inline]
pub fn split(line: &str, dialect: Dialect) -> Result<(&str, &str), BadLine> {
    let bytes = line.as_bytes();
    let name_end = match dialect {
        Dialect::Exposition => memchr::memchr3(b'{', b' ', b'\t', bytes),
        Dialect::Dump => memchr::memchr(b'{', bytes),
    };
    let name_end = name_end.unwrap_or(line.len());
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
pub fn parse(text: &str, dialect: Dialect, numeric: Option<&str>) -> Result<Labels, BadLine> {
    let (name, mut rest) = text.split_once('{').unwrap_or((text, "}"));
    let name = name.trim_ascii_end();
    let mut pairs = Vec::new();
    if !name.is_empty() {
        if !dialect.allows_unquoted(name, &[':', '.']) {
            return Err(format!("{} is not a metric name", shown(name)).into());
        }
        pairs.push((METRIC_NAME.into(), name.into()));
    }
    while !take(&mut rest, '}') {
        let (name, value) = pair(&mut rest, dialect)?;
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

fn pair<'a>(rest: &mut &'a str, dialect: Dialect) -> Result<Pair<'a>, BadLine> {
    let name = if take(rest, '"') {
        let name = dialect.unescape(quoted(rest)?);
        if !rest.trim_ascii_start().starts_with('=') {
            return Ok((METRIC_NAME.into(), name));
        }
        name
    } else {
        let (name, after) = rest.split_at(rest.find(['=', ',', '}']).unwrap_or(0));
        let name = name.trim_ascii_end();
        if !dialect.allows_unquoted(name, &['.']) {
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
    Ok((name, dialect.unescape(quoted(rest)?)))
}

/// Skips blanks, and then `expected` if that comes next.
fn take(rest: &mut &str, expected: char) -> bool {
    *rest = rest.trim_ascii_start();
    rest.strip_prefix(expected).map(|after| *rest = after).is_some()
}

/// Reads up to and past a closing quote, and leaves the escapes in.
pub fn quoted<'a>(rest: &mut &'a str) -> Result<&'a str, BadLine> {
    let mut escaped = false;
    let end = rest.bytes().position(|byte| {
        let closes = byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        closes
    });
    let (text, after) = rest.split_at(end.ok_or("a quote is not closed")?);
    *rest = &after[1..];
    Ok(text)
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
