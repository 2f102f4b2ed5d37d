//! The values that a variable offers: what its query finds, filtered and sorted.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value as Json;

use super::View;
use super::fill::Values;
use super::variable::{Origin, Variable};
use crate::model::{Labels, METRIC_NAME, Millis, TimeRange, float_text};

pub type DatasourceError = Box<dyn std::error::Error + Send + Sync>;
type Result<T> = std::result::Result<T, DatasourceError>;

/// What variables ask of a server.
pub trait Datasource {
    /// In the series that `selector` matches, or in all.
    fn label_values(
        &self,
        label: &str,
        selector: Option<&str>,
        range: TimeRange,
    ) -> Result<Vec<String>>;

    fn label_names(&self, selector: Option<&str>, range: TimeRange) -> Result<Vec<String>>;

    fn series(&self, selector: &str, range: TimeRange) -> Result<Vec<Labels>>;

    /// The floats of an instant query. A scalar has no labels at all, not even empty ones.
    fn query_result(&self, query: &str, time: Millis) -> Result<Vec<(Option<Labels>, f64)>>;
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s)^\s*(label_values|label_names|metrics|query_result)\s*\((.*)\)\s*$")
});
static SLASHED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)^/(.*)/([gimsuy]*)$"));
/// Escapes and repetitions, which stay, or else a brace, which JavaScript reads as itself.
static BRACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\.|\{\d+(?:,\d*)?\}|([{}])"));
static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\\,|[^,])+"));
static TEXT_AND_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"([^0-9]*)([0-9]*)"));

#[derive(Clone, Debug)]
pub struct Lookup {
    pub query: String,
    pub regex: String,
    pub order: Order,
}

/// An index into [`Order::NAMES`], which schema 1 saves as a number and schema 2 by name.
#[derive(Clone, Copy, Debug)]
pub struct Order(usize);

impl Variable {
    /// `None` where they cannot be known.
    pub fn choices(
        &self,
        values: &Values,
        view: &View,
        datasource: &impl Datasource,
    ) -> Result<Option<Vec<String>>> {
        match &self.origin {
            Origin::Saved => Ok(None),
            Origin::List(list) => Ok(Some(listed(&values.fill_as_text(list)))),
            Origin::Lookup(lookup) if lookup.query.trim().is_empty() => Ok(None),
            Origin::Lookup(lookup) => {
                let mut found = ask(&values.fill(&lookup.query), view.range, datasource)?;
                if !lookup.regex.is_empty() {
                    found = extract(&values.fill_as_regex(&lookup.regex), &found)?;
                }
                let mut seen = HashSet::new();
                found.retain(|choice| seen.insert(choice.clone()));
                lookup.order.sort(&mut found);
                Ok(Some(found))
            }
        }
    }
}

/// `a, b\,c, shown : value`
fn listed(list: &str) -> Vec<String> {
    let items = LIST_ITEM.find_iter(list).map(|item| item.as_str().replace(r"\,", ","));
    items.map(|item| item.rsplit(" : ").next().unwrap_or_default().trim().into()).collect()
}

fn ask(query: &str, range: TimeRange, datasource: &impl Datasource) -> Result<Vec<String>> {
    let Some((_, [function, argument])) = CALL.captures(query).map(|call| call.extract()) else {
        return Ok(datasource.series(query, range)?.iter().map(series_text).collect());
    };
    let selector = |text: &str| {
        Some(text.trim().to_owned()).filter(|text| !matches!(&*text.replace(' ', ""), "" | "{}"))
    };
    match function {
        "label_values" => {
            let (series, label) = argument.rsplit_once(',').unwrap_or(("", argument));
            let label = label.trim().trim_matches('"');
            datasource.label_values(label, selector(series).as_deref(), range)
        }
        "label_names" => datasource.label_names(selector(argument).as_deref(), range),
        "metrics" => {
            let wanted = compile(argument, "")?;
            let mut names = datasource.label_values(METRIC_NAME, None, range)?;
            names.retain(|name| wanted.is_match(name));
            Ok(names)
        }
        _ => {
            let line = |(labels, value): (Option<Labels>, f64)| match labels {
                Some(own) => {
                    format!("{} {} {}", series_text(&own), float_text(value), range.last.0)
                }
                None => float_text(value),
            };
            Ok(datasource.query_result(argument, range.last)?.into_iter().map(line).collect())
        }
    }
}

/// `name{a="1",b="2"}`, with nothing escaped, which is what a variable's regex is written for.
fn series_text(labels: &Labels) -> String {
    let pairs = labels.iter().filter(|(name, _)| *name != METRIC_NAME);
    let pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}=\"{value}\"")));
    format!("{}{{{}}}", labels.metric(), pairs.join(","))
}

/// Keeps what `regex` matches, or what it captures if it has groups. Between slashes it may match
/// anywhere, and otherwise it must match the whole.
fn extract(regex: &str, found: &[String]) -> Result<Vec<String>> {
    let (regex, most) = match SLASHED.captures(regex).map(|parts| parts.extract()) {
        Some((_, [inner, flags])) => {
            (compile(inner, flags)?, if flags.contains('g') { usize::MAX } else { 1 })
        }
        None => (compile(&format!("^{regex}$"), "")?, 1),
    };
    let mut choices = Vec::new();
    for text in found {
        let matches = Vec::from_iter(regex.captures_iter(text).take(most));
        let named = |name| matches.iter().find_map(|groups| groups.name(name));
        if let Some(value) = named("value").or(named("text")) {
            choices.push(value.as_str().into());
        } else if regex.captures_len() > 1 {
            let captured = matches.iter().filter_map(|groups| groups.get(1));
            choices.extend(captured.map(|value| value.as_str().into()));
        } else if !matches.is_empty() {
            choices.push(text.clone());
        }
    }
    Ok(choices)
}

/// From JavaScript's syntax, which has look-around besides.
fn compile(javascript: &str, flags: &str) -> Result<Regex> {
    let text = BRACE.replace_all(javascript, |found: &Captures<'_>| match found.get(1) {
        Some(brace) => format!(r"\{}", brace.as_str()),
        None => found[0].to_owned(),
    });
    let regex = regex::RegexBuilder::new(&text).case_insensitive(flags.contains('i')).build();
    Ok(regex.map_err(|_| format!("the regex {javascript:?} is not supported"))?)
}

impl Order {
    const NAMES: [&str; 9] = [
        "disabled",
        "alphabeticalAsc",
        "alphabeticalDesc",
        "numericalAsc",
        "numericalDesc",
        "alphabeticalCaseInsensitiveAsc",
        "alphabeticalCaseInsensitiveDesc",
        "naturalAsc",
        "naturalDesc",
    ];

    pub fn read(saved: &Json) -> Self {
        let is_saved = |&index: &usize| *saved == index || *saved == Self::NAMES[index];
        Self((0..Self::NAMES.len()).find(is_saved).unwrap_or(0))
    }

    fn sort(self, choices: &mut [String]) {
        let runs = |text: &String| {
            let run = |run: Captures<'_>| (run[1].to_lowercase(), run[2].parse::<u128>().ok());
            Vec::from_iter(TEXT_AND_NUMBER.captures_iter(text).map(run))
        };
        let name = Self::NAMES[self.0];
        match name.trim_end_matches("Asc").trim_end_matches("Desc") {
            "alphabetical" => choices.sort(),
            "alphabeticalCaseInsensitive" => choices.sort_by_cached_key(|own| own.to_lowercase()),
            "numerical" => choices.sort_by_cached_key(|own| runs(own).first()?.1),
            "natural" => choices.sort_by_cached_key(runs),
            _ => {}
        }
        if name.ends_with("Desc") {
            choices.reverse();
        }
    }
}
