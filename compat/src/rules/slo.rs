//! What a rule over 30 days takes once it is running, beside the same rule over 5 minutes.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use promgrid::ingest::{Encoder, Version};
use promgrid::model::{Millis, Steps};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::peers::{Launch, Program, Server};

const SCRAPE_INTERVAL: Millis = Millis::seconds(30);
const ROUND: Duration = Duration::from_millis(250);
const WINDOWS: [&str; 2] = ["5m", "30d"];
/// The two usual forms: from the counters, and from a ratio that a 5-minute rule has recorded.
const FORMS: [&str; 2] = [
    "sum(rate(requests_total{code=~'5..'}[WINDOW])) / sum(rate(requests_total[WINDOW]))",
    "avg_over_time(errors:ratio_rate5m[WINDOW])",
];

#[derive(clap::Args)]
pub struct Args {
    /// Each has three counters and one ratio
    #[arg(long, default_value_t = 30)]
    pods: u32,
    /// Seconds for which the rules run before they are measured
    #[arg(long, default_value_t = 15)]
    warm_up: u64,
}

pub fn measure(args: &Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("rules.yml");
    fs::write(&file, "groups: []")?;
    let config =
        json!({"rule_files": [file], "evaluation_interval": format!("{}ms", ROUND.as_millis())});
    let promgrid = Launch::new(Program::Promgrid).config(config.to_string()).start()?;
    load(&promgrid, args.pods)?;
    let rules = (0..).zip(FORMS).flat_map(|(number, form)| {
        WINDOWS.map(|window| {
            let name = format!("form{number}:{window}");
            json!({"name": name, "rules": [{"record": name, "expr": form.replace("WINDOW", window)}]})
        })
    });
    fs::write(&file, json!({"groups": Value::from_iter(rules)}).to_string())?;
    promgrid.signal(Signal::HUP)?;
    sleep(Duration::from_secs(args.warm_up));

    let rounds = (0..40).map(|_| {
        sleep(ROUND);
        promgrid.client().data::<Value>("/api/v1/rules", &[])
    });
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    println!(
        "{} pods, scraped every 30 s for 31 days; medians of {} rounds",
        args.pods,
        rounds.len()
    );
    for (number, form) in FORMS.iter().enumerate() {
        let [short, long] =
            WINDOWS.map(|window| median(&rounds, &format!("form{number}:{window}")));
        let (short, long) = (short?, long?);
        println!("{form}\n  5m: {short:.3} ms, 30d: {long:.3} ms, {:.1}×", long / short);
    }
    Ok(())
}

fn median(rounds: &[Value], name: &str) -> Result<f64> {
    let groups = rounds.iter().filter_map(|round| round["groups"].as_array()).flatten();
    let mut millis = Vec::new();
    for rule in groups.filter(|group| group["name"] == name).map(|group| &group["rules"][0]) {
        ensure!(rule["health"] == "ok", "{rule}");
        millis.extend(rule["evaluationTime"].as_f64().map(|seconds| seconds * 1e3));
    }
    millis.sort_by(f64::total_cmp);
    millis.get(millis.len() / 2).copied().context("the rules were not loaded")
}

fn load(promgrid: &Server, pods: u32) -> Result<()> {
    let (mut random, end) = (StdRng::seed_from_u64(1), Millis::now());
    let mut counters = vec![[0.0; 3]; pods as usize];
    for day in Steps::between(end - Millis::days(31), end - Millis(1), Millis::days(1)).times() {
        let mut request = Encoder::new(Version::V1);
        for (pod, counters) in (0..).zip(&mut counters) {
            let (first, name) = (day + Millis(pod * 997 % SCRAPE_INTERVAL.0), pod.to_string());
            let times =
                Steps::between(first, day + Millis::days(1) - Millis(1), SCRAPE_INTERVAL).times();
            // Each pod restarts every ten days.
            if (day.0 / Millis::days(1).0 + pod) % 10 == 0 {
                *counters = [0.0; 3];
            }
            for ((code, most), total) in
                [("200", 300), ("404", 10), ("500", 2)].iter().zip(counters)
            {
                let labels = [("__name__", "requests_total"), ("code", *code), ("pod", &*name)];
                let samples = times.clone().map(|time| {
                    *total += f64::from(random.random_range(0..*most));
                    (time, *total)
                });
                request.floats(&labels.into(), samples);
            }
            let labels = [("__name__", "errors:ratio_rate5m"), ("pod", &*name)];
            request
                .floats(&labels.into(), times.map(|time| (time, random.random::<f64>() / 100.0)));
        }
        promgrid.client().remote_write(&request.finish().body)?.success()?;
    }
    Ok(())
}
