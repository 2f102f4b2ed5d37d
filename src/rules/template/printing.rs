//! Values as Go's `fmt` prints them, where `gotmpl` would print them as Rust does.

use std::sync::LazyLock;

use gotmpl::Value;
use regex::Regex;

use super::Result;
use super::values::{as_stringer, as_text, fault, record, text};
use crate::model::histogram::General;

/// As `%v` writes it.
pub fn plain(value: &Value) -> String {
    as_stringer(value).unwrap_or_else(|| match value {
        Value::Float(float) => General(*float).to_string(),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(plain)).join(" ")),
        Value::Map(map) => {
            let entries = map.iter().map(|(key, value)| format!("{key}:{}", plain(value)));
            format!("map[{}]", Vec::from_iter(entries).join(" "))
        }
        other => other.to_string(),
    })
}

/// A space goes between two values of which neither is a string.
pub fn print(args: &[Value]) -> String {
    let (mut printed, mut follows_string) = (String::new(), true);
    for value in args {
        let is_string = value.as_str().is_some();
        if !is_string && !follows_string {
            printed.push(' ');
        }
        printed += &plain(value);
        follows_string = is_string;
    }
    printed
}

pub fn printf(args: &[Value]) -> Result<String> {
    static VERB: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"%([-+# 0-9]*)(\.[0-9]*)?([a-zA-Z%])").ok());
    let (format, args) = args.split_first().ok_or_else(|| fault("printf needs a format"))?;
    let mut args = Vec::from_iter(args.iter().map(|value| match as_stringer(value) {
        Some(shown) => text(shown),
        None => value.clone(),
    }));
    let mut format = as_text(format)?.to_string();
    // Where verbs choose their arguments, it is not known which is whose.
    if let Some(verb) = VERB.as_ref().filter(|_| !format.contains("%[") && !format.contains("%*")) {
        let mut unused = args.iter_mut();
        let adapt = |found: &regex::Captures<'_>| {
            let (flags, precision) = (&found[1], found.get(2).map_or("", |it| it.as_str()));
            let argument = (&found[3] != "%").then(|| unused.next()).flatten();
            match (argument, &found[3]) {
                (Some(value), "e" | "E" | "f" | "g" | "G" | "v") if is_infinite(value) => {
                    *value = text(plain(value));
                    format!("%{}s", flags.trim_start_matches(['+', ' ', '0']))
                }
                (Some(value @ Value::Float(_)), "g" | "v") if precision.is_empty() => {
                    *value = text(plain(value));
                    format!("%{flags}s")
                }
                (Some(Value::Float(_)), "v") => format!("%{flags}{precision}g"),
                _ => found[0].to_string(),
            }
        };
        format = verb.replace_all(&format, adapt).into_owned();
    }
    built_in_printf(&format, args)
}

fn is_infinite(value: &Value) -> bool {
    matches!(value, Value::Float(float) if float.is_infinite())
}

/// `gotmpl` offers its `printf` to templates alone.
pub fn built_in_printf(format: &str, args: Vec<Value>) -> Result<String> {
    let arguments = String::from_iter((0..args.len()).map(|at| format!(" (index .args {at})")));
    let data = record([("format", text(format)), ("args", Value::List(args.into()))]);
    gotmpl::execute(&format!("{{{{printf .format{arguments}}}}}"), &data)
}
