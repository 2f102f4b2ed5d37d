//! The notation for a series and its points: `m{a="b"} 1+2x3 _ stale {{count:1 buckets:[1]}}x2`.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use crate::model::histogram::{Bucket, ResetHint};
use crate::model::{Histogram, Labels, MatchOp, Millis, STALE_MARKER};
use crate::promql;

#[derive(Clone, Debug)]
pub enum Point {
    Float(f64),
    Histogram {
        value: Histogram,
        /// An expected histogram's reset hint is checked only if it was written.
        has_hint: bool,
    },
}

/// Splits a line into its labels and the rest.
pub fn labels(line: &str) -> Result<(Labels, &str)> {
    static SERIES: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"^[\w:]*(\{("(\\.|[^"\\])*"|'[^']*'|[^"'}])*\})?"#));
    let (series, rest) = line.split_at(SERIES.find(line).map_or(0, |found| found.end()));
    Ok((whole_labels(series)?, rest))
}

/// Reads `m{a="b"}`. An empty text has no labels.
pub fn whole_labels(series: &str) -> Result<Labels> {
    let matchers = promql::parse_selector(if series.trim().is_empty() { "{}" } else { series })?;
    ensure!(matchers.iter().all(|it| it.op() == MatchOp::Equal), "labels take only `=`");
    Ok(matchers.iter().map(|it| (it.name(), it.value())).collect())
}

/// `None` stands for a step without a point.
pub fn points(text: &str) -> Result<Vec<Option<Point>>> {
    expand(text, point, |point, is_minus, step| match (point, step) {
        (Point::Float(value), Point::Float(step)) => {
            *value += if is_minus { -step } else { *step };
            Ok(())
        }
        (
            Point::Histogram { value, has_hint },
            Point::Histogram { value: step, has_hint: hinted },
        ) => {
            *has_hint = *hinted;
            Ok(if is_minus { value.sub(step) } else { value.add(step) }.map(drop)?)
        }
        _ => bail!("a float and a histogram cannot be added"),
    })
}

/// The offsets of start timestamps from their samples.
pub fn start_offsets(text: &str) -> Result<Vec<Option<Millis>>> {
    let offset = |text: &str| -> Result<Millis> {
        let length = promql::parse_duration(text.trim_start_matches(['+', '-']))?;
        Ok(if text.starts_with('-') { -length } else { length })
    };
    expand(text, offset, |offset, is_minus, &step| {
        *offset = if is_minus { *offset - step } else { *offset + step };
        Ok(())
    })
}

/// `_xN` is N gaps, but `axN` and `a+bxN` are `a` and N more.
fn expand<T: Clone>(
    text: &str,
    read: impl Fn(&str) -> Result<T>,
    advance: impl Fn(&mut T, bool, &T) -> Result<()>,
) -> Result<Vec<Option<T>>> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| {
        let term = r"\{\{[^}]*\}\}|[+-]?(?:[0-9.]+[eE][+-]?[0-9]+|[0-9A-Za-wyz._]+)";
        regex(&format!(r"^({term})(?:(?:([+-])({term}))?x([0-9]{{1,7}}))?(?:\s+|$)"))
    });
    let (mut rest, mut values) = (text.trim(), Vec::new());
    while !rest.is_empty() {
        let item = ITEM.captures(rest).with_context(|| format!("cannot read `{rest}`"))?;
        rest = &rest[item[0].len()..];
        let times = item.get(4).map(|times| times.as_str().parse::<usize>()).transpose()?;
        if &item[1] == "_" {
            values.resize(values.len() + times.unwrap_or(1), None);
            continue;
        }
        let mut value = read(&item[1])?;
        let step = item.get(3).map(|step| read(step.as_str())).transpose()?;
        values.push(Some(value.clone()));
        for _ in 0..times.unwrap_or(0) {
            if let Some(step) = &step {
                advance(&mut value, &item[2] == "-", step)?;
            }
            values.push(Some(value.clone()));
        }
    }
    Ok(values)
}

fn point(text: &str) -> Result<Point> {
    match text.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")) {
        Some(fields) => histogram(fields),
        None if text == "stale" => Ok(Point::Float(STALE_MARKER)),
        None => number(text).map(Point::Float),
    }
}

fn histogram(fields: &str) -> Result<Point> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| regex(r"(\w+):\s*(\[[^\]]*\]|\S+)|\S+"));
    let (mut value, mut has_hint) = (Histogram::default(), false);
    let (mut offsets, mut counts) = ([0; 2], [Vec::new(), Vec::new()]);
    for field in FIELD.captures_iter(fields) {
        let text = field.get(2).map_or("", |text| text.as_str());
        let list = || {
            text.trim_matches(['[', ']']).split_whitespace().map(number).collect::<Result<Vec<_>>>()
        };
        match field.get(1).map_or("", |name| name.as_str()) {
            "schema" => value.schema = text.parse()?,
            "sum" => value.sum = number(text)?,
            "count" => value.count = number(text)?,
            "z_bucket" => value.zero_count = number(text)?,
            "z_bucket_w" => value.zero_threshold = number(text)?,
            "custom_values" => value.custom_bounds = Some(list()?.into()),
            "buckets" => counts[0] = list()?,
            "n_buckets" => counts[1] = list()?,
            "offset" => offsets[0] = text.parse()?,
            "n_offset" => offsets[1] = text.parse()?,
            "counter_reset_hint" => (value.reset_hint, has_hint) = (hint(text)?, true),
            _ => bail!("a histogram has no field `{}`", &field[0]),
        }
    }
    [value.positive, value.negative] = [0, 1].map(|side| buckets(offsets[side], &counts[side]));
    Ok(Point::Histogram { value, has_hint })
}

pub fn buckets(first: i32, counts: &[f64]) -> Vec<Bucket> {
    (first..=i32::MAX).zip(counts).map(|(index, &count)| Bucket { index, count }).collect()
}

fn hint(text: &str) -> Result<ResetHint> {
    Ok(match text {
        "unknown" => ResetHint::Unknown,
        "reset" => ResetHint::Reset,
        "not_reset" => ResetHint::NoReset,
        "gauge" => ResetHint::Gauge,
        _ => bail!("`{text}` is no counter reset hint"),
    })
}

fn number(text: &str) -> Result<f64> {
    text.parse().with_context(|| format!("`{text}` is no number"))
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Histogram { value, .. } => {
                write!(f, "{value} (schema {}, {:?})", value.schema, value.reset_hint)
            }
        }
    }
}
