//! The files under `grafana/` and `deploy/`. Every panel's query is sent as Grafana's Prometheus
//! datasource would send it, and must get data.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::memory::InMemory;
use promgrid::bucket::BucketOptions;
use promgrid::cli::client::{Client, Reply, When, seconds};
use promgrid::dashboard::{self, View};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Features, Labels, Millis, Steps, TimeRange};
use promgrid::promql::{parse_selector, selectors};
use serde_json::Value;

use super::Served;
use crate::api::running::Home;
use crate::support::eventually;

const STEP: Millis = Millis::seconds(15);
const SCRAPES: i64 = 4;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("grafana").join(name)
}

/// The demo's fleet, and scrapes of two servers that have a little of all work. One has a bucket,
/// and the other rules and a tenant.
fn monitored() -> (Served, Steps) {
    let end = Millis::now().floor(STEP);
    let bucket = BucketOptions::of("test://bucket", Arc::new(InMemory::new()));
    let served = Served::with_fleet_and(Some(bucket), end - Millis::minutes(10), end);
    let alertmanager = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!(
        "rule_files: [rules.yml]\n\
        alerting: {{alertmanagers: [{{static_configs: [{{targets: ['{}']}}]}}]}}\n\
        tenants: [{{name: shop, match: '{{job=\"shop\"}}', limits: {{active_series: 10}}}}]",
        alertmanager.local_addr().unwrap()
    );
    let rules = "groups: [{name: g, interval: 1s, rules: [{record: one, expr: vector(1)}]}]";
    let home = Home::with(&[("config.yml", &config), ("rules.yml", rules)]);
    let ruler = home.serve(&["--config.file=config.yml"]);
    eventually("the rules' metrics", || exposition(&ruler.client).contains("rule_group="));

    let client = &served.client;
    for scrape in 1..=SCRAPES {
        let time = end - STEP * (SCRAPES - scrape);
        let mut nameless = Encoder::new(Version::V1);
        nameless.floats(&Labels::from([("a", "b")]), [(time, 1.0)]);
        for refused in [&nameless.finish().body[..], b"not snappy"] {
            assert_eq!(client.remote_write(refused).unwrap().status, 400);
        }
        client.query("up", When::Instant(time), &[]).unwrap();

        let mut encoder = Encoder::new(Version::V1);
        for (instance, target) in [("first:9490", client), ("second:9490", &ruler.client)] {
            let text = exposition(target);
            for line in text.lines().chain(["up 1"]).filter(|line| !line.starts_with('#')) {
                let (series, value) = line.rsplit_once(' ').unwrap();
                let matchers = parse_selector(series).unwrap();
                let own = matchers.iter().map(|matcher| (matcher.name(), matcher.value()));
                let labels = own.chain([("job", "promgrid"), ("instance", instance)]).collect();
                encoder.floats(&labels, [(time, value.parse().unwrap())]);
            }
        }
        client.remote_write(&encoder.finish().body).unwrap().success().unwrap();
    }
    (served, Steps::between(end - Millis::minutes(5), end, STEP))
}

fn exposition(server: &Client) -> String {
    server.get("/metrics", &[]).unwrap().text().into()
}

/// Each datasource's custom parameters, by its uid.
fn datasources() -> BTreeMap<String, String> {
    let text = fs::read_to_string(file("provisioning/datasources/promgrid.yml")).unwrap();
    let provisioned: Value = serde_saphyr::from_str(&text).unwrap();
    let each = provisioned["datasources"].as_array().unwrap().iter().map(|source| {
        assert_eq!(source["url"], promgrid::cli::client::DEFAULT_URL);
        let parameters = source["jsonData"]["customQueryParameters"].as_str().unwrap_or_default();
        (source["uid"].as_str().unwrap().into(), parameters.into())
    });
    each.collect()
}

#[test]
fn every_panel_gets_data() {
    let ((served, steps), datasources) = (monitored(), datasources());
    let times = [seconds(steps.start), seconds(steps.last()), seconds(STEP)];
    let mut approximate = 0;
    for entry in fs::read_dir(file("dashboards")).unwrap() {
        let contents = dashboard::read(&entry.unwrap().path()).unwrap();
        let view = View::of(TimeRange::new(steps.start, steps.last()));
        let opened = contents.dashboards[0].open(&view, &served.client);
        assert_eq!(opened.warnings, [""; 0]);
        for found in opened.requests {
            // The query goes in a form, and the datasource's own parameters in the URL.
            let custom = &datasources[&found.datasource.unwrap()];
            let query = found.text;
            let form =
                [("query", &*query), ("start", &times[0]), ("end", &times[1]), ("step", &times[2])];
            let response = served.client.post_form(&format!("/api/v1/query_range?{custom}"), &form);
            let reply = Reply::read(&response.unwrap()).unwrap();
            assert_eq!(reply.warnings, [""; 0], "{query}");
            approximate +=
                usize::from(reply.accuracy.as_ref().is_some_and(|own| own.requested == "0.01"));
            assert!(reply.data().unwrap().floats().any(f64::is_finite), "no data for {query}");
        }
    }
    assert_eq!(approximate, 5, "half of the demo's panels ask for 1%");
}

#[test]
fn every_alert_watches_series_that_a_server_has() {
    let (served, steps) = monitored();
    for alert in &dashboard::read(&file("alerts.yml")).unwrap().dashboards[0].queries {
        for matchers in selectors(&alert.text, Features::default()).unwrap() {
            let each = Vec::from_iter(matchers.iter().map(ToString::to_string));
            let selector = format!("{{{}}}", each.join(","));
            let reply = served.client.query(&selector, When::Instant(steps.last()), &[]).unwrap();
            assert!(reply.data().unwrap().floats().any(f64::is_finite), "no data for {selector}");
        }
    }
}

#[test]
fn the_alerts_fire_when_they_should() {
    let cases = file("alerts.test.yml");
    Home::with(&[]).run(&["test", "rules", cases.to_str().unwrap()]).unwrap();
}

#[test]
fn the_configuration_for_kubernetes_gives_each_token_only_its_role() {
    let config = fs::read_to_string(file("../deploy/kubernetes/promgrid.yml")).unwrap();
    let config = config.replace("/etc/promgrid/tokens/", "");
    let tokens = [("read", "0123456789abcdef-read"), ("write", "0123456789abcdef-write")];
    let home = Home::with(&[("promgrid.yml", &config), tokens[0], tokens[1]]);
    let server = home.serve(&["--config.file=promgrid.yml"]);
    let ask = |token| home.run(&["query", "--url", &server.address, "--token-file", token, "1"]);
    assert!(ask("read").is_ok());
    assert!(ask("write").unwrap_err().contains("403"));
    for probe in ["/-/healthy", "/-/ready"] {
        assert_eq!(server.client.get(probe, &[]).unwrap().status, 200);
    }
}
