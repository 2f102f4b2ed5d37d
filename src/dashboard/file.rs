//! Reads a file of dashboards, rules or queries, bare or inside Kubernetes's objects.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::Regex;
use serde_json::Value;

use super::Dashboard;
use super::search::{Search, is_dashboard};
use crate::yaml;

/// Far more than Kubernetes lets an object hold, even when it is unpacked.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
/// A chart's values may hold a ConfigMap that holds a dashboard. Nothing ordinary goes deeper.
const MAX_NESTING: usize = 3;

/// Keys that no list of queries has.
static JSON_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)^\s*[\[{].*"(expr|panels|apiVersion)"\s*:"#).expect("a valid pattern")
});
static YAML_KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[\s-]*(groups|expr|apiVersion):(\s|$)").expect("a valid pattern")
});

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub dashboards: Vec<Dashboard>,
    /// How many queries are for other kinds of datasource, such as Loki.
    pub foreign: usize,
    /// What the file only refers to, such as a library panel.
    pub left_out: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] yaml::Error),
    #[error("in {key:?}: {cause}")]
    Embedded { key: String, cause: Box<Error> },
}

/// The path `-` is standard input.
pub fn read(path: &Path) -> Result<Contents, Error> {
    let text = match path.to_str() {
        Some("-") => yaml::text(io::stdin()),
        _ => File::open(path).and_then(yaml::text),
    };
    parse(&text?, &path.to_string_lossy())
}

/// The text's format is told by the file's name or, failing that, by its keys.
pub fn parse(text: &str, name: &str) -> Result<Contents, Error> {
    let mut contents = Contents::default();
    contents.add(text, Format::of(text, name), 0)?;
    Ok(contents)
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Json,
    Yaml,
    List,
}

impl Format {
    fn of(text: &str, name: &str) -> Self {
        match name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).as_deref() {
            Some("json" | "jsonl") => Self::Json,
            Some("yml" | "yaml") => Self::Yaml,
            _ if JSON_KEY.is_match(text) => Self::Json,
            _ if YAML_KEY.is_match(text) => Self::Yaml,
            _ => Self::List,
        }
    }

    fn documents(self, text: &str) -> Result<Vec<Value>, Error> {
        Ok(match self {
            Self::Json => {
                serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
            }
            Self::Yaml => yaml::parse_documents(text)?,
            Self::List => (text.split(['\n', '\r']).map(str::trim))
                .filter(|line| !line.starts_with('#'))
                .map(|line| serde_json::json!({ "expr": line }))
                .collect(),
        })
    }
}

impl Contents {
    fn add(&mut self, text: &str, format: Format, nesting: usize) -> Result<(), Error> {
        let documents = Value::Array(format.documents(text)?);
        self.unwrap(&documents, nesting)?;
        Search::outside_dashboards(&documents, self);
        Ok(())
    }

    /// Finds the dashboards, and the files that other objects hold as text.
    fn unwrap(&mut self, value: &Value, nesting: usize) -> Result<(), Error> {
        let fields = match value {
            _ if is_dashboard(value) => {
                Search::dashboard(value, self);
                return Ok(());
            }
            Value::Array(items) => {
                return items.iter().try_for_each(|item| self.unwrap(item, nesting));
            }
            Value::Object(fields) => fields,
            _ => return Ok(()),
        };
        if value["kind"] == "GrafanaDashboard" {
            let places = ["url", "grafanaCom", "jsonnet", "jsonnetLib", "configMapRef"];
            if let Some(place) = places.iter().find(|place| !value["spec"][place].is_null()) {
                let name = value["metadata"]["name"].as_str().unwrap_or_default();
                self.left_out.push(format!("the dashboard {name:?}, which its {place} gives"));
            }
        }
        for (key, field) in fields {
            match (key.as_str(), field) {
                // `kubectl apply` keeps a copy of the whole object in an annotation.
                ("metadata", _) => {}
                ("data", Value::Object(files)) if value["kind"] == "ConfigMap" => {
                    for (name, text) in files {
                        self.embedded(name, text.as_str().unwrap_or_default(), nesting)?;
                    }
                }
                ("binaryData", Value::Object(files)) => {
                    for (name, packed) in files.iter().filter(|(name, _)| name.ends_with(".gz")) {
                        self.packed(name, packed.as_str().unwrap_or_default(), nesting)?;
                    }
                }
                ("json", Value::String(text)) => self.embedded(key, text, nesting)?,
                ("gzipJson", Value::String(packed)) => self.packed(key, packed, nesting)?,
                _ => self.unwrap(field, nesting)?,
            }
        }
        Ok(())
    }

    /// A ConfigMap holds all sorts of files. Those with no query in them are not even parsed.
    fn embedded(&mut self, key: &str, text: &str, nesting: usize) -> Result<(), Error> {
        let text = text.trim_start_matches('\u{feff}');
        let format = Format::of(text, key);
        let is_wanted = text.contains("expr") || text.contains("libraryPanel");
        if !is_wanted || format == Format::List || nesting == MAX_NESTING {
            return Ok(());
        }
        self.add(text, format, nesting + 1).map_err(|cause| cause.inside(key))
    }

    /// Base64 of gzip.
    fn packed(&mut self, key: &str, packed: &str, nesting: usize) -> Result<(), Error> {
        let text = (BASE64_STANDARD.decode(packed.replace(char::is_whitespace, "")))
            .map_err(io::Error::other)
            .and_then(|gzip| {
                yaml::text(flate2::read::MultiGzDecoder::new(&*gzip).take(MAX_UNPACKED_BYTES))
            });
        let text = text.map_err(|cause| Error::Io(cause).inside(key))?;
        self.embedded(key.trim_end_matches(".gz"), &text, nesting)
    }
}

impl Error {
    fn inside(self, key: &str) -> Self {
        Self::Embedded { key: key.into(), cause: self.into() }
    }
}
