//! `compat cluster`: loads a simulated Kubernetes cluster into promgrid and its peers in turn,
//! opens real dashboards as Grafana does, checks our answers against Prometheus's, and prints ratios.
//!
//! `docs/performance.md` gives the method.

mod load;
pub mod panels;
mod report;
mod sketches;
mod summaries;
mod turn;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use promgrid::cli::units::positive_span;
use promgrid::cli::verify::{Tolerance, compare};
use promgrid::dashboard::Request;
use promgrid::model::Millis;
use rayon::prelude::*;
use regex::Regex;
use tempfile::TempDir;

use crate::bench::Contender;
use load::Recipe;
use panels::{View, key};
use turn::Turn;
pub use turn::read_json;

#[derive(clap::Args)]
pub struct Args {
    /// Grafana dashboards, in any form that `promgrid verify` reads
    dashboards: Vec<PathBuf>,
    /// Each has twenty pods and some 7,500 series
    #[arg(long, default_value_t = 40)]
    nodes: usize,
    #[arg(long, value_parser = positive_span, default_value = "8h")]
    history: Millis,
    /// How much of the history's end is sent scrape by scrape, and measured
    #[arg(long, value_parser = positive_span, default_value = "30m")]
    live: Millis,
    /// The time ranges at which dashboards are opened, as far as the history reaches
    #[arg(long, value_parser = positive_span, value_delimiter = ',', default_value = "1h,6h,24h,7d")]
    ranges: Vec<Millis>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Without Prometheus, no answer is checked. Give the flag no value for promgrid alone
    #[arg(long, value_delimiter = ',', num_args = 0..=1)]
    #[arg(default_value = "victoria-metrics,prometheus")]
    peers: Vec<Contender>,
    /// Open only the dashboards whose titles match
    #[arg(long, value_name = "REGEX")]
    only: Option<Regex>,
    /// Keep each server's data and the peers' answers here, and reuse those that are there
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Reuse promgrid's kept answers from raw samples too
    #[arg(long, requires = "keep")]
    keep_raw: bool,
    /// List so many of our slowest queries, and of those with the worst ratio
    #[arg(long, default_value_t = 5, value_name = "COUNT")]
    worst: usize,
    /// Also open the dashboards from summaries, in these cases
    #[arg(long, value_delimiter = ',', value_name = "CASES")]
    summaries: Vec<summaries::Case>,
    /// Also time quantiles, distinct counts and top-k at 1%, beside our best exact plan
    #[arg(long)]
    sketches: bool,
}

pub fn run(args: Args) -> Result<()> {
    let temporary = TempDir::with_prefix("compat-cluster-")?;
    let root = args.keep.as_deref().unwrap_or(temporary.path());
    let recipe = recipe(&args, root)?;
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build: its figures mean nothing.");
    }
    let ranges = Vec::from_iter(args.ranges.iter().copied().filter(|own| *own <= recipe.history));
    let mut ours = Turn::open(Contender::Promgrid, recipe, root)?;
    if !args.keep_raw {
        ours.forget_answers();
    }
    let mut views = panels::open(&args.dashboards, &ranges, recipe.end, ours.server()?.client())?;
    views.retain(|view| args.only.as_ref().is_none_or(|only| only.is_match(&view.dashboard)));
    ours.ask(views.iter().flat_map(|view| &view.requests))?;
    ours.finish()?;
    if args.sketches {
        sketches::run(&ours.data_folder(), recipe.end, recipe.history)?;
    }

    let (mut rival, mut faults) = (None, 0);
    for &peer in &args.peers {
        let mut turn = Turn::open(peer, recipe, root)?;
        turn.ask(views.iter().flat_map(|view| &view.requests))?;
        turn.finish()?;
        match peer {
            Contender::Prometheus => faults = check(&views, &turn, &ours)?,
            _ => rival = Some(turn),
        }
    }
    let has_data = |view: &View| view.requests.iter().any(|request| ours.has_data(request));
    let empty =
        BTreeSet::from_iter(views.extract_if(.., |view| !has_data(view)).map(|it| it.dashboard));
    println!("Left out, as they show nothing of this cluster: {empty:?}\n");
    report::print(&views, &ours, rival.as_ref(), args.worst);
    ensure!(faults == 0, "{faults} queries were answered wrongly");
    let Args { ref dashboards, worst, .. } = args;
    let trial = summaries::Trial {
        files: dashboards,
        views: &views,
        root,
        end: recipe.end,
        raw: &ours,
        rival: rival.as_ref(),
        worst,
    };
    args.summaries.iter().try_for_each(|&case| trial.run(case))
}

/// A kept folder says where its history ends, and must have been made with the same flags.
fn recipe(args: &Args, root: &Path) -> Result<Recipe> {
    let Args { seed, nodes, history, live, .. } = *args;
    let file = root.join("recipe.json");
    let kept: Option<Recipe> = read_json(&file)?;
    let end = kept.map_or_else(Millis::now, |kept| kept.end);
    let recipe = Recipe { seed, nodes, history, live: live.min(history), end };
    ensure!(kept.is_none_or(|kept| kept == recipe), "{} holds another cluster", root.display());
    fs::create_dir_all(root)?;
    fs::write(file, serde_json::to_vec(&recipe)?)?;
    Ok(recipe)
}

/// Prints how our answers compare with the reference's, and counts those that differ.
fn check(views: &[View], reference: &Turn, ours: &Turn) -> Result<usize> {
    let requests = Vec::from_iter(views.iter().flat_map(|view| &view.requests));
    let judge = |request: &&Request| {
        let (expected, got) = (reference.reply(request)?, ours.reply(request)?);
        let agreement = compare(&expected, &got, &Tolerance::of(&request.text, 0.0));
        Ok(agreement.inspect_err(|fault| println!("{}\n    {fault}", key(request))).ok())
    };
    let agreements = requests.par_iter().map(judge).collect::<Result<Vec<_>>>()?;
    let points = Vec::from_iter(agreements.iter().flatten().map(|agreement| agreement.points));
    let with_data = points.iter().filter(|points| **points > 0).count();
    println!(
        "{} of {} answers equal Prometheus's; {with_data} have data, with {} points in all\n",
        points.len(),
        requests.len(),
        points.iter().sum::<usize>()
    );
    ensure!(with_data * 2 >= requests.len(), "too few panels have data for this to show much");
    Ok(requests.len() - points.len())
}
