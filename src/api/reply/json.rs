//! The small parts of Prometheus's JSON.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::model::{Millis, push_float};

/// Appends any value as Go's `encoding/json` would write it.
pub fn push_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let start = out.len();
    if let Err(error) = write_json(&mut *out, value) {
        tracing::error!(%error, "a part of a reply has no form in JSON");
        out.truncate(start);
        out.extend_from_slice(b"null");
    }
}

pub fn write_json(out: impl Write, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    value.serialize(&mut Serializer::with_formatter(out, GoStyle))
}

/// Writes whole floats without `.0`, and escapes what means something in HTML or JavaScript.
struct GoStyle;

impl Formatter for GoStyle {
    fn write_f64<W: Write + ?Sized>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        let mut text = Vec::new();
        push_float(&mut text, value);
        out.write_all(&text)
    }

    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        // 0xe2 starts the last two.
        if !text.bytes().fold(false, |any, byte| any | matches!(byte, b'<' | b'>' | b'&' | 0xe2)) {
            return out.write_all(text.as_bytes());
        }
        let mut written = 0;
        for (at, special) in text.char_indices() {
            if matches!(special, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
                write!(out, "{}\\u{:04x}", &text[written..at], u32::from(special))?;
                written = at + special.len_utf8();
            }
        }
        out.write_all(&text.as_bytes()[written..])
    }
}

#[inline]
pub fn push_labels<'a>(out: &mut Vec<u8>, labels: impl Iterator<Item = (&'a str, &'a str)>) {
    out.push(b'{');
    for (index, (name, value)) in labels.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        push_label(out, name, value);
    }
    out.push(b'}');
}

#[inline]
pub fn push_label(out: &mut Vec<u8>, name: &str, value: &str) {
    push_label_text(out, name);
    out.push(b':');
    push_label_text(out, value);
}

/// In labels, Prometheus escapes only what JSON requires.
#[inline]
fn push_label_text(out: &mut Vec<u8>, text: &str) {
    let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    out.push(b'"');
    // No early exit, so that it is vectorised.
    if text.bytes().fold(false, |any, byte| any | is_special(byte)) {
        push_escaped(out, text);
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
}

#[cold]
fn push_escaped(out: &mut Vec<u8>, text: &str) {
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => out.extend(byte.escape_ascii()),
            ..b' ' => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
}

/// Seconds, with three decimals unless they are whole.
#[inline]
pub fn push_time(out: &mut Vec<u8>, time: Millis) {
    if time.0 < 0 {
        out.push(b'-');
    }
    let (seconds, millis) = (time.0.unsigned_abs() / 1000, time.0.unsigned_abs() % 1000);
    out.extend_from_slice(itoa::Buffer::new().format(seconds).as_bytes());
    if millis != 0 {
        let digit = |place: u64| b'0' + (millis / place % 10) as u8;
        out.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }
}

#[inline]
pub fn push_quoted_float(out: &mut Vec<u8>, value: f64) {
    out.push(b'"');
    push_float(out, value);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_have_three_decimals_or_none() {
        let times = [4000, 4050, -5, 1_700_000_000_100];
        let written = times.map(|time| text(|out| push_time(out, Millis(time))));
        assert_eq!(written, ["4", "4.050", "-0.005", "1700000000.100"]);
    }

    #[test]
    fn markup_is_escaped_in_text_but_not_in_labels() {
        let odd = "<é\"\\\n\u{1}\u{2028}";
        assert_eq!(text(|out| push_json(out, odd)), r#""\u003cé\"\\\n\u0001\u2028""#);
        let labels = text(|out| push_labels(out, [("a", odd), ("b", "c")].into_iter()));
        assert_eq!(labels, "{\"a\":\"<é\\\"\\\\\\n\\u0001\u{2028}\",\"b\":\"c\"}");
    }
}
