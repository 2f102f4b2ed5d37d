//! VictoriaMetrics's export format: a JSON object a line, each with one series' samples.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::batch::Batcher;
use super::text::{BadLine, Clock, Unit};
use crate::cli::client::Number;
use crate::model::{Labels, Millis, STALE_MARKER};

/// A long line is spread over several requests.
const SAMPLES_AT_A_TIME: usize = 10_000;

/// A string, or else a number that JSON does not have, as older versions and Python write it.
static BARE_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:[^"\\]|\\.)*"|([+-]?(?i:inf(?:inity)?|nan))"#).expect("a valid pattern")
});

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    metric: &'a RawValue,
    /// VictoriaMetrics writes a stale marker as null.
    values: Vec<Option<Value>>,
    #[serde(borrow)]
    timestamps: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a number, or a string such as \"Infinity\"")]
enum Value {
    Number(f64),
    Text(Number),
}

/// A line of text can start with `{"` too, but has no colon after that name.
pub fn is_object(line: &str) -> bool {
    let key = line.strip_prefix('{').and_then(|rest| rest.trim_start().strip_prefix('"'));
    let after_key = key.and_then(|key| key.split_once('"'));
    after_key.is_some_and(|(key, rest)| !key.ends_with('\\') && rest.trim_start().starts_with(':'))
}

/// The outer error ends the import, and the inner one only this line.
pub fn read(
    line: &str,
    clock: Clock,
    batcher: &mut Batcher<'_>,
    position: &dyn Display,
) -> Result<Result<(), BadLine>> {
    let mut parsed = parse(line, clock);
    let quoted = if parsed.is_ok() { line.into() } else { quote_bare_numbers(line) };
    if quoted.len() > line.len() {
        parsed = parse(&quoted, clock);
    }
    let (line, labels, times) = match parsed {
        Ok(parsed) => parsed,
        Err(cause) => return Ok(Err(cause)),
    };
    let values = line.values.chunks(SAMPLES_AT_A_TIME);
    for (times, values) in times.chunks(SAMPLES_AT_A_TIME).zip(values) {
        let slot = batcher.slot(line.metric.get().as_bytes(), || anyhow::Ok(labels.clone()))?;
        for (&time, value) in times.iter().zip(values) {
            let value = match value {
                Some(Value::Number(value) | Value::Text(Number(value))) => *value,
                None => STALE_MARKER,
            };
            batcher.float(slot, time, value);
        }
        batcher.flush_if_full(position)?;
    }
    Ok(Ok(()))
}

fn quote_bare_numbers(line: &str) -> Cow<'_, str> {
    BARE_NUMBER.replace_all(line, |found: &Captures<'_>| match found.get(1) {
        Some(number) => format!("\"{}\"", number.as_str()),
        None => found[0].to_owned(),
    })
}

fn parse(line: &str, clock: Clock) -> Result<(Line<'_>, Labels, Vec<Millis>), BadLine> {
    let cause = |error: serde_json::Error| error.to_string().replace("line 1 column", "column");
    let line: Line<'_> = serde_json::from_str(line).map_err(cause)?;
    let labels: Labels = serde_json::from_str(line.metric.get()).map_err(cause)?;
    let (values, times) = (line.values.len(), line.timestamps.len());
    if labels.metric().is_empty() {
        return Err("the metric has no __name__".into());
    } else if values != times {
        return Err(format!("there are {values} values, but {times} timestamps").into());
    }
    // The format has milliseconds, so only a timestamp's size can show that it does not.
    let time = |text: &&RawValue| clock.read_or(text.get(), Some(Unit::Milliseconds));
    let times = line.timestamps.iter().map(time).collect::<Result<_, _>>()?;
    Ok((line, labels, times))
}
