//! `compat api`: the HTTP API beside a real Prometheus's, and under real clients.

mod cases;
mod federation;
mod parity;
mod promtool;
mod ruler;
mod secure;

use std::time::Duration;

use anyhow::{Result, ensure};

/// Only a failing check waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

type Check = fn() -> Result<String>;

const CHECKS: [(&str, Check); 5] = [
    ("federation", federation::check),
    ("parity", parity::check),
    ("promtool", promtool::check),
    ("ruler", ruler::check),
    ("secure", secure::check),
];

#[derive(clap::Args)]
pub struct Args {
    /// Run just these checks
    #[arg(value_parser = CHECKS.map(|(name, _)| name))]
    only: Vec<String>,
}

pub fn run(Args { only }: Args) -> Result<()> {
    let mut failed = 0;
    for (name, check) in CHECKS {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            match check() {
                Ok(summary) => println!("ok     {name}: {summary}"),
                Err(error) => {
                    failed += 1;
                    println!("FAILED {name}: {error:#}");
                }
            }
        }
    }
    ensure!(failed == 0, "checks that failed: {failed}");
    Ok(())
}
