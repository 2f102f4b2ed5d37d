//! Puts the values of variables into text, in each of Grafana's formats that a query can use.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::View;
use super::view::Timing;
use crate::model::Millis;

/// `$name`, `[[name]]` or `${name}`, the last two with an optional `:format`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(\w+)|\[\[(\w+)(?::(\w+))?\]\]|\$\{(\w+)(?::([^}]+))?\}")
        .expect("a valid pattern")
});
/// A value that is a whole matcher keeps its quotes.
static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^\s*,?\s*\w+\s*(=|!=|=~|!~)\s*".*"\s*,?\s*$"#).expect("valid"));

/// Past this, which no server takes as a query, names stay. Variables that repeat one another
/// would otherwise grow without bound.
const MAX_FILLED_BYTES: usize = 1 << 20;
const REGEX_SYNTAX: &str = r"\.+*?()|[]{}^$";

#[derive(Clone, Debug, Default)]
pub struct Value {
    pub selected: Vec<String>,
    /// What goes in instead, whatever the format.
    pub verbatim: Option<String>,
    /// Whether it may have several values, and so is written for `=~`.
    pub is_pattern: bool,
}

#[derive(Clone, Default)]
pub struct Values(BTreeMap<String, Rc<Value>>);

impl Value {
    pub fn verbatim(text: String) -> Self {
        Self { verbatim: Some(text), ..Self::default() }
    }

    /// With no format, it is written for a place between PromQL's double quotes.
    fn format(&self, format: Option<&str>) -> String {
        if let Some(text) = &self.verbatim {
            return text.clone();
        }
        let each = |write: &dyn Fn(&str) -> String, separator: &str| {
            Vec::from_iter(self.selected.iter().map(|value| write(value))).join(separator)
        };
        let bracketed = |[open, close]: [char; 2], text: String| match self.selected.len() {
            0 | 1 => text,
            _ => format!("{open}{text}{close}"),
        };
        let quoted =
            |quote: &str| each(&|own| format!("{quote}{}{quote}", escape(own, quote)), ",");
        let (format, argument) = format.map(|own| own.split_once(':').unwrap_or((own, ""))).unzip();
        match format {
            None if self.is_pattern => {
                let alternatives = each(&|own| escape(&escape(own, REGEX_SYNTAX), "\\\""), "|");
                bracketed(['(', ')'], alternatives)
            }
            None => each(&|own| escape(own, if MATCHER.is_match(own) { "" } else { "\\\"" }), "|"),
            Some("regex") => bracketed(['(', ')'], each(&|own| escape(own, REGEX_SYNTAX), "|")),
            Some("raw" | "csv") => self.selected.join(","),
            Some("pipe") => self.selected.join("|"),
            Some("text") => self.selected.join(" + "),
            Some("join") => {
                self.selected.join(argument.filter(|own| !own.is_empty()).unwrap_or(","))
            }
            Some("doublequote") => quoted("\""),
            Some("singlequote" | "sqlstring") => quoted("'"),
            Some("json") if self.is_pattern => serde_json::json!(self.selected).to_string(),
            Some("date") => each(&|own| date(own, argument.unwrap_or_default()), ","),
            Some(_) => bracketed(['{', '}'], self.selected.join(",")),
        }
    }
}

fn escape(text: &str, special: &str) -> String {
    let escaped = |own: char| special.contains(own).then_some('\\').into_iter().chain([own]);
    text.chars().flat_map(escaped).collect()
}

fn date(milliseconds: &str, form: &str) -> String {
    let time =
        milliseconds.parse().ok().and_then(|own| jiff::Timestamp::from_millisecond(own).ok());
    match (time, form) {
        (None, _) | (_, "ms") => milliseconds.into(),
        (Some(time), "seconds") => (time.as_millisecond() + 500).div_euclid(1000).to_string(),
        (Some(time), _) => format!("{time:.3}"),
    }
}

impl Values {
    /// Grafana's own variables, and those that the view sets.
    pub fn of(view: &View) -> Self {
        let mut values = Self::default();
        for (name, time) in [("__from", view.range.first), ("__to", view.range.last)] {
            values.set(name, Value { selected: vec![time.0.to_string()], ..Value::default() });
        }
        values.set_duration("__range", view.length());
        values.set_timing(view.timing(&super::Query::default(), &values));
        for (name, text) in &view.variables {
            values.set(name, Value::verbatim(text.clone()));
        }
        values
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.0.insert(name.into(), value.into());
    }

    pub fn set_timing(&mut self, timing: Timing) {
        self.set_duration("__interval", timing.step);
        self.set_duration("__rate_interval", timing.rate_window);
    }

    fn set_duration(&mut self, name: &str, Millis(length): Millis) {
        let seconds = length.saturating_add(500) / 1000;
        let text = if length % 1000 == 0 { format!("{seconds}s") } else { format!("{length}ms") };
        self.set(name, Value::verbatim(text));
        self.set(&format!("{name}_s"), Value::verbatim(seconds.to_string()));
        self.set(&format!("{name}_ms"), Value::verbatim(length.to_string()));
    }

    /// One copy for each combination of the named variables' selected values, up to `most`.
    pub fn repeated(&self, names: &[String], most: usize) -> Vec<Self> {
        let mut copies = vec![self.clone()];
        for name in names {
            let Some(all) = self.0.get(name).filter(|all| !all.selected.is_empty()) else {
                continue;
            };
            let combinations =
                copies.iter().flat_map(|copy| all.selected.iter().map(move |one| (copy, one)));
            let narrowed = combinations.take(most).map(|(copy, one)| {
                let mut copy = copy.clone();
                let selected = vec![one.clone()];
                copy.set(name, Value { selected, verbatim: None, is_pattern: all.is_pattern });
                copy
            });
            copies = narrowed.collect();
        }
        copies
    }

    /// For PromQL. Unknown names stay, as `$1` in `label_replace` must.
    pub fn fill(&self, text: &str) -> String {
        self.fill_with(text, None)
    }

    pub fn fill_as_text(&self, text: &str) -> String {
        self.fill_with(text, Some("text"))
    }

    pub fn fill_as_regex(&self, text: &str) -> String {
        self.fill_with(text, Some("regex"))
    }

    fn fill_with(&self, text: &str, default_format: Option<&str>) -> String {
        let mut filled = 0;
        let value = |found: &Captures<'_>| {
            let format = found.get(3).or(found.get(5)).map(|format| format.as_str());
            let value = self.0.get(name(found)).filter(|_| filled < MAX_FILLED_BYTES);
            let text = value.map_or(found[0].into(), |own| own.format(format.or(default_format)));
            filled += text.len();
            text
        };
        REFERENCE.replace_all(text, value).into()
    }
}

/// The names of the variables that `text` refers to.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(text).map(|found| name(&found))
}

/// The first variable that `text` still refers to.
pub fn unfilled(text: &str) -> Option<&str> {
    references(text).find(|name| !name.starts_with(|first: char| first.is_ascii_digit()))
}

fn name<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |name| name.as_str())
}
