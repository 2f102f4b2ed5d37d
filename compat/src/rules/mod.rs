//! Holds rules to `promtool` and to a real Alertmanager, and measures their cost beside peers.

mod alertmanager;
mod cluster;
mod cost;
mod faults;
mod slo;
mod verdicts;

use std::path::PathBuf;

use anyhow::Result;
use promgrid::rules::{Group, Reading};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    check: Check,
}

#[derive(clap::Subcommand)]
enum Check {
    /// `check rules` and `test rules` give promtool's exit status on each file
    Verdicts {
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// kube-prometheus's rules over a cluster with faults give what they give in promtool
    Cluster {
        #[arg(required = true)]
        rule_files: Vec<PathBuf>,
    },
    /// A real Alertmanager follows an alert through its states, with a `kill -9` in each
    Alertmanager,
    /// Measure the CPU of one round of rules, beside Prometheus and vmalert
    Cost(cost::Args),
    /// Measure a rule over 30 days beside the same rule over 5 minutes
    Slo(slo::Args),
}

pub fn run(args: Args) -> Result<()> {
    match args.check {
        Check::Verdicts { files } => verdicts::check(&files),
        Check::Cluster { rule_files } => cluster::check(read(&rule_files)?),
        Check::Alertmanager => alertmanager::check(),
        Check::Cost(args) => cost::measure(&args),
        Check::Slo(args) => slo::measure(&args),
    }
}

fn read(files: &[PathBuf]) -> Result<Vec<Group>> {
    let groups = files.iter().map(|file| Reading::default().read(file));
    Ok(groups.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// A group as a plain rule file has it, which peers can read. It takes the default interval.
fn plain(group: &Group) -> Value {
    let rules = group.rules.iter().map(|rule| match &rule.alerting {
        None => json!({"record": rule.name, "expr": rule.query, "labels": rule.labels}),
        Some(alerting) => json!({
            "alert": rule.name,
            "expr": rule.query,
            "for": format!("{}ms", alerting.hold.0),
            "keep_firing_for": format!("{}ms", alerting.keep_firing_for.0),
            "labels": rule.labels,
            "annotations": alerting.annotations,
        }),
    });
    json!({"name": group.name, "rules": Value::from_iter(rules)})
}
