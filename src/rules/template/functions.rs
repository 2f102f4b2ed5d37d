//! Prometheus's template functions, and those of Go's that `gotmpl` does differently.

use std::cmp::Ordering;
use std::net::IpAddr;
use std::sync::Arc;

use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};
use regex::Regex;

use super::printing::{built_in_printf, plain, print, printf};
use super::time::{Duration, Time};
use super::values::{self, as_list, as_text, exactly, fault, text, to_float};
use super::{Result, link};
use crate::promql;

/// The functions that rewritten trees call. No template can spell their names.
pub const MEMBER: &str = "\0member";
pub const SHOW: &str = "\0show";

const LARGE: [&str; 8] = ["k", "M", "G", "T", "P", "E", "Z", "Y"];
const BINARY: [&str; 8] = ["ki", "Mi", "Gi", "Ti", "Pi", "Ei", "Zi", "Yi"];
const SMALL: [&str; 8] = ["m", "u", "n", "p", "f", "a", "z", "y"];

type Function = fn(&[Value]) -> Result<Value>;

const FUNCTIONS: &[(&str, Function)] = &[
    (SHOW, |args| match exactly(args)? {
        [same @ (Value::Nil | Value::String(_))] => Ok(same.clone()),
        [other] => Ok(text(plain(other))),
    }),
    (MEMBER, |args| match args {
        [receiver, name, args @ ..] => values::member(receiver, as_text(name)?, args),
        _ => Err(fault("a member needs a receiver and a name")),
    }),
    ("index", |args| {
        let (collection, keys) = args.split_first().ok_or_else(|| fault("nothing to index"))?;
        keys.iter().try_fold(collection.clone(), |found, key| values::entry(&found, key))
    }),
    ("print", |args| Ok(text(print(args)))),
    ("println", |args| Ok(text(Vec::from_iter(args.iter().map(plain)).join(" ") + "\n"))),
    ("printf", |args| printf(args).map(text)),
    ("eq", |args| match args {
        [first, others @ ..] if !others.is_empty() => others
            .iter()
            .try_fold(false, |found, other| Ok(found || values::equals(first, other)?))
            .map(Value::Bool),
        _ => Err(fault("missing argument for comparison")),
    }),
    ("ne", |args| exactly(args).and_then(|[a, b]| Ok(Value::Bool(!values::equals(a, b)?)))),
    // Go takes `gt` to be "not `le`", so NaN is greater than everything.
    ("lt", |args| ordered(args, |order| order.is_some_and(Ordering::is_lt))),
    ("le", |args| ordered(args, |order| order.is_some_and(Ordering::is_le))),
    ("gt", |args| ordered(args, |order| order.is_none_or(Ordering::is_gt))),
    ("ge", |args| ordered(args, |order| order.is_none_or(Ordering::is_ge))),
    ("first", |args| {
        let first = as_list(&exactly::<1>(args)?[0])?.first().cloned();
        first.ok_or_else(|| fault("first() called on vector with no elements"))
    }),
    ("label", |args| exactly(args).and_then(|[name, sample]| label(name, sample))),
    ("strvalue", |args| exactly(args).and_then(|[sample]| label(&text("__value__"), sample))),
    ("value", |args| exactly(args).and_then(|[sample]| field_of_sample(sample, "Value").cloned())),
    ("sortByLabel", sort_by_label),
    ("args", |args| {
        let named = (0..).zip(args).map(|(at, value)| (format!("arg{at}").into(), value.clone()));
        Ok(Value::Map(Arc::new(named.collect())))
    }),
    ("reReplaceAll", |args| {
        let [pattern, replacement, subject] = exactly(args)?;
        Ok(text(regex(pattern)?.replace_all(as_text(subject)?, as_text(replacement)?)))
    }),
    ("match", |args| {
        let [pattern, subject] = exactly(args)?;
        Ok(Value::Bool(regex(pattern)?.is_match(as_text(subject)?)))
    }),
    ("safeHtml", |args| of_text(args, str::to_string)),
    ("title", |args| of_text(args, title)),
    ("toUpper", |args| of_text(args, str::to_uppercase)),
    ("toLower", |args| of_text(args, str::to_lowercase)),
    ("graphLink", |args| of_text(args, |expression| link(expression, false))),
    ("tableLink", |args| of_text(args, |expression| link(expression, true))),
    ("urlQueryEscape", |args| of_text(args, gotmpl::url_encode)),
    ("stripPort", |args| of_text(args, |address| host_and_port(address).0.into())),
    ("stripDomain", |args| of_text(args, strip_domain)),
    ("humanize", |args| match number(args)? {
        value if value.abs() >= 1.0 => scaled_down(value, 1000.0, LARGE).map(text),
        value => scaled_up(value).map(text),
    }),
    ("humanize1024", |args| scaled_down(number(args)?, 1024.0, BINARY).map(text)),
    ("humanizePercentage", |args| Ok(text(four_digits(number(args)? * 100.0)? + "%"))),
    ("humanizeDuration", |args| humanize_duration(number(args)?).map(text)),
    ("humanizeTimestamp", |args| match number(args)? {
        seconds if seconds.is_finite() => Ok(text(Time::from_seconds(seconds)?.to_string())),
        other => four_digits(other).map(text),
    }),
    ("toTime", |args| Ok(Time::from_seconds(number(args)?)?.into())),
    ("toDuration", |args| Ok(Duration((number(args)? * 1e9) as i64).into())),
    ("parseDuration", |args| {
        let written = as_text(&exactly::<1>(args)?[0])?;
        let (sign, length) = written.strip_prefix('-').map_or((1, written), |rest| (-1, rest));
        Ok(Value::Float((promql::parse_duration(length).map_err(fault)? * sign).as_seconds()))
    }),
];

pub fn all() -> FuncMap {
    let named = |&(name, function): &(&'static str, Function)| {
        let call = move |args: &[Value]| match function(args) {
            Err(TemplateError::Exec(cause)) if ![MEMBER, SHOW].contains(&name) => {
                Err(fault(format_args!("error calling {name}: {cause}")))
            }
            outcome => outcome,
        };
        (name.to_string(), Arc::new(call) as ValueFunc)
    };
    FUNCTIONS.iter().map(named).collect()
}

pub fn exists(name: &str) -> bool {
    FUNCTIONS.iter().any(|(own, _)| *own == name)
}

fn number(args: &[Value]) -> Result<f64> {
    exactly(args).and_then(|[value]| to_float(value))
}

fn of_text(args: &[Value], function: impl Fn(&str) -> String) -> Result<Value> {
    exactly(args).and_then(|[value]| Ok(text(function(as_text(value)?))))
}

fn ordered(args: &[Value], holds: fn(Option<Ordering>) -> bool) -> Result<Value> {
    exactly(args).and_then(|[left, right]| Ok(Value::Bool(holds(values::compare(left, right)?))))
}

fn regex(pattern: &Value) -> Result<Regex> {
    Regex::new(as_text(pattern)?).map_err(fault)
}

fn field_of_sample<'a>(sample: &'a Value, name: &str) -> Result<&'a Value> {
    sample.field(name).ok_or_else(|| values::wrong_type("a sample", sample))
}

fn label(name: &Value, sample: &Value) -> Result<Value> {
    values::entry(field_of_sample(sample, "Labels")?, name)
}

fn sort_by_label(args: &[Value]) -> Result<Value> {
    let [name, samples] = exactly(args)?;
    let keyed = as_list(samples)?.iter().map(|sample| Ok((plain(&label(name, sample)?), sample)));
    let mut keyed = keyed.collect::<Result<Vec<_>>>()?;
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(Value::List(keyed.into_iter().map(|(_, sample)| sample.clone()).collect()))
}

/// Capitalises each word. One apostrophe, dot or colon does not end a word.
fn title(words: &str) -> String {
    let (mut titled, mut is_in_word, mut follows_joiner) = (String::new(), false, false);
    for character in words.chars() {
        let is_cased = character.is_lowercase() || character.is_uppercase();
        let is_joiner = "'’.:·".contains(character);
        if is_cased && !is_in_word {
            titled.extend(character.to_uppercase());
        } else {
            titled.push(character);
        }
        let continues = character.is_numeric() || character == '_' || is_joiner && !follows_joiner;
        (is_in_word, follows_joiner) = (is_cased || is_in_word && continues, is_joiner);
    }
    titled
}

/// An address with no port is all host.
fn host_and_port(address: &str) -> (&str, &str) {
    let split = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:"),
        None => address.split_once(':'),
    };
    split.filter(|(_, port)| !port.contains(':')).unwrap_or((address, ""))
}

fn strip_domain(address: &str) -> String {
    let (host, port) = host_and_port(address);
    match host.split_once('.') {
        Some((name, _)) if host.parse::<IpAddr>().is_err() => match port {
            "" => name.into(),
            _ => format!("{name}:{port}"),
        },
        _ => address.into(),
    }
}

fn four_digits(value: f64) -> Result<String> {
    match value.is_finite() {
        true => built_in_printf("%.4g", vec![Value::Float(value)]),
        false => Ok(plain(&Value::Float(value))),
    }
}

fn scaled_down(mut value: f64, base: f64, prefixes: [&str; 8]) -> Result<String> {
    let mut prefix = "";
    for larger in prefixes {
        if value.is_finite() && value.abs() >= base {
            (value, prefix) = (value / base, larger);
        }
    }
    Ok(four_digits(value)? + prefix)
}

fn scaled_up(mut value: f64) -> Result<String> {
    let mut prefix = "";
    for smaller in SMALL {
        if value != 0.0 && value.abs() < 1.0 {
            (value, prefix) = (value * 1000.0, smaller);
        }
    }
    Ok(four_digits(value)? + prefix)
}

fn humanize_duration(seconds: f64) -> Result<String> {
    if !seconds.is_finite() {
        return four_digits(seconds);
    }
    if seconds.abs() < 60.0 {
        return Ok(scaled_up(seconds)? + "s");
    }
    let whole = seconds.abs() as i64;
    let parts = [
        (whole / 86_400, 'd'),
        (whole / 3600 % 24, 'h'),
        (whole / 60 % 60, 'm'),
        (whole % 60, 's'),
    ];
    let parts = parts.iter().skip_while(|(count, _)| *count == 0);
    let parts = Vec::from_iter(parts.map(|(count, unit)| format!("{count}{unit}")));
    Ok(format!("{}{}", if seconds < 0.0 { "-" } else { "" }, parts.join(" ")))
}
