//! Runs scripts in Prometheus's test language against the real engine and store.

mod classic;
mod database;
mod expectation;
mod script;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use promgrid::rules::unit_test::notation as series;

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
    /// How many passed with the help of grids.
    from_grids: usize,
    /// How many need a feature that rules grids out, and so were checked in the head instead.
    needing_features: usize,
    /// By the line of the `eval`.
    failures: BTreeMap<usize, String>,
}

pub fn run(args: Args) -> Result<()> {
    let (mut cases, mut failed, mut from_grids, mut needing_features) = (0, 0, 0, 0);
    for path in &args.files {
        let outcome = (std::fs::read_to_string(path).map_err(Into::into))
            .and_then(|text| run_script(text.trim_start_matches('\u{feff}'), &args.data))
            .with_context(|| path.display().to_string())?;
        for (line, failure) in &outcome.failures {
            println!("{}:{line}: {failure}", path.display());
        }
        cases += outcome.cases;
        failed += outcome.failures.len();
        from_grids += outcome.from_grids;
        needing_features += outcome.needing_features;
    }
    if args.data.contains(&Placement::Grids) {
        println!("{from_grids} used grids; {needing_features} need features that rule grids out");
        ensure!(from_grids > 0, "no case used a grid");
    }
    println!("{} passed, {failed} failed", cases - failed);
    ensure!(failed == 0, "some cases failed");
    ensure!(cases > 0, "the scripts hold no `eval`");
    Ok(())
}

fn run_script(text: &str, placements: &[Placement]) -> Result<Outcome> {
    let commands = script::parse(text)?;
    let cases = commands.iter().filter(|(_, command)| matches!(command, Command::Eval(_))).count();
    let mut outcome = Outcome { cases, ..Outcome::default() };
    let mut placements = placements.to_vec();
    if placements.contains(&Placement::Grids) && !placements.contains(&Placement::Head) {
        placements.push(Placement::Head);
    }
    for placement in placements {
        let mut database = Database::new(placement);
        for (line, command) in &commands {
            match command {
                Command::Clear => database = Database::new(placement),
                Command::Load(load) => {
                    database.load(load).with_context(|| format!("line {line}"))?
                }
                Command::Eval(eval) => {
                    let ready = database.ready().with_context(|| format!("line {line}"))?;
                    let Err(error) = eval.check(&ready) else {
                        outcome.from_grids += usize::from(ready.has_used_grids.get());
                        continue;
                    };
                    if placement == Placement::Grids && eval.check(&ready.without_grids()).is_err()
                    {
                        outcome.needing_features += 1;
                        continue;
                    }
                    let failure = format!("{}\n    {error:#} ({placement:?})", eval.query.text);
                    outcome.failures.entry(*line).or_insert(failure);
                }
            }
        }
    }
    Ok(outcome)
}
