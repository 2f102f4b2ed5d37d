//! `compat retention`: gives a long history of a simulated cluster a policy, beside a copy that keeps
//! everything. Real dashboards and SLO queries must then keep the bounds that they report.

mod judge;
mod speed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use promgrid::cli::demo::cluster::Cluster;
use promgrid::cli::units::{ByteSize, positive_span};
use promgrid::model::{Millis, Steps};
use promgrid::promql::format_duration;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::bench::{Contender, Feeder};
use crate::cluster::{panels, read_json};
use crate::peers::{Server, finish};

/// Old samples go in with so much of a series in a request.
const BULK: Millis = Millis::hours(2);
const SENDERS: usize = 4;
const RESOLUTION: Millis = Millis::minutes(30);

#[derive(clap::Args)]
pub struct Args {
    /// Grafana dashboards, in any form that `promgrid verify` reads
    dashboards: Vec<PathBuf>,
    /// On one node. Each has some 270 series, beside the 2,000 or so of the node and the cluster
    #[arg(long, default_value_t = 3)]
    pods: usize,
    #[arg(long, value_parser = positive_span, default_value = "5d")]
    history: Millis,
    /// For how long raw samples are kept
    #[arg(long, value_parser = positive_span, default_value = "1d")]
    raw: Millis,
    /// Switch `quantiles` on in the policy
    #[arg(long)]
    quantiles: bool,
    /// The time ranges at which dashboards are opened
    #[arg(long, value_parser = positive_span, value_delimiter = ',', default_value = "30d,90d,1y")]
    ranges: Vec<Millis>,
    /// In place of the check, time the dashboards at this range beside VictoriaMetrics on raw samples
    #[arg(long, value_parser = positive_span, value_name = "RANGE")]
    race: Option<Millis>,
    /// Keep each server's data here, and reuse what is there
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
}

/// All that decides the samples.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Recipe {
    pods: usize,
    history: Millis,
    end: Millis,
}

pub fn run(args: Args) -> Result<()> {
    let temporary = TempDir::with_prefix("compat-retention-")?;
    let root = args.keep.as_deref().unwrap_or(temporary.path());
    let kept: Option<Recipe> = read_json(&root.join("recipe.json"))?;
    let end = kept.map_or_else(Millis::now, |kept| kept.end);
    let recipe = Recipe { pods: args.pods, history: args.history, end };
    ensure!(kept.is_none_or(|kept| kept == recipe), "{} holds another cluster", root.display());
    fs::create_dir_all(root)?;
    fs::write(root.join("recipe.json"), serde_json::to_vec(&recipe)?)?;

    let mut copy = recipe.loaded(Contender::Promgrid, &root.join("copy"), recipe.history)?;
    let mut ours = with_policy(&args, &mut copy, root)?;
    let ranges = args.race.as_ref().map_or(&args.ranges[..], std::slice::from_ref);
    let views = panels::open(&args.dashboards, ranges, end, ours.client())?;
    match args.race {
        Some(range) => {
            copy.stop()?;
            let rival = recipe.loaded(Contender::VictoriaMetrics, &root.join("rival"), range)?;
            speed::race(&views, &mut ours, &rival)
        }
        None => {
            let of_copy = panels::open(&args.dashboards, ranges, end, copy.client())?;
            judge::run(&args, end, [&views, &of_copy], [&ours, &copy])
        }
    }
}

impl Recipe {
    /// A server that holds so much of the history's end.
    fn loaded(self, contender: Contender, folder: &Path, length: Millis) -> Result<Server> {
        let done = folder.join("loaded");
        if !done.exists() && folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        let flags = (contender == Contender::Promgrid).then_some("--grids.max-share=0");
        let server = contender.plain_launch().args(flags).folder(folder).start()?;
        if !done.exists() {
            let cluster = Cluster { pods: self.pods, ..Cluster::new(1, self.end - self.history) };
            let (mut senders, from) =
                (cluster.senders(SENDERS), self.end - length.min(self.history));
            for time in Steps::between(cluster.start, from, BULK).times() {
                senders
                    .iter_mut()
                    .try_for_each(|own| own.send_until(time, |_| Ok(())).map(drop))?;
            }
            let mut feeder = Feeder::of(senders, from, BULK)?;
            feeder.feed(server.client(), self.end, || Ok(()))?;
            contender.settle(&server)?;
            contender.optimise(&server)?;
            println!("{contender} has {} active series", feeder.series());
            fs::write(done, "")?;
        }
        Ok(server)
    }
}

/// A server on a copy of the folder, once it has applied the policy.
fn with_policy(args: &Args, copy: &mut Server, root: &Path) -> Result<Server> {
    let (raw, quantiles) = (format_duration(args.raw), args.quantiles);
    let folder = root.join(format!("raw-{raw}-quantiles-{quantiles}"));
    let is_new = !folder.join("summarised").exists();
    if is_new {
        copy.stop()?;
        fs::create_dir_all(&folder)?;
        finish(Command::new("rm").arg("-rf").arg(folder.join("data")))?;
        finish(Command::new("cp").arg("-a").arg(copy.data_folder()).arg(&folder))?;
        copy.restart()?;
    }
    let policy = format!(
        "retention: [{{match: '{{__name__=~\".+\"}}', raw: {raw}, summaries: 10y, quantiles: {quantiles}}}]"
    );
    let launch =
        Contender::Promgrid.plain_launch().args(["--web.enable-admin-api", "--grids.max-share=0"]);
    let ours = launch.config(policy).folder(&folder).start()?;
    if is_new {
        summarise(&ours)?;
        fs::write(folder.join("summarised"), "")?;
    }
    let panes = ours.own_metric("promgrid_store_pane_bytes")?;
    let [all, left] = [&*copy, &ours].map(|own| own.own_metric("promgrid_store_block_bytes"));
    let replaced = all? - (left? - panes);
    let [shown, before] = [panes, replaced].map(|bytes| ByteSize(bytes as u64));
    println!(
        "Panes take {shown} in place of {before}, index included: {:.1}× fewer",
        replaced / panes
    );
    ensure!(panes > 0.0, "nothing was summarised");
    Ok(ours)
}

fn summarise(server: &Server) -> Result<()> {
    let (started, mut most_memory) = (Instant::now(), 0);
    std::thread::scope(|threads| {
        let clean =
            || server.client().post_form("/api/v1/admin/tsdb/clean_tombstones", &[])?.success();
        let cleaning = threads.spawn(clean);
        while !cleaning.is_finished() {
            most_memory = most_memory.max(server.anonymous_memory()?);
            std::thread::sleep(Duration::from_millis(50));
        }
        cleaning.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let (cpu, memory) = (server.cpu_time()?, ByteSize(most_memory));
    println!(
        "Summarised in {:.1?}, with {cpu:.1?} of CPU and at most {memory} of memory",
        started.elapsed()
    );
    Ok(())
}
