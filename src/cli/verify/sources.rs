//! Finds the queries in a query list, a rule file or a Grafana dashboard.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use super::variables::Declared;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub queries: Vec<Found>,
    /// A dashboard's variables, in the order in which they may depend on each other.
    pub variables: Vec<Declared>,
    /// How many queries are for other kinds of datasource, such as Loki.
    pub foreign: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// Its panel's title or its rule's name. A listed query has none.
    pub title: Option<String>,
    pub text: String,
    /// Whether its panel asks for one time only.
    pub instant: bool,
    /// The `uid` of its panel's datasource.
    pub datasource: Option<String>,
}

enum Format {
    Json,
    Yaml,
    List,
}

/// What a query inherits from the objects around it.
#[derive(Clone, Copy, Default)]
struct Surroundings<'a> {
    title: Option<&'a str>,
    datasource: Option<&'a Value>,
}

impl Source {
    /// The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self> {
        // A byte-order mark goes, and tells of the UTF-16 that PowerShell writes.
        let decoded = |bytes: &mut dyn Read| io::read_to_string(DecodeReaderBytes::new(bytes));
        let text = match path.to_str() {
            Some("-") => decoded(&mut io::stdin()),
            _ => File::open(path).and_then(|mut file| decoded(&mut file)),
        };
        let extension = path.extension().and_then(|extension| extension.to_str());
        let source = text.map_err(Into::into).and_then(|text| Self::parse(&text, extension));
        source.with_context(|| format!("reading {}", path.display()))
    }

    fn parse(text: &str, extension: Option<&str>) -> Result<Self> {
        let documents: Vec<Value> = match Format::of(text, extension) {
            Format::Json => {
                serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
            }
            Format::Yaml => serde_saphyr::from_multiple(text)?,
            Format::List => Vec::from_iter(listed(text)),
        };
        let mut source = Self::default();
        documents.iter().for_each(|document| source.search(document, Surroundings::default()));
        ensure!(!source.queries.is_empty(), "it holds no PromQL query");
        Ok(source)
    }

    /// Rules and panels both keep a query under `expr`. Searching for that key at any depth covers
    /// collapsed rows, each of Grafana's schemas, its API's wrapper and Kubernetes's.
    fn search<'a>(&mut self, value: &'a Value, outer: Surroundings<'a>) {
        let fields = match value {
            Value::Array(items) => return items.iter().for_each(|item| self.search(item, outer)),
            Value::Object(fields) => fields,
            _ => return,
        };
        let title = ["title", "alert", "record"].iter().find_map(|key| value[key].as_str());
        let around = Surroundings {
            title: title.filter(|title| !title.is_empty()).or(outer.title),
            datasource: fields.get("datasource").filter(|own| !own.is_null()).or(outer.datasource),
        };
        match &value["expr"] {
            Value::String(text) => self.add(text.trim(), value, around),
            Value::Number(number) => self.add(&number.to_string(), value, around),
            _ => {}
        }
        let declared = value["templating"]["list"].as_array().into_iter().flatten();
        self.variables.extend(declared.filter_map(Declared::read));
        fields.values().for_each(|field| self.search(field, around));
    }

    fn add(&mut self, text: &str, target: &Value, around: Surroundings<'_>) {
        let datasource = |key| around.datasource.and_then(|own| own[key].as_str());
        // `datasource` is the type of a panel that mixes several.
        let is_promql = |kind: &str| {
            kind == "datasource" || kind.contains("prometheus") || kind.contains("metrics")
        };
        if !datasource("type").is_none_or(is_promql) {
            self.foreign += 1;
        } else if !text.is_empty() {
            self.queries.push(Found {
                title: around.title.map(Into::into),
                text: text.into(),
                instant: target["instant"] == true && target["range"] != true,
                datasource: datasource("uid").map(Into::into),
            });
        }
    }
}

impl Format {
    fn of(text: &str, extension: Option<&str>) -> Self {
        let is_json = || text.contains("\"expr\"") && serde_json::from_str::<Value>(text).is_ok();
        match extension.map(str::to_ascii_lowercase).as_deref() {
            Some("json" | "jsonl") => Self::Json,
            Some("yml" | "yaml") => Self::Yaml,
            _ if is_json() => Self::Json,
            _ if text.lines().any(|line| line.trim_start().starts_with("groups:")) => Self::Yaml,
            _ => Self::List,
        }
    }
}

/// One query a line, less blank lines and comments.
fn listed(text: &str) -> impl Iterator<Item = Value> {
    let lines = text.split(['\n', '\r']).map(str::trim);
    lines.filter(|line| !line.starts_with('#')).map(|line| serde_json::json!({ "expr": line }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queries(text: &str, extension: Option<&str>) -> Vec<(Option<String>, String)> {
        let found = Source::parse(text, extension).unwrap().queries;
        found.into_iter().map(|found| (found.title, found.text)).collect()
    }

    #[test]
    fn a_list_may_have_comments_and_any_line_ending() {
        let text = "{job=\"a\"}\r\n\r\n# up\r  sum(up) \n";
        assert_eq!(queries(text, None), [(None, "{job=\"a\"}".into()), (None, "sum(up)".into())]);
    }

    #[test]
    fn rules_are_found_in_every_document_whatever_the_file_is_called() {
        let text = "groups:\n- name: g\n  rules:\n  - alert: Down\n    expr: |\n      up == 0\n\
            ---\nspec:\n  groups:\n  - rules:\n    - {record: one, expr: 1}\n";
        let expected = [(Some("Down".into()), "up == 0".into()), (Some("one".into()), "1".into())];
        assert_eq!(queries(text, Some("rules")), expected);
    }

    #[test]
    fn a_dashboard_gives_nested_panels_and_leaves_out_other_datasources() {
        let text = r#"{"dashboard": {"title": "D", "panels": [
            {"title": "Row", "panels": [{"title": "P", "targets": [{"expr": "a", "instant": true}]}]},
            {"title": "Logs", "datasource": {"type": "loki"}, "targets": [{"expr": "{x=\"y\"}"}]},
            {"targets": [{"expr": ""}]}
        ]}}"#;
        let source = Source::parse(text, None).unwrap();
        let expected =
            Found { title: Some("P".into()), text: "a".into(), instant: true, datasource: None };
        assert_eq!((source.queries, source.foreign), (vec![expected], 1));
    }

    #[test]
    fn a_broken_or_empty_file_is_refused_and_not_read_as_a_list() {
        assert!(Source::parse(r#"{"panels": [{"expr": "up"}"#, Some("json")).is_err());
        assert!(Source::parse("# nothing\n", None).is_err());
    }
}
