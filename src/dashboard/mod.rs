//! Grafana's dashboards, and the requests that opening one sends. Rule files and lists of queries
//! are read as dashboards without variables. Imports `promql`, `model` and `yaml`.
//!
//! | File | Its job |
//! |---|---|
//! | `file` | tells JSON, YAML and lists apart, and unwraps Kubernetes's objects |
//! | `search` | finds the panels' queries in each of Grafana's schemas |
//! | `variable`, `choices` | a variable as it was saved, and the values that it offers |
//! | `fill` | puts values into a query |
//! | `view` | the step of a panel, and Grafana's own variables |

mod choices;
mod file;
mod fill;
mod search;
#[cfg(test)]
mod tests;
mod variable;
mod view;

pub use choices::{Datasource, DatasourceError};
pub use file::{Contents, Error, parse, read};
pub use fill::unfilled;
pub use view::{View, When};

use fill::Values;
use variable::Variable;

/// More copies of one repeated panel than a browser could show.
const MAX_REPEATS: usize = 500;

#[derive(Clone, Debug, Default)]
pub struct Dashboard {
    /// Rules and listed queries have none.
    pub title: Option<String>,
    pub queries: Vec<Query>,
    variables: Vec<Variable>,
}

/// A query as it was saved, with its variables in it.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Its panel's title or its rule's name. A listed query has none.
    pub title: Option<String>,
    pub text: String,
    /// Whether its panel asks for one time only.
    pub is_instant: bool,
    /// The `uid` of its panel's datasource.
    pub datasource: Option<String>,
    /// The panel's "Min interval" and the query's "Min step". Either may be a variable.
    min_interval: Option<String>,
    min_step: Option<String>,
    step_factor: Option<i64>,
    max_points: Option<i64>,
    /// The variables for each of whose values its panel or row is shown once.
    repeats: Vec<String>,
}

/// What Grafana sends for one query.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub title: Option<String>,
    pub text: String,
    pub when: When,
    pub datasource: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Opened {
    pub requests: Vec<Request>,
    /// One line for each variable whose choices could not be had, and which kept its saved value.
    pub warnings: Vec<String>,
}

impl Dashboard {
    /// The same, as if someone had picked the first value of each variable that is looked up.
    pub fn with_first_values(&self) -> Self {
        Self {
            variables: self.variables.iter().map(Variable::with_first_value).collect(),
            ..self.clone()
        }
    }

    /// Gives each variable the value that Grafana would select, and fills in the queries.
    pub fn open(&self, view: &View, datasource: &impl Datasource) -> Opened {
        let mut opened = Opened::default();
        let mut values = Values::of(view);
        let mut pending = Vec::from_iter(&self.variables);
        pending.retain(|variable| !values.has(&variable.name));
        while !pending.is_empty() {
            let is_ready = |own: &&Variable| !pending.iter().any(|other| own.depends_on(other));
            let variable = pending.remove(pending.iter().position(is_ready).unwrap_or(0));
            let choices = variable.choices(&values, view, datasource).unwrap_or_else(|cause| {
                opened.warnings.push(format!("${} keeps its saved value: {cause}", variable.name));
                None
            });
            values.set(&variable.name, variable.select(choices, &values, view));
        }
        for query in &self.queries {
            for mut values in values.repeated(&query.repeats, MAX_REPEATS) {
                let timing = view.timing(query, &values);
                values.set_timing(timing);
                opened.requests.push(Request {
                    title: query.title.as_deref().map(|title| values.fill_as_text(title)),
                    text: values.fill(&query.text),
                    when: view.when(query, timing),
                    datasource: query.datasource.clone(),
                });
            }
        }
        opened
    }
}
