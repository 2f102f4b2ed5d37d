//! Finds queries in parsed JSON or YAML. Rules and panels all keep theirs under `expr`, so looking
//! for that key at any depth covers collapsed rows, annotations and each of Grafana's schemas.

use std::collections::HashMap;

use serde_json::Value;

use super::fill::references;
use super::{Contents, Dashboard, Query, Variable};

pub struct Search<'a, 'c> {
    root: &'a Value,
    found: Dashboard,
    contents: &'c mut Contents,
    /// The plugin behind each variable or input that stands for a datasource.
    plugins: HashMap<&'a str, &'a str>,
    /// Schema 2 keeps what repeats an element apart from the element, in its layout.
    repeats: HashMap<&'a str, Vec<&'a str>>,
}

/// What a query inherits from the objects around it.
#[derive(Clone, Default)]
struct Surroundings<'a> {
    title: Option<&'a str>,
    plugin: Option<&'a str>,
    datasource: Option<&'a str>,
    /// The object that holds the panel's `interval` and `maxDataPoints`.
    options: Option<&'a Value>,
    repeats: Vec<&'a str>,
    is_hidden: bool,
    /// Whether the panel has an expression, for which Grafana runs its hidden queries too.
    has_expression: bool,
}

pub fn is_dashboard(value: &Value) -> bool {
    value["panels"].is_array()
        || value["templating"].is_object()
        || value["rows"][0]["panels"].is_array()
        || value["elements"].is_object() && value["layout"].is_object()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Thanos, Mimir and the clouds' services use Prometheus's plugin or one named after it.
fn speaks_promql(plugin: &str) -> bool {
    plugin.contains("prometheus") || plugin.contains("metrics") && !plugin.contains("logs")
}

impl<'a, 'c> Search<'a, 'c> {
    pub fn dashboard(root: &'a Value, contents: &'c mut Contents) {
        let mut search = Self::new(root, contents);
        search.found.title = text(&root["title"]).map(Into::into);
        for input in items(&root["__inputs"]) {
            search.plugins.extend(text(&input["name"]).zip(text(&input["pluginId"])));
            search.found.variables.extend(Variable::of_input(input));
        }
        search.declare(&root["templating"]["list"]);
        search.declare(&root["variables"]);
        search.walk_layout(&root["layout"], Vec::new());
        search.walk_fields(root, &Surroundings::default());
        search.finish();
    }

    /// Rules and listed queries.
    pub fn outside_dashboards(root: &'a Value, contents: &'c mut Contents) {
        let mut search = Self::new(root, contents);
        search.walk(root, &Surroundings::default());
        search.finish();
    }

    fn new(root: &'a Value, contents: &'c mut Contents) -> Self {
        let (plugins, repeats) = Default::default();
        Self { root, found: Dashboard::default(), contents, plugins, repeats }
    }

    fn finish(self) {
        if !self.found.queries.is_empty() {
            self.contents.dashboards.push(self.found);
        }
    }

    fn declare(&mut self, list: &'a Value) {
        for variable in items(list) {
            let (name, plugin) = match variable["type"] == "datasource" {
                true => (&variable["name"], &variable["query"]),
                false => (&variable["spec"]["name"], &variable["spec"]["pluginId"]),
            };
            self.plugins.extend(text(name).zip(text(plugin)));
        }
        for variable in items(list) {
            let mut around = Surroundings::default();
            for holder in [variable, &variable["spec"], &variable["spec"]["query"]] {
                self.note_datasource(holder, &mut around);
            }
            self.found.variables.extend(Variable::read(variable, around.is_promql()));
        }
    }

    fn walk_layout(&mut self, value: &'a Value, mut repeats: Vec<&'a str>) {
        repeats.extend(text(&value["repeat"]["value"]));
        self.declare(&value["variables"]);
        if let Some(element) = text(&value["element"]["name"]) {
            self.repeats.insert(element, repeats.clone());
        }
        let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
        for inner in fields.chain(items(value)) {
            self.walk_layout(inner, repeats.clone());
        }
    }

    fn walk(&mut self, value: &'a Value, outer: &Surroundings<'a>) {
        if let Value::Array(items) = value {
            // An open row does not hold its panels: they follow it.
            let mut in_row = outer.clone();
            for item in items {
                if item["type"] == "row" {
                    self.walk(item, outer);
                    in_row.repeats =
                        outer.repeats.iter().copied().chain(text(&item["repeat"])).collect();
                } else {
                    self.walk(item, &in_row);
                }
            }
        }
        let is_searched_apart = self.root.is_array() && is_dashboard(value);
        // Old versions of Grafana saved the copies of a repeated panel beside it.
        let is_copy = value["repeatPanelId"].is_number() || value["repeatRowId"].is_number();
        if !value.is_object() || is_searched_apart || is_copy {
            return;
        }
        let around = self.surroundings(value, outer);
        match &value["expr"] {
            Value::String(text) => self.add(text.trim(), value, &around),
            Value::Number(number) => self.add(&number.to_string(), value, &around),
            _ => {}
        }
        self.note_library_panel(value);
        self.walk_fields(value, &around);
    }

    fn walk_fields(&mut self, value: &'a Value, around: &Surroundings<'a>) {
        for (key, field) in value.as_object().into_iter().flatten() {
            match key.as_str() {
                "templating" | "variables" | "layout" | "metadata" | "labels" => {}
                "elements" if field.is_object() => {
                    for (name, element) in field.as_object().into_iter().flatten() {
                        let repeats = self.repeats.get(name.as_str()).cloned().unwrap_or_default();
                        self.walk(element, &Surroundings { repeats, ..around.clone() });
                    }
                }
                _ => self.walk(field, around),
            }
        }
    }

    fn surroundings(&self, value: &'a Value, outer: &Surroundings<'a>) -> Surroundings<'a> {
        let mut around = outer.clone();
        let title = ["title", "alert", "record"].iter().find_map(|key| text(&value[key]));
        around.title = title.or(outer.title);
        around.repeats.extend(text(&value["repeat"]));
        // A row's datasource means nothing to its panels.
        if value["type"] != "row" {
            self.note_datasource(value, &mut around);
        }
        if value["targets"].is_array() || value["queryOptions"].is_object() {
            around.options = Some(value.get("queryOptions").unwrap_or(value));
            around.has_expression =
                items(&value["targets"]).chain(items(&value["queries"])).any(|query| {
                    query["datasource"]["type"] == "__expr__"
                        || query["spec"]["query"]["group"] == "__expr__"
                });
        }
        around.is_hidden |= value["refId"].is_string() && value["hidden"] == true
            || value["hide"] == true && value["expr"].is_string() && outer.options.is_some();
        around
    }

    fn note_datasource(&self, value: &'a Value, around: &mut Surroundings<'a>) {
        let own = &value["datasource"];
        let uid = text(own).or(text(&own["uid"])).or(text(&own["name"]));
        let behind_uid = uid.and_then(|uid| self.plugins.get(references(uid).next()?).copied());
        let plugin = match value["kind"] == "DataQuery" {
            true => text(&value["group"]),
            // The first draft of schema 2 has the plugin as its query's kind.
            false if !value["spec"]["expr"].is_null() => text(&value["kind"]),
            false => text(&own["type"]),
        };
        // `datasource` is the type of a panel that mixes several.
        let plugin = behind_uid.or(plugin.filter(|plugin| *plugin != "datasource"));
        if uid.is_some() || plugin.is_some() {
            // Before Grafana 8.3, a datasource had only its name to tell its kind by.
            let is_loki = uid.is_some_and(|uid| uid.to_lowercase().contains("loki"));
            around.plugin = plugin.or(is_loki.then_some("loki"));
            around.datasource = uid.or(around.datasource);
        }
    }

    /// A dashboard that was exported for sharing holds its library panels in `__elements`.
    fn note_library_panel(&mut self, panel: &Value) {
        let library = &panel["libraryPanel"];
        let Some(uid) = text(&library["uid"]) else { return };
        let elements = &self.root["__elements"];
        let is_held = panel["targets"].is_array()
            || elements[uid].is_object()
            || items(elements).any(|element| element["uid"] == uid);
        if !is_held {
            let name = text(&library["name"]).unwrap_or(uid);
            self.contents.left_out.push(format!("the library panel {name:?}"));
        }
    }

    fn add(&mut self, expression: &str, target: &Value, around: &Surroundings<'_>) {
        if expression.is_empty() || around.is_hidden && !around.has_expression {
            return;
        }
        if !around.is_promql() {
            self.contents.foreign += 1;
            return;
        }
        let options = around.options.unwrap_or(&Value::Null);
        let count = |value: &Value| {
            value.as_i64().or_else(|| value.as_str()?.parse().ok()).filter(|count| *count > 0)
        };
        let query = Query {
            title: around.title.map(Into::into),
            text: expression.into(),
            is_instant: false,
            datasource: around.datasource.map(Into::into),
            min_interval: text(&options["interval"]).map(Into::into),
            min_step: text(&target["interval"]).map(Into::into),
            step_factor: count(&target["intervalFactor"]),
            max_points: count(&options["maxDataPoints"]),
            repeats: around.repeats.iter().map(|name| (*name).into()).collect(),
        };
        if target["range"] == true || target["instant"] != true {
            self.found.queries.push(query.clone());
        }
        if target["instant"] == true {
            self.found.queries.push(Query { is_instant: true, ..query });
        }
    }
}

impl Surroundings<'_> {
    fn is_promql(&self) -> bool {
        self.plugin.is_none_or(speaks_promql)
    }
}
