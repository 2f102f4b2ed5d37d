//! `compat bench`: what the simulated cluster does not show. It loads the same samples into
//! promgrid and its peers in turn, asks the same queries, checks our answers against Prometheus's,
//! and prints ratios.
//!
//! `docs/performance.md` gives the method.

mod check;
mod contender;
mod feeder;
mod figures;
mod labels;
mod queries;
mod report;
pub mod scaling;
mod sweep;
mod trial;
mod workload;

pub use contender::Contender;
pub use feeder::{Feeder, MOST_SENDERS};
pub use trial::fastest;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use report::Report;
use trial::Trial;
use workload::{Name, Workload};

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "million")]
    workloads: Vec<Name>,
    /// Multiplies the number of series
    #[arg(long, default_value_t = 1.0, value_name = "FACTOR")]
    scale: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Without Prometheus, no answer is checked. Give the flag no value for promgrid alone
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_value = "victoria-metrics,prometheus")]
    peers: Vec<Contender>,
    /// Ask only the queries whose names match
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.scale > 0.0, "the scale must be above zero");
    for contender in [Contender::Promgrid].iter().chain(&args.peers) {
        contender.program().path()?;
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: its figures mean nothing.");
    }
    let mut faults = 0;
    for &name in &args.workloads {
        let report = measure(&args, name).with_context(|| format!("workload {name}"))?;
        println!("{report}");
        faults += report.faults();
    }
    ensure!(faults == 0, "{faults} queries were answered wrongly");
    Ok(())
}

/// One workload, on each server in turn.
fn measure(args: &Args, name: Name) -> Result<Report> {
    let mut workload = Workload::named(name, args.seed, args.scale);
    if let Some(only) = &args.only {
        workload.queries.retain(|query| only.is_match(&query.name));
        ensure!(!workload.queries.is_empty(), "no query's name matches {only}");
    }
    // promgrid goes first, while the newest samples are still recent by the clock.
    let Trial { figures, answers, reference: lists, .. } = turn(Contender::Promgrid, &workload)?;
    let (mut all, mut verdict) = (BTreeMap::from([(Contender::Promgrid, figures)]), None);
    for &peer in &args.peers {
        let trial = turn(peer, &workload).with_context(|| format!("running {peer}"))?;
        if peer == Contender::Prometheus {
            verdict = Some(trial.reference.judge(&workload, &answers, &lists));
        }
        all.insert(peer, trial.figures);
    }
    Ok(Report::new(&workload, &all, verdict))
}

fn turn(contender: Contender, workload: &Workload) -> Result<Trial<'_>> {
    eprintln!("{}: {contender}", workload.name);
    let mut trial = Trial::start(contender, workload)?;
    let result = trial.load().and_then(|()| trial.query());
    // If it has crashed, its log says more than a broken connection does.
    trial.server.check_alive().and(result)?;
    trial.finish()?;
    trial.server.kill();
    Ok(trial)
}
