//! Fills in Grafana's variables as Grafana does.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::cli::client::{Client, seconds};
use crate::model::{Millis, Steps};

/// What Grafana assumes unless its datasource says otherwise.
const SCRAPE_INTERVAL: Millis = Millis::seconds(15);
const ALL: &str = "$__all";

/// `$name`, `${name}` or `[[name]]`, the last two with an optional `:format`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$(\w+)|\$\{(\w+)(?::\w+)?\}|\[\[(\w+)(?::\w+)?\]\]").expect("a valid pattern")
});
static LABEL_VALUES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^\s*label_values\(\s*(?:(.+),\s*)?(\w+)\s*\)\s*$").expect("a valid pattern")
});

/// One of a dashboard's variables.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    name: String,
    /// What was selected when the dashboard was saved, ready to go in a query.
    selected: Option<String>,
    /// Where its choices come from.
    query: String,
    is_pattern: bool,
}

pub struct Variables {
    values: BTreeMap<String, String>,
    steps: Steps,
}

impl Declared {
    pub(super) fn read(variable: &Value) -> Option<Self> {
        let is_pattern = variable["multi"] == true || variable["includeAll"] == true;
        let query = variable["query"].as_str().or(variable["query"]["query"].as_str());
        let query = query.unwrap_or_default();
        let mut chosen: Vec<_> = match &variable["current"]["value"] {
            Value::Array(values) => values.iter().filter_map(Value::as_str).collect(),
            value => value.as_str().into_iter().collect(),
        };
        chosen.retain(|value| !value.is_empty());
        let is_literal = matches!(variable["type"].as_str(), Some("constant" | "textbox"));
        let is_list = matches!(variable["type"].as_str(), Some("custom" | "interval"));
        let selected = match chosen[..] {
            [] if is_literal => Some(query.into()),
            [] if is_list => query.split(',').next().map(|first| escaped(first.trim(), is_pattern)),
            [] => None,
            _ if chosen.contains(&ALL) => Some(
                variable["allValue"].as_str().filter(|own| !own.is_empty()).unwrap_or(".*").into(),
            ),
            [automatic] if automatic.starts_with("$__auto") => Some("$__interval".into()),
            [one] => Some(escaped(one, is_pattern)),
            _ => {
                let each: Vec<_> = chosen.iter().map(|value| escaped(value, true)).collect();
                Some(format!("({})", each.join("|")))
            }
        };
        Some(Self {
            name: variable["name"].as_str()?.into(),
            selected,
            query: query.into(),
            is_pattern,
        })
    }
}

impl Variables {
    /// Grafana's own, for a panel with these steps, and those in `given`, which go in as they are.
    pub fn new(steps: Steps, given: &[(String, String)]) -> Self {
        let (step, range) = (steps.interval, steps.last() - steps.start);
        let rate = (step + SCRAPE_INTERVAL).max(SCRAPE_INTERVAL * 4);
        let mut values = BTreeMap::new();
        for (name, time) in [("__interval", step), ("__rate_interval", rate), ("__range", range)] {
            let whole_seconds = time.0 % 1000 == 0;
            let duration =
                if whole_seconds { format!("{}s", time.0 / 1000) } else { format!("{}ms", time.0) };
            values.insert(name.into(), duration);
            values.insert(format!("{name}_s"), seconds(time));
            values.insert(format!("{name}_ms"), time.0.to_string());
        }
        values.extend(given.iter().cloned());
        Self { values, steps }
    }

    /// One that was saved with nothing selected takes the first of its choices on `server`.
    pub fn declare(&mut self, variable: &Declared, server: &Client) -> Result<()> {
        if self.values.contains_key(&variable.name) {
            return Ok(());
        }
        let value = match &variable.selected {
            Some(selected) => Some(self.fill(selected)),
            None => (self.first_choice(variable, server))
                .with_context(|| {
                    format!("finding a value for ${}; give one with --var", variable.name)
                })?
                .map(|choice| escaped(&choice, variable.is_pattern)),
        };
        self.values.extend(value.map(|value| (variable.name.clone(), value)));
        Ok(())
    }

    /// Unknown names stay, as `$1` in `label_replace` must.
    pub fn fill(&self, text: &str) -> String {
        let value = |found: &Captures<'_>| {
            self.values.get(name(found)).map_or(&found[0], String::as_str).to_owned()
        };
        REFERENCE.replace_all(text, value).into()
    }

    /// Of a variable whose choices are a label's values.
    pub fn first_choice(&self, variable: &Declared, server: &Client) -> Result<Option<String>> {
        let query = self.fill(&variable.query);
        let Some(call) = LABEL_VALUES.captures(&query) else { return Ok(None) };
        let (start, end) = (seconds(self.steps.start), seconds(self.steps.last()));
        let mut parameters = vec![("start", &*start), ("end", &*end)];
        parameters.extend(call.get(1).map(|selector| ("match[]", selector.as_str())));
        let path = format!("/api/v1/label/{}/values", &call[2]);
        Ok(server.data::<Vec<String>>(&path, &parameters)?.into_iter().next())
    }
}

/// The first variable that `text` still refers to.
pub fn unfilled(text: &str) -> Option<String> {
    let mut names = REFERENCE.captures_iter(text).map(|found| name(&found).to_owned());
    names.find(|name| !name.starts_with(|first: char| first.is_ascii_digit()))
}

fn name<'a>(found: &Captures<'a>) -> &'a str {
    found.iter().skip(1).flatten().next().map_or("", |name| name.as_str())
}

/// For a place between double quotes, where it is matched as text or as a regular expression.
fn escaped(value: &str, is_pattern: bool) -> String {
    let mut text = String::new();
    for character in value.chars() {
        if is_pattern && r"\.+*?()|[]{}^$".contains(character) {
            text.push_str(r"\\");
        }
        if matches!(character, '\\' | '"') {
            text.push('\\');
        }
        text.push(character);
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filled(text: &str, declared: Value, given: &[(String, String)]) -> String {
        let steps = Steps::between(Millis::ZERO, Millis::hours(1), Millis::minutes(1));
        let mut variables = Variables::new(steps, given);
        let unused = Client::anonymous("127.0.0.1:1").unwrap();
        variables.declare(&Declared::read(&declared).unwrap(), &unused).unwrap();
        variables.fill(text)
    }

    #[test]
    fn every_spelling_is_filled_and_capture_groups_are_not() {
        let job = json!({"name": "job", "current": {"value": "a\"b"}});
        let text = "$job ${job} ${job:regex} [[job]] $1 $jobs $__rate_interval $__range_s";
        let text = filled(text, job, &[]);
        assert_eq!(text, r#"a\"b a\"b a\"b a\"b $1 $jobs 75s 3600"#);
        assert_eq!(unfilled(&text).as_deref(), Some("jobs"));
    }

    #[test]
    fn several_values_and_all_become_patterns() {
        let some = json!({"name": "v", "multi": true, "current": {"value": ["a.b", "c"]}});
        assert_eq!(filled("$v", some, &[]), r"(a\\.b|c)");
        let all = json!({"name": "v", "allValue": ".+", "current": {"value": ["$__all"]}});
        assert_eq!(filled("$v", all, &[]), ".+");
    }

    #[test]
    fn a_given_value_wins_over_the_saved_one() {
        let saved = json!({"name": "v", "current": {"value": "old"}});
        assert_eq!(filled("$v", saved, &[("v".into(), "a|b".into())]), "a|b");
    }
}
