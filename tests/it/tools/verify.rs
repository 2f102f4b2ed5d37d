//! `promgrid verify`, with a second promgrid as the reference.

use std::process::Command;

use promgrid::dashboard::{self, View};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, TimeRange};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::Served;

const END: Millis = Millis::days(20_000);

struct Pair {
    reference: Served,
    ours: Served,
}

impl Pair {
    fn new() -> Self {
        let served = || Served::with_fleet(END - Millis::minutes(15), END);
        Self { reference: served(), ours: served() }
    }

    /// Whether it succeeded, and all that it printed.
    fn verify(&self, name: &str, content: &str, flags: &[&str]) -> (bool, String) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), content).unwrap();
        let output = Command::new(env!("CARGO_BIN_EXE_promgrid"))
            .current_dir(folder.path())
            .args(["verify", name, "--range=5m", &format!("--end={}", END.as_seconds())])
            .args(["--prometheus.url", &self.reference.server.url()])
            .args(["--url", &self.ours.server.url()])
            .args(flags)
            .output()
            .unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }
}

#[test]
fn one_sample_that_differs_fails_the_run_and_is_named() {
    let pair = Pair::new();
    let list = "\u{feff}sum by (job) (rate(http_requests_total[1m]))\nup[1m]\nsum(up)\nnothing\n";
    let (succeeded, printed) = pair.verify("list", list, &["--accuracy=1%"]);
    assert!(succeeded, "{printed}");
    assert!(printed.contains("3 agree, 0 differ, 1 without data on both servers"));

    let (succeeded, printed) = pair.verify("list", "up\nsum(\n", &[]);
    assert!(!succeeded && printed.contains("1 agree, 0 differ, 1 refused by both"), "{printed}");

    let mut encoder = Encoder::new(Version::V1);
    encoder.floats(&Labels::from([("__name__", "up")]), [(END - Millis::minutes(2), 1.0)]);
    pair.ours.engine.ingester().remote_write(encoder.finish().payload()).unwrap();
    let (succeeded, printed) = pair.verify("list", list, &[]);
    assert!(!succeeded && printed.contains("2 agree, 1 differ"), "{printed}");
    assert!(printed.contains("{} at 1727999880 is 4.0, and 3.0 in the reference"), "{printed}");
}

#[test]
fn a_variable_saved_with_no_value_takes_its_first_choice_and_an_unknown_one_is_named() {
    let dashboard = r#"{
        "templating": {"list": [{"name": "job", "query": {"query": "label_values(up, job)"}}]},
        "panels": [{"title": "Up\u001b[2J", "targets": [{"expr": "up{job=\"$job\", zone=\"$zone\"}"}]}]
    }"#;
    let pair = Pair::new();
    let (succeeded, printed) = pair.verify("d.json", dashboard, &[]);
    assert!(!succeeded && printed.contains("nothing was verified"), "{printed}");
    assert!(printed.contains("--var zone=") && !printed.contains('\u{1b}'), "{printed}");

    let (succeeded, printed) = pair.verify("d.json", dashboard, &["--var=zone=eu-west-1a"]);
    assert!(succeeded && printed.contains(r#"up{job="api", zone="eu-west-1a"}"#), "{printed}");
}

#[test]
fn a_label_that_only_one_server_has_can_be_ignored() {
    let pair = Pair::new();
    for (served, site) in [(&pair.reference, ""), (&pair.ours, "x")] {
        let mut encoder = Encoder::new(Version::V1);
        encoder.floats(&Labels::from([("__name__", "m"), ("site", site)]), [(END, 1.0)]);
        served.client.write(&encoder.finish()).unwrap().success().unwrap();
    }
    assert!(!pair.verify("list", "m", &[]).0);
    assert!(pair.verify("list", "m", &["--ignore-label=site"]).0);
}

#[test]
fn a_dashboard_opens_whatever_is_put_in_its_fields() {
    let served = Served::with_fleet(END, END);
    let view = View::of(TimeRange::new(END - Millis::hours(1), END));
    let doubling = (1..40).map(|own| {
        json!({"name": format!("v{own}"), "type": "constant", "query": format!("$v{0}$v{0}", own - 1)})
    });
    let mut doubled = json!({"panels": [{"targets": [{"expr": "$v39"}]}]});
    doubled["templating"]["list"] = doubling.collect();
    let open = |dashboard: &Value| {
        let dashboards = dashboard::parse(&dashboard.to_string(), "d.json").unwrap().dashboards;
        Vec::from_iter(dashboards.iter().flat_map(|own| own.open(&view, &served.client).requests))
    };
    assert!(open(&doubled)[0].text.len() < 4 << 20);

    let original = json!({
        "templating": {"list": [
            {"name": "a", "query": "label_values(up, job)", "regex": "/(.)/g", "sort": 7, "includeAll": true},
            {"name": "b", "type": "interval", "auto_count": 5, "current": {"value": "$__auto"}},
        ]},
        "panels": [{"interval": "$b", "maxDataPoints": 9, "repeat": "a", "targets": [
            {"expr": "${a:regex} ${__to:date} $b", "interval": "1m", "intervalFactor": 2},
        ]}],
    });
    let odd = json!([
        null,
        0,
        -1,
        i64::MAX,
        1e99,
        "",
        "0s",
        "999999999y",
        "$a",
        "/(/",
        "é",
        [],
        [[]],
        {}
    ]);
    let (mut random, mut requests) = (StdRng::seed_from_u64(1), 0);
    for _ in 0..400 {
        let mut dashboard = original.clone();
        let mut field = &mut dashboard;
        while (field.is_object() || field.is_array()) && random.random_bool(0.95) {
            field = match field {
                Value::Object(fields) => fields.values_mut().choose(&mut random).unwrap(),
                other => other.as_array_mut().unwrap().iter_mut().choose(&mut random).unwrap(),
            };
        }
        *field = odd.as_array().unwrap().choose(&mut random).unwrap().clone();
        requests += open(&dashboard).len();
    }
    assert!(requests > 200, "{requests}");
}
