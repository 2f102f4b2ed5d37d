//! Random rules give random series the same labels here as in a real Prometheus.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Labels, METRIC_NAME, Millis, Quoted};
use rand::prelude::*;
use serde_json::{Value, json};

use super::{ask, ensure_same, eventually, prometheus, target};
use crate::peers::{Launch, Program};

const CASES: usize = 300;
const SERIES: usize = 20;
const NAMES: [&str; 6] = ["a", "b", "ab", "a_b", "__tmp", "Zone"];
const VALUES: [&str; 10] =
    ["x", "X", "xy", "x;y", "10.1", "a", "Straße", "İ Σ", "two\nlines", "$1"];
const REGEXES: [&str; 12] = [
    "(.*)",
    "(.+)",
    "",
    "x",
    "(?i)x.*",
    "a|b",
    "(.*);(.*)",
    "(?P<first>.)(.*)",
    "([^;]*);?.*",
    r"(\d+)\.(\d+)",
    "(a)?_?(b)?",
    "__.+|[a-z]+",
];
const TEMPLATES: [&str; 9] = ["$1", "${2}_$1", "$1x", "${first}", "$$1", "$0", "$9", "", "fixed"];

pub fn check(seed: u64) -> Result<()> {
    let random = &mut StdRng::seed_from_u64(seed);
    let series = Vec::from_iter(BTreeSet::from_iter((0..SERIES).map(|_| labels(random))));
    let cases = Vec::from_iter((0..CASES).map(|case| rules(case, random)));
    let text = exposition(&series);
    let target = target::serve(move |_| text.clone())?;
    let job = |(case, rules)| {
        let mut job = target::job(&format!("job {case}"), target, 0);
        (job["metric_relabel_configs"], job["scrape_interval"]) = (json!(rules), json!("5s"));
        job
    };
    let jobs = Vec::from_iter(cases.iter().enumerate().map(job));
    let reference = prometheus().config(json!({"scrape_configs": jobs}).to_string()).start()?;

    let ours = Launch::new(Program::Promgrid).config("").arg("--web.enable-lifecycle").start()?;
    for (case, rules) in cases.iter().enumerate() {
        let config = json!({"write_relabel_configs": rules}).to_string();
        std::fs::write(ours.folder().join("config.yml"), config)?;
        ours.client().post("/-/reload", &[], &[])?.success()?;
        let (mut encoder, now) = (Encoder::new(Version::V1), Millis::now());
        let (job, instance) = (format!("job {case}"), target.to_string());
        for (number, labels) in series.iter().enumerate() {
            let labels = labels.iter().chain([("job", &*job), ("instance", &instance)]).collect();
            // Of series that become one, Prometheus keeps the first, and a query here the latest.
            encoder.floats(&labels, [(now - Millis(number as i64), number as f64)]);
        }
        ours.client().write(&encoder.finish())?.success()?;
    }

    eventually("every job to be scraped", || {
        let scraped = ask(&reference, "sum(up)", Millis::now())?.floats().sum::<f64>();
        ensure!(scraped == CASES as f64, "only {scraped} are");
        Ok(())
    })?;
    let (query, now) = (r#"{__name__=~"case_.+"}"#, Millis::now());
    let kept = ensure_same(&ask(&reference, query, now)?, &ask(&ours, query, now)?)?;
    println!("relabelling: {CASES} lists of random rules give Prometheus's {kept} series");
    Ok(())
}

fn labels(random: &mut StdRng) -> Labels {
    let mut pairs = Vec::from_iter(NAMES.map(|name| (name, pick(&VALUES, random))));
    pairs.retain(|_| random.random_bool(0.7));
    pairs.into_iter().chain([(METRIC_NAME, pick(&["x", "up_down"], random))]).collect()
}

fn exposition(series: &[Labels]) -> String {
    let line = |(number, labels): (usize, &Labels)| {
        let pairs = labels.iter().filter(|(name, _)| *name != METRIC_NAME);
        let pairs = Vec::from_iter(pairs.map(|(name, value)| format!("{name}={}", Quoted(value))));
        format!("{}{{{}}} {number}\n", labels.metric(), pairs.join(","))
    };
    series.iter().enumerate().map(line).collect::<String>() + "# EOF\n"
}

/// The last two keep the cases apart, and give each series the name that a scrape insists on.
fn rules(case: usize, random: &mut StdRng) -> Vec<Value> {
    let mut rules = Vec::from_iter((0..random.random_range(1..=4)).map(|_| rule(random)));
    rules.push(json!({"source_labels": [METRIC_NAME], "target_label": "name"}));
    rules.push(json!({"target_label": METRIC_NAME, "replacement": format!("case_{case}")}));
    rules
}

fn rule(random: &mut StdRng) -> Value {
    let names = [&NAMES[..], &[METRIC_NAME, "job", "absent"]].concat();
    let sources = Vec::from_iter((0..random.random_range(0..3)).map(|_| pick(&names, random)));
    let (target, regex) = (pick(&names, random), pick(&REGEXES, random));
    let (template, separator) = (pick(&TEMPLATES, random), pick(&[";", "", "."], random));
    let mut rule = match random.random_range(0..9) {
        0..3 => {
            let target = pick(&[target, target, "${1}", "to_$2"], random);
            json!({"regex": regex, "target_label": target, "replacement": template})
        }
        3 => json!({"action": pick(&["keep", "drop"], random), "regex": regex}),
        4 => {
            json!({"action": "hashmod", "target_label": target, "modulus": random.random_range(1..1000)})
        }
        5 => json!({"action": pick(&["lowercase", "Uppercase"], random), "target_label": target}),
        6 => {
            let action = pick(&["keepequal", "dropequal"], random);
            return json!({"action": action, "source_labels": sources, "target_label": target});
        }
        7 => return json!({"action": pick(&["labeldrop", "labelkeep"], random), "regex": regex}),
        _ => {
            return json!({"action": "labelmap", "regex": regex, "replacement": format!("a{template}")});
        }
    };
    (rule["source_labels"], rule["separator"]) = (json!(sources), json!(separator));
    rule
}

fn pick<'a>(choices: &[&'a str], random: &mut StdRng) -> &'a str {
    choices[random.random_range(..choices.len())]
}
