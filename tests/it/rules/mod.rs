//! Rules: their files and unit tests, and a server that runs them.

mod files;
mod long_windows;
mod notify;
mod recovery;
mod scripts;
mod server;

use promgrid::model::Millis;
use serde_json::Value;

use crate::api::running::{Home, Running};
use crate::support::eventually;

/// Rules that run often and on the newest samples, so that no test waits long.
const CONFIG: &str = "rule_files: [rules.yml]\nevaluation_interval: 200ms\nrule_query_offset: 0s\n";

fn home(more_config: &str, rules: &str) -> Home {
    Home::with(&[("config.yml", &format!("{CONFIG}{more_config}")), ("rules.yml", rules)])
}

fn serve(home: &Home) -> Running {
    home.serve(&["--config.file=config.yml"])
}

/// One sample, of this moment.
fn set(server: &Running, series: &str, value: f64) {
    server.write(&[(series, &[(Millis::now().0, value)])]);
}

/// The first rule of this name in `/api/v1/rules`.
fn rule(server: &Running, name: &str) -> Value {
    server.data("rules", &[("rule_name[]", name)])["groups"][0]["rules"][0].clone()
}

fn rule_once(server: &Running, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut last = Value::Null;
    eventually(&format!("the rule {name}"), || {
        last = rule(server, name);
        holds(&last)
    });
    last
}

/// The values of an instant query, as the API writes them.
fn values(server: &Running, query: &str) -> Vec<String> {
    let result = server.data("query", &[("query", query)])["result"].clone();
    let value = |series: &Value| series["value"][1].as_str().unwrap().to_owned();
    result.as_array().unwrap().iter().map(value).collect()
}

/// The raw samples of the first series in a range such as `m[1h]`.
fn samples(server: &Running, range: &str) -> Vec<(Millis, f64)> {
    let points = server.data("query", &[("query", range)])["result"][0]["values"].clone();
    let sample = |point: &Value| {
        let time = Millis((point[0].as_f64().unwrap() * 1e3).round() as i64);
        (time, point[1].as_str().unwrap().parse().unwrap())
    };
    points.as_array().into_iter().flatten().map(sample).collect()
}
