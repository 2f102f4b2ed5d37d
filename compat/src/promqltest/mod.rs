//! Runs scripts in Prometheus's test language against the real engine and store.

mod classic;
mod database;
mod expectation;
mod script;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use database::{Database, Placement};
use script::Command;

#[derive(clap::Args)]
pub struct Args {
    /// Where the samples lie when they are queried. With several, a case must pass in each
    #[arg(long, value_delimiter = ',', default_value = "head")]
    data: Vec<Placement>,
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

#[derive(Debug, Default)]
struct Outcome {
    cases: usize,
    /// By the line of the `eval`.
    failures: BTreeMap<usize, String>,
}

pub fn run(args: Args) -> Result<()> {
    let (mut cases, mut failed) = (0, 0);
    for path in &args.files {
        let outcome = (std::fs::read_to_string(path).map_err(Into::into))
            .and_then(|text| run_script(text.trim_start_matches('\u{feff}'), &args.data))
            .with_context(|| path.display().to_string())?;
        for (line, failure) in &outcome.failures {
            println!("{}:{line}: {failure}", path.display());
        }
        cases += outcome.cases;
        failed += outcome.failures.len();
    }
    println!("{} passed, {failed} failed", cases - failed);
    ensure!(failed == 0, "some cases failed");
    ensure!(cases > 0, "the scripts hold no `eval`");
    Ok(())
}

fn run_script(text: &str, placements: &[Placement]) -> Result<Outcome> {
    let commands = script::parse(text)?;
    let cases = commands.iter().filter(|(_, command)| matches!(command, Command::Eval(_))).count();
    let mut failures = BTreeMap::new();
    for &placement in placements {
        let mut database = Database::new(placement);
        for (line, command) in &commands {
            match command {
                Command::Clear => database = Database::new(placement),
                Command::Load(load) => {
                    database.load(load).with_context(|| format!("line {line}"))?
                }
                Command::Eval(eval) => {
                    let ready = database.ready().with_context(|| format!("line {line}"))?;
                    if let Err(error) = eval.check(&ready) {
                        let failure = format!("{}\n    {error:#} ({placement:?})", eval.query.text);
                        failures.entry(*line).or_insert(failure);
                    }
                }
            }
        }
    }
    Ok(Outcome { cases, failures })
}
