//! Sends every query under `grafana/` as Grafana's Prometheus datasource would, and expects data.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use promgrid::cli::client::{Reply, When, seconds};
use promgrid::dashboard::{self, View};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, Millis, Steps, TimeRange};
use promgrid::promql::parse_selector;
use regex::Regex;
use serde_json::Value;

use super::Served;

const STEP: Millis = Millis::seconds(15);
const SCRAPES: i64 = 4;

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("grafana").join(name)
}

/// The demo's fleet, and scrapes of the server's own metrics while it has a little of all work.
fn monitored() -> (Served, Steps) {
    let end = Millis::now().floor(STEP);
    let served = Served::with_fleet(end - Millis::minutes(10), end);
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
        let exposition = client.get("/metrics", &[]).unwrap();
        for line in exposition.text().lines().chain(["up 1"]).filter(|line| !line.starts_with('#'))
        {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let matchers = parse_selector(series).unwrap();
            let own = matchers.iter().map(|matcher| (matcher.name(), matcher.value()));
            let labels = own.chain([("job", "promgrid"), ("instance", "promgrid:9490")]).collect();
            encoder.floats(&labels, [(time, value.parse().unwrap())]);
        }
        client.remote_write(&encoder.finish().body).unwrap().success().unwrap();
    }
    (served, Steps::between(end - Millis::minutes(5), end, STEP))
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
fn every_alert_has_data_to_hold_against_its_threshold() {
    let (served, steps) = monitored();
    let threshold = Regex::new(r" (==|>) [\d.]+$").unwrap();
    for found in &dashboard::read(&file("alerts.yml")).unwrap().dashboards[0].queries {
        let watched = threshold.replace(&found.text, "");
        assert_ne!(watched, found.text);
        let reply = served.client.query(&watched, When::Instant(steps.last()), &[]).unwrap();
        assert!(reply.data().unwrap().floats().any(f64::is_finite), "no data for {watched}");
    }
}
