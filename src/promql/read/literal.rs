//! Numbers, durations and strings, by Go's rules.

use super::tokens::Kind;
use crate::model::Quoted;
use crate::promql::duration;
use crate::promql::syntax::Text;

/// Reads the number or duration that starts `rest`, and gives its length too.
pub(super) fn number(rest: &str) -> Result<(Kind<'_>, usize), String> {
    let is_hex = rest.starts_with("0x") || rest.starts_with("0X");
    let mut previous = 0;
    let length = rest.bytes().take_while(|&byte| {
        let after_exponent =
            matches!(std::mem::replace(&mut previous, byte), b'e' | b'E') && !is_hex;
        byte.is_ascii_alphanumeric()
            || b"._".contains(&byte)
            || after_exponent && b"+-".contains(&byte)
    });
    let text = &rest[..length.count()];
    let is_duration =
        text.ends_with(['s', 'm', 'h', 'd', 'w', 'y']) && !is_hex && !text.contains('.');
    let value = match is_duration {
        true => duration::parse(text)?.as_seconds(),
        false => plain_number(text, is_hex).ok_or_else(|| {
            format!("bad number or duration syntax: {}", Quoted(&text[..text.len().min(100)]))
        })?,
    };
    Ok((Kind::Number { value, is_duration }, text.len()))
}

fn plain_number(text: &str, is_hex: bool) -> Option<f64> {
    let is_digit =
        |c: char| c.is_ascii_digit() || is_hex && (c.is_ascii_hexdigit() || "xX".contains(c));
    let mut groups = text.split('_').zip(text.split('_').skip(1));
    if !groups.all(|(before, after)| before.ends_with(is_digit) && after.starts_with(is_digit)) {
        return None;
    }
    let digits = text.replace('_', "");
    if is_hex {
        return i64::from_str_radix(&digits[2..], 16).ok().map(|value| value as f64);
    }
    match i64::from_str_radix(&digits, 8) {
        Ok(octal) if digits.starts_with('0') => Some(octal as f64),
        _ => digits.parse().ok().filter(|value: &f64| value.is_finite()),
    }
}

/// Reads the string that starts `rest`, and gives its length too.
pub(super) fn text(rest: &str) -> Result<(Text<'_>, usize), String> {
    let (bytes, mut value, mut at) = (rest.as_bytes(), Vec::new(), 1);
    let (quote, is_raw) = (bytes[0], bytes[0] == b'`');
    loop {
        match bytes.get(at) {
            None if is_raw => return Err("unterminated raw string".into()),
            None => return Err("unterminated quoted string".into()),
            Some(b'\n') if !is_raw => return Err("unterminated quoted string".into()),
            Some(b'\\') if !is_raw => at += unescape(&rest[at + 1..], quote, &mut value)?,
            Some(&byte) if byte == quote => break,
            Some(&byte) => value.push(byte),
        }
        at += 1;
    }
    let text = match String::from_utf8(value) {
        Ok(value) => Text { value, malformed: None },
        Err(error) => Text {
            value: String::from_utf8_lossy(error.as_bytes()).into(),
            malformed: Some(&rest[..=at]),
        },
    };
    Ok((text, at + 1))
}

/// Appends what the escape at the start of `rest` stands for, and returns its length.
fn unescape(rest: &str, quote: u8, value: &mut Vec<u8>) -> Result<usize, String> {
    let first = rest.chars().next().ok_or("escape sequence not terminated")?;
    let (digits, radix) = match first {
        '0'..='7' => (0..3, 8),
        'x' => (1..3, 16),
        'u' => (1..5, 16),
        'U' => (1..9, 16),
        _ => {
            let named = "abfnrtv\\".find(first).map(|at| b"\x07\x08\x0c\n\r\t\x0b\\"[at]);
            let unknown =
                || format!("unknown escape sequence U+{:04X} {first:?}", u32::from(first));
            value
                .push(named.or((first == char::from(quote)).then_some(quote)).ok_or_else(unknown)?);
            return Ok(1);
        }
    };
    let code = (rest.get(digits.clone()))
        .and_then(|digits| {
            digits.chars().try_fold(0, |code, c| Some(code * radix + c.to_digit(radix)?))
        })
        .ok_or("illegal character in escape sequence")?;
    let invalid = "escape sequence is an invalid Unicode code point";
    match first {
        'u' | 'U' => {
            value.extend(char::from_u32(code).ok_or(invalid)?.encode_utf8(&mut [0; 4]).bytes())
        }
        _ => value.push(u8::try_from(code).map_err(|_| invalid)?),
    }
    Ok(digits.end)
}
