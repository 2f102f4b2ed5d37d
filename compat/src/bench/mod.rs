//! `compat bench`: loads the same samples into promgrid and its peers in turn, asks the same
//! queries, checks our answers against Prometheus's, and prints ratios.
//!
//! `docs/performance.md` gives the method.

mod chart;
mod check;
mod clients;
mod contender;
mod feeder;
mod figures;
mod kept;
mod labels;
mod plans;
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
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use promgrid::model::Millis;
use regex::Regex;
use serde::{Deserialize, Serialize};

use kept::{Kept, PeerRun};
use report::Report;
use trial::Trial;
use workload::{Name, Recipe, Workload};

/// Prometheus loads several times faster this way, and ends up with the same chunks.
const BULK_HISTORY: Millis = Millis::minutes(30);

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "fleet")]
    workloads: Vec<Name>,
    /// Multiplies the number of series
    #[arg(long, default_value_t = 1.0, value_name = "FACTOR")]
    scale: f64,
    /// Multiplies the length of the history. Above 1, the queries stay as they are
    #[arg(long, default_value_t = 1.0, value_name = "FACTOR")]
    history_scale: f64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use the queries and the seed that are kept aside from tuning
    #[arg(long)]
    held_out: bool,
    /// End the history ten minutes earlier, so that first requests find every pane closed
    #[arg(long, conflicts_with = "keep")]
    closed: bool,
    /// Without Prometheus, no answer is checked. Give the flag no value for promgrid alone
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_value = "victoria-metrics,prometheus")]
    peers: Vec<Contender>,
    /// What to measure besides ingest and disk [default: all that suits the workload]
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    groups: Option<Vec<Group>>,
    /// Ask only the queries whose names match
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    /// Send to Prometheus as to the others, and report its ingest too, rather than in bulk
    #[arg(long)]
    prometheus_ingest: bool,
    /// Keep promgrid's loaded data and the peers' figures here, and reuse those that are there
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Load promgrid anew, though its data is kept
    #[arg(long, requires = "keep")]
    reload: bool,
    /// Also write the tables here
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Draw the geometric means here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Group {
    /// Every query from raw samples
    Raw,
    /// Approximate queries that were never asked before
    First,
    /// Approximate queries on refresh, with new data in between
    Refresh,
    /// Exact queries on refresh
    ExactRefresh,
    /// The plan that is chosen for each query, beside the raw one
    Plans,
    /// 16 clients refreshing a dashboard during ingest
    Clients,
    /// Label, series, cardinality and profile calls
    Labels,
    /// Starting after a crash and after a clean stop
    Restart,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.scale > 0.0 && args.history_scale > 0.0, "a scale must be above zero");
    for contender in [Contender::Promgrid].iter().chain(&args.peers) {
        contender.program().path()?;
    }
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: its figures mean nothing.");
    }
    let mut reports = Vec::new();
    for &name in &args.workloads {
        let report = Run::new(&args, name)?.report().with_context(|| format!("workload {name}"))?;
        println!("{report}");
        reports.push(report);
        if let Some(path) = &args.markdown {
            fs::write(path, report::markdown(&reports))?;
        }
        if let Some(path) = &args.chart {
            fs::write(path, chart::draw(&reports))?;
        }
    }
    let faults: usize = reports.iter().map(Report::faults).sum();
    ensure!(faults == 0, "{faults} queries were answered wrongly");
    Ok(())
}

/// One workload, on each server in turn.
struct Run<'a> {
    args: &'a Args,
    workload: Workload,
    groups: Vec<Group>,
    kept: Option<Kept>,
}

impl<'a> Run<'a> {
    fn new(args: &'a Args, name: Name) -> Result<Self> {
        let Args { seed, scale: series_scale, history_scale, held_out, .. } = *args;
        let recipe = Recipe { name, seed, series_scale, history_scale, held_out };
        let kept = args.keep.as_deref().map(|root| Kept::open(root, recipe)).transpose()?;
        let end = kept.as_ref().map_or_else(|| name.end_for_now(), |kept| kept.end);
        let age = if args.closed { Millis::minutes(10) } else { Millis::ZERO };
        let mut workload = Workload::new(recipe, (end - age).floor(name.step()));

        let mut groups = workload.groups.to_vec();
        groups.retain(|group| args.groups.as_ref().is_none_or(|wanted| wanted.contains(group)));
        let wants = |any: &[Group]| any.iter().any(|group| groups.contains(group));
        let all = wants(&[Group::Raw, Group::Clients]);
        let summarised = wants(&[Group::First, Group::Refresh, Group::ExactRefresh]);
        workload.queries.retain(|query| all || summarised && query.error.is_some());
        if let Some(only) = &args.only {
            workload.queries.retain(|query| only.is_match(&query.name));
            ensure!(!workload.queries.is_empty(), "no query's name matches {only}");
            // A dashboard of other panels would not compare with any other run's.
            groups.retain(|group| *group != Group::Clients);
        }
        Ok(Self { args, workload, groups, kept })
    }

    fn report(&self) -> Result<Report> {
        // promgrid goes first, while the newest samples are still recent by the clock.
        let Trial { figures, answers, reference: lists, .. } = self.ours()?;
        let mut all = BTreeMap::from([(Contender::Promgrid, figures)]);
        let mut verdict = None;
        for &peer in &self.args.peers {
            let run = self.peer(peer).with_context(|| format!("running {peer}"))?;
            if peer == Contender::Prometheus {
                verdict = Some(run.reference.judge(&self.workload, &answers, &lists));
            }
            all.insert(peer, run.figures);
        }
        Ok(Report::new(&self.workload, &all, verdict))
    }

    fn ours(&self) -> Result<Trial<'_>> {
        let (workload, contender) = (&self.workload, Contender::Promgrid);
        eprintln!("{}: {contender}", workload.name);
        let server = contender.launch(workload).start()?;
        let mut trial = Trial::new(contender, workload, &self.groups, server, workload.batch)?;
        let result = self.load_ours(&mut trial).and_then(|()| trial.query());
        // If it has crashed, its log says more than a broken connection does.
        trial.server.check_alive().and(result)?;
        trial.finish()?;
        trial.server.kill();
        Ok(trial)
    }

    fn load_ours(&self, trial: &mut Trial<'_>) -> Result<()> {
        let Some(kept) = &self.kept else { return trial.load(true) };
        let data = trial.server.data_folder();
        if kept.has_data() && !self.args.reload {
            trial.server.kill();
            kept.restore_data(&data)?;
            trial.feeder.skip(self.workload.end);
        } else {
            trial.load(true)?;
            trial.stop()?;
            kept.save_data(&data)?;
        }
        trial.server.restart()?;
        trial.contender.settle(&trial.server)
    }

    fn peer(&self, peer: Contender) -> Result<PeerRun> {
        let (workload, groups) = (&self.workload, self.groups.clone());
        let queries: Vec<_> = workload.queries.iter().map(|query| query.text.clone()).collect();
        if let Some(kept) = &self.kept
            && let Some(run) = kept.peer(peer, &groups, &queries)?
        {
            return Ok(run);
        }
        eprintln!("{}: {peer}", workload.name);
        let in_bulk = peer == Contender::Prometheus && !self.args.prometheus_ingest;
        let batch =
            if in_bulk { BULK_HISTORY.0 / workload.fleet.interval.0 } else { workload.batch };
        let server = peer.launch(workload).start()?;
        let mut trial = Trial::new(peer, workload, &self.groups, server, batch)?;
        trial.load(batch == workload.batch)?;
        trial.query()?;
        trial.finish()?;
        let run = PeerRun { groups, queries, figures: trial.figures, reference: trial.reference };
        if let Some(kept) = &self.kept {
            kept.save_peer(peer, &run)?;
        }
        Ok(run)
    }
}
