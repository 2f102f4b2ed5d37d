//! A dashboard's variable as it was saved, and what Grafana selects of its choices.

use serde_json::Value as Json;

use super::View;
use super::choices::{Lookup, Order};
use super::fill::{Value, Values, references};
use super::view::{interval, nearest_step};
use crate::model::Millis;
use crate::promql::format_duration;

const ALL: &str = "$__all";
/// How many steps an interval's "auto" cuts the range into, and its least value, unless saved.
const AUTO_STEPS: i64 = 30;
const AUTO_MINIMUM: Millis = Millis::seconds(10);

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub origin: Origin,
    /// What was selected when the dashboard was saved.
    saved: Vec<String>,
    is_multiple: bool,
    has_all: bool,
    /// What "All" stands for, if not for every choice.
    all_value: Option<String>,
    auto_steps: i64,
    auto_minimum: Millis,
}

/// Where a variable's choices come from.
#[derive(Clone, Debug)]
pub enum Origin {
    Lookup(Lookup),
    /// Values between commas.
    List(String),
    /// It has no choices, or has them from a datasource that cannot be asked.
    Saved,
}

impl Variable {
    /// From either schema. Filters and groupings, which no query names, give `None`.
    pub fn read(variable: &Json, asks_promql: bool) -> Option<Self> {
        let spec = variable.get("spec").unwrap_or(variable);
        let kind = variable["type"].as_str().or(variable["kind"].as_str()).unwrap_or("query");
        let query = &spec["query"];
        let places = [query, &query["query"], &query["spec"]["query"], &query["spec"]["expr"]];
        let legacy = [&query["spec"]["__legacyStringValue"], &spec["definition"]];
        let query = places.into_iter().chain(legacy).find_map(scalar).unwrap_or_default();
        let current = spec["current"].get("value").unwrap_or(&spec["current"]);
        let mut saved: Vec<_> = match current {
            Json::Array(values) => values.iter().filter_map(scalar).collect(),
            value => scalar(value).into_iter().collect(),
        };
        let origin = match kind.trim_end_matches("Variable").to_lowercase().as_str() {
            "query" if asks_promql => Origin::Lookup(Lookup {
                query,
                regex: scalar(&spec["regex"]).unwrap_or_default(),
                order: Order::read(&spec["sort"]),
            }),
            "custom" | "interval" if spec["valuesFormat"] != "json" => Origin::List(query),
            "adhoc" | "groupby" => return None,
            kind => {
                if kind == "constant" && !query.is_empty()
                    || matches!(kind, "textbox" | "text") && saved.is_empty()
                {
                    saved = vec![query];
                }
                Origin::Saved
            }
        };
        Some(Self {
            name: spec["name"].as_str()?.into(),
            origin,
            saved,
            is_multiple: spec["multi"] == true,
            has_all: spec["includeAll"] == true,
            all_value: scalar(&spec["allValue"]).filter(|value| !value.is_empty()),
            auto_steps: spec["auto_count"].as_i64().filter(|own| *own > 0).unwrap_or(AUTO_STEPS),
            auto_minimum: spec["auto_min"].as_str().and_then(interval).unwrap_or(AUTO_MINIMUM),
        })
    }

    /// A constant that Grafana asks for when it imports a shared dashboard, with its default.
    pub fn of_input(input: &Json) -> Option<Self> {
        let constant =
            serde_json::json!({"type": "constant", "name": input["name"], "query": input["value"]});
        Self::read(&constant, false).filter(|_| input["type"] == "constant")
    }

    pub fn with_first_value(&self) -> Self {
        match self.origin {
            Origin::Lookup(_) => Self {
                saved: Vec::new(),
                has_all: false,
                is_multiple: self.is_multiple || self.has_all,
                ..self.clone()
            },
            Origin::List(_) | Origin::Saved => self.clone(),
        }
    }

    pub fn depends_on(&self, other: &Self) -> bool {
        let sources = match &self.origin {
            Origin::Lookup(lookup) => vec![&lookup.query, &lookup.regex],
            Origin::List(list) => vec![list],
            Origin::Saved => self.saved.iter().collect(),
        };
        let mut named = sources.into_iter().chain(&self.all_value).flat_map(|own| references(own));
        self.name != other.name && named.any(|name| name == other.name)
    }

    /// What was saved stays selected if it is still on offer. Otherwise "All" is, or the first
    /// choice, or nothing. `choices` is `None` where they are not known.
    pub fn select(&self, choices: Option<Vec<String>>, values: &Values, view: &View) -> Value {
        let is_pattern = self.is_multiple || self.has_all;
        if self.saved.first().is_some_and(|saved| saved.starts_with("$__auto")) {
            let step = nearest_step(Millis(view.length().0 / self.auto_steps));
            return Value::verbatim(format_duration(step.max(self.auto_minimum)));
        }
        let wants_all = self.saved.iter().any(|saved| saved == ALL);
        let mut kept = Vec::from_iter(self.saved.iter().map(|saved| values.fill_as_text(saved)));
        kept.retain(|own| own != ALL && choices.as_ref().is_none_or(|all| all.contains(own)));
        if self.has_all && (wants_all || kept.is_empty()) || wants_all && choices.is_none() {
            let any = choices.is_none().then(|| ".*".into());
            let verbatim = self.all_value.as_deref().map(|all| values.fill_as_text(all)).or(any);
            return Value { selected: choices.unwrap_or_default(), verbatim, is_pattern };
        }
        if kept.is_empty() {
            kept.extend(choices.into_iter().flatten().next());
        }
        Value { selected: kept, verbatim: None, is_pattern }
    }
}

/// YAML that people write leaves numbers and booleans unquoted.
fn scalar(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
